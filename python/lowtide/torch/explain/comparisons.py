"""What the job would need with another batch size, without gradients, with or without autocast, or under `wrap`."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch

from lowtide.errors import UsageError
from lowtide.sizes import format_bytes

from .remedies import listed
from .scenario import Scenario
from .variants import Outcome, Variants

_NOTABLE_LOSS = 0.25  # the loss is wrapped too if what `wrap` leaves outside is over this share of the need


@dataclass(frozen=True)
class Comparison:
    name: str
    label: str
    peak_bytes: int | None  # None if the variant cannot run, and the note then says why
    note: str = ""
    needed_bytes: int | None = None


def compare(variants: Variants, budget: int | None) -> Iterator[Comparison]:
    for name, label, scenario in _plain_variants(variants):
        yield _attempt(name, label, partial(_plain, variants, scenario))
    if budget is not None:
        yield _attempt("largest_batch", f"largest batch in {format_bytes(budget)}", lambda: _fitting(variants, budget))
    if "" in variants.trace.wrappable:
        yield from _with_wrap(variants, budget)


def _plain_variants(variants: Variants) -> Iterator[tuple[str, str, Scenario]]:
    scenario = variants.scenario
    if variants.can_drop_grad:
        yield "no_grad", "inference, no_grad" if scenario.trains else "no_grad", scenario.without_grad()
    if scenario.autocast:
        yield "no_autocast", "without autocast", replace(scenario, autocast=None)
    elif not any(block.dtype in (torch.float16, torch.bfloat16) for block in variants.trace.blocks):
        dtype = torch.get_autocast_dtype(scenario.device)
        yield "autocast", f"autocast to {str(dtype).removeprefix('torch.')}", replace(scenario, autocast=dtype)
    if scenario.batch:
        batch = scenario.batch // 2 if scenario.batch > 3 else scenario.batch * 2
        yield "batch", f"batch {batch}", scenario.with_batch(batch)


def _attempt(name: str, label: str, work_out: Callable[[], tuple[Outcome, str]]) -> Comparison:
    try:
        outcome, note = work_out()
    except Exception as error:  # the user's code may refuse a variant in any way
        return Comparison(name, label, None, textwrap.shorten(str(error), 160) or type(error).__name__)
    return Comparison(name, label, outcome.peak_bytes, note, outcome.needed_bytes)


def _plain(variants: Variants, scenario: Scenario) -> tuple[Outcome, str]:
    return variants.outcome(scenario), ""


def _fitting(variants: Variants, budget: int) -> tuple[Outcome, str]:
    if not (batch := variants.largest_batch(budget)):
        raise UsageError("not even one sample fits")
    return variants.outcome(variants.scenario.with_batch(batch)), f"batch {batch}"


def _with_wrap(variants: Variants, budget: int | None) -> Iterator[Comparison]:
    scenario = variants.scenario

    def work_out(wrapped: Callable[[], Scenario]) -> tuple[Outcome, str]:
        if not variants.is_quick_to_plan:
            raise UsageError("so long a module takes a while to plan: call wrapped_peak()")
        changed = wrapped()
        outcome, parts = variants.outcome(changed), variants.wrapped_parts(changed)
        note = f"of {listed(parts)}, " * bool(parts) + "at the smallest " + "CPU " * (scenario.device != "cpu")
        note += f"budget, {format_bytes(outcome.wrapped_bytes)}"
        if budget is not None and outcome.needed_bytes <= budget:
            note += f"; up to {format_bytes(budget - outcome.needed_bytes + outcome.wrapped_bytes)} fits"
        return outcome, note

    yield (row := _attempt("wrap", "lowtide.torch.wrap", lambda: work_out(variants.wrapped)))
    if row.needed_bytes is None or not scenario.loss or variants.wrapped_parts(variants.wrapped()):
        return
    if variants.outcome(variants.wrapped()).activation_bytes > _NOTABLE_LOSS * row.needed_bytes:
        with_loss = scenario.changed(wraps_loss=True)
        yield _attempt("wrap_with_loss", "wrap, with loss=", lambda: work_out(lambda: with_loss))
