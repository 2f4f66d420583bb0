"""The dispatch mode that takes the place of every kernel, and notes what it would allocate."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from lowtide.torch import internals
from lowtide.torch.internals import without_dispatch

from .operators import Answer, Operator, Oracle, Output, describe
from .position import Position, users_line
from .tensors import (
    KNOWN_BYTES,
    FakeCudaTensor,
    FakeTensor,
    Memory,
    NeedsData,
    Spec,
    backing_of,
    map_tensors,
    real_values,
    tensors_in,
)
from .trace import BACKWARD, NEVER, Block, Kind, Moment, Workspace

# Autograd runs these operators in place if it owns their first operand, but never does under a dispatch mode.
_IN_PLACE_IN_BACKWARD = {"add", "scatter", "scatter_add", "index_add", "index_put", "masked_scatter"}
# This operator must leave GradScaler's flag known, at "no overflow", so that the optimiser takes its step.
_OVERFLOW_CHECK = "_amp_foreach_non_finite_check_and_unscale_"


class TooLong(BaseException):
    """The dry run has passed its limit of operators."""


class _Saved:
    """What autograd holds in the place of a saved tensor. Its lifetime tells for how long the tensor is saved."""

    __slots__ = ("backing", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        self.backing = backing_of(tensor)
        self.tensor = tensor
        if tensor.grad_fn:  # a node that held its own output would form a cycle, and never be freed
            with without_dispatch():
                self.tensor = internals.as_subclass(type(tensor), tensor)
        block = self.backing.block
        block.savers, block.released = block.savers + 1, NEVER
        if block.kind is Kind.TEMPORARIES:
            block.kind = Kind.SAVED_ACTIVATIONS

    def __del__(self) -> None:
        block = self.backing.block
        block.savers -= 1
        if not block.savers:
            block.released = len(self.backing.moments)


def pack(tensor: Tensor) -> _Saved | Tensor:
    return _Saved(tensor) if isinstance(tensor, FakeTensor) else tensor.detach()


def unpack(saved: _Saved | Tensor) -> Tensor:
    if not isinstance(saved, _Saved):
        return saved
    block = saved.backing.block
    block.read = True
    kept = internals.backward_retains_graph()
    block.retained = len(saved.backing.moments) if kept else NEVER
    block.retained_by = users_line(traceback.walk_stack(None)) if kept else ""
    return saved.tensor


class Recorder(internals.DispatchMode):
    def __init__(
        self, memory: Memory, oracle: Oracle, position: Position, limit: int, poll: Callable[[], None]
    ) -> None:
        super().__init__()
        self._poll = poll  # called between operators, where it is safe for it to raise
        self.memory, self.oracle, self.position, self.limit = memory, oracle, position, limit
        self.assumed: set[str] = set()  # the source lines at which item() gave 1 for an unknown number
        self.real_leaves: dict[Tensor, Tensor | None] = {}  # those that the sandbox missed, with their old gradients
        self._maybe_in_place: tuple[Block, Block] | None = None
        self._used_while_hidden: set[Block] | None = None

    @property
    def hidden(self) -> bool:
        return self._used_while_hidden is not None

    @contextmanager
    def hiding(self) -> Iterator[set[Block]]:
        """What operators allocate meanwhile only counts once a later operator uses it. Yields the blocks they read."""
        self._used_while_hidden = set()
        try:
            yield self._used_while_hidden
        finally:
            self._used_while_hidden = None

    def reveal(self, tensor: Tensor) -> None:
        block = backing_of(tensor).block
        block.hidden, block.counted = False, type(tensor) is self.memory.resident

    def reserve(self, kind: Kind) -> Block:
        """Adds a block that lives from now to the end. The caller sets its size."""
        block = Block(0, torch.uint8, (), kind, self.position.now()[1], born=len(self.memory.moments))
        self.memory.blocks.append(block)
        return block

    def mark(self, event: str) -> None:
        """Adds a moment between operators."""
        self._settle()
        self.memory.moments.append(Moment(self.position.step, "", "", event))

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = describe(func)
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if operator.composite:  # in inference mode, composite operators arrive without being decomposed
            with self:
                return internals.call_composite(func, *args, **kwargs)
        self._poll()
        self._settle()
        if operator.name == "lift_fresh" and not isinstance(args[0], FakeTensor):
            return self._literal(args[0])
        args = map_tensors(self._as_fake, args)
        kwargs = {name: map_tensors(self._as_fake, value) for name, value in kwargs.items()}
        if operator.view:
            return _view(func, args, kwargs)
        return self._compute(func, operator, args, kwargs)

    def _as_fake(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, FakeTensor):
            return tensor
        if tensor.requires_grad and tensor.is_leaf and tensor not in self.real_leaves:
            self.real_leaves[tensor], tensor.grad = tensor.grad, None
        return self.memory.fake_of(tensor, on_device=False)

    def _literal(self, real: Tensor) -> Tensor:
        """The fake for a tensor that `torch.tensor` or `torch.from_numpy` has just made."""
        spec = Spec.dense(real)
        fake = self.memory.allocate(FakeTensor, spec, real.clone().untyped_storage() if _is_small(spec) else None)
        self._record("tensor", [fake], Workspace())
        return fake

    def _compute(self, func: Any, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs = tensors_in((args, *kwargs.values()))
        cls = _placement(inputs, kwargs.get("device"))
        known = not operator.resizes and kwargs.get("generator") is None
        for tensor in inputs:
            backing = backing_of(tensor)
            known = known and backing.values is not None
            self._note_use(tensor, cls, operator)
        if known and (operator.needs_data or operator.written):
            return self._evaluate(func, operator, args, kwargs, cls)
        if operator.name == "_local_scalar_dense":
            return self._assume(args[0])
        _forget_values(operator, args, kwargs)
        if not operator.returns:
            return None
        answer = self.oracle.ask(func, args, kwargs)
        if known and all(_is_small(output.spec) for output in answer.outputs):
            return self._evaluate(func, operator, args, kwargs, cls)
        return self._allocate_outputs(operator, answer, inputs, cls)

    def _note_use(self, tensor: Tensor, cls: type[FakeTensor], operator: Operator) -> None:
        block = backing_of(tensor).block
        if self._used_while_hidden is not None:
            self._used_while_hidden.add(block)
        if not block.counted and not (self.hidden and block.hidden) and self._resides(tensor, cls, operator):
            block.counted, block.hidden = True, False

    def _assume(self, tensor: Tensor) -> float:
        """Answers 1 for item() of a float, or of a count outside the module, since those are most likely only logged.

        Any other integer may be a size, so it stops the dry run.
        """
        block = backing_of(tensor).block
        is_count = tensor.dtype is torch.int64 and block.born and self.memory.moments[block.born].operator == "sum"
        if not (tensor.is_floating_point() or (is_count and self.position.call is None)):
            raise NeedsData("item() of an integer or a truth value depends on the data")
        self.assumed.add(users_line(traceback.walk_stack(None)))
        return 1.0 if tensor.is_floating_point() else 1

    def _resides(self, tensor: Tensor, cls: type[FakeTensor], operator: Operator) -> bool:
        """Whether the tensor counts on the device. A host tensor does if the GPU uses it for more than a copy."""
        if type(tensor) is self.memory.resident:
            return True
        return cls is FakeCudaTensor and tensor.dim() > 0 and operator.name not in ("_to_copy", "copy_")

    def _allocate_outputs(self, operator: Operator, answer: Answer, inputs: list[Tensor], cls: type[FakeTensor]) -> Any:
        fresh: list[Tensor] = []
        outputs = iter([self._output(output, inputs, cls, fresh) for output in answer.outputs])
        moment = self._record(operator.name, fresh, answer.workspace)
        if operator.name == "_to_copy" and backing_of(inputs[0]).block.kind is Kind.WEIGHTS:
            backing_of(fresh[0]).block.weight_cast = fresh[0].dtype != inputs[0].dtype
        elif operator.name in _IN_PLACE_IN_BACKWARD and moment.phase == BACKWARD and _may_overwrite(inputs[0], fresh):
            self._maybe_in_place = backing_of(inputs[0]).block, backing_of(fresh[0]).block
        return map_tensors(lambda _: next(outputs), answer.template)

    def _output(self, output: Output, inputs: list[Tensor], cls: type[FakeTensor], fresh: list[Tensor]) -> Tensor:
        spec = output.spec
        if output.argument is None:
            fresh.append(self.memory.allocate(cls, spec))
            return fresh[-1]
        tensor = inputs[output.argument]
        if tensor.shape != spec.shape:  # resize_, or an out= argument
            storage, offset = tensor.untyped_storage(), tensor.storage_offset()
            if spec.nbytes + offset * spec.dtype.itemsize > storage.nbytes():
                fresh.append(self.memory.allocate(type(tensor), spec))
                storage, offset = fresh[-1].untyped_storage(), 0
            with without_dispatch():
                tensor.set_(storage, offset, spec.shape, spec.strides)
        return tensor

    def _evaluate(
        self, func: Any, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], cls: type[FakeTensor]
    ) -> Any:
        """Really runs an operator on small tensors whose values are known."""
        fakes: dict[Tensor, Tensor] = {}
        fresh: list[Tensor] = []

        def real(fake: Tensor) -> Tensor:
            values = real_values(fake)
            fakes[values] = fake
            return values

        def fake(values: Tensor) -> Tensor:
            if values not in fakes:
                storage = values.untyped_storage()
                fresh.append(self.memory.allocate(cls, Spec.of(values, storage.nbytes()), storage))
                fakes[values] = fresh[-1]
            return fakes[values]

        kwargs = {name: map_tensors(real, value) for name, value in kwargs.items()}
        kwargs |= {name: value for name, value in (("device", "cpu"), ("pin_memory", False)) if name in kwargs}
        values = func(*map_tensors(real, args), **kwargs)
        result = map_tensors(fake, values.zero_() if "empty" in operator.name else values)
        if any(tensor.numel() for tensor in fresh):
            self._record(operator.name, fresh, Workspace())
        return result

    def _record(self, operator: str, fresh: list[Tensor], workspace: Workspace) -> Moment:
        phase, layer = self.position.now()
        for index, tensor in enumerate(fresh):
            block = backing_of(tensor).block
            block.layer, block.call, block.position = layer, self.position.call, index
            block.hidden, block.counted = self.hidden, block.counted and not self.hidden
        moment = Moment(self.position.step, phase, layer, operator, Workspace() if self.hidden else workspace)
        self.memory.moments.append(moment)
        if len(self.memory.moments) > self.limit:
            raise TooLong
        return moment

    def _settle(self) -> None:
        """Decides if the last operator ran in place. It did if its operand died with it, and so had no other owner."""
        if self._maybe_in_place:
            old, new = self._maybe_in_place
            self._maybe_in_place = None
            if old.died == new.born + 1:
                old.died = new.born


def _is_small(spec: Spec) -> bool:
    return spec.nbytes <= KNOWN_BYTES


def _placement(inputs: list[Tensor], device: torch.device | None) -> type[FakeTensor]:
    if device is not None:
        return FakeTensor if device.type == "cpu" else FakeCudaTensor
    return FakeCudaTensor if any(type(tensor) is FakeCudaTensor for tensor in inputs) else FakeTensor


def _may_overwrite(operand: Tensor, results: list[Tensor]) -> bool:
    if torch.is_grad_enabled() or not results or internals.is_view(operand):
        return False
    return (operand.shape, operand.dtype) == (results[0].shape, results[0].dtype) and 0 not in operand.stride()


def _forget_values(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    for index, name in operator.written[:1] if operator.name == _OVERFLOW_CHECK else operator.written:
        for tensor in tensors_in(args[index] if index < len(args) else kwargs.get(name)):
            backing_of(tensor).values = None


def _view(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs the real kernel of a view, which touches no data."""
    base = args[0]

    def fake(view: Tensor) -> Tensor:
        return view if view is base else internals.as_subclass(type(base), view)

    with without_dispatch():
        result = func(*args, **kwargs)
        if base.is_inference() == torch.is_inference_mode_enabled():
            return map_tensors(fake, result)
        with torch.inference_mode(base.is_inference()):  # a view is an inference tensor exactly if its base is
            return map_tensors(fake, result)
