"""The networks that are tried on a card. The small one is for trying this package itself on the emulated card."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import lowtide.torch
from bench import normalised
from bench.networks import WORKLOADS, Workload, as_tuple


def _small_network() -> nn.Module:
    return nn.Sequential(nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 4, 1))


_SMALL = {"small": Workload(_small_network, {"x": (2, 4, 8, 8)}, ("y",))}
TIMED = _SMALL | {
    "unet3d": Workload(normalised.UNet3d, {"x": (2, 1, 128, 128, 128)}, ("y",)),
    "decoder": Workload(normalised.decoder, {"x": (4, 4, 96, 96)}, ("y",)),
}
COMPARED = (
    _SMALL
    | WORKLOADS
    | {
        name: Workload(normalised.NETWORKS[name], {"x": shape}, ("y",))
        for name, shape in normalised.INPUT_SHAPES.items()
    }
)


def write_model(workload: Workload, folder: Path, training: bool) -> dict[str, np.ndarray]:
    """Writes model.onnx, and for training also each input and target as NAME.npy. Returns the inputs."""
    model, example = workload.build()
    names: dict[str, Any] = {"input_names": list(workload.inputs), "output_names": workload.outputs}
    lowtide.torch.export(model.train(training), example, folder / "model.onnx", **names)
    inputs = {name: x.numpy() for name, x in zip(workload.inputs, example, strict=True)}
    if training:
        outputs = as_tuple(model.to("meta")(*(x.to("meta") for x in example)))
        targets = {name: torch.rand(y.shape).numpy() for name, y in zip(workload.outputs, outputs, strict=True)}
        for name, array in (inputs | targets).items():
            np.save(folder / f"{name}.npy", array)
    return inputs
