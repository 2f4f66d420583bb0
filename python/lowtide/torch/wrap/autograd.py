"""One pass through a capture, as one node of PyTorch's autograd graph."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import Tensor
from torch.autograd.graph import Node

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.foreign_calls import History
from lowtide.torch.capture.generators import Generators
from lowtide.torch.capture.locations import refusal
from lowtide.torch.engine import Operands, Ready
from lowtide.torch.operands import check_readable, readable_gradient

from .changes import changed_in_place, refuse_shared_memory, store_changes
from .delivery import Gate, Gates
from .invocation import Invocation

UseEngine = Callable[[Callable[[Any], Any]], Any]  # calls the function that it is given with an Engine
# From a pass's operands, directions for some of them, numbers of outputs and the seed, to those outputs' derivatives.
Tangents = Callable[[Mapping[str, Tensor], Mapping[str, Tensor], Sequence[int], int], Sequence[Tensor]]
# From a pass's operands to its outputs by their numbers, computed in a way that autograd can differentiate twice.
Redo = Callable[[Mapping[str, Tensor]], Mapping[int, Tensor]]

# A buffer of up to this many elements is copied for the backward pass.
_SMALL_BUFFER = 2**14


def no_second_derivative(cause: str) -> UsageError:
    return UsageError(
        f"create_graph=True cannot go through this wrapped module, because {cause}: "
        "call the original module for that term of the loss"
    )


@dataclass(frozen=True)
class _Pass:
    """What a pass needs besides its operands, which are the graph's inputs and then its weights.

    Only autograd holds the operands, so that it can free them after the backward pass.
    """

    captured: Captured
    use_engine: UseEngine
    names: list[str]
    wanted: list[bool]
    copied: list[bool]  # whether the operand may change before the backward pass, which then needs a copy
    seed: int
    tangents: Tangents | None
    redo: Redo | None
    gates: Gates | None
    history: History = field(default_factory=dict)
    computed: list[Tensor] = field(default_factory=list)  # the outputs, until autograd has taken them

    def call(self, operands: Sequence[Tensor]) -> Operands:
        return Operands.of(self.captured, operands, self.wanted, self.seed, self.history)

    def gradients(
        self, token: object, operands: Sequence[Tensor], seeds: Sequence[Tensor | None], ready: Ready | None = None
    ) -> dict[str, Tensor]:
        """Runs the backward pass, and returns the gradients of the operands that the outputs' gradients reach."""
        sources = zip(seeds, self.captured.depends, strict=True)
        if not (reached := {name for seed, names in sources if seed is not None for name in names}):
            return {}
        call, dense = self.call(operands), [None if seed is None else readable_gradient(seed) for seed in seeds]

        def if_final(name: str, gradient: Tensor) -> None:
            if ready and name in reached and name not in self.captured.sparse:
                ready(name, gradient)

        gradients = self.use_engine(lambda engine: engine.backward(call, token, dense, ready and if_final))
        return {name: g for name, g in zip(self.names, gradients, strict=True) if name in reached and g is not None}

    def gradients_by_redoing(self, operands: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> list[Tensor | None]:
        """A backward pass that autograd records."""
        if self.captured.random or any(isinstance(known, Generators) for known in self.history.values()):
            raise no_second_derivative(
                "it draws random numbers, and has a part that only PyTorch can differentiate twice"
            )
        own = [x.view_as(x) if wanted else x for x, wanted in zip(operands, self.wanted, strict=True)]
        outputs = cast(Redo, self.redo)(dict(zip(self.names, own, strict=True)))
        used = [number for number, seed in enumerate(seeds) if seed is not None]
        if not outputs.keys() >= set(used):
            raise no_second_derivative("the loss uses a buffer that it changes")
        sources = list(itertools.compress(own, self.wanted))
        results, gradients = [outputs[number] for number in used], [seeds[number] for number in used]
        found = iter(torch.autograd.grad(results, sources, gradients, create_graph=True, allow_unused=True))
        return [next(found) if wanted else None for wanted in self.wanted]

    def keep(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """What to save for backward."""
        return [operand.clone() if copied else operand for copied, operand in zip(self.copied, operands, strict=True)]


class Lowtide(torch.autograd.Function):
    """The autograd function of a pass. Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, this: _Pass, *operands: Tensor) -> tuple[Tensor, ...]:
        if any(this.wanted):
            ctx.save_for_backward(*this.keep(operands))
        outputs, ctx.token = this.use_engine(lambda engine: engine.forward(this.call(operands)))
        this.computed.extend(outputs)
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
        if this.gates:
            this.gates.forget()
        if all(gradient is None for gradient in grad_outputs):
            return (None,) * (1 + len(this.names))
        operands, token, masks = ctx.saved_tensors, ctx.token, ctx.masks
        if torch.is_grad_enabled() and this.redo:
            return None, *this.gradients_by_redoing(operands, grad_outputs)
        if torch.is_grad_enabled():
            return None, *LowtideGradient.apply(this, token, *operands, *grad_outputs)

        def work(ready: Ready | None) -> dict[str, Tensor]:
            found = this.gradients(token, operands, grad_outputs, ready)
            used = {number for number, gradient in enumerate(grad_outputs) if gradient is not None}
            for name in found.keys() & this.captured.sparse.keys():
                found[name] = this.captured.sparse[name].from_dense(found[name], masks, used)
            return found

        # Inside a module's forward(), this thread has the engines to itself, and another would wait for ever.
        if this.gates and not internals.is_inside_ddp():
            this.gates.start(work, next(gradient.device for gradient in grad_outputs if gradient is not None))
            return (None,) * (1 + len(this.names))
        return None, *map(work(None).get, this.names)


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
                    this.tangents(dict(zip(this.names, leaves, strict=True)), directions, list(seeds), this.seed),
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
    names = captured.operand_names
    tensors = [*invocation.inputs, *(invocation.tensors[name] for name in names[len(invocation.inputs) :])]
    reached = frozenset().union(*captured.depends) if torch.is_grad_enabled() else frozenset()
    return names, tensors, [t.requires_grad and name in reached for name, t in zip(names, tensors, strict=True)]


@dataclass(frozen=True)
class Outcome:
    outputs: Sequence[Tensor]  # those of the capture's graph
    node: Node | None  # autograd's node for the pass, which has saved the inputs first


def _is_small_buffer(state: Tensor | None) -> bool:
    """Later passes or DistributedDataParallel may change a buffer."""
    return state is not None and not isinstance(state, torch.nn.Parameter) and state.numel() <= _SMALL_BUFFER


def _for_autograd(name: str, tensor: Tensor, is_wanted: bool, gates: Gates | None) -> Tensor:
    """A tensor without a gradient stays out of autograd's graph, so that DistributedDataParallel finds it unused."""
    if not is_wanted:
        return tensor.detach() if tensor.requires_grad else tensor
    return Gate.apply(gates, name, tensor) if gates else tensor


def _apply(this: _Pass, operands: Sequence[Tensor], invocation: Invocation) -> Sequence[Tensor]:
    """A checkpoint stops its repetition with an exception, when autograd saves the operands after the pass.

    The running statistics have moved by then, so the rest of the state has to follow them.
    """
    try:
        return Lowtide.apply(this, *operands)
    except Exception:
        if this.computed:
            store_changes(this.captured, invocation, [output.detach() for output in this.computed])
        raise
    finally:
        this.computed.clear()


def run_pass(
    captured: Captured,
    invocation: Invocation,
    use_engine: UseEngine,
    tangents: Tangents | None = None,
    redo: Redo | None = None,
    seed: int | None = None,
) -> Outcome:
    """Runs the forward pass. It leaves the module's state as it is, apart from the running statistics."""
    names, tensors, wanted = operands_of(captured, invocation)
    if problems := captured.gradient_problems(set(itertools.compress(names, wanted))):
        raise refusal(captured.graph.name, problems)
    tensors = [_checked(n, t, invocation.device, n in captured.weights) for n, t in zip(names, tensors, strict=True)]
    refuse_shared_memory(captured, invocation, dict(zip(names, tensors, strict=True)))
    changed = set(changed_in_place(captured))
    may_change = [name in changed or _is_small_buffer(invocation.tensors.get(name)) for name in names]
    # A copy that has a gradient is made here, where autograd records it. A second derivative goes through it.
    tensors = [t.clone() if wants and may else t for t, wants, may in zip(tensors, wanted, may_change, strict=True)]
    copied = [may and not wants for wants, may in zip(wanted, may_change, strict=True)]
    if seed is None:
        seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_()) if captured.random else 0
    # DistributedDataParallel's exchanges would fall among a graph's own in an order that depends on each plan.
    overlaps = internals.is_inside_ddp() and not any(node.call.is_exchange for node in captured.calls)
    this = _Pass(captured, use_engine, names, wanted, copied, seed, tangents, redo, Gates() if overlaps else None)
    operands = [_for_autograd(*operand, this.gates) for operand in zip(names, tensors, wanted, strict=True)]
    outputs = _apply(this, operands, invocation) if captured.outputs else ()
    return Outcome(outputs, next((output.grad_fn for output in outputs if output.grad_fn), None))
