"""Tells whether writing to one array or store would change another, through memory or through a file."""

import os
import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._blocks import address_range
from ._system import find_mapping, identities

_WHOLE_FILE = range(sys.maxsize)


@dataclass(frozen=True)
class Place:
    """Where an array keeps its elements: a range of a file, or the folder or URL of a Zarr array."""

    file: Hashable
    bytes: range = _WHOLE_FILE
    member: Hashable = None  # identifies one array, in a file that holds several which never overlap
    mapped_at: int | None = None  # the address that the file's first byte has in a memory map
    private: bool = False  # true for a copy-on-write memory map, whose changes do not reach the file

    def changes(self, other: "Place") -> bool:
        """Whether writing here would change what `other` holds."""
        other_member = None not in (self.member, other.member) and self.member != other.member
        # Within one memory map, `share_memory` gives the exact answer, even for views that interleave.
        same_map = self.mapped_at is not None and self.mapped_at == other.mapped_at
        meet = self.bytes.start < other.bytes.stop and other.bytes.start < self.bytes.stop
        return self.file == other.file and meet and not (self.private or other_member or same_map)


def file_places(file: Any, member: Hashable = None) -> list[Place]:
    return [Place(identity, member=member) for identity in identities(file)]


def _is_numpys_own(array: object) -> bool:
    while isinstance(array, np.ndarray) and not array.flags.owndata:
        array = array.base
    return isinstance(array, np.ndarray)


def _mapped_places(array: NDArray[Any]) -> Iterator[Place]:
    """The file behind a memory-mapped array, once for each of its identities."""
    if array.size == 0 or _is_numpys_own(array) or (mapping := find_mapping(array)) is None:
        return
    addresses = address_range(array)
    in_file = range(addresses.start - mapping.origin, addresses.stop - mapping.origin) if mapping.exact else _WHOLE_FILE
    for identity in mapping.files:
        yield Place(identity, in_file, mapped_at=mapping.origin, private=mapping.private)


def _hdf5_places(dataset: Any) -> Iterator[Place]:
    file = dataset.file
    held = file.id.get_vfd_handle() if file.driver == "sec2" else file.filename
    yield from file_places(held, member=sys.modules["h5py"].h5o.get_info(dataset.id).addr)
    for name, _offset, _size in dataset.external or ():
        yield from file_places(name)
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if source.file_name != ".":
            yield from file_places(Path(file.filename).parent / source.file_name)
        elif (inner := file.get(source.dset_name)) and not inner.is_virtual:
            yield from _hdf5_places(inner)


def _zarr_places(array: Any) -> list[Place]:
    root = getattr(array.store, "root", None) or getattr(array.store, "path", None)
    if not isinstance(root, str | os.PathLike) or not os.path.exists(root):
        # Zarr's stores compare equal by contents and mode, so only the URL tells whether two are the same store.
        return [Place(str(array.store_path))] if hasattr(array, "store_path") else []
    return file_places(Path(root, array.path)) if os.path.isdir(root) else file_places(root, member=array.path)


def _is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` that imports nothing, since an instance can only come from a module that is already loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def places(value: Any) -> list[Place]:
    """Where an array, a store or a path keeps its elements, as far as that is in files."""
    if isinstance(value, bytes):
        return file_places(value)
    if isinstance(value, np.ndarray):
        return list(_mapped_places(value))
    if _is_a(value, "h5py", "Dataset"):
        return list(_hdf5_places(value))
    if _is_a(value, "zarr", "Array"):
        return _zarr_places(value)
    source = getattr(value, "file_like", None)  # the file of a nibabel image
    return file_places(getattr(source, "name", source))


def repeats_elements(array: NDArray[Any]) -> bool:
    """Whether several elements share their memory, as they do in a writable array from PyTorch's `expand`."""
    return array.size > 0 and any(size > 1 and step == 0 for size, step in zip(array.shape, array.strides, strict=True))


def share_memory(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return np.shares_memory(one, other)
    # h5py hands out a new object for the same dataset each time, also where its file lies in memory.
    return one is other or (_is_a(one, "h5py", "Dataset") and _is_a(other, "h5py", "Dataset") and one == other)
