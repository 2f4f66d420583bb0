"""Finds the usual reasons for a large peak in a trace, and says what each remedy for them would save."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

import torch

from lowtide.sizes import format_bytes

from .remedies import Remedies, Remedy, layers_to_checkpoint
from .trace import ACTIVATIONS, FORWARD, Block, Kind, ModuleCall, Trace, total
from .variants import Variants

_NOTABLE_SHARE = 0.05  # a cause or a remedy below this share of the need is not worth the reader's time
# An output dominates if it has this share of the peak, and this many times the bytes of the median layer's output.
_DOMINANT_SHARE, _DOMINANT_FACTOR = 0.3, 3
_HALF_SAVING = 0.55  # half precision is doing its job if the peak is at most this share of float32's
_HALVES = (torch.float16, torch.bfloat16)
_ABOUT_SAVING = ("eval_with_grad", "loop", "retain_graph", "kept_graph")


@dataclass(frozen=True)
class Cause:
    name: str
    bytes: int  # what its first remedy saves, or 0 if none is known to
    title: str
    detail: str
    fix: str  # the remedies as text
    remedies: tuple[Remedy, ...]


def find_causes(variants: Variants) -> list[Cause]:
    finder = _Finder(variants)
    mistakes = finder.eval_with_grad, finder.loops, finder.held_graphs
    sizes = finder.large_output, finder.large_loss, finder.large_workspace, finder.half_precision
    causes = [cause for search in (*mistakes, *sizes) for cause in search() if cause.remedies]
    if not any(cause.name in _ABOUT_SAVING for cause in causes):
        causes += finder.saved_for_backward()
    return sorted(causes, key=lambda cause: -cause.bytes)


class _Finder:
    """A remedy costs a dry run, so it is only tried where the tensors that a cause holds are notable."""

    def __init__(self, variants: Variants) -> None:
        self.variants, self.trace, self.remedy = variants, variants.trace, Remedies(variants)
        self.least = max(_NOTABLE_SHARE * self.trace.needed_bytes, 1)
        at_peak, peak = self.trace.at_peak, self.trace.peak
        self.saved = [block for block in at_peak if block.kind is Kind.SAVED_ACTIVATIONS and block.released > peak]

    def _cause(self, name: str, title: str, detail: str, *remedies: Remedy) -> Cause:
        """The remedies come in the order in which they are worth trying."""
        useful = [remedy for remedy in remedies if (remedy.saved_bytes or 0) >= self.least]
        fix = " ".join(f"{remedy.text}: saves {format_bytes(remedy.saved_bytes or 0)}." for remedy in useful)
        saved = useful[0].saved_bytes if useful else 0
        return Cause(name, saved or 0, title, detail, fix or "None of the usual ones is predicted to help.", (*useful,))

    def eval_with_grad(self) -> Iterator[Cause]:
        unread: dict[str, list[Block]] = defaultdict(list)
        for block in self.saved:
            calls = block.call.ancestry() if block.call and not block.read else ()
            if call := next((call for call in calls if not call.training), None):
                unread[call.layer].append(block)
        for layer, blocks in unread.items():
            if total(blocks) >= self.least:
                is_all = not self.trace.has_backward and len(unread) == 1
                yield self._cause(
                    "eval_with_grad",
                    f"{layer} is in eval mode, but gradients are on",
                    f"eval() does not turn autograd off. It saves {format_bytes(total(blocks))} of activations for a "
                    "backward pass that never comes.",
                    self.remedy.no_grad("Call it inside torch.no_grad()", None if is_all else layer),
                )

    def _when_not_training(self) -> Remedy:
        return self.remedy.no_grad("If no backward pass follows, call it inside torch.no_grad()")

    def saved_for_backward(self) -> Iterator[Cause]:
        """The ordinary cause: activations that autograd saves, where no mistake of the user's accounts for them."""
        trace, remedy = self.trace, self.remedy
        by_layer: Counter[str] = Counter()
        for block in self.saved:
            by_layer[block.layer or "the loss"] += block.nbytes
        if 2 * by_layer.total() <= trace.peak_bytes:
            return
        most = ", ".join(f"{layer} ({format_bytes(nbytes)})" for layer, nbytes in by_layer.most_common(3))
        if trace.has_backward:
            remedies = [remedy.wrap(), remedy.checkpoint(layers_to_checkpoint(self.saved)), remedy.half_batch()]
        else:
            remedies = [self._when_not_training()]
        yield self._cause(
            "saved_activations",
            "Autograd saves activations for the backward pass",
            f"They take {format_bytes(by_layer.total())}, and grow with the batch and the input's size. The most are "
            f"from {most}.",
            *remedies,
        )

    def loops(self) -> Iterator[Cause]:
        trace, remedy = self.trace, self.remedy
        kept: dict[tuple[object, ...], Counter[ModuleCall]] = defaultdict(Counter)
        for block in self.saved:
            for call in block.call.ancestry() if block.call else ():
                if call.site:
                    kept[call.parent, call.layer, call.site, trace.origin(block).step][call] += block.nbytes
        for calls in kept.values():
            call = next(iter(calls))
            if len(calls) < 2 or not call.site or calls.total() - max(calls.values()) < self.least:
                continue
            file, line, _ = call.site
            rounds = "for each sample" if trace.extrapolated else f"{len(calls)} times"
            each = "" if trace.extrapolated else f", {format_bytes(max(calls.values()))} each"
            untrained = remedy.no_grad(f"If {call.layer} is not trained, call it inside torch.no_grad()", call.layer)
            yield self._cause(
                "loop",
                f"A loop calls {call.layer} {rounds}, and every call keeps its activations",
                f"Feeding it a piece at a time ({file}:{line}) saves nothing while gradients are on: autograd holds "
                f"the activations of all the calls{each}, until the backward pass.",
                *([remedy.checkpoint([call.layer]), untrained] if trace.has_backward else [untrained]),
            )

    def held_graphs(self) -> Iterator[Cause]:
        trace, saved = self.trace, set(self.saved)
        step = trace.moments[trace.peak].step
        old = {block for block in trace.at_peak if block.kind in ACTIVATIONS and trace.origin(block).step < step}
        retained = {block for block in saved if block.retained < trace.peak}
        if total(retained) >= self.least:
            yield self._cause(
                "retain_graph",
                "retain_graph=True keeps activations that no backward pass reads again",
                "backward() would free each saved activation as it goes. With retain_graph=True they all live as long "
                "as the loss does" + (", here through the whole of the next step." if retained & old else "."),
                self.remedy.stop_retaining(block.retained_by for block in retained),
            )
        yield self._cause(
            "kept_graph",
            "A kept loss or output holds the last step's graph",
            "A tensor that outlives its step, in a list or a running total, keeps every activation that was saved to "
            "compute it and that no backward pass has freed.",
            self.remedy.free_with_their_step("Keep loss.item() or output.detach() instead", old & saved - retained),
        )
        if (grown := int(trace.totals[-1] - trace.totals[trace.end_of_first_step])) >= self.least:
            yield self._cause(
                "kept_tensors",
                "Each step leaves tensors behind",
                f"The second step ends with {format_bytes(grown)} more than the first, and so will each later one. "
                "Even a scalar loss may hold a large storage.",
                self.remedy.free_with_their_step("Keep numbers, as from loss.item(), and not tensors", old - saved),
            )

    def large_output(self) -> Iterator[Cause]:
        trace = self.trace
        outputs = sorted(trace.largest_outputs.values(), key=lambda block: block.nbytes)
        if len(outputs) < 2:
            return
        largest, usual = outputs[-1], int(median(block.nbytes for block in outputs[:-1]))
        if largest.nbytes >= max(_DOMINANT_SHARE * trace.peak_bytes, _DOMINANT_FACTOR * usual):
            largest = next(block for block in outputs if block.nbytes == largest.nbytes)
            shape = "" if trace.extrapolated else f" ({'x'.join(map(str, largest.shape))})"
            yield self._cause(
                "large_output",
                f"The output of {largest.layer} dwarfs the rest",
                f"That one tensor{shape} takes {format_bytes(largest.nbytes)}, and the median layer's output "
                f"{format_bytes(usual)}. PyTorch holds it whole even under no_grad, so inference on a whole image or "
                "clip can take more than training on crops.",
                self.remedy.wrap(),
                self.remedy.tiles(),
                self.remedy.half_batch(),
            )

    def large_loss(self) -> Iterator[Cause]:
        trace = self.trace
        outside = (b for b in trace.at_peak if b.kind in ACTIVATIONS and not b.layer)
        if self.variants.scenario.loss and (size := total(outside)) >= _DOMINANT_SHARE * trace.peak_bytes:
            yield self._cause(
                "large_loss",
                "The loss takes much of the peak",
                f"Its terms and their gradients take {format_bytes(size)}. In segmentation, each of them is as large "
                "as the scores of all classes at full resolution.",
                self.remedy.wrap_with_loss(),
                self.remedy.half_batch(),
            )

    def large_workspace(self) -> Iterator[Cause]:
        trace, remedy = self.trace, self.remedy
        moment, rise = trace.moments[trace.fullest], trace.needed_bytes - trace.peak_bytes
        size, reason = format_bytes(moment.workspace.nbytes), moment.workspace.im2col
        unfolds = f"It unfolds its input into a matrix of about {size} (im2col), with a copy for each filter tap."
        if reason == "precision" and rise >= self.least:
            yield self._cause(
                "im2col_fallback",
                f"In this precision, {moment.layer} falls back to im2col",
                f"PyTorch has no fast convolution for the type on this processor. {unfolds}",
                remedy.float32(each.layer for each in trace.moments if each.workspace.im2col == reason),
                remedy.bfloat16_autocast(),
            )
        elif rise >= trace.peak_bytes:
            detail = unfolds if reason else f"Its {moment.operator} needs about {size} of scratch memory while it runs."
            if reason == "batch":
                detail += (
                    " PyTorch picks that kernel for so small a batch only, so inference on one sample can take more "
                    "than training on several."
                )
            other_batch = remedy.two_samples() if reason == "batch" else remedy.half_batch()
            title = f"The workspace of {moment.layer or moment.operator} dwarfs the tensors"
            yield self._cause("large_workspace", title, detail, remedy.wrap(), other_batch, remedy.tiles())

    def half_precision(self) -> Iterator[Cause]:
        trace, scenario = self.trace, self.variants.scenario
        if not any(block.dtype in _HALVES and block.kind in ACTIVATIONS for block in trace.blocks):
            return
        verdict = ""
        if scenario.autocast and (saving := self.variants.saving(replace(scenario, autocast=None))) is not None:
            if (share := trace.needed_bytes / (trace.needed_bytes - saving)) <= _HALF_SAVING:
                return
            verdict = f"costs {share - 1:.0%} more" if share > 1 else f"saves only {1 - share:.0%}"
            verdict = f"Autocast {verdict} here. "
        for search in (self._fp32_weights, self._fp32_optimizer_state, self._fp32_operators):
            yield from search(verdict)

    def _fp32_weights(self, verdict: str) -> Iterator[Cause]:
        weights = total(_fp32_at_peak(self.trace, Kind.WEIGHTS, Kind.GRADIENTS))
        casts = total(block for block in self.trace.at_peak if block.weight_cast)
        if weights + casts >= self.least:
            yield self._cause(
                "fp32_weights",
                "Half precision leaves the weights in float32" + (", and adds cast copies" if casts else ""),
                f"{verdict}Weights and their gradients take {format_bytes(weights)} in float32"
                + (f", and their 16-bit copies {format_bytes(casts)} more." if casts else "."),
                self.remedy.convert(),
            )

    def _fp32_optimizer_state(self, verdict: str) -> Iterator[Cause]:
        if (state := total(_fp32_at_peak(self.trace, Kind.OPTIMIZER_STATE))) >= self.least:
            yield self._cause(
                "fp32_optimizer_state",
                "Half precision leaves the optimiser's state in float32",
                f"{verdict}The state, {format_bytes(state)}, has the weights' type, whatever the activations have.",
                self.remedy.stateless_optimizer(),
            )

    def _fp32_operators(self, verdict: str) -> Iterator[Cause]:
        trace = self.trace
        makers: Counter[str] = Counter()
        for block in _fp32_at_peak(trace, *ACTIVATIONS):
            if block.call and (origin := trace.origin(block)).phase == FORWARD:
                cast = origin.operator == "_to_copy" and block.born + 1 < len(trace.moments)
                makers[(trace.moments[block.born + 1] if cast else origin).operator] += block.nbytes
        listed = ", ".join(f"{operator} ({format_bytes(nbytes)})" for operator, nbytes in makers.most_common(3))
        if makers.total() >= self.least:
            yield self._cause(
                "fp32_operators",
                "Some operators stay in float32",
                f"{verdict}These have float32 operands or results at the peak, as does what follows them: {listed}.",
                self.remedy.convert(),
            )


def _fp32_at_peak(trace: Trace, *kinds: Kind) -> list[Block]:
    return [block for block in trace.at_peak if block.kind in kinds and block.dtype is torch.float32]
