"""Every family of operators against PyTorch: in lowtide with gradients, and in ONNX Runtime."""

import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from exported import Function, compare_cases, differences, noise
from torch import nn

ROWS, LINE, IMAGE, VOLUME = (3, 4), (2, 4, 9), (2, 4, 7, 6), (1, 2, 5, 4, 6)
POSITIVE, UNIT = noise(3, 4).abs() + 0.5, noise(3, 4).sigmoid()
INTEGERS, DIVISORS = torch.tensor([[-7, -1, 0, 5], [9, 4, -4, 2]]), torch.tensor([2, -3, 4, -2])
MASK, INDEX, CLASSES = noise(3, 4) > 0, torch.tensor([2, 0, -1]), torch.tensor([1, -100, 3])


def shaken(module):
    """The module, with no weight or statistic left at its default."""
    for seed, tensor in enumerate(module.state_dict().values()):
        if tensor.is_floating_point():
            tensor.add_(noise(*tensor.shape, seed=seed).abs() / 4)
    return module


def arithmetic():
    anywhere = (
        "abs neg exp sin cos tan atan sinh cosh asinh erf erfc sign floor ceil round trunc frac square expm1 exp2"
    )
    positive = "log log2 log10 log1p sqrt rsqrt reciprocal"
    binary = "add sub mul div maximum minimum atan2 hypot eq ne lt le gt ge logical_and logical_xor fmax logaddexp"
    return {
        **{name: (getattr(torch, name), ROWS) for name in anywhere.split()},
        **{name: (getattr(torch, name), POSITIVE) for name in positive.split()},
        **{name: (getattr(torch, name), UNIT) for name in ["asin", "acos", "atanh", "logit"]},
        **{name: (getattr(torch, name), ROWS, (4,)) for name in binary.split()},
        "numbers": (lambda x: (2 - x, 3 / x, x**2, 2**x, x**-0.5, x % 0.7, x.detach() // 0.3, x.fmod(-0.7)), POSITIVE),
        "alpha": (lambda a, b: (a.add(b, alpha=2), a.sub(b, alpha=3), a.addcmul(a, b, value=2)), ROWS, ROWS),
        "integers": (
            lambda a, b: (a // b, a % b, a / b, a.fmod(b), a.div(b, rounding_mode="trunc")),
            INTEGERS,
            DIVISORS,
        ),
        "bits": (lambda a, b: (a & b, a | 1, a ^ b, ~a), INTEGERS, DIVISORS),
        "booleans": (lambda a: (a & ~a, a + a, a * a, a == a[0], a.sum(), torch.where(a, a[0], a[1])), MASK),
        "promotion": (lambda x, i, m: (x[:2] + i, i * 0.5, m * x, x * x[0, 0].double(), i > 0.5), ROWS, INTEGERS, MASK),
        "casts": (
            lambda x: (x.double(), (3 * x).long(), x.bool(), x.half().float(), x.type_as(x)),
            UNIT.round(),
        ),
        "clamp_at_bounds": (lambda x: (x.clamp(0, 1), x.clamp(min=0), x.clamp_max(1)), INTEGERS / 2),
        "clamp_by_tensors": (lambda x, low: x.clamp(low, low + 1), ROWS, (4,)),
        "selection": (
            lambda x, m: (x.where(m, 2 * x), torch.where(m, 1.0, x), x.masked_fill(m, -math.inf)),
            ROWS,
            MASK,
        ),
        "not_finite": (lambda x: ((1 / x).isinf(), (x / x).isnan(), x.log().isfinite()), INTEGERS),
        "long_tail": (lambda a, b: (a.lerp(b, 0.3), a.nan_to_num(), a.round(decimals=1), a.deg2rad()), ROWS, ROWS),
    }


def activations():
    plain = "ReLU ReLU6 LeakyReLU ELU SELU CELU GELU SiLU Mish Sigmoid Tanh Hardswish Hardsigmoid Hardtanh Softplus"
    plain += " Softsign Softshrink Hardshrink Tanhshrink LogSigmoid RReLU GLU"
    wide = 3 * noise(*IMAGE)
    return {
        **{name: (getattr(nn, name)().eval(), wide) for name in plain.split()},
        "gelu_tanh": (nn.GELU("tanh"), wide),
        "softplus_steep": (nn.Softplus(2, 1), wide),
        "threshold": (nn.Threshold(0.5, -2), wide),
        "prelu": (shaken(nn.PReLU(4)), IMAGE),
        "prelu_shared": (nn.PReLU(), ROWS),
        "softmax": (lambda x: (x.softmax(1), x.log_softmax(-1), F.softmin(x, 0)), IMAGE),
    }


def convolutions():
    modes = ["reflect", "replicate", "circular"]
    return {
        "line": (nn.Conv1d(4, 6, 3, 2, 2, 2, groups=2), LINE),
        "image": (nn.Conv2d(4, 3, (3, 2), (2, 1), (1, 0)), IMAGE),
        "volume": (nn.Conv3d(2, 3, 3, padding=1, bias=False), VOLUME),
        "depthwise": (nn.Conv2d(4, 8, 3, groups=4), IMAGE),
        "same": (nn.Conv2d(4, 2, (3, 5), padding="same", dilation=(2, 1)), IMAGE),
        "same_even": (nn.Conv1d(4, 2, 4, padding="same"), LINE),
        "valid": (nn.Conv2d(4, 2, 3, padding="valid"), IMAGE),
        "no_batch": (nn.Conv2d(4, 2, 3), IMAGE[1:]),
        **{mode: (nn.Conv2d(4, 2, 3, padding=(2, 1), padding_mode=mode), IMAGE) for mode in modes},
        "up_line": (nn.ConvTranspose1d(4, 2, 8, 4, 2), LINE),
        "up_image": (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2, dilation=2), IMAGE),
        "up_volume": (nn.ConvTranspose3d(2, 2, 2, 2), VOLUME),
        "computed_filter": (lambda x, w: F.conv2d(x, w.tanh(), groups=4), IMAGE, (4, 1, 3, 3)),
        "unfold": (nn.Unfold((3, 2), 2, 1, 2), IMAGE),
        "fold": (nn.Fold((4, 5), 2), (1, 8, 12)),
        **{f"pad_{mode}": (partial(F.pad, pad=(2, -1, 0, 3), mode=mode), IMAGE) for mode in [*modes, "constant"]},
        "pad_value": (nn.ConstantPad3d((1, 0, 0, 1, 2, 2), 1.5), VOLUME),
    }


def pools():
    return {
        "max_line": (nn.MaxPool1d(3, 2, 1, 2), LINE),
        "max_ceil": (nn.MaxPool2d(3, 2, ceil_mode=True), IMAGE),
        "max_ceil_in_padding": (nn.MaxPool2d(2, 2, 1, ceil_mode=True), IMAGE),
        "max_volume": (nn.MaxPool3d((1, 2, 2)), VOLUME),
        "max_no_batch": (nn.MaxPool2d(2), IMAGE[1:]),
        "unpool": (lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=(7, 6)), IMAGE),
        "unpool_line": (lambda x: F.max_unpool1d(*F.max_pool1d(x, 2, return_indices=True), 2), LINE),
        "mean_line": (nn.AvgPool1d(3, 2, 1), LINE),
        "mean_volume": (nn.AvgPool3d(2), VOLUME),
        **{
            f"mean_{padding}_{ceil}_{counts}": (nn.AvgPool2d(3, 2, padding, ceil, counts), IMAGE)
            for padding, ceil, counts in [(1, False, False), (0, True, True), (1, True, True), (1, True, False)]
        },
        "mean_divisor": (nn.AvgPool2d(3, 2, 1, True, divisor_override=2), IMAGE),
        "power": (nn.LPPool2d(2, 2), IMAGE),
        "global_mean": (nn.AdaptiveAvgPool2d(1), IMAGE),
        "global_max": (nn.AdaptiveMaxPool3d(1), VOLUME),
        "adaptive_even": (nn.AdaptiveAvgPool2d((None, 3)), IMAGE),
        "adaptive_uneven": (nn.AdaptiveAvgPool3d((3, 3, 4)), VOLUME),
        "adaptive_growing": (nn.AdaptiveAvgPool1d(13), LINE),
        "adaptive_max": (nn.AdaptiveMaxPool2d((5, 4), return_indices=True), IMAGE),
        "adaptive_max_line": (nn.AdaptiveMaxPool1d(3), LINE),
    }


def resampling():
    def resized(shape, **options):
        return partial(F.interpolate, **options), shape

    ways = {"twice": {"scale_factor": 2}, "odd": {"scale_factor": (1.7, 0.6)}, "sized": {"size": (10, 1)}}
    modes = ["nearest", "nearest-exact", "bilinear", "bicubic", "area"]
    samplers = [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection"), ("bilinear", "reflection")]
    return {
        **{f"{mode}_{way}": resized(IMAGE, mode=mode, **size) for mode in modes for way, size in ways.items()},
        **{f"{m}_corners": resized(IMAGE, mode=m, scale_factor=1.5, align_corners=True) for m in modes[2:4]},
        **{f"{m}_antialias": resized(IMAGE, mode=m, size=(3, 8), antialias=True) for m in modes[2:4]},
        "recomputed": resized(IMAGE, mode="bilinear", scale_factor=1.3, recompute_scale_factor=True),
        "barely": resized(IMAGE, mode="bilinear", scale_factor=1.1),
        "linear": resized(LINE, mode="linear", size=14),
        "trilinear": resized(VOLUME, mode="trilinear", scale_factor=(1, 2, 2)),
        "nearest_volume": resized(VOLUME, scale_factor=2),
        **{
            f"grid_{m}_{p}": (
                partial(F.grid_sample, mode=m, padding_mode=p, align_corners=p == "border"),
                IMAGE,
                (2, 3, 5, 2),
            )
            for m, p in samplers
        },
        "grid_volume": (partial(F.grid_sample, align_corners=True), VOLUME, (1, 2, 2, 2, 3)),
        "affine_grid": (partial(F.affine_grid, size=IMAGE, align_corners=False), (2, 2, 3)),
        "shuffle": (nn.PixelShuffle(2), IMAGE),
        "shuffle_no_batch": (nn.PixelShuffle(2), IMAGE[1:]),
        "unshuffle": (nn.PixelUnshuffle(2), (1, 2, 4, 6)),
        "channel_shuffle": (nn.ChannelShuffle(2), IMAGE),
    }


def normalisations():
    return {
        "batch": (shaken(nn.BatchNorm2d(4)).eval(), IMAGE),
        "batch_without_statistics": (shaken(nn.BatchNorm1d(4, track_running_stats=False)).eval(), LINE),
        "instance": (nn.InstanceNorm3d(2), VOLUME),
        "instance_no_batch": (shaken(nn.InstanceNorm2d(4, affine=True)), IMAGE[1:]),
        "instance_running": (shaken(nn.InstanceNorm2d(4, track_running_stats=True)).eval(), IMAGE),
        "group": (shaken(nn.GroupNorm(2, 4)), IMAGE),
        "layer": (shaken(nn.LayerNorm((7, 6))), IMAGE),
        "layer_bare": (nn.LayerNorm(4, elementwise_affine=False), ROWS),
        "rms": (shaken(nn.RMSNorm(4)), ROWS),
        "local_response": (nn.LocalResponseNorm(3, 0.5), IMAGE),
        "normalize": (F.normalize, torch.cat([noise(2, 4), torch.zeros(1, 4)])),
        "weight_norm": (shaken(nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 3))), LINE),
        "weight_norm_whole": (shaken(nn.utils.parametrizations.weight_norm(nn.Linear(4, 2), dim=None)), ROWS),
        "spectral_norm": (nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 2, 3)).eval(), IMAGE),
    }


