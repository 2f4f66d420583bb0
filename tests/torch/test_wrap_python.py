"""A wrapped module does at every call what its Python code says, and still runs as one graph."""

import random
import warnings
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint, checkpoint_sequential
from twins import Function, assert_same, compare, images, learn, runs_in_lowtide, small_net

from lowtide import BudgetError, UsageError
from lowtide.torch import CaptureError, plan, wrap
from lowtide.torch.wrap import recompiles

SHIFT = 0.0


class Scaled(nn.Linear):
    gain = 1.0

    def forward(self, x, power=1):
        return (super().forward(x) * self.gain + SHIFT + self.far.away.inside.of.it) ** power


def nested(value):
    for name in ("it", "of", "inside", "away"):
        value = SimpleNamespace(**{name: value})
    return value


CHANGES = {
    "a global": lambda m, patch: patch.setitem(globals(), "SHIFT", 2.0),
    "a class attribute": lambda m, patch: patch.setattr(Scaled, "gain", 3.0),
    "an attribute over it": lambda m, patch: setattr(m[0], "gain", 3.0),
    "a distant attribute": lambda m, patch: setattr(m[0].far.away.inside.of, "it", 5),
    "a default": lambda m, patch: patch.setattr(Scaled.forward, "__defaults__", (2,)),
    "a method": lambda m, patch: patch.setattr(Scaled, "forward", lambda self, x: -x),
    "an assigned forward": lambda m, patch: setattr(m[0], "forward", lambda x: -x),
    "a first hook": lambda m, patch: m[0].register_forward_hook(lambda layer, args, y: y * 2),
    "a first pre-hook": lambda m, patch: m[0].register_forward_pre_hook(lambda layer, args: args[0] * 2),
    "a global hook": lambda m, patch: patch.setitem(nn.modules.module._global_forward_hooks, -1, doubling_tanh),
    "a further layer": lambda m, patch: m.append(nn.Sigmoid()),
    "a weight's shape": lambda m, patch: setattr(m[0].bias, "data", torch.ones(1)),
}


def doubling_tanh(layer, args, y):
    return y * 2 if isinstance(layer, nn.Tanh) else None


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_after_the_first_calls_is_followed(change, monkeypatch):
    model, x = nn.Sequential(Scaled(3, 3), nn.Tanh()), torch.rand(2, 3)
    model[0].far = nested(0)
    net = wrap(model)
    before = [net(x) for _ in range(2)][-1]
    change(model, monkeypatch)
    assert_same(net(x), model(x))
    assert not torch.allclose(net(x), before)


def test_code_that_asks_whether_a_weight_is_trained():
    def body(self, x):
        with torch.set_grad_enabled(self.first.weight.requires_grad):
            x = self.first(x)
        return self.second(x)

    def scenario(net):
        return [learn(net, torch.rand(2, 3)) for net.first.weight.requires_grad in (False, False, True)]

    compare(Function(body, first=nn.Linear(3, 3), second=nn.Linear(3, 3)), scenario)


def test_attributes_as_state_cache_and_scratch():
    def body(self, x):
        if self.table is None:
            self.table = torch.arange(3) / 2
        self.scratch = [self.layer(x + self.state), self.table]
        self.state = self.scratch[0].tanh() * self.scratch[1]
        self.log.append(self.state.detach().mean())
        return self.state * 2

    def scenario(net):
        sum(net(torch.rand(2, 3)).sin().sum() for _ in range(3)).backward()
        return net.state, net.log, net.table

    compare(Function(body, layer=nn.Linear(3, 3), table=None, state=0.0, log=[]), scenario)


def test_layers_in_a_plain_dict_are_trained():
    def scenario(net):
        return learn(net, images()), net.layers["a"].weight.grad

    compare(Function(lambda self, x: self.layers["a"](x), layers={"a": nn.Conv2d(3, 1, 1)}), scenario)


