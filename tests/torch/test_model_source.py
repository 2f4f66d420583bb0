"""A capture reaches the library in memory, with the roles of its tensors stated."""

import gc
import os
import tempfile
import tracemalloc

import pytest
import torch
from torch import nn
from twins import Function, compare, images, learn, small_net

from lowtide import BudgetError
from lowtide.torch import wrap
from lowtide.torch.capture import capture
from lowtide.torch.replay import ReplayEngine
from lowtide.torch.wrap import pool


@pytest.fixture(params=["native", "replay"], autouse=True)
def engine(request, monkeypatch):
    if request.param == "replay":
        monkeypatch.setattr(pool, "open_engine", ReplayEngine)


@pytest.mark.parametrize("exists", [True, False], ids=["watched", "missing"])
def test_no_temporary_file_is_made(exists, tmp_path, monkeypatch):
    """Making or removing a file would change the folder's time. A missing folder stands for an unwritable one."""
    wrap(nn.ReLU())(torch.ones(1))  # PyTorch makes its own cache folder at the first trace
    folder = tmp_path if exists else tmp_path / "missing"
    os.utime(tmp_path, ns=(0, 0))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    compare(small_net(), lambda net: learn(net, images()))
    assert tmp_path.stat().st_mtime_ns == 0


def test_names_say_nothing_about_roles():
    model = Function(lambda m, x: x * m.running_mean + m.running_var * m.weight)
    model.running_mean, model.running_var = nn.Parameter(torch.rand(3)), nn.Parameter(torch.rand(3))
    model.register_buffer("weight", torch.rand(3))
    compare(model, lambda net: learn(net, torch.rand(2, 3)))


def test_a_large_constant_is_not_encoded_again():
    mask, order = torch.rand(300, 300), torch.randperm(90_000)
    model = Function(lambda m, x: ((m.layer(x) * mask).flatten()[order], mask), layer=nn.Linear(300, 300))
    compare(model, lambda net: learn(net, torch.rand(300, 300)))
    assert capture(model, (mask.clone(),)).model_source().bytes < 4096


def test_a_source_owns_the_memory_that_it_points_to():
    mask = torch.rand(1000, 1000)
    model = Function(lambda m, x: x * mask)
    capture(model, (mask.clone(),))  # so that imports and PyTorch's caches are not counted

    def traced_bytes():
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        source = capture(model, (mask.clone(),)).model_source()
        owned, held = source.bytes + mask.nbytes, traced_bytes()
        del source
        assert held - traced_bytes() >= owned
    finally:
        tracemalloc.stop()


def test_the_librarys_errors_name_no_model():
    with pytest.raises(BudgetError, match="budget") as refusal:
        wrap(small_net(), budget=1)(images())
    assert "<capture>" not in str(refusal.value)
