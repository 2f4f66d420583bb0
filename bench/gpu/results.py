"""Compares the card's results with the CPU's, and its measured peak with the promise. Each function yields rows."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

import lowtide
from bench.cases import MIB, TOLERANCE, Arrays, scratch, worst_error
from bench.measure import LOWTIDE, Figures, output_of
from bench.networks import Workload

from .card import Card
from .models import write_model

# The handles of cuDNN and cuBLAS, and the code of a session's kernels, lie outside the budget.
HANDLE_BYTES = 128 * MIB
# The card rounds in other places than the CPU does, so the CPU's error in the same type only gives the scale.
ROUNDING_FACTOR = 4
ROUNDS_LIKE = {"tf32": "fp16", "bf16": "bf16", "fp16": "fp16"}
TRAINING_TOLERANCES = {"fp32": 1e-2, "bf16": 0.3, "fp16": 0.1}


def infer(model: Path, inputs: Arrays, figures: Figures | None = None, **options: Any) -> Arrays:
    with lowtide.Session(model, **options) as session:
        outputs = session.run(None, inputs)
        if figures is not None:
            start = time.perf_counter()
            session.run(None, inputs)
            figures |= {"seconds": time.perf_counter() - start, "planned_bytes": session.plan(inputs).planned_bytes}
        return {port.name: array for port, array in zip(session.get_outputs(), outputs, strict=True)}


def inference(workload: Workload) -> Iterator[Figures]:
    card = Card()
    with scratch() as folder:
        inputs = write_model(workload, folder, training=False)
        run = partial(infer, folder / "model.onnx", inputs)
        expected = run(winograd=False)
        on_cpu = {name: worst_error(expected, run(precision=name)) for name in set(ROUNDS_LIKE.values())}
        for precision, budget in (("fp32", None), ("fp32", "min"), *((name, None) for name in ROUNDS_LIKE)):
            options: dict[str, Any] = {"device": "cuda", "precision": precision, "budget": budget}
            error = worst_error(expected, run(**options))
            allowed = TOLERANCE + (ROUNDING_FACTOR * on_cpu[ROUNDS_LIKE[precision]] if precision in ROUNDS_LIKE else 0)
            row: Figures = {"case": f"{precision}, {budget or 'ample'}", "error": error}
            row["peak_bytes"] = card.peak_during(partial(run, row, **options))
            if error > allowed:
                row["failure"] = f"the error is above {allowed:.0e}"
            elif row["peak_bytes"] > row["planned_bytes"] + HANDLE_BYTES:
                row["failure"] = "the peak is above the promise"
            yield row


def command(name: str, workload: Workload, folder: Path, *options: object) -> Figures:
    """`lowtide train` or `lowtide plan --train`, with SGD, on what write_model has left in the folder."""
    options += tuple(word for key in workload.inputs for word in ("--input", f"{key}={folder / key}.npy"))
    options += tuple(word for key in workload.outputs for word in ("--target", f"{key}={folder / key}.npy"))
    options += ("--train",) if name == "plan" else ("--save", folder / "trained.safetensors")
    options += ("--loss", "mse", "--optimizer", "sgd", "--json")
    return json.loads(output_of(LOWTIDE, name, folder / "model.onnx", *options))


def training(workload: Workload) -> Iterator[Figures]:
    with scratch() as folder:
        write_model(workload, folder, training=True)

        def weights_after(rate: float, *options: object) -> tuple[np.ndarray, Figures]:
            report = command("train", workload, folder, "--lr", rate, "--momentum", 0.9, "--steps", 2, *options)
            saved = load_file(folder / "trained.safetensors")
            return np.concatenate([saved[name].ravel() for name in sorted(saved)]), report

        start, expected = weights_after(0)[0], weights_after(0.01, "--no-winograd")[0]
        for precision, budget in (("fp32", ()), ("fp32", ("--budget", "min")), ("bf16", ()), ("fp16", ())):
            found, report = weights_after(0.01, "--device", "cuda", "--precision", precision, *budget)
            error = float(np.linalg.norm(found - expected) / np.linalg.norm(expected - start))
            row = {"case": f"{precision}, {'min' if budget else 'ample'}", "error": error}
            row |= {"planned_bytes": report["planned_bytes"], "seconds": min(report["seconds"])}
            right = error <= TRAINING_TOLERANCES[precision]
            yield row if right else row | {"failure": "the weights have not moved as they do on the CPU"}
