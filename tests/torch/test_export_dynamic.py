"""`export` with `dynamic_shapes`: the file is right at every size that it accepts, and says why it refuses another."""

import onnx
import pytest
import torch
import torch.nn.functional as F
from exported import Function, noise, run_in_onnx_runtime
from torch import nn
from torch.export import Dim

from lowtide import DataError, Session, UsageError
from lowtide.torch import CaptureError, export

FREE = {0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
SIZES = [(1, 3, 16, 16), (3, 3, 17, 23), (2, 3, 30, 9), (1, 3, 8, 11)]


def run(path, *inputs):
    with Session(path, threads=1) as session:
        feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
        return [torch.from_numpy(y) for y in session.run(None, feed)]


def assert_right(module, path, *inputs):
    with torch.no_grad():
        expected = module(*inputs)
    expected = list(expected) if isinstance(expected, tuple) else [expected]
    torch.testing.assert_close(run(path, *inputs), expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(run_in_onnx_runtime(path, inputs), expected, rtol=1e-4, atol=1e-4)


def exported(module, folder, example=(2, 3, 16, 16), axes=FREE):
    export(module.eval(), torch.empty(example), folder / "m.onnx", input_names=["x"], dynamic_shapes=(axes,))
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    return folder / "m.onnx"


def layers(conv, norm, up, x):
    return up(F.max_pool2d(norm(conv(x)).relu(), 3, 2, 1)), F.group_norm(x, 1) + F.instance_norm(x)


def pools(x):
    rounded_up = F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)
    adaptive = F.adaptive_avg_pool2d(x, (7, 3)), F.adaptive_max_pool2d(x, (2, 5)), F.adaptive_avg_pool2d(x, 1)
    return *rounded_up, *adaptive, F.max_pool1d(x.flatten(2), 2)


def resizing(x):
    small = x[:, :, ::2, ::3]
    to_size = (F.interpolate(small, x.shape[2:], mode=mode) for mode in ("nearest", "nearest-exact", "bilinear"))
    by_factor = (F.interpolate(x, scale_factor=factor) for factor in (2, 3, 1.5))
    return *to_size, *by_factor, F.interpolate(x, scale_factor=0.5, mode="bilinear")


def pad_and_crop(conv, x):
    height, width = x.shape[2:]
    return conv(F.pad(x, (0, -width % 8, 0, -height % 8), mode="reflect"))[:, :, :height, :width]


def sizes_as_numbers(x):
    height, width = x.shape[2:]
    grid = torch.arange(width) + (torch.arange(1, height + 1) < height // 2)[:, None]
    return x / height**0.5 + grid, x.var((2, 3)) / x[0].numel(), x.new_full((width,), height / width)


def moves(x):
    return x.roll((2, -1), (2, 3)), x.transpose(2, 3).reshape(x.size(0), -1), x.chunk(2, 2)[1], F.unfold(x, 3)


def writes(x):
    y = x.new_zeros(x.shape[0], 3, x.shape[2] + 2, x.shape[3])
    y[:, :, 1:-1] = x
    y[:, 0] = 1
    y[:, 1:].sigmoid_()
    y[..., ::2] *= 2
    return y


def attention(layer, x):
    tokens = x.flatten(2).mT
    return layer(tokens), F.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True)


CASES = {
    "layers": lambda: Function(layers, nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 2, 4, 2, 1)),
    "pools": lambda: Function(pools),
    "resizing": lambda: Function(resizing),
    "pad and crop": lambda: Function(pad_and_crop, nn.Conv2d(3, 3, 3, padding=1)),
    "sizes as numbers": lambda: Function(sizes_as_numbers),
    "moves": lambda: Function(moves),
    "writes": lambda: Function(writes),
    "attention": lambda: Function(attention, nn.TransformerEncoderLayer(3, 1, 8, batch_first=True)),
}


@pytest.mark.parametrize(("name", "batch"), [*((name, 2) for name in CASES), ("layers", 1), ("writes", 1)])
def test_one_file_is_right_at_every_size(name, batch, tmp_path):
    module = CASES[name]()
    path = exported(module, tmp_path, (batch, 3, 16, 16))
    for size in SIZES:
        assert_right(module, path, noise(*size))


def test_a_single_pixel_is_no_special_case(tmp_path):
    module = Function(lambda conv, x: conv(x).flatten(2) + x.mean((2, 3))[..., None], nn.Conv2d(3, 3, 3, padding=1))
    assert_right(module, exported(module, tmp_path), noise(1, 3, 1, 1))


def test_no_size_is_too_large(tmp_path):
    """PyTorch chooses a convolution's kernel by whether its tensors have 2^31 elements."""
    path = exported(nn.Conv2d(3, 4, 3), tmp_path)
    assert Session(path, budget="64M").plan({"x": (1, 3, 40_000, 40_000)}).planned_bytes <= 64 * 2**20


