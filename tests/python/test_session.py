"""Session with arrays: ONNX Runtime's calls, copies, errors and lifetime."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node
from runner import make_model
from small_models import assert_near, convolutions, normal, one_node, reference
from systems import WINE, not_under_wine, open_file_count

import lowtide
from lowtide import BudgetError, DataError, ResourceError, Session, UsageError

MODEL = convolutions()
X = normal(1, 2, 200, 150)
Y = reference(MODEL, X)
TWO_NODES = [make_node("Add", ["a", "b"], ["sum"]), make_node("Sub", ["a", "b"], ["gap"])]
TWO = make_model(TWO_NODES, {"a": [None], "b": [None]}, ["sum", "gap"])


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes(), onnx.load])
def test_every_form_of_model_runs_and_pickles(path, form):
    session = Session(form(path), budget="8M")
    copy = pickle.loads(pickle.dumps(session))
    assert "8M" in repr(copy)
    for each in (session, copy):
        assert_near(each.run(None, {"x": X})[0], Y)


def test_it_takes_and_answers_what_onnx_runtime_does(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    ours, theirs = Session(path, options, providers=providers), onnxruntime.InferenceSession(path, options)
    for call in ("get_inputs", "get_outputs"):
        described = [[(arg.name, arg.type, arg.shape) for arg in getattr(each, call)()] for each in (ours, theirs)]
        assert described[0] == described[1]
    assert ours.get_providers() == ["CPUExecutionProvider"]
    run_options = onnxruntime.RunOptions()
    assert_near(ours.run(output_names=["y"], input_feed={"x": X}, run_options=run_options)[0], Y)
    run_options.terminate = True
    with pytest.raises(lowtide.Error, match="terminate"):
        ours.run(None, {"x": X}, run_options)
    with pytest.warns(RuntimeWarning, match="runs on the CPU"):
        Session(path, providers=["CUDAExecutionProvider"])


def test_outputs_come_as_asked_and_earlier_ones_stay():
    session = Session(TWO)
    first = session.run([], {"a": [3, 4], "b": [1, 1]})
    second = session.run(["gap", "gap"], {"a": [9, 9], "b": [2, 1]})
    assert [y.tolist() for y in first + second] == [[4, 5], [2, 3], [7, 8], [7, 8]]


def test_scalars_empty_arrays_and_sizes_from_the_data():
    assert Session(one_node("Neg", [])).run(None, {"x": 2.5})[0].tolist() == -2.5
    session = Session(one_node("NonZero", [None]))
    for x in ([0, 3, 0, 1], [0, 0], []):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.array(np.nonzero(x)), strict=True)


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), offset=1)
    moved[...] = x
    return moved


LAYOUTS = {
    "plain": lambda x: x,
    "float64": lambda x: x.astype(np.float64),
    "uint8": lambda x: x.astype(np.uint8),
    "big-endian": lambda x: x.astype(">f4"),
    "column-major": np.asfortranarray,
    "flipped": lambda x: x[..., ::-1].copy()[..., ::-1],
    "strided": lambda x: x.repeat(2, axis=2)[:, :, ::2],
    "unaligned": unaligned,
    "no batch": lambda x: np.asfortranarray(x[0]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_array_is_copied(layout):
    x = np.abs(normal(1, 2, 400, 300) * 20).round()
    given, session = LAYOUTS[layout](x), Session(MODEL, budget="min")
    tracemalloc.start()
    (y,) = session.run(None, {"x": given})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_near(y, reference(MODEL, x))
    assert peak < y.nbytes + x.size / 2


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"uint8"}))
def test_out_is_written_in_place(layout):
    target = LAYOUTS[layout](np.zeros_like(Y))
    assert Session(MODEL).run(None, {"x": X}, out={"y": target})[0] is target
    assert_near(target.astype(np.float32).reshape(Y.shape), Y)


def test_out_for_an_output_of_undeclared_type():
    target = np.zeros(3, np.float32)
    Session(one_node("ArgMax", [3, 2], axis=1, keepdims=0)).run(None, {"x": np.eye(3, 2)}, out={"y": target})
    assert target.tolist() == [0, 1, 0]


def test_npy_paths(tmp_path):
    np.save(tmp_path / "x.npy", X)
    Session(MODEL).run(None, {"x": tmp_path / "x.npy"}, out={"y": str(tmp_path / "y.npy")})
    assert_near(np.load(tmp_path / "y.npy"), Y)


def test_a_run_keeps_no_array_alive():
    session, x = Session(MODEL), np.asfortranarray(X)
    gc.disable()
    try:
        arrays = [weakref.ref(array) for array in (x, *session.run(None, {"x": x}))]
        del x
        assert [array() for array in arrays] == [None, None]
    finally:
        gc.enable()


def test_the_smallest_budget_is_named_and_works():
    plan = Session(MODEL).plan({"x": X.shape})
    assert [layer.name for layer in plan.layers][::2] == ["conv1", "conv2"]
    with pytest.raises(BudgetError, match="smallest") as refusal:
        Session(MODEL, budget=plan.min_bytes - 1).run(None, {"x": X})
    assert pickle.loads(pickle.dumps(refusal.value)).min_bytes == plan.min_bytes
    session = Session(MODEL, budget=plan.min_bytes)
    assert session.plan({"x": X}).planned_bytes <= plan.min_bytes
    assert_near(session.run(None, {"x": X})[0], Y)


def test_a_refusal_names_the_smallest_budget_with_a_spill_directory(tmp_path):
    nodes = [make_node("Exp", ["x"], ["a"]), make_node("Transpose", ["a"], ["b"]), make_node("Add", ["a", "b"], ["c"])]
    nodes += [make_node("Transpose", ["c"], ["d"]), make_node("MatMul", ["c", "d"], ["y"])]
    model, feed = make_model(nodes, {"x": [1500, 1500]}, ["y"]), {"x": (1500, 1500)}
    with pytest.raises(BudgetError, match=r"With a spill directory the smallest is .*Session\.plan") as refusal:
        Session(model, budget="100K").plan(feed)
    spilling = pickle.loads(pickle.dumps(refusal.value)).min_bytes_with_spill
    assert spilling < refusal.value.min_bytes and f"({spilling} bytes)" in str(refusal.value)
    assert "may be less" not in str(refusal.value)
    assert Session(model, budget=spilling, spill_dir=tmp_path).plan(feed).planned_bytes <= spilling
    with pytest.raises(BudgetError, match="does not lower it") as refusal:
        Session(model, budget=spilling - 1, spill_dir=tmp_path).plan(feed)
    assert refusal.value.min_bytes == refusal.value.min_bytes_with_spill == spilling


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("kind", "words", "act"),
    [
        (ResourceError, "absent.onnx: cannot open", lambda s: Session("absent.onnx")),
        (DataError, "model.onnx", lambda s: Session(b"no model at all")),
        (UsageError, "a model is a path", lambda s: Session(3)),
        (UsageError, "null character", lambda s: Session("a\0b")),
        (UsageError, "write budget='64M'", lambda s: Session(MODEL, "64M")),
        (UsageError, "threads", lambda s: Session(MODEL, threads=-1)),
        (UsageError, "precision", lambda s: Session(MODEL, precision="int8")),
        (ResourceError, "absent", lambda s: Session(MODEL, spill_dir="absent")),
        (UsageError, "no device 'abacus'", lambda s: Session(MODEL, device="abacus")),
        (UsageError, "the device is a name", lambda s: Session(MODEL, device=0)),
        (UsageError, "no input 'z'; it has 'x'", lambda s: s.run(None, {"z": X})),
        (UsageError, "no data is given for input 'x'", lambda s: s.run(None, {})),
        (UsageError, "must be a dict", lambda s: s.run(None, X)),
        (UsageError, "no output 'z'", lambda s: s.run(["z"], {"x": X})),
        (UsageError, r"write \['y'\]", lambda s: s.run("y", {"x": X})),
        (DataError, "channels-last", lambda s: s.run(None, {"x": X.transpose(0, 2, 3, 1)})),
        (DataError, "complex", lambda s: s.run(None, {"x": X + 1j})),
        (DataError, "object", lambda s: s.run(None, {"x": None})),
        (UsageError, "up to 8 axes", lambda s: s.run(None, {"x": np.ones([1] * 9)})),
        (UsageError, "has shape", lambda s: s.run(None, {"x": X}, out={"y": np.empty_like(Y.T)})),
        (UsageError, "cannot hold as int32", lambda s: s.run(None, {"x": X}, out={"y": Y.astype(np.int32)})),
        (UsageError, "read-only", lambda s: s.run(None, {"x": X}, out={"y": read_only(Y.copy())})),
        (
            UsageError,
            "broadcast",
            lambda s: s.run(None, {"x": X}, out={"y": np.ndarray(Y.shape, "f", Y.copy(), 0, (0,) * 4)}),
        ),
        (UsageError, "slice assignment", lambda s: s.run(None, {"x": X}, out={"y": []})),
        (UsageError, "overlaps input 'x'", lambda s: s.run(None, {"x": X}, out={"y": X[..., ::-1]})),
        (UsageError, "dynamic axes", lambda s: s.plan()),
        (UsageError, "cannot have the shape", lambda s: s.plan({"x": (1, 2, -1, 5)})),
    ],
)
def test_a_wrong_call_is_explained_and_harms_nothing(kind, words, act):
    session = Session(MODEL)
    with pytest.raises(kind, match=words):
        act(session)
    assert_near(session.run(None, {"x": X})[0], Y)


def test_an_output_too_large_to_return_points_to_out():
    model = make_model([make_node("Expand", ["x", "shape"], ["y"])], {"x": [1]}, ["y"], {"shape": [2**20, 2**21]})
    with pytest.raises(ResourceError, match=r"too large to return.*8\.00 TiB.*out=\{'y'"):
        Session(model).run(None, {"x": [1.0]})


@not_under_wine("it does not count handles")
def test_closing_or_dropping_it_frees_its_files(path, tmp_path):
    gc.collect()
    before = open_file_count()
    with Session(path, threads=3, spill_dir=tmp_path) as session:
        assert open_file_count() > before
    Session(MODEL).run(None, {"x": X})
    assert open_file_count() == before
    session.close()
    with pytest.raises(UsageError, match="closed"):
        session.run(None, {"x": X})


def test_it_outlives_its_file(path):
    session = Session(path)
    path.rename(path.with_name("old")) if WINE else path.unlink()  # Wine keeps an open file under its name
    onnx.save(TWO, path)
    assert_near(pickle.loads(pickle.dumps(session)).run(None, {"x": X})[0], Y)
