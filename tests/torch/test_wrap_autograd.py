"""What PyTorch's autograd lets a training loop do, it can do through a wrapped module."""

import contextlib

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import Function, assert_same, compare, gradients_of, images, learn, small_net

from lowtide import BudgetError
from lowtide.torch import wrap
from lowtide.torch.wrap.native_engine import NativeEngine


def test_an_optimiser_trains_it_through_a_short_batch_and_an_evaluation():
    def scenario(net):
        optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
        results = []
        for _ in range(2):
            for count in (4, 4, 3):
                optimizer.zero_grad()
                results.append(learn(net.train(), images(count)))
                optimizer.step()
            with torch.no_grad():
                results.append(net.eval()(images(4)))
        return results

    compare(small_net(), scenario)


def test_gradients_accumulate_and_reach_the_inputs():
    def scenario(net):
        x = images(requires_grad=True)
        learn(net, x * 2)
        learn(net, x)
        learn(net, images())
        return x.grad

    compare(small_net(), scenario)


def test_a_retained_graph_goes_backward_again():
    def scenario(net):
        x = images(requires_grad=True)
        y = net(x)
        y.sum().backward(retain_graph=True)
        slopes = torch.autograd.grad(y.square().sum(), [x, net[0].weight], retain_graph=True)
        y.cos().sum().backward()
        with pytest.raises(RuntimeError, match="a second time"):
            y.sum().backward()
        return slopes, x.grad

    compare(small_net(), scenario)


@pytest.mark.parametrize("budget", ["64M", "min"])
def test_several_calls_wait_for_one_backward(budget):
    def scenario(net):
        results = [net(images(side=side)) for side in (9, 12, 9)]
        results.append(net.eval()(images()))
        with torch.no_grad():
            net(images())
        results.append(net(results[1].repeat(1, 2, 1, 1)[:, :3]))
        sum(y.sin().sum() for y in results).backward()
        return results

    compare(small_net(), scenario, budget=budget)


def test_an_output_may_be_changed_in_place():
    compare(nn.Sequential(nn.Conv2d(3, 2, 1)), lambda net: net(images()).relu_().square().sum().backward())


def test_layers_are_frozen_and_thawed_and_keep_their_own_modes():
    def scenario(net):
        seen = []
        for frozen in (net[0], net[1].eval(), net[3], net):
            net.zero_grad()
            frozen.requires_grad_(False)
            y = net(images())
            if y.requires_grad:
                y.sin().sum().backward()
            seen.append((y, gradients_of(net)))
            frozen.requires_grad_(True)
        net[1].train()
        return seen, learn(net, images())

    compare(small_net(), scenario)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_statistics_move_without_gradients_too(mode):
    def scenario(net):
        with mode():
            first = net(images())
        return first, learn(net, images())

    compare(small_net(), scenario)


def test_what_the_loss_does_not_reach_gets_no_gradient():
    def body(self, x, other):
        h = self.trunk(x)
        # The second output's slope is infinite, and must not be multiplied by a zero.
        return self.head(h), self.aside(h * 0).abs().sqrt() + other, h.detach(), h.argmax(1)

    def scenario(net):
        other = torch.rand(2, 2, requires_grad=True)
        results = [net(torch.rand(2, 3), other) for _ in range(2)]
        for result in results:
            result[0].sum().backward()
        return results, other.grad

    layers = {name: nn.Linear(3, 3) for name in ("trunk", "head", "idle")}
    net = compare(Function(body, aside=nn.Linear(3, 2, bias=False), **layers), scenario)
    assert net.idle.weight.grad is None and net.aside.weight.grad is None


@pytest.mark.parametrize("victim", ["input", "weight"])
def test_a_change_before_backward_is_detected(victim):
    net, x = wrap(small_net()), images()
    y = net(x)
    with torch.no_grad():
        (x if victim == "input" else net[3].weight).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_dropout_follows_the_generator_and_backward_has_its_mask():
    net = wrap(nn.Dropout(0.25))
    x = torch.ones(4000, requires_grad=True)
    torch.manual_seed(3)
    first, second = net(x), net(x)
    torch.manual_seed(3)
    assert torch.equal(net(x), first) and not torch.equal(first, second)
    assert 0.22 < (first == 0).float().mean() < 0.28
    for y in (first, second, checkpoint(net, x, use_reentrant=False)):
        assert_same(torch.autograd.grad(y.sum(), x)[0], y.detach())
    before = torch.get_rng_state()
    assert torch.equal(net.eval()(x), x) and torch.equal(torch.get_rng_state(), before)


def test_a_buffer_that_each_pass_changes_is_kept_for_its_backward():
    def body(self, x):
        self.level.mul_(0.5).add_(x.detach().mean())
        return self.layer(x) * self.level.clone()

    def scenario(net):
        first, second = net(torch.rand(2, 3)), net(torch.rand(2, 3))
        (first.sin() + second.cos()).sum().backward()

    model = Function(body, layer=nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4)))
    model.register_buffer("level", torch.ones(()))
    compare(model, scenario)


def test_a_cumulative_average_counts_its_batches():
    compare(nn.BatchNorm2d(3, momentum=None), lambda net: [learn(net, images()) for _ in range(3)])


def test_autocast_gives_the_types_that_pytorch_does():
    def scenario(net):
        with torch.autocast("cpu", torch.bfloat16):
            results = net(images())
        assert [y.dtype for y in results] == [torch.bfloat16, torch.float32]
        sum(y.float().sin().mean() for y in results).backward()
        with torch.no_grad():
            return results, net(images())

    compare(Function(lambda self, x: (y := self.net(x), y.float() + 1), net=small_net()), scenario, tolerance=3e-2)


@pytest.mark.parametrize("spare", [torch.tanh, lambda y: (y * 0).sqrt()], ids=["finite", "infinite slope"])
def test_unused_outputs_get_zeros_if_the_plan_without_them_does_not_fit(monkeypatch, spare):
    backward = NativeEngine._backward

    def refusing(engine, call, token, gradients, ready):
        if any(gradient is None for gradient in gradients):
            raise BudgetError("too small", 1)
        return backward(engine, call, token, gradients, ready)

    def scenario(net):
        return [net(images())[0].sin().sum().backward() for _ in range(2)]

    monkeypatch.setattr(NativeEngine, "_backward", refusing)
    model = Function(lambda m, x: (y := m.net(x), spare(m.head(y))), net=small_net(), head=nn.Conv2d(2, 2, 1))
    with contextlib.nullcontext() if spare is torch.tanh else pytest.raises(BudgetError):
        compare(model, scenario, 1e-3)
