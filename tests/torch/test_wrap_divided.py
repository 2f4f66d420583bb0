"""Calls that lowtide and PyTorch share: graph breaks, and operators that no plan can call."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from twins import Function, assert_same, compare, gradients_of, images, learn, runs_in_lowtide, small_net

from lowtide import BudgetError, UsageError
from lowtide.torch import CaptureError, plan, wrap
from lowtide.torch.wrap import pool
from lowtide.torch.wrap.native_engine import NativeEngine

pytestmark = pytest.mark.usefixtures("every_segment")


def end_graph():
    torch._dynamo.graph_break()


def between_layers(middle):
    torch.manual_seed(0)
    return Function(lambda m, x: m.last(middle(m.first(x))), first=nn.Conv2d(3, 4, 3), last=nn.Conv2d(4, 2, 3))


def hooked(y):
    y.register_hook(lambda gradient: gradient * 3)
    return y


def in_modes(y):
    with torch.no_grad():
        scale = (y.abs() + 1).lgamma().mean()
    with torch.autocast("cpu", torch.bfloat16):
        product = (y.detach().exp().float().digamma().mT * 0 + 1) @ torch.ones_like(y)
    return y * scale * (product.dtype == torch.bfloat16)


def write_through_a_view(y):
    y = y + 1
    part, twin = y[:, 1], y.detach()
    end_graph()
    part.mul_(3)
    twin[:, 0].neg_()
    return y * part[:, None]


def write_to_what_a_graph_has_read(y):
    end_graph()
    z = (y + 1).sin()
    end_graph()
    y *= 2
    y.data.add_(1)
    return y + z


def view_that_needs_the_strides(y):
    z = (y * 2).permute(0, 2, 3, 1)
    end_graph()
    return z.permute(0, 3, 1, 2).view(-1).view(y.shape)


def complex_across_a_break(y):
    spectrum = torch.fft.rfft2(y).conj()
    end_graph()
    return torch.fft.irfft2(spectrum * 2, y.shape[2:])


@torch.compiler.disable
def in_pytorch(y):
    return y.cos()


def numpy_scalar_across_a_break(y):
    third = np.ceil(y.shape[2] / 3)
    end_graph()
    return y * int(third.astype(int))


def asserting(y):
    assert y.isfinite().all(), "it has diverged"
    return y


MIDDLES = {
    "branch": lambda y: y.tanh() if y.mean() > 0 else y.sigmoid(),
    "number": lambda y: y / y.abs().max().item(),
    "mask": lambda y: y - y[y > 0].mean(),
    "assertion": asserting,
    "numpy": lambda y: y + torch.from_numpy(y.detach().numpy().clip(0, 1)),
    "view that lowtide lacks": lambda y: y[1:].as_strided(y.shape, (0, 1, 2, 3)),
    "complex across a break": complex_across_a_break,
    "numpy scalar": numpy_scalar_across_a_break,
    "keywords of a checkpoint": lambda y: checkpoint(lambda y, args=1: y * args, y, args=3, use_reentrant=False),
    "gradient hook": hooked,
    "vmap": torch.vmap(lambda y: y.sin() * y.sum()),
    "modes": in_modes,
    "view": write_through_a_view,
    "write": write_to_what_a_graph_has_read,
    "strides": view_that_needs_the_strides,
}


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_the_layers_around_it_stay_in_lowtide(middle):
    net = compare(between_layers(middle), lambda net: [learn(net, images() * sign) for sign in (1, -1, 5)], 1e-3)
    assert not any("convolution" in line.operators for line in plan(net, images()).outside)
    assert runs_in_lowtide(net(images()))


@pytest.mark.parametrize("check", [asserting, lambda y: torch._assert_async(y.isfinite().all(), "diverged") or y])
def test_an_assertion_is_checked_at_every_call(check):
    net = wrap(between_layers(check))
    net(images())
    with pytest.raises((AssertionError, RuntimeError), match="diverged"):
        net(images() * torch.nan)


def test_a_mistake_gets_pytorchs_error():
    with pytest.raises(RuntimeError, match="to have 3 channels"):
        wrap(small_net())(torch.rand(1, 5, 9, 9))


def test_an_error_leaves_the_modes_as_they_were():
    def body(_, x):
        with torch.no_grad(), torch.autocast("cpu"):
            return torch.linalg.inv(x * 0)

    with pytest.raises(RuntimeError, match="singular"):
        wrap(Function(body))(torch.rand(3, 3))
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def test_a_graph_that_cannot_be_captured_at_all_runs_with_a_warning():
    def body(self, x, sizes):
        count = sizes[0]
        first = torch.zeros(1, count)
        return self.layer(x.expand(count, 3) + first)

    with pytest.warns(RuntimeWarning, match="outside the budget"):
        compare(Function(body, layer=nn.Linear(3, 2)), lambda net: learn(net, torch.rand(3), torch.tensor([3, 1])))
    assert not nn.modules.module._global_buffer_registration_hooks


def test_hooks_for_all_modules_see_only_the_users_layers():
    def scenario(net):
        seen = []
        with nn.modules.module.register_module_forward_hook(lambda layer, args, y: seen.append(y) or y * 2):
            return learn(net, images()), seen

    compare(small_net(), scenario, tolerance=1e-3)


def test_an_input_may_be_changed_in_place():
    def scenario(net):
        x = torch.randn(2, 3, 9, 9)
        return learn(net, x), x

    compare(nn.Sequential(nn.ReLU(inplace=True), small_net()), scenario)


def test_gradients_may_be_turned_on_inside():
    def body(self, x):
        with torch.enable_grad():
            x = x.clone().requires_grad_()
            return torch.autograd.grad(self.net(x).square().sum(), x)[0]

    compare(Function(body, net=small_net()), torch.no_grad()(lambda net: net(images())))


def test_the_code_may_take_the_gradient_of_an_activation():
    def body(self, x):
        features = self.first(x)
        (slope,) = torch.autograd.grad(self.last(features).tanh().sum(), features, create_graph=True)
        return slope.square()

    compare(Function(body, first=nn.Linear(3, 3), last=nn.Linear(3, 3)), lambda net: learn(net, torch.rand(3)))


def test_random_integers_are_pytorchs_and_divide_nothing():
    model = between_layers(lambda y: y[torch.randperm(len(y))] * torch.randint(1, 9, (len(y), 1, 1, 1)))
    net = compare(model, lambda net: [learn(net, images(4)) for _ in range(2)], 1e-3)
    assert len(plan(net, images(4)).graphs) == 1


@pytest.mark.parametrize("name", ["sequence", "list", "range", "enumerate", "zip", "last", "skips"])
def test_the_layers_on_either_side_of_a_break_in_a_loop_share_a_graph(name):
    def body(self, x):
        if name == "sequence":
            return self.layers(x)
        if name == "range":
            for index in range(len(self.layers)):
                x = self.layers[index](x)
        elif name == "last":
            for index, layer in enumerate(self.layers):
                x = layer(x) * (1 + (index < len(self.layers) - 1))
        elif name == "skips":
            skips = [x * 2] * 9
            for layer, skip in zip(self.layers, skips, strict=False):
                x = layer(x) + skip
        elif name == "list":
            for layer in self.layers:
                x = layer(x)
        else:
            for _, layer in enumerate(self.layers) if name == "enumerate" else zip(range(9), self.layers, strict=False):
                x = layer(x)
        return x

    def side():
        return [nn.Conv2d(3, 3, 1), nn.Tanh(), nn.Conv2d(3, 3, 1), nn.Tanh()]

    layers = nn.Sequential(*side(), Function(lambda _, x: end_graph() or x), *side())
    net = compare(Function(body, layers=layers), lambda net: learn(net, images()))
    assert len(plan(net, images()).graphs) == 2


def top_down(self, x):
    alias = levels = [x, x * 2, x * 3]
    for index, level in enumerate(levels):
        assert level.isfinite().all()
        if index < 2:
            alias[index + 1] = alias[index + 1] + self.layer(level)
    return levels[-1]


def worklist(self, x):
    self.pending = [x]
    for item in self.pending:
        if item.isfinite().all() and len(self.pending) < 3:
            self.pending.append(self.layer(item))
    return self.pending[-1]


def generated(self, x):
    for _, scaled in zip(range(3), (x * factor for factor in (1, 2, 3)), strict=True):
        assert scaled.isfinite().all()
        x = self.layer(scaled)
    return x


@pytest.mark.parametrize("body", [top_down, worklist, generated])
def test_a_loop_with_a_break_sees_what_its_body_has_changed(body):
    compare(Function(body, layer=nn.Linear(3, 3)), lambda net: learn(net, torch.rand(3)))


def test_a_break_in_one_sequences_last_layer_does_not_divide_another():
    def breaking():
        return Function(lambda _, x: end_graph() or x)

    wrap(nn.Sequential(nn.Tanh(), breaking()))(images())
    assert len(plan(wrap(nn.Sequential(nn.Tanh(), breaking(), *small_net())), images()).graphs) == 2


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_layers_in_a_checkpoint_with_a_break_stay_in_lowtide(reentrant):
    inner = between_layers(MIDDLES["branch"])
    model = Function(lambda m, x: checkpoint(m.inner, x, use_reentrant=reentrant), inner=inner)
    net = compare(model, lambda net: learn(net, images(requires_grad=True)))
    assert not any("convolution" in line.operators for line in plan(net, images()).outside)
    calls = []
    checkpoint(
        lambda x: calls.append(1) or x.sin(), images(requires_grad=True), use_reentrant=reentrant
    ).sum().backward()
    assert len(calls) == 2  # outside a wrapped module it still is a checkpoint


def test_a_long_loop_with_breaks_does_not_deepen_the_stack():
    def body(self, x):
        for _ in range(2):
            while x.sum() < 1500:
                x = x + 1
        return self.layer(x)

    assert runs_in_lowtide(wrap(Function(body, layer=nn.Linear(1, 1)))(torch.zeros(1)))


def test_the_gradient_of_a_hooked_layer():
    def scenario(net):
        kept, seen = [], []
        net[0].register_forward_hook(lambda layer, args, y: kept.append(y))
        net[1].register_forward_hook(lambda layer, args, y: y.register_hook(seen.append) and None)
        net[2].register_full_backward_hook(lambda layer, into, out: seen.append((into, out)))
        y = net(images())
        return torch.autograd.grad(y.square().sum(), kept), seen

    compare(small_net(), scenario, 1e-3)


def test_a_gradient_that_would_be_incomplete_is_refused():
    def body(self, x):
        self.features = self.first(x)
        return self.last(self.features)

    net = wrap(Function(body, first=nn.Linear(3, 3), last=nn.Linear(3, 3)))
    y = net(torch.rand(3))
    net.features.retain_grad()
    with pytest.raises(UsageError, match="forward hook"):
        y.sum().backward()
    loss = (y := net(torch.rand(3))).sum() + net.features.sum()
    assert torch.autograd.grad(loss, y, retain_graph=True)[0].eq(1).all()
    for inputs in ([net.features], [net.first.bias, net.features]):
        with pytest.raises(UsageError, match="forward hook"):
            torch.autograd.grad(loss, inputs, retain_graph=True)


def test_a_large_convolution_outside_the_budget_is_an_error_that_names_its_line():
    @torch.compiler.disable
    def uncompiled(x):
        return F.conv2d(x, torch.ones(8, 3, 1, 1))

    model = nn.Sequential(OrderedDict({"a\x1b[2J": Function(lambda _, x: uncompiled(x))}))
    assert_same(wrap(model, "1M")(x := images()), model(x))
    with pytest.raises(CaptureError, match=r"(?s)convolution runs outside the budget.*'a\\x1b\[2J'.*torch.ones\(8"):
        wrap(model, "1M")(images(side=64))


def test_so_is_attention():
    attend = torch.compiler.disable(lambda x: F.scaled_dot_product_attention(x, x, x))
    with pytest.raises(CaptureError, match=r"attention.* runs outside the budget"):
        wrap(Function(lambda _, x: attend(x)), "1M")(torch.rand(1, 2, 512, 32))


def growing_net():
    """Its second graph needs more than its first."""
    wide = [nn.Conv2d(3, 256, 3), nn.BatchNorm2d(256), nn.Conv2d(256, 256, 3), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(nn.Tanh(), Function(lambda _, x: x if x.abs().max() < 9 else -x), *wide)


def test_the_smallest_budget_is_that_of_all_graphs():
    model, x = growing_net(), images(side=16)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(BudgetError, match="all graphs") as refusal:
        wrap(model, 1024)(x)
    assert_same(model.state_dict(), before)
    compare(model, lambda net: learn(net, x), 1e-2, budget=refusal.value.min_bytes)
    with pytest.raises(BudgetError):
        wrap(model, refusal.value.min_bytes * 0.9)(x)


def test_a_numpy_scalar_stays_a_constant_behind_a_break():
    def body(self, x):
        area = np.prod(x.shape[2:])
        y = self.layer(x)
        end_graph()
        return y.view(-1, area).sin(), type(area), area

    wrapped = compare(Function(body, layer=nn.Conv2d(3, 2, 1)), lambda net: learn(net, images()))
    assert len(plan(wrapped, images()).graphs) == 2


def test_the_graphs_of_a_call_are_not_planned_again(monkeypatch):
    opened, open_engine = [], pool.open_engine
    monkeypatch.setattr(pool, "open_engine", lambda *args: opened.append(1) or open_engine(*args))
    layers = [(nn.Conv2d(width, width + 1, 1), Function(lambda _, x: end_graph() or x)) for width in range(3, 10)]
    net, counts = wrap(nn.Sequential(*(layer for pair in layers for layer in pair)), "32M"), []
    for _ in range(4):
        learn(net, images())
        counts.append(len(opened))
    assert counts[0] >= 7 and counts[-1] == counts[-2]


def repeats_and_peak(budget, monkeypatch):
    """For the third step of two graphs: how many repeat their forward pass, and what all engines hold at most."""
    torch.manual_seed(0)
    halves = [
        nn.Sequential(nn.Conv2d(3, width, 3), nn.GroupNorm(1, width), nn.Conv2d(width, 3, 3)) for width in (32, 33)
    ]
    repeats, peaks, backward = [], [], NativeEngine.backward
    net = wrap(nn.Sequential(halves[0], Function(lambda _, x: end_graph() or x), halves[1]), budget)

    def noting(engine, call, token, *args):
        records = [each for each in net._lowtide_driver.executor._engines._records.values() if each.engine]
        repeats.append(token is not engine._latest or engine in freed)
        peaks.append(sum(each.idle[0] if each.is_idle else each.engine.peak_bytes() for each in records))
        return backward(engine, call, token, *args)

    freed, free_arena = set(), NativeEngine.free_arena
    with monkeypatch.context() as patch:
        patch.setattr(NativeEngine, "backward", noting)
        patch.setattr(NativeEngine, "free_arena", lambda engine: freed.add(engine) or free_arena(engine))
        for _ in range(3):
            for each in (repeats, peaks, freed):
                each.clear()
            learn(net, images(side=200))
    return sum(repeats), max(peaks)


def test_the_graphs_of_a_call_keep_their_activations_if_the_budget_has_room(monkeypatch):
    repeats, together = repeats_and_peak(None, monkeypatch)
    assert repeats == 0
    for share, expected in [(1.2, 0), (0.9, 0), (0.55, 1)]:
        repeats, peak = repeats_and_peak(budget := int(share * together), monkeypatch)
        assert (repeats, peak <= budget) == (expected, True)


def test_plan_lists_what_pytorch_runs_and_changes_nothing(tmp_path):
    def body(self, x):
        self.calls.append(1)
        y = self.first(x).lgamma()
        return self.last(in_pytorch(y)) + torch.rand(())

    model = Function(
        body,
        first=nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4, momentum=None)),
        last=nn.Conv2d(4, 1, 1),
        calls=[],
    )
    net, x = wrap(model, "16M"), images(side=32)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    found = plan(net, x)
    assert_same((model.state_dict(), model.calls, torch.get_rng_state()), (before, [], generator))
    assert not any(gradients_of(model).values())
    assert len(found.graphs) == 2 and 0 < found.min_bytes <= found.planned_bytes <= 16 * 2**20
    lines = {line.operators[0]: line for line in found.outside if line.operators}
    assert {(line.file, line.bytes) for line in lines.values()} == {(__file__, 2 * 4 * 32 * 32 * 4)} and "cos" in lines
    assert (
        "lgamma is not supported" in lines["lgamma"].cause and "lgamma" in str(found) and "planned peak" in str(found)
    )
    for suffix in ("json", "html", "txt"):
        found.save(tmp_path / f"plan.{suffix}")
        assert "lgamma" in (tmp_path / f"plan.{suffix}").read_text()
    learn(wrap(model, found.min_bytes), x)


def test_assertions_hold_for_the_zeros_of_a_plan():
    def checking(y):
        assert y.isfinite().all() and not (y.isnan() | (y > 1e9)).any()
        return y

    assert len(plan(wrap(between_layers(checking)), images(side=128)).graphs) >= 2


def test_plan_refuses_what_a_call_would():
    with pytest.raises(BudgetError):
        plan(wrap(small_net(), 1024), images())
    with pytest.raises(UsageError, match="has returned"):
        plan(small_net(), images())
