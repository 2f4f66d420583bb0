"""Runs a captured module on an NVIDIA card, through the library's trainer, with the card's tensors bound in place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lowtide._native import Precision, lt_session_options
from lowtide.errors import ResourceError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Operands, Ready, Settings

from .native_engine import NativeEngine

_IDLE_BYTES = 2 * 2**20  # what a session holds on the card without its arena
_NO_ROOM_FOR_ARENA = "MiB more are needed"  # how the library says that the card is full, before it has done any work


def _with_dense_inputs(call: Operands) -> Operands:
    """The card cannot call back for the regions of a strided tensor, as the CPU does."""
    return replace(call, inputs=[tensor.contiguous().resolve_neg() for tensor in call.inputs])


class CardEngine(NativeEngine):
    def __init__(self, captured: Captured, settings: Settings, device: torch.device) -> None:
        self._device = device
        super().__init__(captured, settings)

    def forward(self, call: Operands) -> tuple[list[Tensor], object]:
        outputs, token = super().forward(_with_dense_inputs(call))
        return [output.to(port.dtype) for output, port in zip(outputs, self._captured.outputs, strict=True)], token

    def backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None = None
    ) -> list[Tensor | None]:
        return super().backward(_with_dense_inputs(call), token, output_gradients, ready)

    def free_arena(self) -> int:
        super().free_arena()
        return _IDLE_BYTES

    def _options(self, settings: Settings) -> lt_session_options:
        """The other engines' share is of the card's budget, whereas `reserved_bytes` would be of the host's."""
        options = settings.session_options()
        options.device, options.device_memory = f"cuda:{self._device.index or 0}".encode(), True
        options.host_budget_bytes, options.reserved_bytes, self._reserved = settings.host_budget, 0, 0
        if settings.budget > 0:
            options.budget_bytes = max(settings.budget - settings.reserved, 1)
        if settings.tf32 and options.precision == Precision.FP32:
            options.precision = Precision.TF32
        return options

    def new_output(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """The library puts bfloat16 out as float32."""
        return super().new_output(shape, torch.float32 if dtype == torch.bfloat16 else dtype)

    def run(self, function: Any, *arguments: object) -> None:
        """The library has streams of its own, and returns only when they have finished."""
        torch.cuda.current_stream(self._device).synchronize()
        try:
            super().run(function, *arguments)
        except ResourceError as error:
            if _NO_ROOM_FOR_ARENA not in str(error):
                raise
            torch.cuda.empty_cache()  # PyTorch keeps the blocks of its dead tensors
            super().run(function, *arguments)
