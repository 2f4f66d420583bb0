"""Windows tells which file an address maps, but not which part of it. A file that has lost its name is copied."""

import ctypes
import mmap
import os
import sys
from ctypes import c_size_t, c_uint32, c_void_p, c_wchar_p
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .common import Mapping, identities, mapping_known_to_numpy
from .common import copy_to as give_name

assert sys.platform == "win32"
import msvcrt  # noqa: E402

__all__ = ["LIBRARY_SUFFIX", "drop_pages", "find_mapping", "give_name", "open_to_hold", "sync_folder"]

LIBRARY_SUFFIX = ".dll"

_GENERIC_READ, _SHARE_ALL, _OPEN_EXISTING = 0x80000000, 7, 3
_MEM_MAPPED, _PAGE_WRITECOPY = 0x40000, 8
_THIS_PROCESS = _INVALID_HANDLE = c_void_p(-1).value
_LONGEST_PATH = 2**15


class _Region(ctypes.Structure):
    """MEMORY_BASIC_INFORMATION."""

    _fields_ = (
        ("base", c_void_p),
        ("allocation_base", c_void_p),
        ("allocation_protection", c_uint32),
        ("size", c_size_t),
        ("state", c_uint32),
        ("protection", c_uint32),
        ("kind", c_uint32),
    )


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = c_void_p
_kernel.CreateFileW.argtypes = c_wchar_p, c_uint32, c_uint32, c_void_p, c_uint32, c_uint32, c_void_p
_kernel.VirtualQuery.argtypes = c_void_p, ctypes.POINTER(_Region), c_size_t
_kernel.VirtualUnlock.argtypes = c_void_p, c_size_t
_kernel.K32GetMappedFileNameW.argtypes = c_void_p, c_void_p, c_wchar_p, c_uint32


def open_to_hold(path: str) -> int:
    """`os.open` would keep others from renaming or removing the file."""
    handle = _kernel.CreateFileW(path, _GENERIC_READ, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
    if handle == _INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def sync_folder(path: Path) -> None:
    """Windows has no call for this: its file system journals a rename."""


def drop_pages(pages: mmap.mmap, origin: int, span: range) -> None:
    """Unlocking pages that are not locked takes them out of the working set, although the call then reports failure."""
    _kernel.VirtualUnlock(origin + span.start, len(span))


def find_mapping(array: NDArray[Any]) -> Mapping | None:
    if (known := mapping_known_to_numpy(array)) and known.files:
        return known
    region, name = _Region(), ctypes.create_unicode_buffer(_LONGEST_PATH)
    _kernel.VirtualQuery(array.ctypes.data, region, ctypes.sizeof(region))
    if region.kind != _MEM_MAPPED or not _kernel.K32GetMappedFileNameW(_THIS_PROCESS, region.base, name, len(name)):
        return None
    # Windows names the file by its device, and Wine by its drive.
    path = "\\\\?" + (name.value[3:] if name.value.startswith("\\??") else "\\GLOBALROOT" + name.value)
    return Mapping(
        identities(path), region.allocation_base, region.allocation_protection == _PAGE_WRITECOPY, exact=False
    )
