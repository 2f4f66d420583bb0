"""Finds the usual reasons for a large peak in a trace, and says what each costs and how to avoid it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

import torch

from lowtide.sizes import format_bytes

from .allocator import workspaces
from .trace import ACTIVATIONS, FORWARD, Block, Kind, ModuleCall, Trace, total

_NOTABLE_SHARE = 0.05  # a cause below this share of the peak is not worth the reader's time
# An output dominates if it has this share of the peak, and this many times the bytes of the median layer's output.
_DOMINANT_SHARE, _DOMINANT_FACTOR = 0.3, 3
_HALF_SAVING = 0.55  # half precision is doing its job if the peak is at most this share of float32's
_HALVES = (torch.float16, torch.bfloat16)
_ABOUT_SAVING = ("eval_with_grad", "loop", "retain_graph", "kept_graph")
_WRAP = "lowtide.torch.wrap(module, budget=...)"


@dataclass(frozen=True)
class Cause:
    name: str
    bytes: int
    title: str
    detail: str
    fix: str


@dataclass(frozen=True)
class Evidence:
    """The trace, and functions that give the peaks of its variants, or None. Each costs a dry run, so they are lazy."""

    trace: Trace
    without_grad: Callable[[], int | None]
    without_autocast: Callable[[], int | None]


def find_causes(evidence: Evidence) -> list[Cause]:
    finders = (_eval_with_grad, _loops, _held_graphs, _large_output, _large_workspace, _half_precision)
    least = max(_NOTABLE_SHARE * evidence.trace.peak_bytes, 1)
    causes = [cause for finder in finders for cause in finder(evidence) if cause.bytes >= least]
    if not any(cause.name in _ABOUT_SAVING for cause in causes):
        causes += _saved_for_backward(evidence.trace)
    return sorted(causes, key=lambda cause: -cause.bytes)


def _saved_at_peak(trace: Trace) -> list[Block]:
    return [block for block in trace.at_peak if block.kind is Kind.SAVED_ACTIVATIONS and block.released > trace.peak]


def _ancestry(call: ModuleCall | None) -> list[ModuleCall]:
    """The module calls that enclose `call`, from the outermost one to `call` itself."""
    calls = []
    while call:
        calls.append(call)
        call = call.parent
    return calls[::-1]


def _eval_with_grad(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    unread: dict[str, list[Block]] = defaultdict(list)
    for block in _saved_at_peak(trace):
        if not block.read and (call := next((c for c in _ancestry(block.call) if not c.training), None)):
            unread[call.layer].append(block)
    for layer, blocks in unread.items():
        lower = None if trace.has_backward or len(unread) > 1 else evidence.without_grad()
        yield Cause(
            "eval_with_grad",
            total(blocks) if lower is None else trace.peak_bytes - lower,
            f"{layer} is in eval mode, but gradients are on",
            f"eval() does not turn autograd off. It saves {format_bytes(total(blocks))} of activations for a backward "
            "pass that never comes.",
            "Call it inside torch.no_grad() or torch.inference_mode().",
        )


def _saved_for_backward(trace: Trace) -> Iterator[Cause]:
    """The ordinary cause: activations that autograd saves, where no mistake of the user's accounts for them."""
    by_layer: Counter[str] = Counter()
    for block in _saved_at_peak(trace):
        by_layer[block.layer or "the loss"] += block.nbytes
    if 2 * by_layer.total() <= trace.peak_bytes:
        return
    most = ", ".join(f"{layer} ({format_bytes(nbytes)})" for layer, nbytes in by_layer.most_common(3))
    fix = f"Use a smaller batch and accumulate gradients, torch.utils.checkpoint, or {_WRAP}."
    yield Cause(
        "saved_activations",
        by_layer.total(),
        "Autograd saves activations for the backward pass",
        f"They are {by_layer.total() / trace.peak_bytes:.0%} of the peak, and grow with the batch and the input's "
        f"size. The most are from {most}.",
        fix if trace.has_backward else "If no backward pass follows, call it inside torch.no_grad().",
    )


