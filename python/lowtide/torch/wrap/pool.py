"""Keeps the engines of one wrapped module, one for each capture, inside the module's budgets."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from lowtide.errors import BudgetError, ResourceError, UsageError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings, free_bytes
from lowtide.torch.replay import ReplayEngine

from .card_engine import CardEngine
from .native_engine import NativeEngine

T = TypeVar("T")
# A pair: what counts towards the budget, and what towards the host's budget beside a card.
Bytes: TypeAlias = NDArray[np.int64]


def _bytes(own: int = 0, on_host: int = 0) -> Bytes:
    return np.array([own, on_host], np.int64)


# For their graphs and plans, idle engines may together hold 1/32 of the budget, and at most 16 MiB. Beside a card each
# also holds the buffers for its copies, so they get more of the host.
_IDLE_SHARES, _IDLE_BYTES = np.array([32, 16]), _bytes(16 * 2**20, 160 * 2**20)
# Those that take turns, within a call or from one to the next, may hold a quarter. They would otherwise be planned
# again at every turn.
_SHARE_IN_TURN = 4
# The graphs of a call keep their arenas side by side if each can have this share of what it would take alone. That
# spares all but the last a second forward pass, which costs about as much time as a plan that is so much leaner.
_LEAST_SHARE = 0.75


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
    if device.type == "cpu":
        return NativeEngine(captured, settings)
    if device.type == "cuda" and not torch.version.hip:  # ROCm's devices are called cuda too
        try:
            return CardEngine(captured, settings, device)
        except (ResourceError, UsageError) as error:
            warnings.warn(f"{error}. PyTorch's operators replay the plan instead", RuntimeWarning, stacklevel=1)
    return ReplayEngine(captured, settings, device)


@dataclass
class _Record:
    """A capture's engine, and what is known of its sizes. They are zeros until then, and outlast the engine."""

    engine: Engine | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    asked: object = None  # all that the engine was to be opened with
    is_idle: bool = False  # true if it has given up its arena
    reserved: Bytes = field(default_factory=_bytes)  # what it leaves to the other engines while it runs
    idle: Bytes = field(default_factory=_bytes)  # what it holds without its arena
    peak: Bytes = field(default_factory=_bytes)  # the most that it holds with its arena
    beside: Bytes = field(default_factory=_bytes)  # if it keeps its arena, the room for its call's other arenas

    was_crowded_out: bool = False  # true if it was closed because the idle engines had no room for it

    def close(self) -> None:
        engine, self.engine = self.engine, None
        if engine:
            engine.close()


class EnginePool:
    """The running engine reserves a part of the budgets for the others, which stay open as far as they fit it.

    Most give up their arenas for that. The graphs of one training call keep them, and so their activations.
    """

    def __init__(self, budget: int, host_budget: int = 0) -> None:
        self._budgets = _bytes(budget, host_budget)
        # The most recently used are last. An open engine keeps its capture alive.
        self._records: WeakKeyDictionary[Captured, _Record] = WeakKeyDictionary()
        self._bytes_in_turn = _bytes()

    def keep_together(self, captures: Iterable[Captured], waiting: Iterable[Captured]) -> None:
        """Makes room from now on for the engines that one call has used. Some are `waiting` for a backward pass."""
        sizes = [record.idle for record in self._records_of(captures)]
        if len(sizes) > 1:
            self._make_room_for(sizes)
        sharing = [record for record in self._records_of(waiting) if record.peak.any()]
        if len(sharing) > 1 and not all(record.beside.any() for record in sharing):
            self._divide(sharing)

    def _make_room_for(self, sizes: list[Bytes]) -> None:
        """The room gets a margin, since every change opens the engines anew."""
        total = np.sum(sizes, axis=0)
        self._bytes_in_turn = np.where(total > self._bytes_in_turn, 2 * total, self._bytes_in_turn)

    def _records_of(self, captures: Iterable[Captured]) -> list[_Record]:
        return [self._records[captured] for captured in set(captures) if captured in self._records]

    def _divide(self, sharing: list[_Record]) -> None:
        """A capture keeps the part that it has been given once, since each change has it planned again."""
        budget, host_budget = self._budgets
        budgets = _bytes(budget or min(map(free_bytes, {record.device for record in sharing})), host_budget)
        total = np.sum([record.peak for record in sharing], axis=0)
        shares = np.where(total > 0, np.minimum((budgets - self._room()) / np.maximum(total, 1), 1), 1)
        for record in sharing if shares.min() >= _LEAST_SHARE else ():
            if not record.beside.any():
                record.beside = np.ceil(shares * (total - record.peak)).astype(np.int64)

    def _room(self) -> Bytes:
        usual = np.minimum(self._budgets // _IDLE_SHARES, _IDLE_BYTES)
        room = np.maximum(usual, np.minimum(self._budgets // _SHARE_IN_TURN, self._bytes_in_turn)).clip(0)
        if self._budgets[0] == 0:
            room[0] = max(_IDLE_BYTES[0], self._bytes_in_turn[0])
        return room

    def _held(self, engine: Engine, own: int) -> Bytes:
        """Without a budget for the host, each engine plans for what is free there, so that needs no account."""
        return _bytes(own, engine.host_bytes() if self._budgets[1] else 0)

    def run(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        record = self._records[captured] = self._records.pop(captured, _Record())
        if record.was_crowded_out or (record.is_idle and self._would_crowd_out(record)):
            record.was_crowded_out = False
            self._make_room_for([each.idle for each in self._records.values()])
        room = self._room() + record.beside
        if record.asked != (asked := (settings, device, room.tolist())):
            record.close()
        record.asked, record.device = asked, device
        try:
            return self._work(captured, record, settings, record.reserved if record.engine else room, work)
        except BudgetError:
            if not record.reserved.any():
                raise
        # Keeping idle engines only saves time, so it must not raise the smallest budget. Try again without them.
        record.close()
        return self._work(captured, record, settings, _bytes(), work)

    def _would_crowd_out(self, returning: _Record) -> bool:
        """An engine that returns takes turns with the others. Making room at once spares a round of planning."""
        others = [each for each in self._records.values() if each is not returning and each.engine]
        sizes = [self._rest(each) for each in others if not each.beside.any()]
        return bool((np.sum(sizes, axis=0) > self._room()).any())

    def _rest(self, record: _Record) -> Bytes:
        """Has the engine give up its arena, and returns what it still holds."""
        if record.engine and not record.is_idle:
            record.idle, record.is_idle = self._held(record.engine, record.engine.free_arena()), True
        return record.idle

    def _work(
        self, captured: Captured, record: _Record, settings: Settings, reserved: Bytes, work: Callable[[Engine], T]
    ) -> T:
        self._shrink_others(record, reserved)
        record.reserved, record.is_idle, record.peak = reserved, False, _bytes()  # a failure may leave a larger arena
        if not record.engine:
            settings = replace(settings, reserved=int(reserved[0]), reserved_on_host=int(reserved[1]))
            record.engine = open_engine(captured, settings, record.device)
        result = work(engine := record.engine)
        record.peak = self._held(engine, engine.peak_bytes())
        return result

    def drop(self, captured: Captured) -> None:
        self._records.pop(captured, _Record()).close()

    def _shrink_others(self, running: _Record, room: Bytes) -> None:
        for other in reversed(list(self._records.values())):
            if other is running or not other.engine:
                continue
            if not other.is_idle and other.beside.any() and other.peak.any() and (other.peak <= room).all():
                room = room - other.peak
                continue
            if (self._rest(other) <= room).all():
                room = room - other.idle
            else:
                other.was_crowded_out = True
                other.close()
