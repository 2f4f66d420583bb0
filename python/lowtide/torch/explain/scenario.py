"""The scenario that is to be explained, and its dry run on fake tensors."""

from __future__ import annotations

import inspect
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.structure import Structure, flatten

from . import cuda
from .interrupts import hold_interrupts
from .operators import Oracle
from .position import Position, on_this_thread, users_line
from .recorder import Recorder, pack, unpack
from .sandbox import Sandbox, patch
from .tensors import FakeTensor, Memory, NeedsData, Spec, backing_of, keeps_values
from .trace import NEVER, Kind, Stop, Trace

STEPS = 2  # two, because an optimiser's state only appears during the first step

_RNN_NOTE = "Recurrent layers are counted step by step; cuDNN's fused kernels save a somewhat different amount."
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

    def smallest_budget(self) -> int:
        """The smallest budget with which `wrap` could run this scenario."""
        from lowtide.torch.wrap.driver import (
            smallest_budget,
        )  # capturing needs parts of PyTorch that a prediction does not

        module: Any = self.module
        args, kwargs = self.structure.rebuild(self.tensors)
        with ExitStack() as stack:
            for layer, training in self.modes:
                stack.callback(setattr, layer, "training", layer.training)
                layer.training = training
            stack.enter_context(torch.set_grad_enabled(self.grad))
            stack.enter_context(torch.autocast("cpu", self.autocast, enabled=self.autocast is not None))
            return smallest_budget(module, args, kwargs)

    def dry_run(self, limit: int = NEVER) -> Trace:
        """Runs the steps on fake tensors. Raises TooLong after `limit` operators."""
        with _one_at_a_time, ExitStack() as stack:
            return _DryRun(self, stack, limit).run()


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
    sample = torch.empty_strided(tensor.shape, Spec.dense(tensor).strides, device="meta")[0]
    strides = (sample.numel(), *Spec.dense(sample).strides)
    return torch.empty_strided(shape, strides, dtype=tensor.dtype, device="meta", requires_grad=tensor.requires_grad)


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
        self.memory = Memory(scenario.device)
        self.sandbox = Sandbox(self.memory, stack, scenario.step)
        self.position = Position(self.sandbox.names)
        self.recorder = Recorder(self.memory, scenario.oracle, self.position, limit, deliver_interrupt)

    def run(self) -> Trace:
        args, kwargs = self._swap()
        self._intercept()
        trace = Trace(self.scenario.device, self.memory.moments, [])
        try:
            self._steps(args, kwargs)
        except NeedsData as need:
            source = users_line(reversed([*traceback.walk_tb(need.__traceback__)]))
            trace.stop = Stop(str(need), self.position.now()[1], source)
            self.recorder.mark("stopped")
        # The blocks that are still alive die after the last moment, which does not change the figures.
        trace.blocks = [block for block in self.memory.blocks if block.counted and block.born < len(trace.moments)]
        trace.assumed = sorted(self.recorder.assumed)
        if self.scenario.device == "cuda" and any(isinstance(module, nn.RNNBase) for module in self.sandbox.modules):
            trace.notes.append(_RNN_NOTE)
        return trace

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
        self.position.follow(stack)
        stack.enter_context(register_optimizer_step_pre_hook(on_this_thread(self._before_update)))
        stack.enter_context(register_optimizer_step_post_hook(on_this_thread(self._after_update)))
        stack.enter_context(torch.set_grad_enabled(self.scenario.grad))
        _leave_autocast(stack)
        patch(stack, torch.distributions.Distribution, internals.VALIDATE_ARGUMENTS, False)  # checks need the data
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(pack, unpack))
        if self.scenario.device == "cuda":
            cuda.imitate_cuda(stack)
        stack.enter_context(self.recorder)

    def _steps(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        scenario = self.scenario
        self.recorder.mark("start")
        optimizer = scenario.optimizer
        if optimizer is not None and not isinstance(optimizer, Optimizer) and scenario.module is not None:
            optimizer = optimizer(scenario.module.parameters())
        for self.position.step in range(1, STEPS + 1):
            if scenario.trains and not scenario.step:
                self._train(args, kwargs, optimizer)
                result = None
            else:
                with self._autocast():
                    result = scenario.step(*args, **kwargs) if scenario.step else self._forward(args, kwargs)
            self.recorder.mark("end")
            del result

    def _autocast(self) -> Any:
        dtype = self.scenario.autocast
        return torch.autocast(self.scenario.device, dtype) if dtype else ExitStack()

    def _forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        module: Any = self.scenario.module
        result = module(*args, **kwargs)
        for tensor in _fakes_in(result):
            backing_of(tensor).block.result = True
        return result

    def _train(self, args: tuple[Any, ...], kwargs: dict[str, Any], optimizer: Any) -> None:
        with self._autocast():
            result = self._forward(args, kwargs)
            loss = (self.scenario.loss or _default_loss)(result)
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
