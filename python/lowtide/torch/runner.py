"""The options that a wrapped module runs with.

Saved modules refer to `lowtide.torch.runner.Options` and to its fields by name, so these names have to stay, and a new
field needs a default.
"""

from dataclasses import dataclass

import torch

from .engine import Settings


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    enabled = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if enabled else None


@dataclass(frozen=True)
class Options:
    budget: int
    spill_dir: str | None = None
    threads: int | None = None
    precision: str | None = None
    winograd: bool = True

    def settings(self, device: torch.device) -> Settings:
        """Fixes the settings at the call, since its backward pass may run on another thread, without autocast."""
        # Under autocast each layer has its own type, so that a region where autocast is off stays in float32.
        precision = self.precision or (None if autocast_dtype(device) else "fp32")
        threads = self.threads or torch.get_num_threads()
        return Settings(self.budget, 0, self.spill_dir, threads, precision, self.winograd)
