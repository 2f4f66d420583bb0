"""Takes a training step of other libraries' architectures through wrap and PyTorch, and writes docs/networks.md.

Architectures that have passed are skipped, so an interrupted sweep resumes. Named ones always run.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import statistics
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

import torch
import torch.nn.functional as F
from torch import nn

from . import pages
from .agreement import Job
from .architectures import JOBS, LIBRARIES
from .cases import ROOT
from .measure import THREADS, Figures
from .trial import trial

RESULTS = ROOT / "bench/results/training_sweep.json"
PAGE = ROOT / "docs/networks.md"
LOOSEST_TOLERANCE = 0.1
HEADER = (
    *("Architecture", "Input", "PyTorch, MiB", "Budget, MiB", "Share of memory"),
    *("PyTorch, s", "Share of time", "Left to PyTorch", "First step, s", "Error", "Tolerance"),
)


def warm_up() -> None:
    """Makes PyTorch's lazy imports once for all trials, and starts no thread that a fork would lose."""
    torch.set_num_threads(1)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU())
    Job(model, (torch.rand(1, 1, 8, 8),), torch.rand(1, 2, 6, 6), F.mse_loss).wrapped("64M").step()
    gc.collect()
    gc.freeze()


def measure_here(name: str) -> Figures:
    torch.set_num_threads(THREADS)
    return trial(JOBS[name]) | {"quiet": os.getloadavg()[0] < THREADS + 0.5}


def measure_in_child(name: str) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(measure_here, name).result()
        except Exception as error:
            traceback.print_exc()
            return {"crash": f"{type(error).__name__}: {error}"}


def code(message: str) -> str:
    return "`" + " ".join(message.replace("`", "'").split()) + "`"


def fault_of(row: Figures) -> tuple[str, str] | None:
    """How an architecture fails, and why."""
    if "crash" in row:
        return "crashes", code(row["crash"])
    if "refusal" in row:
        return "is refused", code(row["refusal"])
    if row["share"] > 1:
        return "is wrong", f"the error of {code(row['worst'])} is {row['share']:.1f} times its tolerance"
    if row["tolerance"] > LOOSEST_TOLERANCE:
        return "is unproven", "PyTorch's own gradients are too sensitive to rounding for a comparison"
    return None


def passed(row: Figures | None) -> bool:
    return row is not None and fault_of(row) is None


def shares_of(row: Figures) -> tuple[float, float]:
    return row["peak_bytes"] / row["torch_bytes"], row["seconds"] / row["torch_seconds"]


def cells(name: str, row: Figures) -> list[str]:
    fault = fault_of(row)
    labels = [f"{name} (**{fault[0]}**)" if fault else name, "x".join(map(str, JOBS[name].args[-1]))]
    if "seconds" not in row:
        return labels
    memory, time = shares_of(row)
    return [
        *labels,
        pages.mib(row["torch_bytes"]),
        pages.mib(row["budget_bytes"]) + " (smallest)" * row.get("at_floor", False),
        *(f"{figure:.2f}" for figure in (memory, row["torch_seconds"], time)),
        f"{row['operator_seconds'] / row['torch_seconds']:.0%}",
        f"{row['first_seconds']:.0f}",
        *(pages.error_text(row[key]) for key in ("error", "tolerance")),
    ]


def spread(values: tuple[float, ...]) -> str:
    return f"**{statistics.median(values):.2f}** ({min(values):.2f} to {max(values):.2f})"


def summary(results: dict[str, Figures]) -> str:
    rows = {name: results[name] for name in JOBS if name in results}
    faults = {name: fault for name, row in rows.items() if (fault := fault_of(row))}
    good = [row for row in rows.values() if passed(row)]
    kinds = [kind for kind, _ in faults.values()]
    text = f"**{len(good)} of {len(JOBS)}** run and agree with PyTorch. "
    text += f"Wrong: {kinds.count('is wrong')}. Refused: {kinds.count('is refused')}."
    if good:
        memory, time = zip(*map(shares_of, good), strict=True)
        text += f"\nThe median share of PyTorch's memory is {spread(memory)}, and of its time {spread(time)}."
    if busy := sum(not row.get("quiet") for row in good):
        text += f"\nFor {busy} of them the machine was busy with other work, so their times are only indicative."
    notes = [f"- {name} {kind}: {cause}" for name, (kind, cause) in faults.items()]
    notes += [f"- {name} warns: {code(message)}" for name, row in rows.items() for message in row.get("warnings", ())]
    if missing := [name for name in JOBS if name not in rows]:
        notes.append(f"- Not measured: {', '.join(missing)}.")
    return "\n".join([text, "", *notes]).strip()


def write_page(results: dict[str, Figures]) -> None:
    parts = {"training summary": summary(results)}
    for library, entries in LIBRARIES.items():
        parts[library] = pages.table(HEADER, (cells(name, results[name]) for name, _ in entries if name in results))
    pages.fill(PAGE, parts)


def main() -> int:
    args = pages.sweep_parser("bench.training_sweep", __doc__, JOBS).parse_args()
    results = pages.load_results(RESULTS)
    due = [] if args.page_only else args.names or [name for name in JOBS if args.again or not passed(results.get(name))]
    if due:
        warm_up()
    for name in due:
        row = measure_in_child(name)
        print(*cells(name, row), *(fault_of(row) or ()), *row.get("warnings", ()), sep="  ", flush=True)
        results = pages.add_result(RESULTS, name, row)
    write_page(results)
    return 0 if all(passed(results[name]) for name in due) else 1


if __name__ == "__main__":
    sys.exit(main())
