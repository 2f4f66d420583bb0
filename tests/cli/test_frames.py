"""A Gather with evenly spaced indices streams, however the indices are written, and any other Gather stays right."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node
from runner import MIB, make_model


def grid(start, *axes):
    """Indices with a count and a step along each axis."""
    return start + sum(np.ix_(*(np.arange(count) * step for count, step in axes)))


def gather(x, indices, axis=1):
    return make_model([make_node("Gather", ["x", "at"], ["y"], axis=axis)], {"x": x}, ["y"], {"at": indices})


def signal(*shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    x.flat[[1000, 2000]] = np.nan, np.inf
    return x


def primitives(report):
    return {task["primitive"] for stage in report["stages"] for task in stage["tasks"]}


@pytest.mark.parametrize(
    "indices",
    [
        grid(0, (50, 192), (256, 1)),
        grid(7, (60, 160), (400, 1)),
        grid(3, (90, 100), (37, 1)),
        grid(0, (100, 100), (100, 1)),
        grid(1, (500, 1), (77, 1)),
        grid(5, (3, 2), (3000, 3)),
        grid(5, (900, 2), (11, 7)),
        grid(-9000, (40, 64), (1, 0), (129, 1)).astype(np.int32),
        grid(9999, (5000, -2)),
        grid(4, (9, 0)),
    ],
    ids=lambda indices: "x".join(map(str, indices.shape)),
)
def test_evenly_spaced_indices_become_copies(lowtide, indices):
    x = signal(2, 10000, 3)
    result = lowtide.run(gather(x, indices), x, "--budget", "min")
    np.testing.assert_array_equal(result.outputs["y"], x[:, indices])
    assert "gather" not in primitives(lowtide.plan(gather(x, indices), x).report)


def with_one_change(indices, place):
    indices.flat[place] += 1
    return indices


@pytest.mark.parametrize(
    "indices",
    [
        *(with_one_change(grid(0, (50, 192), (256, 1)), place) for place in (0, 1, 256, 5000, -1)),
        grid(-100, (50, 192), (256, 1)),
        grid(300, (50, 192), (256, -1)),
        grid(0, (50, 192), (25, 3)),
        grid(0, (5, 192), (6, 20), (7, 1)),
    ],
    ids=lambda indices: "x".join(map(str, indices.shape)),
)
def test_other_indices_are_followed(lowtide, indices):
    x = signal(2, 10000, 3)
    np.testing.assert_array_equal(lowtide.run(gather(x, indices), x).outputs["y"], x[:, indices])


@pytest.mark.parametrize("indices", [grid(0, (52, 192), (256, 1)), grid(-10001, (9, 1)), grid(0, (3, 2**61))])
def test_evenly_spaced_indices_are_checked(lowtide, indices):
    x = signal(2, 10000, 3)
    lowtide.run(gather(x, indices), x).assert_refused(3, "out of range")


def computed_frames(samples, hop=192, length=256):
    """The indices go through every kind of node that keeps them evenly spaced."""
    frames = (samples - length) // hop
    nodes = [
        make_node("Range", ["one", "end", "one"], ["count"]),
        make_node("Sub", ["count", "one"], ["from_zero"]),
        make_node("Mul", ["hop", "from_zero"], ["starts"]),
        make_node("Expand", ["starts", "shape"], ["wide"]),
        make_node("Transpose", ["wide"], ["tall"]),
        make_node("Slice", ["taps", "first", "last"], ["used"]),
        make_node("Cast", ["used"], ["offsets"], to=TensorProto.INT64),
        make_node("Add", ["tall", "offsets"], ["at"]),
        make_node("Gather", ["x", "at"], ["frames"]),
        make_node("ReduceMax", ["frames", "first"], ["y"], keepdims=0),
    ]
    weights = {"one": 1, "end": frames + 1, "hop": hop, "shape": [length, frames], "first": [1], "last": [length + 1]}
    model = make_model(nodes, {"x": [samples]}, ["y"], weights | {"taps": np.arange(300, dtype=np.int32)})
    return model, grid(1, (frames, hop), (length, 1))


def test_a_long_recording_is_framed_in_little_memory(lowtide):
    x, budget = signal(4_000_000), 8 * MIB
    model, indices = computed_frames(len(x))
    result = lowtide.run(model, x, "--budget", budget, "--threads", 2)
    result.assert_promise_kept(budget)
    np.testing.assert_array_equal(result.outputs["y"], x[indices].max(1))


def test_stored_indices_are_not_held(lowtide):
    x, budget, indices = signal(3_000_000), 8 * MIB, grid(0, (15000, 192), (256, 1))
    result = lowtide.run(gather(x, indices, axis=0), x, "--budget", budget, "--threads", 2)
    result.assert_promise_kept(budget)
    np.testing.assert_array_equal(result.outputs["y"], x[indices])
