"""Has the library plan a model for a device, and reads the script that it writes."""

import ctypes
import hashlib
import json
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lowtide import _native
from lowtide._callbacks import Callbacks
from lowtide.errors import BudgetError

from .steps import Box, Buffer, Node, Part, Script, Slot, Step

_TABLES = ("values", "firsts", "weights")


@dataclass(frozen=True)
class ScriptRequest:
    """What a script is planned for. The fields are the lists of names in lt_script_options."""

    weights: tuple[str, ...]
    gradients: tuple[str, ...]
    unused_outputs: tuple[str, ...]


def _c_names(names: tuple[str, ...]) -> Any:
    return (ctypes.c_char_p * (len(names) + 1))(*(name.encode() for name in names))


def write_script(
    model: _native.lt_model_source, session_options: _native.lt_session_options, request: ScriptRequest
) -> bytes:
    text, smallest = bytearray(), ctypes.c_int64()

    def append(address: int, length: int) -> int:
        text.extend(ctypes.string_at(address, length))
        return 0

    with Callbacks() as callbacks:
        options = _native.lt_script_options(
            weights=_c_names(request.weights),
            gradients=_c_names(request.gradients),
            unused_outputs=_c_names(request.unused_outputs),
            write=_native.lt_write_callback(callbacks.guard(append, failed=1)),
            min_bytes=ctypes.pointer(smallest),
        )
        try:
            _native.call(_native.lib.lt_write_script_from, model, session_options, options)
        except BudgetError as error:
            raise BudgetError(str(error), smallest.value) from None
    return bytes(text)


def _box(lo: list[int], hi: list[int]) -> Box:
    return tuple(map(range, lo, hi))


def _on_host(dtype: str, data: bytearray) -> Tensor:
    kind = getattr(torch, dtype)
    return torch.frombuffer(data, dtype=kind) if data else torch.empty(0, dtype=kind, device="cpu")


def _slot(attributes: dict[str, list[Any]]) -> Slot:
    return Slot(attributes["role"][0], bytes(attributes["name"]).decode())


class Constants:
    """Copies each distinct constant to the device once, and keeps it there for as long as a script uses it."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._tensors: weakref.WeakValueDictionary[tuple[str, bytes], Tensor] = weakref.WeakValueDictionary()

    def get(self, dtype: str, data: bytearray) -> Tensor:
        key = (dtype, hashlib.sha256(data).digest())
        if (tensor := self._tensors.get(key)) is None:
            tensor = self._tensors[key] = _on_host(dtype, data).to(self.device, copy=True)
        return tensor

    def held_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors.values())


class _Reader:
    """Builds a Script. Each kind of line has a method of that name, which takes the line's members."""

    def __init__(self, constants: Constants) -> None:
        self.script = Script(constants.device)
        self._constants = constants
        self._steps = self.script.forward
        self._nodes: list[Node] = []
        self._outputs: dict[Node, Slot] = {}
        self._numbered_buffers: dict[int, Buffer] = {}

    def _attributes(self, items: Iterable[list[str]]) -> tuple[dict[str, list[Any]], dict[str, Tensor]]:
        lists: dict[str, list[Any]] = {}
        numbers: dict[tuple[str, str], bytearray] = {}
        for name, dtype, text in items:
            if dtype == "word":
                lists.setdefault(name, []).append(text)
            else:
                numbers.setdefault((name, dtype), bytearray()).extend(bytes.fromhex(text))
        tables = {}
        for (name, dtype), data in numbers.items():
            if name in _TABLES:
                tables[name] = self._constants.get(dtype, data)
            else:
                lists[name] = _on_host(dtype, data).tolist()
        return lists, tables

    def promise(self, planned_bytes: int) -> None:
        self.script.planned_bytes = planned_bytes

    def node(self, primitive: str, dtype: str, shape: list[int], inputs: list[int], items: list[list[str]]) -> None:
        operands = [self._nodes[index] for index in inputs]
        lists, tables = self._attributes(items)
        device = self.script.device
        self._nodes.append(Node(primitive, getattr(torch, dtype), tuple(shape), operands, lists, tables, device))

    def output(self, node: int, items: list[list[str]]) -> None:
        self._outputs[self._nodes[node]] = _slot(self._attributes(items)[0])

    def buffer(self, number: int, kind: str, index: int, origin: list[int], held: list[int]) -> None:
        node = self._nodes[index]
        block, dtype = node.carry_form if kind == "carry" else (node.block, node.dtype)
        buffer = self._numbered_buffers[number] = Buffer(node, tuple(origin), (*held, *block), dtype, kind == "outside")
        if not buffer.outside:
            return
        if node in self._outputs:
            self.script.writes[buffer] = self._outputs[node]
        elif "role" in node.attributes:
            self.script.reads[buffer] = _slot(node.attributes)
        elif node.tables:
            self.script.constants[buffer] = node.tables["values"].view(node.shape)

    def pause(self) -> None:
        self._steps = self.script.backward

    def copy(self, source: int, target: int, lo: list[int], hi: list[int]) -> None:
        if all(box := _box(lo, hi)):
            self._steps.append(
                Step("copy", Part(self._numbered_buffers[target], box), [Part(self._numbered_buffers[source], box)])
            )

    def _operand(self, node: Node, number: int, box: Box) -> Part:
        if all(box):
            return Part(self._numbered_buffers[number], box)
        # An empty operand's producer may have no steps in this tile, and so no buffer.
        return Part(Buffer(node, (0,) * len(box), (*node.shape, *node.block), node.dtype, outside=False), box)

    def compute(self, action: str, number: int, *line: Any) -> None:
        lo, hi, result_lo, result_hi, carry, workspace_bytes, *needs = line
        target = Part(self._numbered_buffers[number], _box(result_lo, result_hi))
        inputs = zip(target.buffer.node.inputs, needs, strict=True)
        operands = [self._operand(node, source, _box(*need)) for node, (source, *need) in inputs]
        carried = Part(self._numbered_buffers[carry], target.buffer.node.carried(target.box)) if carry >= 0 else None
        self._steps.append(Step(action, target, operands, _box(lo, hi), carried, workspace_bytes))


def _mark_last_uses(script: Script) -> None:
    seen: set[Buffer] = set()
    for step in reversed(script.forward + script.backward):
        for part in (step.target, step.carry, *step.operands):
            if part and not part.buffer.outside and part.buffer not in seen:
                seen.add(part.buffer)
                step.frees.append(part.buffer)


def read_script(text: bytes, constants: Constants) -> Script:
    reader = _Reader(constants)
    for line in text.splitlines():
        kind, *members = json.loads(line)
        getattr(reader, kind)(*members)
    _mark_last_uses(reader.script)
    return reader.script
