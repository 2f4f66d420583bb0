"""Compares wrapped operators with PyTorch on its OpInfo samples: values, gradients, types, shapes and errors."""

import argparse
import gc
import logging
import multiprocessing
import random
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import opinfo_scalars
import opinfo_structured
import torch
from opinfo_cases import MODES, cases_of, error_cases_of
from opinfo_differences import DIFFERENCES
from opinfo_trial import Report, try_cases, try_unsupported, watch_table
from torch.testing._internal.common_methods_invocations import op_db

OPERATORS = {op.full_name: op for op in (*op_db, *opinfo_scalars.OPERATORS, *opinfo_structured.OPERATORS)}
# Samples drawn for each further type. A few operators have a thousand, which differ in nothing type-specific.
DRAWN = 24
UNSUPPORTED = set(Path(__file__).with_name("opinfo_unsupported.txt").read_text().split())
# No sample leads to these. test_spectra.py tests the first, and the tests of autograd.Function and dropout the others.
OWN = ("backward", "dropped", "incoming_gradient", "read_only", "with_backward")
TESTED_ELSEWHERE = {f"the translation of {name}" for name in ("stft", *(f"lowtide::{name}" for name in OWN))}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="of OpInfo names, such as 'nn.functional.*pool*'; by default all")
    parser.add_argument("--modes", nargs="+", choices=[*MODES, "errors"], default=[*MODES, "errors"])
    parser.add_argument(
        "--samples", type=int, help=f"for each operator and mode; by default all in float32, else {DRAWN}"
    )
    parser.add_argument("--total", type=int, help="draw at most this many for each operator")
    parser.add_argument("--percent", type=int, default=100, help="draw this share of the operators")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shown", type=int, default=6, help="faults to print for each operator")
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def try_operator(options, name):
    rng = random.Random(f"{name} {options.seed}")

    def draw(cases, count):
        return [cases[i] for i in sorted(rng.sample(range(len(cases)), min(count or len(cases), len(cases))))]

    gc.freeze()  # each capture ends with a collection, which would go through all of PyTorch
    op = OPERATORS[name]
    if name in UNSUPPORTED:
        cases = next(filter(None, (cases_of(op, mode) for mode in MODES)), None)
        return try_unsupported(cases) if cases else Report()
    cases = []
    for mode in options.modes:
        count = options.samples or (None if mode in ("float32", "errors") else DRAWN)
        cases += draw(error_cases_of(op) if mode == "errors" else cases_of(op, mode), count)
    return try_cases(draw(cases, options.total))


def main():
    options, entries, total = parse_arguments(), watch_table(), Report()
    names = [name for name in OPERATORS if any(fnmatch(name, pattern) for pattern in options.patterns or "*")]
    names = [name for name in names if random.Random(f"{options.seed} {name}").randrange(100) < options.percent]
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    logging.disable()  # PyTorch logs each error that tracing meets
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        for report in (pool.map if options.jobs > 1 else map)(partial(try_operator, options), names):
            total.add(report)
            for fault in report.faults[: options.shown]:
                print(fault, flush=True)
            if len(report.faults) > options.shown:
                print(f"    and {len(report.faults) - options.shown} more", flush=True)
    gaps = []
    if not (options.patterns or options.samples or options.total or options.percent < 100) and len(options.modes) > len(
        MODES
    ):
        gaps += [f"no passing sample reaches {entry}" for entry in sorted(entries - total.reached - TESTED_ELSEWHERE)]
        gaps += [f"no sample meets the difference '{d.name}'" for d in DIFFERENCES if d.name not in total.differences]
    counts = ", ".join(f"{name}: {count}" for name, count in sorted(total.counts.items()))
    print(*gaps, f"{len(total.faults) + len(gaps)} faults; operators: {len(names)}, {counts}", sep="\n")
    return 1 if total.faults or gaps or not names else 0


if __name__ == "__main__":
    sys.exit(main())
