"""A broken node gets a message that names the cause, and never a crash."""

import copy

import numpy as np
import onnx
import pytest
from single_node import Node, floats, ints
from test_onnx_nodes import node_models, read_tensors

X = np.ones((2, 4, 5, 6), np.float32)
KERNEL = np.ones((3, 4, 3, 3), np.float32)
FOUR = np.ones(4, np.float32)
HUGE = 2**63 - 1

BROKEN = [
    (Node("Conv", X, KERNEL, FOUR), "bias has the shape 4, but there are 3 output channels"),
    (Node("Conv", X[:, :2], KERNEL), "has 2 channels, but the weights 3x4x3x3 take 4"),
    (Node("Conv", X[0], KERNEL), "must have 4 axes"),
    (Node("Conv", X, KERNEL, group=2), "do not divide into 2 groups"),
    (Node("Conv", X, KERNEL, strides=[0, 1]), "strides has the value 0"),
    (Node("Conv", X, KERNEL, dilations=[HUGE, 1]), "dilations has the value"),
    (Node("Conv", X, KERNEL, pads=[1, 1]), "pads has 2 values"),
    (Node("Conv", X, KERNEL, kernel_shape=[5, 5]), "kernel_shape is 5x5"),
    (Node("Conv", X, KERNEL, auto_pad="SAME"), 'auto_pad has the unknown value "SAME"'),
    (Node("Conv", X[..., :2], KERNEL), "too small"),
    (Node("Conv", X.astype(np.int32), KERNEL), "must be floating-point"),
    (Node("ConvTranspose", X[:, :3], KERNEL, pads=[9] * 4), "the output would have the size -11"),
    (Node("MaxPool", X), "kernel_shape is missing"),
    (Node("Gemm", X[0, 0], X[0, 0]), "inner sizes are 6 and 5"),
    (Node("Gemm", X[0, 0], X[0, 0], FOUR, transB=1), "bias has the shape 4, which does not broadcast to 5x5"),
    (Node("Einsum", X, equation="ij"), "does not fit the equation"),
    (Node("Einsum", FOUR, equation="i->ii"), "no valid output"),
    (Node("BatchNormalization", X, FOUR, FOUR, FOUR[:3], FOUR), "mean has the shape 3, but there are 4 channels"),
    (Node("GroupNormalization", X, FOUR, FOUR, num_groups=3), "do not divide into 3 groups"),
    (Node("PRelu", X, FOUR), "slope"),
    (Node("Softmax", X, axis=4), "axis 4 is out of range"),
    (Node("ReduceSum", X, ints(1, -3)), "axis 1 is named twice"),
    (Node("TopK", X, ints(7), outputs=2), "k is 7"),
    (Node("Reshape", X, ints(7, -1)), "cannot reshape 2x4x5x6 to 7x-1"),
    (Node("Reshape", X, ints(HUGE, HUGE)), "cannot reshape"),
    (Node("Reshape", X, ints(*[1] * 8, -1)), "the limit is 8"),
    (Node("Squeeze", X, ints(1)), "does not have size 1"),
    (Node("Split", X, ints(1, HUGE), outputs=2), "do not add up"),
    (Node("Slice", X, ints(0), ints(1), ints(0), ints(0)), "a step is 0"),
    (Node("Pad", FOUR, ints(-3, -2)), "cannot pad"),
    (Node("Tile", FOUR, ints(2**44)), "2^44"),
    (Node("Expand", X, ints(7)), "does not broadcast"),
    (Node("Resize", X, None, floats(2, 2)), "scales has 2 values for 4 axes"),
    (Node("Resize", FOUR, None, floats(np.nan)), "must be positive"),
    (Node("Resize", FOUR, None, floats(1e30)), "cannot resize"),
    (Node("Gather", X, ints(2)), "index 2 is out of range"),
    (Node("GatherND", X, ints([0, 4])), "out of range"),
    (Node("ScatterND", X, ints([0]), FOUR), "the updates have the shape 4"),
    (Node("Range", np.int64(0), np.int64(5), np.int64(0)), "delta is 0"),
    (Node("Det", X), "Det"),
    (Node("Relu", X, slope=0.1), "attribute 'slope'"),
    (Node("Relu", X, opset=99, slope=0.1), "attribute 'slope'"),
    (Node("Identity", X, scale=2), "attribute 'scale'"),
    (Node("Conv", X, KERNEL, activation="Relu"), "attribute 'activation'"),
    (Node("ReduceSum", X, ints(1), axes=[2]), "attribute 'axes'"),
    (Node("Resize", X, floats(1, 1, 2, 2), opset=10, nearest_mode="ceil"), "attribute 'nearest_mode'"),
    (Node("Dropout", X, np.float32(0.5), np.True_, opset=11), "input 1"),
    (Node("Relu", X, X), "takes at most 1"),
    (Node("MaxPool", X, kernel_shape=[2, 2], ceil_mode=2), "ceil_mode is 2"),
    (Node("Resize", X, None, floats(1, 1, 2, 2), mode="linear", nearest_mode="up"), 'unknown value "up"'),
    (Node("ScatterND", FOUR, ints([0]), floats(1), opset=29, reduction="mean"), 'unknown value "mean"'),
    (Node("LayerNormalization", FOUR, FOUR, stash_type=7), "stash_type must be a floating-point type"),
    (Node("BatchNormalization", X, *[X[0]] * 4, opset=7, spatial=0), "spatial is 0"),
    (Node("NonMaxSuppression", np.ones((1, 2, 4)), np.ones((1, 1, 2))), "float64"),
    (Node("QuantizeLinear", np.ones(2), np.float32(1)), "float64"),
]


