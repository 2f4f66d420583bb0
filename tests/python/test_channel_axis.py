"""The channel axis comes from the graph, or from the caller, and never from a doubtful shape."""

import io
import pickle

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from PIL import Image
from runner import Runner, make_model
from small_models import assert_near, normal, one_node
from torch import nn

from lowtide import DataError, Session, UsageError

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning", "ignore:ONNX export"
)


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def exported(net, x, dynamic=()):
    file, axes = io.BytesIO(), {"x": {axis: f"size{axis}" for axis in dynamic}}
    torch.onnx.export(net.eval(), (x,), file, input_names=["x"], output_names=["y"], dynamic_axes=axes, dynamo=False)
    return file.getvalue()


def conv(inputs=6, outputs=6):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def first(x):
    return x.permute(0, x.ndim - 1, *range(1, x.ndim - 1))


def last(x):
    return x.permute(0, *range(2, x.ndim), 1)


def run(model, x, **keywords):
    return Session(model, threads=1, **keywords).run(None, {"x": x})[0]


CUBE = (6, 6, 6, 6)
# A network, its input's shape, and the channel axes of the input and the output. No size gives an axis away.
NETWORKS = {
    "channels last": (Net(lambda x, c: last(c(first(x))), conv()), CUBE, 3, 3),
    "last to first": (Net(lambda x, c: c(first(x / 2)).relu(), conv()), CUBE, 3, 1),
    "first to last": (Net(lambda x, c: last(c(x)).sigmoid(), conv()), CUBE, 1, 3),
    "three signals": (nn.Conv1d(6, 6, 3, padding=1), (3, 6, 6), 1, 1),
    "three samples": (nn.Conv1d(6, 6, 3, padding=1), (6, 6, 3), 1, 1),
    "signals last": (Net(lambda x, c: last(c(first(x))), nn.Conv1d(6, 6, 1)), (6, 6, 6), 2, 2),
    "no batch": (Net(lambda x, c: c(x[None])[0], conv()), (6, 6, 6), 0, 0),
    "no batch, last": (Net(lambda x, c: last(c(first(x[None])))[0], conv()), (6, 6, 6), 2, 2),
    "frames": (Net(lambda x, c: c(x.flatten(0, 1)).reshape(x.shape), conv()), (6, *CUBE), 2, 2),
    "pool": (Net(lambda x: last(nn.functional.max_pool2d(first(x), 2))), CUBE, 3, 3),
    "batch norm": (Net(lambda x, n: last(n(first(x))), nn.BatchNorm2d(6)), CUBE, 3, 3),
    "instance norm": (Net(lambda x, n: last(n(first(x))), nn.InstanceNorm2d(6)), CUBE, 3, 3),
    "group norm": (Net(lambda x, n: last(n(first(x))), nn.GroupNorm(2, 6)), CUBE, 3, 3),
    "one group": (Net(lambda x, n, c: n(c(n(x))), nn.GroupNorm(1, 6), conv()), CUBE, 1, 1),
    "layer norm": (nn.LayerNorm(6), CUBE, 3, 3),
    "linear": (nn.Linear(6, 6), CUBE, 3, 3),
    "linear between": (Net(lambda x, c, d: x + first(d(last(c(x)))), conv(), nn.Linear(6, 6)), CUBE, 1, 1),
    "softmax first": (nn.Softmax(1), CUBE, 1, 1),
    "softmax last": (nn.Softmax(-1), CUBE, 3, 3),
    "heat maps": (Net(lambda x, c: c(x).flatten(2).softmax(-1).reshape(x.shape), conv()), CUBE, 1, 1),
    "tokens": (Net(lambda x, c: c(x).flatten(2).transpose(1, 2), conv()), CUBE, 1, 2),
    "words": (Net(lambda x, c: c(x).mean(2).permute(2, 0, 1), conv()), CUBE, 1, 2),
    "anchors": (Net(lambda x, c: c(x).reshape(6, 2, 3, 6, 6).movedim(2, -1).softmax(-1), conv()), CUBE, 1, 4),
    "flipped and sliced": (Net(lambda x, c: c(first(x.flip(3)[:, 1:])), conv()), CUBE, 3, 1),
    "shuffled by hand": (
        Net(lambda x, c: c(x).reshape(6, 6, 2, 2, 6, 6).permute(0, 4, 2, 5, 3, 1).reshape(6, 12, 12, 6), conv(6, 24)),
        CUBE,
        1,
        3,
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_graph_shows_the_axis(name):
    net, shape, input_axis, output_axis = NETWORKS[name]
    x, mean = normal(*shape), np.arange(6, dtype=np.float32)
    model = exported(net, torch.from_numpy(x))
    shifted = np.moveaxis(np.moveaxis(x, input_axis, -1) - mean, -1, input_axis)
    scores = run(model, shifted)
    assert_near(scores, net(torch.from_numpy(shifted)).detach().numpy())
    session = Session(model, threads=1, mean=mean, argmax=True)
    (labels,) = session.run(None, {"x": x})
    assert_near(
        np.take_along_axis(scores, np.expand_dims(labels, output_axis), output_axis),
        scores.max(output_axis, keepdims=True),
    )
    moved = run(model, np.moveaxis(shifted, input_axis, -1), layout={"x": "channels-last", "y": "channels-last"})
    assert_near(moved, np.moveaxis(scores, output_axis, -1))


@pytest.mark.parametrize("dynamic", [(1, 2), (0, 1, 2, 3)])
def test_padding_finds_the_spatial_axes(dynamic):
    """With dynamic channels the convolution cannot be lowered before a run."""
    net, x = Net(lambda x, c: c(first(x)).movedim(1, 2), nn.Conv2d(13, 5, 1)), normal(2, 7, 9, 13)
    model, expected = exported(net, torch.from_numpy(x), dynamic), net(torch.from_numpy(x)).detach().numpy()
    assert_near(run(model, x, pad_to=4), expected)
    np.testing.assert_array_equal(run(model, x, argmax=True), expected.argmax(2))


def test_layers_inside_a_function():
    inner = Net(lambda x, c: last(c(first(x))), conv())
    file, x = io.BytesIO(), normal(*CUBE)
    keywords = {"input_names": ["x"], "export_modules_as_functions": {nn.Conv2d}, "opset_version": 17, "dynamo": False}
    torch.onnx.export(inner, (torch.from_numpy(x),), file, **keywords)
    np.testing.assert_array_equal(run(file.getvalue(), x, argmax=True), run(file.getvalue(), x).argmax(3))


def test_a_mask_is_no_image_of_its_own():
    nodes = [
        make_node("MaxPool", ["x"], ["y"], kernel_shape=[1, 1]),
        make_node("ReduceMax", ["y"], ["best"], axes=[1], keepdims=0),
    ]
    x = normal(*CUBE)
    labels, best = Session(make_model(nodes, {"x": x}, ["y", "best"], opset=13), argmax=True).run(None, {"x": x})
    np.testing.assert_array_equal(labels, x.argmax(1))
    assert_near(best, x.max(1))


# ---- Where the graph does not say ----


@pytest.mark.parametrize(
    ("declared", "axis"),
    [
        ([1, 3, 5, 7], 1),
        ([1, 5, 7, 3], 3),
        ([1, 21, None, None], 1),
        ([1, None, None, 21], 3),
        ([1, 9, 5, 5], 1),
        ([3, 5, 7], 0),
    ],
)
def test_a_shape_with_one_sensible_reading(declared, axis):
    x = normal(*[size or 6 for size in declared])
    np.testing.assert_array_equal(run(one_node("Neg", declared), x, argmax=True), x.argmin(axis))


DOUBTFUL = [[1, 8, 8, 13], [1, 5, 6, 7], [1, 6, 6, 6], [1, 3, 3, 3], [3, 4, 100], [None] * 4, None]


@pytest.mark.parametrize("declared", DOUBTFUL)
def test_a_doubtful_shape_needs_the_option(declared):
    model, x = one_node("Neg", declared), normal(*[size or 5 for size in declared or [None] * 4])
    assert_near(run(model, x, scale=2), -2 * x)
    for keywords in {"argmax": True}, {"mean": np.ones(x.shape[1])}, {"pad_to": 2}:
        with pytest.raises(DataError, match=r"channel axis of \w+put '[xy]'.*--channel-axis"):
            run(model, x, **keywords)
    for axis in 1, -1:
        for given in axis, {"x": axis}, {"y": axis}:
            np.testing.assert_array_equal(run(model, x, argmax=True, channel_axis=given), x.argmin(axis))


@pytest.mark.parametrize(
    "net",
    [Net(lambda x, c: c(x).reshape(6, 2, 3, 6, 6), conv()), Net(lambda x, c, d: d(c(x)), conv(), nn.Linear(6, 6))],
)
def test_a_graph_with_two_readings(net):
    model, x = exported(net, torch.zeros(CUBE)), normal(*CUBE)
    with pytest.raises(DataError, match="--channel-axis"):
        run(model, x, argmax=True)
    np.testing.assert_array_equal(run(model, x, argmax=True, channel_axis=2), run(model, x).argmax(2))


def test_a_model_that_treats_all_axes_alike_takes_any_layout():
    x = normal(1, 5, 6, 7)
    np.testing.assert_array_equal(run(one_node("Neg", [None] * 4), x, layout="channels-last", argmax=True), x.argmin(3))
    with pytest.raises(DataError, match="--channel-axis"):
        run(one_node("Transpose", [None] * 4), x, layout="channels-last")


def test_the_caller_overrules_the_graph():
    model, x = one_node("MaxPool", CUBE, kernel_shape=[1, 1]), normal(*CUBE)
    for given in 3, {"y": -1}:
        session = pickle.loads(pickle.dumps(Session(model, argmax=True, channel_axis=given)))
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x.argmax(3))


@pytest.mark.parametrize(
    ("given", "words"),
    [(4, "has an axis 4"), ({"x": -5}, "'x' has no axis -5"), ({"z": 1}, "'z'"), ("1", "number of an axis")],
)
def test_wrong_axes(given, words):
    model = one_node("Neg", CUBE)
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    with pytest.raises(UsageError, match=words):
        Session(model, channel_axis=given)


def test_the_command(tmp_path):
    command, model, x = Runner(tmp_path), one_node("Neg", [1, 8, 8, 13]), normal(1, 8, 8, 13)
    for option in "--argmax", "--layout=channels-first", "--output-format=png":
        command.run(model, x, option).assert_refused(3, ".onnx", "--channel-axis")
    for word in "3", "-1", "y=3", "x=-1":
        assert np.array_equal(command.run(model, x, "--argmax", "--channel-axis", word).outputs["y"], x.argmin(3))
    for word in "last", "9", "z=1":
        command.run(model, x, "--channel-axis", word).assert_refused(2, "--channel-axis")


@pytest.mark.parametrize(
    ("shape", "order"), [((1, 4, 4, 4), [0, 3, 1, 2]), ((1, 4, 4, 4), [0, 1, 2, 3]), ((4, 4, 4), [0, 1, 2, 3])]
)
def test_images_go_by_the_graph(tmp_path, shape, order):
    nodes = [
        make_node("Reshape", ["x", "batched"], ["all"]),
        make_node("Transpose", ["all"], ["first"], perm=order),
        make_node("Conv", ["first", "reversing"], ["reversed"]),
        make_node("Transpose", ["reversed"], ["back"], perm=np.argsort(order)),
        make_node("Reshape", ["back", "shape"], ["y"]),
    ]
    weights = {"batched": [1, 4, 4, 4], "shape": shape, "reversing": np.eye(4, dtype=np.float32)[::-1, :, None, None]}
    pixels = np.arange(64, dtype=np.uint8).reshape(4, 4, 4)
    Image.fromarray(pixels).save(tmp_path / "x.png")
    model = make_model(nodes, {"x": shape}, ["y"], weights)
    result = Runner(tmp_path).run(model, tmp_path / "x.png", "--output-format", "png")
    assert np.array_equal(Image.open(result.report["outputs"][0]["path"]), pixels[..., ::-1])
