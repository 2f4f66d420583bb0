"""Reads and writes regions of a store (Zarr, HDF5, a memory map, anything that slices) through an LRU cache of blocks.

A run asks for thin slices, often a row at a time. A store takes a millisecond for a call, and decodes a whole chunk for
any part of it. So a store is read and written in blocks of whole chunks. If the blocks that a run is passing through do
not fit in the cache, each is evicted barely used. The cache notices that thrashing, and makes its blocks thinner along
the axis on which the run advances.
"""

import itertools
import math
import mmap
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._system import drop_pages, numpy_map
from ._values import converted, unmasked
from .errors import DataError

Box = tuple[slice, ...]
Shape = tuple[int, ...]

_SMALLEST_FETCH, _LARGEST_FETCH = 2**16, 2**23
_COPIES_IN_TRANSIT = 3  # a store's library holds a block three times: as stored, decoded, and assembled
_BLOCK_OVERHEAD = 1024  # the bytes of the Python objects that belong to one block
# This share of the allowance is left for fragmentation. Evicted blocks leave holes that stay resident, most of all in
# the heaps of a store's threads.
_ALLOCATOR_SHARE = 1 / 4
_POOR_USE = 1 / 3
_FAULT_AROUND = 2**21  # the system may map this many bytes around a page that is touched


def file_mapping(array: object) -> np.memmap[Any, Any] | None:
    """The memory map that `array` is a view of, if its pages can be dropped without losing anything."""
    whole = numpy_map(array)
    return whole if whole is not None and whole.mode != "c" else None


def address_range(view: NDArray[Any]) -> range:
    """The addresses from a view's first byte to its last."""
    first = view.ctypes.data
    reaches = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    return range(first + sum(r for r in reaches if r < 0), first + sum(r for r in reaches if r > 0) + view.itemsize)


