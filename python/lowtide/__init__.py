"""Runs and trains convolutional networks inside a memory budget."""

from . import _native
from .errors import BudgetError, DataError, Error, ResourceError, UsageError

__all__ = ["BudgetError", "DataError", "Error", "ResourceError", "UsageError"]
__version__ = _native.text(_native.lib.lt_version())
