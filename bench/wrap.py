"""Compares a training step through lowtide.torch.wrap with plain PyTorch's, on the reference networks at full size.

python -m bench.wrap accuracy [NAME...]    gradients and running statistics
python -m bench.wrap cost [NAME...]        peak memory and time, each in a process of its own
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch._dynamo  # the optimiser would otherwise import this during the measurement
from torch import Tensor, nn

import lowtide.torch

from .agreement import Job, Reference, Verdict
from .cases import MIB
from .measure import THREADS, output_of
from .networks import WORKLOADS, as_tuple
from .pages import table
from .peers import status_bytes

BUDGETS = {"video3d": "192M", "towers3d": "256M", "encdec": "256M", "tracker": "768M", "separator": "512M"}


def loss_of(result: Tensor | tuple[Tensor, ...], _target: None = None) -> Tensor:
    return sum(nn.functional.mse_loss(y, torch.full((), 0.5).expand_as(y)) for y in as_tuple(result))


def verdict_on(model: nn.Module, inputs: Sequence[Tensor], budget: str) -> Verdict:
    job = Job(model, tuple(inputs), None, loss_of)
    return Reference(job, [1e-5]).judge(replace(job, model=lowtide.torch.wrap(model, budget)).effects())


def build(name: str) -> tuple[nn.Module, list[Tensor]]:
    torch.manual_seed(0)
    return WORKLOADS[name].network().train(), [torch.rand(shape) for shape in WORKLOADS[name].inputs.values()]


def accuracy(names: Sequence[str]) -> None:
    results = {name: verdict_on(*build(name), BUDGETS[name]) for name in names}
    rows = [(name, f"{found.error:.0e}", f"{found.share:.2f}", found.worst) for name, found in results.items()]
    print(table(("Network", "Median relative error", "Worst share of the tolerance", "In"), rows))
    if any(found.share > 1 for found in results.values()):
        raise SystemExit("some results are not PyTorch's")


def measure_steps(name: str, wrapped: bool) -> dict[str, float]:
    """Three steps of Adam. The peak leaves out only what the interpreter and PyTorch hold once imported."""
    idle = status_bytes("VmRSS")
    model, inputs = build(name)
    model = lowtide.torch.wrap(model, BUDGETS[name]) if wrapped else model
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        loss_of(model(*inputs)).backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    return {"mib": (status_bytes("VmHWM") - idle) / MIB, "seconds": min(seconds[1:]), "first": seconds[0]}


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
