"""Keeps the engines of one wrapped module, one for each capture, inside a single budget."""

import math
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import torch

from lowtide._native import lib
from lowtide.errors import BudgetError, ResourceError, UsageError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.replay import ReplayEngine

from .card_engine import CardEngine
from .native_engine import NativeEngine

T = TypeVar("T")

# For their graphs and plans, idle engines may together hold 1/32 of the budget, and at most 16 MiB.
_IDLE_SHARE, _IDLE_BYTES = 32, 16 * 2**20
# Those of a single call may hold a quarter, since they would otherwise be planned again in every call.
_SHARE_OF_A_CALL = 4
# The graphs of a call keep their arenas side by side if each can have this share of what it would take alone. That
# spares all but the last a second forward pass, which costs about as much time as a plan that is so much leaner.
_LEAST_SHARE = 0.75


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
    if device.type == "cpu":
        return NativeEngine(captured, settings)
    # A card cannot call back into PyTorch, and ROCm's devices are called cuda too.
    if device.type == "cuda" and not captured.calls and not torch.version.hip:
        try:
            return CardEngine(captured, settings, device)
        except (ResourceError, UsageError) as error:
            warnings.warn(f"{error}. PyTorch's operators replay the plan instead", RuntimeWarning, stacklevel=1)
    return ReplayEngine(captured, settings, device)


@dataclass
class _Entry:
    captured: Captured  # held so that no other capture gets its id, which is the pool's key
    engine: Engine
    asked: tuple[Settings, torch.device, int]  # the last is the room that it was asked to leave
    reserved: int  # the bytes that are left to the idle engines while this one runs
    idle_bytes: int | None = None  # what the engine holds while idle; None while it has an arena
    peak: int | None = None  # the most that it holds with its arena, if that is known


class EnginePool:
    """The running engine reserves a part of the budget for the others, which stay open as far as they fit it.

    Most give up their arenas for that. The graphs of one training call keep them, and so their activations.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[int, _Entry] = OrderedDict()  # the most recently used last
        self._idle_bytes: dict[int, int] = {}  # what each capture's engine held when it was last idle
        self._bytes_of_a_call = 0
        self._peaks: dict[int, int] = {}  # what each capture's engine has last planned for
        self._beside: dict[int, int] = {}  # for a capture that keeps its arena, the bytes for its call's other arenas

    def keep_together(self, captures: Iterable[Captured], waiting: Iterable[Captured], budget: int) -> None:
        """Makes room from now on for the engines that one call has used. Some are `waiting` for a backward pass."""
        sizes = [self._idle_bytes.get(key, 0) for key in set(map(id, captures))]
        if len(sizes) > 1 and sum(sizes) > self._bytes_of_a_call:
            self._bytes_of_a_call = 2 * sum(sizes)  # with a margin, since every change opens the engines anew
        peaks = {key: self._peaks[key] for key in map(id, waiting) if key in self._peaks}
        if len(peaks) > 1 and not peaks.keys() <= self._beside.keys():
            self._divide(peaks, (budget or lib.lt_available_bytes()) - self._room(budget))

    def _divide(self, peaks: dict[int, int], budget: int) -> None:
        """A capture keeps the part that it has been given once, since each change has it planned again."""
        total = sum(peaks.values())
        if (share := min(budget / total, 1)) >= _LEAST_SHARE:
            for key, peak in peaks.items():
                self._beside.setdefault(key, math.ceil(share * (total - peak)))

    def _reserve(self, captured: Captured, budget: int) -> int:
        return self._room(budget) + self._beside.get(id(captured), 0)

    def _room(self, budget: int) -> int:
        if budget == 0:
            return max(_IDLE_BYTES, self._bytes_of_a_call)
        usual = min(budget // _IDLE_SHARE, _IDLE_BYTES)
        return max(usual, min(budget // _SHARE_OF_A_CALL, self._bytes_of_a_call), 0)

    def run(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        entry = self._activate(captured, settings, device, self._reserve(captured, settings.budget))
        try:
            return self._work(entry, work)
        except BudgetError:
            if not entry.reserved:
                raise
        # Keeping idle engines only saves time, so it must not raise the smallest budget. Try again without them.
        self._close(captured)
        return self._work(self._activate(captured, settings, device, 0), work)

    def _work(self, entry: _Entry, work: Callable[[Engine], T]) -> T:
        entry.peak = None  # a failure may leave a larger arena behind
        result = work(entry.engine)
        entry.peak = self._peaks[id(entry.captured)] = entry.engine.peak_bytes()
        return result

    def drop(self, captured: Captured) -> None:
        self._close(captured)
        for table in (self._idle_bytes, self._peaks, self._beside):
            table.pop(id(captured), None)

    def _close(self, captured: Captured) -> None:
        if entry := self._entries.pop(id(captured), None):
            entry.engine.close()

    def _activate(self, captured: Captured, settings: Settings, device: torch.device, reserved: int) -> _Entry:
        entry, asked = self._entries.get(id(captured)), (settings, device, self._reserve(captured, settings.budget))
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
            if other.idle_bytes is None and id(other.captured) in self._beside and (other.peak or math.inf) <= room:
                room -= cast(int, other.peak)
                continue
            if other.idle_bytes is None:
                other.idle_bytes = self._idle_bytes[id(other.captured)] = other.engine.free_arena()
            if other.idle_bytes <= room:
                room -= other.idle_bytes
            else:
                self._close(other.captured)
