"""The onnx package's test runner on lowtide.backend. tests/cli/test_onnx_nodes.py has all of its node tests."""

import re
import warnings

import numpy as np
import onnx.backend.test
import pytest
from onnx.helper import make_node
from small_models import one_node

import lowtide.backend

NODES = r"test_(conv_with_strides_padding|nonzero_example|if|reshape_zero_dim|slice_start_out_of_bounds|topk)_cpu"
WHOLE_SUITES = ("Simple", "PyTorchConverted", "PyTorchOperator")
UNSUPPORTED = r"strnorm|gradient_of"

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    SUITES = onnx.backend.test.BackendTest(lowtide.backend, __name__).test_cases


def cases():
    for suite in WHOLE_SUITES:
        tests = SUITES[f"OnnxBackend{suite}ModelTest"]
        yield from (tests(name) for name in dir(tests) if name.endswith("_cpu") and not re.search(UNSUPPORTED, name))
    tests = SUITES["OnnxBackendNodeModelTest"]
    yield from (tests(name) for name in dir(tests) if re.fullmatch(NODES, name))


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case.id().rpartition(".")[2])
def test_case(case):
    case.debug()


def test_run_node():
    x = np.arange(6).reshape(2, 3)
    outputs = lowtide.backend.run_node(make_node("Clip", ["x", "", "most"], ["y"]), [x, np.int64(3)])
    np.testing.assert_array_equal(outputs["y"], x.clip(max=3), strict=True)


def test_options_and_devices():
    model = one_node("Neg", [2])
    assert lowtide.backend.run_model(model, np.ones(2))[0].tolist() == [-1, -1]
    assert lowtide.backend.run_model(model, np.ones(2), scale=3, rtol=1)[0].tolist() == [-3, -3]
    with pytest.raises(lowtide.BudgetError):
        lowtide.backend.run_model(model, np.ones(2), budget=1)
    with pytest.raises(lowtide.UsageError, match="CUDA"):
        lowtide.backend.prepare(model, "CUDA")
