"""Keeps the engines of one wrapped module, one for each capture, inside a single budget."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from lowtide.errors import BudgetError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.replay import ReplayEngine

from .native_engine import NativeEngine

T = TypeVar("T")

# For their graphs and plans, idle engines may together hold 1/32 of the budget, and at most 16 MiB.
_IDLE_SHARE, _IDLE_BYTES = 32, 16 * 2**20
# Those of a single call may hold a quarter, since they would otherwise be planned again in every call.
_SHARE_OF_A_CALL = 4


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
    return NativeEngine(captured, settings) if device.type == "cpu" else ReplayEngine(captured, settings, device)


@dataclass
class _Entry:
    captured: Captured  # held so that no other capture gets its id, which is the pool's key
    engine: Engine
    asked: tuple[Settings, torch.device, int]  # the last is the room that it was asked to leave
    reserved: int  # the bytes that are left to the idle engines while this one runs
    idle_bytes: int | None = None  # what the engine holds while idle; None while it has an arena


class EnginePool:
    """Only the running engine has an arena. The idle ones stay open as far as they fit the bytes that it reserves."""

    def __init__(self) -> None:
        self._entries: OrderedDict[int, _Entry] = OrderedDict()  # the most recently used last
        self._idle_bytes: dict[int, int] = {}  # what each capture's engine held when it was last idle
        self._bytes_of_a_call = 0

    def keep_together(self, captures: Iterable[Captured]) -> None:
        """Makes room from now on for the engines of these captures, which one call has used."""
        sizes = [self._idle_bytes.get(key, 0) for key in set(map(id, captures))]
        if len(sizes) > 1 and sum(sizes) > self._bytes_of_a_call:
            self._bytes_of_a_call = 2 * sum(sizes)  # with a margin, since every change opens the engines anew

    def _room(self, budget: int) -> int:
        if budget == 0:
            return max(_IDLE_BYTES, self._bytes_of_a_call)
        usual = min(budget // _IDLE_SHARE, _IDLE_BYTES)
        return max(usual, min(budget // _SHARE_OF_A_CALL, self._bytes_of_a_call), 0)

    def run(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        entry = self._activate(captured, settings, device, self._room(settings.budget))
        try:
            return work(entry.engine)
        except BudgetError:
            if not entry.reserved:
                raise
        # Keeping idle engines only saves time, so it must not raise the smallest budget. Try again without them.
        self._close(captured)
        return work(self._activate(captured, settings, device, 0).engine)

    def drop(self, captured: Captured) -> None:
        self._close(captured)
        self._idle_bytes.pop(id(captured), None)

    def _close(self, captured: Captured) -> None:
        if entry := self._entries.pop(id(captured), None):
            entry.engine.close()

    def _activate(self, captured: Captured, settings: Settings, device: torch.device, reserved: int) -> _Entry:
        entry, asked = self._entries.get(id(captured)), (settings, device, self._room(settings.budget))
        if entry and entry.asked != asked:
            self._close(captured)
            entry = None
        self._shrink_others(entry, entry.reserved if entry else reserved)
        if not entry:
            engine = open_engine(captured, replace(settings, reserved=reserved), device)
            entry = self._entries[id(captured)] = _Entry(captured, engine, asked, reserved)
        self._entries.move_to_end(id(captured))
        entry.idle_bytes = None
        return entry

    def _shrink_others(self, entry: _Entry | None, room: int) -> None:
        for other in reversed(list(self._entries.values())):
            if other is entry:
                continue
            if other.idle_bytes is None:
                other.idle_bytes = self._idle_bytes[id(other.captured)] = other.engine.free_arena()
            if other.idle_bytes <= room:
                room -= other.idle_bytes
            else:
                self._close(other.captured)
