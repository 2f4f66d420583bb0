"""A translation that disagrees with the trace, or leaves an argument unread, is refused before anything runs."""

import ctypes
import subprocess
import sys

import onnx
import pytest
import torch
from exported import Function, noise

from lowtide import DataError, UsageError, _native
from lowtide.torch import CaptureError
from lowtide.torch.capture import capture
from lowtide.torch.capture.onnx_file import encode_without_values
from lowtide.torch.capture.operators import TRANSLATIONS

WRONG = {
    "shape": (lambda g, x: g.slice(x, 0, 0, 1), r"of gelu gives float32 of shape \[1, 4\], .* \[3, 4\]"),
    "type": (lambda g, x: g.op("Cast", x, to=torch.bfloat16), "of gelu gives bfloat16 .* PyTorch gives float32"),
    "invalid": (lambda g, x: g.op("MatMul", x, x), "MatMul"),
    "positional argument": (lambda g: g.number(0), "gelu is not supported with these arguments"),
}


@pytest.mark.parametrize(("translation", "words"), WRONG.values(), ids=WRONG)
def test_a_wrong_translation_is_refused(translation, words, monkeypatch):
    """Even where the module's result has the right shape and type."""
    monkeypatch.setitem(TRANSLATIONS, "gelu", translation)
    with pytest.raises(CaptureError, match=words):
        capture(Function(lambda x: torch.nn.functional.gelu(x).double().sum()), (noise(3, 4),))


def test_an_unread_keyword_is_refused_unless_it_has_its_default(monkeypatch):
    monkeypatch.setitem(TRANSLATIONS, "gelu", lambda g, x: g.op("Gelu", x))
    assert [node.op for node in capture(torch.nn.GELU(), (noise(3),)).graph.nodes] == ["Gelu", "Identity"]
    with pytest.raises(CaptureError, match="the argument 'approximate' of gelu"):
        capture(torch.nn.GELU("tanh"), (noise(3),))


def test_inference_refuses_a_wrong_count_and_an_open_shape():
    def infer(count):
        dtypes, shapes = (ctypes.c_int * count)(), (_native.lt_shape * count)()
        source = _native.lt_model_source.of(model.SerializeToString())
        _native.call(_native.lib.lt_infer_outputs, source, dtypes, shapes, count)

    model = onnx.load_from_string(encode_without_values(capture(torch.nn.ReLU(), (noise(3),)).graph))
    with pytest.raises(UsageError, match="has 1 outputs, not 2"):
        infer(2)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "length"
    with pytest.raises(DataError, match="no fixed shape"):
        infer(1)


def test_capture_works_with_frozen_backend_flags():
    """Importing PyTorch's test utilities freezes them for the whole process."""
    script = (
        "import torch, lowtide.torch; torch.backends.disable_global_flags();"
        "assert lowtide.torch.wrap(torch.nn.ReLU())(-torch.ones(1)) == 0"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
