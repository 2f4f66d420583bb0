"""Inference on a file that was exported for training."""

import numpy as np
import pytest
from onnx.helper import make_node
from runner import make_model

X = np.random.default_rng(0).normal(size=(4, 2, 3)).astype(np.float32)
WEIGHTS = {
    "scale": np.float32([2, 3]),
    "bias": np.float32([-1, 1]),
    "mean": np.float32([0.5, -0.5]),
    "variance": np.float32([4, 9]),
}


def normalised(mean, variance):
    return (X - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5) * WEIGHTS["scale"][:, None] + WEIGHTS["bias"][
        :, None
    ]


def batch_norm(opset):
    if opset < 14:
        return make_node("BatchNormalization", ["x", *WEIGHTS], ["y", "a", "b", "c", "d"])
    return make_node("BatchNormalization", ["x", *WEIGHTS], ["y", "a", "b"], training_mode=1)


@pytest.mark.parametrize("opset", [12, 18])
def test_it_runs_in_evaluation_mode_with_one_warning(lowtide, opset):
    nodes = [batch_norm(opset), make_node("Dropout", ["y", "ratio", "mode"], ["z", "mask"])]
    model = make_model(nodes, {"x": X}, ["z"], WEIGHTS | {"ratio": np.float32(0.5), "mode": True}, opset)
    result = lowtide.run(model, X, "--repeat", 2)
    np.testing.assert_allclose(result.outputs["z"], normalised(WEIGHTS["mean"], WEIGHTS["variance"]), atol=1e-5)
    assert result.stderr.count("evaluation mode") == 1


def test_a_layer_without_running_statistics_takes_those_of_the_batch(lowtide):
    nodes = [make_node("ReduceMean", ["x", "axes"], [name], keepdims=0) for name in ("mean", "variance")]
    weights = {"scale": WEIGHTS["scale"], "bias": WEIGHTS["bias"], "axes": [0, 2]}
    result = lowtide.run(make_model([*nodes, batch_norm(18)], {"x": X}, ["y"], weights), X)
    np.testing.assert_allclose(result.outputs["y"], normalised(X.mean((0, 2)), X.var((0, 2))), atol=1e-5)
    assert not result.stderr
