"""The channel axis is followed through products, resizes and noise, and a dense layer does not hide a clear shape."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx.shape_inference import infer_shapes
from runner import make_model
from small_models import assert_near, normal

from lowtide import DataError, Session

CUBE = (1, 6, 6, 6)


def session(nodes, x, weights, **keywords):
    """The output's shape is declared, as exporters do."""
    model = infer_shapes(make_model(nodes, {"x": x}, ["y"], weights))
    return Session(model.SerializeToString(), threads=1, **keywords)


def assert_axes(nodes, x, weights, input_axis, output_axis):
    mean = np.arange(x.shape[input_axis], dtype=x.dtype)
    shifted = np.moveaxis(np.moveaxis(x, input_axis, -1) - mean, -1, input_axis)
    (scores,) = session(nodes, x, weights, seed=1).run(None, {"x": shifted})
    (labels,) = session(nodes, x, weights, seed=1, mean=mean, argmax=True).run(None, {"x": x})
    chosen = np.take_along_axis(scores, np.expand_dims(labels, output_axis), output_axis)
    assert_near(chosen, scores.max(output_axis, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("equation", "operands", "axis"),
    [
        ("bqc,bchw->bqhw", ["queries", "features"], 1),
        ("bqc,bchw->bhwq", ["queries", "features"], 3),
        ("bchw,bqc->bqhw", ["features", "queries"], 1),
    ],
)
def test_a_mask_head_has_a_channel_for_each_query(equation, operands, axis, dtype):
    nodes = [
        make_node("Conv", ["x", "w"], ["features"]),
        make_node("ReduceMax", ["x", "last"], ["queries"], keepdims=0),
        make_node("Einsum", operands, ["y"], equation=equation),
    ]
    weights = {"w": normal(6, 6, 1, 1).astype(dtype), "last": np.array([3])}
    assert_axes(nodes, normal(*CUBE).astype(dtype), weights, 1, axis)


def test_weights_on_the_left_mix_the_channels():
    nodes = [
        make_node("Conv", ["x", "w"], ["features"]),
        make_node("Reshape", ["features", "flat"], ["pixels"]),
        make_node("MatMul", ["classes", "pixels"], ["scores"]),
        make_node("Reshape", ["scores", "cube"], ["y"]),
    ]
    weights = {"w": normal(6, 6, 1, 1), "classes": normal(6, 6), "flat": np.array([1, 6, 36]), "cube": np.array(CUBE)}
    assert_axes(nodes, normal(*CUBE), weights, 1, 1)


def test_a_dense_layer_in_float64():
    weights = {"w": normal(6, 6).astype(np.float64)}
    assert_axes([make_node("MatMul", ["x", "w"], ["y"])], normal(1, 9, 6, 6).astype(np.float64), weights, 3, 3)


@pytest.mark.parametrize(("scales", "axis"), [([1, 2, 2, 1], 3), ([1, 1, 2, 2], 1)])
def test_a_resize_leaves_the_channels_alone(scales, axis):
    nodes = [make_node("Resize", ["x", "", "scales"], ["y"], mode="linear")]
    assert_axes(nodes, normal(1, 9, 6, 6), {"scales": np.float32(scales)}, axis, axis)


def test_noise_before_the_first_layer():
    nodes = [
        make_node("RandomUniformLike", ["x"], ["noise"]),
        make_node("Add", ["x", "noise"], ["noisy"]),
        make_node("Transpose", ["noisy"], ["first"], perm=[0, 3, 1, 2]),
        make_node("Conv", ["first", "w"], ["y"]),
    ]
    assert_axes(nodes, normal(1, 9, 6, 6), {"w": normal(6, 6, 1, 1)}, 3, 1)


def dense_autoencoder(shape):
    nodes = [
        make_node("Flatten", ["x"], ["row"]),
        make_node("MatMul", ["row", "w"], ["mixed"]),
        make_node("Reshape", ["mixed", "shape"], ["y"]),
    ]
    return nodes, normal(*shape), {"w": normal(np.prod(shape), np.prod(shape)), "shape": np.array(shape)}


@pytest.mark.parametrize(("shape", "axis"), [((1, 3, 5, 7), 1), ((1, 5, 7, 3), 3)])
def test_a_flattened_image_goes_by_its_shape(shape, axis):
    assert_axes(*dense_autoencoder(shape), axis, axis)


def test_a_flattened_image_of_a_doubtful_shape():
    nodes, x, weights = dense_autoencoder(CUBE)
    with pytest.raises(DataError, match="--channel-axis"):
        session(nodes, x, weights, argmax=True).run(None, {"x": x})
