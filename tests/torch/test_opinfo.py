"""A seeded sample of what `make opinfo` runs. Importing OpInfo changes PyTorch's global state, so it gets a process."""

import subprocess
import sys
from pathlib import Path

import pytest
from sampling import PERCENT
from systems import needs_fork

FOLDER = Path(__file__).parent


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=FOLDER, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("patterns", [["nn.*"], ["[!n]*", "n[!n]*"]], ids=["layers", "others"])
@needs_fork
def test_a_sample_of_each_operator_agrees_with_pytorch(patterns):
    assert "compared: " in python("opinfo.py", *patterns, "--total", "3", "--percent", str(PERCENT))


def test_the_docs_give_a_reason_for_each_difference():
    names = python("-c", "from opinfo_differences import DIFFERENCES as all; print(*(d.name for d in all), sep='\\n')")
    lines = (FOLDER.parents[1] / "docs/differences.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
    explained = {name for name, behaviour, reason in rows if behaviour and reason}
    assert set(names.splitlines()) <= explained
