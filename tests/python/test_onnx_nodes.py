"""The onnx package's node tests, for every operator in docs/operators.md, which a C test keeps equal to the table."""

import functools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from runner import ROOT

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
SUPPORTED = set(re.findall(r"^\| `(\w+)` \| \d", (ROOT / "docs/operators.md").read_text(), re.MULTILINE))
NPY_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()  # noqa: SIM905
}

# Cases that must be refused, and a word of the message.
REFUSED = {
    r"training_dropout(_default)?_mask": "training mode",
    r"bernoulli.*expanded": "only training",
}

# The reference transforms in float64, so what it finds to be 0 is 0; float32 sums of terms up to 127 are not.
ABSOLUTE_TOLERANCE = {r"dft|stft": 3e-4}

# Cases that are not run, and why.
EXCLUDED = {
    r"training_dropout(_default)?$": "expects NumPy's random numbers, where inference drops nothing",
    r"qlinearmatmul_.D_int8": "expects a result to wrap around, where the specification saturates",
    r"resize_downsample_scales_(linear|cubic)_align_corners": "expects a fractional output size, against the formula",
}


def matching(table, name):
    return next((value for pattern, value in table.items() if re.search(pattern, name)), None)


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def applies(model):
    """It has supported operators only, and tensors that a .npy file can hold."""
    ends = (*model.graph.input, *model.graph.output)
    return set(operators_of(model.graph)) <= SUPPORTED and {end.type.tensor_type.elem_type for end in ends} <= NPY_TYPES


@functools.cache
def node_models():
    models = {path.parent.name: onnx.load(path) for path in sorted(CASES.glob("*/model.onnx"))}
    return {name: model for name, model in models.items() if applies(model)}


def read_tensors(name, kind, declared):
    folder = CASES / name / "test_data_set_0"
    return {
        value.name: onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb"))
        for index, value in enumerate(declared)
    }


@pytest.mark.parametrize("name", node_models())
def test_node(lowtide, name):
    if reason := matching(EXCLUDED, name):
        pytest.skip(reason)
    model = node_models()[name]
    result = lowtide.run(model, read_tensors(name, "input", model.graph.input), "--threads", "1")
    if word := matching(REFUSED, name):
        result.assert_refused(3, word)
        return
    outputs = result.outputs
    for output, expected in read_tensors(name, "output", model.graph.output).items():
        # The package allows 1e-3 and 1e-7. But one float16 rounding is 5e-4, and Winograd's zeros are not exact.
        rtol, atol = (
            (4e-3, 1e-3) if expected.dtype == np.float16 else (1e-3, matching(ABSOLUTE_TOLERANCE, name) or 1e-6)
        )
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(outputs[output], expected, rtol=rtol, atol=atol, strict=True)
        else:
            np.testing.assert_array_equal(outputs[output], expected, strict=True)


def test_every_operator_has_a_case():
    covered = {operator for model in node_models().values() for operator in operators_of(model.graph)}
    # The package has none for this one; test_operator_corners.py does.
    assert SUPPORTED - covered == {"GlobalLpPool"}
