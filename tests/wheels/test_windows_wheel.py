"""The wheel for Windows, installed in a Python for Windows under Wine, beside the build for Linux."""

import json
import os
import re
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from released import ADVICE, FEATURES, RUN_README, call, unpacked, wheel
from runner import MIB, ROOT
from sampling import PERCENT

pytestmark = pytest.mark.wheels

PYTHON = ["wine", ROOT / ".venv-windows/python.exe"]
NAME = "réseau 模型 ж🌊"


@pytest.fixture(scope="module", autouse=True)
def installed():
    call(*PYTHON, "-m", "pip", "install", "--force-reinstall", "--no-deps", "--no-index", wheel("win_amd64"), cwd=ROOT)


def on_windows(script, folder, **settings):
    (folder / "script.py").write_text(textwrap.dedent(script))
    return call(*PYTHON, "-X", "utf8", "script.py", cwd=folder, **settings)


def on_linux(script, folder):
    return call(sys.executable, "-c", textwrap.dedent(script), cwd=folder, PYTHONPATH=ROOT / "python")


def test_the_readme(tmp_path):
    printed = call(*PYTHON, "-X", "utf8", RUN_README, cwd=tmp_path, PYTHONIOENCODING="utf-8")
    assert FEATURES in printed and ADVICE in printed


def test_the_packages_own_tests():
    assert " passed" in call(*PYTHON, "-X", "utf8", "tests/wheels/run_tests.py", cwd=ROOT, LOWTIDE_TEST_PERCENT=PERCENT)


def test_the_same_room_gives_the_same_plan(tmp_path):
    """The smallest budgets differ by what a thread takes on each system."""
    script = """
    import json, os
    import lowtide
    os.environ["LOWTIDE_CACHE_BYTES"] = "2000000"

    def plan(budget):
        return lowtide.Session(lowtide.demo_model(), budget=budget, threads=2).plan()

    plans = [plan(plan("min").min_bytes + room * 2**20).to_dict() for room in (0, 4, 16, 100)]
    print(json.dumps([[(stage["tiles"], stage["tasks"]) for stage in each["stages"]] for each in plans]))
    """
    windows, linux = (json.loads(run(script, tmp_path)) for run in (on_windows, on_linux))
    assert windows == linux and windows[0] != windows[-1]


def test_a_session_keeps_its_promise_with_files_of_any_name(tmp_path):
    (tmp_path / NAME).mkdir()
    np.save(tmp_path / NAME / "clip.npy", np.random.default_rng(0).random((1, 3, 150, 128, 128), np.float32))
    script = f"""
    import shutil, sys
    import lowtide, psutil

    model = shutil.copy(lowtide.demo_model(), "{NAME}/{NAME}.onnx")
    feed = {{"clip": "{NAME}/clip.npy"}}
    with lowtide.Session(model, budget="16M", threads=2, spill_dir="{NAME}") as session:
        session.run(None, feed, out={{"features": f"{NAME}/{{sys.platform}}.npy"}})
        plan = session.plan(feed)
    memory = psutil.Process().memory_info()  # what stays after the session is Python's memory, and code
    print(getattr(memory, "peak_wset", 0) - memory.rss, plan.planned_bytes)
    plan.save("{NAME}/{NAME}.html")
    """
    growth, planned = map(int, on_windows(script, tmp_path).split())
    assert planned / 2 < growth <= planned <= 16 * MIB
    on_linux(script, tmp_path)
    got, want = (np.load(tmp_path / NAME / f"{system}.npy") for system in ("win32", "linux"))
    assert np.abs(got - want).max() <= 1e-5 * np.abs(want).max()
    assert len(list((tmp_path / NAME).iterdir())) == 5