class Store:
    """A user's object that is read or written by slicing, and what is known of how it lays out its elements."""

    def __init__(self, name: str, target: Any, written: bool = False) -> None:
        self.name, self.target = name, target
        # Zarr reads a shard by its chunks, but writes it whole.
        self._chunks = (written and getattr(target, "shards", None)) or getattr(target, "chunks", None)
        self.shape: Shape = tuple(map(int, target.shape))
        self._mapping = file_mapping(target)

    def chunk(self) -> Shape:
        """The shape of the smallest box that the store reads or writes without waste."""
        chunks: Any = self._chunks
        known = isinstance(chunks, tuple) and all(isinstance(size, int | np.integer) for size in chunks)
        sizes = chunks if known and chunks else (1,) * len(self.shape)
        return tuple(max(min(int(size), whole), 1) for size, whole in zip(sizes, self.shape, strict=True))

    def fetch_shape(self, elements: int, extent: Shape) -> Shape:
        """The shape of a block: as many chunks as have at most `elements` elements and are needed to cover `extent`."""
        axes = list(range(len(self.shape)))
        if isinstance(self.target, np.ndarray):
            axes.sort(key=lambda axis: abs(self.target.strides[axis]))
            # A view with gaps touches more pages than it fills.
            spread = len(address_range(self.target)) / self.target.nbytes if self._mapping is not None else 1
            elements = int(elements / max(spread, 1))
        elif getattr(self.target, "order", "C") != "F":
            axes.reverse()
        shape = list(self.chunk())
        for axis in axes:
            chunks = min(elements // math.prod(shape), -(-extent[axis] // shape[axis]))
            shape[axis] = min(shape[axis] * max(chunks, 1), self.shape[axis])
        return tuple(shape)

    def read(self, box: Box) -> NDArray[Any]:
        part = unmasked(self.name, self.target[box])
        wanted = tuple(axis.stop - axis.start for axis in box)
        if part.shape != wanted:
            raise DataError(f"{self.name} gave shape {part.shape} for a slice of shape {wanted}")
        # A view would keep alive the larger array that the store cut it from.
        owned = part if part.flags.owndata else part.copy(order="K")
        self._drop_pages(box)
        return owned

    def first_element(self) -> NDArray[Any]:
        return self.read((slice(0, 1),) * len(self.shape))

    def write(self, box: Box, values: NDArray[Any]) -> None:
        self.target[box] = values
        self._drop_pages(box)

    def _drop_pages(self, box: Box) -> None:
        """Releases the box's mapped pages, which count as resident. What was written stays in the page cache."""
        if self._mapping is None:
            return
        pages: Any = self._mapping.base
        touched = address_range(self.target[(*box, ...)])
        origin = self._mapping.ctypes.data - self._mapping.offset % mmap.ALLOCATIONGRANULARITY
        start = max(touched.start - origin - _FAULT_AROUND, 0) // mmap.PAGESIZE * mmap.PAGESIZE
        drop_pages(pages, origin, range(start, min(touched.stop - origin + _FAULT_AROUND, len(pages))))


@dataclass(slots=True)
class _Block:
    box: Box
    values: NDArray[Any]
    written: NDArray[np.bool_] | None
    used_lo: list[int]
    used_hi: list[int]

    @property
    def bytes(self) -> int:
        return self.values.nbytes + (0 if self.written is None else self.written.nbytes) + _BLOCK_OVERHEAD


def _true_boxes(mask: NDArray[np.bool_]) -> Iterator[Box]:
    """A few boxes that together cover exactly the mask's true elements."""
    if mask.all():
        yield tuple(slice(0, size) for size in mask.shape)
    elif mask.any():
        changes = [index for index in range(1, len(mask)) if not np.array_equal(mask[index], mask[index - 1])]
        for start, stop in itertools.pairwise([0, *changes, len(mask)]):
            yield from ((slice(start, stop), *inner) for inner in _true_boxes(mask[start]))


def least_bytes(store: Store, itemsize: int) -> int:
    """The smallest allowance that a `BlockCache` can stay within."""
    return (_COPIES_IN_TRANSIT + 2) * max(math.prod(store.chunk()) * itemsize, _SMALLEST_FETCH)


def useful_bytes(store: Store, itemsize: int) -> int:
    """An allowance in which every block of the store stays cached."""
    return least_bytes(store, itemsize) + 2 * math.prod(store.shape) * itemsize


class BlockCache:
    """Caches blocks of a store, either for reading or for writing, in about `allowance` bytes.

    All regions lie within `bounds`, and the blocks are cut down to those.
    """

    def __init__(
        self, store: Store, dtype: np.dtype[Any], allowance: int, writes: bool, bounds: Box | None = None
    ) -> None:
        self._store, self._dtype, self._writes = store, dtype, writes
        self._bounds = bounds or tuple(slice(0, size) for size in store.shape)
        extent = tuple(axis.stop - axis.start for axis in self._bounds)
        fetch_bytes = min(max(allowance // 16, _SMALLEST_FETCH), _LARGEST_FETCH)
        self._block = store.fetch_shape(fetch_bytes // dtype.itemsize, extent)
        # A store without chunks is a flat file, where seeking between short runs costs more than reading through.
        flat = math.prod(store.chunk()) == 1 and not isinstance(store.target, np.ndarray)
        self._read_through = [flat and size == whole for size, whole in zip(self._block, store.shape, strict=True)]
        slack = int(max(allowance - least_bytes(store, dtype.itemsize), 0) * _ALLOCATOR_SHARE)
        self._capacity = allowance - slack - _COPIES_IN_TRANSIT * math.prod(self._block) * dtype.itemsize
        self._blocks: OrderedDict[tuple[int, ...], _Block] = OrderedDict()
        self._held = 0
        self._forget_use()

    def move(self, lo: Sequence[int], data: NDArray[Any]) -> None:
        """Reads the region that starts at index `lo` into `data`, or writes `data` to that region."""
        if self._evicted_bytes > self._capacity:
            self._adapt()
        spans = [self._spans(*axis) for axis in zip(lo, data.shape, self._block, self._bounds, strict=True)]
        for piece in itertools.product(*spans):
            key, inner, outer = zip(*piece, strict=True) if piece else ((), (), ())
            block = self._block_at(key)
            if block.written is None:
                data[outer] = block.values[inner]
            else:
                block.values[inner] = data[outer]
                block.written[inner] = True
            for axis, part in enumerate(inner):
                block.used_lo[axis] = min(block.used_lo[axis], part.start)
                block.used_hi[axis] = max(block.used_hi[axis], part.stop)

    def flush(self) -> None:
        while self._blocks:
            self._evict()

    @staticmethod
    def _spans(start: int, size: int, step: int, bounds: slice) -> list[tuple[int, slice, slice]]:
        """For each block that the region meets along one axis: its origin, and the overlap as a slice of each."""
        spans = []
        for corner in range(start - start % step, start + size, step):
            origin, first, end = max(corner, bounds.start), max(start, corner), min(start + size, corner + step)
            spans.append((origin, slice(first - origin, end - origin), slice(first - start, end - start)))
        return spans

    def _block_at(self, origin: tuple[int, ...]) -> _Block:
        if block := self._blocks.get(origin):
            self._blocks.move_to_end(origin)
            return block
        axes = zip(origin, self._block, self._bounds, strict=True)
        shape = [min(step - at % step, bounds.stop - at) for at, step, bounds in axes]
        box = tuple(slice(at, at + size) for at, size in zip(origin, shape, strict=True))
        values = np.empty(shape, self._dtype) if self._writes else self._read(box)
        block = _Block(box, values, np.zeros(shape, bool) if self._writes else None, shape, [0] * len(shape))
        while self._blocks and self._held + block.bytes > self._capacity:
            self._evict()
        self._blocks[origin] = block
        self._held += block.bytes
        return block

    def _read(self, box: Box) -> NDArray[Any]:
        axes = list(zip(box, self._store.shape, self._read_through, strict=True))
        wide = tuple(slice(0, whole) if through else part for part, whole, through in axes)
        values = self._store.read(wide)
        if values.dtype.name != self._dtype.name:  # a store may give later parts another type than its first
            values = converted(self._store.name, values, self._dtype)
        if wide == box:
            return values
        return values[tuple(part if through else slice(None) for part, _, through in axes)].copy(order="K")

    def _evict(self) -> None:
        _, block = self._blocks.popitem(last=False)
        self._held -= block.bytes
        self._evicted_bytes += block.bytes
        for axis, size in enumerate(block.values.shape):
            self._used_bytes[axis] += block.bytes * (block.used_hi[axis] - block.used_lo[axis]) / size
        for part in () if block.written is None else _true_boxes(block.written):
            box = (slice(at.start + p.start, at.start + p.stop) for at, p in zip(block.box, part, strict=True))
            self._store.write(tuple(box), block.values[part])

    def _adapt(self) -> None:
        """Halves the blocks along the axis of which least was used, if the evicted blocks were mostly unused."""
        least = min(self._used_bytes, default=math.inf)
        large = math.prod(self._block) * self._dtype.itemsize > _BLOCK_OVERHEAD
        if large and least < _POOR_USE * self._evicted_bytes:
            thin = self._used_bytes.index(least)
            self.flush()
            self._block = tuple((size + 1) // 2 if axis == thin else size for axis, size in enumerate(self._block))
        self._forget_use()

    def _forget_use(self) -> None:
        self._evicted_bytes = 0
        self._used_bytes = [0.0] * len(self._block)
