"""Networks that read a large tensor out of order, or all at once, still run in a fraction of its size."""

import numpy as np
import onnxruntime
import pytest
from onnx.helper import make_node
from runner import MIB, make_model

CHANNELS, HEIGHT, WIDTH = 16, 720, 336
END = 2**62


class Network:
    """Starts with a convolution whose output, `features`, is larger than the budget."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.nodes, self.weights = [], {}
        self.input = self.random.random((1, 2, HEIGHT, WIDTH), np.float32)
        self.input *= np.linspace(0.2, 1, HEIGHT, dtype=np.float32)[:, None]
        self.features = self.add("Relu", self.conv("x", 2, CHANNELS))

    def add(self, kind, *inputs, **attributes):
        """An input that is no name becomes a weight."""
        names = [each if isinstance(each, str) else f"w{len(self.nodes)}_{i}" for i, each in enumerate(inputs)]
        self.weights |= {name: each for name, each in zip(names, inputs, strict=True) if not isinstance(each, str)}
        self.nodes.append(make_node(kind, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, inputs=CHANNELS, outputs=CHANNELS, pad=1, stride=1):
        weights = self.random.standard_normal((outputs, inputs, 3, 3), np.float32) / (3 * inputs**0.5)
        return self.add("Conv", x, weights, pads=[pad] * 4, strides=[stride] * 2)

    def cut(self, x, axis, start, end, step=1):
        return self.add("Slice", x, [start], [end], [axis], [step])

    def matrix(self, x, heads=1):
        return self.add("Reshape", x, [heads, CHANNELS // heads, -1])

    def turned(self, x):
        return self.add("Transpose", x, perm=[0, 2, 1])

    def image(self, x, height=HEIGHT, width=WIDTH):
        return self.add("Reshape", x, [1, CHANNELS, height, width])

    def added_back(self, x, size=(HEIGHT, WIDTH)):
        return self.add("Add", self.features, self.add("Resize", x, "", "", [1, CHANNELS, *size], mode="linear"))


def circular_by_slices(n):
    x = n.features
    for _ in range(2):
        for axis in (3, 2):
            x = n.add("Concat", n.cut(x, axis, -1, END), x, n.cut(x, axis, 0, 1), axis=axis)
        x = n.conv(x, pad=0)
    return x


def circular_by_pad(n):
    x = n.features
    for pads in ([0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 2, 0, 0, 0, 0, 2], [0, 0, 0, 2, 0, 0, 2, 0]):
        x = n.conv(n.add("Pad", x, pads, mode="wrap"), pad=0)
    return x


def rolled(n):
    x = n.features
    return n.add("Add", x, n.add("Concat", n.cut(x, 2, 301, END), n.cut(x, 2, 0, 301), axis=2))


def flipped(n):
    return n.add("Add", n.features, n.cut(n.features, 2, -1, -END, -1))


def assigned_to_a_slice(n):
    grid = [[0], [3, 4, 5, 6], range(1, HEIGHT - 9, 2), range(-WIDTH + 2, -1)]
    shape = [len(indices) for indices in grid]
    expanded = [n.add("Expand", np.reshape(each, [-1] + [1] * (3 - i)), shape) for i, each in enumerate(grid)]
    indices = n.add("Concat", *(n.add("Unsqueeze", each, [-1]) for each in expanded), axis=-1)
    updates = n.add("Slice", n.features, [0, 0, 0], [4, HEIGHT - 10, WIDTH - 3], [1, 2, 3], [1, 2, 1])
    return n.add("ScatterND", n.features, indices, updates)


def assigned_along_the_first_axis(n):
    rows = n.add("Transpose", n.features, perm=[2, 1, 0, 3])
    y = n.add("ScatterND", rows, np.arange(1, HEIGHT)[:, None], n.cut(rows, 0, 0, -1))
    return n.add("Transpose", y, perm=[2, 1, 0, 3])


def levels_in_a_row(n):
    return n.add("Concat", n.matrix(n.features), n.matrix(n.conv(n.features, stride=2)), axis=2)


def attention_between_channels(n):
    x, other = n.matrix(n.features, 2), n.matrix(n.conv(n.features), 2)
    scores = n.add("Div", n.add("MatMul", x, n.turned(other)), np.float32(HEIGHT * WIDTH / 50))
    return n.image(n.add("MatMul", n.add("Softmax", scores), x))


def attention_to_a_few_regions(n):
    x = n.matrix(n.features, 2)
    regions = n.add("MatMul", n.add("Softmax", n.matrix(n.conv(n.features), 2)), n.turned(x))
    return n.image(n.turned(n.add("MatMul", n.turned(x), regions)))


def attention_at_low_resolution(n):
    x = n.matrix(n.add("AveragePool", n.features, kernel_shape=[12, 12], strides=[12, 12]))
    attended = n.add("MatMul", n.add("Softmax", n.add("MatMul", n.turned(x), x)), n.turned(x))
    return n.added_back(n.image(n.turned(attended), HEIGHT // 12, WIDTH // 12))


def pool_over_everything(n):
    return n.add("Mul", n.features, n.add("MaxPool", n.features, kernel_shape=[HEIGHT, WIDTH]))


def pool_into_a_few_bins(n):
    window = [HEIGHT // 2, WIDTH // 3]
    return n.added_back(n.add("AveragePool", n.features, kernel_shape=window, strides=window))


@pytest.mark.parametrize(("size", "largest"), [(2**21, 1), (2**21 + 77, 1), (2**21 + 5, 0)])
def test_a_long_ranking_streams(lowtide, size, largest):
    x = np.random.default_rng(0).integers(0, size // 9, (2, size)).astype(np.float32)  # with ties
    x[:, -2] = size if largest else -1
    model = make_model(
        [make_node("TopK", ["x", "k"], ["y", "at"], largest=largest)], {"x": x}, ["y", "at"], {"k": [40]}
    )
    y, at = lowtide.run(model, x, "--budget", 7 * MIB, "--threads", 2).outputs.values()
    np.testing.assert_array_equal(at, np.argsort(-x if largest else x, kind="stable")[:, :40])
    np.testing.assert_array_equal(y, np.take_along_axis(x, at, 1))


@pytest.mark.parametrize(
    "body",
    [
        circular_by_slices,
        circular_by_pad,
        rolled,
        flipped,
        assigned_to_a_slice,
        assigned_along_the_first_axis,
        levels_in_a_row,
        attention_between_channels,
        attention_to_a_few_regions,
        attention_at_low_resolution,
        pool_over_everything,
        pool_into_a_few_bins,
    ],
)
def test_streams_without_spilling(lowtide, body):
    network, budget = Network(), 9 * MIB
    y = body(network)
    model = make_model(network.nodes, {"x": network.input}, [y], network.weights, opset=19)
    result = lowtide.run(model, network.input, "--budget", budget, "--threads", 2)
    result.assert_promise_kept(budget)
    [want] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": network.input})
    assert np.abs(result.outputs[y] - want).max() <= 2e-4 * np.abs(want).max()


def test_vast_shapes_get_an_answer(lowtide):
    model = lowtide.save(make_model([make_node("Softmax", ["x"], ["y"])], {"x": ["rows", "columns"]}, ["y"]))
    words = ["plan", model, "--json", "--budget", "32M", "--shape"]
    assert lowtide.call(*words, f"{2**19}x{2**19}").report["planned_bytes"] <= 32 * MIB
    lowtide.call(*words, f"{2**30}x{2**14}").assert_refused(3, "too large to plan")