def test_a_wrapped_step_that_spills_has_pytorchs_gradients(tmp_path):
    (tmp_path / NAME).mkdir()
    script = f"""
    import copy, os
    import torch, lowtide.torch
    from torch import nn

    torch.manual_seed(0)
    layers = [(nn.Conv2d(n, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.SiLU()) for n in (3, 16, 16)]
    plain, x = nn.Sequential(*sum(layers, ())), torch.rand(2, 3, 256, 256)
    wrapped = lowtide.torch.wrap(copy.deepcopy(plain), "min", spill_dir="{NAME}")
    for net in (plain.double(), wrapped):
        net(x.to(next(net.parameters()).dtype)).square().mean().backward()
    got, want = (torch.cat([p.grad.flatten() for p in net.parameters()]) for net in (wrapped, plain))
    print(float((got - want).abs().max() / want.abs().max()), sum(f.stat().st_size for f in os.scandir("{NAME}")))
    """
    error, spilled = map(float, on_windows(script, tmp_path).split())
    assert error < 1e-4 and spilled > MIB
    assert not list((tmp_path / NAME).iterdir())


def test_ctrl_c_stops_a_run(tmp_path):
    """Wine turns SIGINT into the console's Ctrl-C. The run would take hours."""
    script = """
    import numpy as np
    import lowtide

    class Endless:
        shape = (2**20, 2**20)
        def __getitem__(self, box):
            if box[0].start:
                print("running", flush=True)
            return np.zeros([axis.stop - axis.start for axis in box], np.float32)

    from onnx.parser import parse_model
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[h, w] x) => (float[1, 1] y) { y = ReduceMax(x) }'
    session = lowtide.Session(parse_model(text), budget="32M")
    try:
        session.run(None, {"x": Endless()})
    except KeyboardInterrupt:
        print("then", session.run(None, {"x": [[1.0, 2.0]]})[0].item())
    """
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [*PYTHON, "-c", textwrap.dedent(script)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("then 2.0\n")
    assert process.returncode == 0


# ---- Finding NVIDIA's libraries ----


def make_driver(folder):
    """Builds a stand-in for NVIDIA's driver, which says that it is for CUDA 1.2."""
    names = re.findall(r"X\(lt_cu_result, (\w+),", (ROOT / "src/backends/cuda/device/driver.h").read_text())
    folder.mkdir(parents=True)
    (folder / "driver.c").write_text(
        "".join(f"int {name}(int *version) {{ *version = 1020; return 0; }}" for name in names)
    )
    call("x86_64-w64-mingw32-gcc", "-shared", "driver.c", "-o", "nvcuda.dll", cwd=folder)


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("LOWTIDE_CUDA_PATH", "."),
        ("VIRTUAL_ENV", "Lib/site-packages/torch/lib"),
        ("VIRTUAL_ENV", "Lib/site-packages/nvidia/cuda_nvrtc/bin"),
        ("CONDA_PREFIX", "Lib/site-packages/nvidia/cu13/bin/x86_64"),
        ("CONDA_PREFIX", "Library/bin"),
        ("CUDA_PATH", "bin/x64"),
    ],
)
def test_the_package_finds_a_library(tmp_path, variable, place):
    make_driver(tmp_path / NAME / place)
    (tmp_path / NAME / "Lib/site-packages/nvidia/zlib/bin").mkdir(parents=True)
    script = f"""
    import os
    import lowtide

    for folder in ("absent", "{NAME}"):
        os.environ["{variable}"] = ("other;" if "{variable}" == "LOWTIDE_CUDA_PATH" else "") + os.path.abspath(folder)
        try:
            lowtide.Session(lowtide.demo_model(), device="cuda")
        except lowtide.ResourceError as error:
            print(error)
    """
    without, with_it = on_windows(script, tmp_path).splitlines()
    assert "driver was not found (nvcuda.dll" in without and "it has CUDA 1.2" in with_it


def test_the_command_hands_over_and_finds_a_library_in_its_own_environment(tmp_path):
    _, commands = unpacked("win_amd64", tmp_path / NAME)
    words = ["wine", commands / "lowtide.exe", "plan", ROOT / "examples/video3d.onnx", "--device", "cuda"]
    assert json.loads(call(*words, "--gpu-profile", "h100", "--json", cwd=tmp_path))["planned_bytes"] > 0
    make_driver(commands.parent / "Lib/site-packages/nvidia/driver/bin")
    refused = subprocess.run(words, capture_output=True, text=True)
    assert refused.returncode == 1 and "it has CUDA 1.2" in refused.stderr
