"""Makes cases with PyTorch's TorchScript exporter. Each is made once, and then found in the cache."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from . import normalised, steps, zoo
from .cases import CACHE, creating, save_arrays
from .networks import WORKLOADS, as_tuple

Tensors = dict[str, Tensor]


def write(case: Path, model: nn.Module, inputs: Tensors, outputs: Tensors) -> None:
    """Writes a case. A model in training mode is exported as such, and `outputs` are then its targets."""
    torch.backends.mha.set_fastpath_enabled(False)  # the fused attention operator has no ONNX form
    with creating(case) as folder, warnings.catch_warnings(), torch.set_grad_enabled(model.training):
        warnings.simplefilter("ignore")  # the tracer warns about shapes, which are fixed here
        for kind, tensors in (("inputs", inputs), ("targets" if model.training else "expected", outputs)):
            save_arrays(folder / kind, {name: tensor.contiguous().numpy() for name, tensor in tensors.items()})
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            str(folder / "model.onnx"),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=False,
            opset_version=18,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=not model.training,
        )


def named(names: Iterable[str], tensors: Iterable[Tensor]) -> Tensors:
    return dict(zip(names, tensors, strict=True))


def reference_case(name: str, training: bool = False) -> Path:
    case = CACHE / ("training" if training else "reference") / name
    if not case.exists():
        workload = WORKLOADS[name]
        model, example = workload.build()
        with torch.no_grad():
            outputs = as_tuple(model(*example))
        if training:
            outputs = tuple(map(torch.rand_like, outputs))
        write(case, model.train(training), named(workload.inputs, example), named(workload.outputs, outputs))
    return case


def step_case(name: str) -> Path:
    """A case without a model file, since its network goes through `wrap`. It expects plain PyTorch's gradient."""
    case = CACHE / "steps" / name
    if not case.exists():
        write_step(case, normalised.INPUT_SHAPES[name])
    return case


def write_step(case: Path, shape: Sequence[int]) -> None:
    model, x = normalised.build(case.name), torch.randn(shape)
    steps.timed_step(model, model, x)
    with creating(case) as folder:
        save_arrays(folder / "inputs", {"x": x.numpy()})
        save_arrays(folder / "expected", {"gradient": steps.gradient_of(model)})


def torchvision_case(name: str) -> Path:
    case = CACHE / "torchvision" / name
    if not case.exists():
        model, sample, output = zoo.build(name)
        write(case, model, {"input": sample}, {"output": output})
    return case
