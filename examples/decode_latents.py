#!/usr/bin/env python3
"""Decodes a picture with Stable Diffusion's autoencoder: in plain PyTorch, with diffusers' tiling, and in lowtide.

The decoder's GroupNorms and its attention look at the whole picture. Tiling shows them one tile at a time, which
changes the result. lowtide computes the same function as the plain decode, inside a budget.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from diffusers import AutoencoderKL

import lowtide.torch

FOLDER = Path(__file__).resolve().parent.parent / "build/examples/latents"
STABLE_DIFFUSION = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
    "latent_channels": 4,
}
PIXELS_PER_LATENT = 8  # along each side
TOLERANCE = 1e-4
PLAIN, TILED, WRAPPED = "PyTorch", "enable_tiling()", "lowtide"


class Decoded(NamedTuple):
    picture: np.ndarray
    peak_bytes: int
    seconds: float


def make_autoencoder(way: str, arguments: argparse.Namespace) -> AutoencoderKL:
    torch.manual_seed(0)
    tile = arguments.size // 2  # at 1024 this is Stable Diffusion's own tile, and smaller pictures are still tiled
    if arguments.weights:
        vae = AutoencoderKL.from_pretrained(arguments.weights, sample_size=tile)
        for weight in vae.parameters():
            weight.data = weight.data.clone()  # weights that are mapped from a file would count when first read
    else:
        vae = AutoencoderKL(**STABLE_DIFFUSION, sample_size=tile)
    if way == TILED:
        vae.enable_tiling()
    if way == WRAPPED:
        spill_dir = None if arguments.no_spill else arguments.spill_dir
        vae.decoder = lowtide.torch.wrap(vae.decoder, arguments.budget, spill_dir=spill_dir)
    return vae.eval()


def make_latents(channels: int, side: int) -> torch.Tensor:
    """Broad shapes under fine grain. As in a real picture, and unlike in pure noise, the regions differ."""
    torch.manual_seed(1)
    shapes = torch.nn.functional.interpolate(torch.randn(1, channels, 4, 4), side, mode="bicubic")
    return 4 * shapes + 2 * torch.randn_like(shapes)


def status_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def decode(way: str, arguments: argparse.Namespace) -> Decoded:
    """The peak is what the process gains once it holds the weights. lowtide's figures include its capture and plan."""
    vae = make_autoencoder(way, arguments)
    latents = make_latents(vae.config.latent_channels, arguments.size // PIXELS_PER_LATENT)
    Path("/proc/self/clear_refs").write_text("5")  # the system's peak starts again from the present size
    before, start = status_bytes("VmRSS"), time.perf_counter()
    with torch.no_grad():
        picture = vae.decode(latents).sample
    return Decoded(picture.numpy(), status_bytes("VmHWM") - before, time.perf_counter() - start)


def decode_in_new_process(way: str, arguments: argparse.Namespace) -> Decoded:
    """In one process, a decode would reuse the memory that the previous one had freed, and seem smaller than it is."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(decode, way, arguments).result()
        except lowtide.Error as error:
            raise SystemExit(f"lowtide: {error}") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="the picture's side in pixels; default: %(default)s")
    parser.add_argument("--budget", default="128M", help="default: %(default)s")
    parser.add_argument("--spill-dir", type=Path, default=FOLDER, help="default: build/examples/latents")
    parser.add_argument("--no-spill", action="store_true", help="recompute instead, which is much slower")
    parser.add_argument("--weights", help="a folder, or a name such as stabilityai/sd-vae-ft-mse; default: random")
    arguments = parser.parse_args()
    if arguments.size < 64 or arguments.size % 64:
        parser.error("--size must be a positive multiple of 64")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.spill_dir.mkdir(parents=True, exist_ok=True)
    # lowtide goes first, so that a budget that is too small is refused before minutes have been spent on the others.
    results = {way: decode_in_new_process(way, arguments) for way in (WRAPPED, TILED, PLAIN)}
    plain = results[PLAIN]
    errors = {
        way: np.abs(each.picture - plain.picture).max() / np.abs(plain.picture).max() for way, each in results.items()
    }

    print(
        f"{f'{arguments.size}x{arguments.size}':<16}{'memory, MiB':>12}{'vs PyTorch':>12}{'time, s':>10}{'error':>10}"
    )
    for way, (_, peak, seconds) in reversed(results.items()):
        error = "-" if way == PLAIN else f"{errors[way]:.1e}"
        print(f"{way:<16}{peak / 2**20:>12.0f}{peak / plain.peak_bytes:>12.3f}{seconds:>10.1f}{error:>10}")
    print("The error is the largest difference from PyTorch's picture, relative to that picture's largest magnitude.")
    if not errors[WRAPPED] <= TOLERANCE:
        raise SystemExit(f"lowtide's picture differs from PyTorch's by more than rounding explains ({TOLERANCE:.0e})")


if __name__ == "__main__":
    main()
