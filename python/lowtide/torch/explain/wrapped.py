"""Stands in for the calls of wrapped modules during a dry run.

The original's code runs hidden, only to give the shapes of its results. What counts is what PyTorch sees of a real
call: the results, the inputs, which are saved for the backward pass, and the gradients. The module's budget counts from
its first call on. It is planned after the dry run, when the module has its own tensors again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lowtide.errors import BudgetError, CaptureError
from lowtide.sizes import format_bytes, parse_budget
from lowtide.torch.runner import Options, floor_with_spill
from lowtide.torch.structure import Structure, flatten

from .recorder import Recorder
from .tensors import FakeTensor, Spec, backing_of, map_tensors
from .trace import Block, Kind

SMALLEST = Options(parse_budget("min"))
_PLANNER = "lowtide.torch.plan"
Loss = Callable[[Any, Any], Any]


class Unplanned(CaptureError):
    """Some parts have no budget in bytes and cannot be captured as one graph, so what they take is not known."""

    def __init__(self, error: CaptureError, layers: dict[nn.Module, str]) -> None:
        super().__init__(str(error))
        self.modules, self.layers = frozenset(layers), frozenset(layers.values())


@dataclass(frozen=True)
class Part:
    """A wrapped module, or a layer that is predicted as if it were one."""

    module: nn.Module
    options: Options
    loss: Loss | None = None


@dataclass(frozen=True)
class PartCall:
    """All that the plan of one call depends on."""

    part: Part
    method: Callable[..., Any] | None  # None stands for `forward`
    arguments: Structure
    inputs: tuple[tuple[Spec, bool], ...]  # each with whether it requires grad
    modes: tuple[bool, ...]
    grad: bool
    autocast: torch.dtype | None
    others: tuple[Tensor, ...] = field(default=(), compare=False)  # what it reads besides, such as a loss's targets

    def plan(self) -> int | CaptureError:
        """The bytes that the call takes, or why it cannot be planned. Raises BudgetError if it does not fit."""
        try:
            return self._planned_bytes(self.part.options)
        except CaptureError as error:
            return error.with_traceback(None)
        except BudgetError as error:
            spills = self.part.options.spill_dir
            error.advise(error.min_bytes if spills else floor_with_spill(self._floor_spilling_to), _PLANNER)
            raise

    def _floor_spilling_to(self, folder: str) -> int:
        return self._planned_bytes(replace(self.part.options, budget=SMALLEST.budget, spill_dir=folder))

    def _planned_bytes(self, options: Options) -> int:
        from lowtide.torch.wrap.driver import planned_bytes  # loads parts of PyTorch that a prediction does not need

        args, kwargs = self.arguments.rebuild([_meta(spec).requires_grad_(wants) for spec, wants in self.inputs])
        others = [_meta(Spec.of(tensor, 0)) for tensor in self.others]
        with self._in_its_modes():
            return planned_bytes(_Invoker(self), (args, kwargs, others), {}, options)

    @contextmanager
    def _in_its_modes(self) -> Iterator[None]:
        with ExitStack() as stack:
            for layer, training in zip(self.part.module.modules(), self.modes, strict=False):
                stack.callback(setattr, layer, "training", layer.training)
                layer.training = training
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(self.grad))
            stack.enter_context(torch.autocast("cpu", self.autocast, enabled=self.autocast is not None))
            yield


def _meta(spec: Spec) -> Tensor:
    return torch.empty_strided(spec.shape, spec.strides, dtype=spec.dtype, device="meta")


def _block_of(tensor: Tensor) -> Block | None:
    return backing_of(tensor).block if isinstance(tensor, FakeTensor) else None


def _invoke(part: Part, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if part.loss is None or "target" not in kwargs:
        return function(*args, **kwargs)
    return part.loss(function(*args, **{k: v for k, v in kwargs.items() if k != "target"}), kwargs["target"])


def _function_of(part: Part, method: Callable[..., Any] | None) -> Callable[..., Any]:
    return part.module.forward if method is None else method.__get__(part.module)


class _Substituting(TorchFunctionMode):
    """Gives the code inputs in place of the tensors that it closes over. As constants, they would need values."""

    def __init__(self, by_id: dict[int, Tensor]) -> None:
        super().__init__()
        self._by_id = by_id

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        swap = partial(map_tensors, lambda tensor: self._by_id.get(id(tensor), tensor))
        return function(*swap(args), **{name: swap(value) for name, value in (kwargs or {}).items()})


class _Invoker(nn.Module):
    """Makes a method's call, with its loss, the `forward` of a module, since that is what can be captured."""

    def __init__(self, call: PartCall) -> None:
        super().__init__()
        self.module, self.part, self.method = call.part.module, call.part, call.method
        self.other_ids = list(map(id, call.others))

    def forward(self, args: Any, kwargs: Any, others: Sequence[Tensor]) -> Any:
        with _Substituting(dict(zip(self.other_ids, others, strict=True))):
            return _invoke(self.part, _function_of(self.part, self.method), args, kwargs)


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, results: list[Tensor], *operands: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*operands)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *of_results: Tensor | None) -> tuple[Tensor | None, ...]:
        dense = [gradient.float().contiguous() for gradient in of_results if gradient is not None]
        wanted = zip(ctx.saved_tensors, ctx.needs_input_grad[1:], strict=True)
        gradients = [x.new_zeros(x.shape, dtype=torch.float32) if wants else None for x, wants in wanted]
        del dense
        return None, *gradients