def _loops(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    kept: dict[tuple[object, ...], Counter[ModuleCall]] = defaultdict(Counter)
    for block in _saved_at_peak(trace):
        for call in _ancestry(block.call):
            if call.site:
                kept[call.parent, call.layer, call.site, trace.origin(block).step][call] += block.nbytes
    for calls in kept.values():
        call = next(iter(calls))
        if len(calls) < 2 or not call.site:
            continue
        file, line, _ = call.site
        rounds = "for each sample" if trace.extrapolated else f"{len(calls)} times"
        each = "" if trace.extrapolated else f", {format_bytes(max(calls.values()))} each"
        yield Cause(
            "loop",
            calls.total() - (0 if trace.extrapolated else max(calls.values())),
            f"A loop calls {call.layer} {rounds}, and every call keeps its activations",
            f"Feeding it a piece at a time ({file}:{line}) saves nothing while gradients are on: autograd holds the "
            f"activations of all the calls{each}, until the backward pass.",
            "Make each call through torch.utils.checkpoint, call backward() inside the loop, or use torch.no_grad() "
            "if that part is not trained.",
        )


def _held_graphs(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    step = trace.moments[trace.peak].step
    saved = set(_saved_at_peak(trace))
    old = {block for block in trace.at_peak if block.kind in ACTIVATIONS and trace.origin(block).step < step}
    retained = {block for block in saved if block.retained < trace.peak}
    yield Cause(
        "retain_graph",
        total(retained),
        "retain_graph=True keeps activations that no backward pass reads again",
        "backward() would free each saved activation as it goes. With retain_graph=True they all live as long as the "
        "loss does" + (", here through the whole of the next step." if retained & old else "."),
        "Leave out retain_graph=True. If the next step needs a tensor from this one, detach() it.",
    )
    yield Cause(
        "kept_graph",
        total(old & saved - retained),
        "A kept loss or output holds the last step's graph",
        "A tensor that outlives its step, in a list or a running total, keeps every activation that was saved to "
        "compute it and that no backward pass has freed.",
        "Keep loss.item() or output.detach() instead, and evaluate inside torch.no_grad().",
    )
    if grown := int(trace.totals[-1]) - _end_of_first_step(trace):
        yield Cause(
            "kept_tensors",
            min(grown, total(old - saved)),
            "Each step leaves tensors behind",
            f"The second step ends with {format_bytes(grown)} more than the first, and so will each later one.",
            "Keep numbers, as from loss.item(), and not tensors. Even a scalar loss may hold a large storage.",
        )


def _end_of_first_step(trace: Trace) -> int:
    ends = (time for time, moment in enumerate(trace.moments) if not moment.phase and moment.step)
    return int(trace.totals[next(ends, -1)])


def _large_output(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    outputs = sorted(trace.largest_outputs.values(), key=lambda block: block.nbytes)
    if len(outputs) < 2:
        return
    largest, usual = outputs[-1], int(median(block.nbytes for block in outputs[:-1]))
    if largest.nbytes >= max(_DOMINANT_SHARE * trace.peak_bytes, _DOMINANT_FACTOR * usual):
        largest = next(block for block in outputs if block.nbytes == largest.nbytes)
        shape = "" if trace.extrapolated else f" ({'x'.join(map(str, largest.shape))})"
        yield Cause(
            "large_output",
            largest.nbytes,
            f"The output of {largest.layer} dwarfs the rest",
            f"That one tensor{shape} is {largest.nbytes / trace.peak_bytes:.0%} of the peak; the median layer's output "
            f"takes {format_bytes(usual)}. PyTorch holds it whole even under no_grad, so inference on a whole image "
            "or clip can take more than training on crops.",
            f"Give that layer fewer channels or a stride, run the input in tiles, or let {_WRAP} stream it.",
        )


def _large_workspace(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    allocated = trace.totals + workspaces(trace)
    moment, rise = trace.moments[int(allocated.argmax())], int(allocated.max()) - trace.peak_bytes
    size, reason = format_bytes(moment.workspace.nbytes), moment.workspace.im2col
    unfolds = f"It unfolds its input into a matrix of about {size} (im2col), with a copy for each tap of the filter."
    if reason == "precision":
        yield Cause(
            "im2col_fallback",
            rise,
            f"In this precision, {moment.layer} falls back to im2col",
            f"PyTorch has no fast convolution for the type on this processor. {unfolds} In float32 it would not.",
            "Use float32 for it, or bfloat16 where the processor supports that.",
        )
    elif rise >= trace.peak_bytes:
        detail = unfolds if reason else f"Its {moment.operator} needs about {size} of scratch memory while it runs."
        fix = f"Run the input in tiles, or let {_WRAP} stream it."
        if reason == "batch":
            detail += (
                " PyTorch picks that kernel for so small a batch only, so inference on one sample can take more than "
                "training on several."
            )
            fix = f"Run more samples at once, or let {_WRAP} stream it."
        yield Cause("large_workspace", rise, f"The workspace of {moment.layer} dwarfs the tensors", detail, fix)


def _half_precision(evidence: Evidence) -> Iterator[Cause]:
    trace = evidence.trace
    if not any(block.dtype in _HALVES and block.kind in ACTIVATIONS for block in trace.blocks):
        return
    full = evidence.without_autocast()
    if full and trace.peak_bytes <= _HALF_SAVING * full:
        return
    verdict = ""
    if full:
        change = trace.peak_bytes / full - 1
        verdict = f"Autocast {'costs' if change > 0 else 'saves only'} {abs(change):.0%}{' more' * (change > 0)} here. "
    yield _fp32_weights(trace, verdict)
    yield _fp32_optimizer_state(trace, verdict)
    yield _fp32_operators(trace, verdict)


def _fp32_at_peak(trace: Trace, *kinds: Kind) -> list[Block]:
    return [block for block in trace.at_peak if block.kind in kinds and block.dtype is torch.float32]


def _fp32_weights(trace: Trace, verdict: str) -> Cause:
    weights = total(_fp32_at_peak(trace, Kind.WEIGHTS, Kind.GRADIENTS))
    casts = total(block for block in trace.at_peak if block.weight_cast)
    return Cause(
        "fp32_weights",
        weights + casts,
        "Half precision leaves the weights in float32" + (", and adds cast copies" if casts else ""),
        f"{verdict}Weights and their gradients take {format_bytes(weights)} in float32"
        + (f", and their 16-bit copies {format_bytes(casts)} more." if casts else "."),
        "Freeze the layers that need no training, and convert those with layer.to(torch.bfloat16)."
        if trace.has_backward
        else "Convert the module itself with module.to(torch.bfloat16), and leave out autocast.",
    )


def _fp32_optimizer_state(trace: Trace, verdict: str) -> Cause:
    return Cause(
        "fp32_optimizer_state",
        total(_fp32_at_peak(trace, Kind.OPTIMIZER_STATE)),
        "Half precision leaves the optimiser's state in float32",
        f"{verdict}The state has the type of the weights, whatever the activations have.",
        "Use an optimiser with less state, such as SGD or Adafactor, or freeze some layers.",
    )


def _fp32_operators(trace: Trace, verdict: str) -> Cause:
    makers: Counter[str] = Counter()
    for block in _fp32_at_peak(trace, *ACTIVATIONS):
        if block.call and (origin := trace.origin(block)).phase == FORWARD:
            cast = origin.operator == "_to_copy" and block.born + 1 < len(trace.moments)
            makers[(trace.moments[block.born + 1] if cast else origin).operator] += block.nbytes
    listed = ", ".join(f"{operator} ({format_bytes(nbytes)})" for operator, nbytes in makers.most_common(3))
    return Cause(
        "fp32_operators",
        makers.total(),
        "Some operators stay in float32",
        f"{verdict}These have float32 operands or results at the peak, as does what follows them: {listed}.",
        "Where the accuracy allows, cast their operands to 16 bits and run them under autocast(enabled=False).",
    )
