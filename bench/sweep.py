"""Runs torchvision's convolutional architectures in a quarter of ONNX Runtime's memory, and writes docs/networks.md.

Models that have passed are skipped, so an interrupted sweep resumes. Named models always run.
"""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

import torch

from . import export, measure, pages, zoo
from .cases import MIB, ROOT, TOLERANCE, Failure, size_in_bytes
from .measure import Figures

RESULTS = ROOT / "bench/results/sweep.json"
PAGE = ROOT / "docs/networks.md"
LARGEST_KEPT_CASE = 128 * MIB
HEADER = (
    "Model",
    "Input",
    "Parameters, M",
    "ONNX Runtime, MiB",
    "Budget, MiB",
    "Peak, MiB",
    "Smallest budget, MiB",
    "Error",
    "ONNX Runtime's error",
)


def judge(case: Path, budget: int) -> Figures:
    figures: Figures = {}
    try:
        figures["min_bytes"] = measure.smallest_budget(case, spill=False)
        report = measure.run(case, budget=budget)
        figures |= {key: report[key] for key in ("peak_bytes", "error")}
        if report["error"] > TOLERANCE:
            raise Failure(f"the error is above {pages.error_text(TOLERANCE)}")
    except Failure as failure:
        figures["failure"] = str(failure).replace(f"{case}/", "")
    return figures


def measure_model(name: str, known_peer: Figures | None) -> Figures:
    case = export.torchvision_case(name)
    # The second run reaches the peak: it is the first to use the memory pattern that ONNX Runtime records.
    peer = known_peer or measure.peer("onnxruntime", case, runs=1)
    row = judge(case, peer["peak_bytes"] // 4)
    if "failure" not in row and size_in_bytes(case) > LARGEST_KEPT_CASE:
        shutil.rmtree(case)
    return row | {"onnxruntime": {key: peer[key] for key in ("peak_bytes", "error")}}


def passed(row: Figures | None) -> bool:
    return row is not None and "failure" not in row


def cells(name: str, row: Figures) -> list[str]:
    peer = row["onnxruntime"]
    sizes = (peer["peak_bytes"], peer["peak_bytes"] // 4, row.get("peak_bytes"), row.get("min_bytes"))
    return [
        name if passed(row) else f"{name} (**fails**)",
        "x".join(map(str, zoo.input_shape(name)[2:])),
        f"{zoo.parameter_count(name) / 1e6:.1f}",
        *("-" if size is None else pages.mib(size) for size in sizes),
        *("-" if error is None else pages.error_text(error) for error in (row.get("error"), peer["error"])),
    ]


def summary(results: dict[str, Figures]) -> str:
    lines = [f"**{sum(passed(results.get(name)) for name in zoo.FAMILY_OF)} of {len(zoo.FAMILY_OF)}** pass.", ""]
    lines += [f"- {name} fails: `{row['failure']}`" for name, row in sorted(results.items()) if not passed(row)]
    if missing := [name for name in zoo.FAMILY_OF if name not in results]:
        lines.append(f"- Not measured: {', '.join(missing)}.")
    return "\n".join(lines).strip()


def write_page(results: dict[str, Figures]) -> None:
    parts = {"summary": summary(results)}
    for family in zoo.FAMILIES:
        names = [name for name in zoo.FAMILY_OF if zoo.FAMILY_OF[name] == family and name in results]
        parts[family] = pages.table(HEADER, (cells(name, results[name]) for name in names))
    pages.fill(PAGE, parts)


def main() -> int:
    parser = pages.sweep_parser("bench.sweep", __doc__, zoo.FAMILY_OF)
    parser.add_argument("--peer-again", action="store_true", help="measure ONNX Runtime again, as on a new machine")
    args = parser.parse_args()

    results = pages.load_results(RESULTS)
    due = [name for name in zoo.FAMILY_OF if args.again or args.peer_again or not passed(results.get(name))]
    torch.set_num_threads(1)  # the expected results then do not depend on the number of cores
    failures = 0
    for name in [] if args.page_only else args.names or sorted(due, key=zoo.parameter_count):
        try:
            row = measure_model(name, None if args.peer_again else results.get(name, {}).get("onnxruntime"))
        except Failure as failure:
            print(f"{name} has no case or no peer: {failure}", flush=True)
            failures += 1
            continue
        print(*cells(name, row), row.get("failure", ""), sep="  ", flush=True)
        failures += not passed(row)
        results = pages.add_result(RESULTS, name, row)
    write_page(results)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
