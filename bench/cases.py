"""A case is a folder with model.onnx, inputs/NAME.npy, and PyTorch's expected/NAME.npy or targets/NAME.npy."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("LOWTIDE_BENCH_CACHE", Path.home() / ".cache/lowtide-bench")).resolve()
MIB = 2**20
TOLERANCE = 1e-4

Arrays = Mapping[str, np.ndarray]


class Failure(Exception):
    """A measurement that gave no figure worth reporting; the message says why."""


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's disk, since the system's temporary folder may lie in memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


@contextmanager
def creating(case: Path) -> Iterator[Path]:
    """A folder that becomes `case` once it is complete, so that an interrupted export is never taken for a case."""
    with scratch() as folder:
        draft = folder / case.name
        draft.mkdir()
        yield draft
        case.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(case)


def load_arrays(folder: Path) -> Arrays:
    return {unquote(path.stem): np.load(path) for path in sorted(folder.glob("*.npy"))}


def save_arrays(folder: Path, arrays: Arrays) -> None:
    folder.mkdir()
    for name, array in arrays.items():
        np.save(folder / f"{quote(name, safe=':')}.npy", array)


def size_in_bytes(case: Path) -> int:
    return sum(path.stat().st_size for path in case.rglob("*"))


def worst_error(expected: Arrays, found: Arrays) -> float:
    """The largest error in any output, as a share of that output's largest magnitude."""
    for name, want in expected.items():
        if name not in found or found[name].shape != want.shape:
            raise Failure(f"there is no output {name} of shape {want.shape}")
        if not np.isfinite(found[name]).all():
            raise Failure(f"output {name} is not finite")
    if expected.keys() == {"boxes", "labels", "scores"}:
        return detection_error(expected, found)
    return max(float(np.abs(found[name] - want).max() / np.abs(want).max()) for name, want in expected.items())


def detection_error(expected: Arrays, found: Arrays) -> float:
    """A detector's error.

    Rounding may reorder or swap a few detections, so each is paired with its nearest, and the worst 5% are dropped.
    """
    apart = {name: np.abs(want[:, None] - found[name][None]) for name, want in expected.items()}
    moved = apart["boxes"].max(2) / np.abs(expected["boxes"]).max()
    distances = np.maximum(moved, apart["scores"]) + (apart["labels"] != 0)
    return float(np.quantile(distances.min(1), 0.95, method="lower"))
