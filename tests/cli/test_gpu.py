"""`--device cuda` on the emulated card: the two budgets, where a trainer's state lies, and what is refused."""

import json
import shutil

import numpy as np
import pytest
from onnx.helper import make_node
from runner import BINARY, MIB, make_model
from safetensors.numpy import load_file
from training import CLASSES, FEATURES, Course, assert_close, noise, perceptron

from lowtide import BudgetError, Session, UsageError

pytestmark = pytest.mark.skipif(not BINARY.with_name("lowtide-cuda").exists(), reason="this build has no CUDA")

CUDA = ("--device", "cuda")
PROFILED = (*CUDA, "--gpu-profile", "rtx4060")
SMALL = noise(3, 4)


def negation(like=SMALL):
    return make_model([make_node("Neg", ["x"], ["y"])], {"x": like}, ["y"])


@pytest.fixture
def counts(emulated_card, tmp_path, monkeypatch):
    """A function that returns what the card has counted in the latest command."""
    path = tmp_path / "counts.json"
    monkeypatch.setenv("EMULATED_GPU_COUNTS", str(path))
    return lambda: json.loads(path.read_text())


# ---- Plans, which need no card ----


def test_a_plan_from_a_profile(lowtide, tmp_path):
    x = noise(1024, 1024)
    plan = lowtide.plan(negation(x), {}, *PROFILED, "--budget", "64M", "--host-budget", "1G").report
    assert (plan["device"], plan["gpu"]) == ("cuda:0", "rtx4060")
    assert plan["min_bytes"] <= plan["planned_bytes"] <= 64 * MIB
    assert plan["planned_bytes"] == sum(plan["memory"].values())
    assert 350 * MIB < plan["host_bytes"] <= plan["host_budget_bytes"] == 1024 * MIB
    assert plan["moved_bytes"] == plan["link_bytes"] == 2 * x.nbytes
    assert plan["launches"] >= 1
    assert "host_bytes" not in lowtide.plan(negation(x), {}).report

    page = tmp_path / "plan.html"
    text = lowtide.call("plan", lowtide.save(negation(x)), *PROFILED, "--html", page).stdout
    assert all("over the link" in shown and "rtx4060" in shown for shown in (text, page.read_text()))


def write_profile(path, **changes):
    """A card on which nothing takes any time to speak of, but for the changes."""
    speeds = [f"{math}_multiply_adds_per_second" for math in ("plain", "fp32", "tf32", "half")]
    profile = dict.fromkeys([*speeds, "bytes_per_second", "link_bytes_per_second", "memory_bytes"], 10**12)
    profile |= {"name": "mine", "capability": 80, "multiprocessors": 50}
    path.write_text(json.dumps(profile | {"launch_nanoseconds": 1, "library_call_nanoseconds": 1} | changes))
    return path


def test_a_profile_from_a_file(lowtide, tmp_path):
    path = write_profile(tmp_path / "card.json", link_bytes_per_second=96)
    plan = lowtide.plan(negation(), {}, *CUDA, "--gpu-profile", path).report
    assert plan["gpu"] == "mine"
    assert plan["estimated_seconds"] == pytest.approx(2 * SMALL.nbytes / 96, rel=0.01)
    write_profile(path, capability=0)
    lowtide.plan(negation(), {}, *CUDA, "--gpu-profile", path).assert_refused(3, "needs 'capability'")
    path.write_text("[]")
    lowtide.plan(negation(), {}, *CUDA, "--gpu-profile", path).assert_refused(3, "not a GPU profile")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (("--host-budget", "1G"), 2, "is for a GPU"),
        (("--gpu-profile", "h100"), 2, "is for a GPU"),
        (("--device", "cuda:x"), 2, "no device 'cuda:x'"),
        ((*CUDA, "--gpu-profile", "voodoo"), 2, "no GPU profile 'voodoo'"),
        ((*PROFILED, "--host-budget", "min"), 2, "--host-budget takes a size"),
        ((*PROFILED, "--host-budget", "100M"), 4, "for the host is too small"),
        ((*PROFILED, "--budget", "3M"), 4, "the smallest that works is 4 MiB"),
    ],
)
def test_plans_that_are_refused(lowtide, options, status, cause):
    lowtide.plan(negation(), {}, *options).assert_refused(status, cause)


