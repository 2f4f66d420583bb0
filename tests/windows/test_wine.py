"""The Windows command under Wine, beside the one for Linux."""

import json
import shutil
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from runner import MIB, ROOT, Runner, make_model
from safetensors.numpy import load_file
from training import CLASSES, FEATURES, noise, perceptron

pytestmark = pytest.mark.wine

BUILD = ROOT / "build-windows-check"
COMMAND = ["wine", BUILD / "lowtide.exe"]
DEMO = [ROOT / "examples/video3d.onnx", "--budget", "24M", "--threads", 2]
NAME = "réseau 模型 ж🌊"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(*words):
    return subprocess.run(list(map(str, [*COMMAND, *words])), capture_output=True, timeout=300, check=False)


def on_windows(*words):
    done = call(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def on_linux(tmp_path):
    return lambda *words: Runner(tmp_path).call(*words, "--json").report


def steps(plan):
    return [(stage["tiles"], stage["tasks"]) for stage in plan["stages"]]


def test_the_demo_has_the_same_plan_in_the_same_room(on_linux):
    """The smallest budgets differ by what the program itself takes on each system."""
    windows, linux = (run("plan", *DEMO, "--budget", "min") for run in (on_windows, on_linux))
    assert steps(windows) == steps(linux)
    budget = 24 * MIB + windows["min_bytes"] - linux["min_bytes"]
    assert steps(on_windows("plan", *DEMO, "--budget", budget)) == steps(on_linux("plan", *DEMO))


def test_the_demo_has_the_same_plan_in_a_budget_that_holds_wine_too(on_linux, monkeypatch):
    assert steps(on_windows("plan", *DEMO, "--budget", "32M")) == steps(on_linux("plan", *DEMO))
    monkeypatch.setenv("LOWTIDE_ISA", "avx2")  # with AVX-512, Linux spends its spare room on larger steps
    windows, linux = (run("plan", *DEMO, "--budget", "32M") for run in (on_windows, on_linux))
    assert steps(windows) == steps(linux) == steps(on_linux("plan", *DEMO))


def test_the_demo_keeps_the_same_budget_and_gives_the_same_result(on_linux):
    words = ["run", *DEMO, "--random-inputs", "--output-dir"]
    windows, linux = on_windows(*words, "windows"), on_linux(*words, "linux")
    assert windows["peak_bytes"] <= windows["planned_bytes"] <= 24 * MIB
    got, want = (np.load(report["outputs"][0]["path"]) for report in (windows, linux))
    assert np.abs(got - want).max() <= 1e-5 * np.abs(want).max()


def test_many_threads_keep_the_budget():
    onnx.save(make_model([make_node("Sin", ["x"], ["y"])], {"x": (512, 512)}, ["y"]), "model.onnx")
    report = on_windows("run", "model.onnx", "--random-inputs", "--budget", "min", "--threads", 32)
    assert report["peak_bytes"] <= report["planned_bytes"]


def test_paths_may_be_any_unicode(tmp_path):
    folder = tmp_path / NAME / ("long" * 40) / ("longer" * 20)
    folder.mkdir(parents=True)
    x, w = noise(300), noise(300, seed=1)
    nodes = [make_node("Add", ["x", "w"], [NAME]), make_node("Neg", ["x"], ["aux"])]
    model = make_model(nodes, {"x": x}, [NAME, "aux"], {"w": w})
    onnx.save(model, folder / f"{NAME}.onnx", save_as_external_data=True, location=f"{NAME}.data")
    np.save(folder / f"a={NAME}.npy", x)
    inside = str(folder.relative_to(tmp_path) / "_").replace("/", "\\")[:-1]
    words = ["run", f"{inside}{NAME}.onnx", "--input", f"{inside}a={NAME}.npy", "--spill-dir", inside]
    report = on_windows(*words, "--output-dir", f"{inside}{NAME}")
    assert report["outputs"][0]["name"] == NAME
    np.testing.assert_array_equal(np.load(folder / NAME / f"{NAME}.npy"), x + w)
    np.testing.assert_array_equal(np.load(folder / NAME / "_ux.npy"), -x)

    missing = call("plan", f"{NAME}.onnx")
    assert missing.returncode == 1
    assert f"{NAME}.onnx: cannot open" in missing.stderr.decode()


def test_an_input_is_not_replaced_under_another_spelling():
    x = noise(4)
    onnx.save(make_model([make_node("Neg", ["x"], ["Ж"])], {"x": x}, ["Ж"]), "model.onnx")
    np.save("ж.npy", x)
    assert call("run", "model.onnx", "--input", "ж.npy", "--output-dir", ".").returncode == 2
    np.testing.assert_array_equal(np.load("ж.npy"), x)


def test_training_resumes_and_gives_the_same_weights(on_linux):
    onnx.save(perceptron(), "model.onnx")
    np.save("x.npy", noise(8, FEATURES))
    np.save("y.npy", noise(8, CLASSES))
    words = ["train", "model.onnx", "--input", "x.npy", "--target", "y.npy", "--loss", "mse", "--optimizer", "sgd"]
    words += ["--lr", 0.1, "--freeze", "[e-g]irst.b*", "--checkpoint"]
    on_linux(*words, "linux.checkpoint", "--steps", 6, "--save", "linux.safetensors")
    on_windows(*words, NAME, "--steps", 3, "--checkpoint-every", 1, "--save", "windows.safetensors")
    assert on_windows(*words, NAME, "--steps", 6, "--save", "windows.safetensors")["resumed_steps"] == 3
    got = load_file("windows.safetensors")
    for name, want in load_file("linux.safetensors").items():
        np.testing.assert_allclose(got[name], want, atol=1e-6)
    assert call(*words, "a.safetensors", "--save", ".\\A.safetensors").returncode == 2


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_output_and_no_spill_file(tmp_path, number):
    """Wine turns SIGINT into the console's Ctrl-C."""
    nodes = [make_node("Sin", ["x"], ["y"]), make_node("ReduceMax", ["y"], ["top"])]
    onnx.save(make_model(nodes, {"x": (2**17, 2**19)}, ["top"]), "model.onnx")
    folders = [tmp_path / "out", tmp_path / "spill"]
    for folder in folders:
        folder.mkdir()
    words = ["run", "model.onnx", "--random-inputs", "--budget", "32M", "--output-dir", "out", "--spill-dir", "spill"]
    with subprocess.Popen([*COMMAND, *words, "--threads", "1"], stderr=subprocess.PIPE) as process:
        wait_until(lambda: process.poll() is not None or any(file.stat().st_size for file in folders[0].iterdir()))
        open_spill_files = list(folders[1].iterdir())
        process.send_signal(number)
        message = process.communicate(timeout=120)[1]
    assert open_spill_files, message
    if number == signal.SIGINT:
        assert process.returncode == 0xC000013A & 0xFF, message  # STATUS_CONTROL_C_EXIT
        assert message.startswith(b"lowtide: ")
    else:
        assert process.returncode == -number, message
    wait_until(lambda: not any(any(folder.iterdir()) for folder in folders))


def test_a_program_runs_through_the_dll():
    shutil.copy(BUILD / "liblowtide.dll", ".")
    source = ROOT / "examples/run_model.c"
    subprocess.run(["x86_64-w64-mingw32-gcc", source, f"-I{ROOT}/include", "liblowtide.dll"], check=True)
    x = np.array([2.5, 1], np.float32)
    onnx.save(make_model([make_node("Neg", ["x"], ["y"])], {"x": x}, ["y"]), "model.onnx")
    np.save("x.npy", x)
    assert b"first value is -2.5" in subprocess.check_output(["wine", "a.exe", "model.onnx", "x.npy"])
