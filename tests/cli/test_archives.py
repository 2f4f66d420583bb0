"""Arrays in .npz archives, in the command and in a Session."""

import io
import zipfile

import numpy as np
import pytest
from image_files import identity
from onnx.helper import make_node
from runner import MIB, make_model

from lowtide import DataError, Session, UsageError

X = np.random.default_rng(0).random((1, 3, 20, 30), np.float32)


def archive(save=np.savez_compressed, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


@pytest.fixture(params=["command", "session"])
def run(request, lowtide, given):
    def in_command(data):
        result = lowtide.run(identity(), given(data, "x.npz"))
        if result.status == 3:
            raise DataError(result.stderr)
        return result.outputs["y"]

    def in_session(data):
        return Session(identity()).run(None, {"x": given(data, "x.npz")})[0]

    return in_command if request.param == "command" else in_session


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_the_only_array_or_the_namesake_is_read(run, save):
    assert np.array_equal(run(archive(save, scan=np.asfortranarray(X.astype(">f8")))), X)
    assert np.array_equal(run(archive(save, label=X[0], x=X, z=X + 1)), X)
    with pytest.raises(DataError, match=r"x\.npz.*named like input 'x'.*'scan', 'label'"):
        run(archive(save, scan=X, label=X))


def test_zip64_with_a_comment(run, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # so that sizes, offsets and the directory all take 64 bits
    file = io.BytesIO(archive(first=X, x=-X))
    with zipfile.ZipFile(file, "a") as appended:
        appended.comment = b"c" * 5000
    assert b"PK\6\6" in file.getvalue() and np.array_equal(run(file.getvalue()), -X)


def test_damage_is_named(run):
    data = archive(x=X)
    for damaged in data[:-30], data[:3000] + bytes(9) + data[3009:], archive(x=np.array(["text"])):
        with pytest.raises(DataError, match=r"x\.npz: "):
            run(damaged)


@pytest.mark.parametrize("spills", [False, True])
def test_channels_are_read_side_by_side_in_less_than_their_size(lowtide, given, tmp_path, spills):
    x = np.tile(np.arange(997, dtype=np.float32), 3000).reshape(1, 5, 600, 997) + np.arange(3000).reshape(5, 600, 1)
    x = x.astype(np.float32)
    model = make_model([make_node("Conv", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": np.ones((1, 5, 1, 1), "f4")})
    result = lowtide.run(model, given(archive(x=x)), "--budget", "9M", *["--spill-dir", tmp_path] * spills)
    result.assert_promise_kept(9 * MIB)
    assert np.array_equal(result.outputs["y"], x.sum(1, keepdims=True))


def test_a_plan_counts_the_decoding_of_an_array_in_fortran_order(lowtide, given, tmp_path):
    x = np.zeros((1, 3, 400, 500), np.float32, order="F")
    path = given(archive(x=x))
    decoded, unpacked = (lowtide.plan(identity(), path, *more).report for more in ([], ["--spill-dir", tmp_path]))
    assert decoded["estimated_seconds"] > unpacked["estimated_seconds"] + 1e-9 * x.nbytes


def test_an_archive_is_not_replaced(given):
    path = given(archive(x=X), "x.npz")
    with pytest.raises(UsageError, match="overlaps"):
        Session(identity()).run(None, {"x": path}, out={"y": path})
