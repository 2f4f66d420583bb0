"""The options that a wrapped module runs with.

Saved modules refer to `lowtide.torch.runner.Options` and to its fields by name, so these names have to stay, and a new
field needs a default.
"""

import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from lowtide.errors import Error

from .engine import Settings


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    enabled = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if enabled else None


def _allows_tf32() -> bool:
    """The library has one setting for convolutions and matrix products, so PyTorch must allow TF32 in both."""
    backends: Any = torch.backends
    return backends.cuda.matmul.fp32_precision == "tf32" and backends.cudnn.conv.fp32_precision == "tf32"


def floor_with_spill(floor_with: Callable[[str], int]) -> int | None:
    """The smallest budget with some spill directory. None if the device cannot spill, or there is no folder for it."""
    with suppress(Error, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about a directory that the user has not named
        return floor_with(tempfile.gettempdir())
    return None


@dataclass(frozen=True)
class Options:
    budget: int
    spill_dir: str | None = None
    threads: int | None = None
    precision: str | None = None
    winograd: bool = True
    host_budget: int = 0

    def settings(self, device: torch.device) -> Settings:
        """Fixes the settings at the call, since its backward pass may run on another thread, without autocast."""
        # Under autocast each layer has its own type, so that a region where autocast is off stays in float32.
        precision = self.precision or (None if autocast_dtype(device) else "fp32")
        threads = self.threads or torch.get_num_threads()
        tf32 = device.type == "cuda" and not self.precision and _allows_tf32()
        return Settings(self.budget, 0, self.spill_dir, threads, precision, self.winograd, self.host_budget, tf32)
