"""Operators that lowtide lacks are called in PyTorch from within one plan. PyTorch runs nothing between graphs."""

import numpy as np
import pytest
import torch
from torch import nn
from twins import Function, assert_same, compare, gradients_of, images, learn

from lowtide import BudgetError, DataError
from lowtide.torch import CaptureError, plan, wrap
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool

pytestmark = pytest.mark.usefixtures("foreign_calls")


def between_layers(middle, **parts):
    torch.manual_seed(0)
    return Function(
        lambda m, x: m.last(middle(m, m.first(x))), first=nn.Conv2d(3, 4, 3), last=nn.Conv2d(4, 2, 3), **parts
    )


@torch.library.custom_op("tests::cubed", mutates_args=())
def cubed(x: torch.Tensor, noise: float = 0) -> torch.Tensor:
    return x**3 + noise * torch.rand_like(x) * np.random.rand() if noise else x**3


cubed.register_fake(lambda x, noise=0: torch.empty_like(x))
cubed.register_autograd(
    lambda ctx, gradient: (3 * ctx.x**2 * gradient, None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "x", inputs[0]),
)


def fourier_filter(_, y):
    return torch.fft.irfft2(torch.fft.rfft2(y)[..., :3].conj().mT.mT * torch.linspace(1, 0, 3), y.shape[2:])


def spectral_layer(m, y):
    spectrum = torch.fft.rfft2(y)
    kept = torch.zeros(spectrum.shape, dtype=torch.cfloat)
    kept[:, :, :2, :3] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :2, :3], m.modes)
    kept[:, 1].imag.mul_(2)
    return torch.fft.irfft2(kept, y.shape[2:])


def masked_spectrum(m, y):
    spectrum = torch.fft.fft2(y)
    return torch.fft.ifft2(spectrum * m.mask(spectrum.abs()).sigmoid()).real


def masked_frames(m, y):
    window = torch.hann_window(16)
    frames = torch.stft(y.flatten(1), 16, window=window, return_complex=True)
    return torch.istft(frames * frames.abs().sigmoid(), 16, window=window, length=196).view(y.shape)


def in_place(_, y):
    y = y.abs() + 1
    y[:, 1].lgamma_()
    return y


def without_gradient(_, y):
    with torch.no_grad():
        scale = y.i0().i0().mean()
    return y * scale + y.i0().detach().i0()


MIDDLES = {
    "operator": lambda _, y: (y.abs() + 1).lgamma(),
    "two types of result": lambda _, y: (found := y.cummax(2)).values + found.indices,
    "two results": lambda _, y: torch.matmul(*torch.linalg.qr(y + 3 * torch.eye(7))[::-1]),
    "an unused result": lambda _, y: y * torch.linalg.eigh(y @ y.mT).eigenvalues[..., None],
    "no operand": lambda _, y: y * torch.fft.fft(torch.ones(7, dtype=torch.cfloat)).real,
    "float64": lambda _, y: y.double().i0().float(),
    "custom operator": lambda _, y: cubed(y),
    "in place": in_place,
    "without gradient": without_gradient,
    "on a weight": lambda m, y: y @ torch.linalg.matrix_exp(m.square),
    "Fourier filter": fourier_filter,
    "inverse short-time transform": masked_frames,
    "complex weights": spectral_layer,
    "a complex tensor around a layer": masked_spectrum,
}


def model_of(name):
    torch.manual_seed(0)
    return between_layers(
        MIDDLES[name],
        modes=nn.Parameter(torch.randn(4, 4, 2, 3, dtype=torch.cfloat) / 4),
        square=nn.Parameter(torch.randn(7, 7) / 7),
        mask=nn.Conv2d(4, 4, 3, padding=1),
    )


def two_passes_at_once(net):
    x = images(requires_grad=True)
    (net(x).sin().sum() * net(images()).cos().mean()).backward()
    with torch.no_grad():
        return x.grad, net(x)


@pytest.mark.parametrize("name", MIDDLES)
def test_the_graph_stays_whole(name, foreign_calls):
    compare(model_of(name), two_passes_at_once, 1e-3)
    assert foreign_calls


@pytest.mark.parametrize("name", ["two types of result", "on a weight", "complex weights"])
def test_in_the_smallest_budget_and_under_replay(name, monkeypatch):
    compare(model_of(name), lambda net: learn(net, images()), 1e-3, budget="min")
    monkeypatch.setattr(pool, "open_engine", ReplayEngine)
    compare(model_of(name), two_passes_at_once, 1e-3, budget="min")


