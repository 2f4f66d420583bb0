"""Estimates the speed of 16 cores from the sizes of the steps and the waits between them. See cores.c.

cmake --build build --target bench_cores && python -m bench.cores [CASE...]
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .cases import ROOT
from .measure import Figures, bindings, output_of
from .pages import fill, mib, table

PROGRAM = ROOT / "build/bench_cores"
CORES = 16
SLOW_WAITS = 4
DEMO = (ROOT / "examples/video3d.onnx",)


def play(job: tuple[object, ...], threads: int, runs: int, waits: int = 1) -> Figures:
    """The first run is left out, since it also plans."""
    options = ("--random-inputs", "--threads", threads, "--repeat", runs + 1, "--json")
    report: Figures = json.loads(output_of("env", f"LOWTIDE_BENCH_WAITS={waits}", PROGRAM, "run", *job, *options))
    return report | {"seconds": min(report["seconds"][1:])}


def row(name: str, job: tuple[object, ...], runs: int) -> list[str]:
    one, many, slow = play(job, 1, runs), play(job, CORES, runs), play(job, CORES, runs, SLOW_WAITS)
    speeds = [f"{one['seconds'] / other['seconds']:.1f}" for other in (many, slow)]
    return [name, f"{one['seconds']:.3f}", *speeds, mib(one["planned_bytes"]), mib(many["planned_bytes"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Path, help="exported cases; by default the reference networks")
    parser.add_argument("--runs", type=int, default=2, help="the timed runs of each, of which the best counts")
    parser.add_argument("--print-only", action="store_true", help="leave docs/performance.md unchanged")
    args = parser.parse_args()
    if not args.cases:
        from .export import reference_case  # needs PyTorch
        from .sections import RUN_BUDGETS

        args.cases = [reference_case(name) for name in RUN_BUDGETS]
    jobs: dict[str, tuple[object, ...]] = {"the demo": DEMO, "the demo, in 24 MiB": (*DEMO, "--budget", "24M")}
    jobs |= {case.name: (case / "model.onnx", *bindings("--input", case / "inputs")) for case in args.cases}
    titles = ["Network", "One thread, s", f"Speed of {CORES} cores", f"With {SLOW_WAITS} times the waits"]
    titles += ["MiB on one thread", f"MiB on {CORES}"]
    print(text := table(titles, [row(name, job, args.runs) for name, job in jobs.items()]))
    if not args.print_only:
        fill(ROOT / "docs/performance.md", {"cores": text})


if __name__ == "__main__":
    main()
