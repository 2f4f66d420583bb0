"""Turns the figures of sections.py into the rows of docs/performance.md."""

from __future__ import annotations

from .machine import PEERS
from .measure import Figures
from .pages import error_text, mib
from .sections import RUN_BUDGETS, STEP_PEERS, TRAIN_BUDGETS

Rows = list[list[str]]

PEERS_HEADER = (
    *("Network", "Runtime", "Budget, MiB", "Peak, MiB", "Time, s"),
    *("Time vs the fastest other runtime", "Error", "Multiply-add rate"),
)
BUDGETS_HEADER = ("Network", "Smallest budget, MiB", "Disk, MiB", "Time vs no budget", "Peak with no budget, MiB")
BATCH_ONE_HEADER = (
    *("Network", "Runtime", "Peak, MiB", "Later runs, ms", "vs ONNX Runtime"),
    *("Loading and first run, ms", "vs ONNX Runtime"),
)
PLANNING_HEADER = ("Nodes", "Options", "Time, s", "Peak while planning, MiB", "Planned peak, MiB")
TRAINING_HEADER = ("Network", "Runtime", "Budget, MiB", "Peak, MiB", "Disk, MiB", "Step, s", "Time vs PyTorch")
CURVES_HEADER = ("Network", "Way", "Setting", "Memory, MiB", "Step, s", "lowtide's time in no more memory")


def failed(figures: Figures) -> list[str]:
    return [f"failed: `{figures['failure'].replace('|', '/')}`"]


def under(name: str, rows: Rows) -> Rows:
    return [["" if index else name, *row] for index, row in enumerate(rows)]


def working_peers(figures: Figures) -> Figures:
    return {peer: figures[peer] for peer in PEERS if "seconds" in figures.get(peer, {})}


def peers_rows(name: str, figures: Figures) -> Rows:
    fastest = min((peer["seconds"] for peer in working_peers(figures).values()), default=None)

    def cells(found: Figures, budget: str, *counts: float) -> list[str]:
        if "failure" in found:
            return failed(found)
        seconds = found["seconds"]
        return [
            budget,
            mib(found["peak_bytes"]),
            f"{seconds:.3f}",
            f"{seconds / fastest:.2f}" if fastest else "-",
            error_text(found["error"]) if "error" in found else "-",
            " / ".join(f"{count / seconds / figures['limit']:.0%}" for count in counts),
        ]

    ours = cells(figures["lowtide"], str(RUN_BUDGETS[name]), figures["direct"], figures["carried_out"])
    theirs = [[title, *cells(figures[peer], "none", figures["direct"])] for peer, title in PEERS.items()]
    return under(name, [["**lowtide**", *ours], *theirs])


def budgets_rows(name: str, figures: Figures) -> Rows:
    floor, *_, free = figures["points"]
    ratio = floor["seconds"] / free["seconds"]
    return [[name, mib(floor["planned_bytes"]), mib(floor["spill_bytes"]), f"{ratio:.2f}", mib(free["peak_bytes"])]]


def batch_one_rows(name: str, figures: Figures) -> Rows:
    rows = []
    for runtime, title in (("lowtide", "**lowtide**"), ("onnxruntime", PEERS["onnxruntime"])):
        found = figures[runtime]
        rows.append([title, mib(found["peak_bytes"])])
        for key in ("seconds", "start_seconds"):
            rows[-1] += [f"{1e3 * found[key]:.1f}", f"{found[key] / figures['onnxruntime'][key]:.2f}"]
    return under(name, rows)


def planning_rows(nodes: str, figures: Figures) -> Rows:
    options = {"free": "none", "floor": "`--budget min --spill-dir`"}
    plans = {title: figures[key] for key, title in options.items()}
    rows = [
        [title, f"{plan['wall_seconds']:.2f}", mib(plan["peak_bytes"]), mib(plan["planned_bytes"])]
        for title, plan in plans.items()
    ]
    return under(f"{int(nodes):,}", rows)


def training_rows(name: str, figures: Figures) -> Rows:
    def cells(found: Figures, budget: int | str) -> list[str]:
        if "failure" in found:
            return failed(found)
        disk = mib(found["spill_bytes"]) if found.get("spill_bytes") else "-"
        ratio = found["seconds"] / figures["torch"]["seconds"]
        return [str(budget), mib(found["peak_bytes"]), disk, f"{found['seconds']:.2f}", f"{ratio:.2f}"]

    held, spilled = TRAIN_BUDGETS[name]
    rows = [
        ["**lowtide**", *cells(figures["held"], held)],
        ["**lowtide**, spilling", *cells(figures["spilled"], spilled)],
        [PEERS["torch"], *cells(figures["torch"], "none")],
    ]
    return under(name, rows)


def working_points(points: list[Figures]) -> list[Figures]:
    return [point for point in points if "failure" not in point]


def share_of_time(ours: list[Figures], theirs: Figures) -> str:
    """lowtide's best time among its points that take no more memory than the peer's, as a share of the peer's time."""
    times = [point["seconds"] for point in working_points(ours) if point["peak_bytes"] <= theirs["peak_bytes"]]
    return f"{min(times) / theirs['seconds']:.2f}" if times else "does not fit"


def curves_rows(name: str, figures: Figures) -> Rows:
    def cells(point: Figures, is_peer: bool) -> list[str]:
        setting = point["setting"] + ", channels last" * point["channels_last"]
        if "failure" in point:
            return [setting, *failed(point)]
        share = share_of_time(figures["lowtide"], point) if is_peer else "-"
        return [setting, mib(point["peak_bytes"]), f"{point['seconds']:.2f}", share]

    rows = under("**lowtide**", [cells(point, is_peer=False) for point in figures["lowtide"]])
    for way, (title, _) in STEP_PEERS.items():
        rows += under(title, [cells(point, is_peer=True) for point in figures[way]])
    return under(name, rows)
