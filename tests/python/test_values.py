"""Values survive their way in and out, or the run is refused with the value that would not."""

import re
import warnings

import h5py
import numpy as np
import onnx
import pytest
import zarr
from onnx.helper import make_node
from PIL import Image
from runner import MIB, Runner, make_model
from small_models import one_node
from systems import LARGER_PROGRAM, WINDOWS

import lowtide.backend
from lowtide import DataError, Error, Session, UsageError

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def identity(dtype, shape):
    return one_node("Identity", np.zeros(shape, dtype))


def through(dtype, x, **keywords):
    return Session(identity(dtype, x.shape), threads=1).run(None, {"x": x}, **keywords)[0]


class Sliced:
    """A store that declares no type."""

    def __init__(self, array):
        self.shape, self.array = array.shape, array

    def __getitem__(self, box):
        return self.array[box]

    def __setitem__(self, box, values):
        self.array[box] = values


# ---- In ----


@pytest.mark.parametrize("declared", INTEGERS)
@pytest.mark.parametrize("given", [*INTEGERS, np.float16, np.float32, np.float64])
def test_an_integer_input_takes_exactly_the_numbers_that_it_holds(declared, given):
    limits = np.iinfo(declared)
    with np.errstate(all="ignore"):
        near = [limits.min - 1, limits.min, -1, 0, 1, limits.max, limits.max + 1]
        values = [
            given(v) for v in near if np.dtype(given).kind == "f" or np.iinfo(given).min <= v <= np.iinfo(given).max
        ]
    session = Session(identity(declared, [1]), threads=1)
    for value in values:
        if np.isfinite(value) and limits.min <= int(value) <= limits.max:
            assert session.run(None, {"x": value[None]})[0].tolist() == [int(value)]
        else:
            with pytest.raises(DataError, match=f"input 'x': the value .* does not fit {limits.dtype}"):
                session.run(None, {"x": value[None]})


@pytest.mark.parametrize("declared", [np.uint8, np.int64, bool])
@pytest.mark.parametrize("value", [0.5, -0.25, np.nan, np.inf])
def test_fractions_are_not_cut_off(declared, value):
    with pytest.raises(DataError, match=f"the value {value} does not fit"):
        through(declared, np.float32([0, 1, value]))


def test_a_bool_input_takes_masks_but_no_labels():
    for mask in np.uint8([0, 255]), np.uint16([0, 65535]), np.int64([0, 1]), np.float32([0, 1]):
        assert through(bool, mask).tolist() == [False, True]
    with pytest.raises(DataError, match="the value 2 does not fit bool"):
        through(bool, np.uint8([0, 1, 2]))


@pytest.mark.parametrize(
    ("declared", "fits", "overflows"),
    [
        (np.float32, np.float64([3.4028235e38, np.inf, np.nan, 1e-60]), np.float64([-3.5e38])),
        (np.float16, np.float32([65519, -np.inf, 0.1]), np.float32([65520])),
        (np.float16, np.int64([-65519, 2049]), np.int64([-65520])),
        (np.float16, np.uint16([65519]), np.uint16([65535])),
    ],
)
def test_floats_round_but_do_not_overflow(declared, fits, overflows):
    np.testing.assert_array_equal(through(declared, fits), fits.astype(declared))
    with pytest.raises(DataError, match=f"too large for {np.dtype(declared)}"):
        through(declared, overflows)


def test_normalising_neither_rounds_away_nor_overflows():
    session = Session(identity(np.float32, [2]), mean=1e9)
    for x in np.float64([1e9 + 1, 1e9 + 2]), np.int32([1e9 + 1, 1e9 + 2]):
        assert session.run(None, {"x": x})[0].tolist() == [1, 2]
    with pytest.raises(DataError, match="too large for float16"):
        Session(identity(np.float16, [1]), scale=1000).run(None, {"x": np.uint8([255])})


def test_every_way_in_is_checked(tmp_path):
    x = np.ones((300, 400), np.float32)
    x[-1, -1] = 256
    np.save(tmp_path / "x.npy", np.asfortranarray(x).astype(">f4"))
    session = Session(identity(np.uint8, x.shape), budget="min")
    for given in x, x[::-1], Sliced(x), zarr.array(x), np.load(tmp_path / "x.npy", mmap_mode="r"):
        with pytest.raises(DataError, match="input 'x': the value 256 does not fit uint8"):
            session.run(None, {"x": given})
    with pytest.raises(DataError, match=re.escape(f"{tmp_path / 'x.npy'}: input 'x': the value 256")):
        session.run(None, {"x": tmp_path / "x.npy"})
    with pytest.raises(DataError, match="the value 256"):
        lowtide.backend.run_model(identity(np.uint8, x.shape), x)
    assert (session.run(None, {"x": x - 1})[0] == x - 1).all()


def test_the_check_streams(tmp_path):
    command, x = Runner(tmp_path), np.full((2000, 1000), 7.0)
    result = command.run(identity(np.uint8, x.shape), x, "--budget", 6 * MIB + LARGER_PROGRAM)
    result.assert_promise_kept(6 * MIB + LARGER_PROGRAM)
    assert (result.outputs["y"] == 7).all()
    x[-1, -1] = 7.5
    command.run(
        identity(np.uint8, x.shape), path := command.save(x), "--budget", 6 * MIB + LARGER_PROGRAM
    ).assert_refused(3, str(path), "7.5")


def test_a_store_whose_parts_differ_in_type():
    class Parsed(Sliced):
        def __getitem__(self, box):
            part = self.array[box]
            return part.astype(int) if (part % 1 == 0).all() else part

    with pytest.raises(DataError, match=r"input 'x': the value 0\.5 does not fit int64"):
        through(np.float32, Parsed(np.array([1, 0.5])))


