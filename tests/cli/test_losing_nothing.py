"""The command under signals and limits, with files that change and links that lead elsewhere."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from runner import BINARY, MIB, make_model
from safetensors import safe_open
from training import Course, noise, perceptron

X = np.zeros(1024, np.float32)


def limited(which, size):
    return {"preexec_fn": lambda: resource.setrlimit(which, (size, size))}


# ---- External data ----


def save_with_weights(folder, location="weights"):
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": X + 7})
    (folder / location).parent.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location=location)
    return folder / "model.onnx"


def move_behind_link(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


@pytest.mark.parametrize(
    ("location", "linked", "target"),
    [
        ("weights", "weights", "private"),
        ("weights", "weights", "download-too/weights"),
        ("data/weights", "data", "private"),
        ("data/weights", "data/weights", "private/weights"),
    ],
)
def test_a_link_out_of_the_models_folder_is_refused(lowtide, tmp_path, location, linked, target):
    model = save_with_weights(tmp_path / "download", location)
    move_behind_link(model.parent / linked, tmp_path / target)
    lowtide.run(model, X).assert_refused(3, "a link leads", str(tmp_path / target))


def test_a_linked_model_opens_only_its_own_real_folder(lowtide, tmp_path):
    model = save_with_weights(tmp_path / "snapshot")
    move_behind_link(model, tmp_path / "blobs/1")
    assert (lowtide.run(model, X).outputs["y"] == 7).all()
    move_behind_link(model.parent / "weights", tmp_path / "blobs/2")
    assert (lowtide.run(model, X).outputs["y"] == 7).all()
    move_behind_link(tmp_path / "blobs/2", tmp_path / "private")
    lowtide.run(model, X).assert_refused(3, "a link leads")


def test_links_within_the_folder_and_to_it_are_followed(lowtide, tmp_path):
    model = save_with_weights(tmp_path / "download")
    move_behind_link(model.parent / "weights", model.parent / "deep/er/weights")
    move_behind_link(model.parent, tmp_path / "disk/models")
    assert (lowtide.run(model, X).outputs["y"] == 7).all()


# ---- Room and limits ----


def outputs_of_size(elements, names, late=False):
    """With `late`, they come from a second phase, after a first that would take minutes."""
    nodes = [make_node("Expand", ["factor" if late else "x", "shape"], [name]) for name in names]
    if late:
        nodes[:0] = [
            make_node("Expand", ["x", "square"], ["matrix"]),
            make_node("MatMul", ["matrix", "matrix"], ["product"]),
            make_node("ReduceMax", ["product"], ["top"]),
            make_node("NonZero", ["top"], ["places"]),
            make_node("Size", ["places"], ["count"]),
            make_node("CastLike", ["count", "x"], ["factor"]),
        ]
    model = make_model(nodes, {"x": [1]}, [], {"shape": [elements], "square": [2**15, 2**15]})
    model.graph.output.extend(onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [elements]) for n in names)
    return model


def test_outputs_that_fit_only_one_at_a_time_are_refused(lowtide, tmp_path):
    model = outputs_of_size(shutil.disk_usage(tmp_path).free // 6, ["a", "b"])
    lowtide.run(model, X[:1], "--budget", "64M").assert_refused(1, "b.npy", "not enough space")


@pytest.mark.parametrize("late", [False, True])
def test_the_limit_on_a_files_size_is_found_before_the_work(lowtide, tmp_path, late):
    words = [*lowtide.arguments(outputs_of_size(MIB, ["y"], late), X[:1]), "--output-dir", tmp_path / "out"]
    result = lowtide.call("run", *words, timeout=20, output_dir=tmp_path / "out", **limited(resource.RLIMIT_FSIZE, MIB))
    result.assert_refused(1, "y.npy", "ulimit -f")


@pytest.mark.parametrize("which", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
@pytest.mark.parametrize("threads", [(), ("--threads", 24)])
def test_the_default_budget_respects_a_limit_on_addresses(lowtide, which, threads):
    nodes = [
        make_node("Conv", ["x", "w"], ["wide"], pads=[1] * 4),
        make_node("InstanceNormalization", ["wide", "one", "one"], ["normal"]),
        make_node("Conv", ["normal", "v"], ["deep"], pads=[1] * 4),
        make_node("InstanceNormalization", ["deep", "one", "one"], ["y"]),
    ]
    weights = {"w": noise(32, 1, 3, 3), "v": noise(32, 32, 3, 3), "one": np.ones(32, np.float32)}
    model, limit = lowtide.save(make_model(nodes, {"x": [1, 1, 512, 512]}, ["y"], weights)), 32 * MIB
    words = [model, "--random-inputs", "--json", *threads]
    assert lowtide.call("plan", *words).report["planned_bytes"] > limit
    assert lowtide.call("run", *words, **limited(which, limit)).report["budget_bytes"] < limit


# ---- Training ----


class Training:
    """A job that goes on until it is stopped."""

    def __init__(self, lowtide):
        self.samples, self.checkpoint = lowtide.save(noise(64, 5)), lowtide.folder / "checkpoint"
        course = Course(lowtide, perceptron(), self.samples, noise(64, 3), "--batch", 4, "--lr", 1e-3, "--threads", 1)
        self.words = [BINARY, "train", *map(str, course.words), "--steps", "99999999", "--checkpoint", self.checkpoint]

    @contextlib.contextmanager
    def running(self):
        with subprocess.Popen([*self.words, "--checkpoint-every", "500"], stderr=subprocess.PIPE, text=True) as process:
            try:
                self.await_step(process, 1)
                yield process
            finally:
                process.kill()

    def steps(self):
        with safe_open(self.checkpoint, "np") as file:
            return int(file.metadata()["steps"])

    def await_step(self, process, step):
        while not self.checkpoint.exists() or self.steps() < step:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)


@pytest.fixture
def training(lowtide):
    return Training(lowtide)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE", "SIGXCPU", "SIGUSR1"])
def test_a_stop_that_arrives_many_times_still_writes_the_checkpoint(training, name):
    number = signal.Signals[name]
    with training.running() as process:
        for _ in range(200):
            process.send_signal(number)
        message = process.communicate()[1]
    assert process.returncode == -number
    assert f"interrupted after step {training.steps()};" in message


def test_a_later_ctrl_c_ends_a_process_that_is_stuck(lowtide, tmp_path):
    """It is stuck writing its report to a pipe that no one reads."""
    model = lowtide.save(make_model([make_node("Relu", ["x"], ["y"])], {"x": X}, ["y"]))
    reader, writer = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    with subprocess.Popen(
        [BINARY, "run", model, "--random-inputs", "--output-dir", tmp_path], stdout=writer
    ) as process:
        while process.poll() is None and not (tmp_path / "y.npy").exists():
            time.sleep(0.005)
        for number in (signal.SIGINT, signal.SIGTERM):
            process.send_signal(number)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        for _ in range(60):  # on a busy machine, it may have seen the first only just now
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)
        ending = process.poll()
        process.kill()
        assert ending == -signal.SIGINT
    os.close(reader)
    os.close(writer)


def test_samples_that_are_rewritten_stop_the_training(training):
    with training.running() as process:
        with training.samples.open("r+b") as file:
            np.save(file, noise(64, 5, seed=1))
        message = process.communicate()[1]
    assert process.returncode == 3
    assert f"{training.samples}: the file was changed" in message


def test_samples_that_are_replaced_are_still_read_from_the_old_file(lowtide, training):
    with training.running() as process:
        lowtide.save(np.full((64, 5), np.nan, np.float32)).replace(training.samples)
        training.await_step(process, training.steps() + 1000)
        assert process.poll() is None


# ---- Outputs ----


def test_two_outputs_that_are_linked_to_one_file_are_refused(lowtide, tmp_path):
    (tmp_path / "a.npy").write_text("earlier")
    (tmp_path / "b.npy").symlink_to("a.npy")
    result = lowtide.call("run", *lowtide.arguments(outputs_of_size(4, ["a", "b"]), X[:1]), "--output-dir", tmp_path)
    result.assert_refused(2, "would replace the file of 'a'")
    assert (tmp_path / "a.npy").read_text() == "earlier"
