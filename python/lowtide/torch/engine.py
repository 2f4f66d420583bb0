"""What runs a captured module, and how several engines share one budget."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from .. import _native
from ..errors import BudgetError
from .capture import Captured
from .operands import with_memory

T = TypeVar("T")

# The engines that wait may hold this share of the budget, up to this much, in structure and plans.
_IDLE_SHARE, _IDLE_BYTES = 32, 16 * 2**20


@dataclass(frozen=True)
class Settings:
    budget: int  # as the library takes it: 0 for what is free, -1 for the smallest
    reserved: int = 0
    spill_dir: str | None = None
    threads: int = 1
    precision: str | None = None  # None for each layer's own type
    winograd: bool = True

    def session_options(self) -> _native.lt_session_options:
        options = _native.session_options(None, self.spill_dir, self.threads, self.precision, self.winograd)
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


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
    from .native_engine import NativeEngine
    from .replay import ReplayEngine

    return NativeEngine(captured, settings) if device.type == "cpu" else ReplayEngine(captured, settings, device)


@dataclass
class _Seat:
    captured: Captured  # keeps its id taken
    engine: Engine
    asked: tuple[Settings, torch.device]
    reserved: int  # for the other engines, while this one runs
    idle_bytes: int | None = None  # None while it has an arena


class Engines:
    """The engines of one wrapped module. One has an arena, and the others fit into what its budget reserves."""

    def __init__(self) -> None:
        self._seats: OrderedDict[int, _Seat] = OrderedDict()  # the most recently used last

    def run(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        share = _IDLE_BYTES if settings.budget == 0 else max(settings.budget, 0) // _IDLE_SHARE
        seat = self._take_seat(captured, settings, device, min(share, _IDLE_BYTES))
        try:
            return work(seat.engine)
        except BudgetError:
            if not seat.reserved:
                raise
        # Keeping the others only saves time, so it must not raise the smallest budget.
        self.drop(captured)
        return work(self._take_seat(captured, settings, device, 0).engine)

    def drop(self, captured: Captured) -> None:
        if seat := self._seats.pop(id(captured), None):
            seat.engine.close()

    def _take_seat(self, captured: Captured, settings: Settings, device: torch.device, reserved: int) -> _Seat:
        seat = self._seats.get(id(captured))
        if seat and seat.asked != (settings, device):
            self.drop(captured)
            seat = None
        self._shrink_others(seat, seat.reserved if seat else reserved)
        if not seat:
            engine = open_engine(captured, replace(settings, reserved=reserved), device)
            seat = self._seats[id(captured)] = _Seat(captured, engine, (settings, device), reserved)
        self._seats.move_to_end(id(captured))
        seat.idle_bytes = None
        return seat

    def _shrink_others(self, seat: _Seat | None, room: int) -> None:
        for other in reversed(list(self._seats.values())):
            if other is seat:
                continue
            if other.idle_bytes is None:
                other.idle_bytes = other.engine.rest()
            if other.idle_bytes <= room:
                room -= other.idle_bytes
            else:
                self.drop(other.captured)
