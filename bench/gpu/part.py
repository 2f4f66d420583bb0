"""Runs one part of the check on one network, and prints its rows as lines of JSON.

    python -m bench.gpu.part FOLDER PART NETWORK

The parts for one network leave files for each other in FOLDER.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Figures

from . import results, steps
from .models import COMPARED, TIMED

PARTS = {
    "inference": (results.inference, COMPARED),
    "training": (results.training, COMPARED),
    "wrapping": (results.wrapping, COMPARED),
    "peak": (results.peak, COMPARED),
    "preparing": (steps.preparing, TIMED),
    "eager": (steps.eager, TIMED),
    "train": (steps.train, TIMED),
    "wrap": (steps.wrap, TIMED),
    "compiled": (steps.compiled, TIMED),
}


def rows_of(work: Path, part: str, network: str) -> Iterator[Figures]:
    measure, workloads = PARTS[part]
    folder = work / network / ("timed" if workloads is TIMED else part)
    folder.mkdir(parents=True, exist_ok=True)
    return measure(workloads[network], folder)


if __name__ == "__main__":
    for row in rows_of(Path(sys.argv[1]), *sys.argv[2:]):
        print(json.dumps(row), flush=True)
