"""An ONNX graph as plain data, and its encoding in memory or in a file.

The `onnx` package would hold every weight in memory twice, so the few messages that are needed are encoded here.
"""

from __future__ import annotations

import ctypes
import math
import os
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from lowtide._files import replacing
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
    """A constant tensor with its values, as a node's attribute holds it."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    data: bytes

    @staticmethod
    def of(tensor: Tensor) -> Literal:
        return Literal(tensor.dtype, tuple(tensor.shape), b"".join(_chunks(tensor)))

    def tensor(self) -> Tensor:
        return torch.frombuffer(bytearray(self.data), dtype=self.dtype).view(self.shape)


@dataclass
class Node:
    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    @property
    def operation(self) -> Hashable:
        """A key that is equal for nodes that do the same to their inputs."""
        values = (tuple(value) if isinstance(value, list) else value for value in self.attributes.values())
        return self.op, *zip(self.attributes, values, strict=True)


@dataclass
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    initializers: list[Port] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)  # written as the model's metadata_props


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
    rounded = ctypes.c_float(value).value  # struct refuses a number that becomes infinite
    return _varint(number << 3 | 5) + struct.pack("<f", rounded)


def _header(number: int, length: int) -> bytes:
    return _varint(number << 3 | 2) + _varint(length)


def _nested(number: int, *parts: bytes | str) -> bytes:
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return _header(number, len(body)) + body


def _entry(number: int, key: str, value: str) -> bytes:
    return _nested(number, _nested(1, key), _nested(2, value))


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
    elif any(isinstance(item, str) for item in value):
        kind, body = 8, b"".join(_nested(9, item) for item in value)
    else:
        kind, body = 7, b"".join(_integer(8, item) for item in value)
    return _nested(5, _nested(1, name), body, _integer(20, kind))


def _node(node: Node) -> bytes:
    names = [_nested(1, name) for name in node.inputs] + [_nested(2, name) for name in node.outputs]
    attributes = [_attribute(name, value) for name, value in node.attributes.items()]
    domain, _, op = node.op.rpartition(".")
    return _nested(1, *names, _nested(3, node.name), _nested(4, op), *attributes, _nested(7, domain) if domain else b"")


def _declaration(number: int, port: Port) -> bytes:
    sizes = (_nested(2, size) if isinstance(size, str) else _integer(1, size) for size in port.shape)  # dynamic or not
    shape = _nested(2, *(_nested(1, size) for size in sizes))
    return _nested(number, _nested(1, port.name), _nested(2, _nested(1, _integer(1, ELEMENT_TYPES[port.dtype]), shape)))


def _graph_without_initializers(graph: Graph) -> bytes:
    ports = [_declaration(11, port) for port in graph.inputs] + [_declaration(12, port) for port in graph.outputs]
    structure = b"".join([*map(_node, graph.nodes), _nested(2, graph.name), *ports])
    if len(structure) > MAX_MESSAGE_BYTES // 2:
        raise DataError("the module's constant tensors take more than 1 GiB; register them as buffers")
    return structure


def _opset(graph: Graph) -> int:
    """Opset 22 only adds bfloat16 to some operators, and runtimes have fewer kernels for it, so 21 is the default."""
    types = [port.dtype for port in graph.inputs + graph.initializers]
    return 22 if torch.bfloat16 in types + [node.attributes.get("to") for node in graph.nodes] else 21


def _model_header(graph: Graph, graph_bytes: int) -> bytes:
    opsets = _nested(8, _integer(2, _opset(graph)))
    metadata = b"".join(_entry(14, key, value) for key, value in graph.metadata.items())
    return _integer(1, IR_VERSION) + _nested(2, "lowtide") + opsets + metadata + _header(7, graph_bytes)


def _inline_header(port: Port) -> bytes:
    """The encoding of an initializer, up to the point where its values follow."""
    fields = _tensor_type(port.dtype, port.shape) + _nested(8, port.name) + _header(9, port.size_bytes)
    return _header(5, len(fields) + port.size_bytes) + fields


def _external(port: Port, **entries: str) -> bytes:
    """An initializer whose values lie outside the model. The entries say where, if that is in a file."""
    place = [_entry(13, key, value) for key, value in entries.items()]
    return _nested(5, _tensor_type(port.dtype, port.shape), _nested(8, port.name), *place, _integer(14, 1))


def encode_without_values(graph: Graph) -> bytes:
    """The model with all its initializers marked as external, for a reader that binds their memory itself."""
    parts = [_graph_without_initializers(graph), *map(_external, graph.initializers)]
    return b"".join([_model_header(graph, sum(map(len, parts))), *parts])


# ---- Files ----


def _chunks(tensor: Tensor) -> Iterator[memoryview]:
    """The tensor's bytes in row-major order, whatever its strides and device. Only one chunk is copied at a time."""
    tensor = tensor.detach()
    if tensor.nbytes <= CHUNK_BYTES:
        dense = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
        yield dense.view(-1).view(torch.uint8).numpy().data
    elif len(tensor) == 1:
        yield from _chunks(tensor[0])
    else:
        for half in tensor.chunk(2):
            yield from _chunks(half)