def test_a_session_with_a_profile_only_plans():
    session = Session(negation(), device="cuda", gpu_profile="h100", host_budget="1G")
    assert session.plan().gpu == "h100"
    with pytest.raises(UsageError, match="serves only to plan"):
        session.run(None, {"x": SMALL})
    with pytest.raises(BudgetError, match="for the host"):
        Session(negation(), device="cuda", gpu_profile="h100", host_budget="1M").plan()


def test_the_command_without_its_partner(lowtide, tmp_path, monkeypatch):
    monkeypatch.setattr("runner.BINARY", shutil.copy(BINARY, tmp_path))
    lowtide.plan(negation(), {}, *PROFILED).assert_refused(2, "lowtide-cuda")


# ---- Cards that cannot be used ----


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("DRIVER", 11080, "driver is too old: it has CUDA 11.8"),
        ("CAPABILITY", 70, "too old: its compute capability is 7.0"),
        ("CAPABILITY", 0, "there is no card cuda:0"),
        ("LOSES_BLOCKS", 1, "fails lowtide's self-check: for random numbers it gives"),
        ("BYTES", MIB, "is full"),
        ("BYTES", 3 * MIB, "is full: 2 MiB more are needed, and 1 of its 3 MiB are free"),
    ],
)
def test_a_card_that_cannot_be_used(lowtide, emulated_card, monkeypatch, setting, value, cause):
    monkeypatch.setenv(f"EMULATED_GPU_{setting}", str(value))
    lowtide.run(negation(), SMALL, *CUDA, "--budget", "16M").assert_refused(1, cause)


def test_a_library_that_lacks_a_function(lowtide, emulated_card, tmp_path, monkeypatch):
    folder = tmp_path / "old [libraries]"
    folder.mkdir()
    (folder / "libcuda.so.1").symlink_to(BINARY.with_name("liblowtide.so"))
    monkeypatch.setenv("LOWTIDE_CUDA_PATH", f"{tmp_path}/nothing::{folder}:{emulated_card}")
    lowtide.run(negation(), SMALL, *CUDA).assert_refused(1, "NVIDIA's driver is too old, since it lacks cuInit")


