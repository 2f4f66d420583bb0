import json
import os
import pty
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from runner import BINARY, MIB, ROOT, make_model

X = np.array([[-1, 2, -3]], np.float32)
VIDEO = ROOT / "examples/video3d.onnx"


def negation(*outputs, shape=(1, 3)):
    return make_model([make_node("Neg", ["x"], [name], name) for name in outputs], {"x": shape}, outputs)


def difference(first="a", second="b"):
    return make_model([make_node("Sub", [first, second], ["y"])], {first: (1, 3), second: (1, 3)}, ["y"])


def test_help_and_version(lowtide):
    assert "--budget" in lowtide.call("--help").stdout
    assert "--budget" in lowtide.call("run", "--help").stdout
    assert lowtide.call("--version").stdout.startswith("lowtide 0.")


def test_the_device_is_named_in_json(lowtide):
    assert lowtide.plan(negation("y"), {}).report["device"] == "cpu"
    assert lowtide.run(negation("y"), {"x": X}, "--device", "cpu").report["device"] == "cpu"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("plan MODEL --device abacus", "there is no device 'abacus'"),
        ("plan MODEL --train --device abacus", "there is no device 'abacus'"),
        ("walk", "unknown command 'walk'"),
        ("plan", "no model"),
        ("plan MODEL MODEL", "one model"),
        ("plan MODEL --bugdet 1G", "unknown option '--bugdet'"),
        ("plan MODEL --budget", "--budget needs a value"),
        *[
            (f"plan MODEL --budget {size}", "--budget takes")
            for size in ["M", "-1M", "1e9", "0x10", "1Q", "1Mb2", "9999999999T"]
        ],
        *[(f"plan MODEL --threads {count}", "--threads takes") for count in ["0", "-1", "2.5", "99999"]],
        *[(f"plan MODEL --shape {shape}", "--shape takes") for shape in ["1x", "1x-3", "x", "1x1x1x1x1x1x1x1x1"]],
        ("plan MODEL", "give it --shape"),
        ("plan MODEL --shape z=1x3", "inputs are 'x'"),
        ("plan MODEL --shape x=1x3 --shape x=2x3", "given twice"),
        ("run MODEL --input x.npy", "--output-dir"),
        ("run MODEL --output-dir out", "input 'x' has no file"),
    ],
)
def test_wrong_usage(lowtide, words, cause):
    model = lowtide.save(negation("y", shape=("n", 3)))
    lowtide.call(*(model if word == "MODEL" else word for word in words.split())).assert_refused(2, cause)


@pytest.mark.parametrize(
    ("text", "size"),
    [("64M", 2**26), ("64mib", 2**26), ("1.5G", 3 * 2**29), ("500MB", 5 * 10**8), ("9000kb", 9 * 10**6), ("1t", 2**40)],
)
def test_sizes(lowtide, text, size):
    assert lowtide.plan(negation("y"), {}, "--budget", text).report["budget_bytes"] == size


@pytest.mark.parametrize("budget", ["0", "64", "1M"])
def test_a_refusal_makes_not_even_the_directory(lowtide, budget):
    result = lowtide.run(negation("y"), X, "--budget", budget)
    result.assert_refused(4, "the smallest that works is")
    assert not result.output_dir.exists()


