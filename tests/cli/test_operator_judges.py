"""ONNX Runtime judges each operator on random nodes, and the onnx package's reference hears the appeals.

LOWTIDE_JUDGED_NODES sets the number of nodes for each operator.
"""

import contextlib
import copy
import os

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, to_array
from onnx.reference import ReferenceEvaluator
from random_nodes import MAKERS, random_node
from single_node import assert_close, run_in_onnx_runtime

NODES = int(os.environ.get("LOWTIDE_JUDGED_NODES", "6"))
TOLERANCE = 2e-5


def by_onnx_runtime(node):
    return run_in_onnx_runtime(node.model, node.inputs)


def by_onnx_runtime_in_float32(node):
    """For the operators that it lacks in float64."""
    if node.inputs["x"].dtype != np.float64:
        return None
    model = copy.deepcopy(node.model)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.DOUBLE:
            weight.CopyFrom(from_array(to_array(weight).astype(np.float32), weight.name))
    outputs = run_in_onnx_runtime(model, {"x": node.inputs["x"].astype(np.float32)})
    return [y.astype(np.float64) if y.dtype == np.float32 else y for y in outputs]


def by_reference(node):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(node.model).run(None, node.inputs)


def objection(outputs, expected):
    try:
        for got, want in zip(outputs, expected, strict=True):
            assert_close(got, np.asarray(want), TOLERANCE)
    except AssertionError as error:
        return str(error)
    return None


def verdicts(node, outputs):
    """The objections of the judges that can run the node, up to the first that has none."""
    for judge in (by_onnx_runtime, by_onnx_runtime_in_float32, by_reference):
        expected = None
        with contextlib.suppress(Exception):  # each lacks some types, opsets and attributes
            expected = judge(node)
        if expected is not None:
            yield (verdict := objection(outputs, expected))
            if verdict is None:
                return


@pytest.mark.parametrize("operator", sorted(MAKERS))
def test_a_judge_agrees(lowtide, operator):
    judged, failures = 0, []
    for seed in range(NODES):
        node = random_node(operator, seed)
        result = node.run(lowtide)
        objections = list(verdicts(node, list(result.outputs.values()))) if result.status == 0 else [result.stderr]
        judged += bool(objections)
        if objections and all(objections):
            text = onnx.helper.printable_node(node.model.graph.node[0])
            failures.append(f"seed {seed}, opset {node.model.opset_import[0].version}: {text}\n{''.join(objections)}")
    assert not failures, "\n".join(failures)
    assert judged >= NODES / 2
