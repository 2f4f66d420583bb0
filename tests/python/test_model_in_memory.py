"""A session that is given bytes or a ModelProto."""

import tracemalloc

import onnx
import pytest
from small_models import assert_near, convolutions, normal, reference

from lowtide import DataError, ResourceError, Session

MODEL = convolutions()
X = normal(1, 2, 20, 15)


@pytest.mark.parametrize("form", [lambda model: model, lambda model: model.SerializeToString()])
def test_the_session_keeps_no_copy_in_memory(form):
    model = convolutions(channels=(2, 512, 512, 2))
    tracemalloc.start()
    try:
        session = Session(form(model), budget="4M")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < model.ByteSize() / 10
    assert_near(session.run(None, {"x": X})[0], reference(model, X))


@pytest.mark.parametrize("view", [lambda data: data, memoryview])
def test_the_caller_may_reuse_a_buffer(view):
    data = bytearray(MODEL.SerializeToString())
    session = Session(view(data))
    data[:] = bytes(len(data))
    assert_near(session.run(None, {"x": X})[0], reference(MODEL, X))


def test_external_data_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(convolutions(), "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    with pytest.raises(ResourceError, match="external"):
        Session((tmp_path / "model.onnx").read_bytes())


def test_no_bytes_are_no_model():
    with pytest.raises(DataError):
        Session(b"")
