"""Whole runs of the command keep a pixel without data, and a black background, to the outputs that can see them."""

import numpy as np
import pytest
from onnx.helper import make_node
from runner import make_model
from single_node import Node, ints, normal

LAYERS, CHANNELS, SIZE = 4, 32, 96


def stack(x):
    """Convolutions of 3x3 without biases, with ReLU between them."""
    rng, nodes, weights, name = np.random.default_rng(0), [], {}, "x"
    for i in range(LAYERS):
        inputs = CHANNELS if i else x.shape[1]
        weights[f"w{i}"] = normal(rng, CHANNELS, inputs, 3, 3) / np.float32(2 * inputs**0.5)
        nodes += [make_node("Conv", [name, f"w{i}"], [f"s{i}"], pads=[1] * 4), make_node("Relu", [f"s{i}"], [f"a{i}"])]
        name = f"a{i}"
    return make_model(nodes[:-1], {"x": x}, [f"s{LAYERS - 1}"], weights)


def result(lowtide, x, *options):
    (y,) = lowtide.run(stack(x), x, *options).outputs.values()
    return y


def field_of(rows, columns):
    seen = np.zeros((SIZE, SIZE), bool)
    seen[rows.start - LAYERS : rows.stop + LAYERS, columns.start - LAYERS : columns.stop + LAYERS] = True
    return seen


@pytest.fixture
def picture():
    return np.random.default_rng(1).random((1, 3, SIZE, SIZE), np.float32)


def test_the_network_takes_winograd(lowtide, picture):
    assert "winograd" in lowtide.call("plan", lowtide.save(stack(picture)), "--full").stdout


@pytest.mark.parametrize("options", [(), ("--budget", "min"), ("--precision", "bf16")], ids=str)
@pytest.mark.parametrize("value", [np.nan, -np.inf, -3.4e38, 1e20, -9999])
def test_no_data_stays_in_its_field(lowtide, picture, value, options):
    clean, place = result(lowtide, picture, *options), np.s_[41:42, 50:53]
    picture[0, 1][place] = value
    blind = ~field_of(*place)
    tolerance = (2e-2 if "bf16" in options else 1e-4) * np.abs(clean).max()
    np.testing.assert_allclose(result(lowtide, picture, *options)[..., blind], clean[..., blind], 0, tolerance)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_black_stays_exactly_black(lowtide, picture, precision):
    place, x = np.s_[21:58, 30:71], np.zeros_like(picture)
    x[(..., *place)] = picture[(..., *place)]
    y = result(lowtide, x, "--precision", precision)
    assert y[(..., *place)].any()
    assert not y[..., ~field_of(*place)].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (4, 1), (2, 3)])
def test_col2im_adds_each_element_to_its_own_place(lowtide, dtype, stride, dilation):
    image, block, pad = (14, 17), (3, 5), 2
    grid = [(size + 2 * pad - (taps - 1) * dilation - 1) // stride + 1 for size, taps in zip(image, block, strict=True)]
    x = np.random.default_rng(0).integers(-99, 99, (2, 3, *block, *grid)).astype(dtype)
    x[1, 2, 1, 2, 1, 1] = 2**53 + 1 if dtype is np.int64 else np.nan
    want = np.zeros((2, 3, *(size + 2 * pad for size in image)), dtype)
    for i, j in np.ndindex(block):
        want[..., i * dilation :: stride, j * dilation :: stride][..., : grid[0], : grid[1]] += x[:, :, i, j]
    attributes = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [pad] * 4}
    node = Node("Col2Im", x.reshape(2, -1, np.prod(grid)), ints(*image), ints(*block), **attributes)
    node.check(lowtide, want[..., pad:-pad, pad:-pad], tolerance=0)
