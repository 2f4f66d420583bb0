"""Products over all pixels, frames, windows and unpooling need no more memory for a longer input, and stay right."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.models.swin_transformer import SwinTransformerBlock
from torchvision.models.video.swin_transformer import ShiftedWindowAttention3d
from twins import Function, compare, gradients_of, learn

import lowtide
from lowtide.torch import wrap

MIB = 2**20


def conv(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def gram(x):
    rows = x.flatten(2)
    return rows @ rows.mT / rows.shape[2]


def grams():
    def body(self, x):
        x = self.fine(x).tanh()
        return gram(x), gram(self.coarse(F.avg_pool2d(x, 2)))

    return Function(body, fine=conv(3, 16), coarse=conv(16, 16))


def bilinear_pooling():
    def body(self, x):
        return torch.einsum("nchw,ndhw->ncd", self.a(x).tanh(), self.b(x).tanh()) / x[0, 0].numel()

    return Function(body, a=conv(3, 16), b=conv(3, 12))


def covariance_of_a_signal():
    return Function(lambda self, x: gram(self.a(x).tanh()), a=nn.Conv1d(1, 16, 4))


def attention_between_channels():
    def body(self, x):
        q, k, v = (part.flatten(2).unflatten(1, (2, -1)) for part in self.qkv(x).chunk(3, 1))
        weights = (F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT).softmax(-1)
        return self.out((weights @ v).reshape(len(x), -1, *x.shape[2:]))

    return Function(body, qkv=conv(3, 48), out=conv(16, 1))


def linear_attention():
    def body(self, x):
        tokens = self.stem(x).flatten(2).mT
        q, k, v = self.qkv(tokens).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        y = q.sigmoid() @ (k.sigmoid().mT @ v / tokens.shape[1])
        return self.out(y.transpose(1, 2).flatten(2))

    return Function(body, stem=conv(3, 16), qkv=nn.Linear(16, 48), out=nn.Linear(16, 1))


def frames():
    return Function(lambda self, x: self.b(self.a(x).unfold(2, 50, 16)), a=nn.Conv1d(1, 8, 3), b=nn.Linear(50, 1))


def spectrogram():
    def body(self, x):
        window = torch.hann_window(64, device=x.device)
        return self.b(torch.stft(self.a(x).flatten(0, 1), 64, 16, window=window, return_complex=True).abs().mT)

    return Function(body, a=nn.Conv1d(1, 1, 3), b=nn.Linear(33, 1))


def spectrogram_of_one_signal():
    def body(self, x):
        return torch.stft(x.view(1, -1) * self.gain.weight, 64, 16, window=x.new_ones(64), return_complex=True)

    return Function(lambda self, x: torch.view_as_real(body(self, x)), gain=nn.PReLU())


def patches():
    def body(self, x):
        return F.fold(self.b(F.unfold(self.a(x), 3, padding=1).mT).mT, x.shape[2:], 3, padding=1)

    return Function(body, a=conv(3, 4), b=nn.Linear(36, 9))


def unpooling():
    def body(self, x):
        y, indices = F.max_pool2d(self.a(x), 2, return_indices=True)
        return self.c(F.max_unpool2d(self.b(y), indices, 2))

    return Function(body, a=conv(3, 16), b=conv(16, 16), c=conv(16, 1))


def swin(*shifts, axes=2):
    layer = {"attn_layer": ShiftedWindowAttention3d} if axes == 3 else {}
    blocks = (SwinTransformerBlock(16, 2, [4] * axes, [shift] * axes, 2.0, **layer) for shift in shifts)
    return Function(
        lambda self, x: self.out(self.blocks(self.stem(x).movedim(1, -1))),
        stem=(nn.Conv3d if axes == 3 else nn.Conv2d)(3, 16, 3, padding=1),
        blocks=nn.Sequential(*blocks),
        out=nn.Linear(16, 1),
    )


IMAGES, IMAGE, SIGNAL, VOLUMES = (2, 3, 176, 96), (1, 3, 176, 96), (1, 1, 70001), (2, 3, 32, 12, 12)
NETWORKS = {
    "grams": (grams, IMAGE),
    "bilinear pooling": (bilinear_pooling, IMAGES),
    "covariance of a signal": (covariance_of_a_signal, SIGNAL),
    "attention between channels": (attention_between_channels, IMAGES),
    "linear attention": (linear_attention, IMAGES),
    "frames": (frames, SIGNAL),
    "spectrogram": (spectrogram, SIGNAL),
    "spectrogram of one signal": (spectrogram_of_one_signal, (1, 1, 140001)),
    "patches": (patches, IMAGE),
    "unpooling": (unpooling, IMAGES),
    "windows": (lambda: swin(0), IMAGES),
    "shifted windows": (lambda: swin(2), IMAGE),
    "windows of a volume": (lambda: swin(0, axes=3), VOLUMES),
    "shifted windows of a volume": (lambda: swin(2, axes=3), VOLUMES),
}


def floor(model, shape):
    with pytest.raises(lowtide.BudgetError) as refusal:
        wrap(model, 1024)(torch.empty(shape))
    return refusal.value.min_bytes


def assert_exact_within(budget, model, x):
    seen = []
    for net in (copy.deepcopy(model).double(), wrap(copy.deepcopy(model)), wrap(model, budget)):
        result = learn(net, x.to(next(net.parameters()).dtype))
        seen.append([*(result if isinstance(result, tuple) else [result]), *gradients_of(net).values()])
    for exact, *ours in zip(*seen, strict=True):
        for found in ours:
            assert (found - exact).abs().max() <= 5e-4 * exact.abs().max()


def lengthened(shape, times):
    return (*shape[:2], times * shape[2], *shape[3:])


@pytest.mark.parametrize("gradients", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("name", NETWORKS)
def test_the_floor_does_not_grow_with_the_input(name, gradients):
    """At the larger size, one tensor of the network takes more than 30 MiB."""
    make, shape = NETWORKS[name]
    with torch.set_grad_enabled(gradients):
        short, long = (floor(make(), lengthened(shape, times)) for times in (8, 64))
    assert long <= short + 2 * MIB


UNRECOGNISED = {
    "clamped scores": lambda scores: scores.clamp(max=2).softmax(-1),
    "cleaned weights": lambda scores: scores.softmax(-1).nan_to_num(),
    "no softmax": lambda scores: scores.sigmoid(),
}


@pytest.mark.parametrize("name", UNRECOGNISED)
def test_scores_that_are_no_primitive_are_computed_again_by_rows_and_by_columns(name):
    def body(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        return UNRECOGNISED[name](q @ k.mT) @ v

    torch.manual_seed(0)
    model, x = Function(body, qkv=nn.Linear(8, 24)), torch.rand(1, 2, 2048, 8)
    least = floor(model, x.shape)
    assert least < 0.25 * 2 * 2048**2 * 4
    assert_exact_within(least, model, x)


@pytest.mark.parametrize("name", NETWORKS)
def test_results_and_gradients_are_pytorchs_at_any_budget(name):
    make, shape = NETWORKS[name]
    torch.manual_seed(0)
    model = make()
    assert_exact_within(floor(model, shape), model, torch.rand(shape))


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 3, 9, 12), {"kernel_size": 2}),
        ((3, 9, 11), {"kernel_size": (2, 3), "stride": (3, 4)}),
        ((2, 2, 10, 9), {"kernel_size": 3, "stride": 2, "padding": 1}),
        ((2, 2, 7, 6), {"kernel_size": (2, 3), "stride": 1}),
        ((1, 2, 5, 6, 7), {"kernel_size": 3, "stride": (2, 2, 3), "padding": 1}),
    ],
)
def test_unpooling_is_a_scatter(shape, window):
    """Overlapping windows may choose the same element. The last of them is kept, and all get the gradient."""
    axes = 3 if len(shape) == 5 else 2
    pool, unpool = getattr(F, f"max_pool{axes}d"), getattr(F, f"max_unpool{axes}d")

    def body(self, x):
        y, indices = pool(x, **window, return_indices=True)
        scales = torch.arange(y.numel()).view(y.shape).cos()
        return unpool(self.slope(y * scales), indices, **window, output_size=x.shape[-axes:])

    def scenario(net):
        x = torch.randn(shape, requires_grad=True)
        return learn(net, x), x.grad

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # with more, PyTorch keeps any one of the duplicates
    try:
        compare(Function(body, slope=nn.PReLU()), scenario)
    finally:
        torch.set_num_threads(threads)
