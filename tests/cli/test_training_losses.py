"""The built-in losses at their edges."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from runner import make_model
from safetensors.numpy import load_file
from training import CLASSES, FEATURES, Course, assert_close, noise, perceptron, perceptron_weights

X = noise(4, FEATURES)


def logits(values):
    """A model whose output is its weight, so that a step at rate 1 shows the loss's gradient."""
    values = np.array([values], np.float32)
    model = make_model([make_node("Add", ["x", "bias"], ["y"])], {"x": values}, ["y"], {"bias": 0 * values})
    return model, values


@pytest.mark.parametrize(
    "label",
    [
        np.int64(CLASSES),
        np.int64(-1),
        np.int64(2**32 + 1),
        np.uint8(156),
        np.float32(0.5),
        np.float64(1 + 1e-12),
        np.nan,
    ],
)
def test_a_label_that_is_no_class_is_refused(lowtide, label):
    course = Course(lowtide, perceptron(), X, np.array([0, 1, label, 2], type(label)), "--loss", "cross-entropy")
    course.train().assert_refused(3, "no class")
    assert not course.saved.exists()


def test_a_batch_of_ignored_labels_has_no_gradient_but_decays(lowtide):
    course = Course(lowtide, perceptron(), X, np.full(4, -100), "--loss", "cross-entropy", "--weight-decay", 1)
    assert_close(course.weights(), {name: 0.9 * weight for name, weight in perceptron_weights().items()})
    assert course.train().report["losses"] == [0]


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_labels_keep_their_digits_in_every_precision(lowtide, precision):
    model = make_model([make_node("MatMul", ["x", "w"], ["y"])], {"x": [1, 1]}, ["y"], {"w": np.zeros((1, 5000), "f")})
    course = Course(lowtide, model, np.ones((1, 1), "f"), np.array([4099]), "--loss", "cross-entropy")
    assert np.flatnonzero(course.weights("--precision", precision)["w"] > 0).tolist() == [4099]


@pytest.mark.parametrize(
    ("loss", "values", "target", "expected", "slopes"),
    [
        ("bce", [-1e4, 1e4], [[1.0, 1.0]], 5e3, [-0.5, 0]),
        ("bce", [-40, -60], [[0.0, 0.0]], np.exp(-40) / 2, [np.exp(-40) / 2, np.exp(-60) / 2]),
        ("cross-entropy", [1e30, -1e30], [1], 2e30, [1, -1]),
        ("cross-entropy", [0, -50], [0], 0, [0, np.exp(-50)]),
        ("l1", [0, 1], [[0.0, 3.0]], 1, [0, -0.5]),
    ],
)
def test_tails_and_kinks(lowtide, loss, values, target, expected, slopes):
    course = Course(lowtide, *logits(values), np.array(target), "--loss", loss, "--lr", 1)
    np.testing.assert_allclose(course.train().report["losses"], [expected], rtol=1e-5)
    np.testing.assert_allclose(-course.weights()["bias"][0], slopes, rtol=1e-5)


def test_any_byte_but_zero_is_true_in_a_mask(lowtide):
    mask = np.array([[255, 0]], np.uint8).view(bool)
    course = Course(lowtide, *logits([0, 0]), mask, "--loss", "bce", "--lr", 1)
    assert course.weights()["bias"].tolist() == [[0.25, -0.25]]


def test_a_float64_output_meets_its_target_in_float64(lowtide):
    nodes = [make_node("Cast", ["bias"], ["wide"], to=TensorProto.DOUBLE), make_node("Add", ["x", "wide"], ["y"])]
    x = np.array([[1e9 + 1]])
    model = make_model(nodes, {"x": x}, ["y"], {"bias": np.zeros(1, np.float32)})
    assert Course(lowtide, model, x, x + 2, "--lr", 1).weights()["bias"] == 4


def test_a_loss_inside_the_model_has_its_gradient(lowtide):
    """The weights of the classes are options of the loss, and are not trained."""
    x, labels, weights = noise(4, 3), np.array([2, 0, 255, 2]), np.array([1, 5, 3], np.float32)
    loss = make_node("SoftmaxCrossEntropyLoss", ["y", "labels", "weights"], ["loss"], ignore_index=255)
    stored = {"bias": np.zeros(3, np.float32), "labels": labels, "weights": weights}
    model = make_model([make_node("Add", ["x", "bias"], ["y"]), loss], {"x": x}, ["loss"], stored)
    saved = lowtide.folder / "saved.safetensors"
    options = "--loss", "output", "--optimizer", "sgd", "--lr", 1, "--unfreeze", "bias", "--save", saved
    assert lowtide.call("train", *lowtide.arguments(model, x), *options).status == 0
    rows, classes = x[labels != 255], labels[labels != 255]
    errors = np.exp(rows) / np.exp(rows).sum(1, keepdims=True) - np.eye(3)[classes]
    assert_close(load_file(saved), {"bias": -weights[classes] @ errors / weights[classes].sum()})
