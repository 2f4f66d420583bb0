"""RNN, GRU and LSTM against ONNX Runtime. LOWTIDE_JUDGED_NODES sets the number of random nodes for each."""

import os

import numpy as np
import onnx
import pytest
from runner import MIB, make_model
from single_node import Node, assert_close, normal, run_in_onnx_runtime
from training import Course

NODES = int(os.environ.get("LOWTIDE_JUDGED_NODES", "20"))
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}

# The number of parameters that each takes.
FUNCTIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def weights_of(rng, operator, inputs, units, directions=1):
    rows = GATES[operator] * units
    w, r = normal(rng, directions, rows, inputs), normal(rng, directions, rows, units)
    return [w / np.float32(2 * inputs**0.5), r / np.float32(2 * units**0.5), normal(rng, directions, 2 * rows) / 4]


def random_activations(rng, operator, directions):
    # ONNX Runtime's RNN gives every function a place in both lists, unlike its GRU and LSTM.
    choices = [name for name, count in FUNCTIONS.items() if operator != "RNN" or directions == 1 or count == 2]
    names = [str(name) for name in rng.choice(choices, ACTIVATIONS[operator] * directions)]
    lists = {
        key: [rng.uniform(0.1, 0.6) for name in names if FUNCTIONS[name] > least or operator == "RNN"]
        for least, key in enumerate(["activation_alpha", "activation_beta"])
    }
    return {"activations": names, **{key: values for key, values in lists.items() if values}}


def random_layer(operator, seed):
    """Returns the operands, with the time first, and the attributes."""
    rng = np.random.default_rng(seed)
    steps, batch, inputs, units = (int(rng.integers(1, most)) for most in (7, 9, 10, 40))
    direction = str(rng.choice(["forward", "reverse", "bidirectional"]))
    directions = 1 + (direction == "bidirectional")
    w, r, bias = weights_of(rng, operator, inputs, units, directions)
    optional = [bias, rng.integers(0, steps + 1, batch).astype(np.int32), normal(rng, directions, batch, units)]
    attributes = {"hidden_size": units, "direction": direction}
    if operator == "LSTM":
        optional += [normal(rng, directions, batch, units), normal(rng, directions, 3 * units) / 4]
        attributes["input_forget"] = int(rng.random() < 0.3)
    if operator == "GRU":
        attributes["linear_before_reset"] = int(rng.integers(2))
    if rng.random() < 0.3:
        attributes["clip"] = rng.uniform(0.3, 2)
    if rng.random() < 0.5:
        attributes |= random_activations(rng, operator, directions)
    operands = [normal(rng, steps, batch, inputs), w, r, *(x if rng.random() < 0.6 else None for x in optional)]
    return operands, {"outputs": 2 + (operator == "LSTM"), **attributes}


def in_type(arrays, dtype):
    return [x if x is None or x.dtype.kind != "f" else x.astype(dtype) for x in arrays]


@pytest.mark.parametrize("operator", GATES)
def test_random_layers(lowtide, operator):
    """ONNX Runtime has neither float64 nor the batch first, so it judges those in its own form."""
    for seed in range(NODES):
        operands, attributes = random_layer(operator, seed)
        node = Node(operator, *operands, **attributes)
        expected = run_in_onnx_runtime(node.model, node.inputs)
        if not all(np.isfinite(y).all() for y in expected):  # its Softplus overflows
            continue
        if seed % 3 == 1:
            operands = [
                x if x is None or i not in (0, 5, 6) else x.swapaxes(0, 1).copy() for i, x in enumerate(operands)
            ]
            expected = [np.moveaxis(y, -2, 0) for y in expected]
            attributes["layout"] = 1
        dtype = np.float64 if seed % 4 == 3 else np.float32
        opset = 22 if "layout" in attributes else (3, 7, 14)[seed % 7 % 3]
        node = Node(operator, *in_type(operands, dtype), opset=opset, **attributes)
        try:
            node.check(lowtide, *in_type(expected, dtype), tolerance=1e-4)
        except AssertionError as error:
            pytest.fail(f"seed {seed}, {attributes}: {error}")


@pytest.mark.parametrize("operator", GATES)
def test_float16(lowtide, operator):
    rng = np.random.default_rng(0)
    halves = in_type([normal(rng, 30, 2, 8), *weights_of(rng, operator, 8, 20)], np.float16)
    wide = Node(operator, *in_type(halves, np.float32), outputs=2, hidden_size=20)
    expected = in_type(run_in_onnx_runtime(wide.model, wide.inputs), np.float16)
    Node(operator, *halves, outputs=2, hidden_size=20).check(lowtide, *expected, tolerance=3e-3)


def test_no_steps_leave_the_initial_state(lowtide):
    rng = np.random.default_rng(0)
    h = normal(rng, 1, 2, 5)
    node = Node("GRU", normal(rng, 0, 2, 3), *weights_of(rng, "GRU", 3, 5), None, h, outputs=2)
    node.check(lowtide, np.zeros((0, 1, 2, 5), np.float32), h)


