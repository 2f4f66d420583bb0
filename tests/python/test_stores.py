"""Inputs and `out=` that slice: memory maps, Zarr, HDF5, NIfTI, and anything else."""

import h5py
import nibabel
import numpy as np
import onnx
import pytest
import zarr
from runner import MIB
from small_models import assert_near, convolutions, normal, one_node, reference, run_script
from systems import LINUX, WINDOWS, WINE

from lowtide import BudgetError, DataError, Session, UsageError
from lowtide._blocks import BlockCache, Store, least_bytes


class Chunked:
    """Counts the chunks that a real store would decode or encode."""

    def __init__(self, array, chunks):
        self.array, self.shape, self.chunks = array, array.shape, chunks
        self.touched = 0

    def _count(self, box):
        spans = [(axis.stop - 1) // size - axis.start // size + 1 for axis, size in zip(box, self.chunks, strict=True)]
        self.touched += np.prod(spans)

    def passes(self):
        return self.touched / np.prod(np.ceil(np.divide(self.shape, self.chunks)))

    def __getitem__(self, box):
        self._count(box)
        return self.array[box]

    def __setitem__(self, box, values):
        self._count(box)
        self.array[box] = values


@pytest.mark.parametrize("seed", range(12))
def test_a_cache_moves_any_regions_in_any_order(seed):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, 5)
    shape = tuple(int(size) for size in rng.uniform(0.7, 1.3, rank) * 150_000 ** (1 / rank))
    chunks = tuple(int(rng.integers(1, size // 3 + 2)) for size in shape)
    source, copy, expected = normal(*shape), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    reader, writer = (
        BlockCache(store, source.dtype, least_bytes(store, 4), writes)
        for store, writes in ((Store("x", Chunked(source, chunks)), False), (Store("y", Chunked(copy, chunks)), True))
    )
    for turn in range(12):
        lo = [int(rng.integers(size)) for size in shape]
        box = tuple(slice(at, int(rng.integers(at, size)) + 1) for at, size in zip(lo, shape, strict=True))
        data = np.empty_like(source[box])
        reader.move(lo, data)
        writer.move(lo, data + turn)
        expected[box] = source[box] + turn
    writer.flush()
    np.testing.assert_array_equal(copy, expected)


@pytest.mark.parametrize(("allowance", "most_passes"), [(2 * MIB, 3), (MIB // 2, 10)])
@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_thin_slices_do_not_decode_a_chunk_each(allowance, most_passes, writes, axis):
    """A row of chunks takes 1 MiB, and has 64 slices."""
    store = Chunked(np.zeros((512, 4096), np.float32).swapaxes(0, axis), (64, 64))
    cache = BlockCache(Store("x", store), np.dtype("f4"), allowance, writes)
    for index in range(512):
        cache.move(np.roll([index, 0], axis).tolist(), np.ones((1, 4096), np.float32).swapaxes(0, axis))
    cache.flush()
    assert store.passes() <= most_passes
    assert store.array.all() == writes


def test_the_cache_is_inside_the_budget_and_gives_way():
    model, x = convolutions(), normal(1, 2, 600, 500)
    feed, out = {"x": Chunked(x, (1, 1, 64, 64))}, {"y": Chunked(np.zeros_like(x), (1, 2, 50, 100))}
    with pytest.raises(BudgetError, match="for the stores' chunks") as refusal:
        Session(model, budget="100K").run(None, feed, out=out)
    assert out["y"].touched == 0
    smallest = refusal.value.min_bytes
    assert Session(model, budget="min").plan(feed, out=out).min_bytes == smallest
    with pytest.raises(BudgetError):
        Session(model, budget=smallest - 1).run(None, feed, out=out)
    Session(model, budget=smallest).run(None, feed, out=out)
    assert_near(out["y"].array, reference(model, x))


def test_a_sharded_array_is_written_by_shards():
    target = zarr.create_array({}, shape=(512, 512), chunks=(8, 8), shards=(256, 128), dtype="f4")
    assert (Store("x", target).chunk(), Store("y", target, written=True).chunk()) == ((8, 8), (256, 128))


class OwnError(Exception):
    pass


class Failing:
    shape = (1, 2, 300, 300)

    def __getitem__(self, box):
        if box[-1].stop > 1:
            raise OwnError
        return np.zeros((1, 1, 1, 1), np.float32)

    def __setitem__(self, box, values):
        raise OwnError


def test_a_stores_exception_comes_back_as_itself():
    session, x = Session(convolutions(), budget="min"), normal(*Failing.shape)
    with pytest.raises(OwnError) as raised:
        session.run(None, {"x": Failing()})
    assert raised.traceback[-1].name == "__getitem__"
    with pytest.raises(OwnError):
        session.run(None, {"x": x}, out={"y": Failing()})
    assert_near(session.run(None, {"x": x})[0], reference(convolutions(), x))


def test_a_store_that_is_smaller_than_it_says():
    store = Chunked(normal(5, 5), (1, 1))
    store.shape = (6, 5)
    with pytest.raises(DataError, match=r"input 'x' gave shape \(5, 5\)"):
        Session(one_node("Neg", [6, 5])).run(None, {"x": store})


def test_an_input_is_never_overwritten(tmp_path):
    x, session = normal(200, 200), Session(one_node("Transpose", [200, 200]))
    np.save(tmp_path / "x.npy", x)
    zarr.save_array(str(tmp_path / "x.zarr"), x)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = x
        for reopen in (
            lambda: np.load(tmp_path / "x.npy", mmap_mode="r+"),
            lambda: zarr.open_array(str(tmp_path / "x.zarr")),
            lambda: file["x"],
        ):
            with pytest.raises(UsageError, match="output 'y' overlaps input 'x'"):
                session.run(None, {"x": reopen()}, out={"y": reopen()})
            np.testing.assert_array_equal(reopen(), x)


def test_a_private_map_keeps_its_changes(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((200, 200), np.float32))
    x = np.load(tmp_path / "x.npy", mmap_mode="c")
    x += 1
    assert (Session(one_node("Neg", x.shape)).run(None, {"x": x})[0] == -1).all()
    assert (x == 1).all()


def test_a_scaled_and_compressed_nifti_image(tmp_path):
    nibabel.save(nibabel.Nifti1Image(normal(30, 20, 25), np.eye(4), dtype=np.int16), tmp_path / "x.nii.gz")
    image, model = nibabel.load(tmp_path / "x.nii.gz"), convolutions(3, (1, 2, 1))
    expected = reference(model, image.get_fdata(dtype=np.float32)[None, None])
    assert_near(Session(model).run(None, {"x": image})[0], expected)


SHAPE, BUDGET = (192, 192, 256), 16 * MIB  # 36 MiB in and as much out

OPEN_STORES = {
    "memmap": """
    source = np.load("x.npy", mmap_mode="r")
    target = np.lib.format.open_memmap("y.npy", "w+", np.float32, source.shape)
    """,
    "zarr": """
    import zarr
    zarr.config.set({"threading.max_workers": 1})  # each thread that it starts keeps memory of its own
    source = zarr.open_array("x.zarr")
    source[0, 0, 0]  # starts Zarr's threads and loads its codecs
    target = zarr.open_array("y.zarr", mode="w", shape=source.shape, chunks=(16, 64, 128), dtype="f4")
    """,
    "hdf5": """
    import h5py
    source = h5py.File("x.h5", rdcc_nbytes=0)["x"]
    target = h5py.File("y.h5", "w", rdcc_nbytes=0).create_dataset("y", source.shape, "f4", chunks=(16, 64, 128))
    """,
    "nifti": """
    import nibabel
    source = nibabel.load("x.nii")
    target = np.lib.format.open_memmap("y.npy", "w+", np.float32, source.shape, fortran_order=True)
    """,
}

MEASURE = """
    import psutil

    def peak():
        if sys.platform == "win32":
            return psutil.Process().memory_info().peak_wset
        return next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))

    before = psutil.Process().memory_info().rss
    lowtide.Session("model.onnx", budget=int(sys.argv[1]), threads=1).run(None, {"x": source}, out={"y": target})
    print(peak() - before)
    np.save("result.npy", target[...])
"""


@pytest.fixture(scope="module")
def volume():
    # Whole numbers keep the stores' codecs quick.
    x = np.random.default_rng(0).integers(0, 4, SHAPE, np.uint8).astype(np.float32)
    model = convolutions(3, (1, 1))
    return model, x, Session(model, threads=1).run(None, {"x": x})[0][0, 0]


@pytest.mark.parametrize("kind", OPEN_STORES)
@pytest.mark.skipif(not (LINUX or WINDOWS), reason="it cannot measure the peak here")
def test_a_volume_larger_than_the_budget(tmp_path, volume, kind):
    model, x, expected = volume
    onnx.save(model, tmp_path / "model.onnx")
    if kind == "memmap":
        np.save(tmp_path / "x.npy", x)
    elif kind == "zarr":
        zarr.open_array(str(tmp_path / "x.zarr"), mode="w", shape=SHAPE, chunks=(16, 96, 64), dtype="f4")[...] = x
    elif kind == "hdf5":
        with h5py.File(tmp_path / "x.h5", "w") as file:
            file["x"] = x
    else:
        nibabel.save(nibabel.Nifti1Image(x, np.eye(4)), tmp_path / "x.nii")
    script = "    import sys\n    import numpy as np\n    import lowtide" + OPEN_STORES[kind] + MEASURE
    growth = int(run_script(tmp_path, script, BUDGET))
    assert growth <= BUDGET or (WINE and kind in ("memmap", "nifti"))  # Wine cannot drop the pages of a map
    assert np.abs(np.load(tmp_path / "result.npy") - expected).max() < 1e-4 * expected.max()


def test_random_numbers_are_new_after_a_run_from_a_store():
    """A store's cache changes what is left of the budget, for which the model is opened again."""
    x = np.zeros((4, 64), np.float32)
    with Session(one_node("RandomUniformLike", [4, 64])) as session:
        draws = [session.run(None, {"x": given})[0].tobytes() for given in (x, Chunked(x, (2, 64)), x)]
    assert len(set(draws)) == 3
