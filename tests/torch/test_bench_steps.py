"""The measure of a training step's memory, on which the plot in docs/performance.md rests."""

import os

import pytest
from runner import ROOT
from sampling import first_cases
from systems import needs_linux

from bench import cases, export, sections, tables
from bench.cases import MIB

SHAPES = {"decoder": (1, 4, 16, 16), "unet3d": (2, 1, 32, 32, 32)}


@pytest.fixture(params=first_cases(SHAPES))
def case(request, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "CACHE", tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"), prepend=os.pathsep)
    export.write_step(tmp_path / request.param, SHAPES[request.param])
    return tmp_path / request.param


@needs_linux
def test_each_way_is_charged_for_what_it_holds(case):
    def peak(way, setting):
        point = sections.step_point(case, 0, way, setting)
        assert "failure" not in point
        return point["peak_bytes"]

    assert peak("checkpoints", "nested") < 0.8 * peak("torch", "none")
    # lowtide allocates its arena in the first step and keeps it, so growth alone would measure nearly nothing.
    assert peak("lowtide", "none") > peak("lowtide", "min") + 8 * MIB


def test_a_peer_is_compared_only_with_points_that_fit_its_memory():
    ours = [{"peak_bytes": 10, "seconds": 3.0}, {"failure": "refused"}, {"peak_bytes": 30, "seconds": 1.0}]
    shares = [tables.share_of_time(ours, {"peak_bytes": size, "seconds": 2.0}) for size in (9, 29, 30)]
    assert shares == ["does not fit", "1.50", "0.50"]
