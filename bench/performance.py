"""Measures lowtide beside its peers, and writes docs/performance.md and its plots. Run it on an idle machine.

Each figure that is measured replaces the one in the results, and the page is rebuilt from all of them.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import normalised, pages, plot, sections, tables
from .cases import CACHE, ROOT
from .export import reference_case, step_case, torchvision_case
from .large_graph import large_graph_case
from .machine import NOT_MEASURED, describe_machine, machines_text
from .measure import Figures

RESULTS = ROOT / "bench/results/performance.json"
PAGE = ROOT / "docs/performance.md"
PLOT = ROOT / "docs/performance.svg"
TRAINING_PLOT = ROOT / "docs/training-curves.svg"


@dataclass(frozen=True)
class Section:
    names: Collection[str]
    case: Callable[[str], Path]
    measurement: Callable[[Path, float], Figures]
    header: Sequence[str]
    rows: Callable[[str, Figures], tables.Rows]

    def table(self, results: Figures) -> str:
        rows = []
        for name in filter(results.__contains__, self.names):
            figures = results[name]
            rows += [[name, *tables.failed(figures)]] if "failure" in figures else self.rows(name, figures)
        return pages.table(self.header, rows) if rows else NOT_MEASURED


SECTIONS = {
    "peers": Section(
        sections.RUN_BUDGETS, reference_case, sections.against_peers, tables.PEERS_HEADER, tables.peers_rows
    ),
    "budgets": Section(
        sections.RUN_BUDGETS, reference_case, sections.across_budgets, tables.BUDGETS_HEADER, tables.budgets_rows
    ),
    "batch1": Section(
        sections.CLASSIFIERS, torchvision_case, sections.at_batch_one, tables.BATCH_ONE_HEADER, tables.batch_one_rows
    ),
    "planning": Section(["10000"], large_graph_case, sections.planning, tables.PLANNING_HEADER, tables.planning_rows),
    "training": Section(
        sections.TRAIN_BUDGETS,
        partial(reference_case, training=True),
        sections.training,
        tables.TRAINING_HEADER,
        tables.training_rows,
    ),
    "curves": Section(normalised.NETWORKS, step_case, sections.across_ways, tables.CURVES_HEADER, tables.curves_rows),
}


def write_page(results: Figures) -> None:
    parts = {title: section.table(results.get(title, {})) for title, section in SECTIONS.items()}
    measured = results.get("budgets", {})
    if curves := {name: measured[name] for name in sections.RUN_BUDGETS if "points" in measured.get(name, {})}:
        plot.draw_inference(PLOT, curves, results.get("peers", {}))
        parts["budgets"] = f"![Time against memory for each network]({PLOT.name})\n\n{parts['budgets']}"
    measured = results.get("curves", {})
    if curves := {name: measured[name] for name in normalised.NETWORKS if name in measured}:
        plot.draw_training(TRAINING_PLOT, curves)
        parts["curves"] = f"![Time against memory for a training step]({TRAINING_PLOT.name})\n\n{parts['curves']}"
    pages.fill(PAGE, parts | {"machine": machines_text(results)})


def has_failure(figures: object) -> bool:
    if isinstance(figures, dict):
        return "failure" in figures or any(map(has_failure, figures.values()))
    return isinstance(figures, list) and any(map(has_failure, figures))


def parse_arguments() -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """The options, and each section and name that they select."""
    known = list(dict.fromkeys(name for section in SECTIONS.values() for name in section.names))
    parser = argparse.ArgumentParser(prog="python -m bench.performance", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="SECTION|NETWORK", help=", ".join([*SECTIONS, *known]))
    parser.add_argument("--effort", type=float, default=1, help="multiplies the number of timed runs")
    parser.add_argument("--export-only", action="store_true", help=f"only make the cases, in {CACHE}")
    parser.add_argument("--page-only", action="store_true", help="only write the page, from the results so far")
    parser.add_argument("--print-only", action="store_true", help="leave the results and the page as they are")
    args = parser.parse_args()
    if unknown := set(args.words) - {*SECTIONS, *known}:
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if not args.effort > 0:
        parser.error("--effort must be above 0")
    titles = [title for title in SECTIONS if title in args.words] or list(SECTIONS)
    names = [name for name in known if name in args.words] or known
    chosen = [(title, name) for title in titles for name in SECTIONS[title].names if name in names]
    if not chosen:
        parser.error("those sections have none of those networks")
    return args, [] if args.page_only else chosen


def main() -> int:
    args, chosen = parse_arguments()
    cases = {(title, name): SECTIONS[title].case(name) for title, name in chosen}
    if args.export_only:
        return 0
    results, failures = pages.load_results(RESULTS), 0
    for (title, name), case in cases.items():
        figures = sections.attempt(SECTIONS[title].measurement, case, args.effort) | {"machine": describe_machine()}
        failures += has_failure(figures)
        print(SECTIONS[title].table({name: figures}), end="\n\n", flush=True)
        if not args.print_only:
            results.setdefault(title, {})[name] = figures
            pages.save_results(RESULTS, results)
    if not args.print_only:
        write_page(pages.load_results(RESULTS))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