def training_layers():
    def twice(norm, x):
        return norm(norm(x) * x)

    def ignored(norm, x):
        norm(x)
        return 2 * x

    return {
        "batch": (shaken(nn.BatchNorm2d(4, momentum=0.3)), IMAGE),
        "batch_rows": (nn.BatchNorm1d(4, affine=False), ROWS),
        "batch_twice": (Function(twice, nn.BatchNorm3d(2)), VOLUME),
        "batch_ignored": (Function(ignored, nn.BatchNorm2d(4)), IMAGE),
        "batch_read": (Function(lambda norm, x: norm(x) + norm.running_var, nn.BatchNorm1d(4)), ROWS),
        "batch_cumulative": (Function(twice, shaken(nn.BatchNorm2d(4, momentum=None))), IMAGE),
        "batch_synchronised": (nn.SyncBatchNorm(4), IMAGE),
        "instance": (shaken(nn.InstanceNorm2d(4, affine=True, track_running_stats=True)), IMAGE),
        "spectral_norm": (shaken(nn.utils.parametrizations.spectral_norm(nn.Conv2d(4, 3, 3))), IMAGE),
        "spectral_norm_hook": (Function(twice, nn.utils.spectral_norm(nn.Linear(4, 4))), ROWS),
    }


def reductions():
    ties = torch.tensor([[1.0, 3, 3, 0], [2, 2, 2, 2]])
    return {
        **{
            name: (partial(lambda f, x: (f(x, (0, -1)), f(x, 1, keepdim=True)), getattr(torch, name)), LINE)
            for name in ["sum", "mean", "amax", "amin", "logsumexp", "var", "std", "var_mean", "std_mean"]
        },
        "whole": (lambda x: (x.sum(), x.mean(), x.max(), x.min(), x.prod(), x.var(), x.std(False), x.argmax()), ROWS),
        "biased": (lambda x: (x.var(1, unbiased=False), x.std(0, correction=2)), ROWS),
        "ties": (lambda x: (x.max(1), x.min(-1, keepdim=True), x.amax(1), x.argmin(0), x.std(1)), ties),
        "norms": (lambda x: [x.norm(p, 1) for p in (0, 1, 2, 3, math.inf)] + [x.norm(), torch.linalg.norm(x)], ROWS),
        "truth": (lambda m: (m.any(), m.all(1), m.any(0, keepdim=True), m.count_nonzero()), MASK),
        "of_a_number": (lambda x: (x.sum(), x.mean(0), x.amax()), ()),
        "running": (lambda x: (x.cumsum(1), x.diff()), ROWS),
        "order": (lambda x: (x.topk(2), x.topk(1, 0, largest=False), x.sort(descending=True), x.argsort(0)), ROWS),
        "distances": (
            lambda a, b: (F.cosine_similarity(a, b), F.pairwise_distance(a, b), torch.cdist(a, b)),
            ROWS,
            ROWS,
        ),
    }


