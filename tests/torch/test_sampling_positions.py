"""Sizes and positions are rounded as PyTorch rounds them, since the last bit picks an element or a gradient."""

import math
from functools import partial
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from exported import compare_cases, differences, noise

PADDINGS = ["zeros", "border", "reflection"]


def test_a_size_is_rounded_down_in_float64(tmp_path):
    """Each product lies within a rounding error of a whole number, on either side."""
    pairs = [(720, 0.7), (90, 0.7), (100, 0.29), (100, 1.15), (98, 1 / 49), (30, 0.1 + 0.2), (75, 1.64), (45, 1.4)]
    modes = [("nearest", False), ("bilinear", False), ("bicubic", False), ("bilinear", True), ("area", False)]
    cases = {
        f"{number}_{mode}_{antialias}": (
            partial(F.interpolate, scale_factor=(factor, 0.6), mode=mode, antialias=antialias),
            (1, 1, size, 7),
        )
        for (number, (size, factor)), (mode, antialias) in product(enumerate(pairs), modes)
    }
    assert differences(compare_cases(cases, tmp_path), 3e-4) == {}


def test_nearest_picks_the_neighbours_that_pytorch_picks(tmp_path):
    cases = {f"times_{n}": (partial(F.interpolate, size=3 * n), (1, 1, 3)) for n in (3, 7, 41, 47, 55)}
    assert differences(compare_cases(cases, tmp_path), 0) == {}


def test_evenly_spaced_indices(tmp_path):
    def frames(x):
        last = len(x) - 1
        return [
            *(x[torch.linspace(0, last, count, dtype=torch.long)] for count in (2, 8, 16, 50)),
            *(x[torch.linspace(0, last, count).long()] for count in (7, 8, 50)),
            x[torch.linspace(0.9, last - 0.1, 9, dtype=torch.long)],
            x[torch.arange(0, last, 0.1).long()],
            x[torch.arange(0, last, last / 7).long()],
            x[torch.logspace(0, 1, 9, dtype=torch.long)],
        ]

    cases = {f"of_{length}": (frames, torch.arange(float(length))) for length in (15, 30, 62, 99)}
    assert differences(compare_cases(cases, tmp_path, gradients=False), 0) == {}


@pytest.mark.parametrize("shape", [(32, 32), (7, 28), (1, 50), (5, 6, 17)])
def test_a_warp_onto_whole_pixels_has_pytorchs_gradient(shape, tmp_path):
    def warp(padding, corners, x, theta):
        return F.grid_sample(x, F.affine_grid(theta, x.shape, corners), padding_mode=padding, align_corners=corners)

    identity = torch.eye(len(shape), len(shape) + 1)
    shifted = identity + F.pad(torch.ones(len(shape), 1), (len(shape), 0))
    thetas = torch.stack([identity, -identity, shifted, 2 * identity])
    cases = {
        f"{padding}_{corners}": (partial(warp, padding, corners), (4, 2, *shape), thetas)
        for padding, corners in product(PADDINGS, [False, True][: 1 + (min(shape) > 1)])
    }
    assert differences(compare_cases(cases, tmp_path)) == {}


def test_a_point_outside_does_not_read_the_border(tmp_path):
    image, grid = torch.full((1, 1, 4, 4), math.nan), 3 + noise(1, 2, 3, 2).abs()
    sample = partial(F.grid_sample, align_corners=False)
    cases = {mode: (partial(sample, mode=mode), image, grid) for mode in ("nearest", "bilinear", "bicubic")}
    assert differences(compare_cases(cases, tmp_path), 0) == {}
