"""A call of an ATen operator, and how its arguments reach an entry of the table in operators/."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx.node import map_aggregate

from lowtide.torch import internals
from lowtide.torch.capture.operators.builder import Unsupported

# These keywords say where a result lies, or what its fake tensor shows anyway. No entry has to read them.
_SETTLED = frozenset({"dtype", "layout", "device", "pin_memory", "memory_format", "names", "copy", "output_size"})
# These keywords only hint at how to compute a result. `stable` is one, because lowtide's sort is always stable.
_HINTS = frozenset({"non_blocking", "implicit", "path", "stable"})


def leaves(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


@dataclass(frozen=True)
class Call:
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any  # a fake tensor, or a sequence of them

    @property
    def name(self) -> str:
        return internals.name_of(self.op)

    @property
    def schema(self) -> Any:
        return internals.schema_of(self.op)

    def mapped(self, kind: type, function: Callable[[Any], Any]) -> Call:
        """A copy of the call with `function` applied to each operand of type `kind`."""
        args, kwargs = map_aggregate((self.args, self.kwargs), lambda a: function(a) if isinstance(a, kind) else a)
        return replace(self, args=tuple(args), kwargs=dict(kwargs))

    def operands(self, kind: type) -> list[Any]:
        found: list[Any] = []
        self.mapped(kind, found.append)
        return found

    def with_operands(self, kind: type, operands: list[Any]) -> Call:
        """A copy of the call with `operands` in the places of its operands of type `kind`."""
        remaining = iter(operands)
        return self.mapped(kind, lambda _: next(remaining))

    def bound(self) -> Call:
        """A copy of the call with the defaults filled in, and every argument by position unless it is keyword-only."""
        given = dict(zip((a.name for a in self.schema.arguments), self.args, strict=False)) | self.kwargs
        values = [(a, given.get(a.name, a.default_value)) for a in self.schema.arguments]
        args = tuple(value for a, value in values if not a.kwarg_only)
        return replace(self, args=args, kwargs={a.name: value for a, value in values if a.kwarg_only})

    def run(self) -> Any:
        return self.op(*self.args, **self.kwargs)

    def entry_in(self, table: dict[str, Any]) -> Any:
        return table.get(f"{self.name}.{self.schema.overload_name}") or table.get(self.name)

    def pass_to(self, entry: Callable[..., Any], *first: Any) -> Any:
        """Calls an entry of the table. An argument that the entry has no parameter for is refused, not dropped."""
        call, signature = self.bound(), _signature_of(entry)
        named = {name for name, parameter in signature.parameters.items() if parameter.kind is parameter.KEYWORD_ONLY}
        args, kwargs = (*first, *call.args), {name: value for name, value in call.kwargs.items() if name in named}
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(f"the operator {self.name} is not supported with these arguments") from error
        result = entry(*args, **kwargs)
        unread = call.kwargs.keys() - named - _SETTLED - _HINTS if result is not NotImplemented else ()
        for argument in self.schema.arguments:
            if argument.name in unread and call.kwargs[argument.name] != argument.default_value:
                raise Unsupported(f"the argument '{argument.name}' of {self.name} is not supported", "leave it out")
        return result


_signature_of = functools.cache(inspect.signature)


@functools.cache
def pure_form(op: Any) -> tuple[Any, str | None]:
    """The functional form of an in-place or `out=` operator, and the name of the argument that `op` writes.

    Any other operator is returned as it is, with None.
    """
    arguments = internals.schema_of(op).arguments
    written = [a for a in arguments if a.alias_info and a.alias_info.is_write]
    name = internals.name_of(op)
    if len(written) != 1 or not (written[0].kwarg_only or name.endswith("_")):
        return op, None
    if name.startswith("__i"):
        name = f"__{name[3:]}"
    elif not written[0].kwarg_only:
        name = name[:-1]
    packet = getattr(torch.ops.aten, name, None)
    types = [str(a.type) for a in arguments if not (a.kwarg_only and a in written)]
    for overload in packet.overloads() if packet and op.namespace == "aten" else ():
        candidate = getattr(packet, overload)
        if [str(a.type) for a in internals.schema_of(candidate).arguments] == types:
            return candidate, written[0].name
    return op, written[0].name
