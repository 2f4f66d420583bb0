"""lowtide.dask, on threads and on a cluster of two processes."""

import os

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, futures_of
from single_node import assert_close
from systems import not_under_wine
from test_regions import picture_network
from timed_networks import Net

import lowtide
import lowtide.dask

PICTURES = {"x": [1, 3, "h", "w"]}


def test_each_chunk_is_exact_and_depends_only_on_the_chunks_under_its_field():
    net = Net()
    y = picture_network(net)
    session, x = (
        lowtide.Session(net.model(y, net.op("ArgMax", y, axis=1), inputs=PICTURES), threads=1),
        net.noise(1, 3, 50, 64),
    )
    fetched = []
    source = da.from_array(x, (1, 3, 10, 16)).map_blocks(lambda block: fetched.append(1) or block, meta=x)
    scores, labels = lowtide.dask.run(session, {"x": source}, chunks=(1, -1, 15, 33))
    assert (scores.numblocks, labels.dtype, fetched) == ((1, 1, 4, 2), np.int64, [])
    scores.blocks[0, 0, 0, 0].compute()
    assert len(fetched) == 2 * 3
    for lazy, want in zip((scores, labels), session.run(None, {"x": x}), strict=True):
        assert_close(lazy.compute(), want, 1e-5)


def test_a_barrier_is_refused_unless_the_chunks_or_the_windows_keep_it_apart():
    net = Net()
    norm = net.op("InstanceNormalization", net.conv("x", 3, (1, 1)), net.noise(3), net.noise(3))
    model, x = net.model(norm), net.noise(2, 3, 100)
    with pytest.raises(lowtide.DataError, match=f"axis 2 .* node '{norm}'"):
        lowtide.dask.run(lowtide.Session(model), {"x": x}, chunks=(2, 3, 30))
    for session, chunks in ((lowtide.Session(model), (1, 3, 100)), (lowtide.Session(model, window=16), (2, 3, 30))):
        assert_close(lowtide.dask.run(session, {"x": x}, chunks)[0].compute(), session.run(None, {"x": x})[0], 1e-5)


def test_a_model_that_was_saved_again_is_opened_again(tmp_path):
    path, x = tmp_path / "model.onnx", np.ones((1, 3, 4), np.float32)
    for factor in (2, 3):
        net = Net()
        path.write_bytes(net.model(net.op("Mul", "x", np.float32(factor))).SerializeToString())
        (lazy,) = lowtide.dask.run(lowtide.Session(path, threads=1), {"x": x}, chunks=-1)
        np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), factor * x)


def test_wrong_calls():
    net = Net()
    session, x = lowtide.Session(net.model(net.conv("x"))), net.noise(1, 3, 9)
    for feed, chunks in (
        ({}, 4),
        ({"x": x, "z": x}, 4),
        ({"x": x}, (4, 4)),
        ({"x": da.from_array(x)[da.ones(1) > 0]}, 4),
    ):
        with pytest.raises(lowtide.UsageError):
            lowtide.dask.run(session, feed, chunks)


class KillsItsWorkerOnce:
    """A target that ends the process which first writes its block at row 32 and column 32."""

    def __init__(self, target, mark):
        self.target, self.mark = target, mark

    def __setitem__(self, box, values):
        if box[2].start == box[3].start == 32 and not self.mark.exists():
            self.mark.write_text(str(os.getpid()))
            os._exit(1)
        self.target[box] = values


@not_under_wine("no cluster of Dask's starts there")
def test_zarr_to_zarr_on_a_cluster_that_loses_a_worker(tmp_path):
    net = Net()
    session = lowtide.Session(net.model(picture_network(net), inputs=PICTURES), budget="4M", threads=1)
    x = net.noise(1, 3, 256, 320)
    zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(1, 3, 50, 50))
    (lazy,) = lowtide.dask.run(session, {"x": da.from_zarr(tmp_path / "x.zarr")}, chunks=(1, 9, 32, 32))
    target = zarr.create_array(tmp_path / "y.zarr", shape=lazy.shape, dtype=lazy.dtype, chunks=lazy.chunksize)
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        fatal = KillsItsWorkerOnce(target, tmp_path / "killed")
        client.gather(futures_of(client.persist(da.store(lazy, fatal, lock=False, compute=False))))
        assert int(fatal.mark.read_text()) in workers
    assert_close(target[...], session.run(None, {"x": x})[0], 1e-5)
