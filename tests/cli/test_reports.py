"""What a plan's report says, and its text. test_page.py has the page."""

import ctypes
import itertools
import json
import os
import resource
import signal
import unicodedata

import numpy as np
import onnx
import pytest
from hostile import NAMES, hostile_model
from onnx.helper import make_node
from runner import MIB, ROOT, make_model
from training import Course, noise, perceptron, segmenter

import lowtide as package
from lowtide import _report
from lowtide._native import Format, call, lib, lt_write_callback

VIDEO = ROOT / "examples/video3d.onnx"


def columns(line):
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def assert_fits_a_terminal(text):
    for line in text.split("\n"):
        assert columns(line) <= 100, line
        assert line.isprintable(), line


def normalised(size=512, taps=3):
    """Its second barrier needs a tensor of 16 MiB twice, so a small budget recomputes or spills it."""
    weights = {"a": noise(16, 1, 3, 3), "b": noise(16, 16, taps, taps), "c": noise(1, 16, 1, 1), "one": noise(16)}
    nodes = [
        make_node("Conv", ["x", "a"], ["1"], "first", pads=[1] * 4),
        make_node("Conv", ["1", "b"], ["2"], "second", pads=[taps // 2] * 4),
        make_node("InstanceNormalization", ["2", "one", "one"], ["3"], "norm"),
        make_node("Conv", ["3", "c"], ["y"], "last"),
    ]
    return make_model(nodes, {"x": (1, 1, size, size)}, ["y"], weights)


def two_phases():
    """`large` is carried from the first phase to the second."""
    nodes = [
        make_node("Tanh", ["x"], ["large"]),
        make_node("ReduceMax", ["large", "axis"], ["most"], keepdims=0),
        make_node("NonZero", ["most"], ["rows"]),
        make_node("Gather", ["large", "rows"], ["y"]),
    ]
    return make_model(nodes, {"x": (1024, 2048)}, ["y"], {"axis": np.array([1])})


CASES = {
    "roomy": (normalised, []),
    "recomputing": (normalised, ["--budget", "12M"]),
    "spilling": (normalised, ["--budget", "min", "--spill-dir", "."]),
    "kept weights": (lambda: perceptron(4, 40000), ["--repeat", 2]),
    "phases": (two_phases, []),
    "training": (lambda: segmenter(64, 32), ["--train"]),
    "tight training": (lambda: segmenter(64, 32), ["--train", "--budget", "min"]),
    "spilled training": (lambda: perceptron(4, 200000), ["--train", "--spill-dir", "."]),
    "no work": (lambda: make_model([], {"x": (0, 3)}, ["x"]), []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_figures_agree(lowtide, tmp_path, case):
    model, options = lowtide.save(CASES[case][0]()), CASES[case][1]
    report = lowtide.call("plan", model, "--json", *options, cwd=tmp_path).report
    assert sum(report["memory"].values()) == report["planned_bytes"]
    beside_arena = {}
    for stage in report["stages"]:
        assert min(stage["memory"].values()) >= 0
        assert sum(stage["memory"].values()) <= report["planned_bytes"]
        # The kinds account for just the bytes that the planner laid out.
        beside = sum(stage["memory"].values()) - stage["live_bytes"]
        assert beside_arena.setdefault(stage["phase"], beside) == beside
    if report["stages"]:
        peak = report["stages"][report["peak_stage"]]
        assert peak["memory"] == report["memory"]
        assert sum(layer["peak_bytes"] for layer in report["layers"]) <= peak["live_bytes"]
    points = [(point["budget_bytes"], point["estimated_seconds"]) for point in report["tradeoffs"]]
    assert points[0][0] == report["min_bytes"] or not report["stages"]
    assert all(a[0] < b[0] and a[1] >= b[1] for a, b in itertools.pairwise(points[1:]))
    assert (max(report["planned_bytes"], report["min_bytes"]), report["estimated_seconds"]) in points
    assert_fits_a_terminal(lowtide.call("plan", model, "--full", *options, cwd=tmp_path).stdout)


def test_what_was_streamed_recomputed_and_spilled(lowtide, tmp_path):
    def layers(*options, taps=3):
        return {layer["name"]: layer for layer in lowtide.plan(normalised(taps=taps), {}, *options).report["layers"]}

    assert all(layer["computed"] <= 1 and not layer["spilled_bytes"] for layer in layers().values())
    tight = layers("--budget", "12M")
    assert (tight["second"]["keeps"], tight["second"]["computed"], tight["last"]["computed"]) == ("part", 2, 1)
    cheap = layers("--budget", "12M", "--spill-dir", tmp_path, taps=1)
    assert (cheap["second"]["computed"], cheap["second"]["spilled_bytes"]) == (2, 0)
    spilled = layers("--budget", "12M", "--spill-dir", tmp_path, taps=11)
    assert (spilled["second"]["keeps"], spilled["second"]["spilled_bytes"]) == ("spilled", 16 * MIB)
    assert "part x2" in lowtide.call("plan", lowtide.save(normalised()), "--budget", "12M").stdout


def test_kinds_in_inference(lowtide):
    report = lowtide.plan(normalised(), {}).report
    assert report["memory"]["saved_activations"] + report["memory"]["scratch"] >= 16 * MIB
    assert report["memory"]["gradients"] == report["memory"]["optimizer_state"] == 0
    peaks = {layer["name"]: layer["peak_bytes"] for layer in report["layers"]}
    assert peaks["second"] >= 16 * MIB > peaks["last"]
    carried = lowtide.plan(two_phases(), {}).report["memory"]
    assert carried["saved_activations"] >= 8 * MIB > carried["other"]
    kept = lowtide.plan(perceptron(4, 40000), {}, "--repeat", 2).report["memory"]
    assert kept["weights"] > 0


def test_time_against_budget_starts_at_the_real_floor(lowtide):
    report, least = (lowtide.plan(VIDEO, {}, *options).report for options in ([], ["--budget", "min"]))
    assert len(report["tradeoffs"]) >= 3
    assert report["tradeoffs"][0] == {key: least[key] for key in ("budget_bytes", "estimated_seconds")}
    assert report["layers"][report["floor_layer"]]["name"] in lowtide.call("plan", VIDEO).stdout.split("smallest")[-1]


@pytest.mark.parametrize("budget", ["10G", "30M", "22M", "12M"])
def test_the_plan_is_the_one_that_runs(lowtide, budget):
    model = lowtide.save(normalised(640))
    plan = lowtide.plan(model, {}, "--budget", budget).report
    run = lowtide.run(model, {}, "--budget", budget, "--random-inputs").report
    assert run["planned_bytes"] == plan["planned_bytes"]
    assert run["estimated_seconds"] == pytest.approx(plan["estimated_seconds"], rel=1e-5)


def test_any_name_fits_a_terminal(lowtide, tmp_path):
    model = hostile_model(tmp_path)
    for options in ([], ["--full"]):
        assert_fits_a_terminal(lowtide.call("plan", model, *options).stdout)
    assert_fits_a_terminal(lowtide.call("run", model, "--random-inputs", "--profile").stdout)
    names = [layer["name"] for layer in lowtide.plan(model, {}).report["layers"]]
    assert names == [name.replace("BAD", "\ufffd" * 3) for name in NAMES]


def test_no_wide_character_is_taken_for_narrow():
    assigned = (c for c in map(chr, range(0x1100, 0x20100)) if unicodedata.category(c) != "Cn")
    wide = "".join(c for c in assigned if unicodedata.east_asian_width(c) in "WF")
    pieces = []
    write = lt_write_callback(lambda _, text, length: pieces.append(ctypes.string_at(text, length)) or 0)
    assert lib.lt_name_write(wide.encode(), Format.TEXT, 2 * len(wide) + 3, write, None) == 0
    assert b"".join(pieces).decode() == wide + "   "


# ---- Files ----


def test_the_page_never_replaces_what_is_read(lowtide, tmp_path):
    model, x = tmp_path / "model.onnx", lowtide.save(noise(4, 5))
    onnx.save(perceptron(4, 500), model, save_as_external_data=True, location="weights.html")
    target, link = lowtide.save(noise(4, 3)), tmp_path / "link.html"
    link.symlink_to(x)
    before = {path: path.read_bytes() for path in (model, x, target, tmp_path / "weights.html")}
    for path in (model, x, link, tmp_path / "weights.html"):
        lowtide.call("plan", model, "--input", x, "--html", path).assert_refused(2, "would replace", path.name)
    lowtide.call("plan", model, "--train", "--input", x, "--target", target, "--html", target).assert_refused(
        2, "target"
    )
    assert before == {path: path.read_bytes() for path in before}


def test_the_page_appears_whole_or_not_at_all(lowtide, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    model, page = lowtide.save(perceptron(4)), tmp_path / "new/page.html"
    assert "layers" in lowtide.call("plan", model, "--html", page, "--json").report
    whole = page.read_text()
    assert whole.rstrip().endswith("</html>")
    failed = lowtide.call("plan", model, "--html", page, preexec_fn=limit_files, restore_signals=False)
    failed.assert_refused(1, "page.html", "too large")
    lowtide.call("plan", model, "--html", page, "--budget", "1M").assert_refused(4)
    assert (os.listdir(page.parent), page.read_text()) == (["page.html"], whole)
    lowtide.call("plan", model, "--html", tmp_path).assert_refused(1, str(tmp_path))
    lowtide.call("plan", model, "--html", "").assert_refused(2, "empty")
    lowtide.call("run", model, "--random-inputs", "--html", page).assert_refused(2, "for plan")


def test_a_profiled_training_makes_room_from_the_start(lowtide):
    course = Course(lowtide, perceptron(), noise(8, 5), noise(8, 3))
    least = course.plan("--batch", 4).report["min_bytes"]
    course.train("--batch", 4, "--budget", least, "--profile").assert_refused(4)
    assert course.train("--batch", 4, "--budget", "min", "--profile").report["stages"][0]["seconds"] > 0


# ---- Python ----


def test_a_plan_outlives_its_session(lowtide, tmp_path):
    session = package.Session(lowtide.save(normalised(64)), budget="32M")
    plan = session.plan()
    del session
    assert plan.budget_bytes == 32 * MIB
    assert sum(vars(plan.memory).values()) == plan.planned_bytes
    assert [layer.name for layer in plan.layers] == ["first", "second", "norm", "last"]
    assert plan.to_dict().keys() == lowtide.plan(normalised(64), {}).report.keys()
    assert "Tasks" not in str(plan)
    for suffix in ("html", "json", "txt"):
        plan.save(tmp_path / f"saved/plan.{suffix}")
    assert json.loads((tmp_path / "saved/plan.json").read_text()) == plan.to_dict()
    assert "Tasks" in (tmp_path / "saved/plan.txt").read_text()
    with pytest.raises(package.UsageError, match="saved as"):
        plan.save(tmp_path / "saved/model.onnx")
    assert len(os.listdir(tmp_path / "saved")) == 3


class Described(_report.Report):
    def __init__(self, **parts):
        self.document = _report.Document(**parts)

    def _document(self):
        return self.document

    def to_dict(self):
        return {}


@pytest.mark.parametrize("name", [*NAMES, "\0\udc80\\u0000", "", " " * 300])
def test_any_text_fits_in_any_place(name):
    figures = [_report.Figure(name, name, name), _report.Figure(name, 10**30, name), _report.Figure("less", -2048)]
    table = _report.Table(
        name, [_report.Column(name)] * 11 + [_report.Column(name, "bytes")], [[name] * 11 + [5]] * 30, 11
    )
    cause = _report.Cause(name, None, name, name)
    report = Described(
        title=name, figures=figures, kinds=figures, comparisons=figures, causes=[cause], layers=table, notes=[name]
    )
    assert_fits_a_terminal(str(report))
    assert "-2.00 KiB" in str(report)


def test_brief_text_has_the_largest_rows_in_the_models_order():
    sizes = [i * 37 % 101 for i in range(101)]
    table = _report.Table(
        "", [_report.Column("n"), _report.Column("b", "bytes")], [[f"l{b}", b] for b in sizes], rank=1
    )
    report = Described(title="", layers=table)
    shown = [line.split()[0] for line in str(report).splitlines() if line.endswith(" B")]
    assert shown == [f"l{size}" for size in sizes if size > 80]
    assert "The 20 of 101" in str(report)
    assert report.to_text(full=True).count(" B") == 100


@pytest.mark.parametrize(
    "document",
    [
        "",
        "{} x",
        '{"title": </script>}',
        '{"sections": [{"show": "pie"}]}',
        '{"sections": [{"rows": [[1]]}]}',
        '{"sections": [{"columns": ["a"], "rank": 1}]}',
        '{"sections": [{"rows": [[1]], "columns": ["a", "b", "c", "d", "e"]}]}',
        '{"sections": [{"columns": [' + '"a", ' * 12 + '"a"]}]}',
        '{"sections": [{"show": "bars", "rows": [[1, 2, 3, 4, 5]]}]}',
        '{"sections": [{"show": "bars", "rows": [["a", -1]]}]}',
        '{"deep": ' + "[" * 1000,
    ],
)
def test_a_wrong_document_is_refused(document):
    with pytest.raises(package.DataError, match="at byte"):
        _report.written(lib.lt_document_write, document.encode(), Format.HTML)


def test_a_failing_callback_ends_the_writing():
    calls = []
    with pytest.raises(package.ResourceError):
        call(lib.lt_document_write, b"{}", Format.HTML, lt_write_callback(lambda *_: calls.append(1) or 1), None)
    assert len(calls) == 1
