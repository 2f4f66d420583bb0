"""A long call shows a bar on a terminal or in a notebook, and nothing anywhere else."""

import io
import sys
import time

import pytest
from small_models import normal, one_node

from lowtide import Session, _callbacks, _progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


class SlowStore:
    shape = (1, 2, 2000, 500)

    def __getitem__(self, box):
        time.sleep(0.01)
        return normal(*(axis.stop - axis.start for axis in box))


@pytest.mark.parametrize(
    ("stream", "is_long", "shows"),
    [(Terminal, True, True), (Notebook, True, True), (io.StringIO, True, False), (Terminal, False, False)],
)
def test_who_sees_a_bar(monkeypatch, stream, is_long, shows):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0.02 if is_long else 1e6)
    monkeypatch.setattr(_callbacks, "_CHECK_SECONDS", 0.005)
    monkeypatch.setattr(sys, "stderr", stream())
    Session(one_node("Relu", SlowStore.shape), budget="8M").run(None, {"x": SlowStore()})
    text = sys.stderr.getvalue()
    assert ("lowtide:" in text and "%|" in text and text.endswith("\r")) if shows else not text
