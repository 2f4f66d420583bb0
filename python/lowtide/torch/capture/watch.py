"""Intercepts the torch functions that a module calls while it is traced, to catch what torch.export would lose."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from lowtide.torch import internals
from lowtide.torch.internals import PARAMETERS, SUBMODULES, registry

from .locations import WRAP_THE_PARTS, Location, location_of_frames
from .operators.quantisation import observe_and_quantise
from .operators.recurrent import STAND_INS

_DATA: Any = Tensor.data


def _reachable_tensors(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Tensor]]:
    """The tensors that can be reached through attributes and plain containers, each with its path."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, nn.Module):
        for name, part in {**vars(value), **registry(value, SUBMODULES), **registry(value, PARAMETERS)}.items():
            if name not in (SUBMODULES, PARAMETERS):
                yield from _reachable_tensors(part, f"{path}.{name}" if path else name, seen)
    elif isinstance(value, (dict, list, tuple)):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _reachable_tensors(part, f"{path}[{key!r}]", seen)


def _forwards_of(base: Any) -> Iterator[tuple[CodeType, str]]:
    """The code of each subclass's own forward(), and the subclass's name."""
    for kind in base.__subclasses__():
        if "forward" in vars(kind) and (code := getattr(inspect.unwrap(vars(kind)["forward"]), "__code__", None)):
            yield code, kind.__name__
        yield from _forwards_of(kind)


def _as_autocast_has_it(theta: Tensor) -> Tensor:
    """Autocast narrows the product inside affine_grid's kernel, which a fake tensor never reaches."""
    kind = theta.device.type
    narrows = torch.is_autocast_enabled(kind) and theta.dtype != torch.float64
    return theta.to(torch.get_autocast_dtype(kind)) if narrows else theta


def _drops_nothing(input: Tensor, p: float, train: bool = True, training: bool = True, inplace: bool = False) -> bool:
    """Whether a dropout is the identity. Takes the arguments of `torch.dropout` or of `F.dropout`."""
    return not (p and train and training)


class Watch(TorchFunctionMode):
    """The mode under which forward() is traced. `fakes` maps the id of each parameter and buffer to its fake tensor."""

    def __init__(self, module: nn.Module, fakes: Mapping[int, Tensor], where: Callable[[], Location] | None) -> None:
        super().__init__()
        self.module, self.fakes, self.differentiates = module, fakes, torch.is_grad_enabled()
        self._where = where
        self.problems: list[tuple[str, Location]] = []  # these leave the values right, but not the gradients
        self._constants: dict[int, Tensor] = {}  # the real tensors that forward() uses besides its state
        self._custom_forwards = dict(_forwards_of(torch.autograd.Function))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = self._operand(args), {name: self._operand(value) for name, value in (kwargs or {}).items()}
        if function == _DATA.__get__:  # a trace records the operators, and not the attribute
            return torch.ops.aten.data(*args)
        if function == _DATA.__set__:
            return torch.ops.aten.set_data(*args)
        if function is Tensor.register_hook:
            self._note(f"a hook on a tensor's gradient would never be called; {WRAP_THE_PARTS}")
            return torch.utils.hooks.RemovableHandle(OrderedDict())
        if function is torch.fused_moving_avg_obs_fake_quant and not kwargs:
            return observe_and_quantise(*args)
        if self.differentiates and not torch.is_grad_enabled():
            self._look_for_custom_backward()
        if function in (nn.functional.affine_grid, torch.affine_grid_generator):
            args = (_as_autocast_has_it(args[0]), *args[1:])
        result = STAND_INS.get(function, function)(*args, **kwargs)
        if function in (nn.functional.dropout, torch.dropout) and _drops_nothing(*args, **kwargs):
            return args[0] if args else kwargs["input"]  # a fake tensor is copied, which would hide later writes
        return result

    def _operand(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._operand, value))
        if not isinstance(value, Tensor) or isinstance(value, internals.FakeTensor):
            return value
        if id(value) in self.fakes:  # a parameter that is also kept in a plain list or a closure
            return self.fakes[id(value)]
        if id(value) not in self._constants:
            self._constants[id(value)] = value
            self._check_constant(value)
        return value

    def _check_constant(self, tensor: Tensor) -> None:
        if tensor.requires_grad and torch.is_grad_enabled():
            self._note(
                f"{self._described(tensor)} needs a gradient, but is no parameter of the module; keep layers in "
                "nn.ModuleList or nn.ModuleDict, and weights in nn.Parameter, or pass it as an argument"
            )

    def _described(self, tensor: Tensor) -> str:
        paths = (f"'{path}'" for path, found in _reachable_tensors(self.module, "", set()) if found is tensor)
        return next(paths, "a tensor from outside the module")

    def _look_for_custom_backward(self) -> None:
        """Notes any autograd.Function on the stack. Called where gradients are off, as they are in such a forward()."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            name = self._custom_forwards.get(frame.f_code)
            if name and name != internals.CHECKPOINT_INPUTS_FUNCTION:  # no gradient passes through that one
                way = f"write it with detach(), as in x + (f(x) - x).detach(), or {WRAP_THE_PARTS}"
                if name == "CheckpointFunction":
                    way = "lowtide recomputes by itself: drop the checkpoint, or pass use_reentrant=False"
                elif name == "BackwardHookFunction":
                    way = "remove the module's backward hook"
                self._note(
                    f"the autograd function {name} has its own backward(), which a graph would lose; {way}",
                    frame.f_back,
                )

    def _note(self, problem: str, frame: FrameType | None = None) -> None:
        frames = reversed(list(traceback.walk_stack(frame or sys._getframe())))
        self.problems.append((problem, self._where() if self._where else location_of_frames(self.module, frames)))
