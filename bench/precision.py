"""Measures memory, time and error in each precision, and writes the tables of docs/precision.md."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from . import measure, pages, sections, tables
from .cases import ROOT, load_arrays
from .export import reference_case
from .machine import NOT_MEASURED, describe_machine, machines_text
from .measure import Figures
from .performance import has_failure

RESULTS = ROOT / "bench/results/precision.json"
PAGE = ROOT / "docs/precision.md"
PRECISIONS = ("fp32", "bf16", "fp16")
PEER = "openvino-bf16"

RUNS_HEADER = ("Network", "Precision", "Peak, MiB", "Peak vs fp32", "Time vs fp32", "Error")
TRAINING_HEADER = ("Network", *(f"{precision}, MiB" for precision in PRECISIONS))


def timed_run(case: Path, precision: str, runs: int) -> Figures:
    return sections.steady(measure.run(case, "--precision", precision, "--repeat", 1 + runs))


def runs(name: str, count: int) -> Figures:
    case = reference_case(name)
    found = {precision: sections.attempt(timed_run, case, precision, count) for precision in PRECISIONS}
    return found | {PEER: sections.attempt(measure.peer, PEER, case, count)}


def training(name: str) -> Figures:
    case = reference_case(name, training=True)
    batch = len(next(iter(load_arrays(case / "targets").values())))
    options = ("--train", "--full", "--loss", "mse", "--optimizer", "adam", "--lr", 1e-4, "--batch", batch)
    shown = measure.on_case("plan", case, *options, budget=None, spill=False)["precisions"]
    return {precision: shown[precision]["min_bytes"] for precision in PRECISIONS}


def runs_rows(name: str, figures: Figures) -> tables.Rows:
    def cells(found: Figures) -> list[str]:
        if "failure" in found or "failure" in figures["fp32"]:
            return tables.failed(figures["fp32"] | found)
        memory, time = (f"{found[key] / figures['fp32'][key]:.2f}" for key in ("peak_bytes", "seconds"))
        error = pages.error_text(found["error"])
        return [pages.mib(found["peak_bytes"]), memory, time, error]

    titles = {**{precision: precision for precision in PRECISIONS}, PEER: "OpenVINO, bf16"}
    return tables.under(name, [[title, *cells(figures[key])] for key, title in titles.items()])


def training_rows(name: str, figures: Figures) -> tables.Rows:
    if "failure" in figures:
        return [[name, *tables.failed(figures)]]
    return [[name, *(pages.mib(figures[precision]) for precision in PRECISIONS)]]


def write_page(results: Figures) -> None:
    parts = {"machine": machines_text(results)}
    for title, header, rows_of in (("runs", RUNS_HEADER, runs_rows), ("training", TRAINING_HEADER, training_rows)):
        found = results.get(title, {})
        rows = [row for name in sections.RUN_BUDGETS if name in found for row in rows_of(name, found[name])]
        parts[title] = pages.table(header, rows) if rows else NOT_MEASURED
    pages.fill(PAGE, parts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.precision", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="NETWORK", help=", ".join(sections.RUN_BUDGETS))
    parser.add_argument("--only", choices=("runs", "training"), help="measure one of the two tables")
    parser.add_argument("--runs", type=int, default=5, help="that are timed, after the first")
    args = parser.parse_args()
    if unknown := set(args.networks) - set(sections.RUN_BUDGETS):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")

    machine, failures = {"machine": describe_machine()}, 0
    for name in args.networks or sections.RUN_BUDGETS:
        found = {}
        if args.only != "training":
            found["runs"] = runs(name, args.runs)
        if args.only != "runs" and name in sections.TRAIN_BUDGETS:
            found["training"] = sections.attempt(training, name)
        failures += has_failure(found)
        results = pages.load_results(RESULTS)
        for title, figures in found.items():
            results.setdefault(title, {})[name] = figures | machine
        pages.save_results(RESULTS, results)
    write_page(pages.load_results(RESULTS))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
