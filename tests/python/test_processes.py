"""Threads, signals and forks. What could hang or interrupt pytest runs in a process of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from small_models import assert_near, convolutions, normal, reference, run_script
from systems import needs_fork

from lowtide import Session, UsageError

MODEL = convolutions()

# This script's run would go through 1 GiB, and is always stopped early.
ENDLESS = """
    import os, signal, threading, time
    import numpy as np
    import lowtide

    session = lowtide.Session("model.onnx", budget="16M", threads=2, spill_dir=".")
    small = np.random.default_rng(0).random((1, 2, 90, 70), np.float32)
    expected, = session.run(None, {"x": small})
    started = threading.Event()

    class Void:
        shape = (1, 2, 2**16, 2**11)
        def __getitem__(self, box):
            if box[-1].stop > 1:
                started.set()
            return np.zeros([axis.stop - axis.start for axis in box], np.float32)
        def __setitem__(self, box, values):
            pass

    def run_for_ever(options=None):
        session.run(None, {"x": Void()}, options, out={"y": Void()})
        print("not stopped")

    def works(session=session):
        return np.array_equal(session.run(None, {"x": small})[0], expected)
"""


@pytest.fixture
def folder(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    return tmp_path


def test_threads_share_a_session():
    session, inputs = Session(MODEL, threads=2), [normal(1, 2, 20 + i % 3, 30, seed=i) for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(inputs, pool.map(lambda x: session.run(None, {"x": x}), inputs), strict=True):
            assert_near(y, reference(MODEL, x))


def test_a_session_refuses_a_call_from_inside_its_run():
    session = Session(MODEL)

    class Closing:
        shape = (1, 2, 9, 9)

        def __setitem__(self, box, values):
            session.close()

    with pytest.raises(UsageError, match="inside its own run"):
        session.run(None, {"x": normal(*Closing.shape)}, out={"y": Closing()})


def test_other_threads_run_meanwhile():
    """This thread can only see the output half written if the run has let go of the GIL."""
    session, x = Session(MODEL, budget="min", threads=1), np.ones((1, 2, 2000, 1000), np.float32)
    y, seen = np.full_like(x, np.nan), False
    for _ in range(50):
        y[...] = np.nan
        runner = threading.Thread(target=session.run, args=(None, {"x": x}), kwargs={"out": {"y": y}})
        runner.start()
        while runner.is_alive() and not seen:
            seen = not np.isnan(y[0, 0, 0, 0]) and np.isnan(y[0, -1, -1, -1])
        runner.join()
        if seen:
            return
    pytest.fail("no run was ever seen under way")


def test_signals_stop_a_run_with_their_own_exception(folder):
    script = """
    def time_out(number, frame):
        raise TimeoutError

    def send(number, delay):
        started.wait()
        time.sleep(delay)
        signal.raise_signal(number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, time_out)
    for turn in range(8):
        number, kind = [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, TimeoutError)][turn % 2]
        started.clear()
        threading.Thread(target=send, args=(number, turn / 1000)).start()
        try:
            run_for_ever()
        except kind:
            print("stopped")
    assert works() and signal.getsignal(signal.SIGTERM) is time_out
    """
    assert run_script(folder, ENDLESS + script).split() == ["stopped"] * 8


def test_ctrl_c_stops_a_run_that_calls_nothing_back(tmp_path):
    onnx.save(convolutions(channels=(2, 128, 128, 128, 2), size=7), tmp_path / "model.onnx")
    script = """
    import os, signal, threading, time
    import numpy as np
    import lowtide

    x, y = np.ones((2, 1, 2, 20000, 100), np.float32)
    y[...] = np.nan

    def interrupt():
        while np.isnan(y[0, 0, 0, 0]):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        lowtide.Session("model.onnx", budget="64M", threads=1).run(None, {"x": x}, out={"y": y})
    except KeyboardInterrupt:
        print(np.isnan(y).any())
    """
    assert run_script(tmp_path, script) == "True\n"


@needs_fork
def test_forks(folder):
    script = """
    def in_child(act):
        if (child := os.fork()) == 0:
            signal.alarm(100)
            os._exit(0 if act() else 1)
        print(os.waitpid(child, 0)[1], flush=True)

    in_child(works)  # the workers still spin
    time.sleep(0.05)
    in_child(works)  # and now they sleep
    in_child(lambda: session.close() is None)

    class Options:
        terminate = False

    def run_until_told():
        try:
            run_for_ever(Options)
        except lowtide.Error:
            pass

    runner = threading.Thread(target=run_until_told)
    runner.start()
    started.wait()
    os.remove("model.onnx")
    os.chdir("/")
    in_child(works)
    Options.terminate = True
    runner.join()
    assert works()
    if os.fork():  # a child that ends in the ordinary way
        print(os.wait()[1])
    """
    assert run_script(folder, ENDLESS + script).split() == ["0"] * 5


def test_spawned_workers(folder):
    script = """
    import multiprocessing
    import numpy as np
    import lowtide

    if __name__ == "__main__":
        session, feed = lowtide.Session("model.onnx", budget="8M"), {"x": np.ones((1, 2, 9, 9))}
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(np.array_equal(pool.apply(session.run, (None, feed)), session.run(None, feed)))
    """
    assert run_script(folder, script) == "True\n"
