"""The interface of an engine, which runs the forward and backward passes of one capture on one device."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from lowtide._native import lib, lt_session_options
from lowtide._options import session_options

from .capture.captured import Captured
from .capture.foreign_calls import Caller, History
from .operands import with_memory

Ready = Callable[[str, Tensor], None]  # takes a weight's name, and its complete gradient


def free_bytes(device: torch.device) -> int:
    """The device's free memory, with what PyTorch's allocator has cached. The host's stands in where it is unknown."""
    backend = getattr(torch, device.type, None)
    if backend is None or not hasattr(backend, "mem_get_info"):
        return lib.lt_available_bytes()
    return backend.mem_get_info(device)[0] + backend.memory_reserved(device) - backend.memory_allocated(device)


@dataclass(frozen=True)
class Settings:
    """What an engine is opened with. An engine is opened anew when any of these changes."""

    budget: int  # in bytes; 0 stands for what is free, and -1 for the smallest that works
    reserved: int = 0
    spill_dir: str | None = None
    threads: int = 1
    precision: str | None = None  # None keeps each layer's own type
    winograd: bool = True
    host_budget: int = 0  # these three are for a card
    tf32: bool = False
    reserved_on_host: int = 0

    def session_options(self) -> lt_session_options:
        options = session_options(None, self.spill_dir, self.threads, self.precision, self.winograd)
        options.budget_bytes, options.reserved_bytes = self.budget, self.reserved
        return options


@dataclass(frozen=True)
class Operands:
    """The tensors of one forward or backward pass. They may have any strides."""

    inputs: list[Tensor]  # in the order of the graph's inputs
    weights: dict[str, Tensor]
    wanted: list[bool]  # whether each input, and then each weight, is to get a gradient
    seed: int
    history: History = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        captured: Captured,
        operands: Sequence[Tensor],
        wanted: list[bool],
        seed: int,
        history: History | None = None,
    ) -> "Operands":
        """`operands` are the inputs and then the weights."""
        tensors = [with_memory(operand) for operand in operands]
        count = len(tensors) - len(captured.weights)
        weights = dict(zip(captured.weights, tensors[count:], strict=True))
        return cls(tensors[:count], weights, wanted, seed, {} if history is None else history)

    def caller(self, captured: Captured) -> Caller:
        """For the foreign calls of one execution."""
        return Caller(captured.calls, self.history, set(itertools.compress(captured.operand_names, self.wanted)))


class Engine(Protocol):
    def forward(self, call: Operands) -> tuple[list[Tensor], object]:
        """Updates the running statistics, and returns the graph's outputs and a token for `backward`."""

    def backward(
        self, call: Operands, token: object, output_gradients: Sequence[Tensor | None], ready: Ready | None = None
    ) -> list[Tensor | None]:
        """Returns a gradient for each entry of `call.wanted`. None stands for an unwanted one, or for zeros.

        Only the latest forward pass has its activations saved. The token of any other pass, even from a closed engine,
        makes the engine recompute that pass first. `ready` hears of the weights' gradients as they complete.
        """

    def peak_bytes(self) -> int:
        """The most that the engine holds for its latest pass, without the bytes that it reserves."""

    def host_bytes(self) -> int:
        """What it now holds of `host_budget`, without the libraries that all engines share."""

    def free_arena(self) -> int:
        """Frees the arena, and returns the bytes that are still held."""

    def close(self) -> None: ...
