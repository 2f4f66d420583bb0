"""explain on modules with wrapped parts, and its rows for what `wrap` would need."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from bench.torch_memory import measure, two_steps
from lowtide import BudgetError
from lowtide.torch import explain, plan, wrap
from lowtide.torch.wrap.backend import backend

MIB = 2**20
SHAPE = (2, 3, 128, 128)


def body(classes=4):
    return nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.Tanh(), nn.Conv2d(32, classes, 3, padding=1), nn.Tanh())


def rows(report):
    return {comparison.name: comparison for comparison in report.comparisons}


@pytest.mark.parametrize("optimizer", [None, torch.optim.Adam])
def test_a_wrapped_part_takes_its_plan_beside_pytorchs_tensors(optimizer):
    part, x = wrap(body(), "8M", threads=1), torch.rand(SHAPE)
    module = nn.Sequential(nn.Conv2d(3, 3, 1), part, nn.Conv2d(4, 2, 1))
    report = explain(module, x, optimizer=optimizer, grad=bool(optimizer))
    with torch.set_grad_enabled(bool(optimizer)):
        planned = plan(part, torch.rand(SHAPE, requires_grad=bool(optimizer))).planned_bytes
    assert report.kinds["wrapped"] == pytest.approx(planned, rel=0.05) and report.kinds["wrapped"] <= 8 * MIB
    assert {layer.name: layer.kinds["wrapped"] for layer in report.layers}["1"] == report.kinds["wrapped"]
    two_steps(module, [x], optimizer)
    real = measure(lambda: two_steps(module, [x], optimizer), [*module.parameters(), x])
    assert report.peak_bytes - report.kinds["wrapped"] == pytest.approx(real.live_bytes, rel=0.05)
    assert "wrapped parts" in str(report)


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = body(3), body()

    def decode(self, z):
        return self.decoder(z)

    def forward(self, x):
        return self.decode(self.encoder(x))


def test_methods_and_losses_share_the_modules_budget():
    with torch.device("meta"):
        net, x = wrap(Coder(), "16M", loss=F.mse_loss), torch.empty(16, 3, 256, 256)
        target = torch.empty(16, 4, 256, 256)

    def step(x, target):
        net(x, target=target).backward()
        with torch.no_grad():
            net.decode(x)

    report = explain(step, x, target)
    assert 0 < report.kinds["wrapped"] <= 16 * MIB and "wrap" not in rows(report)
    assert report.needed_bytes - report.start_bytes == pytest.approx(report.kinds["wrapped"] + target.nbytes, rel=0.01)


def test_a_compiled_part_counts_like_a_wrapped_one():
    module, x = body(), torch.rand(SHAPE)
    compiled = explain(torch.compile(module, backend=backend, options={"budget": "8M"}), x, loss=torch.sum)
    assert compiled.needed_bytes == explain(wrap(module, "8M"), x, loss=torch.sum).needed_bytes


def test_a_part_that_does_not_fit_its_budget():
    with pytest.raises(BudgetError, match=r"smallest that works.*lowtide\.torch\.plan") as refusal:
        explain(wrap(body(), "100K"), torch.rand(SHAPE))
    assert 100 * 1024 < refusal.value.min_bytes_with_spill < 1.05 * refusal.value.min_bytes


def test_a_part_of_several_graphs_counts_with_its_whole_budget():
    class Scaled(nn.Conv2d):
        def forward(self, x):
            y = super().forward(x)
            return y if y.mean().item() > 0 else -y

    report = explain(wrap(Scaled(3, 4, 3), "32M"), torch.rand(SHAPE))
    assert report.kinds["wrapped"] == 32 * MIB and "whole budget" in " ".join(str(report).split())
    report, plain = (explain(module, torch.rand(SHAPE)) for module in (wrap(Scaled(3, 4, 3)), Scaled(3, 4, 3)))
    assert report.needed_bytes == plain.needed_bytes and "as plain PyTorch" in " ".join(str(report).split())


def test_the_row_for_wrap_is_the_prediction_for_the_wrapped_module():
    module, x = body(), torch.empty(8, 3, 256, 256, device="meta")
    row = rows(explain(module, x, optimizer=torch.optim.Adam, budget="100M"))["wrap"]
    wrapped = explain(wrap(module, "min"), x, optimizer=torch.optim.Adam)
    assert row.needed_bytes == wrapped.needed_bytes and "up to" in row.note


def test_a_step_function_has_the_row_too():
    generator, critic = body(3), body(1)

    def step(x):
        critic(generator(x)).mean().backward()

    report = explain(step, torch.empty(8, 3, 256, 256, device="meta"))
    assert rows(report)["wrap"].needed_bytes < report.needed_bytes / 3
    assert "forward" not in vars(generator) and "forward" not in vars(critic)


@pytest.mark.parametrize("decides", [lambda y: y.mean().item() > 0, lambda y: y.mean() > 0], ids=["assumed", "stopped"])
def test_the_row_is_for_the_parts_of_a_module_that_is_not_one_graph(decides):
    class Gated(Coder):
        def forward(self, x):
            y = self.decode(self.encoder(x))
            return y if decides(y) else -y

    report = explain(Gated(), torch.empty(8, 3, 256, 256, device="meta"))
    row = rows(report)["wrap"]
    assert row.needed_bytes < report.needed_bytes / 3 and "of encoder, decoder" in row.note


def test_a_large_loss_gets_a_row_with_the_loss_inside():
    x = torch.empty(8, 3, 256, 256, device="meta")
    labels = torch.empty(8, 256, 256, dtype=torch.int64, device="meta")
    report = explain(body(128), x, loss=lambda y: F.cross_entropy(y, labels))
    found, cause = rows(report), next(cause for cause in report.causes if cause.name == "large_loss")
    assert cause.bytes == report.needed_bytes - found["wrap_with_loss"].needed_bytes and "loss=" in cause.fix
    assert found["wrap_with_loss"].needed_bytes < found["wrap"].needed_bytes / 4
