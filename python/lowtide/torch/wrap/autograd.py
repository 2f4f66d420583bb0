"""One pass through a capture, as one node of PyTorch's autograd graph."""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import Node

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.locations import refusal
from lowtide.torch.engine import Operands
from lowtide.torch.operands import check_readable, readable_gradient

from .changes import changed_in_place, refuse_shared_memory
from .invocation import Invocation

UseEngine = Callable[[Callable[[Any], Any]], Any]  # calls the function that it is given with an Engine
# From a pass's operands, directions for some of them, and numbers of outputs, to those outputs' derivatives.
Tangents = Callable[[Mapping[str, Tensor], Mapping[str, Tensor], Sequence[int]], Sequence[Tensor]]

# A buffer of up to this many elements is copied for the backward pass.
_SMALL_BUFFER = 2**14


@dataclass(frozen=True)
class _Pass:
    """What a pass needs besides its operands, which are the graph's inputs and then its weights.

    Only autograd holds the operands, so that it can free them after the backward pass.
    """

    captured: Captured
    use_engine: UseEngine
    names: list[str]
    wanted: list[bool]
    buffers: list[bool]
    seed: int
    tangents: Tangents | None

    def call(self, operands: Sequence[Tensor]) -> Operands:
        return Operands.of(self.captured, operands, self.wanted, self.seed)

    def gradients(self, token: object, operands: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> dict[str, Tensor]:
        """Runs the backward pass, and returns the gradients of the operands that the outputs' gradients reach."""
        sources = zip(seeds, self.captured.depends, strict=True)
        if not (reached := {name for seed, names in sources if seed is not None for name in names}):
            return {}
        call, dense = self.call(operands), [None if seed is None else readable_gradient(seed) for seed in seeds]
        gradients = self.use_engine(lambda engine: engine.backward(call, token, dense))
        return {name: g for name, g in zip(self.names, gradients, strict=True) if name in reached and g is not None}

    def keep(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """What to save for backward. Buffers are copied, as later passes or DistributedDataParallel may change them."""
        changed = set(changed_in_place(self.captured))
        return [
            operand.clone() if name in changed or (buffer and operand.numel() <= _SMALL_BUFFER) else operand
            for name, buffer, operand in zip(self.names, self.buffers, operands, strict=True)
        ]


class Lowtide(torch.autograd.Function):
    """The autograd function of a pass. Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, this: _Pass, *operands: Tensor) -> tuple[Tensor, ...]:
        if any(this.wanted):
            ctx.save_for_backward(*this.keep(operands))
        outputs, ctx.token = this.use_engine(lambda engine: engine.forward(this.call(operands)))
        wanted = {name for name, wants in zip(this.names, this.wanted, strict=True) if wants}
        sources = zip(outputs, this.captured.depends, strict=True)
        ctx.mark_non_differentiable(*(output for output, names in sources if wanted.isdisjoint(names)))
        ctx.set_materialize_grads(False)
        ctx.this = this
        ctx.masks = {number: outputs[number] for sparse in this.captured.sparse.values() for number in sparse.masks}
        return tuple(outputs)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        this: _Pass = ctx.this
        if all(gradient is None for gradient in grad_outputs):
            return (None,) * (1 + len(this.names))
        if torch.is_grad_enabled():
            return None, *LowtideGradient.apply(this, ctx.token, *ctx.saved_tensors, *grad_outputs)
        found = this.gradients(ctx.token, ctx.saved_tensors, grad_outputs)
        used = {number for number, gradient in enumerate(grad_outputs) if gradient is not None}
        for name in found.keys() & this.captured.sparse.keys():
            found[name] = this.captured.sparse[name].from_dense(found[name], ctx.masks, used)
        return None, *map(found.get, this.names)


class LowtideGradient(torch.autograd.Function):
    """A backward pass under `create_graph=True`. tangents.py explains its own backward pass."""

    @staticmethod
    def forward(ctx: Any, this: _Pass, token: object, *tensors: Any) -> tuple[Tensor | None, ...]:
        """`tensors` are the pass's operands, and then its outputs' gradients."""
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.this, count = this, len(this.names)
        found = this.gradients(token, tensors[:count], tensors[count:])
        return tuple(found[n].to(x.dtype) if n in found else None for n, x in zip(this.names, tensors, strict=False))

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *of_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        this: _Pass = ctx.this
        if torch.is_grad_enabled() or not this.tangents:
            raise UsageError("a wrapped module has no third derivative: call the original module for that term")
        tensors, count = ctx.saved_tensors, len(this.names)
        directions = {name: v for name, v in zip(this.names, of_gradients, strict=True) if v is not None}
        seeds = {number: g for number, g in enumerate(tensors[count:]) if g is not None}
        if not directions:
            return (None,) * (2 + len(tensors))
        leaves = [x.detach().requires_grad_(wanted) for x, wanted in zip(tensors, this.wanted, strict=False)]
        with torch.enable_grad():
            tangents = dict(
                zip(
                    seeds,
                    this.tangents(dict(zip(this.names, leaves, strict=True)), directions, list(seeds)),
                    strict=True,
                )
            )
        varying, sources = [n for n, t in tangents.items() if t.requires_grad], [x for x in leaves if x.requires_grad]
        if varying:
            torch.autograd.backward([tangents[n] for n in varying], [seeds[n] for n in varying], inputs=sources)
        of_seeds = (tangents[n].detach() if n in tangents else None for n in range(len(tensors) - count))
        return None, None, *(leaf.grad for leaf in leaves), *of_seeds


def _checked(name: str, tensor: Tensor, device: torch.device, is_weight: bool) -> Tensor:
    check_readable(f"'{name}'", tensor)
    if tensor.device != device and (tensor.dim() or not tensor.is_cpu):
        raise UsageError(f"'{name}' is on {tensor.device}, and other tensors of the call are on {device}")
    if tensor.dtype == torch.float64 and is_weight:
        raise UsageError(f"'{name}' is float64, but lowtide's weights are float32: convert the module with .float()")
    return tensor.to(device)


def operands_of(captured: Captured, invocation: Invocation) -> tuple[list[str], list[Tensor], list[bool]]:
    """The names and tensors of the graph's inputs and weights, and whether each is to get a gradient."""
    state = [*captured.input_buffers, *captured.weights]
    names = [*(port.name for port in captured.inputs), *state]
    tensors = [*invocation.inputs, *(invocation.tensors[name] for name in state)]
    reached = frozenset().union(*captured.depends) if torch.is_grad_enabled() else frozenset()
    return names, tensors, [t.requires_grad and name in reached for name, t in zip(names, tensors, strict=True)]


@dataclass(frozen=True)
class Outcome:
    outputs: Sequence[Tensor]  # those of the capture's graph
    node: Node | None  # autograd's node for the pass, which has saved the inputs first


def run_pass(
    captured: Captured, invocation: Invocation, use_engine: UseEngine, tangents: Tangents | None = None
) -> Outcome:
    """Runs the forward pass. It leaves the module's state as it is, apart from the running statistics."""
    names, tensors, wanted = operands_of(captured, invocation)
    if problems := captured.gradient_problems(set(itertools.compress(names, wanted))):
        raise refusal(captured.graph.name, problems)
    tensors = [_checked(n, t, invocation.device, n in captured.weights) for n, t in zip(names, tensors, strict=True)]
    refuse_shared_memory(captured, invocation, dict(zip(names, tensors, strict=True)))
    buffers = [i >= len(invocation.inputs) and not isinstance(t, torch.nn.Parameter) for i, t in enumerate(tensors)]
    seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_()) if captured.random else 0
    this = _Pass(captured, use_engine, names, wanted, buffers, seed, tangents)
    # A tensor that gets no gradient is kept out of autograd's graph, so that DistributedDataParallel finds it unused.
    operands = (t.detach() if t.requires_grad and not wants else t for t, wants in zip(tensors, wanted, strict=True))
    outputs = Lowtide.apply(this, *operands) if captured.outputs else ()
    return Outcome(outputs, next((output.grad_fn for output in outputs if output.grad_fn), None))


def refuse_later_hooks(intermediates: Sequence[Any], nodes: Sequence[Node]) -> None:
    """Autograd only sees the part of such a tensor's gradient that comes from outside the graph."""
    tensors = [weakref.ref(x) for x in intermediates if isinstance(x, Tensor) and x.grad_fn in nodes]

    def check(_: object) -> None:
        if any(x is not None and (x.retains_grad or internals.has_gradient_hooks(x)) for x in (t() for t in tensors)):
            raise UsageError(
                "a hook or retain_grad() asks for the gradient of a tensor from the middle of a graph, which would be "
                "incomplete: take that tensor from a forward hook on its layer, or add the hook inside forward()"
            )

    for node in nodes if tensors else ():
        node.register_prehook(check)
