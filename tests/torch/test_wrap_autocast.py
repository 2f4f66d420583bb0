"""Autocast and 16-bit tensors: PyTorch's types, and at least its accuracy."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.utils._pytree import tree_leaves
from twins import Function

from lowtide.torch import wrap

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])


def step(net, x, dtype=None):
    """The results, and then all gradients as one tensor."""
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        results = tree_leaves(net(x))
    sum((y.float() * torch.linspace(1, 2, y.numel()).view(y.shape)).mean() for y in results).backward()
    return [*results, torch.cat([p.grad.flatten() for p in net.parameters() if p.grad is not None])]


def error(found, exact):
    return ((found.float() - exact).norm() / exact.norm()).item()


def check(model, x, dtype):
    """Against float32, lowtide may be twice as far off as PyTorch under autocast, and one rounding more."""
    exact, expected = step(copy.deepcopy(model), x), step(copy.deepcopy(model), x, dtype)
    for found, theirs, right in zip(step(wrap(model), x, dtype), expected, exact, strict=True):
        assert found.dtype == theirs.dtype
        assert error(found, right) <= 2 * error(theirs, right) + torch.finfo(dtype).eps


def after_a_conv(function, **layers):
    return Function(lambda m, x: function(m.conv(x), *map(m.get_submodule, layers)), conv=nn.Conv2d(3, 8, 1), **layers)


def tokens(y):
    return y.flatten(2).mT


BLOCKS = {
    "numbers": lambda: after_a_conv(
        lambda y: (y * 1000 / 1e5, y / 100 * 1e5, y * 100 * 1e-6 * 100, y.add(y / 64, alpha=7e4 / 64) / 999)
    ),
    "tensors of no axes": lambda: after_a_conv(
        lambda y: (y * 1000 / torch.tensor(1e5), y * 1000 / (torch.ones(70000) > 0).sum())
    ),
    "moments": lambda: after_a_conv(lambda y: (y.var((2, 3)), (y * 300).std(1), (y * 300).norm(dim=1), y.mean())),
    "normalised": lambda: after_a_conv(lambda y: (F.normalize(y), F.cosine_similarity(y, y.flip(2)))),
    "squeeze and excite": lambda: after_a_conv(lambda y, a: a(y), a=torchvision.ops.SqueezeExcitation(8, 4)),
    "bottleneck": lambda: after_a_conv(lambda y, a: a(y), a=torchvision.models.resnet.Bottleneck(8, 2)),
    "convnext": lambda: after_a_conv(lambda y, a: a(y), a=torchvision.models.convnext.CNBlock(8, 0.5, 0)),
    "norms": lambda: after_a_conv(
        lambda y, a, b, c: (a(y).sin(), b(y).sin(), c(tokens(y)).sin()),
        a=nn.GroupNorm(2, 8),
        b=nn.InstanceNorm2d(8, affine=True),
        c=nn.RMSNorm(8),
    ),
    "transformer": lambda: after_a_conv(
        lambda y, a: a(tokens(y)).sin(), a=nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
    ),
    "attention": lambda: after_a_conv(
        lambda y, a: a(*[tokens(y)] * 3), a=nn.MultiheadAttention(8, 2, batch_first=True)
    ),
    "gru": lambda: after_a_conv(lambda y, a: a(tokens(y)[:, :3]), a=nn.GRU(8, 4, batch_first=True)),
    "lstm": lambda: after_a_conv(lambda y, a: a(tokens(y)[:, :3]), a=nn.LSTM(8, 4, batch_first=True)),
    "decoder": lambda: after_a_conv(
        lambda y, a, b: torch.cat([b(a(y)), F.interpolate(y.float(), scale_factor=2, mode="bilinear")], 1),
        a=nn.ConvTranspose2d(8, 4, 2, 2),
        b=nn.PReLU(4),
    ),
    "float32 list": lambda: after_a_conv(
        lambda y: (F.mse_loss(y, y.flip(1)), F.pad(y, [1] * 4, "reflect"), F.avg_pool3d(y, 2), y.prod(1))
    ),
    "products": lambda: after_a_conv(
        lambda y: (torch.einsum("bchw,bdhw->bcd", y.float(), y), y.float() @ y.float(), torch.cdist(y, y + 1))
    ),
}


@HALVES
@pytest.mark.parametrize("make", BLOCKS.values(), ids=BLOCKS)
def test_blocks(make, dtype):
    torch.manual_seed(0)
    check(make(), torch.randn(2, 3, 6, 6), dtype)


@HALVES
def test_a_region_without_autocast_stays_in_float32(dtype):
    def body(m, x):
        with torch.autocast("cpu", enabled=False):
            angles = m.second(m.first(x * 1e5).relu())
            attended = F.scaled_dot_product_attention(x, x, x)
        return angles, attended, m.first(x)

    torch.manual_seed(0)
    model, x = Function(body, first=nn.Linear(8, 8), second=nn.Linear(8, 8)), torch.randn(2, 16, 8)
    with torch.autocast("cpu", dtype):
        found, expected = wrap(model)(x), model(x)
    assert found[2].dtype == dtype
    assert max(map(error, found[:2], expected[:2])) < 1e-6


def test_a_write_in_place_rounds_only_its_result():
    model = Function(lambda _, x, scale: (x / 1000).mul_(scale))
    x, scale = torch.rand(8).half(), torch.full((8,), 1e6)
    torch.testing.assert_close(wrap(model)(x, scale), model(x, scale))
