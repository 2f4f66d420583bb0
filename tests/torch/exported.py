"""Compares an exported module with PyTorch: results, gradients and running statistics."""

import copy
import ctypes

import onnx
import onnxruntime
import torch
from torch import nn

from lowtide import _native
from lowtide._native import call, lib
from lowtide._options import session_options
from lowtide.torch.capture import capture, onnx_file
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.structure import flatten


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


class Function(nn.Module):
    """`function(*layers, *inputs)` as a module."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


class Trainer:
    """The C trainer on a capture, or on another `source` with its inputs and outputs, bound to copies of `state`."""

    def __init__(self, captured, state, source=None):
        self.source = source or captured.model_source()
        self.captured, self.handle = captured, ctypes.c_void_p()
        call(lib.lt_trainer_open_from, self.source, session_options(threads=1), None, self.handle)
        self.session = lib.lt_trainer_session(self.handle)
        self.weights = {name: state[name].detach().float().clone().contiguous() for name in captured.weights}
        self.input_buffers = [state[name] for name in captured.input_buffers]
        self.gradients = {}
        for name, weight in self.weights.items():
            index = lib.lt_trainer_find_weight(self.handle, name.encode())
            self._bind(lib.lt_bind_weight_memory, index, weight)
            if any(name in sources for sources in captured.depends):
                self.gradients[name] = self._bind(lib.lt_bind_weight_gradient, index, torch.zeros_like(weight))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        lib.lt_trainer_close(self.handle)

    def _bind(self, function, index, tensor):
        call(function, self.handle, index, tensor.data_ptr(), tensor.numel())
        return tensor

    def forward(self, inputs):
        self.inputs = [x.detach().contiguous() for x in [*inputs, *self.input_buffers]]
        self.ticket = _native.lt_ticket()
        for index, x in enumerate(self.inputs):
            dtype = _native.DTYPES.index(str(x.dtype).removeprefix("torch."))
            call(lib.lt_bind_input_memory, self.session, index, dtype, _native.lt_shape.of(x.shape), x.data_ptr())
        for index, port in enumerate(self.captured.inputs):
            if port.dtype.is_floating_point:
                self.gradients[port.name] = self._bind(lib.lt_bind_input_gradient, index, torch.zeros(port.shape))
        ports = self.captured.outputs
        outputs = [torch.empty(p.shape, dtype=torch.float32 if p.dtype == torch.bfloat16 else p.dtype) for p in ports]
        for index, y in enumerate(outputs):
            call(lib.lt_bind_output_memory, self.session, index, y.data_ptr(), y.nbytes)
        call(lib.lt_trainer_forward, self.handle, None, self.ticket)
        return [y.to(port.dtype) for y, port in zip(outputs, ports, strict=True)]

    def backward(self, seeds):
        for index, seed in seeds.items():
            self._bind(lib.lt_bind_output_gradient, index, seed)
        call(lib.lt_trainer_backward, self.handle, self.ticket, None)


def run_in_onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(path), options)
    feeds = {port.name: x.detach().numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return [torch.from_numpy(y) for y in session.run(None, feeds)]


def compare(module, args, folder, *, peer=True, gradients=True):
    """Returns {what: (found, expected)}. The module itself is not run."""
    inputs, arguments = flatten(args)
    captured, state = capture(module, args), named_tensors(module)
    onnx_file.write(captured.graph, folder / "whole.onnx", state)
    onnx.checker.check_model(folder / "whole.onnx", full_check=True)

    twin = copy.deepcopy(module)
    leaves = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
    expected, structure = flatten(twin(*arguments.rebuild(leaves)))
    assert captured.results == structure
    labels = [".".join(map(str, path)) for path in structure.paths()]
    pairs = {}

    def add_results(runtime, outputs):
        found = flatten(captured.rebuild(outputs, inputs))[0]
        pairs.update({f"{label} in {runtime}": pair for label, *pair in zip(labels, found, expected, strict=True)})

    if peer and not captured.training:
        add_results("ONNX Runtime", run_in_onnx_runtime(folder / "whole.onnx", inputs))
    results = {source: y for source, y in zip(captured.sources, expected, strict=True) if source >= 0}
    seeds = {index: noise(*y.shape, seed=index) for index, y in results.items() if y.requires_grad and gradients}
    with Trainer(captured, state) as trainer:
        outputs = trainer.forward(inputs)
        add_results("lowtide", outputs)
        if seeds:
            trainer.backward(seeds)
            torch.autograd.backward(
                [results[i] for i in seeds], [seed.to(results[i].dtype) for i, seed in seeds.items()]
            )

    trained = dict(twin.named_parameters()) | {port.name: x for port, x in zip(captured.inputs, leaves, strict=True)}
    for name, tensor in trained.items():
        if tensor.requires_grad and seeds:
            zeros = torch.zeros(tensor.shape)
            wanted = zeros if tensor.grad is None else tensor.grad.float()
            pairs[f"{name} gradient"] = trainer.gradients.get(name, zeros), wanted
    after = state | {name: trainer.weights[name] for name in captured.updated_statistics}
    after |= {name: state[name] + step for name, step in captured.increments.items()}
    after |= zip(captured.updated, outputs[len(results) :], strict=True)
    return pairs | {f"{name} afterwards": (after[name], buffer) for name, buffer in twin.named_buffers()}


def differences(pairs, tolerance=1e-4):
    """The pairs that differ by more than `tolerance` of the largest expected element, or of 1."""
    found = {}
    for what, (actual, expected) in pairs.items():
        scale = max(1, expected.detach().double().nan_to_num(0, 0, 0).abs().max().item()) if expected.numel() else 1
        try:
            torch.testing.assert_close(actual, expected.detach(), rtol=0, atol=tolerance * scale, equal_nan=True)
        except AssertionError as error:
            found[what] = " ".join(str(error).split())
    return found


class Cases(nn.Module):
    """Independent cases side by side, since one capture is much quicker than many."""

    def __init__(self, cases):
        super().__init__()
        modules = {
            name: case[0] if isinstance(case[0], nn.Module) else Function(case[0]) for name, case in cases.items()
        }
        self.names, self.cases = list(cases), nn.ModuleDict({f"case_{name}": m for name, m in modules.items()})

    def forward(self, given):
        return {name: self.cases[f"case_{name}"](*given[name]) for name in self.names}


def compare_cases(cases, folder, **options):
    """A case is a function or a module, and then its inputs: tensors, or the shapes of noise."""
    given = {
        name: [noise(*x, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(case[1:])]
        for name, case in cases.items()
    }
    return compare(Cases(cases), (given,), folder, **options)
