"""torchvision's deformable convolution is lowtide's own DeformConv, forwards and backwards."""

import pytest
import torch
from torch import nn
from torchvision.ops import DeformConv2d
from twins import Function, compare, images

from lowtide.torch import plan
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool


def deformable(offset_groups, masked, reach, **options):
    """With a `reach` of 0 every tap lies on a pixel, as it does when training starts."""
    torch.manual_seed(0)
    window = {key: options[key] for key in ("stride", "padding", "dilation") if key in options}
    offsets, mask = (nn.Conv2d(4, count * offset_groups, (3, 2), **window) for count in (12, 6))
    with torch.no_grad():
        for parameter in offsets.parameters():
            parameter *= reach

    def forward(m, x):
        y = m.first(x)
        return m.layer(y, m.offsets(y), m.mask(y).sigmoid() if masked else None)

    layer = DeformConv2d(4, 6, (3, 2), **options)
    return Function(forward, first=nn.Conv2d(3, 4, 1), offsets=offsets, mask=mask, layer=layer)


def step(net):
    x = images(requires_grad=True)
    y = net(x)
    y.sin().sum().backward()
    return y, x.grad


@pytest.mark.parametrize(
    ("model", "budget"),
    [
        (deformable(1, False, 0, padding=1, bias=False), None),
        (deformable(2, True, 6, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2), "min"),
    ],
)
def test_results_and_gradients_are_those_of_torchvision(model, budget):
    wrapped = compare(model, step, budget=budget)
    assert "DeformConv" in str(plan(wrapped, images()))


def test_under_replay(monkeypatch):
    monkeypatch.setattr(pool, "open_engine", ReplayEngine)
    compare(deformable(2, True, 6, padding=1), step)
