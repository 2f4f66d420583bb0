"""The judge of the training sweep, on which docs/networks.md rests. It has to notice each planted fault."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import StochasticDepth

from bench.agreement import Job, Reference
from bench.trial import prepared, profiled_step


class Block(nn.Module):
    """As it is built, its scale and its last layer hide the gradients of the others."""

    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Conv2d(4, 8, 3, padding=1), nn.BatchNorm2d(8), nn.Conv2d(8, 4, 1)
        self.dropout, self.depth = nn.Dropout(0.3), StochasticDepth(0.5, "row")
        self.scale = nn.Parameter(torch.full((4, 1, 1), 1e-6))
        nn.init.zeros_(self.last.weight)

    def forward(self, x):
        return x + self.depth(self.scale * self.last(self.dropout(self.norm(self.first(x)).relu())))


def build(loss=F.mse_loss):
    return Job(nn.Sequential(Block(), Block()), (torch.randn(4, 4, 16, 16),), torch.randn(4, 4, 16, 16), loss)


def test_a_right_step_passes_although_the_model_drops_at_random():
    verdict = Reference(prepared(build)).judge(prepared(build).wrapped("16M").effects())
    assert verdict.share <= 1 and verdict.tolerance < 0.01, verdict


def scale_a_gradient(model):
    model[0].first.weight.register_hook(lambda gradient: 1.02 * gradient)


def mirror_a_gradient(model):
    model[0].first.weight.register_hook(lambda gradient: gradient.flip(-1))


def spoil_a_gradient(model):
    model[0].first.weight.register_hook(lambda gradient: gradient * torch.nan)


def lose_a_gradient(model):
    model[0].first.weight.register_post_accumulate_grad_hook(lambda weight: setattr(weight, "grad", None))


@pytest.mark.parametrize("size", [1, 1e-8])
@pytest.mark.parametrize("plant", [scale_a_gradient, mirror_a_gradient, spoil_a_gradient, lose_a_gradient])
def test_a_wrong_gradient_behind_a_layer_of_zeros_is_found_however_small_it_is(plant, size):
    job, faulty = (prepared(lambda: build(lambda y, target: size * F.mse_loss(y, target))) for _ in range(2))
    plant(faulty.model)
    verdict = Reference(job).judge(faulty.effects())
    assert verdict.share > 1 and verdict.worst == "0.first.weight"


def test_a_wrong_statistic_and_a_wrong_loss_are_found():
    reference, job = Reference(prepared(build)), prepared(build)
    verdict = reference.judge(replace(job, loss=lambda y, target: F.mse_loss(y, target) + 0.02).effects())
    assert verdict.share > 1 and verdict.worst == "loss"
    job.model[1].norm.momentum *= 1.02
    verdict = reference.judge(job.effects())
    assert verdict.share > 1 and verdict.worst.startswith("1.norm.running_")


def test_a_result_that_is_more_exact_than_pytorchs_passes():
    job = prepared(
        lambda: build(lambda y, target: F.mse_loss(y, target) + 1e7 - 1e7)
    )  # float32 rounds this to a whole number
    assert Reference(job).judge(prepared(build).effects()).share <= 1
    assert {weight.dtype for weight in job.model.parameters()} == {torch.float32}


def test_gradients_of_zero_count_as_no_proof():
    job = build()
    assert Reference(job).judge(job.effects()).tolerance == 1


def test_only_the_operators_that_pytorch_runs_count_as_left_to_it():
    job = prepared(build)
    assert "aten::convolution_backward" in profiled_step(job)[1]
    wrapped = job.wrapped("16M")
    wrapped.step()  # a capture calls the operators too, on fake tensors
    assert not any("conv" in name for name in profiled_step(wrapped)[1])
