"""A session on bytes or on a ModelProto needs no file of its own."""

import onnx
import pytest
from small_models import assert_near, convolutions, normal, reference, run_script

from lowtide import DataError, Session

MODEL = convolutions()
X = normal(1, 2, 20, 15)


def test_no_file_is_made(tmp_path):
    """Making or removing a file would change the folder's time. A missing folder stands for an unwritable one."""
    onnx.save(MODEL, tmp_path / "model.onnx")
    script = """
        import os, pickle, tempfile
        import numpy as np, onnx, lowtide

        os.mkdir("temporary")
        os.utime("temporary", ns=(0, 0))
        model = onnx.load("model.onnx")
        for tempfile.tempdir in (os.path.abspath("temporary"), os.path.abspath("missing")):
            os.environ["TMPDIR"] = tempfile.tempdir
            for form in (model, model.SerializeToString()):
                session = pickle.loads(pickle.dumps(lowtide.Session(form)))
                session.run(None, {"x": np.ones((1, 2, 8, 8), np.float32)})
                with open("/proc/self/maps") as maps:
                    held = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")] + list(maps)
                assert not any(tempfile.tempdir in name for name in held)
        print(os.stat("temporary").st_mtime_ns)
    """
    assert run_script(tmp_path, script) == "0\n"


@pytest.mark.parametrize("view", [lambda data: data, memoryview])
def test_the_caller_may_reuse_a_buffer(view):
    data = bytearray(MODEL.SerializeToString())
    session = Session(view(data))
    data[:] = bytes(len(data))
    assert_near(session.run(None, {"x": X})[0], reference(MODEL, X))


def test_external_data_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convolutions(), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(DataError, match="external"):
        Session((tmp_path / "model.onnx").read_bytes())


def test_no_bytes_are_no_model():
    with pytest.raises(DataError):
        Session(b"")