def test_libraries_are_found_in_the_wheels_beside_the_command(lowtide, emulated_card, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("lowtide-cuda", "lowtide"):
        monkeypatch.setattr("runner.BINARY", shutil.copy(BINARY.with_name(name), tmp_path / "bin"))
    wheel = tmp_path / "lib/python3.12/site-packages/nvidia/cu13"
    wheel.mkdir(parents=True)
    (wheel / "lib").symlink_to(emulated_card)
    monkeypatch.delenv("LOWTIDE_CUDA_PATH")
    monkeypatch.setenv("EMULATED_GPU_CAPABILITY", "61")
    lowtide.run(negation(), SMALL, *CUDA).assert_refused(1, "compute capability is 6.1")


# ---- Runs ----


def test_an_input_larger_than_the_card(lowtide, counts, monkeypatch):
    monkeypatch.setenv("EMULATED_GPU_BYTES", str(6 * MIB))
    x = noise(3, 700, 1000)
    run = lowtide.run(negation(x), x, *CUDA, "--budget", "6M")
    np.testing.assert_array_equal(run.outputs["y"], -x)
    assert counts()["peak_bytes"] == run.report["planned_bytes"] <= 6 * MIB


def test_a_tensor_spills_to_the_host_or_else_to_the_disk(lowtide, counts, tmp_path, monkeypatch):
    """It is read before and after its mean, is larger than the arena, and on this card is slow to compute again."""
    profile = write_profile(tmp_path / "card.json", bytes_per_second=10**8, launch_nanoseconds=10**5)
    monkeypatch.setenv("LOWTIDE_GPU_PROFILE", str(profile))
    nodes = [make_node("Constant", [], ["axis"], value_int=1), make_node("CumSum", ["x", "axis"], ["t"])]
    nodes += [make_node("ReduceMean", ["t"], ["m"]), make_node("Sub", ["t", "m"], ["y"])]
    x = (noise(600, 1000) + 1) / 1000
    sums = x.cumsum(1, dtype=np.float64)
    model, options = make_model(nodes, {"x": x}, ["y"]), (*CUDA, "--budget", "4M")
    run = lowtide.run(model, x, *options)
    np.testing.assert_allclose(run.outputs["y"], sums - sums.mean(), atol=1e-5)
    assert (run.report["link_bytes"], run.report["spill_bytes"]) == (4 * x.nbytes, 0)
    assert 16 * MIB + x.nbytes <= counts()["peak_pinned_bytes"] <= run.report["host_bytes"] - 350 * MIB

    options += ("--host-budget", run.report["host_bytes"] - MIB)
    assert lowtide.plan(model, x, *options).report["link_bytes"] == 3 * x.nbytes
    run = lowtide.run(model, x, *options, "--spill-dir", tmp_path)
    np.testing.assert_allclose(run.outputs["y"], sums - sums.mean(), atol=1e-5)
    assert run.report["spill_bytes"] >= x.nbytes
    assert counts()["peak_pinned_bytes"] == 16 * MIB


def test_sizes_that_depend_on_the_data(lowtide, counts):
    x = np.maximum(SMALL, 0)
    nodes = [make_node("NonZero", ["x"], ["places"]), make_node("Neg", ["places"], ["y"])]
    run = lowtide.run(make_model(nodes, {"x": x}, ["y"]), x, *CUDA, "--budget", "8M")
    np.testing.assert_array_equal(run.outputs["y"], -np.array(x.nonzero()))
    assert counts()["peak_bytes"] <= run.report["planned_bytes"]


def test_a_fault_on_the_card_names_its_node_and_leaves_the_session_usable(emulated_card):
    gather = make_node("Gather", ["table", "i"], ["y"], name="pick")
    session = Session(make_model([gather], {"i": np.zeros(2, np.int64)}, ["y"], {"table": SMALL}), device="cuda")
    with pytest.raises(ValueError, match=r"node 'pick'.*index 7 is out of range"):
        session.run(None, {"i": np.array([0, 7])})
    np.testing.assert_array_equal(session.run(None, {"i": np.array([2, 0])})[0], SMALL[[2, 0]])


# ---- Training ----


def test_the_state_may_lie_on_the_card_on_the_host_or_on_disk(lowtide, counts, tmp_path):
    """The weight takes 2.1 MiB, and with Adam's moments three times that. Its decay moves every element."""
    nodes = [make_node("Slice", ["w", "start", "end"], ["part"]), make_node("Mul", ["x", "part"], ["y"])]
    weights = {"w": noise(550000), "start": np.array([300000]), "end": np.array([300004])}
    course = Course(lowtide, make_model(nodes, {"x": SMALL}, ["y"], weights), SMALL, 1 - SMALL, "--steps", 2)
    course.words += ["--optimizer", "adam", "--eps", 0.1, "--weight-decay", 0.1, "--unfreeze", "w"]
    expected, links = course.weights(), []
    least_host = course.plan(*CUDA, "--budget", "64M").report["host_bytes"]
    for options in [
        ("--budget", "64M"),
        ("--budget", "10M"),
        ("--budget", "min", "--clip", 1e9),
    ]:
        report = course.train(*CUDA, *options).report
        assert_close(load_file(course.saved), expected)
        assert counts()["peak_bytes"] == report["planned_bytes"] <= report["budget_bytes"]
        assert counts()["peak_pinned_bytes"] <= report["host_bytes"] - 350 * MIB
        links.append(report["link_bytes"])
    assert links[0] < MIB < links[1] < links[2]

    tight = (*CUDA, "--budget", "min", "--host-budget", least_host + 5 * MIB)
    course.train(*tight).assert_refused(4, "for the host is too small")
    assert course.train(*tight, "--spill-dir", tmp_path).report["spill_bytes"] > 0
    assert_close(load_file(course.saved), expected)


def test_float16_gradients_that_overflow_are_scaled_down(lowtide, emulated_card):
    course = Course(lowtide, perceptron(), noise(2, FEATURES), 100 * noise(2, CLASSES), "--lr", 1e-3, "--steps", 1)
    assert_close(course.weights(*CUDA, "--precision", "fp16"), course.weights(), 2e-3)


def test_a_checkpoint_passes_between_the_card_and_the_cpu(lowtide, emulated_card, tmp_path):
    course = Course(lowtide, perceptron(), noise(8, FEATURES), noise(8, CLASSES), "--optimizer", "adam", "--batch", 2)
    expected = course.weights("--steps", 6)
    for steps, device in [(2, "cuda"), (4, "cpu"), (6, "cuda")]:
        found = course.weights("--steps", steps, "--device", device, "--checkpoint", tmp_path / "checkpoint")
    assert_close(found, expected, 1e-4)
