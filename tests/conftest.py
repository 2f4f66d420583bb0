import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("runner")

# The processes that tests start import the checkout's package too.
PACKAGE_ROOT = str(Path(__file__).resolve().parents[1] / "python")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE_ROOT, os.environ.get("PYTHONPATH")]))
