"""Whatever the user's code does inside explain, nothing of it is left afterwards."""

import copy
import dataclasses
import queue
import random
import signal
import types

import pytest
import torch
from torch import nn

from lowtide.torch import explain

RUNNING_TOTAL = torch.zeros(())


class Forgetful(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 4)), nn.BatchNorm1d(4), nn.Dropout())
        self.rnn = nn.GRU(4, 4)
        self.calls, self.history = 0, []

    def forward(self, x):
        self.calls += 1
        self.last = self.rnn(self.layers(x + torch.randn(4) * random.random()))[0]
        self.history.append(self.calls)
        return self.last


class Trainer:
    def __init__(self):
        self.model = Forgetful()
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 1)
        self.generator = torch.Generator()
        self.losses = []

    def step(self, x):
        global RUNNING_TOTAL
        self.optimizer.zero_grad(set_to_none=False)
        loss = self.model.train()(x * torch.rand(4, generator=self.generator)).sum()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        self.model.eval()
        self.losses.append(loss)
        RUNNING_TOTAL += loss.detach()

    def snapshot(self):
        weights = list(self.model.parameters())
        values = [self.model.state_dict(), [p.grad for p in weights], self.optimizer.state_dict()["state"]]
        values += [torch.get_rng_state(), self.generator.get_state(), RUNNING_TOTAL]
        plain = [self.optimizer.state_dict()["param_groups"], self.schedule.state_dict(), self.model.history]
        plain += [random.getstate(), len(self.losses), self.model.calls, self.model.training]
        plain += [[(id(p), id(p.grad), p._version) for p in weights], id(self.model.last), RUNNING_TOTAL._version]
        return copy.deepcopy((values, plain))


@pytest.fixture
def trainer():
    trainer = Trainer()
    trainer.step(torch.rand(8, 4))
    x = torch.rand(8, 4)
    before = trainer.snapshot()
    yield trainer
    values, plain = trainer.snapshot()
    torch.testing.assert_close(values, before[0], rtol=0, atol=0)
    assert plain == before[1]
    trainer.step(x)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_after_the_users_step(trainer, device):
    report = explain(trainer.step, torch.ones(8, 4), device=device)
    assert not report.stopped and report.kinds["optimizer_state"] and str(report)


def test_after_the_built_in_step(trainer):
    assert explain(trainer.model, torch.ones(8, 4), optimizer=trainer.optimizer).kinds["optimizer_state"]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_after_an_error(trainer, error):
    def step(x):
        trainer.step(x)
        raise error

    with pytest.raises(error):
        explain(step, torch.ones(8, 4))


@pytest.fixture
def ctrl_c():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_waits_for_an_operator_but_only_once(trainer, ctrl_c, presses, capsys):
    def step(x):
        for press in range(presses):
            ctrl_c()
            print(press, "pressed")
        trainer.step(x)
        print("stepped")

    with pytest.raises(KeyboardInterrupt):
        explain(step, torch.ones(8, 4))
    assert capsys.readouterr().out == "0 pressed\n"


def test_after_ctrl_c_while_things_are_put_back(trainer, ctrl_c):
    class Interrupting(dict):
        def __setitem__(self, key, value):
            if value is weight:
                ctrl_c()
            super().__setitem__(key, value)

    weight = torch.ones(4)
    trainer.model.extras = Interrupting(weight=weight)
    with pytest.raises(KeyboardInterrupt):
        explain(trainer.model, torch.ones(8, 4))
    assert trainer.model.extras["weight"] is weight


def test_after_a_shape_error(trainer):
    with pytest.raises(RuntimeError):
        explain(trainer.model, torch.ones(8, 5))


def test_optimiser_inside_a_librarys_object(trainer):
    hidden = queue.Queue()
    hidden.put(trainer.optimizer)

    def step(model, x):
        hidden.queue[0].zero_grad()
        model(x).sum().backward()
        hidden.queue[0].step()

    assert explain(trainer.model, torch.ones(8, 4), step=step).kinds["optimizer_state"]


def test_weight_inside_a_librarys_object():
    hidden, weight = queue.Queue(), torch.ones(4, requires_grad=True)
    hidden.put(weight)
    explain(lambda x: (x * hidden.queue[0]).sum().backward(), torch.ones(4))
    assert weight.grad is None


def test_pending_graph_still_works():
    module, x = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), torch.rand(8, 4)
    loss = module(x).square().sum()
    expected = torch.autograd.grad(loss, module[0].weight, retain_graph=True)[0]
    explain(module, x, optimizer=torch.optim.SGD)
    loss.backward()
    assert torch.equal(module[0].weight.grad, expected)


def test_state_in_another_file(trainer):
    state = types.ModuleType("state")
    state.trainer, state.steps = trainer, 0

    class Counters:
        seen = 0

    def step(x):
        state.trainer.step(x)
        state.steps += 1
        Counters.seen += len(x)

    assert explain(step, torch.ones(8, 4)).kinds == explain(trainer.step, torch.ones(8, 4)).kinds
    assert state.steps == Counters.seen == 0


def test_state_in_slots(trainer):
    state = dataclasses.make_dataclass("State", ["trainer", "steps"], slots=True)(trainer, 0)
    type(state).__module__ = __name__

    def step(x):
        state.trainer.step(x)
        state.steps += 1

    assert explain(step, torch.ones(8, 4)).kinds["weights"] and state.steps == 0


def test_trainer_in_an_installed_package(trainer, monkeypatch):
    monkeypatch.setitem(globals(), "__file__", "/env/site-packages/mine.py")
    assert explain(trainer.step, torch.ones(8, 4)).kinds["weights"]
