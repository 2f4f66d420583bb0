"""Session.stream: joined, the pushes' results are those of one run, and each comes as early as it can."""

import itertools

import numpy as np
import pytest
from sampling import case_count
from single_node import assert_close, run_in_onnx_runtime
from timed_networks import END, Net, random_network

import lowtide


def session_of(net, *outputs, inputs=None, **options):
    return lowtide.Session(net.model(*outputs, inputs=inputs), threads=1, **options)


def pushed(stream, x, sizes, axis=2):
    """The results of each push, and last those of the flush."""
    ends = itertools.takewhile(lambda end: end < x.shape[axis], itertools.accumulate(itertools.cycle(sizes)))
    return [*(stream.push({"x": part}) for part in np.split(x, list(ends), axis)), stream.flush()]


def assert_joined(stream, results, expected, tolerance=2e-5):
    for parts, axis, want in zip(zip(*results, strict=True), stream.output_axes, expected, strict=True):
        assert_close(np.concatenate(parts, axis), want, tolerance)


def check(model, x, most, axis=2, tolerance=2e-5, **options):
    """Streams in even and in uneven pushes, beside ONNX Runtime."""
    expected = run_in_onnx_runtime(model, {"x": x})
    shape = (*x.shape[:axis], most, *x.shape[axis + 1 :])
    with lowtide.Session(model, threads=1, **options).stream({"x": shape}, axis) as stream:
        for sizes in ((most,), (1, most, 0, most // 2)):
            assert_joined(stream, pushed(stream, x, sizes, axis), expected, tolerance)


# ---- Results ----


def check_random_network(seed, **options):
    net, model = random_network(seed)
    most, batch = net.pick(1, 2, 5, 12, 40), net.pick(1, 2)
    session = lowtide.Session(model, threads=1, budget=net.pick(None, "min"), **options)
    with session.stream({"x": (batch, 3, most)}, 2) as stream:
        for length in net.rng.integers(330, 400, 2):
            x = net.noise(batch, 3, length)
            sizes = (*net.rng.integers(most + 1, size=5), most)
            assert_joined(stream, pushed(stream, x, sizes), lowtide.Session(model, threads=1).run(None, {"x": x}), 1e-4)


@pytest.mark.parametrize("seed", range(case_count(120)))
def test_random_networks(seed):
    check_random_network(seed)


@pytest.mark.parametrize("seed", range(2))
def test_random_networks_on_a_card(seed, emulated_card):
    check_random_network(seed, device="cuda")


@pytest.mark.parametrize("length", range(1, 10))
def test_a_recording_may_be_shorter_than_the_delay(length):
    net = Net()
    y = net.u_net(net.conv("x", 5, (8, 8), dilation=4), net.recurrent)
    check(net.model(y), net.noise(1, 3, length), 4)


def test_a_spectrogram_of_mirrored_sound_feeds_filters_over_frequency():
    net = Net(channels=1)
    sound = net.op("Transpose", net.pad("x", 32, 32, "reflect"), perm=[0, 2, 1])
    spectra = net.op("STFT", sound, np.int64(16), np.hanning(64).astype(np.float32))
    y = net.op("Conv", net.op("Transpose", spectra, perm=[0, 3, 2, 1]), net.noise(4, 2, 3, 3), pads=[1] * 4)
    check(net.model(net.op("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2])), net.noise(2, 1, 1003), 48)


def test_pictures_come_along_the_batch_axis():
    net = Net()
    features = net.op("GlobalAveragePool", net.op("Conv", "x", net.noise(3, 3, 3, 3), strides=[2, 2]))
    steps = net.op("Transpose", net.op("Reshape", features, [1, -1, 3]), perm=[0, 2, 1])
    check(net.model(net.recurrent(steps), inputs={"x": ["time", 3, 9, 8]}), net.noise(13, 3, 9, 8), 2, axis=0)


def test_a_recurrent_layer_may_go_both_ways_across_each_frame():
    net = Net()
    model = net.model(net.recurrent("x", "GRU", direction="bidirectional"), inputs={"x": ["time", 3, 6]})
    check(model, net.noise(11, 3, 6), 3, axis=0)


def test_a_batch_and_time_may_together_be_the_batch_of_a_recurrent_layer():
    net = Net()
    rows = net.op("Reshape", net.conv("x", 3, (1, 1)), [2, 1, -1])
    rows = net.op("Reshape", net.op("Mul", net.op("Reshape", rows, [-1, 1, 1]), net.noise(3, 4)), [-1, 3, 4])
    check(net.model(net.op("Reshape", net.recurrent(rows), [2, 3, -1, 12])), net.noise(2, 3, 13), 4)


def test_a_size_that_is_read_from_a_shape_is_a_constant():
    net = Net()
    channels = net.op("Cast", net.op("Gather", net.op("Shape", "x"), np.int64(1)), to=1)
    check(net.model(net.op("Div", "x", channels)), net.noise(1, 3, 9), 2)


def test_sound_is_cut_into_frames_by_a_gather():
    net = Net(channels=1)
    starts = net.op("Range", np.int64(0), net.op("Squeeze", net.op("Sub", net.length("x"), [7])), np.int64(4))
    model = net.model(net.op("Gather", "x", net.op("Add", net.op("Unsqueeze", starts, [1]), np.arange(8)), axis=2))
    check(model, net.noise(1, 1, 51), 4)
    assert lowtide.Session(model).plan_stream({"x": (1, 1, 4)}, 2).delay_frames == 7


def test_frames_are_shifted_by_an_assignment():
    net = Net()
    frames = net.op("Range", np.int64(1), net.op("Squeeze", net.op("Shape", "x", end=1)), np.int64(1))
    y = net.op("ScatterND", "x", net.op("Unsqueeze", frames, [1]), net.op("Slice", "x", [0], [-1]))
    check(net.model(y, inputs={"x": ["time", 3]}), net.noise(30, 3), 13, axis=0)


def test_frames_that_have_not_come_fail_no_check():
    net = Net(channels=1)
    x = net.rng.integers(50, 53, (2, 1, 11)).astype(np.float32)
    codes = net.op("Reshape", net.op("Sub", net.op("Cast", "x", to=7), [50]), [-1])
    check(net.model(net.op("Reshape", net.op("Gather", np.float32([5, 6, 7]), codes), [2, -1])), x, 4)


def test_a_model_that_declares_one_length_takes_any():
    net = Net()
    y, x = net.conv("x", 3, (1, 1)), net.noise(1, 3, 50)
    with session_of(net, y, inputs={"x": [1, 3, 7]}).stream({"x": (1, 3, 4)}, -1) as stream:
        assert_joined(stream, pushed(stream, x, (4,)), run_in_onnx_runtime(net.model(y), {"x": x}))


def test_a_quantised_filter_pads_with_its_zero_point():
    net = Net()
    codes = net.op("QuantizeLinear", "x", np.float32(0.05), np.uint8(100))
    filters = net.rng.integers(256, size=(3, 3, 5)).astype(np.uint8)
    y = net.op("ConvInteger", codes, filters, np.uint8(100), np.uint8(120), pads=[3, 1], dilations=[2])
    check(net.model(y), net.noise(1, 3, 41), 1)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 5e-3), ("bf16", 4e-2)])
def test_half_precision(precision, tolerance):
    net = Net(channels=16)
    y = net.u_net("x", lambda x: net.pool(net.recurrent(x), "MaxPool", 3, 1, (1, 1)))
    check(net.model(y), net.noise(1, 16, 61), 6, tolerance=tolerance, precision=precision)


def test_a_running_sum_keeps_its_precision():
    net = Net(channels=1)
    x = np.full((1, 1, 20_000), 0.1, np.float32)
    with session_of(net, net.op("CumSum", "x", np.int64(2))).stream({"x": (1, 1, 8)}, 2) as stream:
        assert_joined(stream, pushed(stream, x, (8,)), [x.cumsum(2, np.float64).astype(np.float32)], 2e-7)


def test_a_nan_spoils_only_the_frames_that_read_it():
    net = Net()
    x = net.noise(1, 3, 40)
    x[0, 1, 17] = np.nan
    check(net.model(net.transposed(net.conv("x", 3, (1, 1), 2), 3, 2)), x, 5)


def test_noise_is_new_in_every_frame_but_a_drawn_constant_stays():
    net = Net(channels=1)
    drawn = net.op("Add", net.op("Mul", "x", np.float32(0)), net.op("RandomUniformLike", np.float32([0])))
    with session_of(net, net.op("RandomUniformLike", "x"), drawn).stream({"x": (1, 1, 4)}, 2) as stream:
        noise, constant = (
            np.concatenate(parts, 2) for parts in zip(*pushed(stream, net.noise(1, 1, 99), (3, 4)), strict=True)
        )
    assert len(np.unique(noise)) == 99
    assert len(np.unique(constant)) == 1


def test_processing_describes_the_frames():
    net = Net()
    model = net.model(net.op("Conv", "x", net.noise(4, 3, 3, 3, 3), pads=[1] * 6), inputs={"x": [1, 3, "t", 5, 6]})
    session = lowtide.Session(
        model, threads=1, layout="channels-last", scale=1 / 255, mean=[0.4, 0.5, 0.6], argmax=True
    )
    x = net.rng.integers(256, size=(1, 17, 5, 6, 3)).astype(np.uint8)
    with session.stream({"x": (1, 2, 5, 6, 3)}, 1, dtype=np.uint8) as stream:
        assert_joined(stream, pushed(stream, x, (2, 1), axis=1), session.run(None, {"x": x}))


# ---- Delay ----

DELAYS = {
    "causal": (0, lambda net: net.conv(net.pad("x", 8, 0), 3, dilation=4)),
    "causal by cropping": (0, lambda net: net.crop(net.conv("x", 3, (6, 6), dilation=3), 0, -6)),
    "causal by repeating": (0, lambda net: net.conv(net.pad("x", 4, 0, "edge"), 5)),
    "causal by a concat": (0, lambda net: net.conv(net.between_copies("x", 2, 0))),
    "the frame before": (0, lambda net: net.op("Concat", net.crop("x", 0, 1), net.crop("x", 0, -1), axis=2)),
    "the frame after": (1, lambda net: net.op("Concat", net.crop("x", 1), net.crop("x", -1), axis=2)),
    "less the first frame": (0, lambda net: net.from_start("x", 0, 1)),
    "repeated and cropped": (1, lambda net: net.crop(net.conv(net.pad("x", 3, 3, "edge"), 1), 4, -2)),
    "cropped to a multiple": (1, lambda net: net.pool(net.crop_to_multiple("x", 2))),
    "causal U-Net": (0, lambda net: net.u_net("x", lambda x: net.u_net(x, net.recurrent, 3, True), 2, True)),
    "centred": (7, lambda net: net.conv(net.conv("x", 3, (5, 5), dilation=5), 5, (2, 2))),
    "mirrored": (3, lambda net: net.conv(net.pad("x", 3, 3, "reflect"), 7)),
    "skip": (2, lambda net: net.op("Add", "x", net.conv("x", 5, (2, 2)))),
    "down and up": (3, lambda net: net.transposed(net.pool("x", "MaxPool", 4, 4), 4, 4)),
    "interpolated": (1, lambda net: net.resize("x", 4, "linear")),
}


@pytest.mark.parametrize("most", [1, 5])
@pytest.mark.parametrize("name", DELAYS)
def test_a_frame_comes_with_the_last_input_that_it_reads(name, most):
    net, (delay, build) = Net(), DELAYS[name]
    session, x = session_of(net, build(net)), net.noise(1, 3, 72)
    assert session.plan_stream({"x": (1, 3, most)}, 2).delay_frames == delay
    with session.stream({"x": (1, 3, most)}, 2) as stream:
        assert stream.delay == delay
        delivered = 0
        for known in range(1, 40):
            delivered += stream.push({"x": x[:, :, known - 1 : known]})[0].shape[2]
            (y,) = session.run(None, {"x": np.where(np.arange(72) < known, x, np.float32("nan"))})
            exists = session.run(None, {"x": x[:, :, :known]})[0].shape[2] if known > 3 else END
            assert delivered == min(np.isnan(y).any((0, 1)).argmax(), exists) or (known <= 3 and delivered == known)


# ---- Inputs, outputs and recordings ----


def test_sound_and_pictures_come_at_their_own_rates():
    net = Net()
    y = net.op("Add", net.conv("sound", 8, (2, 2), 4), net.conv(net.op("Transpose", "lips", perm=[1, 2, 0]), 3, (1, 1)))
    model = net.model(y, inputs={"sound": [1, 3, "samples"], "lips": ["frames", 1, 3]})
    sound, lips = net.noise(1, 3, 44), net.noise(11, 1, 3)
    shapes = {"sound": (1, 3, 8), "lips": (2, 1, 3)}
    with lowtide.Session(model, threads=1).stream(shapes, {"sound": 2, "lips": 0}) as stream:
        with pytest.raises(lowtide.UsageError, match=r"'lips' has 2 frames.*ratio"):
            stream.push({"sound": sound[:, :, :4], "lips": lips[:2]})
        results = [
            stream.push({"sound": sound[:, :, 4 * i : 4 * i + 8], "lips": lips[i : i + 2]}) for i in range(0, 11, 2)
        ]
        assert_joined(stream, [*results, stream.flush()], run_in_onnx_runtime(model, {"sound": sound, "lips": lips}))


def test_a_fixed_input_is_the_initial_state_and_an_unwanted_output_is_no_obstacle():
    net = Net()
    y = net.recurrent(net.conv("x", 4, (1, 2)), "GRU", initial="start")
    model = net.model(net.op("ReduceMean", y, [2]), y, inputs={"x": [1, 3, "time"], "start": [1, 1, 3]})
    x, start = net.noise(1, 3, 20), net.noise(1, 1, 3)
    expected = run_in_onnx_runtime(model, {"x": x, "start": start})[1:]
    with lowtide.Session(model, threads=1).stream(
        {"x": (1, 3, 3)}, 2, fixed={"start": start}, output_names=[y]
    ) as stream:
        start[...] = 9
        assert_joined(stream, pushed(stream, x, (3,)), expected)


def test_recordings_side_by_side_keep_apart():
    net = Net()
    session = session_of(net, net.recurrent(net.conv("x", 5, (2, 2))))
    recordings, results = net.noise(3, 1, 3, 12), [[], [], []]
    with session.stream({"x": (1, 3, 4)}, 2, recordings=3) as stream:
        stream.push({"x": recordings[0, :, :, :3]}, recording=2)
        stream.reset(recording=2)
        for at, index in itertools.product(range(0, 12, 3), range(3)):
            results[index].append(stream.push({"x": recordings[index, :, :, at : at + 3]}, index))
        for index in range(3):
            assert_joined(stream, [*results[index], stream.flush(index)], session.run(None, {"x": recordings[index]}))
        assert stream.flush()[0].shape == (1, 3, 0)


def test_streams_and_runs_share_their_sessions_budget():
    net = Net(channels=64)
    y = net.conv("x", 2, (4000, 0), dilation=4000)
    one = session_of(net, y, budget="min").plan_stream({"x": (1, 64, 16)}, 2)
    assert 4000 * 64 * 4 <= one.state_bytes < 1.1 * 4000 * 64 * 4
    session = session_of(net, y, budget=5 * one.planned_bytes // 2)
    first, second = (session.stream({"x": (1, 64, 16)}, 2) for _ in range(2))
    with pytest.raises(lowtide.BudgetError, match="open streams hold"):
        session.stream({"x": (1, 64, 16)}, 2)
    first.close()
    with session.stream({"x": (1, 64, 16)}, 2):
        session.close()
    with pytest.raises(lowtide.UsageError, match="closed"):
        second.flush()


# ---- Refusals ----

REFUSED = {
    "InstanceNormalization.*whole recording": lambda net: net.op(
        "InstanceNormalization", "x", net.noise(3), net.noise(3)
    ),
    "GlobalAveragePool.*whole recording": lambda net: net.op("Mul", "x", net.op("GlobalAveragePool", "x")),
    "Softmax.*whole recording": lambda net: net.op("Softmax", "x"),
    "LSTM.*backwards": lambda net: net.recurrent("x", direction="bidirectional"),
    "CumSum.*backwards": lambda net: net.op("CumSum", "x", np.int64(2), reverse=1),
    "Slice.*backwards": lambda net: net.crop("x", -1, -END, -1),
    "Slice.*fixed place": lambda net: net.op("Sub", "x", net.crop("x", -1)),
    "Slice.*depends on the recording's length": lambda net: net.op(
        "Slice", "x", net.op("Div", net.length("x"), [2]), [END], [2]
    ),
    "Pad.*fixed place": lambda net: net.pad("x", 1, 1, "wrap"),
    "MatMul.*every frame to every other": lambda net: net.op("MatMul", net.op("Transpose", "x", perm=[0, 2, 1]), "x"),
    "Concat.*after another": lambda net: net.op("Concat", "x", "x", axis=2),
    "depends on the recording's length": lambda net: net.op("Div", "x", net.op("Cast", net.length("x"), to=1)),
    "Resize.*depend on the recording's length": lambda net: net.resize(
        "x", 2, "linear", coordinate_transformation_mode="align_corners"
    ),
    "Reshape.*cuts the recording": lambda net: net.op("Reshape", "x", [0, 0, 2, -1]),
    "merged with another": lambda net: net.op("Reshape", "x", [0, -1]),
    "depends on the data": lambda net: net.op("NonZero", "x"),
    "many lengths.*Reshape": lambda net: net.op("Reshape", "x", [1, 3, 8]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_streamed_is_named(words):
    net = Net()
    session = session_of(net, REFUSED[words](net))
    with pytest.raises(lowtide.DataError, match=words):
        session.stream({"x": (1, 3, 8)}, 2)
    assert session.run(None, {"x": net.noise(1, 3, 8)})


@pytest.mark.parametrize("unsuited", ["joins unequal lengths", "pads by the length"])
def test_a_recording_that_cannot_end_yet_goes_on(unsuited):
    net = Net()
    if unsuited == "pads by the length":
        y = net.conv("x", 3, stride=4, auto_pad="SAME_LOWER")
    else:
        y = net.op("Add", "x", net.transposed(net.conv("x", 4, stride=4), 4, 4))
    session, x = session_of(net, y), net.noise(1, 3, 12)
    with session.stream({"x": (1, 3, 9)}, 2) as stream:
        first = stream.push({"x": x[:, :, :9]})
        with pytest.raises(lowtide.DataError, match="cannot end after 9 frames; try it with 3 more"):
            stream.flush()
        assert_joined(stream, [first, stream.push({"x": x[:, :, 9:]}), stream.flush()], session.run(None, {"x": x}))


def test_a_recording_that_the_model_treats_differently_for_being_short_cannot_end():
    net = Net()
    y = net.op("Div", "x", net.op("Cast", net.op("Min", net.length("x"), [100]), to=1))
    with session_of(net, y).stream({"x": (1, 3, 50)}, 2) as stream:
        stream.push({"x": net.noise(1, 3, 50)})
        with pytest.raises(lowtide.DataError, match="so short a recording"):
            stream.flush()


def test_data_that_the_model_fails_on_resets_the_recording():
    net = Net(channels=1)
    looked_up = net.op("Gather", np.float32([5, 6, 7]), net.op("Cast", "x", to=7))
    session, x = session_of(net, net.op("CumSum", looked_up, np.int64(2))), np.float32([[[2, 1]]])
    with session.stream({"x": x.shape}, 2) as stream:
        stream.push({"x": x})
        with pytest.raises(lowtide.DataError, match="Gather"):
            stream.push({"x": x + 1})
        np.testing.assert_array_equal(stream.push({"x": x})[0], [[[7, 13]]])


def test_wrong_calls_are_refused_and_lose_nothing():
    net = Net()
    session, x = session_of(net, net.conv("x")), net.noise(1, 3, 4)
    for shapes, axis in (({"x": (1, 3, 4)}, 3), ({"x": (1, 3, 0)}, 2), ({"y": (1, 3, 4)}, 2), ({}, 2), ({"x": x}, 2)):
        with pytest.raises(lowtide.UsageError):
            session.stream(shapes, axis)
    with pytest.raises(lowtide.DataError, match="the model takes"):
        session.stream({"x": (1, 4, 4)}, 2)
    with session.stream({"x": x.shape}, 2) as stream:
        first = stream.push({"x": x})
        for feed, words in (({"x": x.repeat(2, 2)}, "up to 4"), ({"x": x[:, :2]}, "only axis 2"), ({"y": x}, "'x'")):
            with pytest.raises(lowtide.Error, match=words):
                stream.push(feed)
        with pytest.raises(lowtide.UsageError, match="no recording 1"):
            stream.push({"x": x}, 1)
        with pytest.raises(lowtide.UsageError, match="a number from 0 on"):
            stream.reset(2**64)
        assert_joined(stream, [first, stream.push({"x": x}), stream.flush()], session.run(None, {"x": np.tile(x, 2)}))
