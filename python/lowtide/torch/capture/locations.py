"""Says where in the user's code something could not be captured."""

from __future__ import annotations

import linecache
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import FrameType

import torch
from torch import nn

from lowtide.errors import CaptureError, printable

ROOT = "module"  # the user's module is traced as this attribute of a wrapper
LOCATION = "lowtide_location"  # the key in a node's meta under which the caller of a capture has said where it is
WRAP_THE_PARTS = "use lowtide on the parts around it, and leave this one to PyTorch"
_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep, "<")


@dataclass(frozen=True)
class Location:
    module: str = ""  # the layer's path, as in named_modules()
    file: str = ""
    line: int = 0
    node: str = field(default="", compare=False)  # the name of the node in TorchDynamo's graph, if there is one

    def __str__(self) -> str:
        text = f"in '{self.module}'" if self.module else "in the module itself"
        if not self.file:
            return text
        source = linecache.getline(self.file, self.line).strip()
        return f"{text}, {self.file}:{self.line}" + (f": {source}" if source else "")


class Refusal(CaptureError):
    """A CaptureError that keeps its problems, so that `wrap` can leave the operators that cause them to PyTorch."""

    problems: Sequence[tuple[str, Location]] = ()


def without_root(path: str) -> str:
    return path.removeprefix(ROOT).removeprefix(".")


def innermost_of_user(lines: Iterable[tuple[str, int]]) -> tuple[str, int]:
    return next((line for line in reversed(list(lines)) if not line[0].startswith(_LIBRARIES)), ("", 0))


def module_of_node(node: torch.fx.Node) -> str:
    if LOCATION in node.meta:
        return node.meta[LOCATION].module
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    return without_root(stack[-1][0]) if stack else ""


def location_of_node(node: torch.fx.Node) -> Location:
    return node.meta.get(LOCATION) or Location(module_of_node(node), *line_of_node(node))


def line_of_node(node: torch.fx.Node) -> tuple[str, int]:
    found = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return innermost_of_user((file, int(line)) for file, line in found)


def location_of_frames(module: nn.Module, frames: Iterable[tuple[FrameType, int]]) -> Location:
    """The innermost layer of `module` and line of the user's code among the frames, which come outermost first."""
    frames = list(frames)
    paths = {id(part): path for path, part in module.named_modules()}
    callers = [paths[key] for frame, _ in frames if (key := id(frame.f_locals.get("self"))) in paths]
    lines = ((frame.f_code.co_filename, line) for frame, line in frames)
    return Location(callers[-1] if callers else "", *innermost_of_user(lines))


def refusal(module: nn.Module | str, problems: Sequence[tuple[str, Location]]) -> Refusal:
    """The error for a module, or one of that name, that cannot be captured. It lists each problem once."""
    locations: dict[str, list[Location]] = {}
    for problem, location in problems:
        locations.setdefault(problem, []).append(location)
    lines = [f"{module if isinstance(module, str) else type(module).__name__} cannot be captured:"]
    for problem, found in locations.items():
        others = len(set(found)) - 1
        lines += [f"- {problem}", f"    {found[0]}" + (f" (and {others} more)" if others else "")]
    error = Refusal("\n".join(map(printable, lines)))
    error.problems = problems
    return error