def test_a_single_layer_whose_weight_a_hook_computes():
    compare(nn.utils.spectral_norm(nn.Conv2d(3, 2, 1)), lambda net: [learn(net, images()) for _ in range(2)])


def test_a_counter_costs_no_capture_and_few_compilations(captured):
    def body(self, x):
        self.calls += 1
        return self.layer(x)

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        net = compare(
            Function(body, layer=nn.Linear(3, 3), calls=0), lambda n: [n(torch.rand(2, 3)) for _ in range(12)]
        )
    assert net.calls == 12 and len(captured) == 1


def test_a_number_that_changes_at_every_call_becomes_an_input(captured):
    def scenario(net):
        return [learn(net, torch.rand(2, 3), step) for step, net.gain in enumerate(np.linspace(1, 2, 12).tolist())]

    compare(Function(lambda self, x, step: self.layer(x) * (1 - self.gain) + step, layer=nn.Linear(3, 3)), scenario)
    assert len(captured) <= recompiles.STATIC_CALLS + 2


def test_an_option_that_keeps_changing_gets_a_warning(monkeypatch):
    monkeypatch.setattr(recompiles, "WARNING_STREAK", 6)
    net = wrap(Function(lambda _, x, limit: x.clamp(max=limit)))
    with pytest.warns(RuntimeWarning, match=r"a number keeps changing.*x.clamp"):
        assert all(net(torch.tensor([99.0]), step + 0.5) == step + 0.5 for step in range(12))


def test_shapes_may_keep_changing():
    def body(self, x):
        y = self.net(x)
        return F.interpolate(y, x.shape[2:]).view(len(x), -1) / x.shape[2], y.shape[3]

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        compare(Function(body, net=small_net()), lambda net: [learn(net, images(side=side)) for side in range(9, 20)])


def test_a_guard_that_keeps_failing_gets_a_warning_and_then_an_error(monkeypatch):
    monkeypatch.setattr(recompiles, "WARNING_STREAK", 2)
    monkeypatch.setattr(recompiles, "LIMIT", 4)
    net = wrap(type("a\x1b[2J", (Function,), {})(lambda self, x: x * len(self.label)))
    with pytest.warns(RuntimeWarning, match=r"captured a\\x1b\[2J anew.*label"):
        for net.label in ("a", "bb", "ccc", "dddd"):
            assert net(torch.ones(1)) == len(net.label)
    net.label = "eeeee"
    with pytest.raises(CaptureError, match=r"last 4 calls.*label"):
        net(torch.ones(1))


def test_dynamos_own_limit_and_switches_do_not_apply(monkeypatch):
    net = wrap(Function(lambda self, x, word: self.layer(x) * len(word), layer=nn.Linear(3, 3)))
    with torch._dynamo.config.patch(recompile_limit=1, accumulated_recompile_limit=1, disable=True):
        assert all(runs_in_lowtide(net(torch.rand(3), word)) for word in ("a", "bb", "ccc"))


def test_a_type_check_that_is_written_for_torchscript():
    model = Function(lambda _, x, y: x * 2 + y if torch.jit.isinstance(y, torch.Tensor) else x * 2)
    compare(model, lambda net: [net(images(), y) for y in (None, images())])


def test_numbers_by_way_of_tensors_and_numpy():
    def body(self, x):
        y = self.layer(x) / np.sqrt(x.shape[1])
        y = y - y.mean(torch.arange(2, x.dim()).tolist(), keepdim=True)
        return y.reshape(-1, int(np.prod(y.shape[1:]))) * torch.tensor(4.0).sqrt().item()

    compare(Function(body, layer=nn.Conv2d(3, 2, 1)), lambda net: learn(net, images()))


