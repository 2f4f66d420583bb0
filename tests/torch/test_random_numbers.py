"""The distributions of a wrapped module's random numbers, which no sample can be compared with."""

import pytest
import torch
import torch.nn.functional as F
from exported import Function

from lowtide import DataError
from lowtide.torch import wrap

COUNT = 200_000
REALS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def draw(function, dtype=torch.float32, fill=0.0):
    torch.manual_seed(0)
    y = wrap(Function(function))(torch.full([COUNT], fill, dtype=dtype))
    assert y.dtype == dtype
    return y.double()


@pytest.mark.parametrize("dtype", REALS, ids=str)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, -1), (1024, 1088)])
def test_uniform_numbers_stay_below_their_upper_end(dtype, low, high):
    y = draw(lambda x: torch.empty_like(x).uniform_(low, high), dtype)
    assert low <= y.min() < low + (high - low) / 100
    assert high - (high - low) / 7 < y.max() < high
    assert y.mean().item() == pytest.approx((low + high) / 2, abs=(high - low) / 50)


def test_float64_numbers_have_more_digits_than_float32():
    y = draw(torch.rand_like, torch.float64)
    assert (y != y.float()).double().mean() > 0.99
    y = draw(lambda x: torch.normal(x, 1e-3), torch.float64, 1e9) - 1e9
    assert (y.mean().item(), y.std().item()) == pytest.approx((0, 1e-3), abs=1e-5)


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    y = draw(lambda x: F.alpha_dropout(torch.randn_like(x), 0.3, True))
    assert (y.mean().item(), y.std().item()) == pytest.approx((0, 1), abs=0.01)
    assert (y == y.mode().values).double().mean().item() == pytest.approx(0.3, abs=0.01)


def test_rrelu_draws_a_slope_for_each_element():
    y = draw(lambda x: F.rrelu(x, 0.1, 0.3, True), fill=-1)
    assert (y.min().item(), y.mean().item(), y.max().item()) == pytest.approx((-0.3, -0.2, -0.1), abs=1e-3)


@pytest.mark.parametrize(
    ("function", "fill", "cause"),
    [(torch.bernoulli, 1.5, "probability"), (lambda x: torch.normal(x, x), -1, "standard deviation")],
)
def test_parameters_out_of_range_are_errors(function, fill, cause):
    with pytest.raises(DataError, match=cause):
        draw(function, fill=fill)


def test_bernoulli_in_place_has_its_own_default_probability():
    """Stochastic depth with a rate of a half is traced without that argument."""
    drawn = wrap(Function(lambda x: x * x.new_empty(x.shape).bernoulli_(0.5)))(torch.ones(4000))
    assert 0.45 < drawn.mean() < 0.55
