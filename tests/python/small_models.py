"""Models for the tests of the package, and a way to run a script in a process of its own."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node, make_tensor_value_info
from runner import make_model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def convolutions(rank=2, channels=(2, 8, 2), size=3):
    """A chain of convolutions from x to y, with every size but the channels dynamic."""
    nodes, weights, value = [], {}, "x"
    for layer in range(1, len(channels)):
        weights[f"w{layer}"] = normal(channels[layer], channels[layer - 1], *[size] * rank, seed=layer) / 4
        nodes.append(
            make_node("Conv", [value, f"w{layer}"], [f"c{layer}"], f"conv{layer}", pads=[size // 2] * 2 * rank)
        )
        value = "y" if layer == len(channels) - 1 else f"r{layer}"
        nodes.append(make_node("LeakyRelu", [f"c{layer}"], [value]))
    model = make_model(nodes, {"x": ["batch", channels[0], *[None] * rank]}, ["y"], weights)
    declared = make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", channels[-1], *[None] * rank])
    model.graph.output[0].CopyFrom(declared)
    return model


def one_node(operator, shape, **attributes):
    return make_model([make_node(operator, ["x"], ["y"], **attributes)], {"x": shape}, ["y"])


def reference(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def assert_near(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max(), strict=True)


def run_script(folder, source, *arguments):
    """Runs the script in `folder`, and returns what it printed. It must succeed with nothing on standard error."""
    (folder / "script.py").write_text(textwrap.dedent(source), encoding="utf-8")
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "script.py", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