def shapes():
    return {
        "reshapes": (lambda x: (x.view(2, -1), x.flatten(2), x.unflatten(1, (2, 2)), x[None].squeeze(0)), IMAGE),
        "squeezes": (lambda x: (x.squeeze(), x.squeeze(2), x.squeeze((0, 1)), x.unsqueeze(-2)), VOLUME),
        "transposes": (lambda x: (x.permute(2, 0, -2), x.transpose(0, -1), x[0].T, x.mT, x.movedim(0, 2)), LINE),
        "slices": (lambda x: (x[1], x[:, -1], x[..., 1:-1:2], x[:, 2:99], x.narrow(2, -3, 2), x[:, :0]), IMAGE),
        "splits": (
            lambda x: (x.chunk(4, 2), x.split([1, 3], 1), x.split(5, -1), x.unbind(), x.tensor_split(2, 2)),
            LINE,
        ),
        "joins": (
            lambda x, i: (torch.cat([x, i, x[:0]]), torch.stack([x, x], -1), torch.hstack([x, x])),
            ROWS,
            INTEGERS,
        ),
        "repeats": (lambda x: (x.repeat(2, 1, 2), x[:1].expand(2, 3, -1), x.repeat_interleave(2, 1), x.tile(2)), ROWS),
        "turns": (lambda x: (x.flip(0, 2), x.roll((1, -2), (1, 2)), x.roll(3), x.rot90(1, (1, 2))), LINE),
        "triangles": (lambda x: (x.triu(1), x.tril(), x.diagonal(1), x.diagonal(-1), x[0].diag()), ROWS),
        "windows": (lambda x: x.unfold(1, 2, 2), LINE),
        "made": (lambda x: x + torch.arange(4) + torch.linspace(-1, 1, 4) * torch.eye(3, 4) + x.new_ones(4), ROWS),
        "filled": (lambda x: (torch.full_like(x, 2), torch.zeros(2, dtype=torch.long), torch.arange(1, 2, 0.3)), ROWS),
        "literal": (lambda x: x * torch.tensor([1.0, 2, 3, 4]) * torch.hann_window(4) * int(torch.tensor(3)), ROWS),
        "mesh": (lambda a, b: torch.meshgrid(a, b, indexing="xy"), (3,), (2,)),
    }


