"""Takes the calls of a wrapped module's methods, and sends them through TorchDynamo."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import Node

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.capture import capture
from lowtide.torch.capture.averages import averaging_in_tensors
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.engine import Operands
from lowtide.torch.runner import Options
from lowtide.torch.standing_in import STAND_IN
from lowtide.torch.structure import flatten

from .autograd import operands_of
from .call import Call
from .changes import end_history_with_backward
from .compiler import Entry
from .exchange import synchronising_in_tensors
from .executor import CAPACITY, Executor
from .invocation import Invocation
from .native_engine import NativeEngine
from .outside import may_call
from .recompiles import Recompiles
from .rehearsal import Rehearsal

Loss = Callable[[Any, Any], Any]


def _plain(value: Any) -> Any:
    """The arguments without the tensor subclasses that only add metadata, whose Python code would end every graph."""
    if isinstance(value, Tensor):
        adds_metadata = type(value).__torch_dispatch__ is Tensor.__torch_dispatch__
        is_plain = type(value) is Tensor or isinstance(value, nn.Parameter)
        return value.as_subclass(Tensor) if adds_metadata and not is_plain else value
    if type(value) not in (tuple, list, dict):
        return value
    parts = list(value.values() if isinstance(value, dict) else value)
    plain = list(map(_plain, parts))
    if all(new is old for new, old in zip(plain, parts, strict=True)):
        return value
    return dict(zip(value, plain, strict=True)) if isinstance(value, dict) else type(value)(plain)


def _end_histories(layers: Sequence[nn.Module], nodes: Sequence[Node], first_node: int) -> None:
    for layer in layers if nodes else ():
        for buffer in internals.registry(layer, internals.BUFFERS).values():
            if buffer is not None and buffer.grad_fn and internals.sequence_number(buffer.grad_fn) >= first_node:
                for node in nodes:
                    end_history_with_backward(buffer, node)


class Driver:
    def __init__(self, module: nn.Module, options: Options, loss: Loss | None = None) -> None:
        self.module, self.options, self.loss = module, options, loss
        self.executor, self._recompiles = Executor(options), Recompiles(type(module).__name__)
        self._entry: Entry | None = None

    @torch.compiler.disable
    def run(self, method: Callable[..., Any] | None, args: Any, kwargs: Any, rehearsal: Rehearsal | None = None) -> Any:
        """Calls a method of the module's class, or with None the module's `forward`, whose `target` is the loss's."""
        if stand_in := STAND_IN.get():
            return stand_in(self.module, self.options, args, kwargs, method, self.loss)
        if internals.is_under_func_transform():
            raise UsageError("torch.func's transforms cannot go through a wrapped module: call the original there")
        args, kwargs, layers = _plain(args), dict(_plain(kwargs)), list(self.module.modules())
        has_loss = method is None and self.loss is not None and "target" in kwargs
        loss, target = (self.loss, kwargs.pop("target")) if has_loss else (None, None)
        call = Call(self.module, self.executor, self._recompiles, rehearsal)
        first_node = internals.next_sequence_number()
        with self.executor.lock(), synchronising_in_tensors(layers), averaging_in_tensors(layers):
            if not self._entry or self._recompiles.count_of(self._entry.code) >= CAPACITY:
                self._entry = Entry()  # Dynamo evicts nothing, but forgets the graphs of a function that is gone
            try:
                with call.running():
                    result = self._entry.run(self.module, method, args, kwargs, loss, target)
                self._recompiles.warn_of_failure()
            finally:
                self._recompiles.finish_call()
        _end_histories(layers, call.nodes, first_node)
        return result


def planned_bytes(module: nn.Module, args: tuple[object, ...], kwargs: dict[str, object], options: Options) -> int:
    """What this call would take on the CPU, if it is one graph. Runs nothing, so meta tensors will do."""
    gradients = torch.is_grad_enabled()
    captured = capture(module, args, kwargs, gradients=gradients, sparse=gradients, may_call=may_call)
    _, tensors, wanted = operands_of(captured, Invocation.of(flatten((args, kwargs))[0], named_tensors(module)))
    engine = NativeEngine(captured, options.settings(torch.device("cpu")))
    try:
        return engine.planned_bytes(Operands.of(captured, tensors, wanted, seed=0))
    finally:
        engine.close()
