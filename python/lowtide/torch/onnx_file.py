"""An ONNX graph as plain data, and its file.

The `onnx` package would hold every weight in memory twice, so the few messages that are needed are encoded here.
"""

from __future__ import annotations

import math
import os
import struct
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from lowtide.errors import DataError, ResourceError

IR_VERSION = 10
MAX_MESSAGE_BYTES = 2**31 - 1
CHUNK_BYTES = 4 << 20
ALIGNMENT = 64

ELEMENT_TYPES = {
    torch.float32: 1, torch.uint8: 2, torch.int8: 3, torch.uint16: 4, torch.int16: 5, torch.int32: 6, torch.int64: 7,
    torch.bool: 9, torch.float16: 10, torch.float64: 11, torch.uint32: 12, torch.uint64: 13, torch.bfloat16: 16,
}  # fmt: skip


@dataclass(frozen=True)
class Port:
    """A named tensor: an input, an output or a weight."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class Literal:
    """A tensor in an attribute."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    data: bytes

    @staticmethod
    def of(tensor: Tensor) -> Literal:
        return Literal(tensor.dtype, tuple(tensor.shape), b"".join(_chunks(tensor)))


@dataclass
class Node:
    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    initializers: list[Port] = field(default_factory=list)


# ---- Messages, with the field numbers of onnx.proto ----


def _varint(value: int) -> bytes:
    value &= 2**64 - 1
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])


def _integer(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value)


def _real(number: int, value: float) -> bytes:
    return _varint(number << 3 | 5) + struct.pack("<f", value)


def _header(number: int, length: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(length)


def _nested(number: int, *parts: bytes | str) -> bytes:
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return _header(number, len(body)) + body


def _tensor_type(dtype: torch.dtype, shape: Sequence[int]) -> bytes:
    return b"".join(_integer(1, size) for size in shape) + _integer(2, ELEMENT_TYPES[dtype])


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, float):
        kind, body = 1, _real(2, value)
    elif isinstance(value, int):
        kind, body = 2, _integer(3, value)
    elif isinstance(value, torch.dtype):
        kind, body = 2, _integer(3, ELEMENT_TYPES[value])
    elif isinstance(value, str):
        kind, body = 3, _nested(4, value)
    elif isinstance(value, Literal):
        kind, body = 4, _nested(5, _tensor_type(value.dtype, value.shape), _nested(9, value.data))
    else:
        kind, body = 7, b"".join(_integer(8, item) for item in value)
    return _nested(5, _nested(1, name), body, _integer(20, kind))


def _node(node: Node) -> bytes:
    names = [_nested(1, name) for name in node.inputs] + [_nested(2, name) for name in node.outputs]
    attributes = [_attribute(name, value) for name, value in node.attributes.items()]
    return _nested(1, *names, _nested(3, node.name), _nested(4, node.op), *attributes)


def _declaration(number: int, port: Port) -> bytes:
    shape = _nested(2, *(_nested(1, _integer(1, size)) for size in port.shape))
    return _nested(number, _nested(1, port.name), _nested(2, _nested(1, _integer(1, ELEMENT_TYPES[port.dtype]), shape)))


def _graph_without_initializers(graph: Graph) -> bytes:
    ports = [_declaration(11, port) for port in graph.inputs] + [_declaration(12, port) for port in graph.outputs]
    return b"".join([*map(_node, graph.nodes), _nested(2, graph.name), *ports])


def _opset(graph: Graph) -> int:
    """22 only adds bfloat16 to some operators, and runtimes have fewer kernels for it."""
    types = [port.dtype for port in graph.inputs + graph.initializers]
    return 22 if torch.bfloat16 in types + [node.attributes.get("to") for node in graph.nodes] else 21


def _model_header(graph: Graph, graph_bytes: int) -> bytes:
    opsets = _nested(8, _integer(2, _opset(graph)))
    return _integer(1, IR_VERSION) + _nested(2, "lowtide") + opsets + _header(7, graph_bytes)


def _inline_header(port: Port) -> bytes:
    """An initializer, up to where its bytes follow."""
    fields = _tensor_type(port.dtype, port.shape) + _nested(8, port.name) + _header(9, port.size_bytes)
    return _header(5, len(fields) + port.size_bytes) + fields


def _external(port: Port, location: str, offset: int) -> bytes:
    entries = {"location": location, "offset": str(offset), "length": str(port.size_bytes)}
    place = [_nested(13, _nested(1, key), _nested(2, value)) for key, value in entries.items()]
    return _nested(5, _tensor_type(port.dtype, port.shape), _nested(8, port.name), *place, _integer(14, 1))


# ---- Files ----


def _chunks(tensor: Tensor) -> Iterator[memoryview]:
    """Its bytes in row-major order, with little copied at a time, whatever its strides and its device."""
    tensor = tensor.detach()
    if tensor.nbytes <= CHUNK_BYTES:
        dense = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
        yield dense.view(-1).view(torch.uint8).numpy().data
    elif len(tensor) == 1:
        yield from _chunks(tensor[0])
    else:
        for half in tensor.chunk(2):
            yield from _chunks(half)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name only once it is complete."""
    draft = path.with_name(f".lowtide-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            yield file
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _write_whole(path: Path, graph: Graph, structure: bytes, values: Mapping[str, Tensor]) -> None:
    with _replacing(path) as file:
        file.write(_model_header(graph, len(structure) + _inline_bytes(graph)) + structure)
        for port in graph.initializers:
            file.write(_inline_header(port))
            file.writelines(_chunks(values[port.name]))
        _sync(file)


def _inline_bytes(graph: Graph) -> int:
    return sum(len(_inline_header(port)) + port.size_bytes for port in graph.initializers)


def _write_apart(path: Path, graph: Graph, structure: bytes, values: Mapping[str, Tensor] | None) -> None:
    location = path.name + ".data"
    with ExitStack() as stack:
        file, data = (stack.enter_context(_replacing(name)) for name in (path, path.with_name(location)))
        parts, end = [structure], 0
        for port in graph.initializers:
            offset = -(-end // ALIGNMENT) * ALIGNMENT
            parts.append(_external(port, location, offset))
            end = offset + port.size_bytes
            if values is not None:
                data.seek(offset)
                data.writelines(_chunks(values[port.name]))
        data.truncate(end)
        file.writelines([_model_header(graph, sum(map(len, parts))), *parts])
        if values is not None:
            _sync(data)
            _sync(file)


def write(graph: Graph, path: str | os.PathLike[str], values: Mapping[str, Tensor] | None) -> None:
    """Initializers go to `path` + ".data" if protobuf cannot hold them. Without `values`, they are holes there."""
    path, structure = Path(path), _graph_without_initializers(graph)
    if len(structure) > MAX_MESSAGE_BYTES // 2:
        raise DataError(f"{path}: the module's constant tensors take more than 1 GiB; register them as buffers")
    whole_bytes = len(structure) + _inline_bytes(graph)
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "it is a directory")
        path.parent.mkdir(parents=True, exist_ok=True)
        if values is not None and len(_model_header(graph, whole_bytes)) + whole_bytes <= MAX_MESSAGE_BYTES:
            _write_whole(path, graph, structure, values)
        else:
            _write_apart(path, graph, structure, values)
    except OSError as error:
        raise ResourceError(f"{path}: cannot be written: {error.strerror}") from error
