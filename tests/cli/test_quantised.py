"""Models in every form that ONNX Runtime's quantiser writes, against that runtime and the onnx package's reference."""

import logging

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from runner import make_model
from single_node import Node, floats, ints, normal

logging.disable(logging.WARNING)  # the quantiser's advice
S8, U8 = QuantType.QInt8, QuantType.QUInt8
QDQ, OPERATORS = QuantFormat.QDQ, QuantFormat.QOperator


class Network:
    """Each method adds a layer, and gives the name of its result."""

    def __init__(self, *shape):
        self.rng = np.random.default_rng(0)
        self.x = normal(self.rng, *shape)
        self.nodes, self.weights = [], {}

    def __call__(self, operator, *operands, **attributes):
        names = [operand if isinstance(operand, str) else self.store(operand) for operand in operands]
        result = f"{operator}{len(self.nodes)}"
        self.nodes.append(make_node(operator, names, [result], result, **attributes))
        return result

    def store(self, array):
        self.weights[name := f"w{len(self.weights)}"] = array
        return name

    def weight(self, *shape, terms):
        return normal(self.rng, *shape) * np.float32(terms**-0.5) + np.float32(0.1 / terms)

    def conv(self, x, inputs, outputs, taps, group=1, **attributes):
        filters = self.weight(outputs, inputs // group, taps, taps, terms=inputs // group * taps * taps)
        return self("Conv", x, filters, self.weight(outputs, terms=9), group=group, pads=[taps // 2] * 4, **attributes)

    def save(self, path):
        model = make_model(self.nodes, {"x": self.x}, [], self.weights)
        model.graph.output.append(onnx.helper.make_tensor_value_info(self.nodes[-1].name, onnx.TensorProto.FLOAT, None))
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def residual(size=24):
    net = Network(1, 3, 2 * size, 2 * size)
    x = net("MaxPool", net("Relu", net.conv("x", 3, 24, 5)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for shortcut in (net.conv(x, 24, 24, 1), None):
        body = net.conv(net("Relu", net.conv(x, 24, 20, 3)), 20, 24, 1)
        x = net("Relu", net("Add", body, shortcut or x))
    net.conv(x, 24, 7, 3, strides=[2, 2])
    return net


def mobile():
    net = Network(2, 8, 14, 14)
    x = net("Clip", net.conv("x", 8, 40, 1), np.float32(0), np.float32(1.5))
    x = net("LeakyRelu", net.conv(x, 40, 40, 3, group=40, strides=[2, 2]), alpha=0.1)
    x = net("Mul", x, net("Sigmoid", net.conv(net("GlobalAveragePool", x), 40, 40, 1)))
    x = net.conv(net("AveragePool", net.conv(x, 40, 16, 3, group=2), kernel_shape=[2, 2]), 16, 16, 3, group=4)
    x = net("Gemm", net("Reshape", x, ints(2, -1)), net.weight(10, 576, terms=576), net.weight(10, terms=9), transB=1)
    net("Softmax", x)
    return net


def decoder():
    net = Network(1, 4, 12, 12)
    skip = net("Relu", net.conv("x", 4, 16, 3))
    x = net.conv(net("Pad", skip, ints(0, 0, 1, 1, 0, 0, 1, 1)), 16, 16, 1, strides=[2, 2])
    x = net("ConvTranspose", x, net.weight(16, 12, 2, 2, terms=16), net.weight(12, terms=9), strides=[2, 2])
    x = net("Concat", net("Slice", x, ints(1, 1), ints(13, 13), ints(2, 3)), skip, axis=1)
    x = net.conv(net("Resize", x, "", floats(1, 1, 2, 2), mode="nearest"), 28, 9, 3)
    net("Where", net.rng.random((24, 24)) < 0.5, x, net("Transpose", x, perm=[0, 1, 3, 2]))
    return net


def attention():
    net = Network(2, 10, 32)
    # ONNX Runtime's own signed QLinearSoftmax goes wrong on scores that lie far apart.
    query, key, value = (net("MatMul", "x", net.weight(32, 24, terms=200)) for _ in range(3))
    scores = net("Softmax", net("MatMul", query, net("Transpose", key, perm=[0, 2, 1])))
    net("Add", net("MatMul", scores, value), net.weight(24, terms=9))
    return net


class OneBatch(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def quantised(net, folder, form=QDQ, activations=S8, weights=S8, per_channel=True, **options):
    path = net.save(folder / "network.onnx")
    types = {"activation_type": activations, "weight_type": weights}
    if form == OPERATORS:
        options["extra_options"] = {"ForceQuantizeNoInputCheck": True}  # or it writes a broken Where
    quantization.quantize_static(path, path, OneBatch(net.x), form, per_channel=per_channel, **types, **options)
    return path


def literal_result(path, x):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(path, options).run(None, {"x": x})[0]


def only_output(result):
    (y,) = result.outputs.values()
    return y


def assert_same_codes(got, want):
    """A value next to a tie may round the other way, and later layers spread that. A wrong zero point moves all."""
    errors = np.abs(got - want) / np.ptp(want) * 255
    assert errors.max() < 3.5
    assert errors.mean() < 0.1


def tasks_of(lowtide, path, x):
    report = lowtide.plan(path, x).report
    return [task for stage in report["stages"] for task in stage["tasks"] if not task["constant"]]


def count(tasks, primitive):
    return sum(task["primitive"] == primitive for task in tasks)


# Unsigned weights, or signed ones of 7 bits, keep ONNX Runtime's own sums from saturating on processors without VNNI.
FORMS = {
    "qdq": {},
    "qdq-unsigned": {"activations": U8, "weights": U8, "per_channel": False},
    "qdq-symmetric": {"extra_options": {"ActivationSymmetric": True, "UseQDQContribOps": True}},
    "qdq-float-weights": {"activations": U8, "extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}},
    "operators": {"form": OPERATORS, "activations": U8, "reduce_range": True},
    "operators-signed": {"form": OPERATORS, "per_channel": False, "reduce_range": True},
    # Per channel, the quantiser would write signed filters all the same.
    "operators-unsigned": {"form": OPERATORS, "activations": U8, "weights": U8, "per_channel": False},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("network", "products"), [(residual, 7), (mobile, 5), (decoder, 3), (attention, 5)])
def test_static(lowtide, tmp_path, network, products, form):
    net = network()
    path = quantised(net, tmp_path, **FORMS[form])
    assert_same_codes(only_output(lowtide.run(path, net.x)), literal_result(path, net.x))
    assert count(tasks_of(lowtide, path, net.x), "integer_product") >= products


@pytest.mark.parametrize(("weights", "per_channel"), [(S8, False), (S8, True), (U8, False)])
@pytest.mark.parametrize("network", [lambda: residual(size=8), attention], ids=["residual", "attention"])
def test_dynamic(lowtide, tmp_path, network, weights, per_channel):
    net = network()
    path = net.save(tmp_path / "network.onnx")
    quantization.quantize_dynamic(path, path, weight_type=weights, per_channel=per_channel)
    (want,) = ReferenceEvaluator(str(path)).run(None, {"x": net.x})
    assert_same_codes(only_output(lowtide.run(path, net.x)), want)


def test_sixteen_bit_activations(lowtide, tmp_path):
    net = residual()
    path = quantised(net, tmp_path, activations=QuantType.QUInt16, extra_options={"UseQDQContribOps": True})
    assert_same_codes(only_output(lowtide.run(path, net.x)), literal_result(path, net.x))


@pytest.mark.parametrize("form", ["qdq", "operators"])
def test_only_the_ends_of_a_residual_network_are_floats(lowtide, tmp_path, form):
    net = residual()
    tasks = tasks_of(lowtide, quantised(net, tmp_path, **FORMS[form]), net.x)
    assert (count(tasks, "map"), count(tasks, "conv")) == (2, 0)


def test_a_transposed_convolution_multiplies_integers(lowtide, tmp_path):
    net = decoder()
    assert count(tasks_of(lowtide, quantised(net, tmp_path), net.x), "conv") == 0


def test_every_budget_and_instruction_set_gives_the_same_codes(lowtide, tmp_path, monkeypatch):
    net = residual(size=200)
    path = quantised(net, tmp_path)
    free = lowtide.run(path, net.x)
    least = lowtide.run(path, net.x, "--budget", "min", "--spill-dir", tmp_path)
    budget = (free.report["planned_bytes"] + least.report["planned_bytes"]) // 2
    for result in (least, lowtide.run(path, net.x, "--budget", budget, "--threads", 3, "--spill-dir", tmp_path)):
        result.assert_promise_kept()
        np.testing.assert_array_equal(only_output(result), only_output(free))
    monkeypatch.setenv("LOWTIDE_ISA", "scalar")
    assert_same_codes(only_output(lowtide.run(path, net.x)), only_output(free))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_a_precision_leaves_the_codes_alone(lowtide, tmp_path, precision):
    net = residual()
    path = quantised(net, tmp_path)
    narrow, plain = lowtide.run(path, net.x, "--precision", precision), lowtide.run(path, net.x)
    np.testing.assert_array_equal(only_output(narrow), only_output(plain))


def test_training_is_refused(lowtide, tmp_path):
    net = attention()
    arguments = lowtide.arguments(quantised(net, tmp_path), net.x)
    target, saved = lowtide.save(np.zeros((2, 10, 24), np.float32)), tmp_path / "trained.onnx"
    options = ("--loss", "mse", "--optimizer", "sgd", "--lr", 0.1, "--batch", 2, "--steps", 1, "--save", saved)
    result = lowtide.call("train", *arguments, "--target", target, *options)
    result.assert_refused(3, "quantised model cannot be trained")


# ---- Single operators ----

RNG = np.random.default_rng(1)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def centred(x, zero):
    return x.astype(np.int32) - zero


@pytest.mark.parametrize(
    ("left", "right", "left_zero", "right_zero"),
    [
        ((2, 1, 5, 700), (3, 700, 19), (), (19,)),
        ((9,), (2, 9, 4), (), ()),
        ((4, 9), (9,), (), ()),
        ((2, 4, 9), (2, 9, 3), (2, 4, 1), (2, 1, 3)),
        ((4, 0), (0, 3), (), ()),
    ],
)
def test_integer_matrix_products_are_exact(lowtide, left, right, left_zero, right_zero):
    a, b = codes(np.uint8, *left) | 128, codes(np.int8, *right) | 64
    zeros = codes(np.uint8, *left_zero) // 16, codes(np.int8, *right_zero)
    Node("MatMulInteger", a, b, *zeros).check(lowtide, centred(a, zeros[0]) @ centred(b, zeros[1]))


def test_a_zero_point_for_each_row(lowtide):
    a, b, zero = codes(np.int8, 4, 4), codes(np.uint8, 4, 3), codes(np.int8, 4)
    Node("MatMulInteger", a, b, zero).check(lowtide, centred(a, zero[:, None]) @ centred(b, 0))


@pytest.mark.parametrize("group", [1, 2, 6])
def test_integer_convolutions_pad_with_the_zero_point(lowtide, group):
    x, weights = codes(np.int8, 2, 6, 9, 8), codes(np.uint8, 12, 6 // group, 3, 2)
    zeros = np.int8(-77), codes(np.uint8, 12)
    attributes = {"group": group, "pads": [2, 1, 0, 1], "strides": [2, 1], "dilations": [1, 2]}
    reals = centred(x, zeros[0]).astype(float), centred(weights, zeros[1][:, None, None, None]).astype(float)
    plain = Node("Conv", *reals, **attributes)
    (want,) = ReferenceEvaluator(plain.model).run(None, plain.inputs)
    Node("ConvInteger", x, weights, *zeros, **attributes).check(lowtide, want.astype(np.int32))


def test_quantising_rounds_to_even_before_the_zero_point_and_saturates(lowtide):
    x = floats(0.25, 0.75, 1.25, -0.25, -0.75, 1e9, -np.inf)
    Node("QuantizeLinear", x, np.float32(0.5), np.int8(3)).check(lowtide, np.int8([3, 5, 5, 3, 1, 127, -128]))


def test_dynamic_quantising_of_zeros(lowtide):
    node = Node("DynamicQuantizeLinear", np.zeros(5, np.float32), outputs=3)
    node.check(lowtide, np.zeros(5, np.uint8), np.float32(1), np.uint8(0))


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (Node("QuantizeLinear", floats(1, 2, 3), floats(1, 2), axis=0), "scale"),
        (Node("QuantizeLinear", floats(1, 2, 3), floats(1, 2, 3)), "axis"),
        (Node("QuantizeLinear", floats(1, 2, 3), floats(1, 2, 3), axis=0, block_size=2), "blocks"),
        (Node("DequantizeLinear", np.int8([1]), np.float32(1), np.uint8(0)), "zero point is uint8"),
        (Node("DequantizeLinear", floats(1), np.float32(1)), "cannot be float32"),
        (Node("MatMulInteger", codes(np.int8, 2, 3), codes(np.int8, 2, 3)), "cannot multiply"),
        (Node("MatMulInteger", codes(np.int16, 2, 3), codes(np.int8, 3, 3)), "int8 or uint8"),
        (Node("ConvInteger", codes(np.int8, 1, 2, 4), codes(np.int8, 2, 3, 1)), "do not fit"),
        (Node("ConvInteger", codes(np.int8, 1, 2, 4), codes(np.int8, 2, 2, 1), codes(np.int8, 2)), "one number"),
    ],
    ids=repr,
)
def test_refusals(lowtide, node, words):
    node.run(lowtide).assert_refused(3, words)
