"""`lowtide train` loses nothing: other data, other jobs, too little room, links and narrow types."""

import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from runner import BINARY, make_model
from safetensors import safe_open
from training import CLASSES, FEATURES, Course, noise, perceptron

X, Y = noise(10, FEATURES), noise(10, CLASSES)


def steps_in(checkpoint):
    with safe_open(checkpoint, "np") as file:
        return int(file.metadata()["steps"])


@pytest.mark.parametrize("changed", ["inputs", "targets", None])
def test_resuming_with_other_data_is_noticed(lowtide, tmp_path, changed):
    data = {"inputs": X.copy(), "targets": Y.copy()}
    options = ("--checkpoint", tmp_path / "checkpoint")
    assert Course(lowtide, perceptron(), *data.values(), *options).train().status == 0
    if changed:
        data[changed][7, 1] += 1
    result = Course(lowtide, perceptron(), *data.values(), *options).train("--steps", 2)  # from files of other names
    assert result.report["resumed_steps"] == 1
    assert f"other data: the {changed} differ" in result.stderr if changed else result.stderr == ""


@pytest.mark.parametrize("samples", [5 * 10**6, 10**8])
def test_one_changed_sample_is_noticed_in_large_data(lowtide, tmp_path, samples):
    x, _ = (
        np.lib.format.open_memmap(tmp_path / name, "w+", np.float32, (samples, width))
        for name, width in (("x.npy", FEATURES), ("y.npy", CLASSES))
    )
    course = Course(lowtide, perceptron(), X, Y, "--checkpoint", tmp_path / "checkpoint")
    course.words[2], course.words[4] = tmp_path / "x.npy", tmp_path / "y.npy"
    assert course.train("--steps", 1).stderr == course.train("--steps", 2).stderr == ""
    x[samples // 2046] = 1  # between the first two of the pieces that a huge file is known by
    x.flush()
    assert "the inputs differ" in course.train("--steps", 3).stderr


def test_a_second_job_is_refused_while_the_first_lives(lowtide, tmp_path):
    checkpoint = tmp_path / "checkpoint"
    (tmp_path / "link").symlink_to(checkpoint)
    course = Course(lowtide, perceptron(), X, Y)
    endless = ["--checkpoint", checkpoint, "--steps", 10**9, "--checkpoint-every", 100]
    with subprocess.Popen([str(word) for word in (BINARY, "train", *course.words, *endless)]) as first:
        try:
            while not checkpoint.exists() and first.poll() is None:
                time.sleep(0.01)
            first.send_signal(signal.SIGSTOP)
            elsewhere = ("--save", tmp_path / "other.safetensors")
            course.train(*elsewhere, "--checkpoint", tmp_path / "link").assert_refused(1, "another job")
            course.train().assert_refused(1, "another job", course.saved.name)
            assert course.train(*elsewhere).status == 0
        finally:
            first.kill()
    reached = steps_in(checkpoint)
    assert course.train("--checkpoint", checkpoint, "--steps", reached + 1).report["resumed_steps"] == reached


def test_saving_onto_the_checkpoint_through_a_link_is_refused(lowtide, tmp_path):
    course = Course(lowtide, perceptron(), X, Y)
    (tmp_path / "link").symlink_to(course.saved)
    course.train("--checkpoint", tmp_path / "link").assert_refused(2, "would replace the checkpoint")


def test_a_checkpoint_behind_a_link_is_the_file_that_changes(lowtide, tmp_path):
    course, real, link = Course(lowtide, perceptron(), X, Y), tmp_path / "real", tmp_path / "link"
    course.weights("--checkpoint", real)
    link.symlink_to(real)
    course.weights("--checkpoint", link, "--steps", 5)
    assert link.is_symlink()
    assert steps_in(real) == 5


@pytest.mark.parametrize(
    ("option", "name", "limit"),
    [("--save", "w.safetensors", 20_000), ("--save", "w.onnx", 20_000), ("--checkpoint", "c", 60_000)],
)
def test_room_is_checked_before_the_first_step(lowtide, tmp_path, option, name, limit):
    """The weights take 36 kB. The first step would fail in another way."""
    course = Course(lowtide, perceptron(hidden=1000), X * np.nan, Y, "--optimizer", "adam", option, tmp_path / name)
    result = course.train(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    result.assert_refused(1, str(tmp_path / name))


def product(dtype, weight, target):
    x = np.ones((1, 1), dtype)
    model = make_model([make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": np.full((1, 1), weight, dtype)})
    return model, x, np.full((1, 1), target, np.float32)


def test_rounding_weights_to_the_type_of_the_model_is_told(lowtide, tmp_path):
    course = Course(lowtide, *product(np.float16, 1, 2), "--lr", 1e-5)
    assert course.weights()["w"] == pytest.approx(1 + 2e-5, abs=1e-7)
    assert course.train().stderr == ""
    assert "rounded to the model's float16" in course.train("--save", tmp_path / "w.onnx").stderr
    assert onnx.numpy_helper.to_array(onnx.load(tmp_path / "w.onnx").graph.initializer[0]) == 1


def test_a_weight_is_not_saved_as_infinity(lowtide, tmp_path):
    course = Course(lowtide, *product(np.float16, 60000, 70000), "--lr", 0.5)
    course.train("--save", tmp_path / "w.onnx").assert_refused(3, "'w' has reached 70000", "float16")
    assert not (tmp_path / "w.onnx").exists()


def test_float64_weights_are_not_trained_in_float32(lowtide):
    Course(lowtide, *product(np.float64, 1, 2)).train().assert_refused(3, "'w' is float64")