def indexing():
    pairs = torch.tensor([[0, 2], [1, 1], [3, 0]])
    return {
        "index": (lambda x, i: (x[:, i], x[:, i, i], x[i % 2, :, i], x[..., i[:, None], i], x[[1, 0]]), IMAGE, INDEX),
        "gather": (lambda x, i: (x.gather(1, i[:2]), x.index_select(1, i[0]), x.take_along_dim(i, 1)), ROWS, pairs),
        "scatter": (lambda x, i: (x.scatter(1, i[:, :1], 2.0), x.scatter_add(1, i, x[:, :2] ** 2)), ROWS, pairs),
        "index_add": (lambda x, i: (x.index_add(1, i[1], x[:, :2]), x.index_fill(1, i[0], 3)), ROWS, pairs),
        "embedding": (nn.Embedding(4, 3, padding_idx=1), pairs),
        "one_hot": (partial(F.one_hot, num_classes=5), pairs),
    }


def assignments():
    def assigned(key, source=lambda y: y):
        def assign(x, y):
            x = x * 2
            x[key] = source(y)
            return x

        return assign

    def through_views(x):
        x = x * 1
        row, turned = x[1], x.permute(2, 0, 1)
        x.add_(1)
        turned[2:4].mul_(3)
        x.view(-1)[5:11].neg_()
        x[:, :2] += x[:, 2:].detach()
        x.transpose(0, 1).tanh_()
        return x, row, turned

    def copies_are_apart(x):
        y = x * 1
        turned, same = y.t().reshape(-1), y.contiguous().float()
        y.relu_()
        return turned, same + 0

    def shapes_in_place(x):
        y = x * 1
        y.unsqueeze_(0).transpose_(1, 2).clamp_(min=0)
        return y

    def into_zeros(x):
        y = torch.zeros(3, 6)
        y[:, :4] += x
        y[:, 2:] += x
        y[:, 0].fill_(7)
        y.diagonal().zero_()
        return y

    def with_out(x):
        y, mask = torch.empty(3, 4), x > 0
        mask &= x < 1
        return torch.mul(x.detach(), 2, out=y), mask

    return {
        "slab": (assigned((slice(None), slice(1, 3))), LINE, (9,)),
        "box": (assigned((0, slice(1, 3), slice(2, 4))), LINE, (2, 2)),
        "stepped": (assigned((..., slice(1, None, 3))), LINE, (4, 3)),
        "number": (assigned((1, 2), lambda _: 5), ROWS, ()),
        "indices": (assigned((slice(None), [2, 0], [1, 5])), LINE, (2,)),
        "indices_apart": (assigned(([1, 0], slice(None), [1, 5])), LINE, (2, 4)),
        "mask": (assigned(MASK, lambda _: 0), ROWS, ()),
        "mask_of_rows": (assigned(MASK[:, 0].clone()), ROWS, (4,)),
        "through_views": (through_views, LINE),
        "copies_are_apart": (copies_are_apart, ROWS),
        "shapes_in_place": (shapes_in_place, ROWS),
        "into_zeros": (into_zeros, ROWS),
        "with_out": (with_out, ROWS),
    }