class WrappedParts:
    """The calls of wrapped parts in one dry run."""

    def __init__(self, recorder: Recorder, device: str, unplanned: frozenset[nn.Module]) -> None:
        self._recorder, self._device, self._unplanned = recorder, device, unplanned
        self._budgets: dict[Part, Block] = {}
        self._calls: dict[PartCall, None] = {}

    def has(self, module: nn.Module) -> bool:
        """Whether all the module's weights belong to wrapped parts that have been called."""
        wrapped = {id(weight) for part in self._budgets for weight in part.module.parameters()}
        is_a_part = any(vars(module) is vars(part.module) for part in self._budgets)  # they share their attributes
        return is_a_part or {id(weight) in wrapped for weight in module.parameters()} == {True}

    def stand_in(
        self, module: nn.Module, options: Options, args: Any, kwargs: Any, method: Any = None, loss: Loss | None = None
    ) -> Any:
        part = Part(module, options, loss if method is None else None)
        return self.call(part, method, _function_of(part, method), args, kwargs)

    def call_at_smallest_budget(self, layer: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return self.call(Part(layer, SMALLEST), None, forward, args, kwargs)

    def call(
        self, part: Part, method: Callable[..., Any] | None, function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        if self._recorder.hidden:  # a wrapped part inside another runs in the outer one's budget
            return _invoke(part, function, args, kwargs)
        inputs, call = self._describe(part, method, args, kwargs)
        if part.module in self._unplanned:
            return _invoke(part, function, args, kwargs)
        with self._recorder.hiding() as used:
            results, nesting = flatten(_invoke(part, function, args, kwargs))
            new = {y: y.detach().clone() for y in results if isinstance(y, FakeTensor) and backing_of(y).block.hidden}
        others = {block for block in used if block.kind is Kind.INPUTS} - {_block_of(x) for x in inputs}
        self._calls[replace(call, others=tuple(self._recorder.memory.originals_of(others)))] = None
        for copy in new.values():
            self._recorder.reveal(copy)
        if differentiable := [y for y in new if y.requires_grad]:
            weights = [w for w in part.module.parameters() if _block_of(w) in used]
            tracked = _Pass.apply([new[y] for y in differentiable], *inputs, *weights)
            new.update(zip(differentiable, tracked, strict=True))
        return nesting.rebuild([new.get(y, y) for y in results])

    def _describe(self, part: Part, method: Any, args: Any, kwargs: Any) -> tuple[list[Tensor], PartCall]:
        """The call's inputs and its description. A part's first call also reserves its budget."""
        inputs, arguments = flatten((tuple(args), dict(kwargs)))
        specs = tuple((Spec.of(x, 0), x.requires_grad) for x in inputs)
        modes = tuple(layer.training for layer in part.module.modules())
        autocast = torch.get_autocast_dtype(self._device) if torch.is_autocast_enabled(self._device) else None
        if (owner := Part(part.module, part.options)) not in self._budgets:
            self._budgets[owner] = self._recorder.reserve(Kind.WRAPPED)
        return inputs, PartCall(part, method, arguments, specs, modes, torch.is_grad_enabled(), autocast)

    def settle(self, plans: dict[PartCall, int | CaptureError]) -> list[str]:
        """Gives each budget the size of its largest plan, and returns notes. `plans` is a cache for all dry runs."""
        notes = dict.fromkeys(_note(module, "it counts as plain PyTorch") for module in self._unplanned)
        unplanned, errors = {}, []
        for call in self._calls:
            if call not in plans:
                plans[call] = call.plan()
            planned, module, limit = plans[call], call.part.module, call.part.options.budget
            block = self._budgets[Part(module, call.part.options)]
            if not isinstance(planned, CaptureError):
                block.nbytes = max(block.nbytes, planned)
            elif limit > 0:
                block.nbytes = limit
                notes[_note(module, f"its whole budget of {format_bytes(limit)} counts")] = None
            else:
                unplanned[module] = block.layer
                errors.append(planned)
        if errors:
            raise Unplanned(errors[0], unplanned)
        return list(notes)


def _note(module: nn.Module, consequence: str) -> str:
    return (
        f"The wrapped {type(module).__name__} cannot be planned as one graph, so {consequence}. lowtide.torch.plan "
        "lists its graphs, and what it leaves to PyTorch."
    )
