"""A wrapped module's budget, and how it lives with threads, signals and forks."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from systems import needs_fork, needs_linux
from torch import nn
from twins import Function, assert_same, compare, images, learn, small_net

from lowtide import BudgetError
from lowtide.torch import wrap
from lowtide.torch.runner import Options
from lowtide.torch.wrap import native_engine
from lowtide.torch.wrap.driver import planned_bytes

MIB = 2**20


def wide_net():
    """Its activations are far larger than its input and output."""
    layers = [nn.Conv2d(3, 32, 1), nn.BatchNorm2d(32), nn.Tanh(), nn.Conv2d(32, 32, 1), nn.Tanh(), nn.Conv2d(32, 1, 1)]
    return nn.Sequential(*layers, nn.AvgPool2d(8))


def status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@needs_linux
@pytest.mark.parametrize("graphs", [1, 2])
def test_one_budget_covers_all_shapes_modes_and_graphs(graphs, divided):
    layers = [layer for _ in range(4) for layer in (nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.Tanh())]
    body = nn.Sequential(nn.Conv2d(3, 32, 1), *layers, nn.AdaptiveAvgPool2d(1))
    twice = Function(lambda m, x: m.net(x) + (m.net(-x) if x.sum() > 0 else 0), net=body)
    net = wrap(body if graphs == 1 else twice, 16 * MIB)
    batches = [images(2, side) for side in (88, 96)]  # each call would like to save 10 MiB and more

    def work():
        sum(net.train(training)(x).sum() for x in batches for training in (True, False)).backward()

    work()
    net._lowtide_driver.executor._start()  # keeps the captures, which are Python's, and closes the engines
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    if status_bytes("VmHWM") > before + MIB:
        pytest.skip("this kernel does not reset the peak")
    work()
    assert 8 * MIB < status_bytes("VmHWM") - before <= 16 * MIB


def test_a_small_budget_is_refused_with_one_that_works():
    model, x = wide_net(), images(side=64)
    with pytest.raises(BudgetError, match=r"^a budget of .* is too small") as refusal:
        wrap(model, "100K")(x)
    assert model[1].num_batches_tracked == 0
    assert refusal.value.min_bytes == pytest.approx(planned_bytes(model, (x,), {}, Options(-1)), rel=0.02)
    compare(model, lambda net: learn(net, x), tolerance=1e-3, budget=refusal.value.min_bytes)


def test_a_refusal_names_the_smallest_budget_with_a_spill_directory(tmp_path):
    model, x = wide_net(), images(side=96)
    with pytest.raises(BudgetError, match=r"lowtide\.torch\.plan") as refusal:
        wrap(model, "100K")(x)
    spilling = refusal.value.min_bytes_with_spill
    wrap(model, spilling, spill_dir=tmp_path)(x)
    with pytest.raises(BudgetError):
        wrap(model, spilling - 1, spill_dir=tmp_path)(x)


@needs_linux
def test_it_spills_to_unnamed_files(tmp_path):
    net = compare(wide_net(), lambda net: learn(net, images(side=96)), 1e-3, budget="min", spill_dir=tmp_path)
    assert any(str(tmp_path) in os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    assert net and not any(tmp_path.iterdir())


def test_it_takes_as_many_threads_as_pytorch(monkeypatch):
    opened, start = [], native_engine.Trainer.__init__
    monkeypatch.setattr(native_engine.Trainer, "__init__", lambda *a: opened.append(a[2].threads) or start(*a))
    net, x = wrap(nn.ReLU()), images()
    for count in (3, 3, 1):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        net(x)
    wrap(net, threads=2)(x)
    assert opened == [3, 1, 2]


def test_threads_take_turns():
    model, batches = small_net().eval(), [images(requires_grad=True) for _ in range(12)]
    net = wrap(model)
    net(batches[0])
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda x: torch.autograd.grad(net(x).sin().sum(), x), batches))
    assert_same(found, [torch.autograd.grad(model(x).sin().sum(), x) for x in batches])


class Transformed(torch.utils.data.Dataset):
    def __init__(self, net, x):
        self.net, self.x = net, x

    def __len__(self):
        return 2

    def __getitem__(self, index):
        with torch.no_grad():
            return self.net(self.x)


@pytest.mark.filterwarnings("ignore:.*fork")
@needs_fork
def test_a_forked_loader_uses_it_beside_its_parent():
    data = Transformed(wrap(small_net().eval(), threads=2), images(side=32))
    expected = data[0]
    loader = torch.utils.data.DataLoader(data, None, num_workers=1, multiprocessing_context="fork", timeout=120)
    assert_same([*loader, data[1]], [expected] * 3)


@pytest.mark.parametrize("half", ["forward", "backward"])
def test_ctrl_c_stops_a_pass_and_changes_nothing(half, monkeypatch):
    read = native_engine._read_region

    def interrupting(*arguments):
        signal.raise_signal(signal.SIGINT)
        return read(*arguments)

    def scenario(net):
        x = images().transpose(2, 3)  # it is read through a callback, in the middle of both passes
        y = net(x)
        net(x)
        if hasattr(net, "_lowtide_driver"):
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(native_engine, "_read_region", interrupting)
                net(x) if half == "forward" else y.sum().backward(retain_graph=True)
        y.sin().sum().backward()

    compare(small_net(), scenario)
