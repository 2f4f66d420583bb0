"""The card, as PyTorch sees it and as the driver does. The latter is independent of lowtide's own account."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import torch

from bench.cases import Failure
from bench.measure import Figures
from bench.networks import Workload

DRIVER = "libcuda.so.1"

Part = Callable[[Workload, Path], Iterator[Figures]]


def sees_a_card() -> bool:
    return torch.cuda.is_available()


def pytorch_device() -> torch.device:
    return torch.device("cuda")


def needs_pytorch(part: Part) -> Part:
    """PyTorch cannot use the emulated card."""

    def rows(workload: Workload, folder: Path) -> Iterator[Figures]:
        if sees_a_card():
            return part(workload, folder)
        return iter([{"skipped" if "LOWTIDE_CUDA_PATH" in os.environ else "failure": "PyTorch sees no card"}])

    return functools.update_wrapper(rows, part)


class Card:
    """It keeps the card's context alive, so the code that libraries have loaded stays from one session to the next."""

    def __init__(self) -> None:
        chosen = (Path(folder) / DRIVER for folder in os.environ.get("LOWTIDE_CUDA_PATH", "").split(":") if folder)
        self._driver = ctypes.CDLL(next((str(path) for path in chosen if path.exists()), DRIVER))
        context = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxPushCurrent_v2", context)

    def _call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._driver, name)(*arguments):
            raise Failure(f"{name} failed with {result}")

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def peak_during(self, work: Callable[[], object]) -> int:
        """The most by which the free memory falls. It is sampled, but a session holds its memory for a whole run."""
        before = least = self.free_bytes()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(work)
            while not wait([running], timeout=0.0005).done:
                least = min(least, self.free_bytes())
            running.result()
        return before - least