def _write_whole(path: Path, graph: Graph, structure: bytes, values: Mapping[str, Tensor]) -> None:
    with replacing(path) as file:
        file.write(_model_header(graph, len(structure) + _inline_bytes(graph)) + structure)
        for port in graph.initializers:
            file.write(_inline_header(port))
            file.writelines(_chunks(values[port.name]))


def _inline_bytes(graph: Graph) -> int:
    return sum(len(_inline_header(port)) + port.size_bytes for port in graph.initializers)


def _data_path(path: Path) -> Path:
    return path.with_name(path.name + ".data")


def _write_apart(
    file: BinaryIO, data: BinaryIO, location: str, graph: Graph, structure: bytes, values: Mapping[str, Tensor]
) -> None:
    parts, end = [structure], 0
    for port in graph.initializers:
        offset = -(-end // ALIGNMENT) * ALIGNMENT
        parts.append(_external(port, location=location, offset=str(offset), length=str(port.size_bytes)))
        end = offset + port.size_bytes
        data.seek(offset)
        data.writelines(_chunks(values[port.name]))
    data.truncate(end)
    file.writelines([_model_header(graph, sum(map(len, parts))), *parts])


def _write_with_data(path: Path, graph: Graph, structure: bytes, values: Mapping[str, Tensor]) -> None:
    """Writes the model and its data file. An old model is removed first, so that it never lies beside the new data."""
    if _data_path(path).is_symlink():
        raise OSError(0, f"{_data_path(path).name} is a link, and the weights have to lie beside the model")
    with replacing(path) as file, replacing(_data_path(path)) as data:
        _write_apart(file, data, _data_path(path).name, graph, structure, values)
        for written in (data, file):
            written.flush()
            os.fsync(written.fileno())
        path.unlink(missing_ok=True)


def write(graph: Graph, path: str | os.PathLike[str], values: Mapping[str, Tensor]) -> None:
    """Writes the graph with its initializers' values. These go to `path` + ".data" if protobuf cannot hold them.

    If `path` is a link, the file that it leads to is written.
    """
    path, structure = Path(os.path.realpath(path)), _graph_without_initializers(graph)
    whole_bytes = len(structure) + _inline_bytes(graph)
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "it is a directory" if path.is_dir() else "it is not a regular file")
        path.parent.mkdir(parents=True, exist_ok=True)
        if len(_model_header(graph, whole_bytes)) + whole_bytes <= MAX_MESSAGE_BYTES:
            _write_whole(path, graph, structure, values)
        else:
            _write_with_data(path, graph, structure, values)
    except OSError as error:
        raise ResourceError(f"{path}: cannot be written: {error.strerror}") from error
