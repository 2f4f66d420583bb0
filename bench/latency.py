"""Times calls whose shape is new each time, and calls of tiny models, beside ONNX Runtime.

python -m bench.latency [MODEL...]

Both run on one thread, in turn, and are timed by the processor's time. Without names, it writes docs/performance.md.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime

import lowtide

from .cases import ROOT, Failure, worst_error
from .catalogue import MODELS, noise, phonemes, printed, sentence, singing
from .pages import fill, table
from .published import case_of

Feed = dict[str, np.ndarray]
TINY_MODELS = ("silero", "wake-jarvis")
TINY_CALLS, TINY_ROUNDS = 500, 7


@dataclass(frozen=True)
class Case:
    model: str
    budget: str | None
    inputs: Callable[[int], list[np.ndarray]]
    sizes: range


def page(size: int) -> list[np.ndarray]:
    return [printed(32 * size, 32 * (36 - size))]


def words(count: int) -> list[np.ndarray]:
    return [part[:, :count].copy() for part in sentence()]


def spoken(count: int) -> list[np.ndarray]:
    sounds, _, scales = phonemes()
    return [sounds[:, :count].copy(), np.array([count]), scales]


CASES = (
    Case("pp-ocr-rec", None, lambda width: [printed(48, width)], range(120, 640, 35)),
    Case("pp-ocr-rec", "12M", lambda width: [printed(48, width)], range(120, 640, 35)),
    Case("pp-ocr-det", "16M", page, range(8, 28, 2)),
    Case("pp-ocr-det", "8M", page, range(8, 28, 2)),
    Case("minilm", None, words, range(4, 64, 4)),
    Case("ddddocr", None, lambda width: [printed(64, width)[:, :1]], range(120, 400, 14)),
    Case("pyannote", None, lambda samples: [singing(samples)[None]], range(16_000, 96_000, 5003)),
    Case("plcmos", "6M", lambda frames: [noise(1, 1, frames, 257), noise(1, 64)], range(100, 600, 37)),
    Case("piper-john", None, spoken, range(6, 22, 2)),
)


def session_of(name: str, budget: str | None) -> lowtide.Session:
    return lowtide.Session(case_of(name) / "model.onnx", budget=budget, threads=1)


def sessions_of(name: str, budget: str | None) -> tuple[lowtide.Session, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return session_of(name, budget), onnxruntime.InferenceSession(case_of(name) / "model.onnx", options)


def feed_of(session: Any, arrays: list[np.ndarray]) -> Feed:
    return dict(zip((port.name for port in session.get_inputs()), arrays, strict=True))


def timed(session: Any, feed: Feed, calls: int = 1) -> tuple[float, Feed]:
    """The mean seconds of a call, and the results."""
    start = time.process_time()
    for _ in range(calls):
        results = session.run(None, feed)
    return (time.process_time() - start) / calls, {str(index): result for index, result in enumerate(results)}


def new_shapes_row(case: Case) -> list[str]:
    """Leaves out the first call, which loads the weights. A fresh session, which searches, repeats each shape."""
    ours, peer = sessions_of(case.model, case.budget)
    times = []
    for size in np.random.default_rng(0).permutation(case.sizes):
        feed = feed_of(peer, case.inputs(int(size)))
        (new, found), (theirs, expected) = timed(ours, feed), timed(peer, feed)
        if (error := worst_error(expected, found)) > MODELS[case.model].tolerance:
            raise Failure(f"{case.model} has an error of {error:.0e} at size {size}")
        with session_of(case.model, case.budget) as fresh:
            times.append((new, [timed(fresh, feed)[0] for _ in range(2)][1], theirs))
    new, repeated, theirs = 1e3 * np.mean(times[1:], axis=0)
    figures = [f"{each:.1f}" for each in (new, repeated, theirs)]
    return [case.model, case.budget or "none", str(len(case.sizes)), *figures, f"{new / theirs:.2f}"]


def tiny_row(name: str) -> list[str]:
    sessions = sessions_of(name, None)
    feed = feed_of(sessions[1], MODELS[name].inputs())
    rounds = [[timed(session, feed, TINY_CALLS)[0] for session in sessions] for _ in range(TINY_ROUNDS)]
    ours, theirs = 1e6 * np.min(rounds, axis=0)
    return [name, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="as on the page; all by default")
    names = parser.parse_args().names
    parts = {
        "new shapes": table(
            ["Model", "Budget", "Shapes", "New shape, ms", "Repeated shape, ms", "ONNX Runtime, ms", "Ratio"],
            [new_shapes_row(case) for case in CASES if not names or case.model in names],
        ),
        "tiny calls": table(
            ["Model", "A call, µs", "ONNX Runtime, µs", "Ratio"],
            [tiny_row(name) for name in TINY_MODELS if not names or name in names],
        ),
    }
    print(*parts.values(), sep="\n\n")
    if not names:
        fill(ROOT / "docs/performance.md", parts)


if __name__ == "__main__":
    main()
