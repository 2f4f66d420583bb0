"""--precision, and models that are saved in 16 bits."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from runner import make_model
from safetensors import safe_open
from training import CLASSES, FEATURES, Course, noise, perceptron, perceptron_weights, segmenter, segments

ERRORS = {"fp16": 4e-3, "bf16": 3e-2}  # as a share of the largest value


def error_of(found, expected):
    return abs(found.astype(np.float64) - expected).max() / abs(expected).max()


def network(x, dtype=np.float32):
    """A residual block with a normalisation, a pool, a resize and a skip connection."""
    weights = {"a": noise(32, 3, 3, 3, scale=0.2), "b": noise(32, 32, 3, 3, scale=0.06), "bias": noise(32)}
    weights |= {"c": noise(2, 64, 1, 1, scale=0.1), "gain": 1 + noise(32, scale=0.1)}
    nodes = [
        make_node("Conv", ["x", "a", "bias"], ["1"], pads=[1] * 4, name="stem"),
        make_node("Relu", ["1"], ["2"]),
        make_node("Conv", ["2", "b"], ["3"], pads=[1] * 4),
        make_node("Add", ["3", "2"], ["4"]),
        make_node("MaxPool", ["4"], ["5"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("InstanceNormalization", ["5", "gain", "bias"], ["6"]),
        make_node("Resize", ["6", "", "twice"], ["7"]),
        make_node("Concat", ["7", "2"], ["8"], axis=1),
        make_node("Conv", ["8", "c"], ["y"]),
    ]
    stored = {name: array.astype(np.float16).astype(dtype) for name, array in weights.items()}
    x = x.astype(np.float16).astype(dtype)
    return make_model(nodes, {"x": x}, ["y"], stored | {"twice": np.float32([1, 1, 2, 2])}), {"x": x}


def tasks(report):
    return [task for stage in report["stages"] for task in stage["tasks"]]


def test_narrow_types_take_less_for_the_same_result(lowtide):
    case = network(noise(1, 3, 256, 256))
    full = lowtide.run(*case)
    for precision, allowed in ERRORS.items():
        for options in ((), ("--budget", "min"), ("--budget", "min", "--spill-dir", lowtide.folder)):
            narrow = lowtide.run(*case, "--precision", precision, *options)
            narrow.assert_promise_kept()
            assert narrow.peak < full.peak
            assert narrow.outputs["y"].dtype == np.float32
            assert 1e-5 < error_of(narrow.outputs["y"], full.outputs["y"]) < allowed


def test_a_model_in_fp16_runs_as_its_fp32_twin_does_with_the_option(lowtide):
    x = noise(1, 3, 64, 64)
    half, full = network(x, np.float16), network(x)
    expected = lowtide.run(*full).outputs["y"]
    found = lowtide.run(*half).outputs["y"]
    assert found.dtype == np.float16
    assert error_of(found, expected) < ERRORS["fp16"]
    assert error_of(lowtide.run(*half, "--precision", "fp32").outputs["y"], expected) < 2**-11

    plans = lowtide.plan(*half).report, lowtide.plan(*full, "--precision", "fp16").report
    products = [[task["dtype"] for task in tasks(plan) if task["primitive"] == "conv"] for plan in plans]
    assert products[0][:2] == products[1][:2] == ["float16", "float16"]
    maps = [sum(task["primitive"] == "map" and not task["constant"] for task in tasks(plan)) for plan in plans]
    assert maps[0] <= maps[1] + 2  # casts of the input and the output


def test_plan_shows_what_each_precision_takes(lowtide):
    case = network(noise(1, 3, 256, 256))
    plan = lowtide.plan(*case, "--full").report
    shown = plan["precisions"]
    assert shown["fp32"]["planned_bytes"] == plan["planned_bytes"]
    for precision in ERRORS:
        own = lowtide.plan(*case, "--precision", precision).report
        assert shown[precision] == {key: own[key] for key in shown[precision]}
        assert own["planned_bytes"] < plan["planned_bytes"]
    text = lowtide.call("plan", *lowtide.arguments(*case)).stdout
    assert all(precision in text for precision in shown)
    lowtide.run(*case, "--precision", "fp8").assert_refused(2, "--precision", "fp8")


@pytest.mark.parametrize("options", [(), ("--no-winograd",)])
def test_an_overflow_names_its_layer(lowtide, options):
    model, inputs = network(noise(1, 3, 32, 32))
    inputs["x"][0, :, -2:, -2:] = 3e5
    lowtide.run(model, inputs, "--precision", "fp16", *options).assert_refused(3, "'stem'", "overflows float16")
    assert np.isfinite(lowtide.run(model, inputs, "--precision", "bf16", *options).outputs["y"]).all()


def test_a_weight_or_a_model_in_fp16_can_overflow_too(lowtide):
    x = np.full((2, 3), 300, np.float32)
    product = [make_node("MatMul", ["x", "w"], ["y"], name="wide")]
    model = make_model(product, {"x": x}, ["y"], {"w": np.full((3, 5), 1e5, np.float32)})
    lowtide.run(model, {"x": x}, "--precision", "fp16").assert_refused(3, "'wide'", "a weight overflows")
    x = x.astype(np.float16)
    model = make_model([make_node("Mul", ["x", "x"], ["y"], name="square")], {"x": x}, ["y"])
    lowtide.run(model, {"x": x}).assert_refused(3, "'square'", "overflows float16")


def test_a_cast_in_the_model_rounds_as_it_says(lowtide):
    x = np.float32([1 + 2**-12, 1e6, -np.inf])
    nodes = [
        make_node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        make_node("Cast", ["half"], ["y"], to=TensorProto.FLOAT),
    ]
    found = lowtide.run(make_model(nodes, {"x": x}, ["y"]), {"x": x}, "--precision", "fp16").outputs["y"]
    np.testing.assert_array_equal(found, [1, np.inf, -np.inf])


@pytest.mark.parametrize("precision", ERRORS)
def test_masks_angles_and_coordinates_keep_their_digits(lowtide, precision):
    x, steps = noise(6, 8), np.float32([[3], [141], [999], [500], [77], [700]])
    weights = {"w": noise(8, 8, scale=0.3), "rates": np.float32(np.geomspace(1, 0.01, 4)), "v": noise(8, 8, scale=0.3)}
    weights["mask"] = np.where(np.tri(6, 8), 0, np.finfo(np.float32).min).astype(np.float32)
    nodes = [
        make_node("Mul", ["steps", "rates"], ["angles"]),
        make_node("Sin", ["angles"], ["sines"]),
        make_node("Cos", ["angles"], ["cosines"]),
        make_node("Concat", ["sines", "cosines"], ["waves"], axis=1),
        make_node("Add", ["x", "waves"], ["1"]),
        make_node("MatMul", ["1", "w"], ["2"]),
        make_node("Add", ["2", "mask"], ["3"]),
        make_node("Softmax", ["3"], ["4"]),
        make_node("MatMul", ["4", "v"], ["y"]),
        make_node("Add", ["y", "steps"], ["places"]),
    ]
    inputs = {"x": x, "steps": steps}
    model = make_model(nodes, inputs, ["y", "places"], weights)
    expected, found = (lowtide.run(model, inputs, "--precision", each).outputs for each in ("fp32", precision))
    assert error_of(found["y"], expected["y"]) < ERRORS[precision]
    assert abs(found["places"] - expected["places"]).max() < ERRORS[precision]


def between_products(middle, constants, dtype=np.float32):
    """`middle` is nodes from "1" to "2"."""
    weights = {"a": noise(8, 3, 3, 3, scale=0.3), "b": noise(4, 8, 1, 1)}
    nodes = [make_node("Conv", ["x", "a"], ["1"]), *middle, make_node("Conv", ["2", "b"], ["y"])]
    inputs = {"x": noise(1, 3, 12, 12).astype(dtype)}
    return make_model(nodes, inputs, ["y"], {name: w.astype(dtype) for name, w in weights.items()} | constants), inputs


@pytest.mark.parametrize("fill", [1.5, -np.inf, "lowest"])
def test_padding_keeps_its_value_in_every_type(lowtide, fill):
    def padded(dtype):
        middle = [
            make_node("Pad", ["1", "pads", "fill"], ["padded"]),
            make_node("MaxPool", ["padded"], ["2"], kernel_shape=[2, 2]),
        ]
        value = np.finfo(dtype).min if fill == "lowest" else dtype(fill)
        return between_products(middle, {"pads": np.int64([0, 0, 1, 1] * 2), "fill": value}, dtype)

    expected = lowtide.run(*padded(np.float32)).outputs["y"]
    for dtype, precision in ((np.float32, "fp16"), (np.float32, "bf16"), (np.float16, "fp32"), (np.float16, "bf16")):
        found = lowtide.run(*padded(dtype), "--precision", precision).outputs["y"]
        assert error_of(found, expected) < ERRORS.get(precision, ERRORS["fp16"]), (dtype, precision)


@pytest.mark.parametrize("precision", ERRORS)
def test_a_pool_of_float32_still_finds_its_indices(lowtide, precision):
    nodes = [
        make_node("MaxPool", ["x"], ["1", "places"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("MatMul", ["1", "w"], ["y"]),
    ]
    inputs = {"x": noise(1, 8, 12, 12)}
    model = make_model(nodes, inputs, ["y", "places"], {"w": noise(6, 4)})
    expected, found = (lowtide.run(model, inputs, "--precision", each).outputs for each in ("fp32", precision))
    np.testing.assert_array_equal(found["places"], expected["places"])


# ---- Training ----


def changes(course, *options):
    """What the steps add to each weight."""
    before, after = course.weights("--lr", 0), course.weights(*options)
    return {name: after[name] - before[name] for name in after if not name.startswith("running")}


def assert_alike(found, expected, allowed):
    for name, change in expected.items():
        assert error_of(found[name], change) < allowed, name


def test_mixed_training_follows_fp32_in_less_memory(lowtide):
    x, classes = segments(8, 96)
    course = Course(lowtide, segmenter(96, 32), x, classes, "--loss", "cross-entropy", "--steps", 2)
    expected = changes(course)
    shown = course.plan("--full").report["precisions"]
    for precision, allowed in ERRORS.items():
        assert_alike(changes(course, "--precision", precision, "--budget", "min"), expected, 2 * allowed)
        assert shown[precision]["planned_bytes"] < shown["fp32"]["planned_bytes"]


def regression(lowtide, target_scale, *options):
    x, target = noise(8, FEATURES), noise(8, CLASSES, scale=target_scale)
    return Course(lowtide, perceptron(), x, target, "--batch", 8, *options)


@pytest.mark.parametrize("options", [(), ("--clip", 1)])
def test_a_gradient_that_overflows_is_computed_again(lowtide, options):
    course = regression(lowtide, 1e6, "--lr", 1e-2 if options else 1e-8, "--steps", 3, *options)
    assert_alike(changes(course, "--precision", "fp16"), changes(course), 0.02)
    losses = [course.train(*precision).report["losses"] for precision in ((), ("--precision", "fp16"))]
    np.testing.assert_allclose(*losses, rtol=1e-3)


@pytest.mark.parametrize("room", ["free", "min", "floor", "spill"])
def test_a_step_is_exact_where_a_gradient_overflows_long_after_the_scale_was_found(lowtide, room):
    """The fourth batch has wild targets. Their gradient overflows only in the first layer."""
    sizes = {
        "a": 1 / 30,
        "b": 30,
    } | dict.fromkeys("cdefghij", 1)
    weights = {name: noise(256, 256, seed=ord(name), scale=size / 16) for name, size in sizes.items()}
    flow = ["x", *"123456789", "y"]
    nodes = [make_node("MatMul", [flow[i], name], [flow[i + 1]]) for i, name in enumerate(weights)]
    target = noise(32, 256, seed=1)
    target[24:] *= 2000
    model = make_model(nodes, {"x": [8, 256]}, ["y"], weights)
    course = Course(lowtide, model, noise(32, 256), target, "--lr", 0.003)
    floor = course.plan("--precision", "fp16").report["min_bytes"]
    assert floor < course.plan("--precision", "fp16", "--clip", 1).report["min_bytes"]  # which holds the gradients
    tight = ("--budget", floor if room == "floor" else "min")
    budget = {"free": (), "spill": (*tight, "--spill-dir", lowtide.folder)}.get(room, tight)

    def fourth_change(*options):
        before, after = (course.weights("--steps", steps, *options) for steps in (3, 4))
        return {name: after[name] - before[name] for name in after}

    assert_alike(fourth_change("--precision", "fp16", *budget), fourth_change(), 0.01)


def test_no_weight_changes_until_the_scale_is_found(lowtide):
    """The gradient grows on its way back, so it overflows when the last layers have theirs."""
    sizes = {"a": 1e-4, "b": 1e4, "c": 1, "d": 1, "e": 1, "f": 1}
    weights = {name: noise(256, 256, seed=ord(name), scale=size / 16) for name, size in sizes.items()}
    flow = ["x", *"12345", "y"]
    nodes = [make_node("MatMul", [flow[i], name], [flow[i + 1]]) for i, name in enumerate(weights)]
    model = make_model(nodes, {"x": [8, 256]}, ["y"], weights)
    course = Course(lowtide, model, noise(8, 256), noise(8, 256, seed=1), "--lr", 1, "--steps", 1, "--budget", "min")
    expected = changes(course)
    del expected["b"]  # its change is lost in the rounding of its large values
    assert_alike(changes(course, "--precision", "fp16"), expected, 0.01)


def test_one_outlier_leaves_the_later_gradients_in_range(lowtide):
    x, target = noise(32, FEATURES), noise(32, CLASSES)
    target[8] = 1e14
    course = Course(lowtide, perceptron(), x, target, "--batch", 8, "--steps", 4, "--clip", 1)
    assert_alike(changes(course, "--precision", "fp16"), changes(course), 0.02)


def test_gradients_below_the_range_of_fp16_are_not_lost(lowtide):
    tail = [make_node("Mul", ["y", "tiny"], ["z"])]
    model = perceptron(tail=tail, outputs=("z",), constants={"tiny": np.float32(1e-8)})
    course = Course(
        lowtide, model, noise(8, FEATURES), noise(8, CLASSES), "--batch", 8, "--lr", 1e7, "--freeze", "tiny"
    )
    expected = changes(course)
    expected.pop("tiny", None)
    assert_alike(changes(course, "--precision", "fp16"), expected, 0.02)


@pytest.mark.parametrize("inside", [False, True])
def test_a_model_with_fp16_in_it_trains(lowtide, inside):
    """Either all of it is in float16, or its output passes through that type."""
    x, target = noise(8, FEATURES), noise(8, CLASSES, scale=100)
    expected = changes(Course(lowtide, perceptron(), x, target, "--batch", 8, "--lr", 1e-3))
    casts = [
        make_node("Cast", ["y"], ["half"], to=TensorProto.FLOAT16),
        make_node("Cast", ["half"], ["z"], to=TensorProto.FLOAT),
    ]
    model = perceptron(tail=casts, outputs=("z",))
    if inside:
        x, weights = x.astype(np.float16), {name: w.astype(np.float16) for name, w in perceptron_weights().items()}
        model = make_model(list(perceptron().graph.node), {"x": x}, ["y"], weights)
    assert_alike(changes(Course(lowtide, model, x, target, "--batch", 8, "--lr", 1e-3)), expected, 0.02)


def test_a_checkpoint_keeps_the_scale_of_the_loss(lowtide):
    course = regression(lowtide, 1e3, "--lr", 1e-5, "--precision", "fp16", "--optimizer", "adam")
    checkpoint = lowtide.folder / "checkpoint.safetensors"
    straight = course.weights("--steps", 5)
    course.weights("--steps", 2, "--checkpoint", checkpoint)
    resumed = course.weights("--steps", 5, "--checkpoint", checkpoint)
    for name, weight in straight.items():
        np.testing.assert_array_equal(resumed[name], weight)
    with safe_open(checkpoint, "np") as file:
        assert int(file.metadata()["loss_scale_exponent"]) < 16
        assert file.metadata()["loss_scale_steps"] == "3"


@pytest.mark.parametrize("precision", ERRORS)
def test_no_gradient_passes_a_bound_that_rounds_inwards(lowtide, precision):
    weights = {"a": noise(FEATURES, 32), "b": noise(32, CLASSES)}
    nodes = [
        make_node("Constant", [], ["low"], value_float=0.3),  # an initializer would be trained
        make_node("Constant", [], ["high"], value_float=0.8),
        make_node("MatMul", ["x", "a"], ["1"]),
        make_node("Clip", ["1", "low", "high"], ["2"]),
        make_node("MatMul", ["2", "b"], ["y"]),
    ]
    model = make_model(nodes, {"x": [64, FEATURES]}, ["y"], weights)
    course = Course(lowtide, model, noise(64, FEATURES), noise(64, CLASSES), "--steps", 1)
    assert error_of(changes(course, "--precision", precision)["a"], changes(course)["a"]) < 0.6
