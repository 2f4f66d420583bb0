"""Binds the user's inputs and `out=` targets to a session's tensors, each by the route that copies least."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _blocks
from ._archives import Archived, is_archive
from ._blocks import BlockCache, Box, Shape, Store
from ._callbacks import Callbacks
from ._forms import Form
from ._native import (
    DTYPES,
    c_path,
    call,
    lib,
    lt_allocate_callback,
    lt_bytes_callback,
    lt_region_callback,
    lt_shape,
    lt_tensor_info,
)
from ._overlap import Place, places, repeats_elements, share_memory
from ._values import converted, is_masked, unmasked
from .errors import DataError, ResourceError, UsageError
from .sizes import format_bytes

Move = Callable[[Sequence[int], NDArray[Any]], None]

_WORTH_STREAMING = 2**16  # bytes; a smaller array is copied in less time than a callback takes
_SURELY_FREE = 2**24
_Memory = ctypes.c_char * (sys.maxsize // 2)  # one array type for all sizes, since ctypes makes a class for each size
_NEVER_READ = ctypes.c_int64()


@dataclass(frozen=True)
class Port:
    """An input or an output of the model, with its type and shape after processing."""

    index: int
    name: str
    dtype: str
    shape: Shape | None  # a dynamic size is -1
    axis_names: tuple[str | None, ...]
    form: Form | None = None  # None for a plain tensor


def check_names(kind: str, names: Iterable[str], ports: Mapping[str, Port]) -> None:
    for name in names:
        if name not in ports:
            raise UsageError(f"the model has no {kind} {name!r}; it has {', '.join(map(repr, ports)) or 'none'}")


@dataclass
class Run:
    """The state that all bindings of one run share."""

    session: ctypes.c_void_p
    callbacks: Callbacks
    returned_bytes: int = 0
    files: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    _held: list[object] = field(default_factory=list)

    def callback(self, kind: Callable[..., object], function: Callable[..., object], failed: object) -> object:
        """Wraps `function` as a C callback of type `kind`, and keeps that alive until `end`."""
        self._held.append(kind(self.callbacks.guard(function, failed)))
        return self._held[-1]

    def end(self) -> None:
        """Drops the callbacks. They refer to the run, and the cycle would keep its arrays until the next collection."""
        self._held.clear()
        self.files.close()


def memory_view(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ndarray(shape, dtype, _Memory.from_address(address))


def _in_place(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _in_memory(value: object) -> bool:
    """Whether NumPy can view the value without a copy. Stores have `__array__` too, but it reads them whole."""
    if isinstance(value, np.ndarray):
        return value.nbytes < _WORTH_STREAMING or _blocks.file_mapping(value) is None
    return hasattr(value, "__array_interface__") or hasattr(value, "__dlpack__")


def _slices(value: object, method: str) -> bool:
    return hasattr(value, "shape") and hasattr(value, method)


def _array_move(array: NDArray[Any], writes: bool) -> Move:
    def move(lo: Sequence[int], data: NDArray[Any]) -> None:
        part = array[(*(slice(at, at + size) for at, size in zip(lo, data.shape, strict=True)), ...)]
        np.copyto(*((part, data) if writes else (data, part)))

    return move


def _region_view(rank: int, region: Any, address: int, dtype: np.dtype[Any]) -> tuple[list[int], NDArray[Any]]:
    """A region's first index, and an array on its data. Leading axes of size 1 are added or dropped to fit `rank`."""
    box = region.contents
    first, padding = max(box.rank - rank, 0), max(rank - box.rank, 0)
    lo, hi = [0] * padding + box.lo[first : box.rank], [1] * padding + box.hi[first : box.rank]
    return lo, memory_view(address, [end - start for start, end in zip(lo, hi, strict=True)], dtype)


class Binding:
    """Where one input or output lies during one run. `value` is an array, a `Store`, an `Archived`, a path, or None."""

    def __init__(self, port: Port, kind: str) -> None:
        self.port, self.name = port, f"{kind} {port.name!r}"
        self.value: Any = None
        self.dtype = np.dtype(np.float32 if port.dtype == "bfloat16" else port.dtype)
        self.allowance = 0  # the bytes of the budget that the store's block cache may use

    def cache_bytes(self) -> tuple[int, int]:
        """The fewest bytes that the store's block cache needs, and the most that it can use."""
        if not isinstance(self.value, Store):
            return 0, 0
        size = self.dtype.itemsize
        return _blocks.least_bytes(self.value, size), _blocks.useful_bytes(self.value, size)


