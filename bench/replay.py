"""Plans a training step of the reference networks for a GPU, at full size, beside PyTorch's own peak.

python -m bench.replay [NAME...]

It runs nothing, so it needs no GPU and gives no times.
"""

from __future__ import annotations

import argparse

import torch

from lowtide.sizes import parse_budget
from lowtide.torch import explain
from lowtide.torch.capture import capture
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.engine import Operands, Settings
from lowtide.torch.replay import ReplayEngine

from .networks import WORKLOADS
from .pages import mib, table

TRAINABLE = [name for name in WORKLOADS if name != "detector"]


def total(outputs: torch.Tensor | tuple[torch.Tensor, ...]) -> torch.Tensor:
    """A loss that holds nothing, since lowtide's side of the table has no loss either."""
    return torch.stack([y.sum() for y in ((outputs,) if isinstance(outputs, torch.Tensor) else outputs)]).sum()


def row_of(name: str) -> list[str]:
    workload = WORKLOADS[name]
    with torch.device("meta"):
        model, inputs = workload.network(), [torch.empty(shape) for shape in workload.inputs.values()]
    captured, state = capture(model, tuple(inputs)), named_tensors(model)
    weights = {key: state[key] for key in captured.weights}
    call = Operands(inputs, weights, [tensor.requires_grad for tensor in (*inputs, *weights.values())], seed=0)
    script = ReplayEngine(captured, Settings(parse_budget("min")), torch.device("meta")).script_for(call)

    outputs = (torch.empty(port.shape, dtype=port.dtype, device="meta") for port in captured.outputs)
    with_gradients = sum(2 * tensor.nbytes for tensor in (*weights.values(), *outputs))
    peak = script.planned_bytes + with_gradients + sum(x.nbytes for x in inputs)
    theirs = explain(model, *inputs, loss=total, device="cpu").peak_bytes
    return [name, mib(theirs), mib(script.planned_bytes), mib(peak), str(len(script.forward) + len(script.backward))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=TRAINABLE)
    names = parser.parse_args().names
    if unknown := set(names) - set(TRAINABLE):
        parser.error(f"'{min(unknown)}' is none of {', '.join(TRAINABLE)}")
    columns = ["Network", "PyTorch, MiB", "Smallest budget, MiB", "Total, MiB", "Steps in the plan"]
    print(table(columns, map(row_of, names)))


if __name__ == "__main__":
    main()
