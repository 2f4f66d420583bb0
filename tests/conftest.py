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
