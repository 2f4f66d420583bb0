"""An autograd.Function gets its own backward(), inside the graph if that only scales each element's gradient."""

import pytest
import torch
from torch import nn
from twins import Function, compare, learn


def with_backward(backward, forward=lambda x, other: (x * 2).round()):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, x, other):
            y = forward(x, other)
            context.save_for_backward(x, other, y)
            return y

        @staticmethod
        def backward(context, gradient):
            result = backward(gradient, *context.saved_tensors)
            return result if isinstance(result, tuple) else (result, None)

    torch.manual_seed(0)
    layers = {name: nn.Linear(3, 3) for name in ("first", "other", "last")}
    return Function(lambda m, x: m.last(Custom.apply(m.first(x), m.other(x))) + m.other(x), **layers)


def steps(net):
    return [learn(net, torch.randn(3, 3)) for _ in range(2)]


def zeroed_outside(g, x, other, y):
    g = g.clone()
    g[x.abs() > 0.5] = 0
    return g.mul_(2)


SCALING = {
    "straight through": lambda g, x, other, y: g,
    "reversed": lambda g, x, other, y: g.neg() * 0.3,
    "surrogate": lambda g, x, other, y: g / (1 + 4 * x.abs()) ** 2,
    "from the result": lambda g, x, other, y: (1 - y) * g + g,
    "where": lambda g, x, other, y: torch.where(x > 0, g, 0),
    "masked": lambda g, x, other, y: g.masked_fill(x > x.mean(), 0),
    "assigned": zeroed_outside,
    "two operands": lambda g, x, other, y: (g * other, g * x),
}
OTHERS = {
    "clipped": lambda g, x, other, y: g.clamp(-0.01, 0.01),
    "shifted": lambda g, x, other, y: g + 1,
    "squared": lambda g, x, other, y: g * g,
    "inverse": lambda g, x, other, y: x / (g + g),
    "transposed": lambda g, x, other, y: g.t(),
    "mixed": lambda g, x, other, y: g - g.mean(),
    "filled": lambda g, x, other, y: g.masked_fill(x > 0, 1),
    "by its own sign": lambda g, x, other, y: torch.where(g > 0, g, 0),
    "rounded": lambda g, x, other, y: (g * 9).to(torch.int32).float(),
    "constant": lambda g, x, other, y: x,
}


@pytest.mark.parametrize("backward", SCALING.values(), ids=SCALING)
def test_one_that_scales_stays_in_the_graph(backward):
    compare(with_backward(backward), steps)


def test_one_that_returns_its_input():
    compare(with_backward(SCALING["reversed"], lambda x, other: x.view_as(x)), steps)


@pytest.mark.parametrize("backward", OTHERS.values(), ids=OTHERS)
def test_any_other_is_left_to_pytorch(backward, every_segment):
    compare(with_backward(backward), steps, tolerance=1e-3)


def test_one_that_scales_in_a_part_that_pytorch_runs(divided):
    model = with_backward(SCALING["surrogate"])
    compare(nn.Sequential(model, Function(lambda _, x: x if x.sum() > 0 else -x)), steps)
