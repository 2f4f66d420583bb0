"""Compares the card's results with the CPU's and PyTorch's, and its peak with the promise. Each part yields rows."""

from __future__ import annotations

import copy
import json
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import nn

import lowtide
import lowtide.torch
from bench.cases import MIB, TOLERANCE, Arrays, worst_error
from bench.measure import LOWTIDE, Figures, output_of
from bench.networks import Workload
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool

from .card import Card, needs_pytorch, pytorch_device
from .models import write_model
from .report import attempt

# The handles of cuDNN and cuBLAS, and the code of a session's kernels, lie outside the budget.
HANDLE_BYTES = 128 * MIB
# The card rounds in other places than the CPU does, so the CPU's error in the same type only gives the scale.
ROUNDING_FACTOR = 4
ROUNDS_LIKE = {"tf32": "fp16", "bf16": "bf16", "fp16": "fp16"}
TRAINING_TOLERANCES = {"fp32": 1e-2, "bf16": 0.3, "fp16": 0.1}


def _judged(error: float, allowed: float) -> Figures:
    return {"error": error} | ({} if error <= allowed else {"failure": f"the error is above {allowed:.0e}"})


def _distance(found: Any, expected: Any) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def infer(model: Path, inputs: Arrays, **options: Any) -> Arrays:
    with lowtide.Session(model, **options) as session:
        outputs = session.run(None, inputs)
        return {port.name: array for port, array in zip(session.get_outputs(), outputs, strict=True)}


def inference(workload: Workload, folder: Path) -> Iterator[Figures]:
    """The smallest budget comes last here and below, since it may take so long that the part is ended."""
    run = partial(infer, folder / "model.onnx", write_model(workload, folder, training=False), threads=4)
    expected = run(winograd=False)

    def compare(precision: str, budget: str | None) -> Figures:
        on_cpu = worst_error(expected, run(precision=ROUNDS_LIKE[precision])) if precision in ROUNDS_LIKE else 0
        error = worst_error(expected, run(device="cuda", precision=precision, budget=budget))
        return _judged(error, TOLERANCE + ROUNDING_FACTOR * on_cpu)

    for precision, budget in (*((name, None) for name in ("fp32", *ROUNDS_LIKE)), ("fp32", "min")):
        yield attempt(f"{precision}, {budget or 'ample'}", compare, precision, budget)


def peak(workload: Workload, folder: Path) -> Iterator[Figures]:
    """It watches the whole card, so nothing else may run there."""
    card, inputs = Card(), write_model(workload, folder, training=False)

    def measure(budget: str | None) -> Figures:
        def run() -> None:
            with lowtide.Session(folder / "model.onnx", device="cuda", precision="bf16", budget=budget) as session:
                session.run(None, inputs)
                row["planned_bytes"] = session.plan(inputs).planned_bytes

        row: Figures = {}
        run()  # loads the libraries' code
        row["peak_bytes"] = card.peak_during(run)
        is_kept = row["peak_bytes"] <= row["planned_bytes"] + HANDLE_BYTES
        return row if is_kept else row | {"failure": "the peak is above the promise"}

    for budget in (None, "min"):
        yield attempt(budget or "ample", measure, budget)


def command(workload: Workload, folder: Path, *options: object) -> Figures:
    """`lowtide train` with SGD, on what write_model has left in the folder."""
    options += tuple(word for key in workload.inputs for word in ("--input", f"{key}={folder / key}.npy"))
    options += tuple(word for key in workload.outputs for word in ("--target", f"{key}={folder / key}.npy"))
    options += ("--save", folder / "trained.safetensors", "--loss", "mse", "--optimizer", "sgd", "--json")
    return json.loads(output_of(LOWTIDE, "train", folder / "model.onnx", *options))


def training(workload: Workload, folder: Path) -> Iterator[Figures]:
    """The error is that of the weights' change in two steps."""

    def weights_after(rate: float, *options: object) -> np.ndarray:
        command(workload, folder, "--lr", rate, "--momentum", 0.9, "--steps", 2, "--threads", 4, *options)
        saved = load_file(folder / "trained.safetensors")
        return np.concatenate([saved[name].ravel() for name in sorted(saved)])

    def compare(precision: str, *budget: str) -> Figures:
        found = weights_after(0.01, "--device", "cuda", "--precision", precision, *budget)
        return _judged(_distance(found - start, expected - start), TRAINING_TOLERANCES[precision])

    write_model(workload, folder, training=True)
    start, expected = weights_after(0), weights_after(0.01, "--no-winograd")
    for precision in TRAINING_TOLERANCES:
        yield attempt(f"{precision}, ample", compare, precision)
    yield attempt("fp32, min", compare, "fp32", "--budget", "min")


@needs_pytorch
def wrapping(workload: Workload, _: Path) -> Iterator[Figures]:
    """The gradients of `wrap` on CUDA tensors, by the backend and by replay, against PyTorch's in float64."""
    device, (model, (x,)) = pytorch_device(), workload.build()

    def gradients(net: nn.Module, given: torch.Tensor, dtype: torch.dtype | None = None) -> np.ndarray:
        with torch.autocast(device.type, dtype, enabled=dtype is not None):
            y = net.train().to(device)(given.to(device))
        y.double().sin().sum().backward()
        return torch.cat([weight.grad.flatten() for weight in net.parameters()]).cpu().numpy()

    def compare(precision: str, replays: bool) -> Figures:
        engine = mock.patch.object(pool, "open_engine", ReplayEngine) if replays else nullcontext()
        with engine, warnings.catch_warnings():
            warnings.filterwarnings("error", ".*(replay the plan|outside the budget)")
            found = gradients(lowtide.torch.wrap(copy.deepcopy(model)), x, {"bf16": torch.bfloat16}.get(precision))
        return _judged(_distance(found, expected), TRAINING_TOLERANCES[precision])

    torch.backends.cudnn.conv.fp32_precision = "ieee"
    expected = gradients(copy.deepcopy(model).double(), x.double())
    for replays in (False, True):
        for precision in ("fp32", "bf16"):
            yield attempt(f"{precision}{', replayed' * replays}", compare, precision, replays)
