"""/proc knows every open file and every map, whoever made it, and even if the file's name is gone."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .common import Mapping, identities
from .posix import drop_pages, open_to_hold, sync_folder

__all__ = ["LIBRARY_SUFFIX", "drop_pages", "find_mapping", "give_name", "open_to_hold", "sync_folder"]

LIBRARY_SUFFIX = ".so"


def give_name(descriptor: int, path: str) -> None:
    """Makes `path` lead to the contents of an open file."""
    os.symlink(f"/proc/self/fd/{descriptor}", path)


def find_mapping(array: NDArray[Any]) -> Mapping | None:
    """The map of a file that holds the array's first element."""
    address = array.ctypes.data
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, offset, device, inode, *path = line.split(maxsplit=5)
        start, stop = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < stop and inode != b"0":
            # On an overlay file system this list has other numbers than `stat` gives, so both identities count.
            listed = os.makedev(*(int(number, 16) for number in device.split(b":"))), int(inode)
            return Mapping({listed, *identities(*path)}, start - int(offset, 16), private=permissions.endswith(b"p"))
    return None
