"""Tells whether the attributes that forward() sets affect its next call. A graph cannot set attributes.

Two successive calls are captured as one graph, and compared by value numbering.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from lowtide.errors import CaptureError

from . import capture
from .captured import Captured
from .onnx_file import Graph

Arguments = tuple[Sequence[Any], Mapping[str, Any]]


def _numbers_in(module: nn.Module) -> dict[tuple[str, str], float]:
    attributes = ((path, name, value) for path, part in module.named_modules() for name, value in vars(part).items())
    return {(path, name): value for path, name, value in attributes if isinstance(value, int | float)}


class _Twice(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, first: Arguments, second: Arguments) -> tuple[Any, Any, bool]:
        """The last result is true if the second call changed a number again. Such a counter may matter only later."""
        result = self.module(*first[0], **first[1])
        numbers = _numbers_in(self.module)
        return result, self.module(*second[0], **second[1]), numbers != _numbers_in(self.module)


def _value_numbers(graph: Graph, inputs: Sequence[str], known: dict[Any, int]) -> dict[str, Any]:
    """Value numbering: values get equal numbers if the same nodes compute them from the same positions in `inputs`."""
    numbers: dict[str, Any] = {name: ~place for place, name in enumerate(inputs)}
    for node in graph.nodes:
        operands = tuple(numbers.get(name, name) for name in node.inputs)
        for index, name in enumerate(node.outputs):
            numbers[name] = known.setdefault((node.operation, operands, index), len(known))
    return numbers


def _calls_are_alike(twice: Captured) -> bool:
    (_, first), (_, second), (_, counts) = twice.results.items
    if first != second or counts.shell:
        return False
    inputs, half, known = [port.name for port in twice.inputs], len(twice.inputs) // 2, dict[Any, int]()
    names = [twice.outputs[source].name if source >= 0 else inputs[~source] for source in twice.sources]
    before, after = (_value_numbers(twice.graph, own, known) for own in (inputs[:half], inputs[half:]))
    pairs = zip(names[: len(names) // 2], names[len(names) // 2 :], strict=True)
    return all(before.get(a, a) == after.get(b, b) for a, b in pairs)


def refuse_state_in_attributes(module: nn.Module, arguments: Arguments, assigned: Sequence[str]) -> None:
    """Refuses a counter or a recurrent state in an attribute. A cache, or an attribute that is never read, passes."""
    if assigned and not _calls_are_alike(capture(_Twice(module), (arguments, arguments), gradients=False)):
        raise CaptureError(
            f"the forward pass sets {', '.join(map(repr, assigned))}, and a graph would repeat the first call where "
            "the next one differs: pass such a state in and return it, or keep it in a buffer"
        )
