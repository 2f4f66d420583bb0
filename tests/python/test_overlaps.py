"""No `out=` changes an input, the model or another output, by whatever route they share a file."""

import mmap
import os

import h5py
import nibabel
import numpy as np
import onnx
import pytest
import zarr
from onnx.helper import make_node
from runner import make_model
from small_models import normal, one_node
from systems import WINDOWS, WINE

from lowtide import DataError, Session, UsageError

X = normal(20, 20)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    os.link("x.npy", "hard.npy")
    os.symlink("x.npy", "soft.npy")
    zarr.open_group("group.zarr").create_array("x", data=X)
    os.symlink("group.zarr", "link.zarr")
    with h5py.File("x.h5", "w") as file:
        file["x"], file["y"] = X, X
        file["alias"] = file["x"]
        layout = h5py.VirtualLayout(X.shape, X.dtype)
        layout[:] = h5py.VirtualSource(file["x"])
        file.create_virtual_dataset("virtual", layout)
    nibabel.save(nibabel.Nifti1Image(X, np.eye(4)), "x.nii")


def mapped(path="x.npy", mode="r+"):
    return np.load(path, mmap_mode=mode)


def mapped_by_hand(path, offset):
    with open(path, "r+b") as file:
        return np.ndarray(X.shape, X.dtype, mmap.mmap(file.fileno(), 0), offset)


def mapped_and_unlinked():
    array = mapped("hard.npy")
    os.unlink("hard.npy")
    return array


def dataset(name):
    return h5py.File("x.h5", "r+")[name]


def in_one_dict():
    entries = {}
    written = zarr.create_array(entries, data=X)
    return zarr.open_array(entries, mode="r"), written


def transpose(source, target):
    Session(one_node("Transpose", X.shape), threads=1).run(None, {"x": source}, out={"y": target})


SHARED = {
    "a path and its map": lambda: ("x.npy", mapped()),
    "a map and its path": lambda: (mapped(), "x.npy"),
    "a hard link": lambda: (mapped("hard.npy", "r"), mapped()),
    "a symbolic link": lambda: ("soft.npy", mapped()),
    "a private map": lambda: (mapped(mode="c"), mapped()),
    "a map of mmap's": lambda: ("x.npy", mapped_by_hand("x.npy", 128)),
    "a name that is gone": lambda: (mapped(), mapped_and_unlinked()),
    "a Zarr array by two paths": lambda: (zarr.open_group("group.zarr", mode="r")["x"], zarr.open_array("link.zarr/x")),
    "a Zarr array in memory": in_one_dict,
    "a dataset by two names": lambda: (dataset("x"), dataset("alias")),
    "a virtual dataset": lambda: (dataset("virtual"), dataset("x")),
    "a dataset and its file": lambda: (dataset("x"), "x.h5"),
    "an image and its file": lambda: (nibabel.load("x.nii"), mapped_by_hand("x.nii", 352)),
}


@pytest.mark.parametrize("kind", SHARED)
def test_an_output_on_an_input_is_refused(kind):
    if WINE and kind in ("a symbolic link", "a Zarr array by two paths"):
        pytest.skip("Wine makes no symbolic links")
    if WINDOWS and kind == "a name that is gone":
        pytest.skip("Windows keeps the name of a mapped file")
    with pytest.raises(UsageError, match="output 'y' overlaps input 'x'"):
        transpose(*SHARED[kind]())
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_neighbours_in_one_file_are_apart():
    halves = np.lib.format.open_memmap("two.npy", "w+", X.dtype, (2, *X.shape))
    woven = np.lib.format.open_memmap("woven.npy", "w+", X.dtype, (*X.shape, 2))
    halves[0] = woven[..., 0] = X
    group = zarr.open_group("group.zarr")
    for source, target in [
        (halves[0], mapped("two.npy")[1]),
        (woven[..., 0], woven[..., 1]),
        ("x.npy", mapped(mode="c")),
        (dataset("x"), dataset("y")),
        (group["x"], group.create_array("y", shape=X.shape, dtype=X.dtype)),
    ]:
        transpose(source, target)
        np.testing.assert_array_equal(target[:], X.T)


def test_equal_zarr_arrays_in_memory_are_apart():
    source, target = zarr.array(X), zarr.array(X)
    transpose(source, target)
    np.testing.assert_array_equal(target[:], X.T)


def test_two_outputs_in_one_file():
    model = make_model([make_node("Neg", ["x"], ["a"]), make_node("Abs", ["x"], ["b"])], {"x": X}, ["a", "b"])
    with pytest.raises(UsageError, match="output 'a' overlaps output 'b'"):
        Session(model).run(None, {"x": X}, out={"a": mapped(), "b": "hard.npy"})


@pytest.mark.parametrize("external", [False, True])
def test_an_output_on_the_models_weights(external):
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": X})
    onnx.save(model, "model.onnx", save_as_external_data=external, location="weights")
    target = mapped_by_hand("weights" if external else "model.onnx", 0)
    with pytest.raises(UsageError, match="output 'y' overlaps a file of the model"):
        Session("model.onnx").run(None, {"x": X}, out={"y": target})


def test_a_session_that_opens_its_model_again_notices_other_weights():
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": X})
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights")
    session = Session("model.onnx")
    os.rename("weights", "old weights")
    X[::-1].tofile("weights")
    with pytest.raises(DataError, match="has changed since the session was opened"):
        session.run(None, {"x": dataset("x")})  # the cache of a store takes a session with other options
