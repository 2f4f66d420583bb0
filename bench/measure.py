"""Runs lowtide and its peers, each in a process of its own, and checks lowtide's memory and results from outside."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from .cases import MIB, ROOT, Failure, load_arrays, scratch, worst_error

LOWTIDE = Path(os.environ.get("LOWTIDE", ROOT / "build/lowtide")).resolve()
THREADS = int(os.environ.get("LOWTIDE_BENCH_THREADS", 2))

Figures = dict[str, Any]


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", cwd=ROOT)
    if done.returncode:
        raise Failure((done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1])
    return done.stdout


def lowtide(*arguments: object) -> Figures:
    """The command's JSON, with the system's own `peak_bytes` and the `wall_seconds` of the whole process."""
    with tempfile.NamedTemporaryFile("r") as usage:
        # A child of this interpreter would inherit its peak; a child of `time` does not.
        timed = ("/usr/bin/time", "-f", "%M", "-o", usage.name)
        start = time.perf_counter()
        report = json.loads(output_of(*timed, LOWTIDE, *arguments, "--threads", THREADS, "--json"))
        return report | {"wall_seconds": time.perf_counter() - start, "peak_bytes": 1024 * int(usage.read())}


def bindings(option: str, folder: Path) -> list[str]:
    return [word for path in sorted(folder.glob("*.npy")) for word in (option, f"{path.stem}={path}")]


def on_case(command: str, case: Path, *options: object, budget: int | str | None, spill: bool) -> Figures:
    """Runs a command on a case's model and inputs. A peak above the planned bytes is a failure, not a figure."""
    with scratch() as folder:
        options += ("--budget", budget) if budget else ()
        options += ("--spill-dir", folder) if spill else ()
        report = lowtide(command, case / "model.onnx", *bindings("--input", case / "inputs"), *options)
    if command != "plan" and not report["peak_bytes"] <= report["planned_bytes"] <= report["budget_bytes"]:
        sizes = (f"{key} {report[f'{key}_bytes'] / MIB:.1f} MiB" for key in ("peak", "planned", "budget"))
        raise Failure("the promise was broken: " + ", ".join(sizes))
    return report


def smallest_budget(case: Path, spill: bool) -> int:
    return on_case("plan", case, budget=None, spill=spill)["min_bytes"]


def run(case: Path, *options: object, budget: int | str | None = None, spill: bool = False) -> Figures:
    """The report of `lowtide run`, with its `error` against the expected results."""
    with scratch() as folder:
        report = on_case("run", case, "--output-dir", folder, *options, budget=budget, spill=spill)
        outputs = {output["name"]: np.load(output["path"]) for output in report["outputs"]}
        return report | {"error": worst_error(load_arrays(case / "expected"), outputs)}


def train(case: Path, *options: object, budget: int, spill: bool) -> Figures:
    with scratch() as folder:
        options += (*bindings("--target", case / "targets"), "--save", folder / "weights.safetensors")
        return on_case("train", case, *options, budget=budget, spill=spill)


def figures_of(module: str, *arguments: object) -> Figures:
    return json.loads(output_of(sys.executable, "-m", module, *arguments, "--threads", THREADS).splitlines()[-1])


def peer(name: str, case: Path, runs: int) -> Figures:
    """The figures of peers.py, from a first run and `runs` more."""
    return figures_of("bench.peers", name, case, "--runs", runs)


def step(case: Path, way: str, setting: str, channels_last: bool, steps: int) -> Figures:
    """The figures of steps.py."""
    return figures_of("bench.steps", case, way, setting, "--steps", steps, *["--channels-last"] * channels_last)
