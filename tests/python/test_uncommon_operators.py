"""ONNX Runtime judges the operators of uncommon_nodes.py, with no budget and with the smallest.

LOWTIDE_JUDGED_NODES sets the number of nodes for each operator.
"""

import contextlib
import os

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
from runner import make_model
from single_node import Node, assert_close, floats, ints, run_in_onnx_runtime
from test_operator_refusals import damaged
from uncommon_nodes import UNCOMMON, uncommon_node

import lowtide

NODES = int(os.environ.get("LOWTIDE_JUDGED_NODES", "6"))


def judged(node):
    """The reference implementation stands in for the operators that ONNX Runtime lacks."""
    try:
        return run_in_onnx_runtime(node.model, node.inputs)
    except runtime_errors.NotImplemented:
        return ReferenceEvaluator(node.model).run(None, node.inputs)


@pytest.mark.parametrize("operator", UNCOMMON)
def test_onnx_runtime_agrees(operator):
    for seed in range(NODES):
        node = uncommon_node(operator, seed)
        print(f"seed {seed}:", onnx.helper.printable_node(node.model.graph.node[0]))
        for budget in (None, "min"):
            outputs = lowtide.Session(node.model, budget=budget, threads=1).run(None, node.inputs)
            for got, want in zip(outputs, judged(node), strict=True):
                assert_close(got, np.asarray(want), 2e-5)


@pytest.mark.parametrize("operator", UNCOMMON)
def test_damage_is_refused_or_harmless(operator):
    rng = np.random.default_rng(list(operator.encode()))
    for seed in range(2 * NODES):
        node = uncommon_node(operator, seed)
        with np.errstate(all="ignore"):
            model = damaged(rng, node.model, node.inputs)
        with contextlib.suppress(lowtide.DataError, lowtide.BudgetError):
            assert lowtide.Session(model, budget="64M", threads=1).plan().planned_bytes <= 64 * 2**20


X = np.arange(-12, 12, dtype=np.float32).reshape(1, 2, 3, 4) * 0.8
ROW = floats(1, 2, 3)


@pytest.mark.parametrize(
    ("node", "want"),
    [
        (Node("Sub", X, ROW, opset=6, broadcast=1, axis=2), X - ROW[:, None]),
        (Node("Greater", X, ROW[:2], opset=1, broadcast=1, axis=1), ROW[:2, None, None] < X),
        (Node("Cast", X, opset=5, to="INT32"), X.astype(np.int32)),
        (Node("Concat", X, X, opset=3), np.concatenate([X, X], 1)),
        (Node("Reshape", X, opset=4, shape=[0, -1]), X.reshape(1, 24)),
        (Node("Pad", X, opset=1, paddings=[0, 0, 1, 0, 0, 0, 0, 2]), np.pad(X, [(0, 0), (0, 0), (1, 0), (0, 2)])),
        (Node("Upsample", X, opset=6, height_scale=2.0, width_scale=3.0), X.repeat(2, 2).repeat(3, 3)),
        (Node("Dropout", X, opset=6, is_test=1), X),
        (Node("ConstantFill", X, opset=6, extra_shape=[2], value=7.0, dtype=7), np.full((*X.shape, 2), 7)),
        (Node("ConstantFill", ints(2, 3), opset=8, input_as_shape=1), np.zeros((2, 3), np.float32)),
    ],
    ids=lambda each: repr(each) if isinstance(each, Node) else "",
)
def test_forms_that_are_too_old_for_onnx_runtime(node, want):
    assert_close(lowtide.Session(node.model).run(None, node.inputs)[0], want, 0)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
def test_narrow_integers_inside_a_model(name):
    """A cast wraps around and quantising saturates. CastLike and a zero point pass the type on."""
    narrow = getattr(onnx.TensorProto, name)
    nodes = [
        make_node("Cast", ["x"], ["cast"], to=narrow),
        make_node("CastLike", ["x", "zero"], ["like"]),
        make_node("QuantizeLinear", ["x", "scale", "zero"], ["shifted"]),
        make_node("QuantizeLinear", ["x", "scale"], ["codes"], output_dtype=narrow),
    ]
    results = [node.output[0] for node in nodes]
    nodes += [make_node("DequantizeLinear", [each, "scale"], [f"real {each}"]) for each in results]
    weights = {"scale": np.float32(0.9), "zero": np.ones((), onnx.helper.tensor_dtype_to_np_dtype(narrow))}
    model = make_model(nodes, {"x": X}, [f"real {each}" for each in results], weights, 25)
    for got, want in zip(lowtide.Session(model).run(None, {"x": X}), run_in_onnx_runtime(model, {"x": X}), strict=True):
        assert_close(got, want, 1e-6)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node("DeformConv", X, np.ones((1, 2, 3, 3), "f"), X), "offset must have the shape 1x18x1x2"),
        (Node("DeformConv", X, np.ones((1, 2, 3, 3), "f"), X, offset_group=3), "3 offset groups do not fit"),
        (Node("NegativeLogLikelihoodLoss", X[0, 0], ints(0, -1, 0)), "the label"),
        (Node("SoftmaxCrossEntropyLoss", X[0, 0], ints(0, 1)), "do not fit the scores 3x4"),
        (Node("ReverseSequence", X[0, 0], ints(1, 2, 3, 4)), "the length"),
        (Node("Det", X), "square matrices"),
        (Node("Crop", X, border=[2, 0, 3, 0]), "does not fit"),
        (Node("Add", X, X[0], opset=6, broadcast=1, axis=2), "does not fit"),
        (Node("com.microsoft.FusedConv", X, X, activation="Swirl"), 'unknown value "Swirl"'),
        (Node("com.microsoft.MatMulNBits", X, ints(1), ROW, K=4, N=3, bits=3, block_size=16), "bits is 3"),
        (Node("com.microsoft.MatMulNBits", X, ints(1), ROW, K=4, N=3, block_size=16), "call for 3x8 uint8"),
        (Node("com.microsoft.nchwc.MaxPool", X, kernel_shape=[1, 1]), "not laid out"),
    ],
    ids=lambda each: repr(each) if isinstance(each, Node) else "",
)
def test_a_mistake_is_named(node, cause):
    with pytest.raises(lowtide.DataError, match=cause):
        lowtide.Session(node.model).run(None, node.inputs)