@pytest.mark.parametrize("declared", [np.float32, np.float16, np.uint8, np.int64, bool])
def test_any_byte_but_zero_is_true(declared):
    mask = np.tile(np.uint8([0, 255, 2, 1]), 100)
    assert through(declared, mask.view(bool)).tobytes() == (mask != 0).astype(declared).tobytes()


def test_a_mask_is_not_dropped():
    x = np.ma.masked_equal(np.float32([1, -9999]), -9999)
    for given in x, Sliced(x):
        with pytest.raises(DataError, match=r"input 'x' has masked elements.*filled"):
            through(np.float32, given)
    with pytest.raises(DataError, match="masked elements"):
        lowtide.backend.run_node(make_node("Neg", ["x"], ["y"]), [x])
    with pytest.raises(UsageError, match="masked elements"):
        through(np.float32, x.data.copy(), out={"y": x})
    assert through(np.float32, np.ma.masked_equal(x.data, 0)).tolist() == [1, -9999]


# ---- Out ----


@pytest.fixture(params=["array", "memory map", "zarr", "hdf5", "sliced"])
def target(request, tmp_path):
    with h5py.File(tmp_path / "y.h5", "w") as file:
        yield {
            "array": np.zeros,
            "memory map": lambda shape, dtype: np.lib.format.open_memmap(tmp_path / "y.npy", "w+", dtype, shape),
            "zarr": lambda shape, dtype: zarr.zeros(shape, dtype=dtype),
            "hdf5": lambda shape, dtype: file.create_dataset(None, shape, dtype),
            "sliced": lambda shape, dtype: Sliced(np.zeros(shape, dtype)),
        }[request.param]


@pytest.mark.parametrize(
    ("dtype", "held", "fits", "misfit"),
    [
        (np.uint16, np.uint8, 255, 299),
        (np.int64, np.uint64, 2**63 - 1, -1),
        (np.uint8, np.int8, 127, 128),
        (np.int64, np.float16, 2048, 2049),
        (np.int64, np.float64, 2**53, 2**53 + 1),
        (np.float32, np.float16, np.inf, 1e5),
    ],
)
def test_a_target_of_another_type(target, dtype, held, fits, misfit):
    x = np.full((200, 400), fits, dtype)
    y = target(x.shape, held)
    through(dtype, x, out={"y": y})
    assert (y[:, :] == fits).all()
    x[-1, -1] = misfit
    with pytest.raises(DataError, match=f"output 'y' in out=: the value {misfit} does not fit {np.dtype(held)}"):
        through(dtype, x, out={"y": y})


def test_floats_never_go_to_a_target_of_integers(target):
    with pytest.raises(UsageError, match="cannot hold as uint8"):
        through(np.float32, np.float32([0.5]), out={"y": target((1,), np.uint8)})


def test_labels_that_a_png_cannot_hold(tmp_path):
    command = Runner(tmp_path)
    for dtype, value in (np.int64, 256), (np.int8, -1), (np.float32, np.nan):
        x = np.zeros((5, 6), dtype)
        x[4, 5] = value
        result = command.run(identity(dtype, x.shape), x, "--output-format", "png")
        result.assert_refused(3, "y.png: output 'y'", f"the value {value} does not fit")
    x = np.arange(256).reshape(16, 16)
    result = command.run(identity(np.int64, x.shape), x, "--output-format", "png")
    assert np.array_equal(Image.open(result.report["outputs"][0]["path"]), x)


@pytest.mark.parametrize(("classes", "mode"), [(256, "P"), (300, "I;16")])
def test_a_models_own_labels_get_the_bits_that_they_need(tmp_path, classes, mode):
    x = np.eye(classes, dtype=np.float32).reshape(1, classes, 4, -1)
    result = Runner(tmp_path).run(one_node("ArgMax", x, axis=1, keepdims=0), x, "--output-format", "png")
    with Image.open(result.report["outputs"][0]["path"]) as image:
        assert image.mode == mode
        assert np.array_equal(image, x[0].argmax(0))


# ---- Names ----


@pytest.mark.parametrize("code", ["\x1b[2J", "\x9b2J", "\r", "\n", "\u202e"])
def test_names_stay_text(code):
    name = f"odd{code}"
    model = make_model([make_node("Neg", [name], [f"{name}y"], name)], {name: [1]}, [f"{name}y"])
    session = Session(model)
    attempts = [
        lambda: Session(make_model([make_node(name, ["x"], ["y"])], {"x": [1]}, ["y"])),
        lambda: session.run(None, {}),
        lambda: session.run(None, {name: np.zeros(2)}),
        lambda: session.run(None, {name: np.float64([1e300])}),
        lambda: session.run(None, {name: np.array(["a"])}),
        lambda: session.run(None, {name: np.zeros(1)}, out={f"{name}y": np.zeros(2)}),
        lambda: lowtide.backend.run_model(model, []),
    ]
    for attempt in attempts:
        with pytest.raises(Error, match="odd") as raised:
            attempt()
        assert str(raised.value).isprintable()
    assert repr(session.get_inputs()).isprintable() and repr(session.plan().layers).isprintable()
    assert f"odd{code}" not in repr(session.plan()).replace("odd\n", "")


def test_names_stay_text_in_a_warning(tmp_path):
    model = identity(np.float32, [1])
    model.opset_import[0].version = 99
    onnx.save(model, path := tmp_path / ("odd\x9b2J.onnx" if WINDOWS else "odd\x1b[2J.onnx"))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert repr(Session(path)).isprintable()
    assert [("odd" in str(each.message), str(each.message).isprintable()) for each in caught] == [(True, True)]
