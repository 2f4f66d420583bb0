"""Attention reaches its primitive however a model writes it, and gives PyTorch's results on the CPU and in a replay."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F
from replayed import AMPLE, SMALLEST, Trial, distances, noise
from torch import nn
from torchvision.models.swin_transformer import ShiftedWindowAttention, ShiftedWindowAttentionV2
from twins import Function

from lowtide.errors import BudgetError
from lowtide.torch import wrap
from lowtide.torch.engine import Settings
from lowtide.torch.wrap.native_engine import NativeEngine

sdpa = F.scaled_dot_product_attention
SHORT, LONG = 20, 300  # on both sides of the length up to which a gradient needs no statistics


def truths(*shape):
    """A mask whose second row, if it has one, is all false."""
    mask = noise(*shape, seed=7) < 0.6
    mask[..., 1:2, :] = False
    return mask


def heads(body, *extras, keys=None):
    """A function of queries, keys and values that are [samples, heads, tokens, features], and of further inputs."""

    def case(n):
        shapes = (2, 3, n, 8), (2, 3, keys or n, 8), (2, 3, keys or n, 8)
        tensors = [noise(*shape, seed=i) for i, shape in enumerate(shapes)]
        return Function(lambda _, *x: body(*x)), *tensors, *(extra(n) for extra in extras)

    return case


def triangle(n):
    return torch.ones(n, n).tril()


def with_baddbmm(q, k, v):
    q, k, v = (x.flatten(0, 1) for x in (q, k, v))
    scores = torch.baddbmm(q.new_zeros(6, q.shape[1], k.shape[1]), q, k.mT, beta=0, alpha=0.3)
    return torch.bmm(scores.float().softmax(-1).to(v.dtype), v)


def with_einsum(q, k, v):
    scores = torch.einsum("bhqd,bhkd->bqkh", q, k) / 3
    return torch.einsum("bqkh,bhkd->bqhd", scores.softmax(2), v)


def non_local(q, k, v):
    """The features come first, and the weights are the right operand."""
    q, k, v = (x.flatten(0, 1).mT for x in (q, k, v))
    return torch.bmm(v, torch.bmm(q.permute(0, 2, 1), k).softmax(2).permute(0, 2, 1))


def stabilised(q, k, v):
    scores = q @ k.mT
    return (scores - scores.amax(-1, keepdim=True).detach()).softmax(-1) @ v


def decomposed_positions(q, k, v, by_row, by_column):
    """A bias for the keys' row and one for their column, as in Segment Anything."""
    scores = (q @ k.mT).view(6, 4, -1, 4, k.shape[2] // 4) + by_row[..., None] + by_column[..., None, :]
    return scores.view(2, 3, q.shape[2], -1).softmax(-1) @ v


def expanded_padding(q, k, v, mask):
    hidden = 1 - mask[:, None, None, :].expand(2, 1, q.shape[2], -1).float()
    return (q @ k.mT + hidden.masked_fill(hidden.bool(), torch.finfo().min)).softmax(-1) @ v


def multihead(n):
    def body(self, x, padding):
        return self.attention(x, x, x, key_padding_mask=padding)[0]

    return Function(body, attention=nn.MultiheadAttention(12, 3)), noise(n, 2, 12), ~truths(2, 1, n)[:, 0]


def swin(kind):
    return lambda n: (kind(12, [math.isqrt(n)] * 2, [2, 2], 3), noise(2, 2 * math.isqrt(n), 2 * math.isqrt(n), 12))


FUSED = {
    "plain": heads(sdpa),
    "few_keys": heads(sdpa, keys=7),
    "many_keys": heads(sdpa, keys=1100),
    "causal": heads(functools.partial(sdpa, is_causal=True)),
    "bool_mask": heads(sdpa, lambda n: truths(2, 1, n, n)),
    "key_padding": heads(sdpa, lambda n: truths(2, 1, 1, n)),
    "bias": heads(sdpa, lambda n: noise(3, n, n)),
    "shared_keys": heads(lambda q, k, v: sdpa(q, k[:, :1], v[:, :1], enable_gqa=True)),
    "by_hand": heads(lambda q, k, v: (0.2 * q @ k[:1].mT).softmax(-1) @ v[:, :1]),
    "keys_first": heads(lambda q, k, v: (k @ q.mT).softmax(-2).mT @ v),
    "baddbmm": heads(with_baddbmm),
    "einsum": heads(with_einsum),
    "non_local": heads(non_local),
    "stabilised": heads(stabilised),
    "temperature": heads(lambda q, k, v, t: (q @ k.mT * t).softmax(-1) @ v, lambda _: noise(3, 1, 1)),
    "soft_cap": heads(lambda q, k, v: (torch.tanh(q @ k.mT / 5) * 5).softmax(-1) @ v),
    "triangle": heads(lambda q, k, v: (q @ k.mT).masked_fill(triangle(q.shape[2]) == 0, -1e9).softmax(-1) @ v),
    "added_triangle": heads(
        lambda q, k, v: (q @ k.mT + torch.full((q.shape[2],) * 2, -math.inf).triu(1)).softmax(-1) @ v
    ),
    "blind_rows_are_nan": heads(
        lambda q, k, v, mask: (q @ k.mT).masked_fill(~mask, -math.inf).softmax(-1) @ v, lambda n: truths(2, 1, n, n)
    ),
    "bias_after_mask": heads(
        lambda q, k, v, mask, bias: ((torch.where(mask, q @ k.mT, -2.0) - bias) * 0.5).softmax(-1) @ v,
        lambda n: truths(n, n),
        lambda n: noise(3, 1, n),
    ),
    "masked_weights": heads(
        lambda q, k, v, mask: (q @ k.mT).softmax(-1).masked_fill(mask, 0) @ v, lambda n: truths(3, n, n)
    ),
    "blind_rows_are_cleared": heads(
        lambda q, k, v, mask: (q @ k.mT).masked_fill(~mask, -math.inf).softmax(-1).masked_fill(~mask, 0) @ v,
        lambda n: truths(2, 1, n, n),
    ),
    "decomposed_positions": heads(
        decomposed_positions, lambda n: noise(6, 4, n // 4, 4), lambda n: noise(6, 4, n // 4, n // 4)
    ),
    "expanded_padding": heads(expanded_padding, lambda n: truths(2, 1, n)[:, 0]),
    "multihead": multihead,
    "swin": swin(ShiftedWindowAttention),
    "swin_v2": swin(ShiftedWindowAttentionV2),
}


def weights_too(q, k, v):
    weights = (q @ k.mT).softmax(-1)
    return weights @ v, weights.mean(1)


LEFT_ALONE = {
    "weights_too": heads(weights_too),
    "softmax_over_heads": heads(lambda q, k, v: (q @ k.mT).softmax(1) @ v),
    "softmax_over_queries": heads(lambda q, k, v: (q @ k.mT).softmax(2) @ v),
    "factor_for_each_key": heads(lambda q, k, v, t: (q @ k.mT * t).softmax(-1) @ v, lambda n: noise(n)),
    "rectified_scores": heads(lambda q, k, v: (q @ k.mT).relu().softmax(-1) @ v),
    "float64": heads(lambda q, k, v: sdpa(q.double(), k.double(), v.double(), is_causal=True).float()),
}


def trial_of(case, tokens):
    torch.manual_seed(0)
    module, *inputs = case(tokens)
    return Trial(module, tuple(inputs))


def check_on_the_cpu(trial, budget, seed=0):
    found = trial.run(NativeEngine(trial.captured, Settings(budget)), trial.call(seed))
    misses = distances(found, trial.expected)
    assert all(miss <= 1e-4 for miss in misses.values()), misses


@pytest.mark.parametrize("tokens", [SHORT, LONG])
@pytest.mark.parametrize("name", FUSED)
def test_a_form_of_attention_is_fused(name, tokens):
    trial = trial_of(FUSED[name], tokens)
    for budget in (AMPLE, SMALLEST):
        check_on_the_cpu(trial, budget)
    assert {"attention", "attention_gradient"} <= trial.at(AMPLE).check(1e-4).watch.primitives


@pytest.mark.parametrize("name", ["plain", "many_keys", "causal", "bias", "bool_mask", "soft_cap"])
def test_attention_is_replayed_in_parts(name):
    assert "attention_gradient" in trial_of(FUSED[name], LONG).at(SMALLEST).check(1e-4).watch.in_part


@pytest.mark.parametrize("masked", [False, True])
def test_keys_stream_past_a_few_queries(masked):
    def attend(q, k, v, mask):
        scores = q @ k.tanh().mT
        weights = scores.masked_fill(mask, -math.inf).softmax(-1).masked_fill(mask, 0) if masked else scores.softmax(-1)
        return weights @ v.tanh()

    inputs = noise(5, 16), noise(30000, 16, seed=1), noise(30000, 16, seed=2), ~truths(5, 30000)
    trial = Trial(Function(lambda _, *x: attend(*x)), inputs, train=False)
    check_on_the_cpu(trial, SMALLEST)
    assert trial.at(SMALLEST).check(1e-4).watch.carries


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_is_not_the_primitive_stays_as_it_is(name):
    trial = trial_of(LEFT_ALONE[name], SHORT)
    check_on_the_cpu(trial, AMPLE)
    assert "attention" not in trial.at(AMPLE).check(1e-4).watch.primitives


@pytest.mark.parametrize("tokens", [SHORT, LONG])
def test_fused_dropout_draws_the_masks_of_a_dropout_that_stands_alone(tokens):
    def attend(q, k, v, shows_weights):
        weights = F.dropout((q @ k.mT).softmax(-1), 0.3)
        return weights @ v + (0 * weights.sum() if shows_weights else 0)

    fused, apart = (trial_of(heads(functools.partial(attend, shows_weights=s)), tokens) for s in (False, True))
    fused.expected = apart.expected = apart.run(NativeEngine(apart.captured, Settings(AMPLE)), apart.call(5))
    assert "attention" not in apart.at(AMPLE, seed=5).check(1e-4).watch.primitives
    for budget in (AMPLE, SMALLEST):
        check_on_the_cpu(fused, budget, seed=5)
        assert "attention" in fused.at(budget, seed=5).check(1e-4).watch.primitives


@pytest.mark.parametrize("tokens", [SHORT, LONG])
@pytest.mark.parametrize(("precision", "autocast"), [("bf16", False), ("fp16", False), (None, True)])
def test_attention_takes_16_bit_operands(precision, autocast, tokens):
    def body(self, x, bias):
        return self.out(sdpa(*self.project(x).chunk(3, -1), bias * 1e5))

    torch.manual_seed(0)
    model = Function(body, project=nn.Linear(16, 48), out=nn.Linear(16, 16))
    x, bias = noise(2, tokens, 16).requires_grad_(), -truths(tokens, tokens).float()
    seen = []
    for net in (model, wrap(model, precision=precision)):
        with torch.autocast("cpu", enabled=autocast and net is not model):
            y = net(x, bias).float()
        seen.append({"result": y.detach(), "gradient": torch.autograd.grad(y, x, noise(*y.shape))[0]})
    assert max(distances(seen[1], seen[0]).values()) < 2e-2


@pytest.mark.parametrize("name", ["plain", "causal", "key_padding", "triangle", "expanded_padding", "few_keys"])
def test_the_floor_of_a_training_step_is_far_below_the_scores(name):
    tokens = 8192
    module, *inputs = FUSED[name](tokens)
    with pytest.raises(BudgetError) as refusal:
        wrap(module, 1024, threads=1)(*(x.requires_grad_(x.is_floating_point()) for x in inputs))
    assert refusal.value.min_bytes < tokens * tokens // 4  # a quarter of one head's mask of bools


def test_biases_that_cancel_do_so_before_they_meet_the_scores():
    module = Function(lambda _, q, a, b: (q @ q.mT + (a + b)).softmax(-1) @ q)
    inputs = noise(2, SHORT, 8), torch.full((SHORT, 1), 1e6), noise(1, SHORT, seed=1) - 1e6
    torch.testing.assert_close(wrap(module)(*inputs), module(*inputs))
