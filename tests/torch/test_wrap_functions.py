"""An autograd.Function stays inside the graph, with its own backward()."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Function, compare, images, learn

from lowtide.torch import plan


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


BACKWARDS = {
    "straight through": lambda g, x, other, y: g,
    "reversed": lambda g, x, other, y: g.neg() * 0.3,
    "surrogate": lambda g, x, other, y: g / (1 + 4 * x.abs()) ** 2,
    "from the result": lambda g, x, other, y: (1 - y) * g + g,
    "where": lambda g, x, other, y: torch.where(x > 0, g, 0),
    "masked": lambda g, x, other, y: g.masked_fill(x > x.mean(), 0),
    "assigned": zeroed_outside,
    "two operands": lambda g, x, other, y: (g * other, g * x),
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
    "broadcast": lambda g, x, other, y: torch.stack([g, g * x]).double(),
}


@pytest.mark.parametrize("backward", BACKWARDS.values(), ids=BACKWARDS)
def test_any_backward_stays_in_the_graph(backward):
    compare(with_backward(backward), steps, tolerance=1e-3)


def test_one_that_returns_its_input():
    compare(with_backward(BACKWARDS["reversed"], lambda x, other: x.view_as(x)), steps)


def test_a_backward_that_clips_does_not_see_the_scale_of_a_float16_loss():
    compare(with_backward(lambda g, *_: g.clamp(-0.3, 0.3), lambda x, _: x * 2), steps, 1e-2, precision="fp16")


def test_either_half_may_call_pytorch(foreign_calls):
    compare(with_backward(lambda g, x, *_: (g * x).erfc().i0(), lambda x, _: x.i0()), steps, tolerance=1e-3)
    assert foreign_calls


def test_one_in_a_part_that_pytorch_runs(divided):
    model = with_backward(BACKWARDS["surrogate"])
    compare(nn.Sequential(model, Function(lambda _, x: x if x.sum() > 0 else -x)), steps)


class Three(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.factor, signs = factor, x.sign()
        context.mark_non_differentiable(signs)
        return x * factor, x.exp(), signs, x.argmax(0)

    @staticmethod
    def backward(context, first, second, *_):
        return (first * context.factor + 1) * (second.abs() + 2), None


@pytest.mark.parametrize("used", [(0, 1, 2, 3), (0,), (1, 2)])
def test_several_results_of_which_some_are_unused(used):
    def body(self, x):
        results = Three.apply(self.layer(x), 3)
        return [results[index] for index in used]

    compare(Function(body, layer=nn.Linear(3, 3)), steps)


class Binarised(torch.autograd.Function):
    @staticmethod
    def forward(context, weight):
        context.save_for_backward(weight)
        return weight.sign() * weight.abs().mean()

    @staticmethod
    def backward(context, gradient):
        return gradient.tanh() * (context.saved_tensors[0].abs() < 0.15)


def test_one_on_a_weight_that_is_used_twice():
    def body(self, x):
        return F.conv2d(F.conv2d(x, Binarised.apply(self.layer.weight)), Binarised.apply(self.layer.weight))

    compare(Function(body, layer=nn.Conv2d(3, 3, 3, bias=False)), lambda net: learn(net, images()))


class Blur(torch.autograd.Function):
    @staticmethod
    def forward(context, x, taps):
        context.save_for_backward(taps)
        return F.conv2d(x, taps, padding=1, groups=len(taps))

    @staticmethod
    def backward(context, gradient):
        (taps,) = context.saved_tensors
        return Blur.apply(gradient, taps.flip(2, 3)), None


def test_the_convolutions_in_both_halves_stream():
    layers = {"first": nn.Conv2d(3, 64, 1), "last": nn.Conv2d(64, 1, 1), "taps": torch.rand(64, 1, 3, 3) / 9}
    model, x = (
        Function(lambda m, x: m.last(Blur.apply(m.first(x), m.taps))[..., ::4, ::4].mean(), **layers),
        images(1, 256),
    )
    net = compare(model, lambda net: learn(net, x), budget="6M")  # one wide tensor has 16 MiB
    assert not plan(net, x).outside


class Counting(torch.autograd.Function):
    @staticmethod
    def forward(context, x, total):
        context.save_for_backward(total)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        context.saved_tensors[0].add_(gradient.sum())
        return gradient, None


def test_a_backward_that_changes_a_buffer_is_left_to_pytorch(every_segment):
    model = Function(
        lambda m, x: m.last(Counting.apply(m.first(x), m.total)), first=nn.Linear(3, 3), last=nn.Linear(3, 3)
    )
    model.register_buffer("total", torch.zeros(()))
    assert compare(model, steps).total != 0


class InPlace(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(context, gradient):
        return gradient * 7


class Unmaterialised(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.set_materialize_grads(False)
        return x * 2, x * 3

    @staticmethod
    def backward(context, first, second):
        return first * (5 if second is None else 1)


class OfModule(torch.autograd.Function):
    @staticmethod
    def forward(context, x, module):
        context.module = module
        return x * module.layer.bias

    @staticmethod
    def backward(context, gradient):
        return gradient * context.module.gain, None


class Constant(torch.autograd.Function):
    @staticmethod
    def forward(context, x, _):
        context.mark_non_differentiable(y := x * 2)
        return y

    @staticmethod
    def backward(context, gradient):
        return gradient, None


class Empty(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.shape = x.shape
        return x.new_empty(0, 3)

    @staticmethod
    def backward(context, gradient):
        return gradient.new_ones(context.shape)


@torch.compiler.allow_in_graph
def hidden_from_dynamo(x):
    return Binarised.apply(x)


class Sum(torch.autograd.Function):
    @staticmethod
    def forward(context, *terms):
        return sum(terms)


BEYOND_DYNAMO = {
    "any number of operands": lambda m, x: m.layer(Sum.apply(x, x.sin())),
    "marks a real context": lambda m, x: Constant.apply(y := m.layer(x), m) * y,
    "empty": lambda m, x: Empty.apply(m.layer(x)).sum(),
    "allowed in the graph": lambda m, x: m.layer(hidden_from_dynamo(m.layer(x))),
    "in place": lambda m, x: (InPlace.apply(y := m.layer(x)), y.sin())[1],
    "no zeros": lambda m, x: Unmaterialised.apply(m.layer(x))[0],
    "reads a module later": lambda m, x: OfModule.apply(m.layer(x), m) * m.gain.add_(1).detach().clone(),
    "needs no gradient": lambda m, x: OfModule.apply(x, m) + x @ m.layer.weight,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("body", BEYOND_DYNAMO.values(), ids=BEYOND_DYNAMO)
def test_what_dynamos_graphs_would_lose_is_left_to_pytorch(body, every_segment):
    model = Function(body, layer=nn.Linear(3, 3))
    model.register_buffer("gain", torch.ones(()))
    compare(model, steps)


def test_a_number_that_keeps_changing():
    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(context, x, strength):
            context.strength = strength
            return x.view_as(x)

        @staticmethod
        def backward(context, gradient):
            return gradient.neg() * context.strength, None

    model = Function(lambda m, x, strength: Reversed.apply(m.layer(x), strength), layer=nn.Linear(3, 3))
    compare(model, lambda net: [learn(net, torch.rand(3), step / 7) for step in range(1, 7)])
