"""The scenario that is to be explained, and its dry run on fake tensors."""

from __future__ import annotations

import inspect
import threading
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from lowtide.errors import CaptureError, UsageError
from lowtide.torch import internals
from lowtide.torch.standing_in import STAND_IN
from lowtide.torch.structure import Structure, flatten

from . import cuda
from .changes import Changes
from .interrupts import hold_interrupts
from .losses import imitate_ctc_loss
from .operators import Oracle
from .position import Position, on_this_thread, users_line
from .recorder import Recorder, pack, unpack
from .sandbox import Sandbox, patch
from .tensors import FakeTensor, Memory, NeedsData, Spec, backing_of, keeps_values
from .trace import NEVER, Kind, Stop, Trace
from .wrapped import SMALLEST, Part, PartCall, WrappedParts

STEPS = 2  # two, because an optimiser's state only appears during the first step

_RNN_NOTE = "Recurrent layers are counted step by step; cuDNN's fused kernels save a somewhat different amount."
_NO_MEMORY = "its data is not allocated yet"  # PyTorch's error when C++ asks for the address of a fake tensor
_one_at_a_time = threading.RLock()


@dataclass(frozen=True, eq=False)
class Scenario:
    module: nn.Module | None
    modes: tuple[tuple[nn.Module, bool], ...]  # each layer's mode when explain was called, as comparisons run later
    tensors: tuple[Tensor, ...]
    structure: Structure  # rebuilds (args, kwargs) from the tensors
    step: Callable[..., Any] | None
    loss: Callable[[Any], Tensor] | None
    optimizer: Optimizer | Callable[..., Optimizer] | None
    grad: bool
    autocast: torch.dtype | None
    oracle: Oracle
    changes: Changes = field(default_factory=Changes)
    plans: dict[PartCall, int | CaptureError] = field(default_factory=dict)  # shared by all variants

    @property
    def key(self) -> Hashable:
        """Tells the variants of one scenario apart."""
        return self.grad, self.autocast, tuple(tensor.shape for tensor in self.tensors), self.changes

    @property
    def device(self) -> str:
        return self.oracle.device

    @property
    def trains(self) -> bool:
        """Whether the built-in step has a backward pass."""
        return self.optimizer is not None or self.loss is not None

    @property
    def batch(self) -> int | None:
        return next((len(tensor) for tensor in self.tensors if tensor.dim()), None) or None

    def with_batch(self, batch: int) -> Scenario:
        """Resizes the first axis of every input that has as many samples as the first."""
        tensors = (_resized(t, batch) if t.dim() and len(t) == self.batch else t for t in self.tensors)
        return replace(self, tensors=tuple(tensors))

    def without_grad(self) -> Scenario:
        return replace(self, grad=False, optimizer=None, loss=None)

    def with_half_tiles(self) -> Scenario | None:
        """Halves the first input's longest axis after the channels, in every input that has it. None if it has none."""
        first = self.tensors[0].shape if self.tensors else ()
        if len(first) < 3:
            return None
        axis = max(range(2, len(first)), key=first.__getitem__)
        tensors = (_halved(t, axis) if t.shape[axis : axis + 1] == first[axis : axis + 1] else t for t in self.tensors)
        return replace(self, tensors=tuple(tensors))

    def changed(self, **changes: Any) -> Scenario:
        return replace(self, changes=replace(self.changes, **changes))

    def dry_run(self, limit: int = NEVER) -> Trace:
        """Runs the steps on fake tensors. Raises TooLong after `limit` operators."""
        with _one_at_a_time, ExitStack() as stack:
            dry_run = _DryRun(self, stack, limit)
            trace = dry_run.run()
        trace.notes += dry_run.parts.settle(self.plans)
        return trace


def modules_in_reach(module: nn.Module | None, step: Callable[..., Any] | None) -> list[nn.Module]:
    """The module and those that the step function can reach, each with all its layers."""
    if step is None:
        return [] if module is None else list(module.modules())
    with _one_at_a_time, ExitStack() as stack:
        hold_interrupts(stack)
        stack.enter_context(torch.inference_mode(False))
        sandbox = Sandbox(Memory("cpu"), stack, step)
        sandbox.enclose((module, step))
        return sandbox.modules


