"""Models as ONNX Runtime's optimiser saves them at each level, and as its quantisers leave them."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from runner import Runner, make_model
from single_node import Node, assert_close, floats, ints, normal, run_in_onnx_runtime
from test_quantised import Network

import lowtide

LEVELS = ort.GraphOptimizationLevel


def pyramid(width=24):
    """It has each thing that the NCHWc layout treats specially: few, depthwise and grouped filters, padded channels, a
    residual, a broadcast, pools, upsampling and a concatenation."""
    net = Network(2, 3, 12, 20)
    fine = net("Clip", net.conv("x", 3, width, 3), np.float32(0), np.float32(6))
    x = net("MaxPool", fine, kernel_shape=[2, 2], strides=[2, 2])
    x = net("Relu", net("Add", net.conv(net.conv(x, width, width, 3, group=width), width, width, 1), x))
    x = net("Mul", x, net("HardSigmoid", net.conv(net("GlobalAveragePool", x), width, width, 1)))
    x = net("Add", x, net.conv(net("GlobalMaxPool", x), width, width, 1))
    x = net("AveragePool", net.conv(x, width, 32, 1), kernel_shape=[3, 3], pads=[1] * 4)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    parts = [net("Resize", x, "", floats(1, 1, 2, 2), **options) for options in (nearest, {"mode": "linear"})]
    x = net.conv(net("Concat", *parts, net.conv(fine, width, 32, 1), axis=1), 96, 32, 3, group=2)
    net("Transpose", net.conv(net("Mul", x, net("Sigmoid", x)), 32, 32, 1), perm=[0, 2, 3, 1])
    return net


def reader():
    net = Network(1, 1, 4, 30)
    x = net("LeakyRelu", net.conv("x", 1, 8, 3))
    x = net("Transpose", net("Reshape", x, ints(1, 32, 30)), perm=[2, 0, 1])
    cell = net.weight(2, 64, 32, terms=32), net.weight(2, 64, 16, terms=16)
    states = net("Reshape", net("LSTM", x, *cell, hidden_size=16, direction="bidirectional"), ints(1, 30, 32))
    x = net("Add", net("MatMul", states, net.weight(32, 32, terms=32)), net.weight(32, terms=9))
    x = net("LayerNormalization", net("Add", x, states), 1 + net.weight(32, terms=9), net.weight(32, terms=9))
    x = net("Mul", net("MatMul", x, net.weight(32, 40, terms=32)), np.float32(0.5))
    net("Tanh", net("Gemm", net("Flatten", x, axis=2), net.weight(40, 7, terms=40), net.weight(7, terms=9)))
    return net


def optimised(path, level):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.optimized_model_filepath = str(path.with_name("optimised.onnx"))
    ort.InferenceSession(path, options)
    return onnx.load(options.optimized_model_filepath)


def dynamically(path):
    quantization.quantize_dynamic(path, path, op_types_to_quantize=["LSTM", "MatMul"], reduce_range=True)


def to_four_bits(path, **options):
    quantiser = MatMulNBitsQuantizer(onnx.load(path), block_size=16, **options)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def to_standard_four_bits(path):
    to_four_bits(path, quant_format=quantization.QuantFormat.QDQ)


@pytest.mark.parametrize("level", [LEVELS.ORT_ENABLE_BASIC, LEVELS.ORT_ENABLE_EXTENDED, LEVELS.ORT_ENABLE_ALL], ids=str)
@pytest.mark.parametrize(
    ("network", "quantise", "operator", "tolerance"),
    [
        (pyramid, None, "Conv", 2e-5),
        (reader, None, "LSTM", 2e-5),
        (reader, dynamically, "DynamicQuantizeLSTM", 5e-2),
        (reader, to_four_bits, "MatMulNBits", 2e-5),
        (reader, to_standard_four_bits, "LSTM", 3e-2),  # ONNX Runtime rounds these products' inputs to 8 bits
    ],
)
def test_what_the_tools_write(network, quantise, operator, tolerance, level, tmp_path):
    net = network()
    path = net.save(tmp_path / "model.onnx")
    if quantise:
        quantise(path)
    model = optimised(path, level)
    assert operator in {node.op_type for node in model.graph.node}
    (want,) = run_in_onnx_runtime(model, {"x": net.x})
    for budget in (None, "min"):
        assert_close(lowtide.Session(model, budget=budget).run(None, {"x": net.x})[0], want, tolerance)


def pad_to_blocks(array, block, axis=0):
    return np.pad(array, [(0, -size % block if i == axis else 0) for i, size in enumerate(array.shape)])


def blocked(x, layers, block, channels=None):
    """A chain of convolutions, as a processor with this size of block saves it."""

    def add(operator, *inputs, **attributes):
        name = f"t{len(nodes)}"
        nodes.append(onnx.helper.make_node(operator, inputs, [name], domain="com.microsoft.nchwc", **attributes))
        return name

    nodes, weights = [], {}
    y = "x" if x.shape[1] < block else add("ReorderInput", "x")
    for i, (filters, bias) in enumerate(layers):
        inner = 1 if y == "x" else block
        padded = pad_to_blocks(pad_to_blocks(filters, block), inner, 1)
        split = padded.reshape(-1, block, padded.shape[1] // inner, inner, *padded.shape[2:])
        weights[f"w{i}"] = split.transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)
        weights[f"b{i}"] = pad_to_blocks(bias, block)
        y = add("Conv", y, f"w{i}", f"b{i}")
    y = add("ReorderOutput", add("MaxPool", y, kernel_shape=[1, 1]), channels=channels or len(layers[-1][0]))
    return make_model(nodes, {"x": x}, [y], weights)


def chain(widths, biased=True):
    """Returns an input, the filters and biases of layers with these numbers of channels, and their result."""
    rng = np.random.default_rng(0)
    x = y = normal(rng, 1, widths[0], 6, 7)
    layers = [(normal(rng, b, a, 3, 3), normal(rng, b) * biased) for a, b in itertools.pairwise(widths)]
    for filters, bias in layers:
        (y,) = run_in_onnx_runtime(Node("Conv", y, filters, bias).model, {"x": y})
    return x, layers, y


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize(
    ("widths", "biased"),
    [((3, 20), False), ((8, 16), False), ((3, 24, 32), True), ((16, 31, 16), True), ((3, 32, 45), True)],
    ids=str,
)
def test_the_file_shows_the_block_of_another_processor(widths, biased, block, tmp_path):
    x, layers, want = chain(widths, biased)
    result = Runner(tmp_path).run(blocked(x, layers, block), x)
    assert_close(*result.outputs.values(), want, 1e-5)
    assert not result.stderr


@pytest.mark.parametrize("block", [8, 16])
def test_a_block_that_is_in_doubt_is_refused(block):
    x, layers, _ = chain((3, 16, 32))
    layers[0][1][-3:] = 0  # Zeros in a bias alone show no padding.
    with pytest.raises(lowtide.DataError, match="blocks of 8 or of 16"):
        lowtide.Session(blocked(x, layers, block))
    with pytest.raises(lowtide.DataError, match="does not fit blocks"):
        lowtide.Session(blocked(x, chain((3, 20))[1], block, channels=3)).run(None, {"x": x})


def test_the_reshape_of_a_broadcast_shows_the_block(tmp_path):
    net = Network(1, 3, 6, 7)
    x = net.conv("x", 3, 32, 3)
    net("Add", x, net.conv(net("GlobalMaxPool", x), 32, 32, 1))
    model = optimised(net.save(tmp_path / "model.onnx"), LEVELS.ORT_ENABLE_ALL)
    assert_close(lowtide.Session(model).run(None, {"x": net.x})[0], run_in_onnx_runtime(model, {"x": net.x})[0], 2e-5)


def test_without_filters_the_block_does_not_matter():
    x = chain((20,))[0]
    np.testing.assert_array_equal(lowtide.Session(blocked(x, [], 16, channels=20)).run(None, {"x": x})[0], x)


@pytest.mark.parametrize("standard", [False, True])
def test_four_bit_weights_are_never_held_wide(standard):
    net, size, layers = Network(4, 1024), 1024, 6
    x, scales = "x", np.full((size, size // 32), 0.01, np.float32)
    for _ in range(layers):
        if standard:
            codes = np.ones((size, size), ml_dtypes.int4)
            x = net("MatMul", x, net("DequantizeLinear", codes, scales, axis=1, block_size=32))
        else:
            codes = np.ones((size, size // 32, 16), np.uint8)
            x = net("MatMulNBits", x, codes, scales, domain="com.microsoft", K=size, N=size, block_size=32)
    session = lowtide.Session(make_model(net.nodes, {"x": net.x}, [x], net.weights, 21), threads=1)
    assert session.plan().planned_bytes < layers * size * size * 4 / 3
