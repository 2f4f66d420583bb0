"""macOS has no /proc, so only NumPy's own maps are recognised, and a file that has lost its name is copied."""

from .common import copy_to as give_name
from .common import mapping_known_to_numpy as find_mapping
from .posix import drop_pages, open_to_hold, sync_folder

__all__ = ["LIBRARY_SUFFIX", "drop_pages", "find_mapping", "give_name", "open_to_hold", "sync_folder"]

LIBRARY_SUFFIX = ".dylib"
