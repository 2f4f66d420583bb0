"""Compares lowtide.torch.explain with real PyTorch runs on the five trainable reference networks, at full size.

    python -m bench.explain [NAME...] [--keep-real]

Each real run has a process of its own, as have each network's predictions. The real runs take minutes and up to
5 GiB; their figures are kept in bench/results/explain.json, and --keep-real uses those again.
The exit status says whether the targets hold.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
import time
from typing import Any

from .cases import MIB, ROOT
from .measure import THREADS, Figures, output_of
from .pages import load_results, save_results
from .peers import status_bytes

NAMES = ("video3d", "towers3d", "encdec", "tracker", "separator")
MODES = ("inference", "training", "autocast")
RESULTS = ROOT / "bench/results/explain.json"
HUGE_BYTES = 100 << 30
TOLERANCE, MOST_SECONDS, MOST_BYTES = 0.02, 15, 500 * MIB


def build(name: str, mode: str, scale: int = 1) -> tuple[Any, list[Any], dict[str, Any]]:
    """The network, its inputs, and how to run it."""
    import torch

    from .networks import WORKLOADS

    torch.set_num_threads(THREADS)
    workload = WORKLOADS[name]
    inputs = [torch.rand(scale * shape[0], *shape[1:]) for shape in workload.inputs.values()]
    optimizer = None if mode == "inference" else torch.optim.Adam
    options = {"optimizer": optimizer, "autocast": torch.bfloat16 if mode == "autocast" else None}
    return workload.network().train(mode != "inference"), inputs, options


def real(name: str, mode: str) -> Figures:
    import torch._dynamo  # noqa: F401  (optimisers import it, which is no part of the growth)

    from .torch_memory import measure, two_steps

    measure(lambda: None, ())  # keeps the profiler's own setup out of the measurement
    idle = status_bytes("VmRSS")
    module, inputs, options = build(name, mode)
    growth = []

    def run() -> None:
        two_steps(module, inputs, **options)
        growth.append(status_bytes("VmHWM") - idle)

    measured = measure(run, [*module.parameters(), *module.buffers(), *inputs])
    return {"live": measured.live_bytes, "allocated": measured.allocated_bytes, "resident": growth[0]}


def predicted(name: str, mode: str, scale: int) -> Figures:
    import torch

    from lowtide.torch import explain

    with torch.device("meta"):
        module, inputs, options = build(name, mode, scale)
    start = time.process_time()
    report = explain(module, *inputs, grad=mode != "inference", **options)
    allocated = report.peak_bytes + report.workspace_bytes
    figures = {"live": report.peak_bytes, "allocated": allocated, "resident": allocated + report.cache_bytes}
    return figures | {
        "seconds": time.process_time() - start,
        "process": status_bytes("VmHWM"),
        "start": report.start_bytes,
    }


def predictions(name: str) -> Figures:
    """Two predictions for each mode: at the network's own batch, and at a batch that needs 100 GiB or more."""
    figures = {}
    for mode in MODES:
        scale = 1
        usual = huge = predicted(name, mode, scale)
        while huge["live"] < HUGE_BYTES:
            scale = math.ceil(1.5 * scale * HUGE_BYTES / (huge["live"] - huge["start"]))
            huge = predicted(name, mode, scale)
        figures[mode] = usual, huge
    return figures


def in_child(*words: object) -> Figures:
    return json.loads(output_of(sys.executable, "-m", "bench.explain", "--child", *words).splitlines()[-1])


def compare(case: str, measured: Figures, usual: Figures, huge: Figures) -> bool:
    """Prints a row, and says whether it meets the targets."""
    cells = [case, f"{measured['live'] / MIB:.1f}", f"{usual['live'] / measured['live'] - 1:+.3%}"]
    for key in ("allocated", "resident"):
        cells += [f"{measured[key] / MIB:.0f}", f"{usual[key] / measured[key] - 1:+.0%}"]
    cells += [f"{usual['seconds']:.1f}", f"{huge['seconds']:.1f}", f"{huge['process'] / MIB:.0f}"]
    print("|", " | ".join(cells), "|", flush=True)
    cheap = max(usual["seconds"], huge["seconds"]) < MOST_SECONDS and huge["process"] < MOST_BYTES
    return cheap and abs(usual["live"] / measured["live"] - 1) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--keep-real", action="store_true")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(real(*args.child) if len(args.child) == 2 else predictions(*args.child)))
        return 0

    results, held = load_results(RESULTS), True
    print("| Case | Live | Error | With workspace | Error | Resident | Error | Seconds | At 100 GiB | Own MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name in args.names or NAMES:
        for mode, (usual, huge) in in_child(name).items():
            case = f"{name} {mode}"
            if not (args.keep_real and case in results):
                results[case] = in_child(name, mode)
                save_results(RESULTS, results)
            held &= compare(case, results[case], usual, huge)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
