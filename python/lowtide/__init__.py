"""Runs and trains convolutional networks inside a memory budget."""

from . import _native
from ._demo import demo_model
from ._ports import NodeArg
from ._regions import Trace
from .errors import BudgetError, DataError, Error, ResourceError, UsageError
from .metadata import ModelMetadata
from .plan import Plan
from .session import Session
from .stream import Stream

__all__ = [
    "BudgetError",
    "DataError",
    "Error",
    "ModelMetadata",
    "NodeArg",
    "Plan",
    "ResourceError",
    "Session",
    "Stream",
    "Trace",
    "UsageError",
    "demo_model",
]
__version__ = _native.text(_native.lib.lt_version())
