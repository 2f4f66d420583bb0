"""Real faults strike the command in the middle of a spilled run. tests/faults simulates them at every call."""

import contextlib
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from runner import BINARY, MIB, make_model

SHAPE = (2**15, 2**13)


class SpilledRun:
    """Its first phase reads 1 GiB of input, and spills as much for the second."""

    def __init__(self, lowtide):
        nodes = [
            make_node("Softmax", ["x"], ["carried"], axis=1),
            make_node("ReduceMax", ["carried"], ["top"]),
            make_node("NonZero", ["top"], ["places"]),
            make_node("Size", ["places"], ["count"]),
            make_node("CastLike", ["count", "x"], ["factor"]),
            make_node("Mul", ["carried", "factor"], ["scaled"]),
            make_node("ReduceMax", ["scaled"], ["y"]),
        ]
        model = lowtide.save(make_model(nodes, {"x": SHAPE}, ["y"]))
        self.input, self.out, self.spill = (lowtide.folder / name for name in ("x.npy", "out", "spill"))
        np.lib.format.open_memmap(self.input, "w+", np.float32, SHAPE)  # a hole, which takes no space
        self.out.mkdir()
        self.spill.mkdir()
        (self.out / "y.npy").write_text("earlier")
        self.words = ["run", model, "--input", self.input, "--output-dir", self.out, "--spill-dir", self.spill]
        self.words += ["--budget", "32M", "--threads", "1"]

    def has_spilled(self, process):
        with contextlib.suppress(FileNotFoundError):  # it closes files meanwhile
            files = Path(f"/proc/{process.pid}/fd").iterdir()
            return any(file.readlink().parent == self.spill and file.stat().st_blocks for file in files)

    def disturb(self, fault):
        """Calls fault(process) once the run has spilled. Returns its status and its message."""
        with subprocess.Popen(
            [BINARY, *self.words],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while process.poll() is None and not self.has_spilled(process):
                time.sleep(0.002)
            fault(process)
            message = process.communicate()[1]
        return process.returncode, message

    def assert_left_no_trace(self):
        assert {path.name: path.read_bytes() for path in self.out.iterdir()} == {"y.npy": b"earlier"}
        assert not list(self.spill.iterdir())


@pytest.fixture
def run(lowtide):
    return SpilledRun(lowtide)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal(run, number):
    status, _ = run.disturb(lambda process: process.send_signal(number))
    assert status == -number
    run.assert_left_no_trace()


def test_an_input_that_shrinks(run):
    status, message = run.disturb(lambda _: os.truncate(run.input, MIB))
    assert status == 3
    assert f"{run.input}: the file is cut short" in message
    run.assert_left_no_trace()


def test_no_more_room_to_spill(run):
    status, message = run.disturb(lambda process: resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (MIB, MIB)))
    assert status == 1
    assert f"{run.spill}: cannot write" in message
    run.assert_left_no_trace()
