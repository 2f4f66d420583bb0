"""The data of a script: nodes, buffers and steps. A box is a range of indices for each axis."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

Box = tuple[range, ...]


def extent(box: Box) -> tuple[int, ...]:
    return tuple(len(span) for span in box)


def working_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


def crop(x: Tensor, have: Box, want: Box) -> Tensor:
    """A view of `want`, in a tensor that holds `have`."""
    for axis, (held, wanted) in enumerate(zip(have, want, strict=True)):
        if held != wanted:
            x = x.narrow(axis, wanted.start - held.start, len(wanted))
    return x


def place(into: Tensor, want: Box, x: Tensor, have: Box) -> Tensor:
    """Copies the intersection of the boxes from `x`, which holds `have`, to `into`, which holds `want`."""
    common = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(have, want, strict=True))
    if all(common):
        crop(into, want, common).copy_(crop(x, have, common))
    return into


def padded_to(x: Tensor, have: Box, want: Box, fill: float) -> Tensor:
    """The box `want` of a tensor that is `x` inside the box `have`, and `fill` outside. May return `x` itself."""
    return x if have == want else place(x.new_full(extent(want), fill), want, x, have)


def replaced(box: Box, axis: int, span: range) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


@dataclass(eq=False)
class Node:
    """A primitive with its operands, and the tensor that it computes."""

    primitive: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    inputs: list["Node"]
    attributes: dict[str, list[Any]]
    tables: dict[str, Tensor]  # the attributes that are too large for lists, as tensors on the device
    device: torch.device

    def one(self, name: str) -> Any:
        return self.attributes[name][0]

    def per_axis(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Zips attributes that have a value for each axis. A scalar node has none of them."""
        return zip(*(self.attributes.get(name, ()) for name in names), strict=True)

    def read_type(self, operand: int) -> torch.dtype:
        """A product multiplies its first two operands in its own type, and takes the others as they are."""
        stored = self.inputs[operand].dtype
        if "factors" not in self.attributes:
            return working_type(stored)
        return getattr(torch, self.one("factors")) if operand < 2 else stored

    @property
    def block(self) -> tuple[int, ...]:
        """The further axes that each element of packed weights has. Empty for any other tensor."""
        return tuple(self.attributes.get("block", ()))

    @property
    def carry_form(self) -> tuple[tuple[int, ...], torch.dtype]:
        """The further axes and the type of a carry: two int64 for each sum, or the state of a scan's line."""
        return ((self.one("state_bytes"),), torch.uint8) if "state_bytes" in self.attributes else ((2,), torch.int64)

    def carried(self, box: Box) -> Box:
        """The box of the carry that belongs to a box of the result."""
        along_line = self.attributes.get("line_axes", ())
        return tuple(range(1) if axis in along_line else span for axis, span in enumerate(box))


class Slot(NamedTuple):
    """Names a tensor that the caller gives to the script, or gets from it."""

    role: str  # read: given, seed, output_gradient; written: output, statistic, gradient
    name: str


@dataclass(eq=False)
class Buffer:
    """A node's storage, from its first step to its last. It is a ring: index i lies at (i - origin) mod shape."""

    node: Node
    origin: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: torch.dtype
    outside: bool  # true for a slot or a constant, whose memory the plan does not own


class Part:
    """A box of a buffer. It may wrap around the end of one axis."""

    __slots__ = ("box", "buffer", "cuts", "shape", "wrap")

    def __init__(self, buffer: Buffer, box: Box) -> None:
        self.buffer, self.box = buffer, box
        self.shape = (*extent(box), *buffer.shape[len(box) :])
        self.cuts: list[tuple[int, int, int]] = []
        self.wrap: tuple[int, int, int] | None = None
        for axis, span in enumerate(box if all(box) else ()):
            held = buffer.shape[axis]
            start = (span.start - buffer.origin[axis]) % held
            if start + len(span) > held:
                self.wrap = (axis, start, held - start)
            elif len(span) < held:
                self.cuts.append((axis, start, len(span)))

    def pieces(self, tensor: Tensor) -> Iterator[tuple[Tensor, tuple[int, int, int] | None]]:
        """One view of the buffer's tensor, or two if the box wraps around.

        Each comes with the arguments of the `narrow` that picks its share of the box, or with None if it is all of it.
        """
        for cut in self.cuts:
            tensor = tensor.narrow(*cut)
        if self.wrap is None:
            yield tensor, None
            return
        axis, start, first = self.wrap
        rest = self.shape[axis] - first
        yield tensor.narrow(axis, start, first), (axis, 0, first)
        yield tensor.narrow(axis, 0, rest), (axis, first, rest)


@dataclass(eq=False, slots=True)
class Step:
    """Computes a region of a node's domain, or copies a part."""

    action: str  # "compute", "add" (which adds its result to the target) or "copy"
    target: Part
    operands: list[Part]
    region: Box = ()
    carry: Part | None = None  # what a reduction or a scan keeps between its steps
    workspace_bytes: int = 0  # the bytes that the plan allows for the step's temporaries
    frees: list[Buffer] = field(default_factory=list)

    @property
    def node(self) -> Node:
        return self.target.buffer.node

    def need(self, operand: int) -> Box:
        return self.operands[operand].box


@dataclass
class Script:
    device: torch.device
    planned_bytes: int = 0
    forward: list[Step] = field(default_factory=list)
    backward: list[Step] = field(default_factory=list)
    constants: dict[Buffer, Tensor] = field(default_factory=dict)
    reads: dict[Buffer, Slot] = field(default_factory=dict)
    writes: dict[Buffer, Slot] = field(default_factory=dict)
