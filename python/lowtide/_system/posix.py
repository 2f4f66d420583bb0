"""What Linux and macOS do in the same way."""

import mmap
import os
from pathlib import Path


def open_to_hold(path: str) -> int:
    """Opens a file for reading, in a way that lets others change, rename and remove it."""
    return os.open(path, os.O_RDONLY)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def drop_pages(pages: mmap.mmap, origin: int, span: range) -> None:
    """Takes a span of a shared map, which begins at the address `origin`, out of the process's resident memory."""
    pages.madvise(mmap.MADV_DONTNEED, span.start, len(span))
