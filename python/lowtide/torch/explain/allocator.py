"""Estimates what comes on top of the live tensors and the workspace: the memory that the allocator keeps."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict

import numpy as np

from .trace import Kind, Trace

MIB = 1 << 20

# Glibc maps a block of 32 MiB or more on its own, and gives it back when it is freed. Smaller blocks share a heap,
# which keeps its largest size and has holes. The share of holes and the size of the kernels' code are fitted to real
# runs (bench/explain.py).
_LARGEST_HEAP_BLOCK = 32 * MIB
_HEAP_HOLES = 0.3
_KERNEL_CODE = 40 * MIB


def estimate_cache(trace: Trace) -> int:
    """The free memory that the allocator holds, on top of the tensors and the workspace."""
    held = _reserved_by_cuda(trace) if trace.device == "cuda" else _resident(trace)
    return max(held - trace.needed_bytes, 0)


def _resident(trace: Trace) -> int:
    workspace = trace.workspaces
    heap = trace.live(b for b in trace.blocks if b.nbytes < _LARGEST_HEAP_BLOCK and b.born and b.kind != Kind.WRAPPED)
    mapped = trace.totals - heap
    on_heap = workspace < _LARGEST_HEAP_BLOCK
    heap = np.maximum.accumulate(heap + workspace * on_heap)
    return int((mapped + workspace * ~on_heap + heap * (1 + _HEAP_HOLES)).max()) + _KERNEL_CODE


class _Pool:
    """One pool of CUDA's caching allocator: best fit in segments that are split and merged, but never given back."""

    def __init__(self, least_remainder: int) -> None:
        self.reserved = 0
        self._least_remainder = least_remainder
        self._next_address = 0
        self._free: list[tuple[int, int]] = []  # the size and address of each free range, sorted
        self._starting: dict[int, int] = {}  # the sizes of free ranges, by where they start
        self._ending: dict[int, int] = {}

    def take(self, size: int, segment: int) -> tuple[int, int]:
        index = bisect_left(self._free, (size, 0))
        if index < len(self._free):
            room, address = self._free[index]
            self._remove(address, room)
        else:
            room, address = segment, self._next_address
            self.reserved += segment
            self._next_address += segment + 1  # the gap keeps segments from merging
        if room - size < self._least_remainder:
            return address, room
        self._add(address + size, room - size)
        return address, size

    def give(self, address: int, size: int) -> None:
        if before := self._ending.get(address):
            self._remove(address - before, before)
            address, size = address - before, size + before
        if after := self._starting.get(address + size):
            self._remove(address + size, after)
            size += after
        self._add(address, size)

    def _add(self, address: int, size: int) -> None:
        insort(self._free, (size, address))
        self._starting[address] = self._ending[address + size] = size

    def _remove(self, address: int, size: int) -> None:
        del self._free[bisect_left(self._free, (size, address))], self._starting[address], self._ending[address + size]


def _segment_for(size: int) -> int:
    if size <= MIB:
        return 2 * MIB
    return 20 * MIB if size < 10 * MIB else -(-size // (2 * MIB)) * 2 * MIB


def _reserved_by_cuda(trace: Trace) -> int:
    small, large = _Pool(512), _Pool(MIB + 1)
    requests = [(block.born, block.died, block.nbytes) for block in trace.blocks]
    requests += [(time, time + 1, moment.workspace.nbytes) for time, moment in enumerate(trace.moments)]
    starting: dict[int, list[tuple[int, int]]] = defaultdict(list)
    ending: dict[int, list[tuple[_Pool, tuple[int, int]]]] = defaultdict(list)
    for born, died, size in requests:
        if size and born < died:
            starting[born].append((died, size))
    for time in range(len(trace.moments)):
        for pool, piece in ending.pop(time, ()):
            pool.give(*piece)
        for died, size in starting[time]:
            pool = small if size <= MIB else large
            ending[died].append((pool, pool.take(size, _segment_for(size))))
    return small.reserved + large.reserved
