"""Gradient penalties and other uses of create_graph=True."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Function, assert_same, compare, images, small_net

from lowtide import UsageError
from lowtide.torch import wrap
from lowtide.torch.wrap import pool


def penalised(net, x=None):
    x = (images() * 4 - 2 if x is None else x).requires_grad_()
    y = net(x)
    (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    loss = y.mean() + (slope.flatten(1).norm(dim=1) - 1).square().mean()
    loss.backward()
    return loss, x.grad


def critic(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), *middle, nn.Conv2d(4, 2, 3), nn.Tanh())


def of(function):
    return Function(lambda _, y: function(y))


def scaled_without_gradients(y):
    with torch.no_grad():
        scale = y.std()
    return y * scale * y.detach().sigmoid()


MIDDLES = {
    "leaky": lambda: [nn.LeakyReLU(0.2, inplace=True)],
    "relu and pools": lambda: [nn.ReLU(), nn.MaxPool2d(2, 1), nn.AvgPool2d(2, 1)],
    "smooth": lambda: [
        nn.Softplus(),
        nn.SiLU(),
        nn.GELU(),
        nn.ELU(),
        nn.SELU(),
        nn.CELU(0.5, inplace=True),
        nn.Mish(),
        nn.Sigmoid(),
    ],
    "far from 0": lambda: [of(lambda y: F.softplus(y * 200) / 200 + F.elu(y * 200) / 200)],
    "batch norm": lambda: [nn.BatchNorm2d(4), nn.Tanh()],
    "frozen batch norm": lambda: [nn.BatchNorm2d(4).eval(), nn.Tanh()],
    "instance norm": lambda: [nn.InstanceNorm2d(4, affine=True, track_running_stats=True), nn.Tanh()],
    "group and layer norm": lambda: [nn.GroupNorm(2, 4), nn.Tanh(), nn.LayerNorm(7)],
    "spectral norm": lambda: [nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 4, 1))],
    "resampling": lambda: [nn.ConvTranspose2d(4, 4, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear")],
    "products": lambda: [nn.Linear(7, 7), of(lambda y: (y @ y.mT).softmax(3) @ y)],
    "copies": lambda: [of(lambda y: torch.cat([F.pad(y[:, :2], [1] * 4), torch.ones(2, 2, 9, 9)], 1).flip(2).mT)],
    "data": lambda: [of(lambda y: y.tanh() * y.data)],
    "no_grad": lambda: [of(scaled_without_gradients)],
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_a_gradient_penalty(middle):
    compare(critic(*middle()), lambda net: [penalised(net) for _ in range(2)], tolerance=1e-3)


def test_one_through_several_graphs(every_segment):
    compare(
        critic(nn.Tanh(), of(lambda y: torch._dynamo.graph_break() or y.permute(0, 1, 3, 2))), penalised, tolerance=1e-3
    )


class Sign(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.sign()

    @staticmethod
    def backward(context, gradient):
        return gradient


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x, y := x**3)
        return y

    @staticmethod
    def backward(context, gradient):
        x, y = context.saved_tensors
        with torch.no_grad():
            factor = x.cos()
        return gradient * (Sign.apply(x) + y) * factor


@pytest.mark.parametrize(
    "middle",
    [
        Cube.apply,
        torch.i0,
        lambda y: torch.fake_quantize_per_tensor_affine(y, 0.1, 0, -9, 9) * y,
        lambda y: torch.fft.irfft(torch.fft.rfft(y).sin(), 7),
    ],
)
def test_one_through_what_only_pytorch_can_differentiate(middle, every_segment):
    compare(critic(nn.BatchNorm2d(4), of(middle), nn.Tanh()), lambda net: [penalised(net) for _ in range(2)], 1e-3)


NOISES = {
    "dropout": lambda y: F.dropout(y, 0.3),
    "in place": lambda y: F.dropout(y, inplace=True),
    "channels": lambda y: F.dropout2d(y),
    "unbatched channels": lambda y: F.dropout3d(y),
    "after an unused draw": lambda y: (torch.rand_like(y), y * torch.randn_like(y))[1],
    "stochastic depth": lambda y: y * torch.empty(len(y), 1, 1, 1).bernoulli_(0.5),
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_the_second_pass_draws_what_the_first_drew(noise):
    """Each element is sin(weight * x * factor), and the factor that was drawn is put out too."""

    def body(self, x):
        factor = noise(torch.ones_like(x) + 0 * x)
        return (self.weight * x * factor).sin(), factor

    torch.manual_seed(0)
    model, x = Function(body, weight=nn.Parameter(torch.rand(9))), images(8, requires_grad=True)
    y, factor = wrap(model)(x)
    found = [
        torch.autograd.grad(torch.autograd.grad(result.sum(), x, create_graph=True)[0].square().sum(), model.weight)
        for result in (y, (model.weight * x * factor.detach()).sin())
    ]
    assert factor.unique().numel() > 1
    assert_same(*found, 1e-3)


def test_a_product_with_the_weights_hessian():
    def scenario(net):
        weights = list(net.parameters())
        slopes = torch.autograd.grad(net(images()).sin().sum(), weights, create_graph=True)
        sum((slope * torch.rand_like(slope)).sum() for slope in slopes).backward()

    compare(critic(nn.Tanh()), scenario, tolerance=1e-3)


def test_one_through_weights_that_a_step_has_computed():
    """This is the inner loop of meta-learning."""

    def scenario(net):
        weights = dict(net.named_parameters())
        for _ in range(2):
            loss = torch.func.functional_call(net, weights, images()).sin().sum()
            slopes = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
            weights = {
                name: weight - 0.01 * slope for (name, weight), slope in zip(weights.items(), slopes, strict=True)
            }
        torch.func.functional_call(net, weights, images()).sin().sum().backward()

    compare(critic(nn.Tanh()), scenario, tolerance=1e-3)


def test_one_under_autocast():
    compare(critic(nn.Tanh()), lambda net: penalised(torch.autocast("cpu", torch.bfloat16)(net.__call__)), 5e-2)


def test_the_second_pass_keeps_the_budget(monkeypatch):
    budgets, open_engine = [], pool.open_engine
    monkeypatch.setattr(pool, "open_engine", lambda *args: budgets.append(args[1].budget) or open_engine(*args))
    penalised(wrap(critic(nn.Tanh()), 2**24))
    assert budgets == [2**24] * 2


def test_what_has_no_second_derivative_is_refused(foreign_calls):
    for middle in ([nn.AlphaDropout()], [nn.Dropout(), of(torch.i0)]):
        with pytest.raises(UsageError, match=r"create_graph=True.*random numbers.*original module"):
            penalised(wrap(critic(*middle)))
    x = images(requires_grad=True)
    (slope,) = torch.autograd.grad(wrap(small_net())(x).sum(), x, create_graph=True)
    with pytest.raises(UsageError, match="third derivative"):
        torch.autograd.grad(slope.square().sum(), x, create_graph=True)
