"""The record of a dry run: every block of memory, and the moments at which it was alive."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

NEVER = sys.maxsize
FORWARD, BACKWARD, UPDATE = "forward", "backward", "optimiser"


class Kind(IntEnum):
    WEIGHTS = 0
    GRADIENTS = 1
    OPTIMIZER_STATE = 2
    SAVED_ACTIVATIONS = 3
    TEMPORARIES = 4
    INPUTS = 5
    WRAPPED = 6  # what wrapped parts hold inside their budgets


ACTIVATIONS = (Kind.SAVED_ACTIVATIONS, Kind.TEMPORARIES)


@dataclass(eq=False, slots=True)
class ModuleCall:
    """One call of a module."""

    layer: str
    parent: ModuleCall | None
    site: tuple[str, int, int] | None  # the caller's file, line and instruction, by which loops are found
    training: bool
    phase: str

    def ancestry(self) -> list[ModuleCall]:
        """The calls that enclose this one, from the outermost to this one itself."""
        return [*self.parent.ancestry(), self] if self.parent else [self]


@dataclass(frozen=True, slots=True)
class Workspace:
    """An estimate of what an operator allocates and frees again before it returns."""

    nbytes: int = 0
    im2col: str = ""  # why a convolution unfolds its input: "precision", "batch" or "shape"
    rough: bool = False  # true for cuDNN's, which takes less when memory is short


@dataclass(eq=False, slots=True)
class Moment:
    """The instant at which an operator has its outputs and its inputs are still alive."""

    step: int
    phase: str
    layer: str
    operator: str
    workspace: Workspace = Workspace()


@dataclass(eq=False, slots=True)
class Block:
    """One storage, however many tensors view it. It is alive from moment `born` to just before `died`."""

    nbytes: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    kind: Kind
    layer: str = ""
    born: int = 0
    died: int = NEVER
    counted: bool = True  # true if it lies on the device that is explained, and the computation uses it
    call: ModuleCall | None = None
    position: int = 0  # its index among its operator's outputs
    weight_cast: bool = False
    hidden: bool = False  # true if it was made inside a wrapped part
    savers: int = 0  # how many autograd nodes hold it now
    released: int = 0  # the moment at which the last autograd node released it
    read: bool = False  # true if a backward pass has read it
    retained: int = NEVER  # the moment at which a backward pass read it for the last time, yet kept the graph
    retained_by: str = ""  # the source line that started that pass


@dataclass(frozen=True)
class Stop:
    """Where and why the dry run could not go on without data."""

    reason: str
    layer: str
    source: str


def total(blocks: Iterable[Block]) -> int:
    return sum(block.nbytes for block in blocks)


@dataclass
class Trace:
    device: str
    moments: list[Moment]
    blocks: list[Block]
    stop: Stop | None = None
    notes: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)  # source lines that read 1 for an unknown number
    extrapolated: bool = False
    # The layers that could be wrapped, by the name of the layer that calls them. The outermost ones are under "".
    wrappable: dict[str, list[str]] = field(default_factory=dict)

    def live(self, blocks: Iterable[Block]) -> NDArray[np.int64]:
        """The bytes of these blocks that are alive at each moment."""
        end = len(self.moments)
        changes = [0] * (end + 1)
        for block in blocks:
            changes[min(block.born, end)] += block.nbytes
            changes[min(block.died, end)] -= block.nbytes
        return np.cumsum(changes[:end], dtype=np.int64)

    @cached_property
    def by_kind(self) -> NDArray[np.int64]:
        """Live bytes, with a row for each moment and a column for each kind."""
        return np.stack([self.live(b for b in self.blocks if b.kind is kind) for kind in Kind], axis=1)

    @cached_property
    def totals(self) -> NDArray[np.int64]:
        return self.by_kind.sum(axis=1)

    @cached_property
    def peak(self) -> int:
        """The first moment with the most live bytes."""
        return int(self.totals.argmax())

    @property
    def peak_bytes(self) -> int:
        return int(self.totals[self.peak])

    @cached_property
    def workspaces(self) -> NDArray[np.int64]:
        return np.array([moment.workspace.nbytes for moment in self.moments], dtype=np.int64)

    @cached_property
    def fullest(self) -> int:
        """The first moment with the most live bytes and workspace together."""
        return int((self.totals + self.workspaces).argmax())

    @property
    def needed_bytes(self) -> int:
        return int(self.totals[self.fullest] + self.workspaces[self.fullest])

    @property
    def firm_bytes(self) -> int:
        """`needed_bytes` without the workspace that is only a rough guess."""
        is_firm = np.array([not moment.workspace.rough for moment in self.moments])
        return int((self.totals + self.workspaces * is_firm).max())

    def alive_at(self, time: int) -> list[Block]:
        return [block for block in self.blocks if block.born <= time < block.died]

    @cached_property
    def at_peak(self) -> list[Block]:
        return self.alive_at(self.peak)

    @cached_property
    def end_of_first_step(self) -> int:
        ends = (time for time, moment in enumerate(self.moments) if not moment.phase and moment.step)
        return next(ends, len(self.moments) - 1)

    def freeing(self, blocks: Iterable[Block], time: int) -> Trace:
        """A copy in which these blocks are not alive from that moment on."""
        freed = {block: replace(block, died=max(block.born, min(block.died, time))) for block in blocks}
        return replace(self, blocks=[freed.get(block, block) for block in self.blocks])

    @cached_property
    def has_backward(self) -> bool:
        return any(moment.phase == BACKWARD for moment in self.moments)

    @cached_property
    def largest_outputs(self) -> dict[str, Block]:
        """For each layer, the largest tensor that its forward pass makes."""
        largest: dict[str, Block] = {}
        for block in self.blocks:
            made = block.kind in ACTIVATIONS and block.call and not block.weight_cast
            if made and self.origin(block).phase == FORWARD:
                largest[block.layer] = max(largest.get(block.layer, block), block, key=lambda each: each.nbytes)
        return largest

    def origin(self, block: Block) -> Moment:
        return self.moments[block.born]
