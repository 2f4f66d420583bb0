"""Session.run(region=...): a box of the outputs has the whole run's values, and reads only its field."""

import numpy as np
import pytest
from sampling import case_count
from single_node import assert_close
from timed_networks import END, Net, random_network

import lowtide


class Watched:
    """An array that notes which of its elements are read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.read = array, array.shape, array.dtype, np.zeros(array.shape, bool)

    def __getitem__(self, box):
        self.read[box] = True
        return self.array[box]


def random_box(rng, shape):
    """Boxes at the ends are the likeliest to go wrong, and so are small ones."""

    def span(size):
        length = min(rng.choice([1, 2, 7, size]), size)
        start = rng.choice([0, size - length, rng.integers(size - length + 1)])
        return slice(int(start), int(start + length))

    return tuple(map(span, shape))


def check_boxes(session, x, rng, boxes=4):
    names = [each.name for each in session.get_outputs()]
    whole = dict(zip(names, session.run(None, {"x": x}), strict=True))
    for _ in range(boxes):
        region = {name: random_box(rng, y.shape) for name, y in whole.items()}
        field = session.trace(None, {"x": x.shape}, region=region).fields["x"]
        spoiled = np.full_like(x, np.nan)
        spoiled[field] = x[field]
        for name, got in zip(names, session.run(None, {"x": spoiled}, region=region), strict=True):
            scale = np.abs(whole[name][np.isfinite(whole[name])]).max(initial=1)
            np.testing.assert_allclose(got, whole[name][region[name]], rtol=0, atol=1e-4 * scale, strict=True)


@pytest.mark.parametrize("seed", range(case_count(100)))
def test_random_networks(seed):
    net, model = random_network(seed)
    check_boxes(lowtide.Session(model, threads=1, budget=net.pick(None, "min")), net.noise(2, 3, 201), net.rng)


def picture_network(net):
    """A strided U-Net for [batch, 3, height, width]."""
    down = net.op("Conv", "x", net.noise(6, 1, 3, 5), strides=[2, 2], pads=[1, 2, 1, 2], group=3)
    up = net.op("ConvTranspose", net.op("Relu", down), net.noise(6, 4, 4, 4), strides=[2, 2], pads=[1] * 4)
    shuffled = net.op("DepthToSpace", net.op("Conv", down, net.noise(8, 6, 1, 1)), blocksize=2)
    return net.op("Softmax", net.op("Concat", up, "x", shuffled, axis=1), axis=1)


LAYERS = {
    "U-Net": picture_network,
    "norm": lambda net: net.op("InstanceNormalization", "x", net.noise(3), net.noise(3)),
    "flip": lambda net: net.op("Add", "x", net.op("Slice", "x", [-1], [-END], [3], [-1])),
    "wrap": lambda net: net.op("Pad", "x", [0, 0, 3, 50, 0, 0, 2, 1], mode="wrap"),
    "far mirror": lambda net: net.op("Pad", "x", [0, 0, 60, 0, 0, 0, 0, 70], mode="reflect"),
    "wide padding": lambda net: net.op("Conv", "x", net.noise(2, 3, 2, 2), net.noise(2), pads=[9] * 4),
    "corners": lambda net: net.op(
        "Resize", "x", "", "", [2, 3, 31, 50], mode="cubic", coordinate_transformation_mode="align_corners"
    ),
    "antialias": lambda net: net.op("Resize", "x", "", "", [2, 3, 7, 9], mode="linear", antialias=1),
    "rows": lambda net: net.op("MatMul", "x", net.noise(2, 1, 40, 37)),
    "columns": lambda net: net.op("MatMul", net.noise(5, 24), "x"),
    "flat": lambda net: net.op("Reshape", net.op("Flatten", "x", axis=2), [4, 9, 160]),
    "backwards": lambda net: net.op("CumSum", "x", np.int64(2), reverse=1),
    "best": lambda net: net.op("GatherElements", "x", net.op("ArgMax", "x", axis=1), axis=1),
    "sampled": lambda net: net.op("GridSample", "x", net.noise(2, 5, 6, 2, scale=0.5)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    net = Net()
    model = net.model(LAYERS[name](net), inputs={"x": [2, 3, 24, 40]})
    check_boxes(lowtide.Session(model, threads=1), net.noise(2, 3, 24, 40), net.rng, boxes=12)


def pictures(**options):
    net = Net()
    return net, lowtide.Session(net.model(picture_network(net), inputs={"x": [1, 3, "h", "w"]}), threads=1, **options)


def test_a_box_of_a_huge_picture_costs_what_it_does_in_a_small_one():
    _, session = pictures()
    box = np.s_[..., 100:164, 200:264]
    small, huge = (pictures()[1].plan({"x": (1, 3, side, side)}, region=box) for side in (300, 100_000))
    assert (huge.planned_bytes, huge.estimated_seconds) == (small.planned_bytes, small.estimated_seconds)
    trace = session.trace(None, {"x": (1, 3, 100_000, 100_000)}, region=box)
    assert trace.fields == {"x": np.s_[0:1, 0:3, 97:166, 196:267]}
    assert (list(trace.shapes.values()), trace.barrier) == ([(1, 9, 64, 64)], None)


def test_a_store_is_read_only_within_the_field():
    net, session = pictures()
    source, box = Watched(net.noise(1, 3, 400, 600)), np.s_[:, 2:5, 301:330, -40:]
    (got,) = session.run(None, {"x": source}, region=box)
    assert_close(got, session.run(None, {"x": source.array})[0][box], 1e-5)
    source.read[session.trace(None, {"x": source.shape}, region=box).fields["x"]] = False
    assert source.read.sum() == 1  # the element that shows the store's type


def test_files_processing_and_a_card(tmp_path, emulated_card):
    net, session = pictures(layout="channels-last", argmax=True, pad_to=2, device="cuda")
    x, box = net.noise(13, 15, 3), np.s_[:, 9:, 3:5]
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    name = session.get_outputs()[0].name
    session.run(None, {"x": tmp_path / "x.npy"}, out={name: tmp_path / "y.npy"}, region=box)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), session.run(None, {"x": x})[0][box], strict=True)


def test_an_output_that_is_not_asked_for_costs_nothing():
    net = Net()
    near, far = net.conv("x"), net.op("InstanceNormalization", "x", net.noise(3), net.noise(3))
    session = lowtide.Session(net.model(near, far), threads=1)
    assert session.trace([near], {"x": (1, 3, 999)}, region=np.s_[..., 5:6]).fields["x"][2] == slice(5, 8)
    assert session.trace([far], {"x": (1, 3, 999)}, region=np.s_[..., 5:6]).barrier == far


def test_slices_are_numpys_and_do_not_outlast_their_run():
    net, session = pictures()
    x = net.noise(1, 3, 10, 12)
    (whole,) = session.run(None, {"x": x})
    for box in (np.s_[:], np.s_[..., -3:99], np.s_[:, 1:2, ..., :5], np.s_[:, :, 7:2], ()):
        assert_close(session.run(None, {"x": x}, region=box)[0], whole[box], 1e-5)
    for box in (np.s_[0], np.s_[:, ::2], np.s_[:, :, :, :, :], np.s_[..., :1, ...], np.s_[:0.5], {"z": np.s_[:]}):
        with pytest.raises(lowtide.UsageError):
            session.run(None, {"x": x}, region=box)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], whole)


def test_sizes_that_depend_on_the_data_are_refused():
    net = Net()
    with pytest.raises(lowtide.DataError, match="depend on the data"):
        lowtide.Session(net.model(net.op("NonZero", "x"))).run(None, {"x": net.noise(1, 3, 4)}, region=np.s_[:1])
