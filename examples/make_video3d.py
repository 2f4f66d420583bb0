#!/usr/bin/env python3
"""Writes video3d.onnx, the network of `make demo`: temporally dilated 3D convolutions over a clip of 150 frames.

Its weights are random. Layer by layer it needs 300 MiB, though an output frame depends on only a few input frames.
"""

from pathlib import Path

import torch
from torch import nn


def stage(channels_in: int, channels_out: int, size: int) -> list[nn.Module]:
    conv = nn.Conv3d(channels_in, channels_out, (3, size, size), padding=(4, size // 2, size // 2), dilation=(4, 1, 1))
    return [conv, nn.BatchNorm3d(channels_out), nn.ReLU()]


def main() -> None:
    torch.manual_seed(0)
    halve = (1, 2, 2)
    network = nn.Sequential(
        *stage(3, 16, 5), nn.MaxPool3d(halve), *stage(16, 32, 3), *stage(32, 64, 3), nn.MaxPool3d(halve)
    )
    clip = torch.zeros(1, 3, 150, 128, 128)
    path = Path(__file__).with_name("video3d.onnx")
    torch.onnx.export(network.eval(), (clip,), path, input_names=["clip"], output_names=["features"], dynamo=False)


if __name__ == "__main__":
    main()
