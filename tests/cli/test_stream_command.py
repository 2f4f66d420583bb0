"""`lowtide stream`, and `plan` for a stream."""

import subprocess

import numpy as np
import pytest
from onnx.helper import make_node
from runner import BINARY, MIB, ROOT, make_model
from single_node import assert_close, normal, run_in_onnx_runtime

rng = np.random.default_rng(0)
ECHO = make_model(
    [make_node("Conv", ["x", "w"], ["y"], pads=[5, 1], dilations=[3])],
    {"x": [1, 2, "t"]},
    ["y"],
    {"w": normal(rng, 2, 2, 3)},
)
MIXER = make_model(
    [make_node("Mul", ["x", "gain"], ["y"]), make_node("ReduceMax", ["x"], ["loudest"])],
    {"x": [1, "t"], "gain": [1]},
    ["y", "loudest"],
)
STEREO = ("--axis", 2, "--shape", "1x2x16")


def stream(lowtide, model, frames, *options):
    """Returns the command's result, and the bytes that it wrote."""
    (source := lowtide.folder / "frames").write_bytes(frames)
    command = [BINARY, "stream", lowtide.save(model), *map(str, options)]
    usage = lowtide.folder / "usage"
    with source.open("rb") as given:
        done = subprocess.run(["/usr/bin/time", "-f", "%M", "-o", usage, *command], stdin=given, capture_output=True)
    return done.returncode, done.stdout, done.stderr.decode(), 1024 * int(usage.read_text().split()[-1])


def test_channels_are_interleaved_and_samples_converted(lowtide):
    samples = rng.integers(-30_000, 30_000, (101, 2)).astype(np.int16)
    status, written, _, _ = stream(lowtide, ECHO, samples.tobytes(), *STEREO, "--dtype", "int16", "--scale", "1/32768")
    (want,) = run_in_onnx_runtime(ECHO, {"x": samples.T[None] / np.float32(32768)})
    assert status == 0
    assert_close(np.frombuffer(written, np.float32).reshape(-1, 2), want[0].T, 1e-5)


def test_frames_come_out_while_the_input_is_still_open(lowtide):
    command = [BINARY, "stream", lowtide.save(ECHO), *map(str, STEREO)]
    with subprocess.Popen(
        ["timeout", "60", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for given, frames in ((16, 15), (5, 5), (11, 11), (16, 16)):
            process.stdin.write(bytes(given * 8))
            assert len(process.stdout.read(4096)) == frames * 8
        assert len(process.communicate()[0]) == 8
    assert process.returncode == 0


def test_the_plan_states_the_delay_and_its_peak_holds(lowtide):
    model, options = ROOT / "examples/video3d.onnx", ("--axis", 2, "--shape", "1x3x1x128x128", "--budget", "min")
    plan = lowtide.call("plan", model, *options, "--json").report
    assert (plan["delay_frames"], plan["chunk_frames"]) == (12, 1)
    assert sum(plan["memory"].values()) == plan["planned_bytes"] < plan["state_bytes"] + 8 * MIB
    assert "12 frames" in lowtide.call("plan", model, *options, "--precision", "fp32").stdout
    status, written, _, peak = stream(lowtide, model, normal(rng, 14, 3, 128, 128).tobytes(), *options)
    assert (status, len(written)) == (0, 14 * 64 * 32 * 32 * 4)
    assert peak <= plan["planned_bytes"]
    assert stream(lowtide, model, b"", *options[:-1], plan["planned_bytes"] - 1)[0] == 4


def test_other_inputs_come_from_files_and_one_output_is_written_as_bytes(lowtide):
    options = ("--axis", -1, "--shape", "1x3", "--input", f"gain={lowtide.save(np.float32([2]))}", "--output", "y")
    result = stream(lowtide, MIXER, np.float32([0.1, 0.2, -1, 7]).tobytes(), *options, "--output-scale", 100)
    assert result[:2] == (0, bytes([20, 40, 0, 255]))


def test_a_broken_last_frame_is_reported_after_the_whole_ones(lowtide):
    status, written, message, _ = stream(lowtide, ECHO, bytes(20 * 8 + 3), *STEREO)
    assert (status, len(written)) == (3, 20 * 8)
    assert "3 bytes into a frame of 8" in message


def test_no_input_gives_no_output(lowtide):
    assert stream(lowtide, ECHO, b"", *STEREO)[:3] == (0, b"", "")


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (ECHO, ("--shape", "1x2x16"), "needs --axis"),
        (ECHO, ("--axis", 2), "--shape"),
        (ECHO, ("--axis", 3, "--shape", "1x2x16"), "an axis of the shape 1x2x16"),
        (ECHO, ("--axis", 2, "--shape", "1x2x0"), "not empty"),
        (ECHO, ("--axis", 2, "--shape", f"1x2x{2**62}"), "at most 2^44"),
        (ECHO, (*STEREO, "--dtype", "f32le"), "--dtype"),
        (ECHO, (*STEREO, "--json"), "not for stream"),
        (ECHO, (*STEREO, "--output", "z"), "which are 'y'"),
        (MIXER, ("--axis", 1, "--shape", "x=1x3"), "give 'x' or 'gain' a file"),
    ],
)
def test_wrong_usage(lowtide, model, options, words):
    status, written, message, _ = stream(lowtide, model, bytes(8), *options)
    assert (status, written) == (2, b"")
    assert words in message
