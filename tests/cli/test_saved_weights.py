"""What `lowtide train --save` writes, as the onnx and safetensors packages read it."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node, make_tensor, make_tensor_value_info
from runner import make_model
from safetensors.numpy import load_file

RATE = 0.1
ODD_NAME = 'block "é"\\\n.bias'
X, TARGET, START = np.random.default_rng(0).normal(size=(3, 2, 400)).astype(np.float32)


def tied_model():
    """x * first * second + the odd one, where `second` is written as an Identity of `first`."""
    nodes = [
        make_node("Identity", ["first"], ["second"]),
        make_node("Mul", ["x", "first"], ["a"]),
        make_node("Mul", ["a", "second"], ["b"]),
        make_node("Add", ["b", ODD_NAME], ["y"]),
    ]
    model = make_model(nodes, {"x": X}, [], {"first": START[0]})
    model.graph.initializer.append(make_tensor(ODD_NAME, onnx.TensorProto.FLOAT, [400], START[1]))
    model.graph.output.append(make_tensor_value_info("y", onnx.TensorProto.FLOAT, X.shape))
    model.doc_string = "kept"
    return model


def assert_one_step_taken(weights):
    gradient = 2 * (X * START[0] ** 2 + START[1] - TARGET) / X.size
    factor = START[0] - RATE * (gradient * X * START[0]).sum(0)
    expected = {"first": factor, "second": factor, ODD_NAME: START[1] - RATE * gradient.sum(0)}
    assert weights.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(weights[name], values, atol=1e-6, strict=True)


def train(lowtide, model, saved):
    options = ("--target", lowtide.save(TARGET), "--loss", "mse", "--optimizer", "sgd", "--lr", RATE, "--batch", 2)
    result = lowtide.call(
        "train", *lowtide.arguments(model, X), *options, "--steps", 1, "--unfreeze", "*", "--save", saved
    )
    assert result.status == 0, result.stderr


def test_safetensors_has_every_name(lowtide, tmp_path):
    train(lowtide, tied_model(), tmp_path / "weights.safetensors")
    assert_one_step_taken(load_file(tmp_path / "weights.safetensors"))


@pytest.mark.parametrize("external", [False, True])
def test_onnx_is_valid_and_stands_alone(lowtide, tmp_path, external):
    original, saved = tmp_path / "original.onnx", tmp_path / "elsewhere/trained.onnx"
    onnx.save(tied_model(), original, save_as_external_data=external)
    train(lowtide, original, saved)
    onnx.checker.check_model(saved, full_check=True)
    model = onnx.load(saved)
    assert model.doc_string == "kept"
    assert [node.op_type for node in model.graph.node] == ["Mul", "Mul", "Add"]
    assert_one_step_taken({tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer})
