"""Strides decide whether `reshape` and `contiguous` copy, and so what a write to their result reaches."""

import pytest
import torch
from torch import nn

import lowtide.torch


class Writes(nn.Module):
    def __init__(self, alias):
        super().__init__()
        self.conv, self.alias = nn.Conv2d(3, 4, 3), alias

    def forward(self, x):
        y = self.conv(x)
        return self.alias(y).mul_(2), y + 1


@pytest.mark.parametrize("alias", [lambda y: y.flatten(1), lambda y: y.contiguous()], ids=["flatten", "contiguous"])
def test_a_write_reaches_what_it_reaches_in_pytorch(alias):
    torch.manual_seed(0)
    model, x = Writes(alias), torch.randn(2, 3, 6, 5)
    net = lowtide.torch.wrap(model)
    for given in (x, x.contiguous(memory_format=torch.channels_last), x.mT.contiguous().mT, x[:1].expand_as(x)):
        torch.testing.assert_close(net(given), model(given))
    model.to(memory_format=torch.channels_last)
    torch.testing.assert_close(net(x), model(x))
