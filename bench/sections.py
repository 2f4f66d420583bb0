"""What each section of docs/performance.md measures. A measurement takes a case, and gives plain figures."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from . import measure
from .cases import MIB, TOLERANCE, Failure, load_arrays
from .machine import PEERS
from .measure import Figures

# Budgets in MiB for the whole process. Training has two: without and with a spill directory.
RUN_BUDGETS = {"video3d": 24, "towers3d": 64, "encdec": 64, "tracker": 128, "separator": 128, "detector": 256}
TRAIN_BUDGETS = {
    "video3d": (128, 64),
    "towers3d": (400, 256),
    "encdec": (512, 256),
    "tracker": (1250, 256),
    "separator": (1000, 256),
}
CLASSIFIERS = ("resnet50", "mobilenet_v3_large", "efficientnet_b0", "convnext_tiny")
BUDGETS_BETWEEN = 3  # how many budgets are tried between the smallest and an unlimited one
# The other ways to run a training step: each one's title, and the settings that steps.py measures it with.
STEP_PEERS = {
    "torch": ("PyTorch", ("none",)),
    "checkpoints": ("checkpoints", ("blocks", "levels", "nested")),
    "compile": ("torch.compile", ("1", "0.5", "0.25", "0.1")),
}
STEP_BUDGETS_BETWEEN = 4
GRADIENT_TOLERANCE = 1e-2  # rounding flips some of a network's ReLUs, so gradients differ far more than outputs do
STARTS = 3
MOST_RUNS = 1000


def attempt(measurement: Callable[..., Figures], *arguments: object) -> Figures:
    """Takes a measurement. If it fails, only its own entry of the table is lost, and that entry says why."""
    try:
        return measurement(*arguments)
    except Failure as failure:
        return {"failure": str(failure)}


def runs_in(seconds: float, case: Path) -> int:
    """How many runs to time. Every runtime gets the same number, so that none has more chances at a lucky one."""
    estimate = measure.on_case("plan", case, budget=None, spill=False)["estimated_seconds"]
    return min(math.ceil(seconds / estimate), MOST_RUNS)


def steady(report: Figures) -> Figures:
    kept = {key: report[key] for key in ("peak_bytes", "planned_bytes", "spill_bytes", "error") if key in report}
    return kept | {"seconds": min(report["seconds"][1:])}


def timed_run(case: Path, runs: int, budget: int | str | None = None, spill: bool = False) -> Figures:
    report = measure.run(case, "--repeat", 1 + runs, budget=budget, spill=spill)
    if report["error"] > TOLERANCE:
        raise Failure(f"the error is {report['error']:.0e}")
    return steady(report)


def multiply_adds(report: Figures) -> float:
    return sum(task["multiply_adds"] for stage in report["stages"] for task in stage["tasks"] if not task["constant"])


def against_peers(case: Path, effort: float) -> Figures:
    budget, runs = RUN_BUDGETS[case.name] * MIB, runs_in(3.5 * effort, case)
    profile = measure.run(case, "--profile", budget=budget)
    return {
        "limit": profile["multiply_add_limit"],
        "carried_out": multiply_adds(profile),
        "direct": multiply_adds(measure.on_case("plan", case, "--no-winograd", budget=None, spill=False)),
        "lowtide": timed_run(case, runs, budget),
        **{peer: attempt(measure.peer, peer, case, runs) for peer in PEERS},
    }


def across_budgets(case: Path, effort: float) -> Figures:
    runs = runs_in(effort, case)
    floor, free = timed_run(case, runs, "min", spill=True), timed_run(case, runs)
    budgets = np.geomspace(floor["planned_bytes"], free["planned_bytes"], BUDGETS_BETWEEN + 2)[1:-1]
    return {"points": [floor, *(timed_run(case, runs, int(budget), spill=True) for budget in budgets), free]}


def at_batch_one(case: Path, effort: float) -> Figures:
    """The runtimes are timed in turns, so that a slow spell of the machine falls on both."""
    runs = runs_in(0.5 * effort, case)
    rounds: dict[str, list[Figures]] = {"lowtide": [], "onnxruntime": []}
    for _ in range(STARTS):
        rounds["lowtide"].append(timed_run(case, runs) | {"start_seconds": measure.run(case)["wall_seconds"]})
        rounds["onnxruntime"].append(measure.peer("onnxruntime", case, runs))
    return {name: {key: min(each[key] for each in found) for key in found[0]} for name, found in rounds.items()}


def timed_plan(case: Path, runs: int, budget: str | None, spill: bool) -> Figures:
    reports = [measure.on_case("plan", case, budget=budget, spill=spill) for _ in range(runs)]
    best = min(reports, key=lambda report: report["wall_seconds"])
    return {key: best[key] for key in ("wall_seconds", "peak_bytes", "planned_bytes")}


def planning(case: Path, effort: float) -> Figures:
    runs = math.ceil(2 * effort)
    return {"free": timed_plan(case, runs, None, spill=False), "floor": timed_plan(case, runs, "min", spill=True)}


def timed_steps(case: Path, steps: int, budget: int, spill: bool) -> Figures:
    batch = len(next(iter(load_arrays(case / "targets").values())))
    options = ("--loss", "mse", "--optimizer", "adam", "--lr", 1e-4, "--batch", batch, "--steps", 1 + steps)
    return steady(measure.train(case, *options, budget=budget, spill=spill))


def training(case: Path, effort: float) -> Figures:
    steps = math.ceil(effort)
    held, spilled = TRAIN_BUDGETS[case.name]
    return {
        "torch": measure.peer("torch-training", case, steps),
        "held": attempt(timed_steps, case, steps, held * MIB, False),
        "spilled": attempt(timed_steps, case, steps, spilled * MIB, True),
    }


def step_point(case: Path, steps: int, way: str, setting: str, channels_last: bool = False) -> Figures:
    def checked() -> Figures:
        found = measure.step(case, way, setting, channels_last, steps)
        if not found["error"] <= GRADIENT_TOLERANCE:
            raise Failure(f"the gradient's error is {found['error']:.0e}")
        return found

    return attempt(checked) | {"setting": setting, "channels_last": channels_last}


def lowtide_points(case: Path, steps: int) -> list[Figures]:
    floor, free = (step_point(case, steps, "lowtide", budget) for budget in ("min", "none"))
    if "failure" in floor or "failure" in free:
        return [floor, free]
    budgets = np.geomspace(floor["peak_bytes"], free["peak_bytes"], STEP_BUDGETS_BETWEEN + 2)[1:-1]
    return [floor, *(step_point(case, steps, "lowtide", f"{math.ceil(size / MIB)}M") for size in budgets), free]


def peer_points(case: Path, steps: int, way: str) -> list[Figures]:
    """The first setting is measured in both layouts, and the others in the faster one."""
    _, (first, *others) = STEP_PEERS[way]
    both = [step_point(case, steps, way, first, channels_last) for channels_last in (False, True)]
    faster = min(both, key=lambda point: point.get("seconds", math.inf))
    return both + [step_point(case, steps, way, setting, faster["channels_last"]) for setting in others]


def across_ways(case: Path, effort: float) -> Figures:
    steps = math.ceil(2 * effort)
    return {"lowtide": lowtide_points(case, steps), **{way: peer_points(case, steps, way) for way in STEP_PEERS}}
