"""Reads a model's inputs and outputs from the library, and describes them as ONNX Runtime does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._bindings import Port
from ._forms import Form
from ._model import Handle
from ._native import DTYPES, text

_ONNX_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as ONNX Runtime describes it. A dynamic size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


def ports_of(describe: Callable[..., Any], handle: Handle) -> dict[str, Port]:
    ports: dict[str, Port] = {}
    index = 0
    while pointer := describe(handle.pointer, index):
        info = pointer.contents
        shape = info.shape.as_tuple() if info.shape.rank >= 0 else None
        axis_names = tuple(text(info.axis_names[axis]) or None for axis in range(info.shape.rank))
        form = Form.of(info.form.contents) if info.form else None
        ports.setdefault(text(info.name), Port(index, text(info.name), DTYPES[info.dtype], shape, axis_names, form))
        index += 1
    return ports


def described(port: Port) -> NodeArg:
    kind = f"tensor({_ONNX_NAMES.get(port.dtype, port.dtype)})"
    shape = [name if size < 0 else size for size, name in zip(port.shape or (), port.axis_names, strict=True)]
    return NodeArg(port.name, *(port.form.describe(kind, shape) if port.form else (kind, shape)))