def cut_gradients():
    def teacher(layer, x):
        with torch.no_grad():
            target = layer(x)
            with torch.enable_grad():
                kept = layer(2 * x)
        return layer(x) * target + kept

    def overwritten(x):
        y, z = x * 2, x * 3
        with torch.no_grad():
            y.clamp_(-1, 1)
        z.detach().mul_(5)
        return y * y, z * z

    def inference(layer, x):
        with torch.inference_mode():
            target = layer(x)
        return x + target

    def checkpointed(layer, x):
        return torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)

    return {
        "detach": (lambda x: x * x.detach() + (x.round() - x).detach(), ROWS),
        "data": (lambda x: x * x.data, ROWS),
        "detached_weight": (Function(lambda m, x: F.linear(m(x), m.weight.detach()), nn.Linear(4, 4)), ROWS),
        "no_grad": (Function(teacher, nn.Linear(4, 2)), ROWS),
        "inference_mode": (Function(inference, nn.Linear(4, 4)), ROWS),
        "overwritten": (overwritten, ROWS),
        "checkpointed": (Function(checkpointed, nn.Linear(4, 4)), ROWS),
    }


def products():
    heads, attend = (2, 4, 3, 8), F.scaled_dot_product_attention
    blind = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    padding = torch.tensor([[False] * 4, [False, False, True, True]])
    return {
        "linear": (Function(lambda m, x: (m(x), m(x[0]), m(x[0, 0])), nn.Linear(9, 2)), LINE),
        "matmul": (lambda a, b: (a @ b.T, a[0] @ b[0], a @ b[0], torch.outer(a[0], b[0])), ROWS, ROWS),
        "added": (lambda a, b: torch.baddbmm(a[..., :4], a, b.mT, beta=0.5, alpha=2), LINE, LINE),
        "einsum": (lambda a, b: (torch.einsum("bct, bdt -> bcd", a, b), torch.einsum("...t->t", a)), LINE, LINE),
        "bilinear": (nn.Bilinear(4, 4, 2), ROWS, ROWS),
        "attention": (attend, heads, heads, heads),
        "causal": (partial(attend, is_causal=True, scale=0.5), heads, heads, heads),
        "masked": (attend, heads, heads, heads, blind),
        "biased": (attend, heads, heads, heads, (3, 3)),
        "grouped": (partial(attend, enable_gqa=True), heads, (2, 2, 5, 8), (2, 2, 5, 8)),
        "multihead": (
            Function(lambda m, x, p: m(x, x, x, p), nn.MultiheadAttention(9, 3, batch_first=True)),
            LINE,
            padding,
        ),
        "encoder": (nn.TransformerEncoderLayer(8, 2, 6, batch_first=True).eval(), (2, 3, 8)),
    }


