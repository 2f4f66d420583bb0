"""What more than one system does in the same way."""

import mmap
import os
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COPIED_AT_ONCE = 2**20


@dataclass(frozen=True)
class Mapping:
    """The memory map of a file."""

    files: Collection[Hashable]  # the identities that the file goes by
    origin: int  # the address that the file's first byte has in this map
    private: bool  # true if changes do not reach the file
    exact: bool = True  # false if the map may begin anywhere in the file, and `origin` is where it begins in memory


def identities(file: Any) -> list[Hashable]:
    """The device and inode of a file, given by its path or descriptor. The list is empty if there is no such file."""
    try:
        status = os.stat(file)
    except (OSError, TypeError, ValueError):
        return []
    return [(status.st_dev, status.st_ino)]


def numpy_map(array: object) -> np.memmap[Any, Any] | None:
    """The whole `np.memmap` that `array` is a view of."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array
        array = array.base
    return None


def mapping_known_to_numpy(array: NDArray[Any]) -> Mapping | None:
    whole = numpy_map(array)
    if whole is None:
        return None
    return Mapping(identities(whole.filename), whole.ctypes.data - whole.offset, private=whole.mode == "c")


def copy_to(descriptor: int, path: str) -> None:
    """Copies an open file. Maps leave its position alone, which other threads and processes share."""
    size = os.fstat(descriptor).st_size
    with open(path, "xb") as copy:
        for start in range(0, size, _COPIED_AT_ONCE):
            length = min(_COPIED_AT_ONCE, size - start)
            with mmap.mmap(descriptor, length, access=mmap.ACCESS_READ, offset=start) as part:
                copy.write(part)
