"""Times one recurrent layer against ONNX Runtime and PyTorch, and its training step against PyTorch's.

python -m bench.recurrent [THREADS]
"""

from __future__ import annotations

import io
import sys
import time
import timeit
from collections.abc import Callable

import torch
from torch import Tensor, nn

import lowtide
import lowtide.torch

from .pages import table

REPEATS = 5
SETTLING_SECONDS = 0.05  # for the threads of the runtime before to stop spinning

# The layer, its batch, its steps and its units. It has as many inputs as units.
SHAPES: list[tuple[type[nn.RNNBase], int, int, int]] = [
    (nn.LSTM, 1, 1000, 64),
    (nn.LSTM, 1, 500, 256),
    (nn.LSTM, 1, 100, 1024),
    (nn.LSTM, 32, 200, 64),
    (nn.LSTM, 32, 50, 512),
    (nn.GRU, 1, 1000, 64),
    (nn.GRU, 1, 200, 512),
    (nn.GRU, 32, 100, 256),
]


class Outputs(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)[0]


def best_seconds(run: Callable[[], object]) -> float:
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    time.sleep(SETTLING_SECONDS)
    run()
    return min(timeit.repeat(run, timer=clock, number=1, repeat=REPEATS))


def row(kind: type[nn.RNNBase], batch: int, steps: int, units: int, threads: int) -> list[str]:
    import onnxruntime  # after PyTorch, which may need a newer C++ library than this would load

    module, x, file = Outputs(kind(units, units)), torch.randn(steps, batch, units), io.BytesIO()
    torch.onnx.export(module, (x,), file, input_names=["x"], dynamo=False)
    options, feed = onnxruntime.SessionOptions(), {"x": x.numpy()}
    options.intra_op_num_threads = threads
    with lowtide.Session(file.getvalue(), threads=threads) as session, torch.no_grad():
        ours, in_pytorch = best_seconds(lambda: session.run(None, feed)), best_seconds(lambda: module(x))
    peer = onnxruntime.InferenceSession(file.getvalue(), options)
    in_runtime = best_seconds(lambda: peer.run(None, feed))

    def training(net: nn.Module) -> float:
        return best_seconds(lambda: torch.autograd.grad(net(x), [x, *module.parameters()], x))

    x.requires_grad_()
    times = [ours, in_runtime, in_pytorch, training(lowtide.torch.wrap(module)), training(module)]
    return [kind.__name__, str(batch), f"{steps:,}", f"{units:,}", *(f"{1e3 * seconds:.1f}" for seconds in times)]


def main() -> None:
    torch.set_num_threads(threads := int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    titles = ["Layer", "Batch", "Steps", "Units", "lowtide", "ONNX Runtime", "PyTorch", "Step, `wrap`", "Step, PyTorch"]
    print(table(titles, [row(*shape, threads) for shape in SHAPES]))


if __name__ == "__main__":
    main()
