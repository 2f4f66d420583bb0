"""Models as ONNX Runtime's optimiser saves them at each level, and as its quantisers leave them."""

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


def blocked(x, filters, channels, block):
    """A convolution as a processor with this size of block saves it. Its input has fewer channels than a block."""
    padded = np.zeros((-(-len(filters) // block) * block, *filters.shape[1:]), np.float32)
    padded[: len(filters)] = filters
    stored = np.moveaxis(padded.reshape(-1, block, *filters.shape[1:]), 1, -1).reshape(padded.shape)
    nodes = [
        onnx.helper.make_node("Conv", ["x", "w"], ["b"], domain="com.microsoft.nchwc"),
        onnx.helper.make_node("ReorderOutput", ["b"], ["y"], domain="com.microsoft.nchwc", channels=channels),
    ]
    return make_model(nodes, {"x": x}, ["y"], {"w": stored})


@pytest.mark.parametrize("block", [8, 16])
def test_padding_shows_the_block_of_another_processor(block, tmp_path):
    rng = np.random.default_rng(0)
    x, filters = normal(rng, 1, 3, 6, 7), normal(rng, 20, 3, 3, 3)
    command = Runner(tmp_path)
    result = command.run(blocked(x, filters, 20, block), x)
    assert_close(result.outputs["y"], run_in_onnx_runtime(Node("Conv", x, filters).model, {"x": x})[0], 1e-5)
    assert not result.stderr
    command.run(blocked(x, filters, 3, block), x).assert_refused(3, "does not fit blocks")
    assert "kind of processor" in command.run(blocked(x, filters[:16], 16, block), x).stderr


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
