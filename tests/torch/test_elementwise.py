"""What a comparison within a tolerance cannot see, and the kinks of ONNX's own operators."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from exported import Function, Trainer, compare_cases, differences
from onnx.helper import make_node
from runner import make_model
from twins import in_one_graph

from lowtide import DataError
from lowtide._native import lt_model_source
from lowtide.torch import wrap
from lowtide.torch.capture import capture


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_logarithms_are_exact_at_powers_of_their_base(dtype):
    exponents = torch.arange(-20, 21, dtype=torch.float64)
    powers = [(base**exponents).to(dtype) for base in (2, 10)]
    for found in wrap(Function(lambda a, b: (a.log2(), b.log10())))(*powers):
        assert found.tolist() == exponents.tolist()


def test_lerp_reaches_its_ends():
    start, end = torch.tensor([1e9, 0.1]), torch.tensor([0.1, 1e9])
    found = wrap(Function(lambda a, b: (a.lerp(b, 0), a.lerp(b, 1))))(start, end)
    assert found[0].equal(start)
    assert found[1].equal(end)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e37])
def test_a_deviation_is_found_where_its_square_is_beyond_float32(scale):
    x = (torch.tensor([1.0, -1, 3]) * scale).requires_grad_()
    y = wrap(Function(torch.std))(x)
    assert y.item() == pytest.approx(2 * scale, rel=1e-6, abs=0)
    assert torch.autograd.grad(y, x)[0].tolist() == pytest.approx([0, -0.5, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("function", "dtype", "cause"),
    [
        (lambda x: 7 // x, torch.int64, "divided by zero"),
        (lambda x: x % 256, torch.uint8, "divided by zero"),
        (lambda x: x**-1, torch.int32, "negative"),
        (lambda x: x.clamp(max=300), torch.uint8, "overflows"),
        (lambda x: x.masked_fill(x > 0, -1e9), torch.float16, "overflows"),
        (lambda x: x[:0].max(), torch.float32, "no extreme"),
    ],
)
def test_pytorchs_errors_are_errors(function, dtype, cause):
    x = torch.tensor([2, 0], dtype=dtype)
    with pytest.raises(RuntimeError):
        function(x)
    with pytest.raises(DataError, match=cause):
        in_one_graph(Function(function))(x)


def test_a_reduction_of_nothing_leaves_other_results_alone():
    def norms(*tensors):
        return [torch.linalg.norm(x, keepdim=index > 0) for index, x in enumerate(tensors)]

    tensors = torch.ones(5, 5, 5), torch.full([5, 5, 5], 2.0), torch.ones(0, 5, 5)
    found = wrap(Function(norms), threads=1)(*(x.requires_grad_() for x in tensors))
    torch.testing.assert_close(found, norms(*tensors))


def test_functions_that_onnx_lacks_run_in_other_runtimes(tmp_path):
    floored = partial(torch.div, rounding_mode="floor")
    unary = [torch.erfc, torch.expm1, torch.sinc, torch.sign, F.hardtanh, lambda x: x.abs().log1p() + x.abs().log2()]
    binary = [torch.atan2, torch.hypot, floored, lambda a, b: a.clamp(min=b), lambda a, b: a.lerp(b, 0.7)]
    cases = {f"unary_{i}": (function, (4, 9)) for i, function in enumerate(unary)}
    cases |= {f"binary_{i}": (function, (4, 9), (9,)) for i, function in enumerate(binary)}
    assert not differences(compare_cases(cases, tmp_path))


POINTS = torch.tensor([-3e38, -200, -1, -1e-9, 0, 0.5, 1, 6, 200, 3e38])
NUMBERS = {"zero": 0, "one": 1, "six": 6}
OPERATORS = {
    "Elu": ("Elu", [], {"alpha": 0.5}, lambda x: F.elu(x, 0.5)),
    "Selu": ("Selu", [], {}, F.selu),
    "Celu": ("Celu", [], {"alpha": 2.0}, lambda x: F.celu(x, 2)),
    "Softplus": ("Softplus", [], {}, F.softplus),
    "Sqrt": ("Sqrt", [], {}, torch.sqrt),
    "clamp": ("Clip", ["zero", "one"], {}, lambda x: x.clamp(0, 1)),
    "clamp from below": ("Clip", ["zero"], {}, lambda x: x.clamp(min=0)),
    "ReLU6": ("Clip", ["zero", "six"], {}, F.relu6),
    "Max": ("Max", ["zero"], {}, lambda x: x.maximum(torch.tensor(0.0))),
    "Min": ("Min", ["one"], {}, lambda x: x.minimum(torch.tensor(1.0))),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_onnx_operators_have_pytorchs_gradients(name):
    op, operands, attributes, function = OPERATORS[name]
    nodes = [make_node("Constant", [], [key], value_float=float(NUMBERS[key])) for key in operands]
    model = make_model([*nodes, make_node(op, ["x", *operands], ["y"], **attributes)], {"x": [len(POINTS)]}, ["y"])
    captured = capture(Function(torch.neg), (POINTS,))  # for its input and output; the trainer runs the model above
    flowing = torch.where(POINTS == 0, 0.0 if op == "Sqrt" else 2.0, 1.0)
    with Trainer(captured, {}, lt_model_source.of(model.SerializeToString())) as trainer:
        (found,) = trainer.forward([POINTS])
        trainer.backward({0: flowing})
    x = POINTS.clone().requires_grad_()
    expected = function(x)
    expected.backward(flowing)
    for ours, theirs in ((found, expected), (*trainer.gradients.values(), x.grad)):
        torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-30, equal_nan=True)
