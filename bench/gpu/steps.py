"""Times a training step with SGD in bf16, in PyTorch and in lowtide at shares of PyTorch's memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import torch
from torch import nn

import lowtide.torch
from bench.cases import MIB, Failure, scratch
from bench.measure import Figures
from bench.networks import Workload

from .models import write_model
from .results import command

STEPS = 5
RATE = 1e-3
# A share of eager PyTorch's memory, whether the host may help, and the target for the time as a multiple of PyTorch's.
TARGETS = ((0.3, False, 1.3), (0.1, True, 2.0))


def in_pytorch(workload: Workload, prepare: Callable[[nn.Module], Callable[..., torch.Tensor]]) -> Figures:
    """The peak is what PyTorch's allocator has handed out, with the weights, the input and the target."""
    if not torch.cuda.is_available():
        raise Failure("PyTorch sees no card")
    model, (x,) = workload.build()
    layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    model, x = model.train().to("cuda", memory_format=layout), x.to("cuda", memory_format=layout)
    forward, optimizer = prepare(model), torch.optim.SGD(model.parameters(), RATE)
    target, seconds = None, []
    for _ in range(1 + STEPS):
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16):
            y = forward(x)
            target = torch.rand_like(y) if target is None else target
            loss = nn.functional.mse_loss(y, target)
        del y
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return {"peak_bytes": torch.cuda.max_memory_allocated(), "seconds": min(seconds[1:])}


def attempt(case: str, measure: Callable[..., Figures], *arguments: object) -> Figures:
    try:
        return {"case": case} | measure(*arguments)
    except (Failure, lowtide.Error) as failure:
        return {"case": case, "failure": str(failure)}


def predicted_peak(workload: Workload) -> int:
    model, example = workload.build()
    options = {"optimizer": torch.optim.SGD, "autocast": torch.bfloat16, "device": "cuda"}
    return lowtide.torch.explain(model.train(), *example, **options).peak_bytes


def beside(row: Figures, eager: Figures, target: float | None = None) -> Figures:
    if "seconds" not in row or "seconds" not in eager:
        return row
    held = row.get("peak_bytes") or row["planned_bytes"]
    shares = {"memory_share": held / eager["peak_bytes"], "time_share": row["seconds"] / eager["seconds"]}
    return row | shares | ({"target": target} if target else {})


def steps(workload: Workload) -> Iterator[Figures]:
    eager = attempt("eager PyTorch", in_pytorch, workload, lambda model: model)
    yield eager
    peak = eager.get("peak_bytes") or predicted_peak(workload)
    torch.cuda.empty_cache()
    with scratch() as folder:
        write_model(workload, folder, training=True)
        on_card = ("--device", "cuda", "--precision", "bf16", "--lr", RATE)
        unaided = ("--host-budget", command("plan", workload, folder, *on_card)["host_bytes"] + 32 * MIB)

        def train(*options: object) -> Figures:
            report = command("train", workload, folder, *on_card, "--steps", 1 + STEPS, *options)
            return {key: report[key] for key in ("planned_bytes", "estimated_seconds")} | {
                "seconds": min(report["seconds"])
            }

        yield beside(attempt("train, ample", train), eager)
        for share, host_helps, target in TARGETS:
            options = ("--budget", int(share * peak), *(() if host_helps else unaided))
            yield beside(attempt(f"train, {share}{' with the host' * host_helps}", train, *options), eager, target)
    share, _, target = TARGETS[0]
    wrapped = attempt(f"wrap, {share}", in_pytorch, workload, lambda m: lowtide.torch.wrap(m, int(share * peak)))
    yield beside(wrapped, eager, target)


def compiled(workload: Workload) -> Iterator[Figures]:
    yield attempt("torch.compile", in_pytorch, workload, lambda model: torch.compile(model, dynamic=False))