def test_a_numpy_scalar_keeps_its_type():
    def body(self, x):
        area, side = np.prod(x.shape[2:]), np.sqrt(x.shape[1])
        y = self.layer(x).view(-1, 2 * area) / side
        for part in range(np.ceil(side).astype(int)):
            y = y + y[:, area // 9 + part, None] * (area > 3 and not isinstance(area, int))
        self.size = area + x.shape[area // 81]
        return nn.functional.pad(y, (0, np.max([1, 2]))), area, side.item(), area * side, side.astype(np.float32)

    def scenario(net):
        y, *numbers = learn(net, images())
        return y, [(type(number).__name__, float(number)) for number in (*numbers, net.size)]

    wrapped = compare(Function(body, layer=nn.Conv2d(3, 2, 1)), scenario)
    assert len(plan(wrapped, images()).graphs) == 1


@pytest.mark.parametrize("source", [random, np.random, "own", "own numpy"])
def test_pythons_and_numpys_generators_are_drawn_from_at_every_call(source, every_segment):
    def scenario(net):
        random.seed(0)
        np.random.seed(0)
        net.source = {"own": random.Random(0), "own numpy": np.random.default_rng(0)}.get(source, source)
        return [net(torch.ones(2)) for _ in range(3)]

    compare(Function(lambda self, x: x * self.source.random()), scenario)


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpoints_are_part_of_the_graph(reentrant):
    def body(self, x):
        def inner(y):
            self.kept = checkpoint(self.second, y, use_reentrant=reentrant)
            return self.kept.sin(), y * 2

        y = checkpoint_sequential(self.first, 2, x, use_reentrant=reentrant)
        return checkpoint(inner, y, use_reentrant=reentrant)

    model = Function(body, first=nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), second=nn.Linear(3, 3))
    compare(model, lambda net: learn(net, torch.rand(2, 3, requires_grad=True)))


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_around_the_first_call(reentrant):
    def scenario(net):
        return learn(lambda x: checkpoint(net, x, use_reentrant=reentrant), images(requires_grad=True))

    def counting(self, x):
        self.total += x.detach().mean()
        return self.layers(x)

    model = Function(counting, layers=small_net())
    model.register_buffer("total", torch.zeros(()))
    compare(model, scenario)


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"encoder": nn.Conv2d(3, 2, 1), "decoder": nn.Conv2d(2, 3, 1)})

    def decode(self, z):
        return self.parts["decoder"](z)

    def sample(self, count):
        return self.parts["decoder"](torch.ones(count, 2, 64, 64))

    def encode(self, x):
        return next(self.children())["encoder"](x)

    def forward(self, x):
        return self.decode(self.encode(x))

    def frozen(self):
        self.parts.requires_grad_(False)
        return self

    def describe(self, word):
        return word, type(self)


def test_other_methods_run_inside_the_budget():
    x = images(side=64)
    for call in (lambda net: net.decode(x[:, :2]), lambda net: net.sample(2), lambda net: net.encode(x)):
        compare(Codec(), lambda net, call=call: learn(call, net), tolerance=1e-3)
        with pytest.raises(BudgetError):
            call(wrap(Codec(), 1024))
    net = wrap(Codec())
    assert net.describe("it") == ("it", type(net)) and net.frozen() is net


def test_a_loss_runs_in_the_same_graph():
    def loss(y, target):
        return F.cross_entropy(y, target["labels"]) * target["weight"]

    model, x, target = small_net().eval(), images(), {"labels": torch.randint(2, (2, 4, 4)), "weight": 2}
    net = wrap(model, loss=loss)
    found, expected = net(x, target=target), loss(model(x), target)
    assert runs_in_lowtide(found)
    assert_same((found, net(x)), (expected, model(x)))
    assert_same(*(torch.autograd.grad(each, model[0].weight) for each in (found, expected)))
    with pytest.raises(UsageError, match="the loss is a function"):
        wrap(model, loss="dice")


def test_a_wrapped_part_keeps_its_budget_under_torch_compile():
    model = nn.Sequential(OrderedDict(part=wrap(small_net(), 1024), last=nn.ReLU()))
    with pytest.raises(BudgetError):
        torch.compile(model, backend="eager")(images())
