"""Runs a captured module on the CPU, through the library's trainer, with PyTorch's memory bound in place."""

import ctypes
import functools
import itertools
import os
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor

from lowtide import _native
from lowtide._callbacks import Callbacks
from lowtide._native import lib, lt_region_callback, lt_shape, lt_ticket
from lowtide.errors import BudgetError, DataError, UsageError
from lowtide.plan import Plan
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.foreign_calls import Caller
from lowtide.torch.capture.model_source import without_model_name
from lowtide.torch.engine import Operands, Ready, Settings

_NOTHING = ctypes.c_double()  # the address for an empty tensor, since NULL would unbind it

ElementsAt = Callable[[int, int, torch.dtype], Tensor]  # a vector of that many elements on the library's memory


def _close(trainer: ctypes.c_void_p, process: int, _callbacks: object) -> None:
    if os.getpid() == process:  # a forked child lacks the threads that closing would wait for
        lib.lt_trainer_close(trainer)


class Relay:
    """A callback that the library keeps for good. It passes calls on to the run that is under way."""

    def __init__(self, otherwise: object) -> None:
        self._otherwise = otherwise
        self._present: Callable[..., Any] | None = None

    def __call__(self, *arguments: object) -> Any:
        return self._present(*arguments) if self._present else self._otherwise

    @contextmanager
    def to(self, present: Callable[..., Any]) -> Iterator[None]:
        self._present = present
        try:
            yield
        finally:
            self._present = None


class Trainer:
    """An lt_trainer on a captured module. It has no weights until they are bound."""

    def __init__(self, captured: Captured, options: _native.lt_session_options) -> None:
        self.handle, self.session = ctypes.c_void_p(), None
        self.answer = answer = Relay(otherwise=1)  # for foreign calls
        self._source = captured.model_source(answer)  # the trainer reads from it until it is closed
        self.call(lib.lt_trainer_open_from, self._source, options, None, self.handle)
        self.close = weakref.finalize(self, _close, self.handle, os.getpid(), options)  # closing may call back
        self.close.atexit = False  # a daemon thread may still be running the trainer at exit
        self.session = lib.lt_trainer_session(self.handle)
        infos = (
            lib.lt_trainer_weight(self.handle, i).contents for i in range(lib.lt_trainer_weight_count(self.handle))
        )
        self.weights = {_native.text(info.name): (index, info) for index, info in enumerate(infos)}
        # The library leaves out a tensor that it needs as a constant, and the model has no values for it.
        if odd := captured.weights.keys() ^ self.weights.keys():
            raise DataError(f"'{min(odd)}' cannot be a parameter or buffer: it sets a size or an option of a layer")

    def call(self, function: Any, *arguments: object) -> None:
        with without_model_name():
            _native.call(function, *arguments, session=self.session)


def _gradient_type(of: torch.dtype) -> torch.dtype:
    """The type in which the library takes or gives the gradient of such a tensor."""
    return torch.float64 if of == torch.float64 else torch.float32


