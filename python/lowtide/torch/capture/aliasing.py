"""Functionalisation: gives in-place operators and views their meaning in a graph whose values never change.

A write to a view becomes a new value of the view's base. The base's other views are recomputed when next read.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from lowtide.torch.capture.operators.builder import Builder, Unsupported, Value
from lowtide.torch.capture.operators.indexing import put_strided
from lowtide.torch.capture.operators.spectra import as_pairs
from lowtide.torch.capture.operators.symbolic import same_sizes


class Variable:
    """A tensor with memory of its own. `value` is what it holds at this point of the program."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.root: Variable = self
        self.version = 0  # the root's count of writes when `value` was computed
        self.through_data = False  # true if it was reached by `.data`, so that autograd misses writes to it

    def read(self) -> Value:
        return self.value

    def write(self, g: Builder, name: str, recorded: bool) -> None:
        """Makes the value `name` the contents. Unless autograd `recorded` the write, gradients flow as before."""
        self.value = Value(name if recorded else g.with_gradient_of(self.value, name), self.value.example)
        self.version += 1


class Detached(Variable):
    """The result of `detach` or `.data`: it shares its parent's memory, but passes its gradient only to `history`."""

    def __init__(self, g: Builder, parent: Variable, history: Value | None = None, through_data: bool = False) -> None:
        values = parent.read()
        super().__init__(Value(g.with_gradient_of(history, values) if history else g.detach(values), values.example))
        self.g, self.parent, self.root, self.version = g, parent, parent.root, parent.root.version
        self.through_data = through_data or parent.through_data

    def read(self) -> Value:
        if self.version != self.root.version:
            self._become(self.g.with_gradient_of(self.value, self.parent.read()))
        return self.value

    def write(self, g: Builder, name: str, recorded: bool) -> None:
        self.parent.write(g, name, recorded=False)
        self._become(name if recorded else g.with_gradient_of(self.value, name))

    def _become(self, name: str) -> None:
        self.value, self.version = Value(name, self.value.example), self.root.version


class View(Variable):
    """A view of `parent`. `recompute` computes it from a value of the parent, and `layout` from a meta tensor."""

    def __init__(
        self, value: Value, parent: Variable, recompute: Callable[[Value], Value], layout: Callable[[Any], Any]
    ) -> None:
        super().__init__(value)
        self.parent, self.root, self.version = parent, parent.root, parent.root.version
        self.recompute, self.layout, self.through_data = recompute, layout, parent.through_data

    def read(self) -> Value:
        if self.version != self.root.version:
            self.value, self.version = self.recompute(self.parent.read()), self.root.version
        return self.value

    def write(self, g: Builder, name: str, recorded: bool) -> None:
        whole, part = self.parent.read(), Value(name, self.value.example)
        if any(x.example.is_conj() or x.example.is_neg() for x in (whole, part)):
            raise Unsupported("a conjugated view is changed in place", "use resolve_conj first")
        is_alike = part.dtype.is_complex == whole.dtype.is_complex and same_sizes(part.shape, whole.shape)
        if is_alike and same_sizes(part.example.stride(), whole.example.stride()):
            self.parent.write(g, part, recorded)
        elif math.prod(part.shape):
            with getattr(whole.example, "fake_mode", nullcontext()):  # only a fake tensor can have symbolic sizes
                layout = self.layout(torch.empty(whole.shape, dtype=whole.dtype, device="meta"))
                layout = torch.view_as_real(layout) if layout.is_complex() else layout
            self.parent.write(g, put_strided(g, as_pairs(whole), as_pairs(part), layout), recorded)
        if recorded:  # after an unrecorded write, the view's gradient is the parent's, so `read` has to recompute it
            self.value, self.version = part, self.root.version
