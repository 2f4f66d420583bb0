"""Convolutions and pools with seeded random settings, against their definitions in NumPy."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from runner import make_model
from single_node import Node, normal

AUTO_PADS = ["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@dataclass
class Axis:
    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self):
        return (self.taps - 1) * self.dilation + 1

    def split_padding(self, total, auto_pad):
        self.before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        self.after = total - self.before

    def slide(self, auto_pad, ceil_mode=False):
        """For each output and tap, the index that it reads."""
        if auto_pad.startswith("SAME"):
            self.split_padding(max((self.size - 1) // self.stride * self.stride + self.extent - self.size, 0), auto_pad)
        rounding = math.ceil if ceil_mode else math.floor
        count = rounding((self.before + self.size + self.after - self.extent) / self.stride) + 1
        count -= ceil_mode and (count - 1) * self.stride >= self.before + self.size
        return np.arange(count)[:, None] * self.stride + np.arange(self.taps) * self.dilation - self.before


def draw_axes(rng):
    auto_pad, axes = str(rng.choice(AUTO_PADS)), []
    for _ in range(rng.integers(1, 4)):
        taps, stride, dilation = (int(rng.choice(values)) for values in ([1, 2, 3, 4], [1, 2, 2, 3], [1, 1, 2, 3]))
        before, after = rng.integers(0, taps, 2).tolist() if auto_pad == "NOTSET" else (0, 0)
        axes.append(Axis((taps - 1) * dilation + int(rng.integers(1, 7)), taps, stride, dilation, before, after))
    attributes = {"strides": [a.stride for a in axes], "dilations": [a.dilation for a in axes], "auto_pad": auto_pad}
    if auto_pad == "NOTSET":
        attributes["pads"] = [a.before for a in axes] + [a.after for a in axes]
    return axes, attributes


def windows(x, reads, fill):
    """[samples, channels, outputs..., taps], with `fill` outside the input."""
    padded = np.pad(x, [(0, 0)] * 2 + [(0, 1)] * len(reads), constant_values=fill)
    reads = [np.where((read >= 0) & (read < size), read, -1) for read, size in zip(reads, x.shape[2:], strict=True)]
    taps = itertools.product(*(read.T for read in reads))
    return np.stack([padded[(..., *np.ix_(*tap))] for tap in taps], -1)


def draw_layer(rng, axes, transposed):
    groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
    x = normal(rng, rng.integers(1, 3), groups * inputs, *(a.size for a in axes))
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    return x, normal(rng, *channels, *(a.taps for a in axes)), normal(rng, groups * outputs), groups


def with_bias(y, bias):
    return (y + bias.reshape(-1, *[1] * (y.ndim - 2))).astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_conv(lowtide, seed):
    rng = np.random.default_rng(seed)
    axes, attributes = draw_axes(rng)
    x, weights, bias, groups = draw_layer(rng, axes, transposed=False)
    taps = windows(x.astype(float), [a.slide(attributes["auto_pad"]) for a in axes], 0)
    parts = zip(np.split(taps, groups, 1), np.split(weights.reshape(*weights.shape[:2], -1), groups), strict=True)
    y = np.concatenate([np.einsum("nc...t,mct->nm...", *part) for part in parts], 1)
    Node("Conv", x, weights, bias, group=groups, **attributes).check(lowtide, with_bias(y, bias))


def spread(x, weights, groups, axes, sizes):
    """Adds each input, times the kernel, to an uncropped output of these sizes."""
    y = np.zeros((len(x), groups * weights.shape[1], *sizes))
    for tap in np.ndindex(*weights.shape[2:]):
        parts = zip(np.split(x.astype(float), groups, 1), np.split(weights[(..., *tap)], groups), strict=True)
        places = np.ix_(*(np.arange(a.size) * a.stride + t * a.dilation for a, t in zip(axes, tap, strict=True)))
        y[(..., *places)] += np.concatenate([np.einsum("nc...,cm->nm...", *part) for part in parts], 1)
    return y


@pytest.mark.parametrize("seed", range(80))
def test_conv_transpose(lowtide, seed):
    rng = np.random.default_rng(seed)
    axes, attributes = draw_axes(rng)
    x, weights, bias, groups = draw_layer(rng, axes, transposed=True)
    attributes["output_padding"] = extras = [int(rng.integers(max(a.stride, a.dilation))) for a in axes]
    full = [(a.size - 1) * a.stride + a.extent + extra for a, extra in zip(axes, extras, strict=True)]
    sizes = [length - a.before - a.after for a, length in zip(axes, full, strict=True)]
    if attributes["auto_pad"].startswith("SAME"):
        sizes = [a.size * a.stride for a in axes]
    if seed % 3 == 0:
        sizes = attributes["output_shape"] = [int(rng.integers(1, length + 3)) for length in full]
    if seed % 3 == 0 or attributes["auto_pad"].startswith("SAME"):
        for a, length, size in zip(axes, full, sizes, strict=True):
            a.split_padding(max(length - size, 0), attributes["auto_pad"])
    y = spread(x, weights, groups, axes, np.maximum(full, sizes))
    y = y[(..., *(slice(a.before, a.before + size) for a, size in zip(axes, sizes, strict=True)))]
    node = Node("ConvTranspose", x, weights, bias, group=groups, **attributes)
    node.check(lowtide, with_bias(y, bias))


def draw_pool(seed):
    rng = np.random.default_rng(seed)
    axes, attributes = draw_axes(rng)
    ceil_mode = attributes["auto_pad"] == "NOTSET" and seed % 2 == 1
    attributes |= {"kernel_shape": [a.taps for a in axes], "ceil_mode": int(ceil_mode)}
    reads = [a.slide(attributes["auto_pad"], ceil_mode) for a in axes]
    return normal(rng, 2, 3, *(a.size for a in axes)), axes, reads, attributes


@pytest.mark.parametrize("seed", range(30))
def test_max_pool(lowtide, seed):
    x, _, reads, attributes = draw_pool(seed)
    x = np.round(x * 2) - 9  # ties, and nothing as large as a padding of zeros
    taps, positions = windows(x, reads, -np.inf), windows(np.arange(x.size).reshape(x.shape), reads, 0)
    Node("MaxPool", x, **attributes).check(lowtide, taps.max(-1))
    first = np.take_along_axis(positions, taps.argmax(-1)[..., None], -1)[..., 0]
    Node("MaxPool", x, outputs=2, **attributes).check(lowtide, taps.max(-1), first)


@pytest.mark.parametrize("seed", range(30, 50))
def test_average_and_lp_pools(lowtide, seed):
    x, axes, reads, attributes = draw_pool(seed)
    taps = windows(x, reads, 0)
    padded = np.ones((1, 1, *(a.before + a.size + a.after for a in axes)), np.float32)
    inside = windows(np.ones_like(x), reads, 0).sum(-1)
    inside_padded = windows(padded, [read + a.before for read, a in zip(reads, axes, strict=True)], 0).sum(-1)
    Node("AveragePool", x, **attributes).check(lowtide, taps.sum(-1) / np.maximum(inside, 1))
    Node("AveragePool", x, count_include_pad=1, **attributes).check(lowtide, taps.sum(-1) / inside_padded)
    p = 1 + seed % 4
    Node("LpPool", x, p=p, **attributes).check(lowtide, np.linalg.norm(taps, p, -1))


def test_pool_without_a_samples_axis(lowtide):
    x = normal(np.random.default_rng(0), 3, 6, 8)
    Node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]).check(lowtide, x.reshape(3, 3, 2, 4, 2).max((2, 4)))


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("kept", ["float32", "float16", "filled"])
def test_filters_of_ones_count_a_mask_exactly(lowtide, operator, kept):
    """A partial convolution divides by these counts, wherever they are not 0."""
    mask = (np.random.default_rng(0).random((1, 1, 90, 70)) < 0.1).repeat(16, 1).astype(np.float32)
    shape = (16, 16, 3, 3)
    if kept == "filled":
        stored = np.int64(shape)
        ones = make_node("ConstantOfShape", ["stored"], ["ones"], value=from_array(np.float32([1])))
    else:
        stored, ones = np.ones(shape, kept), make_node("Cast", ["stored"], ["ones"], to=TensorProto.FLOAT)
    nodes = [ones, make_node(operator, ["x", "ones"], ["y"], pads=[1] * 4), make_node("Div", ["taps", "y"], ["ratio"])]
    model = make_model(nodes, {"x": mask}, ["y", "ratio"], {"stored": stored, "taps": np.float32(144)})
    found = lowtide.run(model, {"x": mask}).outputs["y"]
    reads = [Axis(size, 3, 1, 1, 1, 1).slide("NOTSET") for size in mask.shape[2:]]
    np.testing.assert_array_equal(found, 16 * windows(mask, reads, 0).sum(-1))