@pytest.mark.parametrize(("node", "cause"), BROKEN, ids=repr)
def test_names_the_cause(lowtide, node, cause):
    node.run(lowtide).assert_refused(3, repr(node), cause)


ODD_INTEGERS = [-HUGE - 1, -(2**31), -9, -1, 0, 1, 2, 3, 9, 2**30, 2**44, HUGE]


def damage_attribute(rng, attribute):
    if attribute.ints and rng.random() < 0.3:
        attribute.ints.pop()
    elif attribute.ints:
        attribute.ints[rng.integers(len(attribute.ints))] = rng.choice(ODD_INTEGERS)
    elif attribute.type == onnx.AttributeProto.INT:
        attribute.i = rng.choice(ODD_INTEGERS)
    elif attribute.type == onnx.AttributeProto.FLOAT:
        attribute.f = rng.choice([0, -1, 1e38, np.inf, np.nan])
    else:
        attribute.s = attribute.s[:-1]


def damaged_tensor(rng, x):
    way = rng.integers(5)
    if way == 0:
        return np.zeros(x.shape, rng.choice(["bool", "uint8", "int64", "float16", "float64"]))
    if way == 1 or x.size == 0:
        return np.resize(x, rng.integers(0, 4, rng.integers(0, 9)))
    if way == 2 and x.ndim:
        return x.take(np.zeros(rng.integers(3), int), rng.integers(x.ndim))
    x = x.copy()
    odd = np.array(rng.choice([0, -1, 1e-30, 6e4, np.inf, np.nan] if x.dtype.kind == "f" else ODD_INTEGERS))
    x.flat[rng.integers(x.size)] = odd.astype(x.dtype)
    return x


def damaged_model(rng, name):
    """A node test with one attribute or operand changed. Its operands become weights, so that planning sees them."""
    model = node_models()[name]
    return damaged(rng, model, read_tensors(name, "input", model.graph.input))


def damaged(rng, original, inputs):
    model = copy.deepcopy(original)
    node = model.graph.node[0]
    tensors = inputs | {weight.name: onnx.numpy_helper.to_array(weight) for weight in model.graph.initializer}
    model.graph.ClearField("initializer")
    if node.attribute and rng.random() < 0.5:
        damage_attribute(rng, node.attribute[rng.integers(len(node.attribute))])
    elif tensors:
        victim = rng.choice(list(tensors))
        tensors[victim] = damaged_tensor(rng, tensors[victim])
    model.graph.ClearField("input")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in tensors.items())
    return model


def cases_by_operator():
    cases = {}
    for name, model in node_models().items():
        if len(model.graph.node) == 1:
            cases.setdefault(model.graph.node[0].op_type, []).append(name)
    return cases


@pytest.mark.parametrize(("operator", "names"), cases_by_operator().items(), ids=lambda x: x if type(x) is str else "")
def test_damage_never_crashes(lowtide, operator, names):
    rng = np.random.default_rng(list(operator.encode()))
    for _ in range(min(2 * len(names), 8)):
        result = lowtide.plan(damaged_model(rng, rng.choice(names)), {}, "--budget", "64M")
        assert result.status in (0, 3, 4), result.stderr
