"""A wrong model or array is refused with a message that names the file and the cause."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from runner import make_model
from test_files import X, sample, save_external


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def checkpoint(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("weights/data.pkl", pickle.dumps({}))


def tarball(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(4)


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 21503\n"

KINDS = {
    "Git LFS": LFS_POINTER,
    "PyTorch checkpoint": written(checkpoint),
    "pickle": pickle.dumps({"w": [1.0]}),
    "npz": written(lambda file: np.savez(file, x=X)),
    "safetensors": safetensors(),
    "web page": b"\xef\xbb\xbf\n\n<!DOCTYPE html>\n<html lang='en'></html>",
    "JSON": b'{"error": "Entry not found"}',
    "text": b"1.0,2.0\r\n3.0,4.0\r\n",
    "gzip": gzip.compress(b"model"),
    "tar archive": written(tarball),
    "GIF": b"GIF89a" + bytes(30),
    "incomplete download": bytes(4096),
    "empty": b"",
}


@pytest.mark.parametrize("kind", KINDS)
def test_wrong_file_is_named(lowtide, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)  # its name holds the kind, and must stay out of the message
    (tmp_path / "given").write_bytes(KINDS[kind])
    lowtide.run("given", X).assert_refused(3, "given: not an ONNX model", kind)
    if kind != "npz":
        lowtide.run(sample(), "given").assert_refused(3, "given: not a NumPy", kind)


def test_swapped_arguments(lowtide):
    lowtide.run(lowtide.save(X), X).assert_refused(3, "it is a NumPy .npy array")
    lowtide.run(sample(), lowtide.save(sample())).assert_refused(3, "looks like an ONNX model")


def test_folder_for_a_file(lowtide, tmp_path):
    (tmp_path / "empty").mkdir()
    for result in (lowtide.run(tmp_path, X), lowtide.run(sample(), tmp_path / "empty")):
        assert result.status in (1, 3)
        result.assert_refused(result.status, str(tmp_path), "directory")


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        ([1, 3, 5, 4], (1, 5, 4, 3), "array is channels-last"),
        (["n", 3, "h", "w"], (5, 4, 3), "array is channels-last"),
        ([3, 5, 4], (5, 4, 3), "array is channels-last"),
        ([1, "h", "w", 3], (1, 3, 5, 4), "array is channels-first"),
        (["n", 3, None, 4], (2, 3, 5, 6), "has shape 2x3x5x6, but the model takes [n]x3x[any]x4"),
        ([2, 3, 5, 4], (3, 5, 4), "has shape 3x5x4, but the model takes 2x3x5x4"),
    ],
)
def test_wrong_shape(lowtide, declared, given, words):
    path = lowtide.save(np.zeros(given, np.float32))
    model = make_model([make_node("Relu", ["x"], ["y"])], {"x": declared}, ["y"])
    lowtide.run(model, path).assert_refused(3, str(path), "input 'x'", words)


def test_axes_of_one_name_that_disagree(lowtide):
    model = make_model([make_node("Add", ["a", "b"], ["y"])], {"a": ["batch"], "b": ["batch"]}, ["y"])
    result = lowtide.run(model, {"a": np.zeros(2), "b": np.zeros(3)})
    result.assert_refused(3, "axis 'batch' is 2 in input 'a' but 3 in input 'b'")


def relocated(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("location", ["../other/data", "sub/../../other/data", "{}/other/data", r"..\other\data"])
def test_external_data_elsewhere(lowtide, tmp_path, location):
    save_external(tmp_path / "other", location="data")
    path = save_external(tmp_path / "model", location="data")
    (path.parent / "sub").mkdir()
    lowtide.run(relocated(path, location=location.format(tmp_path)), X).assert_refused(3, "outside the model's folder")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"offset": "-4"}, "'-4' for an offset"),
        ({"offset": "9" * 30}, "for an offset"),
        ({"offset": "9" * 18}, "cut short"),
        ({"length": "4"}, "needs 480 bytes"),
        ({"location": ""}, "names no file"),
    ],
)
def test_external_data_misdescribed(lowtide, tmp_path, entries, words):
    path = relocated(save_external(tmp_path / "model", location="data"), **entries)
    lowtide.run(path, X).assert_refused(3, "tensor 'w'", words)


def test_external_data_not_downloaded(lowtide, tmp_path):
    path = save_external(tmp_path / "model", location="data")
    data = path.with_name("data")
    data.write_bytes(data.read_bytes()[:-1])
    lowtide.run(path, X).assert_refused(3, str(data), "cut short")
    data.write_bytes(LFS_POINTER)
    lowtide.run(path, X).assert_refused(3, str(data), "Git LFS")
    data.write_bytes(b"<!DOCTYPE html><html>" + b"longer than the weights " * 10_000)
    lowtide.run(path, X).assert_refused(3, str(data), "web page")
    data.unlink()
    lowtide.run(path, X).assert_refused(1, str(data), "beside the model")


def test_all_missing_operators_are_listed_once(lowtide):
    branch = helper.make_graph([make_node("InBranch", ["b"], ["c"])], "", [], [onnx.ValueInfoProto(name="c")])
    nodes = [
        make_node("Fused", ["x"], ["a0"], domain="org.example"),
        make_node("Fused", ["a0"], ["a"], domain="org.example"),
        make_node("Block", ["a"], ["b"], domain="local"),
        make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch),
    ]
    model = make_model(nodes, {"x": X}, ["y"])
    body = [make_node("InFunction", ["p"], ["q"])]
    model.functions.append(helper.make_function("local", "Block", ["p"], ["q"], body, model.opset_import))
    lowtide.run(model, X).assert_refused(3, "support: org.example.Fused, InFunction, InBranch\n")


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (helper.make_tensor_value_info("x", TensorProto.STRING, [1]), "its type is string"),
        (helper.make_sparse_tensor_value_info("x", TensorProto.FLOAT, [1]), "it is a sparse tensor"),
        (helper.make_tensor_value_info("x", TensorProto.FLOAT, [1] * 9), "it has more than 8 axes"),
    ],
)
def test_unusable_input(lowtide, value, words):
    model = sample()
    model.graph.input[0].CopyFrom(value)
    lowtide.run(model, X).assert_refused(3, f"input 'x': {words}")
