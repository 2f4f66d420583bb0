"""Lets TorchDynamo hold a NumPy scalar as a constant, with its type. Its own constants are Python's numbers only."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
from torch._dynamo.guards import GuardBuilder
from torch._dynamo.variables import BuiltinVariable, ConstantVariable, VariableTracker
from torch._dynamo.variables.builder import SourcelessBuilder, VariableBuilder

# The constants that traced code hands on, by their ids. They stay constants in the graphs behind a break, whereas any
# other scalar may change from call to call.
_handed_on: dict[int, object] = {}


def _is_scalar(value: object) -> bool:
    return isinstance(value, np.integer | np.floating | np.bool_)


class _NumpyScalar(ConstantVariable):
    """Python's code sees the scalar itself, and a graph's operators see the number."""

    def as_proxy(self) -> Any:
        return self.value.item()

    def reconstruct(self, codegen: Any) -> None:
        _handed_on[id(self.value)] = self.value
        codegen.append_output(codegen.create_load_const_unchecked(self.value))

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        result = folded(getattr(self.value, name), args, kwargs, ConstantVariable.is_literal)
        return result or VariableTracker.call_method(self, tx, name, args, kwargs)


def folded(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    also_takes: Callable[[object], bool] = lambda _: False,
) -> Any:
    """The variable for the function's result, if its arguments are constants and it gives a scalar. Otherwise None."""
    if not all(given.is_python_constant() for given in (*args, *kwargs.values())):
        return None
    named = {name: given.as_python_constant() for name, given in kwargs.items()}
    result = function(*(given.as_python_constant() for given in args), **named)
    return ConstantVariable.create(result) if _is_scalar(result) or also_takes(result) else None


@contextmanager
def keeping_numpy_scalars() -> Iterator[None]:
    start, create, wrap = ConstantVariable.__init__, SourcelessBuilder.create, VariableBuilder._wrap
    call_builtin = BuiltinVariable.call_function

    def starting(variable: Any, value: Any, **kwargs: Any) -> None:
        start(variable, value.item() if _is_scalar(value) else value, **kwargs)
        if _is_scalar(value):
            variable.__class__, variable.value = _NumpyScalar, value

    def creating(tracer: Any, value: Any) -> Any:
        return ConstantVariable(value) if _is_scalar(value) else create(tracer, value)

    def wrapping(builder: Any, value: Any) -> Any:
        if id(value) not in _handed_on:
            return wrap(builder, value)
        builder.install_guards(GuardBuilder.ID_MATCH)
        return ConstantVariable(value, source=builder.source)

    def calling(builtin: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        """Dynamo's lists and shapes take only Python's integers as indices."""
        if builtin.fn in (operator.getitem, operator.setitem) and isinstance(args[1], _NumpyScalar):
            args = [args[0], ConstantVariable(args[1].as_proxy()), *args[2:]]
        return call_builtin(builtin, tracer, args, kwargs)

    with (
        mock.patch.object(BuiltinVariable, "call_function", calling),
        mock.patch.object(ConstantVariable, "__init__", starting),
        mock.patch.object(SourcelessBuilder, "create", staticmethod(creating)),
        mock.patch.object(VariableBuilder, "_wrap", wrapping),
    ):
        yield
