"""`resize` and `crop` give torchvision's values."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from runner import Runner, make_model
from torchvision import tv_tensors
from torchvision.transforms import v2

from lowtide import DataError, Session, UsageError


def identity(shape):
    return make_model([make_node("Identity", ["x"], ["y"])], {"x": shape}, ["y"])


def pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def framed(x, resize, crop):
    x = v2.Resize(resize)(x) if resize else x
    return v2.CenterCrop(crop)(x) if crop else x


@pytest.mark.parametrize("size", [(37, 53), (90, 21), (16, 16), (1, 7), (200, 333)])
@pytest.mark.parametrize(
    ("resize", "crop"), [(16, None), (32, 27), ((9, 60), None), (None, (18, 20)), (None, 40), (2, (4, 3)), (21, 20)]
)
def test_as_torchvision(size, resize, crop):
    x = pixels(2, 3, *size)
    session = Session(identity(["n", 3, "h", "w"]), resize=resize, crop=crop, scale=1 / 255, mean=0.5, threads=1)
    expected = framed(x.double() / 255, resize, crop) - 0.5
    np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], expected, atol=1e-5)


def test_a_video_with_its_channels_last_fits_a_fixed_size(tmp_path):
    x = pixels(1, 3, 4, 30, 45)
    options = "--layout", "x=channels-last", "--channel-axis", 1, "--resize", 14, "--crop", "11x12", "--pad-to", 4
    run = Runner(tmp_path).run
    y = run(identity([1, 3, 4, 12, 12]), x.movedim(1, -1).numpy(), *options, "--budget", "min").outputs["y"]
    np.testing.assert_allclose(y, framed(x.double(), 14, (11, 12)), atol=1e-3)
    run(identity([1, 3, 4, 9, 9]), x.movedim(1, -1).numpy(), *options).assert_refused(3, "1x4x11x12x3 once it is")


def test_bytes_are_rounded_and_labels_are_not_blended():
    x, mask = pixels(1, 3, 30, 45), pixels(1, 30, 45).long()
    nodes = [make_node("Identity", ["x"], ["y"]), make_node("Identity", ["mask"], ["labels"])]
    model = make_model(nodes, {"x": np.zeros((1, 3, 8, 8), "u1"), "mask": np.zeros((1, 8, 8), "i8")}, ["y", "labels"])
    y, labels = Session(model, resize=11, crop=8).run(None, {"x": x.numpy(), "mask": mask.numpy()})
    np.testing.assert_allclose(y, framed(x.double(), 11, 8), atol=0.501)
    assert np.array_equal(labels, framed(tv_tensors.Mask(mask), 11, 8))


def test_refusals():
    for wrong in 0, (1, 2, 3), 2.5, True, "8":
        with pytest.raises(UsageError, match="resize is a positive"):
            Session(identity([1, 3, "h", "w"]), resize=wrong)
    with pytest.raises(UsageError, match="two spatial axes"):
        Session(identity([1, 9]), crop=4)
    with pytest.raises(UsageError, match="windows cannot be combined"):
        Session(identity([1, 3, "h", "w"]), resize=8, window=(4, 4)).plan({"x": (1, 3, 9, 9)})
    with pytest.raises(DataError, match="axis of a stream"):
        Session(identity([1, 3, "h", "w"]), resize=4).stream({"x": (1, 3, 8, 8)}, axis=2)
