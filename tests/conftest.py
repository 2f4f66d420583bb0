import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("runner")

# A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C need the usual handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The processes that tests start import the checkout's package too.
PACKAGE_ROOT = str(Path(__file__).resolve().parents[1] / "python")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE_ROOT, os.environ.get("PYTHONPATH")]))


@pytest.fixture
def emulated_card(monkeypatch):
    """Puts the emulated card in place of NVIDIA's libraries, here and in the processes that the test starts."""
    build = Path(os.environ.get("LOWTIDE", Path(PACKAGE_ROOT).parent / "build/lowtide")).parent
    folder = build / "tests/cuda/emulated"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the emulated card is not built; `make test` builds it")
    monkeypatch.setenv("LOWTIDE_CUDA_PATH", str(folder))
    monkeypatch.setenv("LOWTIDE_CUDA_CACHE", "")
    return folder