class Input(Binding):
    def __init__(self, port: Port, given: Any, spill_dir: str | None = None) -> None:
        super().__init__(port, "input")
        given = getattr(given, "dataobj", given)  # a nibabel image
        if port.form:
            given = port.form.to_tensor(self.name, given, self.dtype, port.shape)
        self.shape: Shape = ()
        if _is_path(given):
            path = c_path(given)
            self.value = Archived(path, port.name, spill_dir) if is_archive(path) else path
        elif _slices(given, "__getitem__") and not _in_memory(given) and math.prod(given.shape) > 0:
            self.value = Store(self.name, given)
            # The type that a store declares may be the one on disk, before scaling, so read an element to find out.
            self._take(self.value.shape, self.value.first_element().dtype)
        else:
            self.value = unmasked(self.name, given)
            self._take(self.value.shape, self.value.dtype)
            if self.value.nbytes < _WORTH_STREAMING:
                self.value = np.require(self.value, self.dtype, ["C", "A"])

    def _take(self, shape: Shape, dtype: np.dtype[Any]) -> None:
        if dtype.name not in DTYPES:
            raise DataError(f"{self.name} must hold real numbers or booleans, not {dtype}")
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
        self.shape = shape

    def bind(self, run: Run, field: Box | None = None) -> None:
        """With a `field`, no more than that box of a store is fetched."""
        where = run.session, self.port.index
        if isinstance(self.value, bytes):
            return call(lib.lt_bind_input_file, *where, self.value)
        if isinstance(self.value, Archived):
            return self._bind_archived(run, self.value)
        tensor = DTYPES.index(self.dtype.name), lt_shape.of(self.shape)
        if isinstance(self.value, Store):
            move: Move = BlockCache(self.value, self.dtype, self.allowance, writes=False, bounds=field).move
        elif _in_place(self.value):
            return call(lib.lt_bind_input_memory, *where, *tensor, self.value.ctypes.data)
        else:
            move = _array_move(self.value, writes=False)
        rank, dtype = len(self.value.shape), self.dtype

        def read(region: object, address: int) -> int:
            move(*_region_view(rank, region, address, dtype))
            return 0

        return call(lib.lt_bind_input_callback, *where, *tensor, run.callback(lt_region_callback, read, 1), None)

    def _bind_archived(self, run: Run, array: Archived) -> None:
        def read(offset: int, address: int, size: int) -> int:
            array.read(offset, memory_view(address, [size], np.dtype(np.uint8)).data)
            return 0

        run.files.callback(array.close)
        reader = run.callback(lt_bytes_callback, read, 1)
        call(lib.lt_bind_input_reader, run.session, self.port.index, array.file_like, array.size, reader, None)


class ShapeInput(Input):
    """An input of which only the shape is known. It is planned for as an array in memory, and never read."""

    def __init__(self, port: Port, shape: Sequence[int]) -> None:
        Binding.__init__(self, port, "input")
        if not all(0 <= size < 2**63 for size in shape):
            raise UsageError(f"{self.name} cannot have the shape {tuple(shape)}")
        self._take(tuple(map(int, shape)), self.dtype)

    def bind(self, run: Run, field: Box | None = None) -> None:
        tensor = DTYPES.index(self.dtype.name), lt_shape.of(self.shape)
        call(lib.lt_bind_input_memory, run.session, self.port.index, *tensor, ctypes.addressof(_NEVER_READ))


class Returned(Binding):
    """An output that becomes a new array."""

    def __init__(self, port: Port) -> None:
        super().__init__(port, "output")

    def bind(self, run: Run) -> None:
        allocate = run.callback(lt_allocate_callback, lambda info, size: self._place(run, info.contents, size), None)
        call(lib.lt_bind_output_allocator, run.session, self.port.index, allocate, None)

    def _place(self, run: Run, tensor: lt_tensor_info, size: int) -> int:
        run.returned_bytes += size
        # The system overcommits: the allocation would succeed, and the process be killed when it is used.
        if run.returned_bytes > _SURELY_FREE and run.returned_bytes > (free := lib.lt_available_bytes()):
            raise self._too_large(tensor, size, f"{format_bytes(free)} are free for all outputs")
        try:
            self.value = np.empty(tensor.shape.as_tuple(), DTYPES[tensor.dtype])
        except MemoryError:
            raise self._too_large(tensor, size, "the system refuses them") from None
        return self.value.ctypes.data

    def _too_large(self, tensor: lt_tensor_info, size: int, reason: str) -> ResourceError:
        return ResourceError(
            f"{self.name} is too large to return: its shape {tensor.shape.as_tuple()} takes {format_bytes(size)}, and "
            f"{reason}. Pass out={{{self.port.name!r}: target}}, with a .npy path, a memory map, a Zarr array or an "
            "HDF5 dataset"
        )

    def finish(self, run: Run) -> object:
        tensor = lib.lt_session_result(run.session, self.port.index).contents
        array = np.empty(tensor.shape.as_tuple(), DTYPES[tensor.dtype]) if self.value is None else self.value
        return self.port.form.from_tensor(array) if self.port.form else array


def _without_leading_ones(shape: Shape) -> Shape:
    return shape[next((axis for axis, size in enumerate(shape) if size != 1), len(shape)) :]


