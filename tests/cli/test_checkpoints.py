"""A run that stops, however it stops, goes on from its checkpoint to the very same weights."""

import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from runner import BINARY
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from training import CLASSES, FEATURES, Course, assert_close, noise, perceptron, segmenter, segments

X, Y = noise(10, FEATURES), noise(10, CLASSES)
STEPS = 600


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "runs/checkpoint.safetensors"


def metadata(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def noisy_course(lowtide, *options):
    """It has all that a checkpoint must hold: moments, statistics, dropout, shuffling, and a short last batch."""
    settings = ["--loss", "cross-entropy", "--optimizer", "adamw", "--lr", 0.01, "--shuffle", "--seed", 5]
    return Course(lowtide, segmenter(16), *segments(10, 16), *settings, *options)


@pytest.mark.parametrize("spill", [False, True])
def test_more_steps_go_on_from_the_checkpoint(lowtide, tmp_path, checkpoint, spill):
    course = noisy_course(lowtide, *(["--budget", "min", "--spill-dir", tmp_path] if spill else []))
    losses = course.train("--steps", 8).report["losses"]
    expected = course.saved.read_bytes()
    for start, end in [(0, 2), (2, 6), (6, 8), (8, 8)]:
        result = course.train("--steps", end, "--checkpoint", checkpoint)
        result.assert_promise_kept()
        assert (result.report["resumed_steps"], result.report["losses"], result.stderr) == (
            start,
            losses[start:end],
            "",
        )
    assert course.saved.read_bytes() == expected
    course.train("--steps", 7, "--checkpoint", checkpoint).assert_refused(2, "at step 8")


def stop_after_a_checkpoint(course, checkpoint, number):
    def version():
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    before = version()
    command = [BINARY, "train", *course.words, "--checkpoint", checkpoint, "--checkpoint-every", 4]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        while version() == before and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    return process.returncode, message


def stops_three_times(course, checkpoint):
    """Returns False if a signal came too late, as one may on a busy machine."""
    for path in (course.saved, checkpoint):
        path.unlink(missing_ok=True)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        status, message = stop_after_a_checkpoint(course, checkpoint, number)
        steps = int(metadata(checkpoint)["steps"])
        if steps == STEPS:
            return False
        assert status == -number and not course.saved.exists(), message
        assert number == signal.SIGKILL or f"interrupted after step {steps};" in message
    return True


def test_killed_and_interrupted_runs_reach_the_same_weights(lowtide, checkpoint):
    course = noisy_course(lowtide, "--steps", STEPS, "--schedule", "cosine", "--threads", 1)
    assert course.train().status == 0
    expected = course.saved.read_bytes()
    assert any(stops_three_times(course, checkpoint) for _ in range(20))
    assert 8 <= course.train("--checkpoint", checkpoint).report["resumed_steps"] < STEPS
    assert course.saved.read_bytes() == expected


def test_a_full_disk_leaves_the_last_checkpoint(lowtide, checkpoint):
    course = Course(lowtide, perceptron(hidden=1000), X, Y, "--optimizer", "adam", "--checkpoint", checkpoint)
    assert course.train("--steps", 2).status == 0
    before = checkpoint.read_bytes()
    limit = (len(before) // 2,) * 2
    result = course.train("--steps", 4, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    result.assert_refused(1, str(checkpoint), "limit")
    assert checkpoint.read_bytes() == before
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_a_loss_that_is_not_finite_leaves_the_last_checkpoint(lowtide, checkpoint):
    spoiled = Y.copy()
    spoiled[7, 1] = np.inf
    course = Course(lowtide, perceptron(), X, spoiled, "--batch", 2)
    expected = course.weights("--steps", 3)
    course.train("--checkpoint", checkpoint, "--checkpoint-every", 1).assert_refused(
        3, "step 4", "not finite", "holds step 3"
    )
    assert_close(load_file(checkpoint), {f"weight/{name}": array for name, array in expected.items()}, 0)
    assert not course.saved.exists()


def test_a_checkpoint_that_does_not_fit_is_refused_and_left_alone(lowtide, checkpoint):
    course = Course(lowtide, perceptron(), X, Y, "--checkpoint", checkpoint)
    weights, tensors, entries = course.weights(), load_file(checkpoint), metadata(checkpoint)

    def assert_refused(words, *options, model=course):
        before = checkpoint.read_bytes()
        model.train("--steps", 3, *options).assert_refused(3, str(checkpoint), words)
        assert checkpoint.read_bytes() == before

    assert_refused("another model", model=Course(lowtide, perceptron(batch=10), X, Y, "--checkpoint", checkpoint))
    assert_refused("optimiser is sgd, not adam", "--optimizer", "adam")
    assert_refused("frozen weights", "--freeze", "last.weight")
    assert_refused("lacks 'momentum_buffer/", "--momentum", 0.9)
    for change, words in [({"lowtide_checkpoint": "2"}, "newer lowtide"), ({"position": "-1"}, "damaged")]:
        save_file(tensors, checkpoint, entries | change)
        assert_refused(words)
    save_file(tensors | {"weight/first.bias": noise(2)}, checkpoint, entries)
    assert_refused("damaged")
    save_file(weights, checkpoint)
    assert_refused("no checkpoint")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-5])
    assert_refused("")


def test_other_settings_get_a_warning(lowtide, checkpoint):
    course = Course(lowtide, perceptron(), X, Y, "--checkpoint", checkpoint)
    before = course.weights()
    assert "'rate' was 0.1 in the checkpoint, and is 0 from now on" in course.train("--steps", 2, "--lr", 0).stderr
    assert_close(load_file(course.saved), before, 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (["--schedule", "linear"], "'schedule' was cosine until step 4 in the checkpoint, and is linear until step 4"),
        (["--steps", 6], "is cosine until step 6"),
        (["--warmup", 2], "with a warm-up of 2"),
        (["--loss", "l1"], "'loss' was"),
        (["--threads", 2], "'threads' was 1 in the checkpoint, and is 2 from now on, which may round differently"),
        (["--budget", "min"], "'budget' was free memory"),
    ],
)
def test_all_that_could_change_the_weights_is_told(lowtide, checkpoint, change, words):
    settings = ["--checkpoint", checkpoint, "--steps", 4, "--schedule", "cosine", "--threads", 1]
    course = Course(lowtide, perceptron(), X, Y, *settings)
    assert course.train().stderr == course.train().stderr == ""
    (warning,) = course.train(*change).stderr.splitlines()
    assert words in warning


def test_version_1_still_resumes(lowtide, tmp_path):
    """The committed checkpoint is this course's after 4 steps. Never make it anew: users have such files."""
    folder = Path(__file__).parent / "checkpoint_v1"
    x, y = (np.sin(np.arange(10.0 * width) ** 2).reshape(10, width) for width in (FEATURES, CLASSES))
    course = Course(
        lowtide, folder / "model.onnx", x, y, "--optimizer", "adam", "--batch", 4, "--shuffle", "--steps", 7
    )
    expected = course.weights()
    result = course.train("--checkpoint", shutil.copy(folder / "checkpoint.safetensors", tmp_path))
    assert (result.report["resumed_steps"], result.stderr) == (4, "")
    assert_close(load_file(course.saved), expected)
