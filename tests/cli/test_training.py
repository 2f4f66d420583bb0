"""`lowtide train` and `lowtide plan --train`: the mathematics, the samples, the promise, and what is refused."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from runner import MIB, make_model
from safetensors.numpy import load_file
from training import (
    CLASSES,
    FEATURES,
    Course,
    assert_close,
    noise,
    perceptron,
    perceptron_weights,
    segmenter,
    segments,
    train_in_numpy,
)

X, Y = noise(10, FEATURES), noise(10, CLASSES)
LABELS = np.arange(10) % CLASSES


def two_epochs(target=Y, starts=(0, 4, 8)):
    return [(X[start : start + 4], target[start : start + 4]) for start in starts] * 2


def assert_trains_as(course, options, losses, weights):
    np.testing.assert_allclose(course.train("--batch", 4, "--epochs", 2, *options).report["losses"], losses, rtol=1e-4)
    assert_close(load_file(course.saved), weights)


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        ("mse", Y),
        ("l1", Y),
        ("bce", Y > 0),
        ("cross-entropy", LABELS),
        ("cross-entropy", abs(Y) / abs(Y).sum(1)[:, None]),
    ],
)
def test_losses(lowtide, loss, target):
    expected = train_in_numpy(two_epochs(target), [0.1] * 6, loss)
    assert_trains_as(Course(lowtide, perceptron(), X, target), ["--loss", loss], *expected)


@pytest.mark.parametrize("spill", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.01},
        {"optimizer": "sgd", "clip": 0.5},
        {"optimizer": "adam", "weight_decay": 0.1, "clip": 1},
        {"optimizer": "adamw", "weight_decay": 0.2},
    ],
)
def test_optimisers(lowtide, tmp_path, settings, spill):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    options += ["--budget", "min", "--spill-dir", tmp_path] if spill else []
    assert_trains_as(Course(lowtide, perceptron(), X, Y), options, *train_in_numpy(two_epochs(), [0.1] * 6, **settings))


@pytest.mark.parametrize(
    ("options", "factors"),
    [
        (["--schedule", "linear"], 1 - np.arange(6) / 6),
        (["--schedule", "cosine", "--warmup", 2], [0.5, 1, *(1 + np.cos(np.pi * np.arange(4) / 4)) / 2]),
    ],
)
def test_schedules(lowtide, options, factors):
    assert_trains_as(
        Course(lowtide, perceptron(), X, Y), options, *train_in_numpy(two_epochs(), 0.1 * np.array(factors))
    )


def test_frozen_weights_are_saved_unchanged(lowtide):
    course = Course(lowtide, perceptron(), X, Y)
    expected = train_in_numpy(two_epochs(), [0.1] * 6, weight_decay=0.1, frozen=["first.weight", "first.bias"])
    assert_trains_as(course, ["--freeze", "first.*", "--weight-decay", 0.1], *expected)
    assert (load_file(course.saved)["first.weight"] == perceptron_weights()["first.weight"]).all()


def test_outputs_have_losses_of_their_own(lowtide):
    tail = [make_node("Sub", ["y", "wanted"], ["miss"]), make_node("Mul", ["miss", "miss"], ["squares"])]
    model = perceptron(tail=[*tail, make_node("ReduceMean", ["squares"], ["loss"], keepdims=0)], outputs=["y", "loss"])
    model.graph.input.append(onnx.helper.make_tensor_value_info("wanted", onnx.TensorProto.FLOAT, ["batch", CLASSES]))
    inputs, (losses, weights) = {"x": X, "wanted": Y}, train_in_numpy(two_epochs(), [0.1] * 6)
    assert_trains_as(Course(lowtide, model, inputs, {}), ["--loss", "output", "--loss", "y=none"], losses, weights)
    both = Course(lowtide, model, inputs, Y, "--loss", "loss=output", "--lr", 0.05)
    assert_trains_as(both, [], 2 * np.array(losses), weights)


def test_a_saved_model_computes_with_the_new_weights(lowtide, tmp_path):
    course = Course(lowtide, perceptron(), X, Y)
    new = course.weights()
    saved = course.train("--save", tmp_path / "new/model.onnx").report["saved"]
    expected = np.tanh(X @ new["first.weight"] + new["first.bias"]) @ new["last.weight"]
    assert_close(lowtide.run(saved, X).outputs, {"y": expected})


# ---- Samples ----


def test_arrays_as_people_save_them(lowtide):
    course = Course(lowtide, perceptron(batch=4), np.asfortranarray(X.astype(np.float64)), Y[:, None].astype(">f4"))
    assert_trains_as(course, [], *train_in_numpy(two_epochs(), [0.1] * 6))
    assert course.train().report["steps_per_epoch"] == 3  # at the model's batch size


@pytest.mark.parametrize("order", ["C", "F"])
def test_shuffling_takes_each_sample_once_an_epoch_with_its_target(lowtide, order):
    course = Course(lowtide, perceptron(), X.copy(order), Y, "--lr", 0, "--batch", 1, "--epochs", 2)
    plain = course.train().report["losses"][:10]
    shuffled, again, other = (course.train("--shuffle", "--seed", seed).report["losses"] for seed in (1, 1, 2))
    assert sorted(shuffled[:10]) == sorted(shuffled[10:]) == sorted(plain)
    assert plain != shuffled[:10] != shuffled[10:]
    assert shuffled == again != other
    in_fives = course.train("--shuffle", "--seed", 1, "--batch", 5).report["losses"]
    np.testing.assert_allclose(in_fives, np.reshape(shuffled, (4, 5)).mean(1), rtol=1e-5)


@pytest.mark.parametrize("rows", [[4, CLASSES], [4, -1]])
def test_a_model_that_needs_its_batch_size_says_so(lowtide, rows):
    tail = [make_node("Reshape", ["y", "rows"], ["z"])]
    model = perceptron(batch=4, tail=tail, outputs=["z"], constants={"rows": np.array(rows)})
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, [4, CLASSES]))
    course = Course(lowtide, model, X, Y)
    course.train().assert_refused(3, "last batch is short", "exported for batches of 4", "one of 2")
    course.train("--batch", 8, "--drop-last").assert_refused(3, "exported for batches of 4", "one of 8")
    assert_trains_as(course, ["--drop-last"], *train_in_numpy(two_epochs(starts=(0, 4)), [0.1] * 4))


def test_batch_norm_refuses_a_last_batch_of_one_value(lowtide):
    weights = {name: np.ones(FEATURES, np.float32) for name in ("scale", "shift", "mean", "variance")}
    node = make_node("BatchNormalization", ["x", *weights], ["y", "new_mean", "new_variance"], training_mode=1)
    course = Course(lowtide, make_model([node], {"x": ["batch", FEATURES]}, ["y"], weights), X, X, "--batch", 9)
    course.train().assert_refused(3, "last batch is short")
    assert_close({"mean": course.weights("--drop-last")["mean"]}, {"mean": 0.9 + 0.1 * X[:9].mean(0)})


def test_memory_grows_with_neither_samples_nor_steps(lowtide, tmp_path):
    for name, width in (("x", FEATURES), ("y", CLASSES)):  # sparse files, of several GiB
        np.lib.format.open_memmap(tmp_path / f"{name}.npy", "w+", np.float32, (2**28, width))
    course = Course(lowtide, perceptron(), tmp_path / "x.npy", tmp_path / "y.npy")
    result = course.train("--shuffle", "--batch", 2, "--steps", 9000, "--lr", 1e-4, "--budget", "8M", "--threads", 1)
    result.assert_promise_kept(8 * MIB)
    losses = result.report["losses"]
    assert len(losses) == len(result.report["seconds"]) == 9000
    assert (np.diff(losses) < 0).all()


# ---- The budget ----


def assert_promise_tight(result, budget=None):
    result.assert_promise_kept(budget)
    assert result.report["planned_bytes"] - result.peak <= max(0.1 * result.peak, 4 * MIB)


@pytest.mark.parametrize("spill", [False, True])
def test_every_budget_trains_alike_and_is_kept(lowtide, tmp_path, spill):
    course = Course(
        lowtide,
        segmenter(96),
        *segments(6, 96),
        "--loss",
        "cross-entropy",
        "--momentum",
        0.9,
        "--steps",
        3,
        "--threads",
        1,
    )
    roomy = course.train()
    assert_promise_tight(roomy)
    expected = load_file(course.saved)
    options = ["--spill-dir", tmp_path] if spill else []
    smallest = course.plan(*options).report["min_bytes"]
    assert smallest < roomy.report["planned_bytes"]
    course.train(*options, "--budget", smallest - 1).assert_refused(4, str(smallest))
    for budget in ("min", smallest, (smallest + roomy.report["planned_bytes"]) // 2):
        result = course.train(*options, "--budget", budget)
        assert_promise_tight(result, smallest if budget == "min" else budget)
        assert result.report["planned_bytes"] == course.plan(*options, "--budget", budget).report["planned_bytes"]
        assert_close(load_file(course.saved), expected, 1e-4)


def test_weights_and_moments_go_to_disk_where_they_do_not_fit(lowtide, tmp_path):
    weights = {f"w{i}": noise(512, 512, seed=i, scale=0.04) for i in range(12)}
    nodes = [make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(12)]
    model = make_model(nodes, {"x0": [4, 512]}, ["x12"], weights)
    course = Course(lowtide, model, noise(4, 512), noise(4, 512, seed=1), "--momentum", 0.9, "--lr", 0.01, "--steps", 3)
    expected = course.weights()
    course.train("--budget", "16M").assert_refused(4, "spill directory")
    result = course.train("--budget", "16M", "--spill-dir", tmp_path)
    assert_promise_tight(result, 16 * MIB)
    assert result.report["spill_bytes"] >= 20 * MIB
    assert_close(load_file(course.saved), expected)
    assert course.train("--budget", "16M", "--freeze", "w?").report["planned_bytes"] <= 16 * MIB


def test_a_plan_splits_its_bytes(lowtide):
    model = lowtide.save(segmenter(64, width=32))
    report = lowtide.call("plan", model, "--train", "--json").report
    memory, weights = report["memory"], 4 * 32 * (18 + 9 * 32 + CLASSES + 2)
    assert sum(memory.values()) == report["planned_bytes"]
    assert min(memory.values()) >= 0
    assert weights <= memory["weights"] < 1.1 * weights
    assert 2 * weights <= memory["optimizer_state"] < 2.1 * weights
    assert memory["saved_activations"] >= 4 * 4 * 32 * 64 * 64
    larger = lowtide.call("plan", model, "--train", "--batch", 16, "--optimizer", "sgd", "--json").report["memory"]
    assert larger["optimizer_state"] == 0
    assert larger["saved_activations"] > memory["saved_activations"]
    assert "saved activations" in lowtide.call("plan", model, "--train").stdout


def test_tables_and_profiles(lowtide):
    course = Course(lowtide, segmenter(16), *segments(6, 16), "--loss", "cross-entropy", "--steps", 3)
    table = lowtide.call("train", *course.words, "--profile").stdout
    for words in ("by primitive", "loss  ", "3, at 2 to an epoch of 6 samples", str(course.saved), "measured peak"):
        assert words in table
    result = course.train("--profile")
    result.assert_promise_kept()
    assert sum(stage["seconds"] for stage in result.report["stages"]) > 0


# ---- Refusals ----


@pytest.mark.parametrize(
    ("inputs", "targets", "options", "status", "words"),
    [
        (X, Y[:9], ["--batch", 4], 3, "has 10 samples"),
        (X, Y[:, :2], [], 3, "the target has shape 10x2, but the output has 10x3"),
        (X[:0], Y[:0], [], 3, "is empty"),
        (X, LABELS + 1, ["--loss", "cross-entropy"], 3, "no class"),
        (X * np.nan, Y, [], 3, "not finite"),
        (X, Y, ["--freeze", "*"], 3, "nothing to train"),
        (X, Y, ["--freeze", "firs"], 2, "matches no weight"),
        (X, {}, [], 2, "output 'y' has no target"),
        (X, {"z": Y}, [], 2, "no output has that name"),
        (X, {}, ["--loss", "none"], 2, "no output has a loss"),
        (X, Y, ["--loss", "huber"], 2, "mse|l1"),
        (X, Y, ["--lr", "fast"], 2, "--lr takes"),
        (X, Y, ["--optimizer", "adam", "--momentum", 0.9], 2, "momentum is for SGD"),
        (X, Y, ["--steps", 2, "--epochs", 2], 2, "not both"),
        (X, Y, ["--batch", 11, "--drop-last"], 2, "no whole batch"),
        (X, Y, ["--save", "weights.pt"], 2, ".safetensors"),
    ],
)
def test_refusals(lowtide, inputs, targets, options, status, words):
    course = Course(lowtide, perceptron(), inputs, targets)
    course.train(*options).assert_refused(status, words)
    assert not course.saved.exists()


def test_saving_is_checked_first_and_replaces_nothing_that_is_read(lowtide, tmp_path):
    course = Course(lowtide, perceptron(), X, Y, "--steps", 10**9)
    model, target = course.words[0], course.words[4]
    before = model.read_bytes(), target.read_bytes()
    (tmp_path / "link.safetensors").symlink_to(target)
    course.train("--save", model).assert_refused(2, "would replace the model")
    course.train("--save", tmp_path / "link.safetensors").assert_refused(2, "would replace the target")
    course.train("--checkpoint", target).assert_refused(2, "would replace the target")
    course.train("--checkpoint", f"{tmp_path}/./{course.saved.name}").assert_refused(2, "would replace the checkpoint")
    course.train("--save", target / "weights.safetensors").assert_refused(1, str(target))
    assert (model.read_bytes(), target.read_bytes()) == before
