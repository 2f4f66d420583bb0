"""Takes a whole scan through sliding windows, with lowtide and with MONAI.

python -m bench.windows [--shape 512 512 300] [--print-only]

MONAI needs about 10 GiB of memory for the usual shape.
"""

from __future__ import annotations

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch

from .cases import MIB, ROOT, scratch
from .measure import THREADS, Figures, figures_of, lowtide
from .normalised import UNet3d
from .pages import fill, mib, table

WINDOW, OVERLAP = (96, 96, 96), 0.5
FEW_CLASSES, MANY_CLASSES, BUDGET_FOR_MANY = 25, 100, 1024 * MIB
LEAST_BUDGET = 256 * MIB  # For a small scan, a tenth of MONAI's memory would not hold one window.


def network(classes: int) -> UNet3d:
    torch.manual_seed(0)
    return UNet3d((8, 16, 32), classes).eval()


def run_monai(folder: Path) -> Figures:
    """Runs in a process of its own. It also saves the labels, and the gaps between the two best scores."""
    from monai.inferers import sliding_window_inference

    scan, start = torch.from_numpy(np.load(folder / "scan.npy")), time.perf_counter()
    with torch.inference_mode():
        scores = sliding_window_inference(scan, WINDOW, 1, network(FEW_CLASSES), OVERLAP, "gaussian")
        labels = scores.max(1).indices
    seconds, peak = time.perf_counter() - start, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    np.save(folder / "monai.npy", labels.to(torch.uint8))
    best = torch.stack([part.topk(2, 0).values.diff(dim=0)[0].abs() for part in scores[0].unbind(1)])
    np.save(folder / "gaps.npy", best[None])
    return {"seconds": seconds, "peak_bytes": 1024 * int(peak)}


def run_lowtide(folder: Path, classes: int, budget: int) -> Figures:
    model = folder / "model.onnx"
    torch.onnx.export(network(classes), (torch.empty(1, 1, *WINDOW),), model, output_names=["labels"], dynamo=False)
    options = ("--input", folder / "scan.npy", "--window", "x".join(map(str, WINDOW)), "--overlap", OVERLAP, "--argmax")
    plan = lowtide("plan", model, *options, "--budget", budget)
    report = lowtide("run", model, *options, "--budget", budget, "--output-dir", folder)
    if report["peak_bytes"] > budget:
        raise SystemExit(f"the peak was {report['peak_bytes']} bytes, in a budget of {budget}")
    return {"seconds": report["wall_seconds"], "peak_bytes": report["peak_bytes"], "runs": plan["window_runs"]}


def comparison(folder: Path) -> str:
    differs = np.load(folder / "labels.npy") != np.load(folder / "monai.npy")
    gap = np.load(folder / "gaps.npy")[differs].max(initial=0)
    return (
        f"With {FEW_CLASSES} classes, {differs.sum():,} of the {differs.size:,} labels differ from MONAI's. There, its "
        f"two best scores are at most {gap:.1e} apart."
    )


def measured(folder: Path) -> str:
    theirs = figures_of("bench.windows", "--monai", folder)
    few = run_lowtide(folder, FEW_CLASSES, max(theirs["peak_bytes"] // 10, LEAST_BUDGET))
    agreement = comparison(folder)
    many = run_lowtide(folder, MANY_CLASSES, BUDGET_FOR_MANY)

    def row(name: str, classes: int, found: Figures) -> list[str]:
        shares = [f"{found[key] / theirs[key]:.2f}" if found is few else "" for key in ("peak_bytes", "seconds")]
        return [
            name,
            str(classes),
            mib(found["peak_bytes"]),
            f"{found['seconds']:.0f}",
            str(found.get("runs", "")),
            *shares,
        ]

    rows = [row("MONAI", FEW_CLASSES, theirs), row("lowtide", FEW_CLASSES, few), row("lowtide", MANY_CLASSES, many)]
    titles = ["", "Classes", "MiB", "Seconds", "Window runs", "Of MONAI's memory", "Of its time"]
    return f"{table(titles, rows)}\n\n{agreement}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shape", type=int, nargs=3, default=(512, 512, 300))
    parser.add_argument("--print-only", action="store_true", help="leave docs/large-inputs.md unchanged")
    parser.add_argument("--monai", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=THREADS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.monai:
        torch.set_num_threads(args.threads)
        print(json.dumps(run_monai(args.monai)))
        return
    with scratch() as folder:
        np.save(folder / "scan.npy", np.random.default_rng(0).random((1, 1, *args.shape), np.float32))
        print(text := measured(folder))
    if not args.print_only:
        fill(ROOT / "docs/large-inputs.md", {"windows": text})


if __name__ == "__main__":
    main()
