"""Tries lowtide on this machine's NVIDIA card, and writes profile.json, results.json and report.md.

It measures the card's profile, compares results with the CPU's and the peak with the promise, and times a training step
beside eager PyTorch and torch.compile. Each part runs in a process of its own, so one that fails costs no other. The
exit status is 1 if a part failed or ran out of time. A missed target for time is only reported.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.cases import ROOT
from bench.measure import LOWTIDE, Figures
from bench.pages import error_text, mib, replace_text, save_results, table

from . import results, steps
from .models import COMPARED, SMALL, TRAINED

BUILD = LOWTIDE.parent
# In the order in which they run, with the networks of each. torch.compile is slow to start, so it comes last.
PARTS = {
    "inference": (results.inference, COMPARED),
    "training": (results.training, {name: COMPARED[name] for name in TRAINED}),
    "steps": (steps.steps, TRAINED),
    "compiled": (steps.compiled, TRAINED),
}
COLUMNS = {
    "error": ("Error", error_text),
    "planned_bytes": ("Promise, MiB", mib),
    "peak_bytes": ("Peak, MiB", mib),
    "seconds": ("Time, ms", lambda seconds: f"{1e3 * seconds:.1f}"),
    "estimated_seconds": ("Estimate, ms", lambda seconds: f"{1e3 * seconds:.1f}"),
    "memory_share": ("Memory vs eager", "{:.2f}".format),
    "time_share": ("Time vs eager", "{:.2f}".format),
    "target": ("Target", "{:.1f}".format),
    "failure": ("Failure", str),
}


def rows_of(command: Sequence[object], deadline: float) -> list[Figures]:
    """The lines of JSON that a command prints, and then one for its failure if it has one."""
    limited = ["timeout", "--signal=KILL", f"{max(deadline - time.monotonic(), 0.01):.2f}", *map(str, command)]
    done = subprocess.run(limited, capture_output=True, text=True, errors="replace", cwd=ROOT, check=False)
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode == 0:
        return rows
    print(f"$ {' '.join(limited[3:])}\n{done.stderr[-3000:]}", file=sys.stderr)
    last_line = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
    return [*rows, {"failure": "out of time" if time.monotonic() >= deadline else last_line}]


def measure_profile(folder: Path, small: bool, deadline: float) -> list[Figures]:
    """Later parts plan with the measured profile."""
    rows = rows_of([BUILD / "gpu_profile", *["--small"] * small], deadline)
    if "failure" not in rows[-1]:
        replace_text(folder / "profile.json", json.dumps(rows[0], indent=1) + "\n")
        os.environ["LOWTIDE_GPU_PROFILE"] = str(folder / "profile.json")
    return [{"part": "profile"} | row for row in rows]


def run_tests(programs: Sequence[Path], deadline: float) -> list[Figures]:
    def outcome(program: Path) -> Figures:
        return {"part": "tests", "case": program.name} | next(iter(rows_of([program], deadline)), {})

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(outcome, programs))


def all_rows(arguments: argparse.Namespace) -> Iterator[Figures]:
    deadline = time.monotonic() + arguments.seconds
    yield from measure_profile(arguments.out, arguments.small, deadline)
    yield from run_tests(arguments.tests, min(deadline, time.monotonic() + arguments.seconds / 5))
    for part, (_, workloads) in PARTS.items():
        for name in SMALL if arguments.small else workloads:
            rows = rows_of([sys.executable, "-m", "bench.gpu", "--only", part, name], deadline)
            yield from ({"part": part, "network": name} | row for row in rows)


def report(rows: Sequence[Figures]) -> str:
    def cells(row: Figures) -> list[str]:
        label = ", ".join(row[key] for key in ("part", "network", "case", "name") if key in row)
        return [label, *(show(row[key]) if key in row else "" for key, (_, show) in COLUMNS.items())]

    return table(["What", *(title for title, _ in COLUMNS.values())], map(cells, rows)) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=BUILD / "gpu-check", help="the folder for the three files")
    parser.add_argument("--seconds", type=float, default=480, help="what has not ended by then fails")
    parser.add_argument("--tests", type=Path, nargs="*", default=[], metavar="PROGRAM", help="test programs to run")
    parser.add_argument("--small", action="store_true", help="one tiny network, for the emulated card")
    parser.add_argument("--only", nargs=2, metavar=("PART", "NETWORK"), help="print one part's rows as JSON")
    arguments = parser.parse_args()
    arguments.out = arguments.out.resolve()
    os.environ.setdefault("VIRTUAL_ENV", sys.prefix)  # where the command looks for the libraries of PyTorch's wheels
    if arguments.only:
        measure, workloads = PARTS[arguments.only[0]]
        for row in measure((workloads | SMALL)[arguments.only[1]]):
            print(json.dumps(row), flush=True)
        return
    rows: list[Figures] = []
    for row in all_rows(arguments):
        rows.append(row)
        save_results(arguments.out / "results.json", {"rows": rows})
        replace_text(arguments.out / "report.md", report(rows))
    print(report(rows))
    sys.exit(any("failure" in row for row in rows))


if __name__ == "__main__":
    main()
