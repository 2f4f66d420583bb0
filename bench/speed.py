"""Times published models and torchvision's families beside the fastest peer, for docs/performance.md.

Models that have been timed are skipped, so an interrupted sweep resumes. Named models always run.
"""

from __future__ import annotations

import statistics
import time
from pathlib import Path

import lowtide

from . import export, measure, pages, peers, published
from .cases import ROOT, Arrays, load_arrays, worst_error
from .catalogue import MODELS
from .machine import PEERS, describe_machine, machines_text
from .measure import Figures

RESULTS = ROOT / "bench/results/speed.json"
PAGE = ROOT / "docs/performance.md"
ROUNDS = 3
TURN_SECONDS = 0.15
PAUSE_SECONDS = 0.06  # A runtime's threads spin for a while after its last run, and would slow the next runtime.
TIMED_PEERS = ("onnxruntime", "openvino")

# One common member of each family.
TORCHVISION = (
    *("alexnet", "convnext_tiny", "densenet121", "efficientnet_b0", "efficientnet_v2_s", "googlenet", "inception_v3"),
    *("maxvit_t", "mnasnet1_0", "mobilenet_v2", "mobilenet_v3_large", "regnet_x_1_6gf", "regnet_y_1_6gf", "resnet18"),
    *("resnet50", "resnext50_32x4d", "shufflenet_v2_x1_0", "squeezenet1_1", "vgg11", "wide_resnet50_2"),
    *("deeplabv3_mobilenet_v3_large", "fcn_resnet50", "lraspp_mobilenet_v3_large"),
    *("mc3_18", "r2plus1d_18", "r3d_18", "s3d"),
)
GROUPS = {"published": tuple(MODELS), "torchvision": TORCHVISION}


def runners_for(case: Path, feeds: Arrays) -> dict[str, peers.Runner]:
    """Leaves out a peer that cannot run the model."""
    session = lowtide.Session(case / "model.onnx", threads=measure.THREADS)
    names = [output.name for output in session.get_outputs()]
    runners: dict[str, peers.Runner] = {"lowtide": lambda x: dict(zip(names, session.run(None, x), strict=True))}
    for peer in TIMED_PEERS:
        try:
            run = peers.PEERS[peer]()(case, measure.THREADS)
            run(feeds)
            runners[peer] = run
        except RuntimeError:
            print(f"{PEERS[peer]} cannot run {case.name}")
    return runners


def best_of_a_turn(run: peers.Runner, feeds: Arrays) -> float:
    time.sleep(PAUSE_SECONDS)
    seconds: list[float] = []
    while sum(seconds) < TURN_SECONDS:
        start = time.perf_counter()
        run(feeds)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def case_of(name: str) -> Path:
    return published.case_of(name) if name in MODELS else export.torchvision_case(name)


def measure_model(name: str) -> Figures:
    case = case_of(name)
    feeds = load_arrays(case / "inputs")
    runners = runners_for(case, feeds)
    error = worst_error(load_arrays(case / "expected"), runners["lowtide"](feeds) or {})
    rounds = [{who: best_of_a_turn(run, feeds) for who, run in runners.items()} for _ in range(ROUNDS)]
    return {"seconds": {who: min(each[who] for each in rounds) for who in runners}, "error": error}


def fastest_peer(row: Figures) -> str:
    return min((who for who in row["seconds"] if who != "lowtide"), key=row["seconds"].get)


def share(row: Figures) -> float:
    return float(row["seconds"]["lowtide"] / row["seconds"][fastest_peer(row)])


def cells(name: str, row: Figures) -> list[str]:
    times = (f"{1000 * row['seconds'][who]:.4g}" for who in ("lowtide", fastest_peer(row)))
    return [name, PEERS[fastest_peer(row)], *times, f"{share(row):.2f}"]


def write_page(results: dict[str, Figures]) -> None:
    header = ("Model", "Fastest peer", "lowtide, ms", "Peer, ms", "Share of the peer's time")
    parts = {"speed machine": machines_text({"the figures": results})}
    for group, names in GROUPS.items():
        rows = sorted(((name, results[name]) for name in names if name in results), key=lambda each: share(each[1]))
        median = statistics.median(share(row) for _, row in rows) if rows else float("nan")
        table = pages.table(header, (cells(*each) for each in rows))
        parts[f"speed of {group}"] = f"The median of these {len(rows)} is **{median:.2f}**.\n\n{table}"
    pages.fill(PAGE, parts)


def main() -> None:
    models = [name for names in GROUPS.values() for name in names]
    args = pages.sweep_parser("bench.speed", __doc__, models).parse_args()
    results, machine = pages.load_results(RESULTS), describe_machine(TIMED_PEERS)
    for name in [] if args.page_only else args.names or [name for name in models if args.again or name not in results]:
        row: Figures = measure_model(name) | {"machine": machine}
        print(*cells(name, row), f"error {pages.error_text(row['error'])}", sep="  ", flush=True)
        results = pages.add_result(RESULTS, name, row)
    write_page(results)


if __name__ == "__main__":
    main()