@pytest.mark.parametrize(
    ("function", "good", "bad", "condition"),
    [
        (lambda x: x * 2 if x.shape[2] > 10 else x, (2, 3, 11, 5), (2, 3, 10, 5), r"x.shape\[2\] > 10"),
        (lambda x: F.max_pool2d(x, 2) * (2 if x.shape[3] % 2 else 3), (2, 3, 5, 4), (2, 3, 4, 5), "% 2"),
        (lambda x: -x if x.shape[0] == 1 else x * 1, (3, 3, 4, 4), (1, 3, 4, 4), r"x.shape\[0\] != 1"),
        (lambda x: x * 1 if x.shape[2] == x.shape[3] else -x, (2, 3, 5, 5), (2, 3, 5, 6), "=="),
        (lambda x: x[:, :, :12] / x[:, :, :12].shape[2], (1, 3, 12, 2), (1, 3, 11, 2), ">= 12"),
    ],
)
def test_the_other_side_of_a_branch_is_refused(function, good, bad, condition, tmp_path):
    path = exported(Function(function), tmp_path)
    assert_right(Function(function), path, noise(*good))
    with pytest.raises(
        DataError, match=rf"needs .*{condition}.* \(test_export_dynamic.py:{function.__code__.co_firstlineno}"
    ):
        run(path, noise(*bad))
    with pytest.raises(Exception, match="this export needs"):
        run_in_onnx_runtime(path, [noise(*bad)])


@pytest.mark.parametrize("function", [lambda x: x / int(x.shape[2]), lambda x: F.avg_pool2d(x, (x.shape[2], 1))])
def test_an_axis_that_the_module_fixes(function, tmp_path):
    cause = rf"(?s)x.shape\[2\] is to be dynamic.* at 16.*test_export_dynamic.py:{function.__code__.co_firstlineno}"
    with pytest.raises(CaptureError, match=cause):
        exported(Function(function), tmp_path)
    with pytest.warns(RuntimeWarning, match=cause):
        path = exported(Function(function), tmp_path, axes={2: Dim.AUTO, 3: Dim.AUTO})
    assert Session(path).get_inputs()[0].shape == [2, 3, 16, "x_3"]
    assert_right(Function(function), path, noise(2, 3, 16, 5))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.split(5, 2)[1], "split is only supported here if its sizes are fixed"),
        (lambda x: F.avg_pool2d(x, 2, 2, 1, ceil_mode=True), "ceil_mode"),
        (lambda x: F.interpolate(x, scale_factor=0.7, mode="bilinear"), "give size="),
        (lambda x: x[x > 0], "depends on a tensor's contents"),
    ],
)
def test_what_cannot_be_dynamic_is_refused(function, cause, tmp_path):
    with pytest.raises(CaptureError, match=cause):
        exported(Function(function), tmp_path, axes={2: Dim.AUTO, 3: Dim.AUTO})


class Pair(nn.Module):
    def forward(self, image, extras, gain=1):
        return image * gain, extras["mask"].sum(0)


def test_named_dims_have_their_limits_and_relations(tmp_path):
    rows, path = Dim("rows", min=2, max=9), tmp_path / "m.onnx"
    shapes = {"image": (2 * rows + 1, None), "extras": {"mask": {0: rows, -1: Dim("columns")}}, "gain": None}
    export(Pair(), (noise(7, 2),), path, kwargs={"gain": 3, "extras": {"mask": noise(3, 4)}}, dynamic_shapes=shapes)
    session = Session(path)
    assert [port.shape for port in session.get_inputs()] == [["2*rows + 1", 2], ["rows", "columns"]]
    assert [port.shape for port in session.get_outputs()] == [["2*rows + 1", 2], ["columns"]]
    torch.testing.assert_close(run(path, noise(19, 2), noise(9, 1)), [3 * noise(19, 2), noise(9, 1).sum(0)])
    for image, mask in ((21, 10), (3, 1), (8, 3), (9, 3)):
        with pytest.raises(DataError, match="this export needs"):
            run(path, noise(image, 2), noise(mask, 4))


def test_star_args_may_be_nested_as_for_torch_export(tmp_path):
    export(Function(torch.neg), noise(2, 3), tmp_path / "m.onnx", dynamic_shapes=(((Dim("rows"), None),),))
    assert Session(tmp_path / "m.onnx").get_inputs()[0].shape == ["rows", 3]


def test_shapes_collection_and_strided_examples(tmp_path):
    image, mask, shapes = noise(7, 4)[:, :2], noise(4, 3).T, torch.export.ShapesCollection()
    shapes[image] = shapes[mask] = {0: Dim.DYNAMIC}
    export(Pair(), (image, {"mask": mask}), tmp_path / "m.onnx", dynamic_shapes=shapes)
    found = run(tmp_path / "m.onnx", noise(5, 2), noise(6, 4))
    torch.testing.assert_close(found, [noise(5, 2), noise(6, 4).sum(0)])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (({0: Dim.AUTO},), "an entry for each of"),
        ({"picture": {0: Dim.AUTO}}, "an entry for each of"),
        ({"image": {2: Dim.AUTO}}, "2 axes"),
        ({"image": {0: "rows"}}, "needs a Dim"),
        ({"image": {0: 5}}, "example's size is 7"),
        ({"image": {0: Dim("rows", max=6)}}, "does not fit its Dim"),
        ({"gain": Dim.DYNAMIC}, "no tensor"),
    ],
)
def test_wrong_dynamic_shapes(shapes, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        export(Pair(), (noise(7, 2), {"mask": noise(3, 4)}, 2), tmp_path / "m.onnx", dynamic_shapes=shapes)


def test_an_axis_that_a_pool_or_an_interpolation_leaves_alone_can_be_streamed(tmp_path):
    module = Function(lambda x: F.interpolate(F.adaptive_avg_pool2d(x, (None, 3)), (x.shape[2], 7)))
    path, x = exported(module, tmp_path, axes={2: Dim.DYNAMIC}), noise(2, 3, 5, 16)
    with Session(path, threads=1).stream({"x": x.shape}, 2) as stream:
        torch.testing.assert_close(torch.from_numpy(stream.push({"x": x.numpy()})[0]), module(x))
