"""Runs published models as they are, against ONNX Runtime, and writes docs/published.md.

Models that have passed are skipped, so an interrupted sweep resumes. Named models always run.
"""

from __future__ import annotations

import sys
from pathlib import Path

import onnxruntime

from . import measure, pages
from .cases import CACHE, ROOT, Failure, creating, save_arrays
from .catalogue import MODELS
from .machine import describe_machine, machines_text
from .measure import Figures

RESULTS = ROOT / "bench/results/published.json"
PAGE = ROOT / "docs/published.md"
LATER_RUNS = 3
HEADER = (
    *("Model", "Error", "ONNX Runtime, MiB", "ONNX Runtime, ms"),
    *("No budget, MiB", "No budget, ms", "Smallest budget, MiB", "Smallest budget, ms"),
)


def case_of(name: str) -> Path:
    """The expected results are ONNX Runtime's, with no optimisation of the graph."""
    case = CACHE / "published" / name
    if case.exists():
        return case
    with creating(case) as draft:
        (draft / "model.onnx").write_bytes(MODELS[name].fetch())
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(draft / "model.onnx", options, ["CPUExecutionProvider"])
        feeds = dict(zip((port.name for port in session.get_inputs()), MODELS[name].inputs(), strict=True))
        outputs = [port.name for port in session.get_outputs()]
        save_arrays(draft / "inputs", feeds)
        save_arrays(draft / "expected", dict(zip(outputs, session.run(outputs, feeds), strict=True)))
    return case


def measure_model(name: str) -> Figures:
    case = case_of(name)
    row = {"onnxruntime": measure.peer("onnxruntime", case, LATER_RUNS)}
    try:
        for way, budget in (("ample", None), ("smallest", "min")):
            report = measure.run(case, "--repeat", 1 + LATER_RUNS, budget=budget)
            row[way] = {key: report[key] for key in ("peak_bytes", "planned_bytes", "error")}
            row[way]["seconds"] = min(report["seconds"][1:])
            if report["error"] > MODELS[name].tolerance:
                raise Failure(f"the error is above {pages.error_text(MODELS[name].tolerance)}")
    except Failure as failure:
        return row | {"failure": str(failure).replace(f"{case}/", "")}
    return row


def cells(name: str, row: Figures) -> list[str]:
    errors = [row[way]["error"] for way in ("ample", "smallest") if way in row]
    found = [f"{name} (**fails**)" if "failure" in row else name, pages.error_text(max(errors)) if errors else "-"]
    for way, size in (("onnxruntime", "peak_bytes"), ("ample", "peak_bytes"), ("smallest", "planned_bytes")):
        found += [pages.mib(row[way][size]), f"{1000 * row[way]['seconds']:.1f}"] if way in row else ["-", "-"]
    return found


def write_page(results: dict[str, Figures]) -> None:
    measured = {name: results[name] for name in MODELS if name in results}
    failures = [f"- {name} fails: `{row['failure']}`" for name, row in measured.items() if "failure" in row]
    summary = f"**{len(measured) - len(failures)} of {len(MODELS)}** agree."
    sources = [
        f"| {name} | {each.task} | `{each.source}` | `{Path(each.path).name}` |" for name, each in MODELS.items()
    ]
    parts = {
        "summary": "\n".join([summary, "", *failures]).strip(),
        "machine": machines_text({"the figures": measured}),
        "results": pages.table(HEADER, (cells(name, row) for name, row in measured.items())),
        "sources": "\n".join(["| Model | Task | Package or repository | File |", "|---|---|---|---|", *sources]),
    }
    pages.fill(PAGE, parts)


def main() -> int:
    args = pages.sweep_parser("bench.published", __doc__, MODELS).parse_args()
    results = pages.load_results(RESULTS)
    due = [name for name in MODELS if args.again or name not in results or "failure" in results[name]]
    failures = 0
    for name in [] if args.page_only else args.names or due:
        row = measure_model(name) | {"machine": describe_machine(["onnxruntime"])}
        print(*cells(name, row), row.get("failure", ""), sep="  ", flush=True)
        failures += "failure" in row
        results = pages.add_result(RESULTS, name, row)
    write_page(results)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
