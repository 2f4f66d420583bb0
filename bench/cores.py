"""Estimates the speed of 16 cores from the sizes of the steps and the waits between them. See cores.c.

cmake --build build --target bench_cores && python -m bench.cores [CASE...]
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np

from .cases import ROOT, scratch
from .measure import Figures, bindings, output_of
from .pages import fill, mib, table

PROGRAM = ROOT / "build/bench_cores"
CORES = 16
SLOW_WAITS = 4
DEMO, DEMO_SHAPE = ROOT / "examples/video3d.onnx", (1, 3, 150, 128, 128)


def play(job: tuple[object, ...], threads: int, runs: int, waits: int = 1) -> Figures:
    """The first run is left out, since it also plans. `--random-inputs` only spares an output directory."""
    options = ("--random-inputs", "--threads", threads, "--repeat", runs + 1, "--json")
    report: Figures = json.loads(output_of("env", f"LOWTIDE_BENCH_WAITS={waits}", PROGRAM, "run", *job, *options))
    return report | {"seconds": min(report["seconds"][1:])}


def row(name: str, job: tuple[object, ...], runs: int) -> list[str]:
    one, many, slow = play(job, 1, runs), play(job, CORES, runs), play(job, CORES, runs, SLOW_WAITS)
    speeds = [f"{one['seconds'] / other['seconds']:.1f}" for other in (many, slow)]
    return [name, f"{one['seconds']:.3f}", *speeds, mib(one["planned_bytes"]), mib(many["planned_bytes"])]


def demo_rows(runs: int) -> list[list[str]]:
    with scratch() as folder:
        np.save(folder / "clip.npy", np.random.default_rng(0).random(DEMO_SHAPE, np.float32))
        job = (DEMO, "--input", folder / "clip.npy")
        tight = [row(f"the demo, in {size} MiB", (*job, "--budget", f"{size}M"), runs) for size in (64, 24)]
        return [row("the demo", job, runs), *tight]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", type=Path, help="exported cases; by default the reference networks")
    parser.add_argument("--runs", type=int, default=2, help="the timed runs of each, of which the best counts")
    parser.add_argument("--print-only", action="store_true", help="leave docs/performance.md unchanged")
    args = parser.parse_args()
    if not args.cases:
        from .export import reference_case  # needs PyTorch
        from .sections import RUN_BUDGETS

        args.cases = [reference_case(name) for name in RUN_BUDGETS if name != "video3d"]  # that is the demo
    rows = demo_rows(args.runs)
    rows += [
        row(case.name, (case / "model.onnx", *bindings("--input", case / "inputs")), args.runs) for case in args.cases
    ]
    titles = ["Network", "One thread, s", f"Speed of {CORES} cores", f"With {SLOW_WAITS} times the waits"]
    titles += ["MiB on one thread", f"MiB on {CORES}"]
    print(text := table(titles, rows))
    if not args.print_only:
        fill(ROOT / "docs/performance.md", {"cores": text})


if __name__ == "__main__":
    main()
