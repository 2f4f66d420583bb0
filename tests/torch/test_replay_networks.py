"""Whole networks, replayed at several budgets: PyTorch's results and gradients, inside the promised peak."""

import random
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from replayed import AMPLE, SMALLEST, LiveTensors, Trial, noise
from sampling import case_count, first_cases
from torch import nn
from twins import Function

from bench import networks

SHAPES = {
    "video3d": [(1, 3, 24, 48, 48)],
    "encdec": [(2, 3, 64, 96)],
    "towers3d": [(4, 5, 16, 16, 16)] * 4,
    "tracker": [(2, 3, 95, 95), (2, 3, 127, 127), (2, 5, 300)],
    "separator": [(1, 2, 3, 3, 64, 64), (4, 1, 256, 256)],
}


class Narrow:
    """Stands for torch.nn, with fewer channels. Rounding would flip some of a ReLU's gates, and with them
    whole gradients, so it has smooth activations."""

    def __init__(self, divisor):
        self.divisor = divisor

    def __getattr__(self, name):
        counts = {"Conv2d": 2, "ConvTranspose2d": 2, "Linear": 2, "BatchNorm2d": 1, "Transformer": 5}.get(name, 0)
        if name.endswith("ReLU"):
            return lambda *_, **__: nn.SiLU()
        if not counts:
            return getattr(nn, name)
        return lambda *args, **options: getattr(nn, name)(
            *(n // self.divisor if place < counts and n % 32 == 0 else n for place, n in enumerate(args)), **options
        )


def narrow_network(name):
    torch.manual_seed(0)
    with mock.patch.object(networks, "nn", Narrow(1 if name == "towers3d" else 8)):
        return networks.Towers3d(width=4) if name == "towers3d" else networks.WORKLOADS[name].network()


def peak_of_pytorch(module, inputs):
    with LiveTensors() as tensors:
        results = networks.as_tuple(module(*inputs))
        torch.autograd.grad(sum(y.sum() for y in results), list(module.parameters()), allow_unused=True)
    return tensors.peak


@pytest.mark.parametrize("name", first_cases(SHAPES))
def test_a_reference_network_trains_in_less_than_pytorch_needs(name):
    module, inputs = narrow_network(name), tuple(noise(*shape, seed=i) for i, shape in enumerate(SHAPES[name]))
    outcome = Trial(module, inputs).at(SMALLEST).check(2e-3)
    assert outcome.watch.peak < 0.75 * peak_of_pytorch(module, inputs)


def test_inference_streams():
    module, inputs = narrow_network("video3d").eval(), (noise(1, 3, 150, 64, 64),)
    outcome = Trial(module, inputs, train=False).at(SMALLEST).check(1e-5)
    first_layer = 16 * 150 * 64 * 64 * 4
    assert outcome.watch.peak < first_layer / 2


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits_take_less(precision):
    trial = Trial(narrow_network("towers3d").towers[0], (noise(2, 5, 24, 24, 24),))
    assert trial.at(AMPLE, precision=precision).check(0.05).watch.peak < trial.at(AMPLE).watch.peak
    trial.at(SMALLEST, precision=precision).check(0.05)


def gated(module, x):
    return x * module.gate(x.mean((2, 3)))[..., None, None].sigmoid()


def random_layer(draw, inputs):
    """Returns a random layer, and the number of its output channels."""
    outputs, taps = draw.choice([4, 6, 12, 20]), draw.choice([1, 2, 3, 5])
    stride, groups, dilation = (draw.choice([1, 1, 2]) for _ in range(3))
    border = draw.choice(["zeros", "zeros", "reflect", "replicate", "circular"])
    padding = draw.randrange(taps * dilation)
    widening = [
        nn.Conv2d(inputs, outputs, taps, stride, padding, dilation, groups, padding_mode=border),
        nn.Sequential(nn.AvgPool2d(2), nn.ConvTranspose2d(inputs, outputs, taps + 1, 2, groups=groups)),
        nn.Sequential(nn.Conv2d(inputs, 2 * outputs, 1), nn.GLU(1)),
    ]
    others = [
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs),
        draw.choice([nn.BatchNorm2d(inputs), nn.InstanceNorm2d(inputs), nn.GroupNorm(2, inputs)]),
        draw.choice([nn.MaxPool2d, nn.AvgPool2d])(3, stride, 1, ceil_mode=True),
        nn.Upsample(scale_factor=draw.uniform(0.7, 1.4), mode=draw.choice(["bilinear", "bicubic"])),
        Function(gated, gate=nn.Linear(inputs, inputs)),
    ]
    return (draw.choice(widening), outputs) if draw.random() < 0.5 else (draw.choice(others), inputs)


def with_skip(module, x):
    y = module.inner(x)
    return torch.cat([y, F.interpolate(x, y.shape[2:], mode="bilinear")], 1)


def random_network(draw, channels, depth):
    layers = []
    for _ in range(depth):
        if depth > 2 and draw.random() < 0.25:
            inner, added = random_network(draw, channels, 2)
            layer, channels = Function(with_skip, inner=inner), channels + added
        else:
            layer, channels = random_layer(draw, channels)
        layers += [layer, draw.choice([nn.Tanh, nn.SiLU, nn.GELU, nn.Identity])()]
    return nn.Sequential(*layers), channels


@pytest.mark.parametrize("seed", range(case_count(3)))
def test_a_random_network_keeps_each_budget(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    module, _ = random_network(draw, 6, 5)
    trial = Trial(module, (noise(draw.choice([1, 2, 3]), 6, draw.randrange(100, 180), draw.randrange(100, 180)),))
    smallest, ample = trial.at(SMALLEST).check(2e-3), trial.at(AMPLE).check(2e-3)
    trial.at((smallest.planned_bytes + ample.planned_bytes) // 2).check(2e-3)
