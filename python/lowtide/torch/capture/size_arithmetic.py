"""Turns a symbolic number, which PyTorch keeps as a SymPy expression, into nodes that compute it from the inputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import torch

from lowtide.torch import internals

from .operators.builder import Builder, Unsupported
from .operators.symbolic import SYMBOLIC

WHOLE, REAL, TRUTH = torch.int64, torch.float64, torch.bool

# These tables go by the name of an expression's class.
_FOLDS = {"Add": "Add", "Mul": "Mul", "Max": "Max", "Min": "Min", "And": "And", "Or": "Or", "PowByNatural": "Pow"}
_RELATIONS = {
    "Equality": "Equal",
    "StrictLessThan": "Less",
    "LessThan": "LessOrEqual",
    "StrictGreaterThan": "Greater",
    "GreaterThan": "GreaterOrEqual",
}
_ROUNDINGS = {"FloorToInt": "Floor", "floor": "Floor", "CeilToInt": "Ceil", "ceiling": "Ceil", "RoundToInt": "Round"}
_REAL_FUNCTIONS = {
    "IntTrueDiv": "Div",
    "FloatTrueDiv": "Div",
    "FloatPow": "Pow",
    "ToFloat": "Identity",
    **{f"OpaqueUnaryFn_{name.lower()}": name for name in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tanh")},
}


class Axis(NamedTuple):
    input: str
    number: int


class Scalar(NamedTuple):
    name: str
    dtype: torch.dtype


class SizeArithmetic:
    """Adds the nodes to `g`, each expression once. `axes` has the axis whose size each symbol stands for."""

    def __init__(self, g: Builder, axes: Mapping[Any, Axis]) -> None:
        self._g, self._axes = g, axes
        self._known: dict[Any, Scalar] = {}

    def number(self, value: Any, dtype: torch.dtype) -> str:
        """A scalar from a number, or a vector from a sequence. Each number may be symbolic."""
        g = self._g
        if isinstance(value, (tuple, list)):
            return g.op("Concat", *(self._element(each, dtype) for each in value), axis=0)
        return self.compute(internals.expression_of(value), dtype)

    def compute(self, expression: Any, dtype: torch.dtype) -> str:
        return self._cast(self._scalar(expression), dtype)

    def _element(self, value: Any, dtype: torch.dtype) -> str:
        if isinstance(value, SYMBOLIC):
            return self._g.unsqueeze(self.number(value, dtype), 0)
        return self._g.number([value], dtype)

    def _cast(self, x: Scalar, dtype: torch.dtype) -> str:
        return x.name if x.dtype == dtype else self._g.op("Cast", x.name, to=dtype)

    def _scalar(self, expression: Any) -> Scalar:
        key = type(expression), expression  # to some versions of SymPy, 2 equals 2.0
        if key not in self._known:
            self._known[key] = self._applied(expression) if expression.args else self._atom(expression)
        return self._known[key]

    def _atom(self, expression: Any) -> Scalar:
        g = self._g
        if axis := self._axes.get(expression):
            return Scalar(g.squeeze(g.op("Shape", axis.input, start=axis.number, end=axis.number + 1), 0), WHOLE)
        if expression.is_Symbol:
            raise Unsupported("a number depends on more than the sizes of the inputs")
        if expression.is_Boolean:
            return Scalar(g.number(bool(expression), TRUTH), TRUTH)
        if expression.is_Integer:
            return Scalar(g.ints(int(expression)), WHOLE)
        return Scalar(g.number(float(expression), REAL), REAL)

    def _applied(self, expression: Any) -> Scalar:
        g, kind = self._g, type(expression).__name__
        operands = [self._scalar(argument) for argument in expression.args]
        is_power_of_whole = kind == "Pow" and expression.args[1].is_Integer and expression.args[1] > 0
        is_real = kind in _REAL_FUNCTIONS or (kind == "Pow" and not is_power_of_whole)
        dtype = REAL if is_real or any(x.dtype == REAL for x in operands) else operands[0].dtype
        names = [self._cast(x, dtype) for x in operands]
        if kind in _FOLDS or kind == "Pow":
            return Scalar(reduce(lambda a, b: g.op(_FOLDS.get(kind, kind), a, b), names), dtype)
        if kind in _REAL_FUNCTIONS or kind in ("Abs", "Not", "Identity"):
            return Scalar(g.op(_REAL_FUNCTIONS.get(kind, kind), *names), dtype)
        if kind in _RELATIONS:
            return Scalar(g.op(_RELATIONS[kind], *names), TRUTH)
        if kind == "Unequality":
            return Scalar(g.op("Not", g.op("Equal", *names)), TRUTH)
        if kind in _ROUNDINGS or kind == "TruncToInt":  # a Cast truncates
            rounded = g.op(_ROUNDINGS[kind], *names) if kind in _ROUNDINGS and dtype == REAL else names[0]
            return Scalar(self._cast(Scalar(rounded, dtype), WHOLE), WHOLE)
        if kind in ("Mod", "PythonMod") and dtype == WHOLE:
            return Scalar(g.op("Mod", *names), WHOLE)
        if kind in ("FloorDiv", "CleanDiv") and dtype == WHOLE:  # Div rounds towards 0, and Mod is Python's
            return Scalar(g.op("Div", g.op("Sub", names[0], g.op("Mod", *names)), names[1]), WHOLE)
        raise Unsupported(f"{kind} of a dynamic size is not supported")
