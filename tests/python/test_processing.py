"""Layout, normalising, padding and argmax, against NumPy around ONNX Runtime, in Python and in the command."""

import pickle

import numpy as np
import onnx
import pytest
from onnx.helper import make_node, make_tensor_value_info
from runner import MIB, Runner, make_model
from small_models import assert_near, convolutions, normal, one_node, reference
from systems import LARGER_PROGRAM

from lowtide import DataError, Session, UsageError

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PHOTO = {"layout": "channels-last", "scale": 1 / 255, "mean": MEAN, "std": STD}
PHOTO_OPTIONS = "--layout channels-last --scale 1/255 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"


@pytest.fixture
def command(tmp_path):
    return Runner(tmp_path)


def pixels(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


def normalised(photo):
    return np.moveaxis((photo / 255 - MEAN) / STD, -1, 0)[None].astype(np.float32)


def padded(x, multiple):
    return np.pad(x, [(0, 0), (0, 0), *((0, -size % multiple) for size in x.shape[2:])])


def cropped(y, sizes):
    return y[(..., *map(slice, sizes))]


def assert_best(labels, scores):
    """Rounding may choose either of two scores that are nearly equal."""
    assert labels.shape == scores[:, 0].shape
    assert len(np.unique(labels)) > 1
    assert_near(np.take_along_axis(scores, labels[:, None].astype(int), 1)[:, 0], scores.max(1))


def unet(rank, channels, classes):
    """Its skip connection fits even sizes only."""
    same, halving = {"pads": [1] * 2 * rank}, {"strides": [2] * rank}
    nodes = [
        make_node("Conv", ["x", "first"], ["skip"], **same),
        make_node("MaxPool", ["skip"], ["low"], kernel_shape=[2] * rank, **halving),
        make_node("ConvTranspose", ["low", "up"], ["high"], **halving),
        make_node("Concat", ["skip", "high"], ["both"], axis=1),
        make_node("Conv", ["both", "last"], ["y"], **same),
    ]
    shapes = {"first": (4, channels, *[3] * rank), "up": (4, 4, *[2] * rank), "last": (classes, 8, *[3] * rank)}
    weights = {name: normal(*shape, seed=len(name)) / 4 for name, shape in shapes.items()}
    return make_model(nodes, {"x": ["batch", channels, *[None] * rank]}, ["y"], weights)


def run(model, x, **keywords):
    return Session(model, threads=1, **keywords).run(None, {"x": x})[0]


# ---- Results ----


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(13, 22), (5, 7, 9)])
def test_everything_at_once(sizes, dtype):
    model, x = unet(len(sizes), 3, 5), pixels(*sizes, 3, dtype=dtype)
    scores = cropped(reference(model, padded(normalised(x), 4)), sizes)
    assert_near(run(model, x, **PHOTO, pad_to=4), np.moveaxis(scores, 1, -1))
    labels = run(model, x, **PHOTO, pad_to=4, argmax=True)
    assert labels.dtype == np.uint8
    assert_best(labels, scores)


@pytest.mark.parametrize("layout", [None, "channels-first", "channels-last"])
def test_a_bare_volume_in_fortran_order(command, layout):
    model, x = unet(3, 1, 3), np.asfortranarray(pixels(5, 8, 3, dtype=np.int16) - 100)
    scores = cropped(reference(model, padded((x[None, None] + np.float32(20)) / 50, 2)), x.shape)
    for given in (x, command.save(x)):
        assert_best(run(model, given, layout=layout, mean=-20, std=50, pad_to=2, argmax=True), scores)


@pytest.mark.parametrize(("factor", "sizes"), [(2, (26, 42)), (3, (39, 63)), (1.5, (20, 32)), (0.25, (4, 6))])
def test_outputs_are_cropped_in_proportion(factor, sizes):
    scales = {"scales": np.float32([1, 1, factor, factor])}
    resize = make_node("Resize", ["x", "", "scales"], ["y"], mode="linear")
    model, x = make_model([resize], {"x": [1, 2, None, None]}, ["y"], scales), normal(1, 2, 13, 21)
    assert_near(run(model, x, pad_to=8), cropped(reference(model, padded(x, 8)), sizes))


@pytest.mark.parametrize("declared", [None, 16])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (9, 1), (5, 2)])
def test_an_unpadded_window_keeps_its_margin(declared, kernel, stride):
    """A window of 9 leaves half of the padded size, and is no halving."""
    window, x = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}, normal(1, 1, 13, 11)
    expected = reference(one_node("MaxPool", x.shape, **window), x)
    assert_near(run(one_node("MaxPool", [1, 1, declared, declared], **window), x, pad_to=8), expected)


def test_exchanged_axes_are_cropped_by_their_own_sizes():
    x = normal(1, 3, 13, 10)
    assert_near(run(one_node("Transpose", [1, 3, None, None], perm=[0, 1, 3, 2]), x, pad_to=16), x.swapaxes(2, 3))