def _resized(tensor: Tensor, batch: int) -> Tensor:
    shape = (batch, *tensor.shape[1:])
    if keeps_values(tensor) and batch * tensor[0].nbytes <= 1 << 20:
        return tensor[torch.arange(batch, device=tensor.device) % len(tensor)]
    sample = _meta_like(tensor)[0]
    strides = (sample.numel(), *Spec.dense(sample).strides)
    return torch.empty_strided(shape, strides, dtype=tensor.dtype, device="meta", requires_grad=tensor.requires_grad)


def _halved(tensor: Tensor, axis: int) -> Tensor:
    half = _meta_like(tensor).narrow(axis, 0, -(-tensor.shape[axis] // 2))
    return torch.empty_like(half).requires_grad_(tensor.requires_grad)


def _meta_like(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, Spec.dense(tensor).strides, dtype=tensor.dtype, device="meta")


def _fakes_in(value: Any) -> list[Tensor]:
    return [tensor for tensor in flatten(value)[0] if isinstance(tensor, FakeTensor)]


def _default_loss(result: Any) -> Tensor:
    """The mean squared error of each output against a target that takes no memory. A scalar output is itself a loss."""
    outputs = [output for output in _fakes_in(result) if output.requires_grad]
    if not outputs:
        raise UsageError("no output of the module depends on a weight that requires grad, so it cannot be trained")
    if losses := [output for output in outputs if output.dim() == 0]:
        return sum(losses)
    return sum(nn.functional.mse_loss(y.float(), y.new_zeros((), dtype=torch.float32).expand_as(y)) for y in outputs)


@dataclass(frozen=True)
class _OfResultAlone:
    """Gives `explain`'s loss the signature of `wrap`'s."""

    loss: Callable[[Any], Tensor]

    def __call__(self, result: Any, _target: None) -> Tensor:
        return self.loss(result)


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _leave_autocast(stack: ExitStack) -> None:
    """Steps out of the caller's autocast, whose cache would keep cast weights from one step to the next."""
    for device in ("cpu", "cuda"):
        stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
        torch.set_autocast_enabled(device, False)
    while torch.autocast_decrement_nesting() >= 0:
        stack.callback(torch.autocast_increment_nesting)
    torch.autocast_increment_nesting()


class _DryRun:
    def __init__(self, scenario: Scenario, stack: ExitStack, limit: int) -> None:
        self.scenario, self.stack = scenario, stack
        deliver_interrupt = hold_interrupts(stack)
        self.memory = Memory(scenario.device, scenario.changes.dtype)
        self.sandbox = Sandbox(self.memory, stack, scenario.step)
        self.position = Position(self.sandbox.names)
        self.recorder = Recorder(self.memory, scenario.oracle, self.position, limit, deliver_interrupt)
        self.parts = WrappedParts(self.recorder, scenario.device, scenario.changes.unplanned)

    def run(self) -> Trace:
        args, kwargs = self._swap()
        self._intercept()
        trace = Trace(self.scenario.device, self.memory.moments, [])
        try:
            self._steps(args, kwargs)
        except (NeedsData, RuntimeError) as need:
            if isinstance(need, RuntimeError) and _NO_MEMORY not in str(need):
                raise
            reason = str(need) if isinstance(need, NeedsData) else "an operator needs a tensor's memory"
            source = users_line(reversed([*traceback.walk_tb(need.__traceback__)]))
            trace.stop = Stop(reason, self.position.now()[1], source)
            self.recorder.mark("stopped")
        # The blocks that are still alive die after the last moment, which does not change the figures.
        trace.blocks = [block for block in self.memory.blocks if block.counted and block.born < len(trace.moments)]
        trace.wrappable = self._wrappable()
        trace.assumed = sorted(self.recorder.assumed)
        if self.scenario.device == "cuda" and any(isinstance(module, nn.RNNBase) for module in self.sandbox.modules):
            trace.notes.append(_RNN_NOTE)
        return trace

    def _wrappable(self) -> dict[str, list[str]]:
        """A call that the dry run stopped in does not count, so the calls inside it are outermost."""
        completed, found = self.position.completed, defaultdict[str, dict[str, None]](dict)
        for call, module in completed.items():
            has_weights = module is self.scenario.module or next(module.parameters(), None) is not None
            if has_weights and id(module) in self.sandbox.names and not self.parts.has(module):
                found[call.parent.layer if call.parent and call.parent in completed else ""][call.layer] = None
        return {caller: list(layers) for caller, layers in found.items()}

    def _swap(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        scenario, sandbox = self.scenario, self.sandbox
        self.stack.enter_context(torch.inference_mode(False))
        sandbox.enclose(scenario.module)
        inputs = [sandbox.stand_in(t, Kind.INPUTS).requires_grad_(t.requires_grad) for t in scenario.tensors]
        args, kwargs = scenario.structure.rebuild(inputs)
        sandbox.enclose((scenario.step, scenario.loss, scenario.optimizer, args, kwargs))
        for module, training in scenario.modes:
            module.training = training
        if scenario.step and not _accepts(scenario.step, args, kwargs):
            args = (scenario.module, *args)
            if scenario.module is None or not _accepts(scenario.step, args, kwargs):
                raise UsageError("a step function takes the inputs given to explain, or the module and then those")
        return args, kwargs

    def _intercept(self) -> None:
        stack = self.stack
        stack.callback(self._return_gradients)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*when there are global hooks")  # torch.compile's, about the next line's
        self.position.follow(stack)
        stack.enter_context(register_optimizer_step_pre_hook(on_this_thread(self._before_update)))
        stack.enter_context(register_optimizer_step_post_hook(on_this_thread(self._after_update)))
        stack.enter_context(torch.set_grad_enabled(self.scenario.grad))
        _leave_autocast(stack)
        patch(stack, torch.distributions.Distribution, internals.VALIDATE_ARGUMENTS, False)  # checks need the data
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(pack, unpack))
        stack.callback(STAND_IN.reset, STAND_IN.set(self.parts.stand_in))
        imitate_ctc_loss(stack)
        self.scenario.changes.apply(stack, self.sandbox, self.parts, self.scenario.device)
        if self.scenario.device == "cuda":
            cuda.imitate_cuda(stack)
        stack.enter_context(self.recorder)

    def _steps(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        scenario = self.scenario
        module: Any = scenario.module
        self.recorder.mark("start")
        optimizer = scenario.optimizer
        if optimizer is not None and not isinstance(optimizer, Optimizer) and module is not None:
            optimizer = optimizer(module.parameters())
        for self.position.step in range(1, STEPS + 1):
            if scenario.trains and not scenario.step:
                self._train(args, kwargs, optimizer)
                result = None
            else:
                with self._autocast():
                    result = scenario.step(*args, **kwargs) if scenario.step else module(*args, **kwargs)
            self.recorder.mark("end")
            del result

    def _autocast(self) -> Any:
        dtype = self.scenario.autocast
        return torch.autocast(self.scenario.device, dtype) if dtype else ExitStack()

    def _loss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Tensor]:
        """The module's result, if the caller gets to see it, and the loss."""
        scenario = self.scenario
        module: Any = scenario.module
        if scenario.changes.wraps_loss and scenario.loss:
            part = Part(module, SMALLEST, _OfResultAlone(scenario.loss))
            return None, self.parts.call(part, None, module, args, {**kwargs, "target": None})
        result = module(*args, **kwargs)
        return result, (scenario.loss or _default_loss)(result)

    def _train(self, args: tuple[Any, ...], kwargs: dict[str, Any], optimizer: Any) -> None:
        for _ in range(self.scenario.changes.passes):
            with self._autocast():
                result, loss = self._loss(args, kwargs)
            loss.backward()
            del result, loss
        if optimizer is not None:
            optimizer.step()
        owner: Any = optimizer or self.scenario.module
        owner.zero_grad()

    def _before_update(self, optimizer: Optimizer, *_: Any) -> None:
        with internals.without_dispatch():
            self.sandbox.enclose(optimizer)  # the sandbox may not have reached this optimiser
        self.position.updating = type(optimizer).__name__
        if self.scenario.device == "cuda":
            cuda.prefer_foreach(optimizer)

    def _after_update(self, optimizer: Optimizer, *_: Any) -> None:
        self.position.updating = None
        for weight, state in optimizer.state.items():
            for tensor in _fakes_in(state):
                if (block := backing_of(tensor).block).kind is not Kind.WEIGHTS:
                    block.kind = Kind.OPTIMIZER_STATE
                    block.layer = backing_of(weight).block.layer if isinstance(weight, FakeTensor) else ""

    def _return_gradients(self) -> None:
        for tensor, gradient in self.recorder.real_leaves.items():
            tensor.grad = gradient
