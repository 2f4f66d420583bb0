"""Gradient penalties and other uses of create_graph=True."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from twins import Function, compare, images, small_net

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
    "no_grad": lambda: [of(scaled_without_gradients)],
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_a_gradient_penalty(middle):
    compare(critic(*middle()), lambda net: [penalised(net) for _ in range(2)], tolerance=1e-3)


def test_one_through_several_graphs(every_segment):
    compare(critic(nn.Tanh(), of(lambda y: (y + 2).lgamma().permute(0, 1, 3, 2))), penalised, tolerance=1e-3)


def test_a_product_with_the_weights_hessian():
    def scenario(net):
        weights = list(net.parameters())
        slopes = torch.autograd.grad(net(images()).sin().sum(), weights, create_graph=True)
        sum((slope * torch.rand_like(slope)).sum() for slope in slopes).backward()

    compare(critic(nn.Tanh()), scenario, tolerance=1e-3)


def test_one_under_autocast():
    compare(critic(nn.Tanh()), lambda net: penalised(torch.autocast("cpu", torch.bfloat16)(net.__call__)), 5e-2)


def test_the_second_pass_keeps_the_budget(monkeypatch):
    budgets, open_engine = [], pool.open_engine
    monkeypatch.setattr(pool, "open_engine", lambda *args: budgets.append(args[1].budget) or open_engine(*args))
    penalised(wrap(critic(nn.Tanh()), 2**24))
    assert budgets == [2**24] * 2


def test_what_has_no_second_derivative_is_refused():
    with pytest.raises(UsageError, match=r"create_graph=True.*random numbers.*original module"):
        penalised(wrap(critic(nn.Dropout())))
    x = images(requires_grad=True)
    (slope,) = torch.autograd.grad(wrap(small_net())(x).sum(), x, create_graph=True)
    with pytest.raises(UsageError, match="third derivative"):
        torch.autograd.grad(slope.square().sum(), x, create_graph=True)