def test_a_signal_without_a_channel_axis_is_padded_and_cropped():
    nodes = [make_node("Unsqueeze", ["x", "one"], ["in"]), make_node("MaxPool", ["in"], ["out"], kernel_shape=[1])]
    model = make_model([*nodes, make_node("Squeeze", ["out", "one"], ["y"])], {"x": [1, 16]}, ["y"], {"one": [1]})
    assert_near(run(model, x := normal(1, 13), pad_to=8), x)


def test_a_size_that_is_built_in():
    def resized(side):
        resize = make_node("Resize", ["x", "", "", "sizes"], ["y"])
        return make_model([resize], {"x": [1, 1, 16, 16]}, ["y"], {"sizes": [1, 1, side, side]})

    x = normal(1, 1, 13, 13)
    assert_near(run(resized(32), x, pad_to=8), x.repeat(2, 2).repeat(2, 3))
    with pytest.raises(DataError, match=r"output 'y' .* cannot be cropped"):
        run(resized(21), x, pad_to=8)


def test_padding_fills_fixed_axes():
    model, x = one_node("Softmax", [1, 2, 16, 16], axis=2), normal(1, 2, 5, 16)
    assert_near(run(model, x, pad_to=2), cropped(reference(model, padded(x, 16)), (5, 16)))
    with pytest.raises(DataError, match="takes 1x2x16x16"):
        run(model, normal(1, 2, 17, 16), pad_to=2)


def test_a_model_that_is_channels_last_itself():
    model, x = one_node("Relu", [None, None, None, 3]), pixels(6, 7, 3)
    expected = np.maximum(normalised(x), 0)
    assert_near(run(model, x, **PHOTO, pad_to=4), np.moveaxis(expected, 1, -1))
    assert_near(run(model, np.moveaxis(x, -1, 0), **PHOTO | {"layout": "channels-first"}), expected)
    assert_best(run(model, x, **PHOTO, argmax=True), expected)


def test_raw_values_are_scaled_before_they_are_narrowed():
    model = make_model([make_node("Relu", ["x"], ["y"])], {"x": np.zeros((1, 1, 1, 2), np.float16)}, ["y"])
    assert run(model, np.int32([[2**17, 2**18]]), scale=2**-17).ravel().tolist() == [1, 2]


@pytest.mark.parametrize(("classes", "dtype"), [(256, np.uint8), (257, np.uint16), (65537, np.int64)])
def test_labels_take_the_narrowest_type_and_the_first_of_equals(classes, dtype):
    scores = np.zeros((2, classes), np.float32)
    scores[0, -1] = 1
    labels = run(one_node("Relu", [None, classes]), scores, argmax=True)
    np.testing.assert_array_equal(labels, np.array([classes - 1, 0], dtype), strict=True)


def test_sizes_that_depend_on_the_data():
    nodes = [make_node("NonZero", ["x"], ["places"]), make_node("Size", ["places"], ["count"])]
    nodes += [make_node("Cast", ["count"], ["f"], to=onnx.TensorProto.FLOAT), make_node("Mul", ["x", "f"], ["y"])]
    model, x = make_model(nodes, {"x": [1, 3, None, None]}, ["y"]), pixels(5, 6, 3)
    expected = cropped(reference(model, padded(normalised(x), 4)), (5, 6))
    assert_near(run(model, x, **PHOTO, pad_to=4), np.moveaxis(expected, 1, -1))


def test_a_session_describes_and_pickles_what_the_caller_sees():
    session = pickle.loads(pickle.dumps(Session(convolutions(2, (3, 5)), layout="channels-last", argmax=True)))
    assert session.get_inputs()[0].shape == ["batch", None, None, 3]
    assert [(y.type, y.shape) for y in session.get_outputs()] == [("tensor(uint8)", ["batch", None, None])]
    target = np.full((6, 7), 9, np.int32)
    session.run(None, {"x": pixels(6, 7, 3)}, out={"y": target})
    assert_best(target[None], reference(convolutions(2, (3, 5)), np.moveaxis(pixels(1, 6, 7, 3, dtype="f4"), -1, 1)))


# ---- Several tensors ----


def several():
    """An image, a guide, a mask and a gain give an image, a map and a vector."""
    nodes = [
        make_node("Add", ["image", "guide"], ["sum"]),
        make_node("Mul", ["sum", "gain"], ["scores"]),
        make_node("Neg", ["mask"], ["map"]),
        make_node("ReduceSum", ["scores", "axes"], ["totals"], keepdims=0),
    ]
    inputs = {"image": [1, 3, "h", "w"], "guide": [1, 3, "h", "w"], "mask": [1, "h", "w"], "gain": [1]}
    model = make_model(nodes, inputs, [], {"axes": [2, 3]})
    for name, shape in {"scores": [1, 3, "h", "w"], "map": [1, "h", "w"], "totals": [1, 3]}.items():
        model.graph.output.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    return model


FEED = {"image": pixels(5, 6, 3), "guide": normal(5, 6, 3), "mask": normal(5, 6), "gain": np.float32([2])}


