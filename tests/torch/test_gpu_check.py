"""Rehearses the parts of `make gpu-check` on the emulated card. `make gpu-emulated` runs it as a whole."""

import json
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from systems import needs_linux

from bench.gpu import __main__ as gpu_check
from bench.gpu import part, results, steps
from bench.gpu.jobs import Job, Results
from bench.gpu.report import attempt, report


def shell(name, code, length=1):
    return Job({"part": name}, ["sh", "-c", code], length)


@needs_linux
def test_a_job_that_fails_or_hangs_costs_no_other_its_rows(tmp_path):
    row = """echo '{"error": 0.5}'"""
    jobs = [
        shell("hangs", f"""{row}; echo '{{"cut'; sleep 600""", length=0.004),  # which is two seconds
        shell("crashes", f"{row}; echo 'a | b' >&2; exit 1"),
        Job({"part": "is missing"}, [tmp_path / "nothing"]),
        shell("is silent", ""),
    ]
    Results(tmp_path).run_in_turn(jobs, time.monotonic() + 600)
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [(row["part"], "failure" in row) for row in rows] == [
        *(("hangs", False), ("hangs", True), ("crashes", False), ("crashes", True)),
        *(("is missing", True), ("is silent", False)),
    ]
    assert rows[1]["failure"] == "out of time" and "a | b" in (tmp_path / "log.txt").read_text()
    assert len({line.count("|") for line in (tmp_path / "report.md").read_text().splitlines()}) == 1
    assert attempt("case", lambda: 1 / 0)["failure"] == "ZeroDivisionError: division by zero"


def test_every_job_names_a_part_and_a_network(tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr(Results, "run", lambda _, job, deadline: jobs.append(job) or [])
    monkeypatch.setattr("bench.cases.CACHE", tmp_path)
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(sys, "argv", ["gpu", "--out", str(tmp_path), "--tests", "not_built"])
    with pytest.raises(SystemExit, match="False"):
        gpu_check.main()
    named = [job.label for job in jobs if "network" in job.label]
    assert all(label["network"] in part.PARTS[label["part"]][1] for label in named)
    assert {label["part"] for label in named} == part.PARTS.keys()
    assert "not built" in (tmp_path / "report.md").read_text()


def test_every_part(card, tmp_path, monkeypatch):
    if card.device.type != "cpu":
        pytest.skip("`make gpu-check` itself runs them on a real card")
    for module in (results, steps):
        monkeypatch.setattr(module, "pytorch_device", lambda: card.device)
    for name in ("synchronize", "reset_peak_memory_stats"):
        monkeypatch.setattr(torch.cuda, name, lambda: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: 2**28)
    monkeypatch.setattr(torch.backends.cudnn, "conv", SimpleNamespace(fp32_precision="tf32"))
    monkeypatch.setattr(torch, "compile", lambda model, **_: model)
    monkeypatch.setattr("bench.gpu.card.sees_a_card", lambda: True)
    monkeypatch.setattr(steps, "STEPS", 1)
    labels = [{"part": name, "network": "small"} for name in part.PARTS]
    rows = [label | row for label in labels for row in part.rows_of(tmp_path, *label.values())]
    assert not [row for row in rows if row.keys() & {"failure", "skipped"}]
    assert {row["part"] for row in rows} == part.PARTS.keys() and card.opened
    assert all(row["peak_bytes"] <= row["planned_bytes"] for row in rows if row["part"] == "peak")
    assert "| 1.00 | 1.00 |" in report(rows)