def test_what_lies_past_a_length_is_never_used(lowtide):
    rng = np.random.default_rng(0)
    x, rest = normal(rng, 5, 2, 3), [*weights_of(rng, "LSTM", 3, 4, 2), np.array([5, 2], np.int32)]
    node = Node("LSTM", x, *rest, outputs=3, hidden_size=4, direction="bidirectional")
    expected = run_in_onnx_runtime(node.model, node.inputs)
    x[2:, 1] = np.nan
    node.check(lowtide, *expected)


@pytest.mark.parametrize(
    ("changes", "attributes", "words"),
    [
        ({1: np.zeros((1, 12, 2), np.float32)}, {}, "W has the shape 1x12x2, but should have 1x12x3"),
        ({3: np.zeros((1, 24), np.float64)}, {}, "B is float64"),
        ({4: np.array([6, 1], np.int32)}, {}, "sequence length"),
        ({}, {"hidden_size": 5}, "hidden_size is 5"),
        ({}, {"direction": "bidirectional"}, "should have 2x12x3"),
        ({}, {"activations": ["Tanh"]}, "needs 2"),
        ({}, {"activations": ["Tanh", "Swish"]}, "'Swish' is unknown"),
        ({}, {"clip": -1.0}, "clip is -1"),
    ],
)
def test_refusals(lowtide, changes, attributes, words):
    rng = np.random.default_rng(0)
    operands = dict(enumerate([normal(rng, 5, 2, 3), *weights_of(rng, "GRU", 3, 4)])) | changes
    Node("GRU", *operands.values(), **attributes).run(lowtide).assert_refused(3, words)


def long_recording(operator, steps, outputs, **attributes):
    rng = np.random.default_rng(0)
    x = normal(rng, steps, 2, 16)
    weights = dict(zip("wrb", weights_of(rng, operator, 16, 16, 1 + ("direction" in attributes)), strict=True))
    nodes = [
        onnx.helper.make_node(operator, ["x", *weights], ["y", "h"], hidden_size=16, **attributes),
        onnx.helper.make_node("Gather", ["y", "minus_one"], ["last"]),
    ]
    return make_model(nodes, {"x": ["steps", 2, 16]}, outputs, {**weights, "minus_one": np.int64(-1)}), {"x": x}


@pytest.mark.parametrize(
    ("operator", "outputs", "attributes"),
    [
        ("LSTM", ["y", "h"], {}),
        ("GRU", ["h"], {}),
        ("RNN", ["last"], {}),
        ("LSTM", ["h"], {"direction": "bidirectional"}),
    ],
)
def test_a_long_recording_takes_no_more_memory(lowtide, operator, outputs, attributes):
    model, inputs = long_recording(operator, 80_000, outputs, **attributes)
    result = lowtide.run(model, inputs, "--budget", "6M", "--threads", "2")
    result.assert_promise_kept(6 * MIB)
    for got, want in zip(result.outputs.values(), run_in_onnx_runtime(model, inputs), strict=True):
        assert_close(got, want, 1e-5)


def test_both_directions_take_little_memory_with_a_spill_directory(lowtide, tmp_path):
    model, inputs = long_recording("GRU", 80_000, ["y", "h"], direction="bidirectional")
    result = lowtide.run(model, inputs, "--budget", "6M", "--threads", "2", "--spill-dir", tmp_path)
    result.assert_promise_kept(6 * MIB)
    for got, want in zip(result.outputs.values(), run_in_onnx_runtime(model, inputs), strict=True):
        assert_close(got, want, 1e-5)


def test_a_running_sum_takes_no_more_memory(lowtide):
    x = np.random.default_rng(0).integers(-9, 9, 3_000_000).astype(np.float32)
    node = Node("CumSum", x, np.int64(0))
    result = lowtide.run(node.model, x, "--budget", "6M", "--threads", "2")
    result.assert_promise_kept(6 * MIB)
    np.testing.assert_array_equal(result.outputs["y0"], x.cumsum())


def test_training_spills_the_states_and_saves_the_model(lowtide, tmp_path):
    """The states alone take 20 MB. The file is from no known exporter, so the operator tells the weights' roles."""
    rng = np.random.default_rng(0)
    x, weights = normal(rng, 1, 160_000, 4), dict(zip("wrb", weights_of(rng, "LSTM", 4, 16), strict=True))
    nodes = [
        onnx.helper.make_node("LSTM", ["x", *weights], ["all"], hidden_size=16, layout=1),
        onnx.helper.make_node("ReduceMean", ["all", "axes"], ["y"], keepdims=0),
    ]
    course = Course(lowtide, make_model(nodes, {"x": x}, ["y"], {**weights, "axes": np.array([2, 3])}), x, x[..., 0])
    roomy = course.weights()
    assert all(np.abs(roomy[name] - weights[name]).max() > 1e-5 for name in weights)
    result = course.train("--budget", "9M", "--threads", 2, "--spill-dir", tmp_path, "--save", tmp_path / "lean.onnx")
    result.assert_promise_kept(9 * MIB)
    for tensor in onnx.load(tmp_path / "lean.onnx").graph.initializer[:3]:
        assert_close(onnx.numpy_helper.to_array(tensor), roomy[tensor.name], 1e-5)
