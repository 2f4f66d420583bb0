"""The operator Scan against ONNX Runtime, and long loops."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from runner import make_model
from single_node import assert_close, normal, run_in_onnx_runtime


def declared(*names, shape=None):
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]


def cell():
    """One state and two scanned inputs, and a weight from outside."""
    nodes = [
        make_node("MatMul", ["state", "w"], ["product"]),
        make_node("Sum", ["product", "a"], ["sum"]),
        make_node("Tanh", ["sum"], ["next"]),
        make_node("Mul", ["next", "b"], ["first"]),
        make_node("Sub", ["state", "b"], ["second"]),
    ]
    inputs, outputs = declared("state", "a", "b", shape=[2, 3]), declared("next", "first", "second", shape=[2, 3])
    return helper.make_graph(nodes, "cell", inputs, outputs)


def scan_of(inputs, opset, leading=(), **attributes):
    attributes = {"num_scan_inputs": 2, **attributes}
    node = make_node("Scan", [*leading, "start", "p", "q"], ["end", "y", "z"], body=cell(), **attributes)
    return make_model([node], inputs, ["end", "y", "z"], {"w": normal(np.random.default_rng(0), 3, 3) / 2}, opset)


def check(lowtide, model, inputs):
    for got, want in zip(lowtide.run(model, inputs).outputs.values(), run_in_onnx_runtime(model, inputs), strict=True):
        assert_close(got, want, 1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_any_axes_and_directions(lowtide, seed):
    rng = np.random.default_rng(seed)
    steps, (axes, output_axes) = int(rng.integers(1, 20)), rng.integers(-3, 3, (2, 2)).tolist()
    p, q = (np.moveaxis(normal(rng, steps, 2, 3), 0, axis).copy() for axis in axes)
    inputs, directions = {"start": normal(rng, 2, 3), "p": p, "q": q}, rng.integers(0, 2, (2, 2)).tolist()
    lists = {"scan_input_axes": axes, "scan_output_axes": output_axes}
    lists |= {"scan_input_directions": directions[0], "scan_output_directions": directions[1]}
    check(lowtide, scan_of(inputs, (11, 21)[seed % 2], **lists), inputs)


def batch(rng):
    return {"start": normal(rng, 3, 2, 3), "p": normal(rng, 3, 4, 2, 3), "q": normal(rng, 3, 4, 2, 3)}


@pytest.mark.parametrize("lengths", ["", "lengths"])
def test_opset_8_scans_each_sample_to_its_length(lowtide, lengths):
    inputs = batch(np.random.default_rng(0)) | ({"lengths": np.array([2, 4, 1])} if lengths else {})
    check(lowtide, scan_of(inputs, 8, [lengths], directions=[1, 0]), inputs)


def test_no_steps(lowtide):
    rng = np.random.default_rng(0)
    inputs = {"start": normal(rng, 2, 3), "p": normal(rng, 0, 2, 3), "q": normal(rng, 0, 2, 3)}
    outputs = lowtide.run(scan_of(inputs, 16, scan_output_axes=[0, 1]), inputs).outputs
    np.testing.assert_array_equal(outputs["end"], inputs["start"])
    assert (outputs["y"].shape, outputs["z"].shape) == ((0, 2, 3), (2, 0, 3))


@pytest.mark.parametrize(
    ("opset", "attributes", "words"),
    [
        (16, {"num_scan_inputs": 4}, "num_scan_inputs is 4"),
        (16, {"scan_input_axes": [0, 1]}, "differ in their steps"),
        (16, {"scan_input_axes": [0]}, "has 1 values, but needs 2"),
        (16, {"scan_input_axes": [0, 7]}, "axis"),
        (16, {"scan_output_directions": [0, 2]}, "0 or 1"),
        (8, {"leading": ["lengths"]}, "a sequence length is 5"),
    ],
)
def test_refusals(lowtide, opset, attributes, words):
    inputs = batch(np.random.default_rng(0)) | {"lengths": np.array([2, 5, 1])}
    lowtide.run(scan_of(inputs, opset, **attributes), inputs).assert_refused(3, words)


def test_a_thousand_steps(lowtide):
    rng = np.random.default_rng(0)
    inputs = {"start": normal(rng, 2, 3), "p": normal(rng, 1000, 2, 3), "q": normal(rng, 1000, 2, 3)}
    check(lowtide, scan_of(inputs, 16), inputs)


def test_a_loop_that_counts_its_own_iterations(lowtide):
    """Converters from TensorFlow write every `while` so."""
    nodes = [make_node("Add", ["k", "one"], ["next"]), make_node("Less", ["next", "end"], ["again"])]
    nodes.append(make_node("Add", ["total", "k"], ["more"]))
    body = helper.make_graph(nodes, "body", declared("i", "going", "k", "total"), declared("again", "next", "more"))
    weights = {"zero": np.float32(0), "one": np.float32(1), "end": np.float32(1000), "true": True}
    model = make_model([make_node("Loop", ["", "true", "zero", "x"], ["", "y"], body=body)], {"x": [2]}, ["y"], weights)
    result = lowtide.run(model, np.array([0, 1], np.float32))
    assert result.outputs["y"].tolist() == [499500, 499501] and not result.report["data_dependent"]
