"""The interface of an engine, which runs the forward and backward passes of one capture on one device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from lowtide._native import lt_session_options
from lowtide._options import session_options

from .capture.captured import Captured
from .operands import with_memory


@dataclass(frozen=True)
class Settings:
    budget: int  # as the library takes it: 0 for what is free, -1 for the smallest
    reserved: int = 0
    spill_dir: str | None = None
    threads: int = 1
    precision: str | None = None  # None for each layer's own type
    winograd: bool = True

    def session_options(self) -> lt_session_options:
        options = session_options(None, self.spill_dir, self.threads, self.precision, self.winograd)
        options.budget_bytes, options.reserved_bytes = self.budget, self.reserved
        return options


@dataclass(frozen=True)
class Call:
    """The tensors of one pass, with any strides."""

    inputs: list[Tensor]  # the graph's, in order
    weights: dict[str, Tensor]
    wanted: list[bool]  # whether each input, and then each weight, is to get a gradient
    seed: int

    @classmethod
    def of(cls, captured: Captured, operands: Sequence[Tensor], wanted: list[bool], seed: int) -> "Call":
        """`operands` are the inputs and then the weights."""
        tensors = [with_memory(operand) for operand in operands]
        count = len(tensors) - len(captured.weights)
        return cls(tensors[:count], dict(zip(captured.weights, tensors[count:], strict=True)), wanted, seed)


class Engine(Protocol):
    def forward(self, call: Call) -> tuple[list[Tensor], object]:
        """Moves the running statistics, and returns the graph's outputs and a token for `backward`."""

    def backward(self, call: Call, token: object, output_gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        """One gradient for each of `call.wanted`, None where it is unwanted. None may also stand for zeros.

        Only the latest forward pass has its activations saved. Any other, even a closed engine's, is repeated first.
        """

    def rest(self) -> int:
        """Frees the arena, and returns the bytes that are still held."""

    def close(self) -> None: ...
