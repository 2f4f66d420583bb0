import importlib.util
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("runner")

# A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C need the usual handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The processes that tests start import the same package as they do: the checkout's, unless a wheel is under test.
PACKAGE_ROOT = str(Path(importlib.util.find_spec("lowtide").origin).parents[1])
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE_ROOT, os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="session")
def emulator_environment():
    """The settings that put the emulated card in place of NVIDIA's libraries. There are none if it is not built."""
    build = Path(os.environ.get("LOWTIDE", Path(PACKAGE_ROOT).parent / "build/lowtide")).parent
    folder = build / "tests/cuda/emulated"
    return {"LOWTIDE_CUDA_PATH": str(folder), "LOWTIDE_CUDA_CACHE": ""} if (folder / "libcuda.so.1").exists() else {}


@pytest.fixture
def emulated_card(emulator_environment, monkeypatch):
    """Puts the emulated card in place here, and in the processes that the test starts."""
    if not emulator_environment:
        pytest.skip("the emulated card is not built; `make test` builds it")
    for name, value in emulator_environment.items():
        monkeypatch.setenv(name, value)
    return Path(emulator_environment["LOWTIDE_CUDA_PATH"])
