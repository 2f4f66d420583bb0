"""Tries lowtide on this machine's NVIDIA card, and writes profile.json, results.json, report.md and log.txt.

It measures the card's profile. Then it runs tests and compares results, side by side. Last, with the card to one
process at a time, it times a training step beside eager PyTorch and torch.compile, and compares the peak with the
promise. The exit status is 1 if a part failed or ran out of time. A missed target for time is only reported.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

from bench.cases import scratch
from bench.measure import LOWTIDE
from bench.pages import replace_text

from .jobs import Job, Results
from .report import report

BUILD = LOWTIDE.parent
TRAINED = ("unet3d", "decoder")
COMPARED = (*TRAINED, "video3d", "towers3d", "encdec", "tracker", "separator")
PYTHON_TESTS = ("tests/torch/test_card_wrap.py", "tests/torch/test_wrap_distributed.py")
PROFILE_SECONDS = 40
LENGTHS = {"wrap": 3, "train": 3}  # they plan for tight budgets, which takes up to half a minute each
SHARE_FOR_RESULTS = 0.35  # of the time that is left after the profile


def measure_profile(results: Results, arguments: argparse.Namespace, deadline: float) -> None:
    """Later parts plan with the measured profile. That of an emulated card would say nothing."""
    job = Job({"part": "profile"}, [BUILD / "gpu_profile", *["--small"] * arguments.small])
    for profile in results.run(job, min(deadline, time.monotonic() + PROFILE_SECONDS)):
        replace_text(arguments.out / "profile.json", json.dumps(profile, indent=1) + "\n")
        if not arguments.small:
            os.environ["LOWTIDE_GPU_PROFILE"] = str(arguments.out / "profile.json")


def tests(results: Results, programs: Iterable[Path]) -> list[Job]:
    labels = {program: {"part": "tests", "case": program.name} for program in programs}
    if lacking := [program for program in labels if not program.exists()]:
        results.add([labels[program] | {"skipped": "not built, which takes cmocka"} for program in lacking])
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "card"]
    return [
        *(Job({"part": "tests", "case": Path(file).name}, [*pytest, file]) for file in PYTHON_TESTS),
        *(Job(label, [program.resolve()]) for program, label in labels.items() if program.exists()),
    ]


def check(results: Results, arguments: argparse.Namespace, work: Path) -> None:
    def jobs(parts: str, networks: Iterable[str]) -> list[Job]:
        command = [sys.executable, "-m", "bench.gpu.part", work]
        names = ["small"] if arguments.small else networks
        return [
            Job({"part": p, "network": name}, [*command, p, name], LENGTHS.get(p, 1))
            for name in names
            for p in parts.split()
        ]

    deadline = time.monotonic() + arguments.seconds - (time.time() - arguments.since)
    measure_profile(results, arguments, deadline)
    shared_until = time.monotonic() + SHARE_FOR_RESULTS * (deadline - time.monotonic())
    together = [*jobs("preparing training wrapping", TRAINED), *jobs("inference", COMPARED)]
    results.run_together([*together, *tests(results, arguments.tests)], shared_until, os.cpu_count() or 1)
    results.run_in_turn(
        [*jobs("eager wrap", TRAINED), *jobs("compiled peak", TRAINED), *jobs("train", TRAINED)], deadline
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=BUILD / "gpu-check", help="the folder for the four files")
    parser.add_argument("--seconds", type=float, default=570, help="what has not ended by then fails")
    parser.add_argument("--since", type=float, default=time.time(), help="the Unix time from which those count")
    parser.add_argument("--tests", type=Path, nargs="*", default=[], metavar="PROGRAM", help="test programs to run")
    parser.add_argument("--small", action="store_true", help="one tiny network, for the emulated card")
    arguments = parser.parse_args()
    arguments.out = arguments.out.resolve()
    os.environ["VIRTUAL_ENV"] = sys.prefix  # where the command looks for the libraries of PyTorch's wheels
    os.environ.setdefault("OMP_NUM_THREADS", "4")  # many jobs run side by side
    results = Results(arguments.out)
    with scratch() as work:
        check(results, arguments, work)
    print(report(results.rows))
    sys.exit(any("failure" in row for row in results.rows))


if __name__ == "__main__":
    main()