def test_the_default_threads_follow_the_affinity(lowtide):
    one = {min(os.sched_getaffinity(0))}
    result = lowtide.call("plan", VIDEO, "--json", preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert result.report["threads"] == 1


def test_a_name_may_be_left_out_only_where_there_is_one_choice(lowtide):
    assert lowtide.run(difference(), {None: X, "b": 3 * X}).outputs["y"].tolist() == (-2 * X).tolist()
    lowtide.run(difference(), X).assert_refused(2, "NAME=", "'a', 'b'")


def test_names_and_paths_may_hold_equals_signs(lowtide, tmp_path):
    assert lowtide.run(difference("a", "a=b"), {"a": X, "a=b": 3 * X}).outputs["y"].tolist() == (-2 * X).tolist()
    np.save(tmp_path / "lr=0.1.npy", X)
    assert lowtide.run(negation("y"), tmp_path / "lr=0.1.npy").outputs["y"].tolist() == (-X).tolist()


def test_output_names_stay_inside_the_folder_and_apart(lowtide):
    names = ["a/b", "a_b", "a\\b", "../up", "/root", "..", "é" * 200, "é" * 201, "line\nbreak", "score:0"]
    result = lowtide.run(negation(*names), X)
    paths = {output["name"]: Path(output["path"]) for output in result.report["outputs"]}
    assert sorted(paths.values()) == sorted(result.output_dir.iterdir())
    assert list(result.outputs) == names
    assert (paths["a_b"].name, paths["score:0"].name) == ("a_b.npy", "score:0.npy")


@pytest.mark.parametrize("victim", ["input", "model"])
def test_an_output_never_replaces_what_is_read(lowtide, tmp_path, victim):
    files = {"model": lowtide.save(negation("first", "y")), "input": lowtide.save(X)}
    folder = tmp_path / "data"
    folder.mkdir()
    files[victim] = files[victim].rename(folder / "y.npy")
    before = files[victim].read_bytes()
    result = lowtide.call("run", files["model"], "--input", files["input"], "--output-dir", folder / ".." / "data")
    result.assert_refused(2, "would replace", victim)
    assert list(folder.iterdir()) == [files[victim]]
    assert files[victim].read_bytes() == before


def test_a_failed_run_leaves_earlier_outputs_as_they_were(lowtide):
    nodes = [make_node("Neg", ["x"], ["first"]), make_node("Gather", ["first", "at"], ["y"], "pick", axis=1)]
    model = make_model(nodes, {"x": X, "at": np.array([0])}, ["first", "y"])
    folder = lowtide.run(model, {"x": X, "at": np.array([0])}).output_dir
    before = {path: path.read_bytes() for path in folder.iterdir()}
    arguments = lowtide.arguments(model, {"x": 2 * X, "at": np.array([7])})
    lowtide.call("run", *arguments, "--output-dir", folder).assert_refused(3, "node 'pick'")
    assert len(before) == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_system_failures(lowtide, tmp_path):
    arguments = lowtide.arguments(negation("y", shape=(100_000,)), np.ones(100_000, np.float32))
    out = tmp_path / "out"

    def run(*options, **keywords):
        return lowtide.call("run", *arguments, "--output-dir", out, *options, output_dir=out, **keywords)

    run("--spill-dir", tmp_path / "missing").assert_refused(1, "missing", "No such file")
    run("--output-dir", arguments[0]).assert_refused(1, "Not a directory")
    run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))).assert_refused(1, "y.npy", "write")
    lowtide.run(tmp_path / "none.onnx", X).assert_refused(1, "none.onnx", "No such file")


