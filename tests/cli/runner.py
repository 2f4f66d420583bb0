"""Runs the built command line as a user would, and measures its peak from outside."""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LOWTIDE", ROOT / "build/lowtide")).resolve()
MIB = 2**20


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str
    peak: int | None  # resident bytes, as the system measured them
    output_dir: Path | None

    @property
    def report(self):
        """The JSON object of a command that succeeded."""
        assert self.status == 0, f"exit {self.status}: {self.stderr}"
        return json.loads(self.stdout)

    @property
    def outputs(self):
        """The arrays by name, in the model's order."""
        return {output["name"]: np.load(output["path"]) for output in self.report["outputs"]}

    def assert_promise_kept(self, budget=None):
        planned = self.report["planned_bytes"]
        assert self.peak <= planned
        assert budget is None or planned <= budget

    def assert_refused(self, status, *words):
        """It failed with this status, its message has all the words, and it left no file."""
        assert self.status == status, f"exit {self.status}: {self.stderr}"
        for word in words:
            assert word.lower() in self.stderr.lower(), self.stderr
        assert self.output_dir is None or not list(self.output_dir.glob("*"))


def _call_directly(arguments, output_dir, **keywords):
    """For the systems that lack GNU time. The peak is what the system told the command itself."""
    done = subprocess.run(list(map(str, [BINARY, *arguments])), capture_output=True, check=False, **keywords)
    peak = json.loads(done.stdout).get("peak_bytes") if done.stdout.startswith(b"{") else None
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode(), peak, output_dir)


class Runner:
    """A model is a ModelProto or a path. Inputs map names to arrays or paths; one input needs no name."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def run(self, model, inputs, *options):
        output_dir = self._new_path("out")
        arguments = self.arguments(model, inputs)
        return self.call("run", *arguments, "--output-dir", output_dir, "--json", *options, output_dir=output_dir)

    def plan(self, model, inputs, *options):
        return self.call("plan", *self.arguments(model, inputs), "--json", *options)

    def call(self, *arguments, output_dir=None, timeout=120, **keywords):
        """Runs `lowtide ARGUMENTS` exactly as given. Keywords go to subprocess.run."""
        if sys.platform != "linux":
            return _call_directly(arguments, output_dir, timeout=timeout, **keywords)
        usage = self.folder / "usage"
        # A child of this interpreter would inherit its peak; a child of `time` does not.
        command = ["timeout", "-k", 5, timeout, "/usr/bin/time", "-f", "%M", "-o", usage, BINARY, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, check=False, **keywords)
        assert done.returncode != 124, f"no answer in {timeout} s"
        peak = 1024 * int(usage.read_text().split()[-1])
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode(), peak, output_dir)

    def arguments(self, model, inputs):
        """Saves what is not yet a file, and returns MODEL --input ... for it."""
        words = [self.save(model)]
        for name, array in inputs.items() if isinstance(inputs, dict) else [(None, inputs)]:
            words += ["--input", self.save(array) if name is None else f"{name}={self.save(array)}"]
        return words

    def save(self, thing):
        if isinstance(thing, (str, Path)):
            return Path(thing)
        if isinstance(thing, onnx.ModelProto):
            path = self._new_path("model", ".onnx")
            onnx.save(thing, path)
        else:
            path = self._new_path("input", ".npy")
            np.save(path, thing)
        return path

    def _new_path(self, stem, suffix=""):
        return self.folder / f"{stem}{next(self._numbers)}{suffix}"


def make_model(nodes, inputs, outputs, weights=None, opset=18):
    """`inputs` maps names to arrays, or to the shapes of float tensors; `outputs` lists names or declarations."""

    def declare(name, like):
        if isinstance(like, (np.ndarray, np.generic)):
            return onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(like.dtype), like.shape
            )
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, like)

    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [declare(name, like) for name, like in inputs.items()],
        [onnx.helper.make_empty_tensor_value_info(each) if isinstance(each, str) else each for each in outputs],
        [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    versions = {node.domain: 3 if node.domain == "ai.onnx.ml" else 1 for node in nodes} | {"": opset}
    imports = [onnx.helper.make_opsetid(*pair) for pair in versions.items()]
    return onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)