def test_a_setting_is_for_the_tensors_that_it_suits():
    scores, plane, totals = Session(several(), layout="channels-last", scale=0.5, pad_to=4, argmax=True).run(None, FEED)
    expected = np.moveaxis(FEED["image"] + FEED["guide"], -1, 0)[None]
    assert_best(scores, expected)
    assert_near(plane, -FEED["mask"][None])
    assert totals.tolist() == [expected.sum((2, 3)).argmax()]


def test_settings_by_name(command):
    keywords = {"layout": dict.fromkeys(["image", "guide"], "channels-last"), "scale": {"image": 0.5, "mask": 3}}
    in_python = Session(several(), **keywords, argmax=["totals"]).run(None, FEED)
    options = "--layout scores=channels-first --layout channels-last --scale guide=1 --scale 1/2 --scale mask=3"
    in_command = command.run(several(), FEED, *options.split(), "--argmax=totals").outputs.values()
    expected = np.moveaxis(FEED["image"] + 2 * FEED["guide"], -1, 0)[None]
    for scores, plane, totals in (in_python, in_command):
        assert_near(scores, expected)
        assert_near(plane, -3 * FEED["mask"][None])
        assert totals.tolist() == [expected.sum((2, 3)).argmax()]


# ---- Budgets ----


@pytest.mark.parametrize("sizes", [(1001, 703), (141, 67, 61)])
def test_it_streams(command, sizes):
    model, x = unet(len(sizes), 3, 5), pixels(*sizes, 3)
    options = [*PHOTO_OPTIONS.split(), "--pad-to", 8, "--argmax", "--threads", 1]
    assert 4 * x.size > 6 * MIB  # the input alone, as floats
    budget = 6 * MIB + LARGER_PROGRAM
    result = command.run(model, x, *options, "--budget", budget)
    result.assert_promise_kept(budget)
    assert (
        command.plan(model, x, *options, "--budget", budget).report["planned_bytes"] == result.report["planned_bytes"]
    )
    assert_best(result.outputs["y"], cropped(reference(model, padded(normalised(x), 8)), sizes))


def test_the_smallest_budget_gives_what_no_budget_does():
    model, x = unet(2, 3, 5), pixels(101, 203, 3)
    assert_near(run(model, x, **PHOTO, pad_to=16, budget="min"), run(model, x, **PHOTO, pad_to=16))


def test_a_shape_is_given_in_the_layout_that_is_set(command):
    options = ["--shape", "9x11x3", "--layout", "channels-last", "--pad-to", 2, "--random-inputs"]
    assert command.run(unet(2, 3, 5), {}, *options).outputs["y"].shape == (1, 9, 11, 5)


# ---- Refusals ----


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--layout nhwc", 2, "channels-last or channels-first, not 'nhwc'"),
        ("--layout channels-last", 3, "takes [batch]x[any]x[any]x3 in the layout that is set"),
        ("--layout z=channels-last", 2, "no input or output has that name"),
        *((f"--scale={text}", 2, "--scale takes a number") for text in ("", "a", "1,", ",1", "1,,2", "1/", "1;2")),
        ("--scale 1/0", 2, "scale cannot be inf"),
        ("--mean nan", 2, "mean cannot be nan"),
        ("--std 1,0,1", 2, "std cannot be 0"),
        ("--mean 1,2", 3, "input 'x' has 3 channels, but its mean has 2 values"),
        ("--mean y=1", 2, "no input has that name"),
        *((f"--pad-to {text}", 2, "--pad-to takes") for text in ("0", "-8", "2.5", "65537")),
        ("--argmax=x", 2, "no output has that name"),
        ("--argmax", 2, "two or more channels"),
    ],
)
def test_wrong_options(command, options, status, words):
    command.run(convolutions(2, (3, 1)), normal(1, 3, 4, 4), *options.split()).assert_refused(status, words)


def test_training_refuses_them(command):
    command.plan(unet(2, 3, 2), normal(1, 3, 4, 4), "--train", "--scale", 2).assert_refused(2, "not for training")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"layout": "NHWC"}, "not 'NHWC'"),
        ({"layout": {"gain": "channels-last"}}, "which input 'gain' lacks"),
        ({"scale": "a"}, "scale is a number"),
        ({"mean": []}, "mean is a number"),
        ({"mean": np.ones((2, 2))}, "mean is a number"),
        ({"std": 0}, "std cannot be 0"),
        ({"std": {"scores": 1}}, "no input 'scores'"),
        ({"pad_to": 0}, "positive whole number"),
        ({"pad_to": True}, "positive whole number"),
        ({"pad_to": {"gain": 2}}, "which input 'gain' lacks"),
        ({"argmax": 1}, "True or a list"),
        ({"argmax": "map"}, "which output 'map' lacks"),
    ],
)
def test_wrong_keywords(keywords, words):
    with pytest.raises(UsageError, match=words):
        Session(several(), **keywords)


def test_what_only_shows_in_the_model_or_the_run():
    codes = make_model([make_node("Identity", ["x"], ["y"])], {"x": pixels(1, 1, 2, 2)}, ["y"])
    with pytest.raises(UsageError, match="need a floating-point type"):
        Session(codes, scale=2)
    with pytest.raises(DataError, match="argmax needs two or more channels"):
        run(codes, pixels(2, 2), argmax="y")
