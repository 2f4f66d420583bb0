"""Sliding windows, beside a naive average in double precision."""

import functools
import itertools
import math

import numpy as np
import pytest
from PIL import Image
from runner import MIB, Runner
from sampling import case_count
from single_node import assert_close
from systems import LARGER_PROGRAM
from timed_networks import Net

import lowtide


def averaged(predict, x, window, overlap):
    """The windows of MONAI's documentation: evenly spaced, with the last moved back, over a centred input."""
    sizes = x.shape[2:]
    pads = [((w - n) // 2, w - n - (w - n) // 2) if n < w else (0, 0) for n, w in zip(sizes, window, strict=True)]
    x = np.pad(x, [(0, 0), (0, 0), *pads])
    starts = [
        [*range(0, n - w, max(int(w * (1 - overlap)), 1)), n - w] for n, w in zip(x.shape[2:], window, strict=True)
    ]
    sums = total = None
    for corner in itertools.product(*starts):
        y = predict(x[(..., *(slice(at, at + w) for at, w in zip(corner, window, strict=True)))])
        axes = list(zip(window, y.shape[2:], strict=True))
        bells = [np.exp(-32 * ((((np.arange(m) + 0.5) * w // m) - (w - 1) / 2) / w) ** 2) for w, m in axes]
        weights = np.maximum(functools.reduce(np.multiply.outer, bells), 1e-3)
        if sums is None:
            total = np.zeros([n * m // w for n, (w, m) in zip(x.shape[2:], axes, strict=True)])
            sums = np.zeros(y.shape[:2] + total.shape)
        box = (..., *(slice(at * m // w, at * m // w + m) for at, (w, m) in zip(corner, axes, strict=True)))
        sums[box] += y * weights
        total[box] += weights
    kept = (slice(pad[0] * m // w, (pad[0] + n) * m // w) for pad, n, (w, m) in zip(pads, sizes, axes, strict=True))
    return (sums / total)[(..., *kept)].astype(np.float32)


def patch_network(net, rank, classes, scale=1):
    """It normalises, so that its result depends on the window."""
    y = net.op("Conv", "x", net.noise(classes, 2, *[3] * rank), pads=[1] * 2 * rank)
    y = net.op("InstanceNormalization", y, net.noise(classes), net.noise(classes))
    return net.op("Resize", y, "", np.float32([1, 1, *[scale] * rank]))


def model_of(net, rank, *outputs):
    return net.model(*outputs, inputs={"x": ["n", 2, *"dhw"[:rank]]})


def reference(model, x, window, overlap, index=0):
    plain = lowtide.Session(model, threads=1)
    return averaged(lambda part: plain.run(None, {"x": part})[index], x, window, overlap)


@pytest.mark.parametrize("order", "CF")
def test_a_model_for_one_sample_takes_a_batch_in_turn(order):
    net = Net()
    model = net.model(patch_network(net, 2, 3), inputs={"x": [1, 2, 8, 8]})
    x = np.asarray(net.noise(3, 2, 19, 6), order=order)
    want = np.concatenate([reference(model, sample[None], (8, 8), 0.5) for sample in x])
    session = lowtide.Session(model, window=8, threads=1)
    assert_close(session.run(None, {"x": x})[0], want, 1e-5)
    box = np.s_[1:, 1:, 12:]
    assert_close(session.run(None, {"x": x}, region=box)[0], want[box], 1e-5)
    assert session.trace(None, {"x": x}, region=box).fields["x"][0] == slice(1, 3)
    (labels,) = lowtide.Session(model, window=8, threads=1, argmax=True).run(None, {"x": x})
    np.testing.assert_array_equal(labels, want.argmax(1))


@pytest.mark.parametrize("seed", range(case_count(40)))
def test_random_volumes(seed):
    net = Net(seed)
    rank, scale, overlap = net.pick(1, 2, 2, 3), net.pick(1, 1, 2, 0.5), net.pick(0, 0.25, 0.5, 0.75)
    unit = 1 if scale >= 1 else 4
    window = [8 * net.pick(1, 2) if scale < 1 else net.pick(4, 7, 8) for _ in range(rank)]
    sizes = [unit * int(net.rng.integers(1, (40 if rank < 3 else 14) // unit + 1)) for _ in range(rank)]
    model, x = (
        model_of(net, rank, patch_network(net, rank, net.pick(2, 5), scale)),
        net.noise(net.pick(1, 2), 2, *sizes),
    )
    want, last = reference(model, x, window, overlap), net.pick(False, True)
    options = {"window": window, "overlap": overlap, "threads": 1, "budget": net.pick(None, "min")}
    session = lowtide.Session(model, layout="channels-last" if last else None, **options)
    feed, laid = {"x": np.moveaxis(x, 1, -1) if last else x}, np.moveaxis(want, 1, -1) if last else want
    assert_close(session.run(None, feed)[0], laid, 1e-5)
    box = tuple(slice(*sorted(net.rng.choice(size + 1, 2, replace=False))) for size in laid.shape)
    np.testing.assert_allclose(session.run(None, feed, region=box)[0], laid[box], atol=1e-4, strict=True)
    (labels,) = lowtide.Session(model, argmax=True, **options).run(None, {"x": x})
    assert labels.dtype == np.uint8
    assert_close(np.take_along_axis(want, labels[:, None], 1)[:, 0], want.max(1), 1e-5)


def test_a_smaller_budget_runs_some_windows_twice_and_gives_the_same():
    net = Net()
    model, x = model_of(net, 2, patch_network(net, 2, 60)), net.noise(1, 2, 40, 700)
    ample = lowtide.Session(model, window=16, threads=1)
    roomy = ample.plan({"x": x})
    assert roomy.window_runs == 4 * 87
    tight = lowtide.Session(model, window=16, threads=1, budget=(roomy.min_bytes + roomy.planned_bytes) // 2)
    assert roomy.window_runs < tight.plan({"x": x}).window_runs < 1.1 * roomy.window_runs
    assert_close(tight.run(None, {"x": x})[0], ample.run(None, {"x": x})[0], 1e-5)
    with pytest.raises(lowtide.BudgetError):
        lowtide.Session(model, window=16, threads=1, budget=roomy.min_bytes - 1).run(None, {"x": x})


def test_the_padding_of_a_small_input_comes_after_its_normalisation():
    net = Net()
    model, x = net.model(patch_network(net, 2, 3), inputs={"x": [1, 2, 8, 8]}), net.noise(1, 2, 5, 19)
    (got,) = lowtide.Session(model, window=8, mean=3, threads=1).run(None, {"x": x[0]})
    assert_close(got, reference(model, x - 3, (8, 8), 0.5), 1e-5)


def test_several_inputs_and_outputs_on_a_card(emulated_card):
    net = Net()
    fine = net.op("Mul", net.op("Add", patch_network(net, 2, 2), "prior"), "gain")
    coarse = net.op("AveragePool", fine, kernel_shape=[2, 2], strides=[2, 2])
    mean = net.op("GlobalAveragePool", fine)
    model = net.model(fine, coarse, mean, inputs={"x": [1, 2, 8, 8], "prior": [1, 2, 8, 8], "gain": [1]})
    both, gain, plain = net.noise(1, 4, 14, 10), np.float32([3]), lowtide.Session(model, threads=1)
    feed = {"x": both[:, :2], "prior": both[:, 2:], "gain": gain}
    session = lowtide.Session(model, window=8, device="cuda")
    for name, got in zip((fine, coarse), session.run([fine, coarse], feed), strict=True):
        want = averaged(
            lambda v, y=name: plain.run([y], {"x": v[:, :2], "prior": v[:, 2:], "gain": gain})[0], both, (8, 8), 0.5
        )
        assert_close(got, want, 1e-4)
    with pytest.raises(lowtide.DataError, match=f"output '{mean}' cannot be put together"):
        session.run(None, feed)


def test_a_region_reads_only_the_windows_that_touch_it():
    net = Net()
    session = lowtide.Session(model_of(net, 2, patch_network(net, 2, 3)), window=16)
    arguments = {"input_feed": {"x": (1, 2, 1000, 1000)}, "region": np.s_[..., 100:104, 990:]}
    assert session.trace(None, **arguments).fields["x"] == np.s_[0:1, 0:2, 88:112, 976:1000]
    assert session.plan(**arguments).window_runs == 4


@pytest.mark.parametrize(
    ("layer", "options", "error", "words"),
    [
        ("Relu", {"window": (8, 8, 8)}, lowtide.DataError, "as many spatial axes"),
        ("Relu", {"window": (8, 0)}, lowtide.UsageError, "positive size"),
        ("Relu", {"window": 8, "overlap": 1}, lowtide.UsageError, "less than 1"),
        ("Relu", {"overlap": 0.5}, lowtide.UsageError, "needs a window"),
        ("IsNaN", {"window": 8}, lowtide.DataError, "it is bool"),
        ("NonZero", {"window": 8}, lowtide.DataError, "depend on the data"),
    ],
)
def test_refusals(layer, options, error, words):
    net = Net()
    model = model_of(net, 2, net.op(layer, patch_network(net, 2, 3)))
    with pytest.raises(error, match=words):
        lowtide.Session(model, **options).run(None, {"x": net.noise(1, 2, 9, 9)})


def test_the_command_keeps_its_promise_with_a_file_in_either_order(tmp_path):
    net, command = Net(), Runner(tmp_path)
    model, x = model_of(net, 3, patch_network(net, 3, 40)), net.noise(1, 2, 24, 60, 70)
    assert math.prod(x.shape[2:]) * 40 * 4 > 12 * MIB
    want = lowtide.Session(model, window=16, overlap=0.25, argmax=True).run(None, {"x": x})[0]
    budget = 8 * MIB + LARGER_PROGRAM
    for array in (x, np.asfortranarray(x)):
        result = command.run(model, array, "--window", "16x16x16", "--overlap", 0.25, "--argmax", "--budget", budget)
        result.assert_promise_kept(budget)
        assert (next(iter(result.outputs.values())) != want).mean() < 1e-4


@pytest.mark.parametrize("spills", [False, True])
def test_a_picture_goes_through_windows_to_a_picture(tmp_path, spills):
    net, command = Net(), Runner(tmp_path)
    model = net.model(
        net.op("Conv", "x", np.eye(3, dtype=np.float32)[::-1, :, None, None]), inputs={"x": [1, 3, 64, 64]}
    )
    pixels = net.rng.integers(256, size=(1300 if spills else 150, 1100, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png", compress_level=1)
    options = ("--window", 64, "--overlap", 0.1, "--output-format", "png", *(("--spill-dir", tmp_path) * spills))
    budget = 7 * MIB + LARGER_PROGRAM
    result = command.run(model, tmp_path / "in.png", *options, "--budget", budget)
    result.assert_promise_kept(budget)
    np.testing.assert_array_equal(np.asarray(Image.open(result.report["outputs"][0]["path"])), pixels[..., ::-1])
