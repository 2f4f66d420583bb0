"""Keeps the engines of one wrapped module, one for each capture, inside a single budget."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from lowtide.errors import BudgetError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.replay import ReplayEngine

from .native_engine import NativeEngine

T = TypeVar("T")

# The engines that wait may hold this share of the budget, up to this much, in structure and plans.
_IDLE_SHARE, _IDLE_BYTES = 32, 16 * 2**20


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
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
