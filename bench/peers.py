"""Times one peer on one case, and prints a line of JSON.

`seconds` is the best run after the first: a shared machine only ever adds time.
`start_seconds` is loading and the first run. It and `peak_bytes` leave out the interpreter and the import of the
peer's libraries, so they favour the peer: lowtide's figures are for its whole process.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

from .cases import Arrays, load_arrays, worst_error

Runner = Callable[[Arrays], Arrays | None]  # returns the outputs, unless it runs with other weights than the case's
Loader = Callable[[Path, int], Runner]


def onnxruntime_loader() -> Loader:
    import onnxruntime as ort

    def load(case: Path, threads: int) -> Runner:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = ort.InferenceSession(case / "model.onnx", options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))

    return load


def openvino_loader(precision: str = "f32") -> Loader:
    import openvino as ov

    def load(case: Path, threads: int) -> Runner:
        # Left alone, OpenVINO computes in bf16 wherever the processor has it.
        config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
        model = ov.Core().compile_model(case / "model.onnx", "CPU", config | {"PERFORMANCE_HINT": "LATENCY"})
        return lambda feeds: {name: array for port, array in model(feeds).items() for name in port.get_names()}

    return load


def torch_loader() -> Loader:
    import torch

    from .networks import WORKLOADS

    def load(case: Path, threads: int) -> Runner:
        torch.set_num_threads(threads)
        workload = WORKLOADS[case.name]
        model = workload.network().eval()
        layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
        for weight in model.parameters():
            weight.data = weight.data.contiguous(memory_format=layouts.get(weight.dim(), torch.contiguous_format))

        @torch.inference_mode()
        def run(feeds: Arrays) -> None:
            model(*(torch.from_numpy(feeds[name]) for name in workload.inputs))

        return run

    return load


def torch_training_loader() -> Loader:
    """A run is a step of Adam on the sum of the outputs' mean squared errors."""
    import torch
    import torch._dynamo  # the optimiser imports this; keep it out of the measured growth

    from .networks import WORKLOADS, as_tuple

    def load(case: Path, threads: int) -> Runner:
        torch.set_num_threads(threads)
        workload = WORKLOADS[case.name]
        model = workload.network().train()
        optimizer = torch.optim.Adam(model.parameters(), 1e-4)

        def step(feeds: Arrays) -> None:
            outputs = as_tuple(model(*(torch.from_numpy(feeds[name]) for name in workload.inputs)))
            losses = [torch.nn.functional.mse_loss(y, torch.zeros(()).expand(y.shape)) for y in outputs]
            torch.stack(losses).sum().backward()
            del outputs, losses
            optimizer.step()
            optimizer.zero_grad()

        return step

    return load


PEERS: dict[str, Callable[[], Loader]] = {
    "onnxruntime": onnxruntime_loader,
    "openvino": openvino_loader,
    "openvino-bf16": lambda: openvino_loader("bf16"),
    "torch": torch_loader,
    "torch-training": torch_training_loader,
}


def status_bytes(field: str) -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return 1024 * int(line.split()[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("case", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--runs", type=int, default=5, help="after the first")
    args = parser.parse_args()

    load = PEERS[args.peer]()
    idle = status_bytes("VmRSS")
    start = time.perf_counter()
    run = load(args.case, args.threads)
    feeds = load_arrays(args.case / "inputs")
    run(feeds)
    figures = {"start_seconds": time.perf_counter() - start}
    seconds = []
    for _ in range(args.runs):
        outputs = None  # the previous run's outputs must not count towards the peak
        start = time.perf_counter()
        outputs = run(feeds)
        seconds.append(time.perf_counter() - start)
    figures |= {"seconds": min(seconds), "peak_bytes": status_bytes("VmHWM") - idle}
    if outputs:
        figures["error"] = worst_error(load_arrays(args.case / "expected"), outputs)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
