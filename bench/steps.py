"""Measures a training step in one way of saving memory, and prints a line of JSON.

Every way gets the same measure. `peak_bytes` is the peak resident size during the second step, minus the resident size
at the end, when the way's own module has been dropped and the weights, their gradients and the input remain. So what a
way keeps between steps counts, such as lowtide's arena, and what compiling or capturing took does not.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from . import normalised
from .cases import MIB, load_arrays
from .peers import status_bytes

Forward = Callable[[Tensor], Tensor]

CHECKPOINTED: dict[str, tuple[type[nn.Module], ...]] = {
    "blocks": (normalised.Block,),
    "levels": (normalised.Level,),
    "nested": (normalised.Block, normalised.Level),
}
LIBC = ctypes.CDLL(None)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# glibc starts at the first threshold, and raises it as far as the second as it sees larger blocks being freed.
FIRST_THRESHOLD, LAST_THRESHOLD = 128 * 1024, 32 * MIB


def with_checkpoints(model: nn.Module, setting: str) -> Forward:
    for part in model.modules():
        if isinstance(part, CHECKPOINTED[setting]):
            part.forward = partial(checkpoint, part.forward, use_reentrant=False)
    return model


def compiled(model: nn.Module, setting: str) -> Forward:
    import torch._functorch.config

    torch._functorch.config.activation_memory_budget = float(setting)
    return torch.compile(model, fullgraph=True, dynamic=False)


def wrapped(model: nn.Module, setting: str) -> Forward:
    import lowtide.torch

    return lowtide.torch.wrap(model, None if setting == "none" else setting)


WAYS: dict[str, Callable[[nn.Module, str], Forward]] = {
    "lowtide": wrapped,
    "torch": lambda model, _: model,
    "checkpoints": with_checkpoints,
    "compile": compiled,
}


def timed_step(model: nn.Module, forward: Forward, x: Tensor) -> float:
    start = time.perf_counter()
    model.zero_grad()
    forward(x).square().mean().backward()
    return time.perf_counter() - start


def gradient_of(model: nn.Module) -> np.ndarray:
    return torch.cat([weight.grad.flatten() for weight in model.parameters()]).numpy()


def return_freed_blocks_from(size: int) -> None:
    LIBC.mallopt(M_MMAP_THRESHOLD, size)
    LIBC.mallopt(M_TRIM_THRESHOLD, 2 * size)


def resting_bytes() -> int:
    gc.collect()
    LIBC.malloc_trim(0)
    return status_bytes("VmRSS")


def reset_peak() -> None:
    resting_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # the system's peak starts again from the present size


def measure(case: Path, way: str, setting: str, channels_last: bool, steps: int) -> dict[str, float]:
    # While memory is measured, a freed tensor goes straight back to the system. Otherwise PyTorch would be charged for
    # the holes in the heap, which can hide what a checkpoint saves. The timed steps may reuse the heap, as is usual.
    return_freed_blocks_from(FIRST_THRESHOLD)
    model, x = normalised.build(case.name), torch.from_numpy(load_arrays(case / "inputs")["x"])
    if channels_last:
        layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=layout), x.to(memory_format=layout)
    forward = WAYS[way](model, setting)
    first_seconds = timed_step(model, forward, x)

    reset_peak()
    seconds = [timed_step(model, forward, x)]
    peak = status_bytes("VmHWM")

    return_freed_blocks_from(LAST_THRESHOLD)
    seconds += [timed_step(model, forward, x) for _ in range(steps)]
    del forward
    peak -= resting_bytes()

    expected = load_arrays(case / "expected")["gradient"]
    error = float(np.linalg.norm(gradient_of(model) - expected) / np.linalg.norm(expected))
    return {"peak_bytes": peak, "seconds": min(seconds), "first_seconds": first_seconds, "error": error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("way", choices=WAYS)
    parser.add_argument("setting", help=f"a budget or 'none', one of {', '.join(CHECKPOINTED)}, or a share from 0 to 1")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="after the first, and the one that measures memory")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print(json.dumps(measure(args.case, args.way, args.setting, args.channels_last, args.steps)))


if __name__ == "__main__":
    main()
