"""Two networks that normalise at full resolution, built of blocks and levels so that either can be checkpointed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .networks import Residual


class Block(nn.Sequential):
    """The smallest part that is worth a checkpoint."""


class Level(nn.Sequential):
    """Consecutive layers whose results have one resolution."""


class JoiningLevel(Level):
    """Its first layer enlarges the input, and the others also get the skip connection."""

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        enlarge, *layers = self
        x = torch.cat([enlarge(x), skip], 1)
        for layer in layers:
            x = layer(x)
        return x


class UNet3d(nn.Module):
    """A U-Net for segmenting scans, with strided convolutions on the way down and transposed ones on the way up."""

    def __init__(self, widths: Sequence[int] = (16, 32, 64, 128), classes: int = 3) -> None:
        super().__init__()

        def blocks(c_in: int, c_out: int, stride: int = 1) -> list[Block]:
            convs = nn.Conv3d(c_in, c_out, 3, stride, 1, bias=False), nn.Conv3d(c_out, c_out, 3, 1, 1, bias=False)
            return [Block(conv, nn.InstanceNorm3d(c_out, affine=True), nn.LeakyReLU(inplace=True)) for conv in convs]

        self.stem = Level(*blocks(1, widths[0]))
        self.descent, self.ascent = nn.ModuleList(), nn.ModuleList()
        for narrow, wide in pairwise(widths):
            self.descent.append(Level(*blocks(narrow, wide, stride=2)))
            self.ascent.insert(0, JoiningLevel(nn.ConvTranspose3d(wide, narrow, 2, 2), *blocks(2 * narrow, narrow)))
        self.classify = nn.Conv3d(widths[0], classes, 1)

    def forward(self, scan: Tensor) -> Tensor:
        x, skips = self.stem(scan), []
        for level in self.descent:
            skips.append(x)
            x = level(x)
        for level in self.ascent:
            x = level(x, skips.pop())
        return self.classify(x)


class SelfAttention(nn.Module):
    """Every pixel attends to every other, with one head."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        # PyTorch's fused kernel, which keeps no scores, needs an axis for the heads.
        pixels = x.permute(0, 2, 3, 1).flatten(1, 2).unsqueeze(1)
        attended = nn.functional.scaled_dot_product_attention(self.query(pixels), self.key(pixels), self.value(pixels))
        return self.mix(attended).squeeze(1).unflatten(1, x.shape[2:]).permute(0, 3, 1, 2)


def decoder(widths: Sequence[int] = (128, 128, 64, 32), groups: int = 16) -> nn.Module:
    """Turns a diffusion model's latents into a picture, and doubles the resolution between one width and the next."""

    def conv(c_in: int, c_out: int) -> nn.Module:
        return nn.Conv2d(c_in, c_out, 3, padding=1)

    def normalised_conv(c_in: int, c_out: int) -> nn.Module:
        return nn.Sequential(nn.GroupNorm(groups, c_in), nn.SiLU(), conv(c_in, c_out))

    def residual(c_in: int, c_out: int, *body: nn.Module) -> Block:
        shortcut = nn.Conv2d(c_in, c_out, 1) if c_in != c_out else nn.Identity()
        return Block(Residual(nn.Sequential(*body), shortcut, nn.Identity()))

    def convs(c_in: int, c_out: int) -> Block:
        return residual(c_in, c_out, normalised_conv(c_in, c_out), normalised_conv(c_out, c_out))

    first = widths[0]
    attention = residual(first, first, nn.GroupNorm(groups, first), SelfAttention(first))
    levels = [Level(conv(4, first), convs(first, first), attention, convs(first, first))]
    for wide, narrow in pairwise(widths):
        enlarge = Block(nn.Upsample(scale_factor=2), conv(wide, wide))
        levels.append(Level(enlarge, convs(wide, narrow), convs(narrow, narrow)))
    return nn.Sequential(*levels, Block(normalised_conv(widths[-1], 3)))


NETWORKS: dict[str, Callable[[], nn.Module]] = {"unet3d": UNet3d, "decoder": decoder}
# With a batch of one, PyTorch would give the U-Net's smaller convolutions to a slow kernel instead of oneDNN.
INPUT_SHAPES = {"unet3d": (2, 1, 64, 64, 64), "decoder": (1, 4, 48, 48)}


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    return NETWORKS[name]().train()
