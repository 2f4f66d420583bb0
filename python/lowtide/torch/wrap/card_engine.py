"""Runs a captured module on an NVIDIA card, through the library's trainer, with the card's tensors bound in place.

The library queues its kernels on PyTorch's current stream, and takes its memory from PyTorch's allocator. Its work has
ended whenever it returns, so no tensor needs `record_stream`, even if the next pass runs on another stream.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from lowtide import _native
from lowtide._callbacks import Callbacks
from lowtide._native import Precision, lib
from lowtide.errors import UsageError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Settings, free_bytes

from .native_engine import NativeEngine, Relay

# Without a budget, the rest of the free memory is for outputs, gradients, the loss, the optimiser and libraries' code.
_SHARE_OF_FREE_MEMORY = 0.75


class CardMemory:
    """The storages whose addresses the library has: its own blocks, and the tensors of the present pass."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._blocks: dict[int, UntypedStorage] = {}
        self._lent: list[UntypedStorage] = []

    def allocate(self, size: int) -> int:
        block = self.new_block(size)
        self._blocks[block.data_ptr()] = block
        return block.data_ptr()

    def new_block(self, size: int) -> UntypedStorage:
        return torch.empty(size, dtype=torch.uint8, device=self._device).untyped_storage()

    def free(self, address: int) -> None:
        del self._blocks[address]

    def held_bytes(self) -> int:
        return sum(block.nbytes() for block in self._blocks.values())

    def lend(self, tensor: Tensor) -> None:
        self._lent.append(tensor.untyped_storage())

    def take_back(self) -> None:
        self._lent.clear()

    def elements_at(self, address: int, count: int, dtype: torch.dtype) -> Tensor:
        for storage in (*self._blocks.values(), *self._lent):
            if 0 <= (offset := address - storage.data_ptr()) <= storage.nbytes() - count * dtype.itemsize:
                return torch.empty(0, dtype=dtype, device=self._device).set_(storage, offset // dtype.itemsize, [count])
        raise AssertionError("the library has named memory that is neither its own nor bound")


def _current_stream(device: torch.device) -> int:
    with torch.cuda.device(device):
        if torch.cuda.is_current_stream_capturing():
            raise UsageError("a wrapped module waits for its stream, so it cannot be part of a CUDA graph")
    return torch.cuda.current_stream(device).cuda_stream or _native.DEFAULT_CUDA_STREAM


class CardEngine(NativeEngine):
    def __init__(self, captured: Captured, settings: Settings, device: torch.device) -> None:
        self._device, self._memory, self._allocate = device, CardMemory(device), Relay(otherwise=None)
        self._reserved_on_host, self._host_bytes = settings.reserved_on_host, 0
        with Callbacks() as callbacks, self.answering(callbacks):
            super().__init__(captured, settings)

    def peak_bytes(self) -> int:
        return self._summary().planned_bytes

    def host_bytes(self) -> int:
        return self._host_bytes - self._summary().shared_host_bytes

    def free_arena(self) -> int:
        self._host_bytes = super().free_arena()
        return self._memory.held_bytes()

    def options_for(self, settings: Settings) -> _native.lt_session_options:
        """With a card, the library's `reserved_bytes` are the host's. The card's are taken out of its budget."""
        options, memory = settings.session_options(), self._memory
        options.device, options.cuda_stream = f"cuda:{self._device.index or 0}".encode(), _current_stream(self._device)
        options.device_memory = options.device_callbacks = True
        options.device_allocate = _native.lt_device_allocate_callback(self._allocate)
        options.device_free = _native.lt_device_free_callback(lambda _, address: memory.free(address))
        options.host_budget_bytes, options.reserved_bytes = settings.host_budget, settings.reserved_on_host
        if settings.budget >= 0:
            budget = settings.budget or int(_SHARE_OF_FREE_MEMORY * free_bytes(self._device))
            options.budget_bytes = max(budget - settings.reserved, 1)
        if settings.tf32 and options.precision == Precision.FP32:
            options.precision = Precision.TF32
        return options

    def address_of(self, tensor: Tensor) -> int:
        self._memory.lend(tensor)
        return super().address_of(tensor)

    def elements_at(self, address: int, count: int, dtype: torch.dtype) -> Tensor:
        return self._memory.elements_at(address, count, dtype)

    @contextmanager
    def answering(self, callbacks: Callbacks) -> Iterator[None]:
        """A custom operator may launch its kernels on the current card, whichever its operands lie on."""
        try:
            with torch.cuda.device(self._device), self._allocate.to(callbacks.guard(self._memory.allocate, None)):
                yield
        finally:
            self._memory.take_back()

    def run(self, function: Callable[..., Any], *arguments: object) -> None:
        self._trainer.call(lib.lt_session_set_cuda_stream, self._trainer.session, _current_stream(self._device))
        super().run(function, *arguments)
        self._host_bytes = self._summary().host_bytes - self._reserved_on_host
