"""wrap with the engine that it takes for an NVIDIA card. `make gpu-check` runs these tests on a real one."""

import copy
import gc
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from twins import Function, compare, gradients_of, images, learn, small_net

from lowtide import BudgetError
from lowtide.torch import engine, plan, wrap
from lowtide.torch.capture import capture
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import card_engine, pool

MIB = 2**20


def test_a_training_loop_that_changes_its_stream(card):
    def scenario(net):
        optimiser, seen = torch.optim.SGD(net.parameters(), 0.01), []

        def step():
            x = images(device=card.device).contiguous(memory_format=torch.channels_last).requires_grad_()
            optimiser.zero_grad()
            seen.extend([(net(x).sin().sum() + net(x * 2).cos().sum()).backward(), x.grad.cpu()])
            optimiser.step()
            seen.append(net[0].weight.detach().cpu().clone())  # which also waits for the stream

        step()
        with card.another_stream():
            step()
        with torch.inference_mode():
            return seen, net.eval()(images(device=card.device))

    compare(small_net().to(card.device), scenario, budget="16M", host_budget="1G")
    assert len(card.opened) == 2


def linear(card):
    torch.manual_seed(0)
    return nn.Linear(8, 8).to(card.device)


def test_its_memory_is_pytorchs(card):
    net, x = wrap(linear(card), "16M"), torch.rand(4, 8, device=card.device)
    gc.collect()
    before, planned = card.allocated_bytes(), plan(net, x)
    assert planned.graphs[0].to_dict()["device"] == "cuda:0" and card.allocated_bytes() == before
    net(x)
    assert card.allocated_bytes() - before == planned.planned_bytes == planned.min_bytes == 4 * MIB
    card.opened[-1].close()
    assert card.allocated_bytes() == before


def test_a_full_card_raises_pytorchs_error_and_the_next_call_works(card, monkeypatch):
    def full(memory, size):
        if memory.held_bytes() >= room:
            raise torch.OutOfMemoryError("the card is full")
        return new_block(memory, size)

    model, x, new_block = linear(card), torch.rand(4, 8, device=card.device), card_engine.CardMemory.new_block
    monkeypatch.setattr(card_engine.CardMemory, "new_block", full)
    net = wrap(model, "16M")
    for room in (0, 2 * MIB):  # noqa: B007
        with pytest.raises(torch.OutOfMemoryError):
            net(x)
    room = 4 * MIB
    torch.testing.assert_close(net(x), model(x))


INPUTS = {
    "unaligned": lambda x: x.flatten()[1:33].view(4, 8),
    "expanded": lambda x: x[:1, :8].expand(4, 8),
    "with gaps": lambda x: x[:4, ::2],
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_is_read_where_it_lies(card, name, monkeypatch):
    def scenario(net):
        x = torch.rand(8, 16, device=card.device, requires_grad=True)
        y = net(INPUTS[name](x))
        assert not hasattr(net, "_lowtide_driver") or {t.untyped_storage() for t in bound} <= {
            t.untyped_storage() for t in (x, y, *net.parameters())
        }
        return y.sin().sum().backward(), y, x.grad

    bound, lend = [], card_engine.CardMemory.lend
    monkeypatch.setattr(card_engine.CardMemory, "lend", lambda memory, x: bound.append(x) or lend(memory, x))
    compare(linear(card), scenario)


def test_a_bfloat16_output_has_no_float32_copy(card, monkeypatch):
    def scenario(net):
        with torch.autocast(card.device.type, torch.bfloat16):
            y = net(torch.rand(5, 1, 8, device=card.device))
        assert sum(x.shape == y.shape for x in bound) == 1  # the input
        return y.float().sin().sum().backward(), y, bound.clear(), bound.append(y)

    bound, lend = [], card_engine.CardMemory.lend
    monkeypatch.setattr(card_engine.CardMemory, "lend", lambda memory, x: bound.append(x) or lend(memory, x))
    compare(linear(card), scenario, tolerance=2e-2)


def test_foreign_calls_get_their_operands_on_the_card(card, foreign_calls):
    def body(m, x):
        filtered = torch.fft.irfft(torch.fft.rfft(m.layer(x))[:, :3], 8)
        return m.layer(filtered) + x.i0() + torch.linalg.matrix_exp(m.layer.weight)[:4]

    def scenario(net):
        x = torch.rand(5, 8, device=card.device, requires_grad=True)
        with card.another_stream():
            return learn(net, x[1:]).cpu(), x.grad.cpu()

    compare(Function(body, layer=linear(card)), scenario, 1e-3)
    assert foreign_calls and len(card.opened) == 1


def test_each_gradient_is_complete_when_it_is_announced(card):
    """DistributedDataParallel starts its exchange then."""
    model, x, announced = small_net().to(card.device), images(device=card.device), {}
    captured = capture(model, (x,))
    weights = model.state_dict(keep_vars=True)
    operands = [x, *(weights[name] for name in captured.weights)]
    call = engine.Operands.of(captured, operands, [tensor.requires_grad for tensor in operands], seed=0)
    opened = pool.open_engine(captured, engine.Settings(0), x.device)
    outputs, token = opened.forward(call)
    flowing = [torch.ones_like(y) if y.is_floating_point() else None for y in outputs]
    opened.backward(call, token, flowing, lambda name, gradient: announced.update({name: gradient.clone()}))
    model(x).sum().backward()
    torch.testing.assert_close(announced, gradients_of(model), atol=1e-4, rtol=1e-4)


def test_the_hosts_budget_holds_for_all_graphs_together(card):
    def held_on_host(net):
        records = net._lowtide_driver.executor._engines._records.values()
        engines = [record.engine for record in records if record.engine]
        return engines[0]._summary().shared_host_bytes + sum(each.host_bytes() for each in engines), len(engines)

    def after_three_shapes(host_budget):
        net = wrap(linear(card), "512M", host_budget=host_budget)
        for rows in (4, 5, 6):
            net(torch.rand(rows, 8, device=card.device))
        return held_on_host(net)

    together, count = after_three_shapes("4G")
    assert count == 3
    held, count = after_three_shapes(together - MIB)
    assert count == 2 and held <= together - MIB
    with pytest.raises(BudgetError, match="for the host is too small"):
        after_three_shapes("64M")


def test_a_backward_pass_inside_a_call_stays_on_the_calls_thread(card, every_segment):
    """On a real card it would otherwise go to autograd's thread for that card, and wait for the call for ever."""

    @torch.compiler.disable
    def slope(y, x):
        assert not (is_wrapped and torch.autograd.is_multithreading_enabled())
        return torch.autograd.grad(y.sum(), x)[0]

    model = Function(lambda m, x: slope(m.layer(x), x), layer=linear(card))
    x, found = torch.rand(4, 8, device=card.device, requires_grad=True), []
    for is_wrapped in (False, True):
        found.append((wrap(copy.deepcopy(model)) if is_wrapped else model)(x))
    torch.testing.assert_close(*found)
    assert card.opened


def test_without_a_card_the_plan_is_replayed(monkeypatch):
    monkeypatch.setattr(card_engine, "_current_stream", lambda _: 1)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    captured = capture(small_net(), (images(),))
    with pytest.warns(RuntimeWarning, match="(NVIDIA's driver|no device 'cuda').*replay the plan"):
        assert isinstance(pool.open_engine(captured, engine.Settings(MIB), torch.device("cuda:99")), ReplayEngine)
