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


def dropouts(x, count=1, outputs=None):
    nodes = [make_node("Dropout", ["x", "ratio", "mode"], [f"y{i}", f"mask{i}"], seed=3) for i in range(count)]
    names = outputs or [f"y{i}" for i in range(count)]
    return make_model(nodes, {"x": x}, names, {"ratio": np.float32(0.25), "mode": True})


@pytest.mark.parametrize("opset", [12, 18])
def test_batch_norm_takes_the_statistics_of_the_batch(lowtide, opset):
    result = lowtide.run(make_model([batch_norm(opset)], {"x": X}, ["y"], WEIGHTS, opset), X)
    np.testing.assert_allclose(result.outputs["y"], normalised(X.mean((0, 2)), X.var((0, 2))), atol=1e-5)
    assert not result.stderr


def test_outputs_that_are_left_out_do_not_mean_training(lowtide):
    node = make_node("BatchNormalization", ["x", *WEIGHTS], ["y", "", "", "", ""])
    result = lowtide.run(make_model([node], {"x": X}, ["y"], WEIGHTS, 12), X)
    np.testing.assert_allclose(result.outputs["y"], normalised(WEIGHTS["mean"], WEIGHTS["variance"]), atol=1e-5)


@pytest.mark.parametrize("opset", [12, 18])
def test_eval_takes_the_running_statistics_and_drops_nothing(lowtide, opset):
    nodes = [batch_norm(opset), make_node("Dropout", ["y", "ratio", "mode"], ["z", "mask"])]
    model = make_model(nodes, {"x": X}, ["z", "mask"], WEIGHTS | {"ratio": np.float32(0.5), "mode": True}, opset)
    outputs = lowtide.run(model, X, "--eval").outputs
    np.testing.assert_allclose(outputs["z"], normalised(WEIGHTS["mean"], WEIGHTS["variance"]), atol=1e-5)
    assert outputs["mask"].all()


def test_dropout_drops_its_share_and_scales_the_rest(lowtide):
    x = np.full((100, 100), 3, np.float32)
    x[0] = np.nan
    outputs = lowtide.run(dropouts(x, 2, ["y0", "mask0", "mask1"]), x).outputs
    np.testing.assert_allclose(outputs["y0"], x * outputs["mask0"] / np.float32(0.75), rtol=1e-6)
    assert outputs["mask0"].mean() == pytest.approx(0.75, abs=0.02)
    assert (outputs["mask0"] & outputs["mask1"]).mean() == pytest.approx(0.75**2, abs=0.02)


def test_a_ratio_far_below_the_resolution_of_the_draws_drops_nothing(lowtide):
    """About six of these draws are exactly 0."""
    nodes = [
        make_node("Expand", ["x", "shape"], ["ones"]),
        make_node("Dropout", ["ones", "ratio", "mode"], ["y"]),
        make_node("ReduceMin", ["y"], ["least"]),
    ]
    x, weights = np.ones(1, np.float32), {"shape": np.int64([10**4, 10**4]), "ratio": np.float32(1e-12), "mode": True}
    assert lowtide.run(make_model(nodes, {"x": x}, ["least"], weights, 18), x).outputs["least"].item() == 1


def test_the_seed_fixes_the_numbers_of_each_run_whatever_the_budget(lowtide):
    x = np.ones((3, 700, 700), np.float32)
    model, path = lowtide.save(dropouts(x)), lowtide.save(x)

    def dropped(*options):
        return lowtide.run(model, path, *options).outputs["y0"] == 0

    first, second = dropped(), dropped("--repeat", 2)
    np.testing.assert_array_equal(dropped("--seed", 0, "--budget", "min", "--threads", 1), first)
    np.testing.assert_array_equal(dropped("--repeat", 2, "--budget", "min"), second)
    for other in (second, dropped("--seed", 1)):
        assert (first & other).mean() == pytest.approx(0.25**2, abs=0.002)


def test_later_phases_see_the_same_draws(lowtide):
    nodes = [
        make_node("RandomUniformLike", ["x"], ["drawn"], low=-1.0, high=3.0),
        make_node("Less", ["drawn", "zero"], ["negative"]),
        make_node("Compress", ["drawn", "negative"], ["chosen"]),
        make_node("RandomUniformLike", ["chosen"], ["more"]),
    ]
    x = np.zeros(4000, np.float32)
    model = make_model(nodes, {"x": x}, ["drawn", "chosen", "more"], {"zero": np.float32(0)})
    drawn, chosen, more = lowtide.run(model, x).outputs.values()
    np.testing.assert_array_equal(chosen, drawn[drawn < 0])
    assert len(more) == pytest.approx(1000, abs=100)
    assert more.mean() == pytest.approx(0.5, abs=0.05)
    lowtide.run(model, x, "--eval").assert_refused(3, "RandomUniformLike", "no evaluation mode")


def test_a_layer_without_running_statistics_takes_those_of_the_batch(lowtide):
    nodes = [make_node("ReduceMean", ["x", "axes"], [name], keepdims=0) for name in ("mean", "variance")]
    weights = {"scale": WEIGHTS["scale"], "bias": WEIGHTS["bias"], "axes": [0, 2]}
    result = lowtide.run(make_model([*nodes, batch_norm(18)], {"x": X}, ["y"], weights), X, "--eval")
    np.testing.assert_allclose(result.outputs["y"], normalised(X.mean((0, 2)), X.var((0, 2))), atol=1e-5)
    assert not result.stderr
