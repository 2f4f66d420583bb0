"""A file past a limit of docs/limits.md is refused in little memory, however much it holds before that shows."""

import struct

import numpy as np
import pytest
from onnx.helper import make_graph, make_node, make_tensor_value_info
from runner import MIB, make_model
from training import Course, noise, perceptron

X = np.ones(1, np.float32)
GRAPH, FUNCTION, NODE, INITIALIZER, INPUT, OUTPUT, ATTRIBUTE = 7, 25, 1, 5, 11, 12, 5


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def numbered(template, count):
    """Copies of the template, in which each ###### is the copy's number and each @@@@@@ is the next one's."""
    copies = np.tile(np.frombuffer(template, np.uint8), (count, 1))
    digits = (np.arange(count + 1)[:, None] >> np.arange(0, 24, 4) & 15).astype(np.uint8) + ord("a")
    for mark, numbers in {b"######": digits[:-1], b"@@@@@@": digits[1:]}.items():
        for at in (at for at in range(len(template)) if template.startswith(mark, at)):
            copies[:, at : at + 6] = numbers
    return copies.tobytes()


def model_with(graph_fields=b"", model_fields=b""):
    model = make_model([make_node("Neg", ["x"], ["aaaaaa"])], {"x": X}, ["aaaaaa"])
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    return model.SerializeToString() + field(GRAPH, graph + graph_fields) + model_fields


def chain(count):
    return numbered(field(NODE, make_node("Neg", ["######"], ["@@@@@@"]).SerializeToString()), count)


def names(count):
    return field(NODE, numbered(field(2, b"n######"), count))


def nested(depth):
    return field(NODE, field(ATTRIBUTE, field(6, nested(depth - 1)))) if depth else b""


def float_tensor(dims):
    return field(INITIALIZER, b"\x10\x01" + field(1, dims))


def endless_loop():
    declared = [make_tensor_value_info(name, 1, None) for name in ("i", "on", "u", "v")]
    body = make_graph([make_node("Neg", ["u"], ["v"])], "body", declared[:3], [declared[1], declared[3]])
    loop = make_node("Loop", ["count", "", "x"], ["y"], body=body)
    return make_model([loop], {"x": X}, ["y"], {"count": 2**40}).SerializeToString()


MODELS = {
    "nodes": (lambda: model_with(chain(600_000)), "more than 250000 nodes"),
    "empty nodes": (lambda: model_with(field(NODE, b"") * 1_990_000), "more than 250000 nodes"),
    "iterations": (endless_loop, "more than 40 MiB"),
    "names": (lambda: model_with(names(1_500_000) + names(500_000)), "more than 2000000"),
    "functions": (lambda: model_with(b"", numbered(field(FUNCTION, field(1, b"######")), 2_000_001)), "more than"),
    "nesting": (lambda: model_with(names(1_900_000) + nested(33)), "nested more than 32"),
    "name": (lambda: model_with(names(1_900_000) + field(NODE, field(2, b"n" * 65537))), "longer than 65536"),
    "axes": (lambda: model_with(float_tensor(b"\1" * 10_000_000)), "axes"),
    "elements": (lambda: model_with(float_tensor(varint(2**23) * 2)), "2^44"),
}


def array_with(shape):
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (%s)}\n" % shape
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


ARRAYS = {
    "axes": (lambda: array_with(b"1," * 9), "axes"),
    "elements": (lambda: array_with(b"8388608," * 2), "2^44"),
    "header": (lambda: array_with(b"1," * 5_000_000), "axes"),
}


def tensors_with(entries):
    return struct.pack("<Q", len(entries) + 2) + b"{%s}" % entries


EMPTY_TENSOR = b'"######":{"dtype":"F32","shape":[0],"data_offsets":[0,0]},'
CHECKPOINTS = {
    "header": (lambda: tensors_with(b" " * 16 * MIB), "the limit is"),
    "tensors": (lambda: tensors_with(numbered(EMPTY_TENSOR, 280_000)), "more than 100000"),
    "metadata": (lambda: tensors_with(b'"__metadata__":{' + numbered(b'"######":"",', 10**6)), "more than 100000"),
    "axes": (lambda: tensors_with(EMPTY_TENSOR.replace(b"[0]", b"[%s0]" % (b"1," * 8_000_000))), "axes"),
    "nesting": (lambda: tensors_with(b'"a":{"b":' + b"[" * 16_000_000), "nested"),
}


def check(tmp_path, case, use):
    make, words = case
    path = tmp_path / "vast"
    path.write_bytes(make())
    result = use(path)
    path.unlink()
    result.assert_refused(3, "vast", words)
    assert result.peak <= 64 * MIB


@pytest.mark.parametrize("name", MODELS)
def test_model(lowtide, tmp_path, name):
    check(tmp_path, MODELS[name], lambda path: lowtide.run(path, X))


@pytest.mark.parametrize("name", ARRAYS)
def test_array(lowtide, tmp_path, name):
    check(tmp_path, ARRAYS[name], lambda path: lowtide.run(lowtide.save(perceptron()), path))


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_checkpoint(lowtide, tmp_path, name):
    course = Course(lowtide, perceptron(), noise(4, 5), noise(4, 3), "--steps", 1)
    check(tmp_path, CHECKPOINTS[name], lambda path: course.train("--checkpoint", path))
