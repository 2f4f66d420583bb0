"""The remedies that causes suggest. Each saving is how much less the job needs once the remedy is applied."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch

from .scenario import Scenario
from .trace import UPDATE, Block, Kind, ModuleCall, Trace, total
from .variants import Outcome, Variants

_LARGEST_CHECKPOINT = 1 / 8  # a module call that saves a larger share is checkpointed in parts, if it has any
_NAMED_LAYERS = 4


@dataclass(frozen=True)
class Remedy:
    name: str
    text: str
    saved_bytes: int | None  # None if it cannot be predicted
    layers: tuple[str, ...] = ()  # those that it applies to


def listed(layers: tuple[str, ...]) -> str:
    others = len(layers) - _NAMED_LAYERS
    return ", ".join(layers[:_NAMED_LAYERS]) + f" and {others} more" * (others > 0)


class Remedies:
    """Most methods make a dry run with the remedy applied. Those that only free tensors earlier edit the trace."""

    def __init__(self, variants: Variants) -> None:
        self._variants, self._scenario, self._trace = variants, variants.scenario, variants.trace

    def _run(self, name: str, text: str, scenario: Scenario | None, layers: tuple[str, ...] = ()) -> Remedy:
        return Remedy(name, text, self._variants.saving(scenario), layers)

    def _edit(self, name: str, text: str, edited: Trace) -> Remedy:
        return Remedy(name, text, Outcome.of(edited).saving_from(self._trace))

    def wrap(self) -> Remedy:
        scenario = self._variants.wrapped_if_quick()
        parts = self._variants.wrapped_parts(scenario) if scenario else ()
        return self._run("wrap", f"Run {listed(parts) or 'it'} through lowtide.torch.wrap", scenario, parts)

    def wrap_with_loss(self) -> Remedy:
        is_possible = self._scenario.loss and self._variants.is_quick_to_plan
        scenario = self._scenario.changed(wraps_loss=True) if is_possible else None
        return self._run("wrap_with_loss", "Give the loss to lowtide.torch.wrap as loss=", scenario)

    def no_grad(self, text: str, layer: str | None = None) -> Remedy:
        if layer is None:
            return self._run("no_grad", text, self._scenario.without_grad())
        return self._run("no_grad", text, self._scenario.changed(without_grad=frozenset([layer])), (layer,))

    def checkpoint(self, layers: Iterable[str]) -> Remedy:
        layers = tuple(dict.fromkeys(layers))
        scenario = self._scenario.changed(checkpointed=frozenset(layers)) if layers else None
        return self._run("checkpoint", f"Call {listed(layers)} through torch.utils.checkpoint", scenario, layers)

    def half_batch(self) -> Remedy:
        half = -(-(self._scenario.batch or 0) // 2)
        scenario = self._scenario.with_batch(half) if (self._scenario.batch or 0) > 1 else None
        if scenario and scenario.trains and not scenario.step:
            return self._run("batch", f"Accumulate the gradients of two batches of {half}", scenario.changed(passes=2))
        return self._run("batch", f"Use batches of {half}", scenario)

    def two_samples(self) -> Remedy:
        scenario = self._scenario.with_batch(2) if self._scenario.batch == 1 else None
        return self._run("batch", "Run two samples at once", scenario)

    def tiles(self) -> Remedy:
        scenario = None if self._trace.has_backward else self._scenario.with_half_tiles()
        return self._run("tiles", "Run the input in tiles of half its size, if seams do no harm", scenario)

    def stop_retaining(self, lines: Iterable[str]) -> Remedy:
        """A later pass may need a part of the graph that one of the lines retains. The dry run then fails."""
        lines = sorted(set(lines))
        for chosen in [lines, *([line] for line in lines if len(lines) > 1)]:
            scenario = self._scenario.changed(without_retaining=frozenset(chosen))
            remedy = self._run("retain_graph", f"Leave out retain_graph=True at {', '.join(chosen)}", scenario)
            if remedy.saved_bytes is not None:
                break
        return remedy

    def free_with_their_step(self, text: str, blocks: Iterable[Block]) -> Remedy:
        return self._edit("free", text, self._trace.freeing(blocks, self._trace.end_of_first_step + 1))

    def stateless_optimizer(self) -> Remedy:
        trace = self._trace
        own = (b for b in trace.blocks if b.kind is Kind.OPTIMIZER_STATE or trace.origin(b).phase == UPDATE)
        return self._edit("optimizer", "Use SGD without momentum, which has no state", trace.freeing(own, 0))

    def convert(self) -> Remedy:
        text = "Convert the module and its inputs with .to(torch.bfloat16), and leave out autocast"
        scenario = replace(self._scenario, autocast=None).changed(dtype=torch.bfloat16)
        return self._run("convert", text + ", if training bears that" * self._trace.has_backward, scenario)

    def float32(self, layers: Iterable[str]) -> Remedy:
        if not self._scenario.autocast:
            return self._run("float32", "Convert the module to float32", self._scenario.changed(dtype=torch.float32))
        layers = tuple(dict.fromkeys(layers))
        text = f"Run {listed(layers)} in float32, under autocast(enabled=False)"
        return self._run("float32", text, self._scenario.changed(in_float32=frozenset(layers)), layers)

    def bfloat16_autocast(self) -> Remedy:
        other = replace(self._scenario, autocast=torch.bfloat16) if self._scenario.autocast is torch.float16 else None
        return self._run("autocast", "Autocast to bfloat16", other)


def layers_to_checkpoint(saved: Iterable[Block]) -> Iterator[str]:
    """The largest module calls that each save several tensors, and only a small share of all that is saved."""
    held: dict[ModuleCall | None, list[Block]] = defaultdict(list)
    children: dict[ModuleCall | None, dict[ModuleCall, None]] = defaultdict(dict)
    for block in saved:
        held[None].append(block)
        for call in block.call.ancestry() if block.call else ():
            held[call].append(block)
            children[call.parent][call] = None

    def saves_several(call: ModuleCall) -> bool:
        return total(held[call]) > 1.5 * max(block.nbytes for block in held[call])

    def within(parent: ModuleCall | None) -> Iterator[str]:
        for call in filter(saves_several, children[parent]):
            in_parts = sum(total(held[child]) for child in children[call] if saves_several(child))
            is_large = total(held[call]) > _LARGEST_CHECKPOINT * total(held[None])
            if parent is None or (is_large and 2 * in_parts >= total(held[call])):
                yield from within(call)
            else:
                yield call.layer

    return within(None)