def _dense_floats(tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """The tensor as a contiguous one of that type. It is only copied if the library cannot use it in place."""
    return tensor.to(dtype).contiguous().resolve_neg()


def _description(tensor: Tensor) -> tuple[int, lt_shape]:
    return _native.DTYPES.index(str(tensor.dtype).removeprefix("torch.")), lt_shape.of(tensor.shape)


def _is_read_in_place(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_neg()


def _part(
    elements_at: ElementsAt, tensor: Tensor, region: Any, address: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """A view of the region in the tensor, and a tensor on the library's dense memory for that region."""
    box = region.contents
    part = tensor[tuple(slice(box.lo[axis], box.hi[axis]) for axis in range(box.rank))]
    return part, elements_at(address, part.numel(), dtype).view(part.shape) if part.numel() else part


def _read_region(elements_at: ElementsAt, tensor: Tensor, region: Any, address: int) -> int:
    part, dense = _part(elements_at, tensor, region, address, tensor.dtype)
    dense.copy_(part)
    return 0


def _write_region(elements_at: ElementsAt, tensor: Tensor, region: Any, address: int) -> int:
    part, dense = _part(elements_at, tensor, region, address, torch.float32)
    part.copy_(dense)
    return 0


class NativeEngine:
    _device = torch.device("cpu")

    def __init__(self, captured: Captured, settings: Settings) -> None:
        self._captured, self._reserved = captured, settings.reserved
        self._trainer = Trainer(captured, self.options_for(settings))
        self._refusal: BudgetError | None = None  # of a backward pass without the unused outputs
        self._latest: object = None  # the token of the latest forward pass
        self._bind_output_gradients([None] * len(captured.outputs))  # tells the first plan the gradients' types

    def forward(self, call: Operands) -> tuple[list[Tensor], object]:
        trainer = self._trainer
        outputs = [torch.empty(port.shape, dtype=port.dtype, device=self._device) for port in self._captured.outputs]
        trainer.call(lib.lt_trainer_seed_next, trainer.handle, call.seed)
        ticket = lt_ticket() if any(call.wanted) else None
        with self._bound("forward", call, outputs) as (run_options, weights):
            self.run(lib.lt_trainer_forward, trainer.handle, run_options, ticket)
        for name in self._captured.updated_statistics:
            if weights[name] is not call.weights[name]:
                call.weights[name].copy_(weights[name])
        self._latest = ticket
        return outputs, ticket

    def backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None = None
    ) -> list[Tensor | None]:
        """A plan that leaves out the unused outputs may not fit a budget that the forward pass has accepted.

        Those outputs then get gradients of zeros. That is the same, unless a zero meets an infinite derivative.
        """
        ports = zip(output_gradients, self._captured.outputs, strict=True)
        unused = [gradient is None and port.dtype.is_floating_point for gradient, port in ports]
        if not any(unused):
            return self._backward(call, token, output_gradients, ready)
        if not self._refusal:
            try:
                return self._backward(call, token, output_gradients, ready)
            except BudgetError as error:
                self._refusal = BudgetError(str(error), error.min_bytes)
        zeros = (
            torch.zeros(port.shape, device=self._device) for port in itertools.compress(self._captured.outputs, unused)
        )
        filled = [next(zeros) if lacks else gradient for gradient, lacks in zip(output_gradients, unused, strict=True)]
        gradients = self._backward(call, token, filled, None)
        if not all(gradient.sum().isfinite() for gradient in gradients if gradient is not None):
            raise self._refusal
        return gradients

    def _backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None
    ) -> list[Tensor | None]:
        trainer = self._trainer
        grad_outputs = [
            None if gradient is None else _dense_floats(gradient, _gradient_type(port.dtype))
            for gradient, port in zip(output_gradients, self._captured.outputs, strict=True)
        ]
        gradients = [
            torch.zeros(tensor.shape, dtype=_gradient_type(tensor.dtype), device=self._device) if wanted else None
            for tensor, wanted in zip((*call.inputs, *call.weights.values()), call.wanted, strict=True)
        ]
        of_inputs, of_weights = gradients[: len(call.inputs)], gradients[len(call.inputs) :]
        ticket = token if token is self._latest else lt_ticket(_native.PASS_ELSEWHERE, call.seed)
        named = {
            trainer.weights[name][0]: (name, g)
            for name, g in zip(call.weights, of_weights, strict=True)
            if g is not None
        }

        def deliver(weight: int) -> bool:
            cast(Ready, ready)(*named[weight])
            return True

        with self._bound("backward", call, [], deliver if ready else None) as (run_options, _):
            self._bind_output_gradients(grad_outputs)
            for name, gradient in zip(call.weights, of_weights, strict=True):
                index = trainer.weights[name][0]
                trainer.call(lib.lt_bind_weight_gradient, trainer.handle, index, *self._floats(gradient))
            for index, gradient in enumerate(of_inputs):
                self._bind_input_gradient(index, call.inputs[index], self._floats(gradient)[0])
            self.run(lib.lt_trainer_backward, trainer.handle, ticket, run_options)
        return gradients

    def planned_bytes(self, call: Operands) -> int:
        """The bytes that the plan for such a call takes. Only the shapes and types of the call's tensors are read."""
        self._plan(call, None)
        return self._summary().planned_bytes

    def plan(self, call: Operands) -> Plan:
        """The report of that plan."""
        report = ctypes.c_void_p()
        try:
            self._plan(call, report)
            return Plan(report)
        finally:
            lib.lt_report_free(report)

    def _plan(self, call: Operands, report: ctypes.c_void_p | None) -> None:
        trainer, nowhere = self._trainer, ctypes.addressof(_NOTHING)
        never_called = lt_region_callback(lambda *_: 1)
        self._bind_inputs(call, lambda _: nowhere, lambda _: never_called)
        self._bind_weights(call, dict.fromkeys(call.weights, nowhere))
        trainer.call(lib.lt_trainer_plan, trainer.handle, report)

    def peak_bytes(self) -> int:
        return self._summary().planned_bytes - self._reserved

    def host_bytes(self) -> int:
        return 0

    def free_arena(self) -> int:
        return lib.lt_session_rest(self._trainer.session)

    def close(self) -> None:
        self._trainer.close()

    def _summary(self) -> _native.lt_summary:
        return lib.lt_session_summary(self._trainer.session).contents

    # ---- What a card does in another way ----

    def options_for(self, settings: Settings) -> _native.lt_session_options:
        return settings.session_options()

    def address_of(self, tensor: Tensor) -> int:
        return tensor.data_ptr()

    def elements_at(self, address: int, count: int, dtype: torch.dtype) -> Tensor:
        return torch.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype=dtype)

    def answering(self, callbacks: Callbacks) -> AbstractContextManager[None]:
        """Surrounds a pass, from its first binding to its end."""
        return nullcontext()

    def run(self, function: Callable[..., Any], *arguments: object) -> None:
        self._trainer.call(function, *arguments)

    # ---- Foreign calls ----

    def _tensor_on(self, array: _native.lt_array) -> Tensor:
        dtype, shape = getattr(torch, _native.DTYPES[array.dtype]), array.shape.as_tuple()
        if not array.data:
            return torch.empty(shape, dtype=dtype, device=self._device)
        strides = [stride // dtype.itemsize for stride in array.strides[: len(shape)]]
        span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        return self.elements_at(array.data, span, dtype).as_strided(shape, strides)

    def _call_foreign(self, caller: Caller, number: int, operands: Any, count: int, result: Any) -> int:
        try:
            self._tensor_on(result.contents).copy_(caller(number, list(map(self._tensor_on, operands[:count]))))
        except BaseException as error:
            # The frames' tensors lie in the arena, which may go before the error does.
            traceback.clear_frames(error.__traceback__)
            raise
        return 0

    # ---- Bindings ----

    def _floats(self, tensor: Tensor | None) -> tuple[int | None, int]:
        return (None, 0) if tensor is None else (self.address_of(tensor) or ctypes.addressof(_NOTHING), tensor.numel())

    def _bind_inputs(
        self, call: Operands, address: Callable[[Tensor], int], reader: Callable[[Tensor], object]
    ) -> None:
        for index, tensor in enumerate(call.inputs):
            described = (self._trainer.session, index, *_description(tensor))
            if _is_read_in_place(tensor):
                self._trainer.call(lib.lt_bind_input_memory, *described, address(tensor))
            else:
                self._trainer.call(lib.lt_bind_input_callback, *described, reader(tensor), None)

    def _bind_output_gradients(self, gradients: Sequence[Tensor | None]) -> None:
        for index, (gradient, port) in enumerate(zip(gradients, self._captured.outputs, strict=True)):
            bind = lib.lt_bind_output_gradient_f64 if port.dtype == torch.float64 else lib.lt_bind_output_gradient
            self._trainer.call(bind, self._trainer.handle, index, *self._floats(gradient))

    def _bind_input_gradient(self, index: int, of: Tensor, address: int | None) -> None:
        bind = lib.lt_bind_input_gradient_f64 if of.dtype == torch.float64 else lib.lt_bind_input_gradient
        self._trainer.call(bind, self._trainer.handle, index, address, of.numel())

    def _bind_weights(self, call: Operands, addresses: Mapping[str, int | None]) -> None:
        """Binds the weights, and says which gradients to plan for. Only a backward pass binds the gradients' memory."""
        trainer = self._trainer
        for index, tensor in enumerate(call.inputs):
            place = ctypes.addressof(_NOTHING) if call.wanted[index] else None
            self._bind_input_gradient(index, tensor, place)
        for (name, tensor), wanted in zip(call.weights.items(), call.wanted[len(call.inputs) :], strict=True):
            index, info = trainer.weights[name]
            if wanted and info.statistic:
                raise UsageError(f"'{name}' is a running statistic, and cannot get a gradient: freeze it")
            trainer.call(lib.lt_bind_weight_memory, trainer.handle, index, addresses[name], tensor.numel())
            frozen = not wanted and name not in self._captured.updated_statistics
            trainer.call(lib.lt_trainer_freeze, trainer.handle, index, frozen)

    @contextmanager
    def _bound(
        self, direction: str, call: Operands, outputs: list[Tensor], ready: Callable[[int], bool] | None = None
    ) -> Iterator[tuple[_native.lt_run_options, dict[str, Tensor]]]:
        """Binds the call's tensors for the length of the block. Yields the run's options, and the weights as bound.

        An input or output that cannot be used in place is streamed by regions, as a copy would lie outside the budget.
        """
        trainer, session = self._trainer, self._trainer.session
        weights = {name: _dense_floats(tensor) for name, tensor in call.weights.items()}
        with (
            Callbacks() as callbacks,
            self.answering(callbacks),
            trainer.answer.to(callbacks.guard(functools.partial(self._call_foreign, call.caller(self._captured)), 1)),
        ):
            alive = []

            def by_region(move: Callable[..., int], tensor: Tensor) -> object:
                alive.append(lt_region_callback(callbacks.guard(functools.partial(move, self.elements_at, tensor), 1)))
                return alive[-1]

            self._bind_weights(call, {name: self._floats(tensor)[0] for name, tensor in weights.items()})
            self._bind_inputs(call, self.address_of, functools.partial(by_region, _read_region))
            for index, tensor in enumerate(outputs):
                if tensor.dtype == torch.bfloat16:  # the library puts it out as float32
                    trainer.call(lib.lt_bind_output_callback, session, index, by_region(_write_region, tensor), None)
                else:
                    trainer.call(lib.lt_bind_output_memory, session, index, self.address_of(tensor), tensor.nbytes)
            run_options = callbacks.run_options(label=f"lowtide, {direction}")
            if ready:
                run_options.gradient_ready = _native.lt_gradient_callback(callbacks.guard(ready, failed=False))
            yield run_options, weights
