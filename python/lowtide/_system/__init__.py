"""What differs between systems. Each has a module here with the same names, and `common` has what several share."""

import sys

from .common import identities, numpy_map

if sys.platform == "win32":
    from .windows import LIBRARY_SUFFIX, drop_pages, find_mapping, give_name, open_to_hold, sync_folder
elif sys.platform == "darwin":
    from .darwin import LIBRARY_SUFFIX, drop_pages, find_mapping, give_name, open_to_hold, sync_folder
else:
    from .linux import LIBRARY_SUFFIX, drop_pages, find_mapping, give_name, open_to_hold, sync_folder

__all__ = [
    "LIBRARY_SUFFIX",
    "drop_pages",
    "find_mapping",
    "give_name",
    "identities",
    "numpy_map",
    "open_to_hold",
    "sync_folder",
]
