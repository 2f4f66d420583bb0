#!/usr/bin/env python3
"""Enlarges a photograph twofold, from JPEG to PNG, with the whole command inside a memory budget.

The network is small, and learns from the photograph itself to undo halving. Without --photograph, that is a
24-megapixel mosaic of scikit-image's sample photographs.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from pretrained import make_parser, run_lowtide
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEIGHT, TILE = 6000, 4000, 400
FEATURES, LAYERS = 16, 3
BATCH, PATCH = 16, 48
CHECKED = 64  # the side of the corners that are compared with PyTorch's


class Enlarger(nn.Module):
    """Adds detail to a bilinear enlargement, in the manner of ESPCN."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential()
        for inputs in [3] + [FEATURES] * (LAYERS - 2):
            self.detail.extend([nn.Conv2d(inputs, FEATURES, 3, padding=1), nn.ReLU()])
        self.detail.extend([nn.Conv2d(FEATURES, 3 * 2 * 2, 3, padding=1), nn.PixelShuffle(2)])

    def forward(self, image: Tensor) -> Tensor:
        return functional.interpolate(image, scale_factor=2, mode="bilinear") + self.detail(image)


def write_mosaic(path: Path) -> Path:
    from skimage import data

    samples = data.astronaut(), data.coffee(), data.chelsea(), data.rocket()
    tiles = itertools.cycle(ImageOps.fit(Image.fromarray(sample), (TILE, TILE)) for sample in samples)
    mosaic = Image.new("RGB", (WIDTH, HEIGHT))
    for top, left in itertools.product(range(0, HEIGHT, TILE), range(0, WIDTH, TILE)):
        mosaic.paste(next(tiles), (left, top))
    mosaic.save(path, quality=92)
    return path


def square(image: Image.Image, left: int, top: int, side: int) -> Tensor:
    return torch.from_numpy(np.array(image.crop((left, top, left + side, top + side)))).permute(2, 0, 1) / 255


def train(photograph: Image.Image, steps: int) -> Enlarger:
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), Enlarger()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(steps):
        places = random.integers(0, np.subtract(photograph.size, PATCH), (BATCH, 2))
        patches = torch.stack([square(photograph, left, top, PATCH) for left, top in places])
        optimizer.zero_grad()
        functional.l1_loss(network(functional.avg_pool2d(patches, 2)), patches).backward()
        optimizer.step()
    return network.eval()


def export(network: Enlarger, path: Path) -> Path:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network, (torch.zeros(1, 3, PATCH, PATCH),), path, input_names=["photograph"], output_names=["enlarged"],
            dynamic_axes={"photograph": {2: "height", 3: "width"}}, dynamo=False,
        )  # fmt: skip
    return path


def largest_difference(network: Enlarger, photograph: Image.Image, enlarged: Image.Image) -> float:
    """The largest difference from PyTorch, in 8-bit levels, over two corners. A crop's edges are left out."""
    margin, differences = 2 * LAYERS, []
    last = photograph.width - CHECKED, photograph.height - CHECKED
    for (left, top), inner in ((0, 0), slice(-margin)), (last, slice(margin, None)):
        with torch.no_grad():
            expected = network(square(photograph, left, top, CHECKED)[None])[0].clamp(0, 1)
        difference = square(enlarged, 2 * left, 2 * top, 2 * CHECKED) - expected
        differences.append(255 * float(difference[:, inner, inner].abs().max()))
    return max(differences)


def parse_arguments() -> argparse.Namespace:
    parser = make_parser(__doc__, "photograph", "64M")
    parser.add_argument("--photograph", type=Path, help=f"a JPEG or PNG file of more than {CHECKED} pixels each way")
    parser.add_argument("--steps", type=int, default=500, help="of training; default: %(default)s")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    path = arguments.photograph or write_mosaic(folder / "mosaic.jpg")
    photograph = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    network = train(photograph, arguments.steps)

    report = run_lowtide(export(network, folder / "model.onnx"), path, arguments, "--output-format", "png")
    Image.MAX_IMAGE_PIXELS = None
    enlarged = Image.open(folder / "enlarged.png")
    print(f"{folder / 'enlarged.png'}: {enlarged.width}x{enlarged.height} pixels in {report['seconds'][0]:.1f} s")
    difference = largest_difference(network, photograph, enlarged)
    print(f"two corners differ from PyTorch's by at most {difference:.2f} of 255")
    if difference > 4:  # allows for rounding, and for differences between JPEG decoders
        raise SystemExit("that is too much")


if __name__ == "__main__":
    main()