@pytest.mark.parametrize("name", ["operator", "Fourier filter", "on a weight"])
def test_under_autocast(name):
    def scenario(net):
        with torch.autocast("cpu"):
            y = net(images())
        y.float().mean().backward()
        return y

    compare(model_of(name), scenario, 3e-2)


def test_neighbours_share_one_call():
    (graph,) = plan(wrap(model_of("Fourier filter")), images()).graphs
    tasks = [task for stage in graph.to_dict()["stages"] for task in stage["tasks"]]
    assert sum(task["primitive"] == "foreign" for task in tasks) == 2  # one forward, and one backward


@pytest.mark.parametrize("spills", [False, True])
def test_the_operands_count_in_the_budget_and_no_budget_divides_the_call(foreign_calls, tmp_path, spills):
    model, x = between_layers(lambda _, y: y.i0()), images(2, 514)
    with pytest.raises(BudgetError) as refusal:
        wrap(model, 1024, spill_dir=tmp_path if spills else None)(x)
    assert 2 * 8 * 2**20 < refusal.value.min_bytes < 5 * 8 * 2**20  # the operand has 8 MiB
    compare(
        model, lambda net: net(x)[..., ::9, ::9].mean().backward(), budget="min", spill_dir=tmp_path if spills else None
    )
    assert len(foreign_calls) <= 3  # forward, perhaps again, and within the backward call


def test_random_numbers_are_pytorchs_and_a_repeated_pass_draws_the_same():
    model = between_layers(lambda _, y: cubed(y, 5.0).sin())
    compare(model, lambda net: (np.random.seed(0), two_passes_at_once(net), torch.rand(3), np.random.rand()), 1e-3)


def test_a_result_that_no_gradient_reaches_adds_no_nan():
    def body(self, x):
        values, vectors = torch.linalg.eigh(self.matrix)  # the values repeat, so the vectors have no gradient
        return values * x, vectors.abs().sum()

    compare(Function(body, matrix=nn.Parameter(torch.eye(3))), lambda net: net(torch.rand(3))[0].sum().backward())


@torch.library.custom_op("tests::in_memory_order", mutates_args=())
def in_memory_order(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided([x.numel()], [1]).clone()


in_memory_order.register_fake(lambda x: x.new_empty(x.numel()))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_custom_operator_gets_the_strides_that_the_code_asks_for(layout):
    def body(_, x):
        return in_memory_order(torch.fft.irfft(torch.fft.rfft(x, dim=1), dim=1).contiguous(memory_format=layout))

    compare(Function(body), lambda net: net(torch.rand(2, 4, 3, 5)))


def test_a_large_complex_convolution_is_not_called(divided):
    model = Function(lambda m, x: m.layer(torch.fft.fft2(x)).abs(), layer=nn.Conv2d(3, 3, 1, dtype=torch.cfloat))
    with pytest.raises(CaptureError, match="runs outside the budget"):
        wrap(model, "16M")(images(2, 320))


def test_a_gradient_that_nobody_wants_need_not_exist():
    model = Function(lambda m, a, x: torch.igamma(a, m.layer(x).exp()), layer=nn.Linear(3, 3))
    compare(model, lambda net: learn(net, torch.rand(3) + 1, torch.rand(3)))
    with pytest.raises(RuntimeError, match="not implemented"):
        learn(wrap(model), torch.rand(3, requires_grad=True), torch.rand(3))


def test_a_result_that_autograd_does_not_record_has_no_gradient():
    model = Function(
        lambda m, x: (torch.special.bessel_j1(y := m.layer(x)), torch.special.airy_ai(y) * y), layer=nn.Linear(3, 3)
    )
    compare(model, lambda net: learn(net, torch.rand(3)))


def test_an_error_in_pytorch_reaches_the_caller_and_harms_nothing():
    model = Function(lambda m, x: torch.linalg.inv(x * m.scale), scale=nn.Parameter(torch.ones(())))
    net = wrap(model)
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        net(torch.zeros(3, 3))
    assert gradients_of(model) == {"scale": None}
    assert_same(net(torch.eye(3) * 2), model(torch.eye(3) * 2))


def test_a_fake_kernel_that_is_wrong_is_named():
    shorter = torch.library.custom_op(
        "tests::shorter", lambda x: x[:1].clone(), mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    shorter.register_fake(torch.empty_like)
    with pytest.raises(DataError, match=r"tests::shorter gives the shape \[1\]"):
        wrap(Function(lambda _, x: shorter(x + 1)))(torch.rand(3))
