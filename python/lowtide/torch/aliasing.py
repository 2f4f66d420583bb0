"""Gives in-place operators their meaning in a graph of values that never change.

A write to a view becomes a new value of the tensor that it views. Its other views are taken again when next read.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from lowtide.torch.operators.builder import Builder, Value
from lowtide.torch.operators.indexing import put_strided


class Variable:
    """A tensor with memory of its own."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self.root: Variable = self
        self.version = 0

    def read(self) -> Value:
        return self.value

    def write(self, g: Builder, name: str) -> None:
        self.value = Value(name, self.value.example)
        self.version += 1


class Detached(Variable):
    """Shares its parent's memory, but not its gradient."""

    def __init__(self, g: Builder, parent: Variable) -> None:
        super().__init__(parent.read())
        self.g, self.parent, self.root = g, parent, parent.root

    def read(self) -> Value:
        return Value(self.g.detach(self.parent.read()), self.value.example)

    def write(self, g: Builder, name: str) -> None:
        self.parent.write(g, g.with_gradient_of(self.parent.read(), name))


class View(Variable):
    """`retake` computes it from a value of its parent, and `layout` does the same to a meta tensor."""

    def __init__(
        self, value: Value, parent: Variable, retake: Callable[[Value], Value], layout: Callable[[Any], Any]
    ) -> None:
        super().__init__(value)
        self.parent, self.root, self.version = parent, parent.root, parent.root.version
        self.retake, self.layout = retake, layout

    def read(self) -> Value:
        if self.version != self.root.version:
            self.value, self.version = self.retake(self.parent.read()), self.root.version
        return self.value

    def write(self, g: Builder, name: str) -> None:
        whole, part = self.parent.read(), Value(name, self.value.example)
        if part.shape == whole.shape and part.example.stride() == whole.example.stride():
            self.parent.write(g, part)
        elif math.prod(part.shape):
            layout = self.layout(torch.empty(whole.shape, dtype=whole.dtype, device="meta"))
            self.parent.write(g, put_strided(g, whole, part, layout))
        self.value, self.version = part, self.root.version
