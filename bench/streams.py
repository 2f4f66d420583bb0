"""Times live streams beside one run over the whole recording, and beside ONNX Runtime on overlapping windows.

python -m bench.streams [--print-only]

ONNX Runtime has no streams. For exact results from an unchanged model, it has to run each push with its context again.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

import lowtide

from .cases import ROOT
from .measure import LOWTIDE, THREADS
from .networks import Residual, Video3d
from .pages import fill, mib, table

REPEATS = 5
WINDOWS = 10  # the pushes on which ONNX Runtime is timed


def dilated_stack(width: int, taps: int, dilations: list[int], causal: bool) -> list[nn.Module]:
    def block(reach: int, dilation: int) -> nn.Module:
        padding = nn.ConstantPad1d((reach, 0) if causal else reach // 2, 0)
        body = nn.Sequential(
            padding, nn.Conv1d(width, width, taps, 1, 0, dilation), nn.PReLU(), nn.Conv1d(width, width, 1)
        )
        return Residual(body, nn.Identity(), nn.Identity())

    return [block((taps - 1) * dilation, dilation) for dilation in dilations]


def separator() -> nn.Module:
    blocks = dilated_stack(128, 3, 2 * [2**i for i in range(8)], causal=True)
    return nn.Sequential(nn.Conv1d(1, 128, 32, 16), *blocks, nn.ConvTranspose1d(128, 1, 32, 16))


def vocoder() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv1d(80, 256, 7, padding=3)]
    for width, rate in ((128, 8), (64, 8), (32, 4)):
        layers += [nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)]
        layers += dilated_stack(width, 3, [1, 3, 9], causal=False)
    return nn.Sequential(*layers, nn.Conv1d(32, 1, 7, padding=3))


class Listener(nn.Module):
    """Spots keywords in a spectrogram, with a GRU behind two convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(40, 128, 5, 2, 2), nn.ReLU(), nn.Conv1d(128, 128, 5, 1, 2), nn.ReLU())
        self.core, self.head = nn.GRU(128, 128, 2), nn.Linear(128, 12)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.core(self.front(x).permute(2, 0, 1))[0]).permute(1, 2, 0)


@dataclass(frozen=True)
class Case:
    network: Callable[[], nn.Module]
    shape: tuple[int, ...]  # of the recording, with time on axis 2
    pushes: tuple[int, ...]
    context: int | None  # the further frames that a window needs; a recurrent layer needs all


CASES = {
    "3D video": Case(Video3d, (1, 3, 200, 128, 128), (1, 4), 24),
    "causal separator": Case(separator, (1, 1, 160_000), (160, 1600), 16 * 1022),
    "vocoder": Case(vocoder, (1, 80, 1000), (4, 20), 12),
    "GRU keyword spotter": Case(Listener, (1, 40, 4000), (2, 20), None),
}


def best_seconds(*ways: Callable[[], object]) -> list[float]:
    """The ways take turns, so that other load falls on all alike."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(REPEATS):
        for way, seconds in zip(ways, times, strict=True):
            start = time.perf_counter()
            way()
            seconds.append(time.perf_counter() - start)
    return [min(seconds) for seconds in times]


def row(name: str, case: Case, model: Path, push: int) -> list[str]:
    x = np.random.default_rng(0).random(case.shape, np.float32)
    parts = [np.ascontiguousarray(part) for part in np.split(x, x.shape[2] // push, 2)]
    window, frames = np.ascontiguousarray(x[:, :, : push + (case.context or 0)]), np.moveaxis(x, 2, 0).tobytes()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer, whole = onnxruntime.InferenceSession(model, options), lowtide.Session(model, threads=THREADS)
    shape = "x".join(map(str, parts[0].shape))
    command = [str(word) for word in (LOWTIDE, "stream", model, "--axis", 2, "--shape", shape, "--threads", THREADS)]
    with lowtide.Session(model, threads=THREADS).stream({"x": parts[0].shape}, 2) as stream:
        live, piped, once, windows = best_seconds(
            lambda: ([stream.push({"x": part}) for part in parts], stream.flush()),
            lambda: subprocess.run(command, input=frames, stdout=subprocess.DEVNULL, check=True),
            lambda: whole.run(None, {"x": x}),
            lambda: [peer.run(None, {"x": window}) for _ in range(WINDOWS)],
        )
        each = live / len(parts)
        shares = [
            f"{live / once:.2f}",
            f"{piped / once:.2f}",
            f"{each * WINDOWS / windows:.2f}" if case.context else "",
        ]
        return [name, str(push), str(stream.delay), mib(stream.planned_bytes), f"{1e3 * each:.3g}", *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--print-only", action="store_true", help="leave docs/streams.md unchanged")
    args, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            model, example = Path(folder) / "model.onnx", torch.rand(case.shape)[:, :, :64]
            axes = {"x": {2: "time"}}
            torch.onnx.export(
                case.network().eval(), (example,), model, input_names=["x"], dynamic_axes=axes, dynamo=False
            )
            rows += [row(name, case, model, push) for push in case.pushes]
    titles = ["Network", "Push", "Delay", "MiB", "A push, ms", "Of one run", "The command", "Of ONNX Runtime's window"]
    print(text := table(titles, rows))
    if not args.print_only:
        fill(ROOT / "docs/streams.md", {"streams": text})


if __name__ == "__main__":
    main()
