"""Tracks where a dry run is: in which step, phase and layer."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import FrameType
from typing import Any

import torch
from torch import nn

from lowtide.torch import internals

from .tensors import FakeTensor, backing_of
from .trace import BACKWARD, FORWARD, UPDATE, ModuleCall

_TORCH = os.path.dirname(torch.__file__) + os.sep
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_HELPER_FILES = (contextlib.__file__, copy.__file__)
_MODULE_CALL = nn.modules.module.__file__


def on_this_thread(hook: Callable[..., None]) -> Callable[..., None]:
    """Limits a hook to the calling thread, since PyTorch's global hooks fire for every thread."""
    thread = threading.get_ident()
    return lambda *args: hook(*args) if threading.get_ident() == thread else None


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The file and line of the first frame that is neither PyTorch's nor lowtide's. Empty if there is none."""
    for frame, line in frames:
        path = frame.f_code.co_filename
        if not path.startswith((_TORCH, _OURS, *_HELPER_FILES)):
            return f"{os.path.basename(path)}:{line}"
    return ""


def _call_site() -> tuple[str, int, int] | None:
    """The file, line and instruction of the user's that is calling a module. None if PyTorch is, as in a Sequential."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((_OURS, _MODULE_CALL)):
        frame = frame.f_back
    if not frame or frame.f_code.co_filename.startswith(_TORCH):
        return None
    return os.path.basename(frame.f_code.co_filename), frame.f_lineno, frame.f_lasti


class Position:
    def __init__(self, names: dict[int, str]) -> None:
        self.step = 0
        self.call: ModuleCall | None = None
        self.updating: str | None = None  # the optimiser's name, while its step runs
        self.completed: dict[ModuleCall, nn.Module] = {}  # the calls in forward passes that have returned
        self._names = names
        # Autograd numbers its nodes in order. These lists have the first number of each stretch of nodes, and the layer
        # that made them, so that a backward node can be traced to its layer.
        self._first_nodes = [0]
        self._layers = [""]

    def follow(self, stack: ExitStack) -> None:
        hooks = nn.modules.module
        stack.enter_context(hooks.register_module_forward_pre_hook(on_this_thread(self._enter)))
        stack.enter_context(hooks.register_module_forward_hook(on_this_thread(self._leave), always_call=True))

    def now(self) -> tuple[str, str]:
        """The present phase and layer."""
        node = internals.running_backward_node()
        if node is None:
            if self.call:
                return FORWARD, self.call.layer
            return (FORWARD, "") if self.updating is None else (UPDATE, self.updating)
        if self.call and self.call.phase == BACKWARD:  # a checkpoint computes its layers again
            return BACKWARD, self.call.layer
        if isinstance(leaf := getattr(node, "variable", None), FakeTensor):
            return BACKWARD, backing_of(leaf).block.layer
        return BACKWARD, self._layers[bisect_right(self._first_nodes, internals.sequence_number(node)) - 1]

    def _enter(self, module: nn.Module, _: Any) -> None:
        name = self._names.get(id(module), type(module).__name__)
        phase = FORWARD if internals.running_backward_node() is None else BACKWARD
        has_weights = next(module.parameters(), None) is not None
        self._move(ModuleCall(name, self.call, _call_site() if has_weights else None, module.training, phase))

    def _leave(self, module: nn.Module, *_: Any) -> None:
        if self.call and self.call.phase == FORWARD:
            self.completed[self.call] = module
        self._move(self.call.parent if self.call else None)

    def _move(self, call: ModuleCall | None) -> None:
        self.call = call
        self._first_nodes.append(internals.next_sequence_number())
        self._layers.append(call.layer if call else "")
