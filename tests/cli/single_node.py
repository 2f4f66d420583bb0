"""Models of one node, and the comparison of their results."""

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from runner import make_model


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


class Node:
    """The first operand is the model's input, and the others are weights. None leaves an operand out."""

    def __init__(self, operator, x, *weights, opset=22, outputs=1, **attributes):
        names = ["" if weight is None else f"w{i}" for i, weight in enumerate(weights)]
        results = [f"y{i}" for i in range(outputs)]
        domain, _, name = operator.rpartition(".")
        node = onnx.helper.make_node(name, ["x", *names], results, domain=domain, **attributes)
        stored = {name: weight for name, weight in zip(names, weights, strict=True) if name}
        self.inputs = {"x": x}
        self.model = make_model([node], self.inputs, results, stored, opset)

    def __repr__(self):
        return self.model.graph.node[0].op_type

    def run(self, lowtide):
        return lowtide.run(self.model, self.inputs, "--threads", "1")

    def check(self, lowtide, *expected, tolerance=1e-5):
        """Compares with `expected`, or else with the onnx package's reference."""
        expected = expected or ReferenceEvaluator(self.model).run(None, self.inputs)
        for got, want in zip(self.run(lowtide).outputs.values(), expected, strict=True):
            assert_close(got, np.asarray(want), tolerance)


def run_in_onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_close(got, want, tolerance):
    """The tolerance is a share of the largest finite magnitude."""
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, strict=True)
        return
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, strict=True)
