"""Calls of several kinds that take turns within one budget."""

import copy

import pytest
import torch
from torch import nn

import lowtide.torch
from lowtide.torch.wrap import pool


# With the larger budget, the usual room for idle engines holds the one for inference, but not the one for training.
@pytest.mark.parametrize("budget", ["8M", "12M"])
def test_training_and_inference_in_turn_stop_being_planned(monkeypatch, budget):
    opened, open_engine = [], pool.open_engine
    monkeypatch.setattr(pool, "open_engine", lambda *arguments: opened.append(1) or open_engine(*arguments))
    model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Conv2d(4, 4, 3), nn.GroupNorm(2, 4), nn.SiLU())))
    plain, net, x, counts = copy.deepcopy(model), lowtide.torch.wrap(model, budget), torch.randn(1, 4, 20, 20), []
    for _ in range(4):
        for each in (net, plain):
            with torch.no_grad():
                each(x)
            each(x).square().sum().backward()
        counts.append(len(opened))
    assert counts[1] == counts[3] > counts[0]
    torch.testing.assert_close(model[0].weight.grad, plain[0].weight.grad, rtol=1e-3, atol=1e-3)
