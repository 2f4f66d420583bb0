"""wrap with the engine that it takes for a device without a backend, forced on the CPU."""

import pytest
import torch
from replayed import LiveTensors, watching
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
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


class ProductTypes(TorchDispatchMode):
    """Notes each product's operator, and the sizes and types of its factors."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if (name := operator.overloadpacket.__name__) in ("convolution", "convolution_backward", "mm", "bmm"):
            self.seen.append((name, {*args[0].shape, *args[1].shape}, {args[0].dtype, args[1].dtype}))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("asked", [torch.bfloat16, torch.float16, "bf16"])
def test_products_run_in_the_type_that_was_asked_for(asked):
    """Only the layer with 11 outputs runs without autocast. Its operands are stored in 16 bits all the same."""

    def body(m, x):
        y = m.linear(m.conv(x).clamp(max=1e6))
        with torch.autocast("cpu", enabled=False):
            y = m.exact(y.float())
        return m.last(y)

    model = Function(
        body, conv=nn.Conv2d(3, 4, 3), linear=nn.Linear(7, 6), exact=nn.Linear(6, 11), last=nn.Conv2d(4, 2, 1)
    )
    is_autocast, x = asked != "bf16", images(requires_grad=True)
    net, dtype = (wrap(model), asked) if is_autocast else (wrap(model, precision=asked), torch.bfloat16)
    with torch.autocast("cpu", dtype, is_autocast):
        learn(net, x)
        y = net(x)
    with ProductTypes() as products:
        y.sum().backward()
    assert len(products.seen) >= 8
    for name, sizes, types in products.seen:
        assert types == {torch.float32 if is_autocast and {6, 11} <= sizes else dtype}, (name, sizes)


def test_a_filters_gradient_adds_its_steps_in_float32():
    """Each step's share is exact in bfloat16, and their sum is not."""
    layer, x = nn.Conv2d(8, 8, 1, bias=False), torch.zeros(1, 8, 4096, 64)
    x[..., 0, 0], x[..., -1, -1] = 1024, 1
    with watching() as watch:
        wrap(layer, "min", precision="bf16")(x).sum().backward()
    assert not watch.overruns
    assert layer.weight.grad.eq(1025).all()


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