def test_spill_space_is_checked_before_any_work(lowtide, tmp_path):
    free = shutil.disk_usage(tmp_path).free
    if free > 2**41:
        pytest.skip("a tensor larger than this disk takes too long to plan")
    nodes = [
        make_node("Softmax", ["x"], ["carried"], axis=1),
        make_node("ReduceMax", ["carried"], ["top"]),
        make_node("NonZero", ["top"], ["places"]),
        make_node("Cast", ["places"], ["numbers"], to=1),
        make_node("ReduceSum", ["numbers"], ["factor"]),
        make_node("Mul", ["carried", "factor"], ["y"]),
    ]
    model = make_model(nodes, {"x": (2 * free // 2**22, 2**20)}, ["y"])
    options = ("--random-inputs", "--spill-dir", tmp_path, "--budget", "1G")
    assert lowtide.plan(model, {}, *options).report["spill_bytes"] > free
    lowtide.run(model, {}, *options).assert_refused(1, "not enough space to spill")


def test_spilling_to_memory_gets_a_warning(lowtide):
    if " /dev/shm tmpfs rw" not in Path("/proc/mounts").read_text():
        pytest.skip("there is no tmpfs")
    result = lowtide.run(negation("y"), X, "--spill-dir", "/dev/shm")
    assert "tmpfs" in result.stderr
    assert result.outputs["y"].tolist() == (-X).tolist()


def test_a_bfloat16_output_is_written_as_float32(lowtide):
    y = lowtide.run(make_model([make_node("Cast", ["x"], ["y"], to=16)], {"x": X}, ["y"]), X * 1.001).outputs["y"]
    assert (y.dtype, y.tolist()) == (np.float32, X.tolist())


def test_random_inputs_do_not_depend_on_the_plan(lowtide):
    model = make_model([make_node("Transpose", ["x"], ["y"])], {"x": ("a", "b", "c")}, ["y"])
    options = ("--random-inputs", "--shape", "x=70x300x110", "--repeat", 3)
    roomy, tight = (lowtide.run(model, {}, *options, "--budget", budget) for budget in ("1G", "min"))
    y = roomy.outputs["y"]
    assert np.array_equal(y, tight.outputs["y"])
    assert (y.shape, round(float(y.mean()), 2), round(float(y.var()) * 12, 1)) == ((110, 300, 70), 0.5, 1)
    assert len(roomy.report["seconds"]) == 3


def test_names_stay_text(lowtide):
    name = 'q"\\\x1b[2J\u009b%s%n BAD \u202e' + "長" * 3
    model = lowtide.save(negation(name))
    model.write_bytes(model.read_bytes().replace(b"BAD", b"\xff\xe0\x80"))
    assert lowtide.plan(model, {}).report["layers"][0]["name"] == name.replace("BAD", "\ufffd" * 3)
    for result in (lowtide.call("plan", model), lowtide.call("run", model, "--random-inputs", "--profile")):
        assert "%s%n ??? ?長長長" in result.stdout
        assert result.stdout.replace("\n", "").isprintable()
    assert "\x1b" not in lowtide.call("plan", "\x1b[2J.onnx").stderr


def test_the_plan_accounts_for_every_layer(lowtide):
    report = lowtide.plan(VIDEO, {}, "--budget", "24M").report
    first = report["layers"][0]
    assert (first["type"], first["output_bytes"], first["keeps"]) == ("Conv", 150 * MIB, "part")
    assert first["weight_bytes"] == 4 * 16 * (3 * 3 * 5 * 5 + 1)
    assert 0 < first["kept_output_bytes"] < 24 * MIB
    assert report["min_bytes"] <= 24 * MIB < 300 * MIB <= report["layerwise_bytes"]
    table = lowtide.call("plan", VIDEO, "--budget", "24M").stdout
    assert max(map(len, table.splitlines())) <= 100
    assert all(layer["name"][-20:] in table for layer in report["layers"])


def test_winograd_can_be_turned_off(lowtide):
    def algorithms(*options):
        stages = lowtide.plan(VIDEO, {}, *options).report["stages"]
        return {task["algorithm"] for stage in stages for task in stage["tasks"] if task["primitive"] == "conv"}

    assert any("winograd" in name for name in algorithms())
    assert not any("winograd" in name for name in algorithms("--no-winograd"))


def test_a_profile_adds_up(lowtide):
    options = ("--random-inputs", "--profile", "--budget", "24M")
    report = lowtide.call("run", VIDEO, *options, "--json").report
    tasks = [task for stage in report["stages"] for task in stage["tasks"]]
    total = sum(task["seconds"] for task in tasks)
    assert total == pytest.approx(sum(stage["seconds"] for stage in report["stages"]), rel=1e-4)
    assert 0 < sum(layer["seconds"] for layer in report["layers"]) <= 1.001 * total <= 1.002 * report["seconds"][0]
    assert report["multiply_add_limit"] > 0
    assert all(task["multiply_adds"] > 0 for task in tasks if task["primitive"] == "conv")
    assert max(map(len, lowtide.call("run", VIDEO, *options).stdout.splitlines())) <= 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_long_run_shows_progress_and_stops_without_a_trace(tmp_path, lowtide, number):
    nodes = [make_node("Sin", ["x"], ["y"]), make_node("ReduceMax", ["y"], ["top"])]
    model = lowtide.save(make_model(nodes, {"x": (2**17, 2**19)}, ["top"]))
    terminal, other_end = pty.openpty()
    command = [BINARY, "run", model, "--random-inputs", "--output-dir", tmp_path / "out", "--threads", "1"]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=other_end, preexec_fn=as_in_a_terminal) as process:
        os.close(other_end)
        with os.fdopen(terminal, "rb", 0) as screen:
            drawn = screen.read(100)
            process.send_signal(number)
            assert process.wait(30) == -number
    assert b"% " in drawn
    assert not list((tmp_path / "out").iterdir())


def test_json_is_all_that_standard_output_holds(lowtide):
    result = lowtide.run(negation("y"), X)
    assert json.loads(result.stdout)["peak_bytes"] <= result.report["planned_bytes"]
    assert result.stderr == ""
    assert lowtide.run(negation("y"), X, "--budget", "1K").stdout == ""
