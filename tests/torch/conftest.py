import gc

import pytest
import torch
from cards import use_card

from lowtide.torch.capture.foreign_calls import Step
from lowtide.torch.wrap import call, segment


@pytest.fixture(autouse=True)
def quick_collections():
    """Each capture ends with a collection, which need not go through all that earlier tests have loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def captured(monkeypatch):
    """A list that grows with each capture that `wrap` makes."""
    made, capture = [], segment.capture
    monkeypatch.setattr(segment, "capture", lambda *args, **kwargs: made.append(1) or capture(*args, **kwargs))
    return made


@pytest.fixture
def divided():
    """Lets PyTorch run parts of a wrapped module."""


@pytest.fixture
def foreign_calls(monkeypatch):
    """Lets plans call PyTorch. The list grows with each operator that is called."""
    called, run = [], Step.run
    monkeypatch.setattr(Step, "run", lambda step, values: called.append(step.op) or run(step, values))
    return called


@pytest.fixture
def every_segment(divided, monkeypatch):
    """Lowtide takes even the smallest parts of a divided call, so that small tests reach it."""
    monkeypatch.setattr(call, "SMALL_BYTES", 0)
    monkeypatch.setattr(call, "SMALL_CHANGING_BYTES", 0)


@pytest.fixture(autouse=True)
def undivided(request, monkeypatch):
    """A comparison with PyTorch would pass if PyTorch did the work. So by default it may compute no tensor."""

    def refuse(self, op, args, result):
        assert op.is_view or not isinstance(result, torch.Tensor), f"PyTorch runs {op}: {self._whereabouts()}"

    if "divided" not in request.fixturenames:
        monkeypatch.setattr(call.Call, "_after_operator", refuse)
    if not {"divided", "foreign_calls"} & set(request.fixturenames):
        monkeypatch.setattr(Step, "run", lambda step, _: pytest.fail(f"a plan calls {step.op}: {step.cause}"))


@pytest.fixture
def card(request, monkeypatch):
    """See cards.py."""
    card = use_card(monkeypatch, None if torch.cuda.is_available() else request.getfixturevalue("emulated_card"))
    yield card
    for engine in card.opened:
        engine.close()
