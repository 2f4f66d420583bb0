"""Compares a training step through lowtide.torch.wrap with plain PyTorch's, on the reference networks at full size.

python -m bench.wrap accuracy [NAME...]    gradients and running statistics
python -m bench.wrap cost [NAME...]        peak memory and time, each in a process of its own
"""

from __future__ import annotations

import argparse
import copy
import json
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import torch._dynamo  # the optimiser would otherwise import this during the measurement
from torch import Tensor, nn

import lowtide.torch

from .measure import THREADS, output_of
from .networks import WORKLOADS, as_tuple
from .pages import table

BUDGETS = {"video3d": "192M", "towers3d": "256M", "encdec": "256M", "tracker": "768M", "separator": "512M"}


def loss_of(model: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
    return sum(nn.functional.mse_loss(y, torch.full((), 0.5).expand_as(y)) for y in as_tuple(model(*inputs)))


def effects(model: nn.Module, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    """The loss, the gradients, and how far each buffer moves."""
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    loss = loss_of(model, inputs)
    loss.backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
    moves = {name: (buffer - before[name]).float() for name, buffer in model.named_buffers()}
    return {"loss": loss.detach(), **gradients, **moves}


def worst_miss(model: nn.Module, inputs: Sequence[Tensor], budget: str) -> tuple[str, float, float]:
    """The tensor whose error is the largest share of what is allowed, that share, and the median relative error.

    A deep network's gradient is sensitive to rounding, since a ReLU or a maximum may flip. So the allowance is
    measured: five times what PyTorch's own result moves when the inputs move by one part in 100,000, plus 0.1%.
    """
    expected = effects(copy.deepcopy(model), inputs)
    nudged = effects(copy.deepcopy(model), [x * (1 + 1e-5 * torch.randn_like(x)) for x in inputs])
    found = effects(lowtide.torch.wrap(copy.deepcopy(model), budget), inputs)
    if found.keys() != expected.keys():
        return min(found.keys() ^ expected.keys()), float("inf"), float("inf")
    start = model.state_dict()
    shares, errors = {}, []
    for name, values in expected.items():
        rounding = 1e-6 * (1 + start.get(name, values).float().norm())
        allowed = 1e-3 * values.norm() + 5 * (values - nudged[name]).norm() + rounding
        miss = (found[name] - values).norm().nan_to_num(float("inf"))
        shares[name] = float(miss / allowed)
        errors.append(float(miss / values.norm().clamp(min=1e-30)))
    worst = max(shares, key=shares.__getitem__)
    return worst, shares[worst], sorted(errors)[len(errors) // 2]


def build(name: str) -> tuple[nn.Module, list[Tensor]]:
    torch.manual_seed(0)
    return WORKLOADS[name].network().train(), [torch.rand(shape) for shape in WORKLOADS[name].inputs.values()]


def accuracy(names: Sequence[str]) -> None:
    results = {name: worst_miss(*build(name), BUDGETS[name]) for name in names}
    rows = [(name, f"{median:.0e}", f"{share:.2f}", worst) for name, (worst, share, median) in results.items()]
    print(table(("Network", "Median relative error", "Worst share of the allowance", "In"), rows))
    if any(share > 1 for _, share, _ in results.values()):
        raise SystemExit("some results are not PyTorch's")


def status_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_steps(name: str, wrapped: bool) -> dict[str, float]:
    """Three steps of Adam. The peak leaves out only what the interpreter and PyTorch hold once imported."""
    idle = status_mib("VmRSS")
    model, inputs = build(name)
    model = lowtide.torch.wrap(model, BUDGETS[name]) if wrapped else model
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        loss_of(model, inputs).backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    return {"mib": status_mib("VmHWM") - idle, "seconds": min(seconds[1:]), "first": seconds[0]}


def cost(names: Sequence[str]) -> None:
    rows = []
    for name in names:
        plain, ours = (
            json.loads(output_of(sys.executable, "-m", "bench.wrap", who, name)) for who in ("torch", "ours")
        )
        memory = (f"{figures['mib']:.0f}" for figures in (plain, ours))
        times = (f"{seconds:.1f}" for seconds in (plain["seconds"], ours["seconds"], ours["first"]))
        rows.append((name, BUDGETS[name], *memory, *times))
    print(
        table(("Network", "Budget", "PyTorch, MiB", "Wrapped, MiB", "PyTorch, s", "Wrapped, s", "First step, s"), rows)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("accuracy", "cost", "torch", "ours"), help="the last two are halves of cost")
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(BUDGETS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BUDGETS.keys():
        parser.error(f"{min(unknown)} is none of {', '.join(BUDGETS)}")
    torch.set_num_threads(THREADS)
    if arguments.what == "accuracy":
        accuracy(arguments.names)
    elif arguments.what == "cost":
        cost(arguments.names)
    else:
        print(json.dumps(measure_steps(arguments.names[0], wrapped=arguments.what == "ours")))


if __name__ == "__main__":
    main()
