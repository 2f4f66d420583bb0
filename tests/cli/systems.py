"""What the tests of the package do differently on each system."""

import ctypes
import os
import sys

import psutil
import pytest

LINUX, WINDOWS = sys.platform == "linux", sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

# What the command takes for itself and two threads, beyond what it does on Linux.
LARGER_PROGRAM = 0 if LINUX else 12 * 2**20

needs_linux = pytest.mark.skipif(not LINUX, reason="it uses Linux's own tools or /proc")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def not_under_wine(reason):
    return pytest.mark.skipif(WINE, reason=reason)


def open_file_count():
    return psutil.Process().num_handles() if WINDOWS else psutil.Process().num_fds()
