"""The onnx package's node tests, for every operator in docs/operators.md, which a C test keeps equal to the table."""

import copy
import functools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from runner import ROOT
from single_node import run_in_onnx_runtime
from uncommon_nodes import UNCOMMON

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
SUPPORTED = set(re.findall(r"^\| `([\w.]+)` \| \d", (ROOT / "docs/operators.md").read_text(), re.MULTILINE))
NPY_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()  # noqa: SIM905
}

# The package's own, for every case.
TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}

# These expect NumPy's random numbers, so all but the draws is compared. test_training_mode.py checks those.
RANDOM = r"training_dropout(_default)?(_mask)?$|bernoulli"

# These expect a result to wrap around, where the specification saturates.
WRAPPING = r"qlinearmatmul_.D_int8"

# ONNX Runtime judges the cases whose expected values are against the specification. Two resizes take a fractional
# output size, against the formula. Two attentions mask before they cap, which onnx has corrected since.
MISTAKEN = r"resize_downsample_scales_(linear|cubic)_align_corners|attention_.*qk_matmul_softcap$"

# NumPy in float64 judges these, whose expected values hold 2e-7 of float32's rounding where the result is 0.
NOISY = r"dft_inverse(_opset19)?$"

# Their inputs or outputs are sequences whose tensors differ in shape, and so have no stack.
RAGGED = (
    r"loop13_seq|loop16_seq_none|sequence_insert|split_to_sequence_2"
    r"|sequence_map_(add_2|extract|identity_2|identity_1_sequence_1)"
)

# The cases that match as they stand, without any of the allowances above.
FLOOR = 1400


def operators_of(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".lstrip(".")
        for attribute in node.attribute:
            yield from operators_of(attribute.g)


def element_type(declared):
    """That of the tensors inside any sequence or optional."""
    inner = declared.WhichOneof("value")
    return (
        declared.tensor_type.elem_type if inner == "tensor_type" else element_type(getattr(declared, inner).elem_type)
    )


def applies(name, model):
    """It has supported operators only, and values that a .npy file can hold."""
    types = {element_type(end.type) for end in (*model.graph.input, *model.graph.output)}
    return set(operators_of(model.graph)) <= SUPPORTED and types <= NPY_TYPES and not re.search(RAGGED, name)


@functools.cache
def node_models():
    models = {path.parent.name: onnx.load(path) for path in sorted(CASES.glob("*/model.onnx"))}
    return {name: model for name, model in models.items() if applies(name, model)}


def read_value(path, declared):
    """A sequence or an optional is bound as the stack of its tensors."""
    if declared.HasField("tensor_type"):
        return onnx.numpy_helper.to_array(onnx.load_tensor(path))
    if declared.HasField("sequence_type"):
        return np.stack(onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes())))
    value = onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    if value is None:
        sizes = [size.dim_value for size in declared.optional_type.elem_type.tensor_type.shape.dim]
        return np.empty([0, *sizes], onnx.helper.tensor_dtype_to_np_dtype(element_type(declared)))
    return np.stack(value if isinstance(value, list) else [value])


def read_tensors(name, kind, declared):
    folder = CASES / name / "test_data_set_0"
    return {value.name: read_value(folder / f"{kind}_{index}.pb", value.type) for index, value in enumerate(declared)}


def assert_drawn(got, name, inputs, outputs):
    """A Bernoulli trial or a mask is 0 or 1. Dropout scales the elements that it keeps, which its mask marks."""
    if "r" not in inputs or name == "z":
        assert np.isin(got, [0, 1]).all()
        return
    kept = outputs.get("z", got != 0)
    np.testing.assert_allclose(got, kept * inputs["x"] / (1 - inputs["r"]), **TOLERANCE)


@pytest.mark.parametrize("name", node_models())
def test_node(lowtide, name):
    model = node_models()[name]
    inputs, expected = read_tensors(name, "input", model.graph.input), read_tensors(name, "output", model.graph.output)
    if re.search(MISTAKEN, name):
        expected = dict(zip(expected, run_in_onnx_runtime(model, inputs), strict=True))
    if re.search(NOISY, name):
        signal = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
        expected = {"y": np.stack([signal.real, signal.imag], -1).astype(np.float32)}
    outputs = lowtide.run(model, inputs, "--threads", "1").outputs
    for output, want in expected.items():
        got = outputs[output]
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if re.search(WRAPPING, name):
            wrapped = ((got == 127) & (want < 0)) | ((got == -128) & (want >= 0))
            np.testing.assert_array_equal(got[~wrapped], want[~wrapped])
        elif re.search(RANDOM, name):
            assert_drawn(got, output, inputs, outputs)
        elif want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, **TOLERANCE)
        else:
            np.testing.assert_array_equal(got, want)


def test_defaults_may_be_spelled_out(lowtide):
    """Tools fill in the attributes that a node leaves out, also those that have no effect on it."""
    seen = set()
    for name, original in node_models().items():
        model = copy.deepcopy(original)
        node, given = model.graph.node[0], {attribute.name for attribute in model.graph.node[0].attribute}
        schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version, node.domain)
        defaults = [
            a.default_value for key, a in schema.attributes.items() if key not in given and a.default_value.name
        ]
        kind = node.op_type, tuple(node.input), tuple(node.output), frozenset(given)
        if len(model.graph.node) == 1 and defaults and kind not in seen:
            seen.add(kind)
            node.attribute.extend(defaults)
            result = lowtide.run(model, read_tensors(name, "input", model.graph.input), "--threads", "1")
            assert result.status == 0, result.stderr


def test_the_floor_holds():
    allowances = "|".join([RANDOM, WRAPPING, MISTAKEN, NOISY])
    assert sum(not re.search(allowances, name) for name in node_models()) >= FLOOR


def test_every_operator_has_a_case():
    covered = {operator for model in node_models().values() for operator in operators_of(model.graph)}
    covered |= {name for name in SUPPORTED if name.startswith(("com.microsoft.", "lowtide."))} | set(UNCOMMON)
    # The package has none for these. The tests of corners, containers, random numbers and classifiers do.
    assert SUPPORTED - covered == {
        *("GlobalLpPool", "ConcatFromSequence", "SequenceErase", "Multinomial", "RandomNormal", "RandomNormalLike"),
        *("RandomUniform", "ConstantFill", "ai.onnx.ml.CategoryMapper", "ai.onnx.ml.ZipMap"),
    }