def losses():
    plain = "MSELoss L1Loss SmoothL1Loss HuberLoss SoftMarginLoss BCEWithLogitsLoss"
    weights, pixels = POSITIVE[0].clone(), (noise(2, 7, 6).abs() * 2).long().clamp(max=3)
    return {
        **{name: (Function(lambda loss, x: loss(x, UNIT), getattr(nn, name)()), ROWS) for name in plain.split()},
        "classes": (F.cross_entropy, ROWS, CLASSES),
        "smoothed": (nn.CrossEntropyLoss(weights, label_smoothing=0.1), ROWS, CLASSES),
        "pixels": (nn.CrossEntropyLoss(ignore_index=0, reduction="none"), IMAGE, pixels),
        "chances": (nn.CrossEntropyLoss(weights, label_smoothing=0.2), ROWS, UNIT),
        "likelihood": (nn.NLLLoss(reduction="sum"), ROWS, CLASSES),
        "bce": (nn.BCELoss(), UNIT, UNIT.round()),
        "logits_at_zero": (nn.BCEWithLogitsLoss(pos_weight=weights), torch.zeros(3, 4), UNIT),
        "divergence": (nn.KLDivLoss(reduction="batchmean"), ROWS, UNIT),
        "triplet": (nn.TripletMarginLoss(), ROWS, ROWS, ROWS),
    }


FAMILIES = [
    arithmetic, activations, convolutions, pools, resampling, normalisations, training_layers, reductions, shapes,
    indexing, assignments, cut_gradients, products, losses,
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_pytorch(family, tmp_path):
    torch.manual_seed(0)
    assert differences(compare_cases(family(), tmp_path)) == {}
