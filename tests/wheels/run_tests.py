"""Runs the package's tests on the lowtide that this Python has installed. Any arguments go to pytest instead."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# These tests of lowtide.torch reach what differs between systems: files, threads, signals and the shell.
TORCH = "wrap_module", "wrap_process", "explain_shell", "explain_leaves_no_mark", "model_source"

if __name__ == "__main__":
    environment = os.environ | {"LOWTIDE": shutil.which("lowtide", path=sysconfig.get_path("scripts"))}
    pytest = [sys.executable, "-m", "pytest", "--quiet", "--override-ini", "pythonpath=. tests/cli"]
    arguments = sys.argv[1:] or ["tests/python", *(f"tests/torch/test_{name}.py" for name in TORCH)]
    sys.exit(subprocess.run([*pytest, *arguments], cwd=ROOT, env=environment, check=False).returncode)
