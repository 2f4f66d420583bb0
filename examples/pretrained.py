"""What the PyTorch examples share: export a PyTorch module, and run the file with the command line."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch

ROOT = Path(__file__).resolve().parent.parent


def make_parser(description: str | None, name: str, budget: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--budget", default=budget, help="default: %(default)s")
    parser.add_argument("--precision", choices=("fp32", "bf16", "fp16"), default="fp32")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/examples" / name, help="for the model and arrays")
    parser.add_argument("--lowtide", type=Path, default=ROOT / "build/lowtide")
    return parser


def parse_arguments(description: str | None, name: str, budget: str) -> argparse.Namespace:
    return make_parser(description, name, budget).parse_args()


def export(module: torch.nn.Module, image: torch.Tensor, outputs: list[str], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.onnx"
    torch.onnx.export(module, (image,), model, input_names=["image"], output_names=outputs, dynamo=False)
    return model


def run_lowtide(model: Path, file: Path, arguments: argparse.Namespace, *options: str) -> dict[str, Any]:
    files = model, "--input", file, "--output-dir", arguments.folder
    command = [arguments.lowtide, "run", *files, "--budget", arguments.budget, *options]
    done = subprocess.run([*command, "--precision", arguments.precision, "--json"], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise SystemExit(done.returncode)
    report = json.loads(done.stdout)
    sizes = model.stat().st_size, report["planned_bytes"], report["peak_bytes"]
    print("model {:.1f} MiB, planned peak {:.1f} MiB, measured {:.1f} MiB".format(*(size / 2**20 for size in sizes)))
    return report


def run(model: Path, image: torch.Tensor, outputs: list[str], arguments: argparse.Namespace) -> list[torch.Tensor]:
    folder = arguments.folder
    np.save(array := folder / "image.npy", image.numpy())
    run_lowtide(model, array, arguments)
    return [torch.from_numpy(np.load(folder / f"{name}.npy")) for name in outputs]


def export_and_run(
    module: torch.nn.Module, image: torch.Tensor, outputs: list[str], arguments: argparse.Namespace
) -> list[torch.Tensor]:
    return run(export(module, image, outputs, arguments.folder), image, outputs, arguments)