class Written(Binding):
    """An output that is written to a target in `out=`."""

    def __init__(self, port: Port, target: Any) -> None:
        super().__init__(port, "output")
        self._target = target
        self._cache: BlockCache | None = None
        self._move: Move | None = None
        self._staged: NDArray[Any] | None = None
        self._stored_as = self.dtype
        if _is_path(target):
            self.value = c_path(target)
            return
        if not _slices(target, "__setitem__"):
            raise UsageError(f"out= needs a path, or a shape and slice assignment, for {self.name}; not {type(target)}")
        if is_masked(target):
            raise UsageError(f"the array for {self.name} has masked elements, which would hide its values")
        self.value = unmasked(self.name, target) if _in_memory(target) else Store(self.name, target, written=True)
        writable = self.value if isinstance(self.value, np.ndarray) else target
        if isinstance(writable, np.ndarray) and not writable.flags.writeable:
            raise UsageError(f"the array for {self.name} is read-only")
        if isinstance(writable, np.ndarray) and repeats_elements(writable):
            raise UsageError(f"the array for {self.name} is a broadcast view, whose elements share their memory")

    def _check(self, tensor: lt_tensor_info) -> None:
        shape, dtype = tensor.shape.as_tuple(), np.dtype(DTYPES[tensor.dtype])
        if _without_leading_ones(shape) != _without_leading_ones(self.value.shape):
            raise UsageError(f"{self.name} has shape {shape}, but its place in out= has {self.value.shape}")
        held = self._held_dtype()
        if held is not None and held.kind not in {"f": "f", "b": "fiub"}.get(dtype.kind, "fiu"):
            raise UsageError(f"{self.name} is {dtype}, which its place in out= cannot hold as {held}")
        self.dtype = dtype
        self._stored_as = dtype if held is None else held

    def _held_dtype(self) -> np.dtype[Any] | None:
        """The target's element type, or None for a store that neither declares one nor can be read."""
        if isinstance(self.value, np.ndarray):
            return self.value.dtype
        if isinstance(declared := getattr(self._target, "dtype", None), np.dtype):
            return declared
        readable = hasattr(self._target, "__getitem__") and math.prod(self.value.shape) > 0
        return self.value.first_element().dtype if readable else None

    def _fitted(self, values: NDArray[Any]) -> NDArray[Any]:
        return converted(f"{self.name} in out=", values, self._stored_as)

    def bind(self, run: Run) -> None:
        where = run.session, self.port.index
        if isinstance(self.value, bytes):
            return call(lib.lt_bind_output_file, *where, self.value)
        if isinstance(self.value, np.ndarray) and _in_place(self.value) and self.value.dtype == self.dtype:
            place = run.callback(lt_allocate_callback, lambda info, _size: self._place(info.contents), None)
            return call(lib.lt_bind_output_allocator, *where, place, None)
        write = run.callback(lt_region_callback, lambda region, address: self._write(run, region, address), 1)
        return call(lib.lt_bind_output_callback, *where, write, None)

    def _place(self, tensor: lt_tensor_info) -> int:
        self._check(tensor)
        if self.dtype == self.value.dtype:
            return self.value.ctypes.data
        self._staged = np.empty(self.value.shape, self.dtype)  # the output has another type than was declared
        return self._staged.ctypes.data

    def _write(self, run: Run, region: object, address: int) -> int:
        if not self._move:
            self._check(lib.lt_session_result(run.session, self.port.index).contents)
            if isinstance(self.value, Store):
                self._cache = BlockCache(self.value, self.dtype, self.allowance, writes=True)
            self._move = self._cache.move if self._cache else _array_move(self.value, writes=True)
        lo, data = _region_view(len(self.value.shape), region, address, self.dtype)
        self._move(lo, self._fitted(data))
        return 0

    def finish(self, run: Run) -> object:
        if not isinstance(self.value, bytes):
            # No callback has checked an empty output.
            self._check(lib.lt_session_result(run.session, self.port.index).contents)
        if self._cache:
            self._cache.flush()
        if self._staged is not None:
            self.value[...] = self._fitted(self._staged)
        return self._target


def check_apart(bindings: Sequence[Binding], model: Sequence[Place]) -> None:
    """Refuses an output that overlaps an input, the model or another output, since a run reads while it writes.

    Two paths are left to the library, which also compares them with the model's files.
    """
    if not any(isinstance(binding, Written) for binding in bindings):
        return
    values = {each: each.value.target if isinstance(each.value, Store) else each.value for each in bindings}
    held = {each: places(value) for each, value in values.items() if value is not None}
    for output in (each for each in held if isinstance(each, Written)):
        is_path = isinstance(output.value, bytes)
        if not is_path and _change(held[output], model):
            raise UsageError(f"{output.name} overlaps a file of the model")
        for other in held:
            if other is output or (is_path and isinstance(other.value, bytes)):
                continue
            if share_memory(values[output], values[other]) or _change(held[output], held[other]):
                raise UsageError(f"{output.name} overlaps {other.name}")


def _change(written: Sequence[Place], others: Sequence[Place]) -> bool:
    return any(place.changes(other) for place in written for other in others)
