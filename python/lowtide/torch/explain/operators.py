"""Finds what an operator returns for arguments of given shapes, with PyTorch's fake kernels, and caches the answers."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from lowtide.torch import internals

from .corrections import LSTM, MISSING_KERNELS, corrected
from .tensors import NeedsData, Spec, map_tensors, tensors_in
from .trace import Workspace
from .workspace import estimate_workspace

_UNDECLARED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}


@dataclass(frozen=True)
class Operator:
    name: str
    composite: bool  # true if it only calls other operators
    view: bool  # true if it only makes or changes metadata
    needs_data: bool  # true if its inputs' values may decide what it returns
    pointwise: bool
    written: tuple[tuple[int, str], ...]  # the positions and names of the arguments that it overwrites
    resizes: bool
    returns: bool


@cache
def describe(func: Any) -> Operator:
    schema, name = internals.schema_of(func), internals.name_of(func)

    def has_kernel(key: str) -> bool:
        return func.namespace == "aten" and internals.has_kernel(func, key)

    own_kernels = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    resizes = name.startswith("resize_") or any(argument.is_out for argument in schema.arguments)
    return Operator(
        name=name,
        composite=has_kernel("CompositeImplicitAutograd") and not any(map(has_kernel, own_kernels)),
        view=func.is_view or name in _UNDECLARED_VIEWS or (torch.Tag.inplace_view in func.tags and not resizes),
        needs_data=torch.Tag.data_dependent_output in func.tags or torch.Tag.dynamic_output_shape in func.tags,
        pointwise=torch.Tag.pointwise in func.tags,
        written=tuple((i, a.name) for i, a in enumerate(schema.arguments) if a.alias_info and a.alias_info.is_write),
        resizes=resizes,
        returns=bool(schema.returns),
    )


@dataclass(frozen=True, slots=True)
class Output:
    spec: Spec
    argument: int | None  # its position among the tensor arguments, or None if it is a new tensor


@dataclass(frozen=True, slots=True)
class Answer:
    template: Any  # the structure of the result, with a placeholder for each output
    outputs: tuple[Output, ...]
    workspace: Workspace


class Oracle:
    """Answers what an operator returns on one device. PyTorch is asked once for each distinct set of arguments."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._answers: dict[Hashable, Answer] = {}
        # PyTorch's fake mode knows the layouts that CPU kernels pick, whereas its meta kernels assume CUDA's. The
        # mode's fallback is turned off, because it would run a real kernel at full size.
        mode = internals.FakeTensorMode(allow_fallback_kernels=False)
        self._mode = mode if device == "cpu" else contextlib.nullcontext()

    def ask(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Answer:
        operator = describe(func)
        saves = operator.name == LSTM and torch.is_grad_enabled()
        question = (func, saves, _signature((*args, *kwargs.items()), operator.pointwise))
        if question not in self._answers:
            self._answers[question] = self._work_out(func, args, kwargs)
        return self._answers[question]

    def _work_out(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Answer:
        operator = describe(func)
        device = "cpu" if self.device == "cpu" else "meta"

        def blank(tensor: Tensor) -> Tensor:
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

        with self._mode, internals.without_error_logs(), _stopping_without_data(operator):
            args, kwargs = map_tensors(blank, args), {name: map_tensors(blank, v) for name, v in kwargs.items()}
            kwargs |= {name: v for name, v in (("device", device), ("pin_memory", False)) if name in kwargs}
            result = MISSING_KERNELS.get(operator.name, func)(*args, **kwargs)
            workspace = estimate_workspace(self.device, operator.name, operator.pointwise, args, result)
        arguments = {id(tensor): index for index, tensor in enumerate(tensors_in((args, *kwargs.values())))}
        outputs = []
        for position, tensor in enumerate(tensors_in(result)):
            if tensor.layout is not torch.strided:
                raise NeedsData(f"the size of the sparse tensor from {operator.name} depends on the data")
            argument = arguments.get(id(tensor)) if operator.written else None
            if argument is not None or operator.name.endswith("empty_strided"):
                spec = Spec.of(tensor, tensor.untyped_storage().nbytes())
            else:  # dense, since a decomposition may return a view where the kernel allocates
                spec = corrected(self.device, operator.name, args, position, Spec.dense(tensor))
            outputs.append(Output(spec, argument))
        return Answer(map_tensors(lambda _: _PLACE, result), tuple(outputs), workspace)


_PLACE = torch.empty(0, device="meta")


def _signature(value: Any, pointwise: bool) -> Hashable:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, (list, tuple)):
        return tuple([_signature(item, pointwise) for item in value])
    if isinstance(value, float):
        return float if pointwise else (float, value)
    return (bool, value) if isinstance(value, bool) else value


@contextlib.contextmanager
def _stopping_without_data(operator: Operator) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if operator.needs_data or internals.is_data_dependent(error):
            raise NeedsData(f"the result of {operator.name} depends on the data") from None
        if isinstance(error, internals.MISSING_KERNEL_ERRORS):
            raise NeedsData(f"PyTorch cannot tell what {operator.name} returns without running it") from None
        raise
