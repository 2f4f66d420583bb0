"""The states of the generators that a module's code may draw random numbers from."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class PythonGenerators:
    """Python's and NumPy's global generators."""

    python: Any
    numpy: Any

    @classmethod
    def now(cls) -> "PythonGenerators":
        legacy: Any = np.random.get_state()
        return cls(random.getstate(), (legacy[0], tuple(legacy[1].tolist()), *legacy[2:]))

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)


class Generators:
    """Those, and PyTorch's on the CPU and on some devices, as they are now."""

    def __init__(self, devices: Collection[torch.device]) -> None:
        self.python, self.cpu = PythonGenerators.now(), torch.get_rng_state()
        self.devices: dict[torch.device, Tensor] = {d: torch.get_device_module(d).get_rng_state(d) for d in devices}

    def have_moved(self) -> bool:
        now = Generators(self.devices)
        pairs = zip([self.cpu, *self.devices.values()], [now.cpu, *now.devices.values()], strict=True)
        return self.python != now.python or not all(old.equal(new) for old, new in pairs)

    def restore(self) -> None:
        self.python.restore()
        torch.set_rng_state(self.cpu)
        for device, state in self.devices.items():
            torch.get_device_module(device).set_rng_state(state, device)
