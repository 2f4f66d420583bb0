"""wrap with the engine that it takes for a device without a backend, forced on the CPU."""

import pytest
import torch
from replayed import LiveTensors
from torch import nn
from twins import Function, assert_same, compare, gradients_of, images, learn, small_net

import lowtide
from lowtide.torch import engine, wrap
from lowtide.torch.capture import capture
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool

open_by_device = pool.open_engine


@pytest.fixture(autouse=True)
def replay_on_the_cpu(monkeypatch):
    monkeypatch.setattr(pool, "open_engine", ReplayEngine)


def test_the_device_chooses_the_engine():
    captured, settings = capture(small_net(), (images(),)), engine.Settings(0)
    chosen = {name: type(open_by_device(captured, settings, torch.device(name))) for name in ("cpu", "xpu")}
    assert [name for name, kind in chosen.items() if kind is ReplayEngine] == ["xpu"]
    with pytest.raises(lowtide.UsageError, match="float64"):
        open_by_device(captured, settings, torch.device("mps"))


def test_a_training_loop():
    def scenario(net):
        optimiser, seen = torch.optim.SGD(net.parameters(), 0.01), []
        for count in (2, 2, 1):
            x = images(count).contiguous(memory_format=torch.channels_last).requires_grad_()
            optimiser.zero_grad()
            seen += [net(x).mul_(2).sum().backward(), x.grad]
            optimiser.step()
        with torch.no_grad():
            return seen, net.eval()(images())

    compare(small_net(), scenario)


def test_several_calls_before_backward_and_a_retained_graph():
    def scenario(net):
        loss = net(images()).sin().sum() + net(images()).cos().sum()
        loss.backward(retain_graph=True)
        loss.backward()

    compare(small_net(), scenario)


def test_frozen_weights_and_an_unused_output():
    model = Function(lambda m, x: (m.a(x), m.b(x).sqrt()), a=small_net(), b=small_net())
    model.a[0].requires_grad_(False)
    compare(model, lambda net: [net(images())[0].sum().backward() for _ in range(2)])


def test_a_repeated_forward_pass_draws_the_same_mask():
    net = wrap(nn.Dropout(0.5))
    first, second = (torch.ones(50, 50, requires_grad=True) for _ in range(2))
    results = net(first), net(second)
    sum(y.sum() for y in results).backward()
    assert not torch.equal(*results)
    assert_same((first.grad, second.grad), tuple(y.detach() for y in results))


def test_results_share_no_memory_with_the_callers_tensors_or_the_saved_ones():
    def scenario(net):
        x, flowing = torch.rand(3, 4, requires_grad=True), torch.rand(12)
        results = net(x)
        for y in results if net is not model else ():  # PyTorch's own gradient of exp reads its result
            y.data.zero_()
        torch.autograd.backward(results, (flowing, flowing.view(3, 4)))
        return x.detach(), x.grad, flowing

    model = Function(lambda _, x: (x.reshape(12).clone(), x.exp()))
    compare(model, scenario)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 0.3), (torch.float16, 0.04)])
def test_autocast(dtype, tolerance):
    def scenario(net):
        with torch.autocast("cpu", dtype):
            return learn(net, images())

    compare(small_net(), scenario, tolerance)


def test_only_saved_tensors_stay_between_the_passes_and_nothing_after():
    net, x = wrap(nn.Sequential(nn.Conv2d(3, 8, 1), nn.Tanh(), nn.Conv2d(8, 1, 1))), images(side=64)
    learn(net, x)
    with LiveTensors() as tensors:
        y = net(x)
        assert tensors.live - y.nbytes <= 2 * (8 + 3) * y.nbytes
        y.backward(torch.ones_like(y))
        assert tensors.live == y.nbytes
    assert all(gradient is not None for gradient in gradients_of(net).values())


def test_a_small_budget_is_refused_with_the_smallest_that_works():
    with pytest.raises(lowtide.BudgetError, match=r"^a budget of") as refusal:
        wrap(small_net(), "64K")(images())
    assert "spill" not in str(refusal.value)
    compare(small_net(), lambda net: learn(net, images()), budget=refusal.value.min_bytes)


def test_a_spill_directory_is_refused(tmp_path):
    with pytest.raises(lowtide.UsageError, match="cannot spill"):
        wrap(small_net(), spill_dir=tmp_path)(images())
