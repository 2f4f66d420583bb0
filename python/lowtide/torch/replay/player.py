"""Executes a script's steps. Each buffer is a tensor of its own, which is freed after the last step that uses it."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence

import torch
from torch import Tensor

from lowtide.torch.capture.foreign_calls import Caller

from .primitives import PRIMITIVES
from .steps import Buffer, Part, Script, Slot, Step, crop


class Player:
    """One run of a script. Between forward and backward it holds the saved activations, but no input or output."""

    def __init__(self, script: Script) -> None:
        self.script, self._device = script, script.device
        self._tensors = dict(script.constants)
        self._caller: Caller | None = None

    def play(
        self,
        steps: Sequence[Step],
        given: Mapping[Slot, Tensor],
        caller: Caller | None = None,
        skipped: Container[Buffer] = (),
        written: Callable[[Slot, Tensor], None] | None = None,
    ) -> None:
        """Executes the steps on the `given` tensors. The `skipped` buffers are not written, so none may be read.

        `written` is told of each slot once no further step uses it.
        """
        self._caller, ends = caller, self._last_uses(steps) if written else {}
        reads = self.script.reads
        self._tensors.update(
            {buffer: given[slot].reshape(buffer.shape) for buffer, slot in reads.items() if slot in given}
        )
        for step in steps:
            self.run(step, step.target.buffer in skipped)
            for buffer in ends.get(step, ()) if written else ():
                written(self.script.writes[buffer], self._tensor(buffer))  # type: ignore[misc]
        self._caller = None
        for buffer in reads:
            self._tensors.pop(buffer, None)

    def _last_uses(self, steps: Sequence[Step]) -> dict[Step, list[Buffer]]:
        last = {part.buffer: step for step in steps for part in (*step.operands, step.target)}
        ends = defaultdict(list)
        for buffer in self.script.writes.keys() & last.keys():
            ends[last[buffer]].append(buffer)
        return ends

    def take(self, role: str) -> dict[str, Tensor]:
        """Hands over the tensors that the steps have written to the slots with this role, by name."""
        slots = {slot.name: buffer for buffer, slot in self.script.writes.items() if slot.role == role}
        taken = {name: self._tensor(buffer) for name, buffer in slots.items()}
        if role != "statistic":  # statistics are computed in place, so the backward pass may read them
            for buffer in slots.values():
                del self._tensors[buffer]
        return taken

    def run(self, step: Step, skip: bool) -> None:
        result = None if skip else self._result(step)
        for buffer in step.frees:
            if buffer is not step.target.buffer:
                self._tensors.pop(buffer, None)
        if result is not None:
            self._write(step, result)
        if step.target.buffer in step.frees:
            self._tensors.pop(step.target.buffer, None)

    def _tensor(self, buffer: Buffer) -> Tensor:
        if (tensor := self._tensors.get(buffer)) is None:
            tensor = self._tensors[buffer] = torch.empty(buffer.shape, dtype=buffer.dtype, device=self._device)
        return tensor

    def _read(self, part: Part, dtype: torch.dtype | None) -> Tensor:
        """The part's elements, as a view where that is possible. A `dtype` of None keeps the buffer's type."""
        if 0 in part.shape:
            return torch.empty(part.shape, dtype=dtype, device=self._device)
        tensor = self._tensors[part.buffer]
        if part.wrap is None:
            return next(part.pieces(tensor))[0].to(dtype or tensor.dtype)
        joined = tensor.new_empty(part.shape, dtype=dtype)
        for piece, where in part.pieces(tensor):
            joined.narrow(*where).copy_(piece)  # type: ignore[misc]
        return joined

    def _result(self, step: Step) -> Tensor | None:
        if step.action == "copy":
            return self._read(step.operands[0], None)
        operands = [self._read(part, step.node.read_type(index)) for index, part in enumerate(step.operands)]
        if step.carry:
            operands.append(next(step.carry.pieces(self._tensor(step.carry.buffer)))[0])
        if step.node.primitive == "foreign" and self._caller:
            return crop(
                self._caller(step.node.one("number"), operands), tuple(map(range, step.node.shape)), step.region
            )
        return PRIMITIVES[step.node.primitive](step, *operands)

    def _can_become_buffer(self, step: Step, result: Tensor) -> bool:
        """Whether the result is the buffer's whole contents, in memory of its own. It then needs no copy."""
        target, storage = step.target, result.untyped_storage()
        if target.buffer in self._tensors or target.wrap or result.shape != target.buffer.shape:
            return False
        if result.dtype != target.buffer.dtype or not result.is_contiguous() or storage.nbytes() != result.nbytes:
            return False
        others = (self._tensors.get(part.buffer) for part in (*step.operands, step.carry) if part)
        return all(other is None or other.untyped_storage() is not storage for other in others)

    def _write(self, step: Step, result: Tensor) -> None:
        if self._can_become_buffer(step, result):
            self._tensors[step.target.buffer] = result
            return
        for piece, where in step.target.pieces(self._tensor(step.target.buffer)):
            share = result.narrow(*where) if where else result
            (piece.add_ if step.action == "add" else piece.copy_)(share)
