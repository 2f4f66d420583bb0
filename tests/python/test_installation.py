"""pip installs the package into clean environments, far from the checkout, and the README's example runs there."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from runner import MIB, ROOT

pytestmark = pytest.mark.installation


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    dropped = ("PYTHON", "LOWTIDE", "CCACHE_DEPEND")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    # Both builds then name their files alike, so with ccache only the first compiles.
    environment |= {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch), "SKBUILD_BUILD_DIR": "build"}

    def call(*command, cwd=scratch):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return call


def wheel_from_sdist(call, folder):
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT)  # makes the sdist, and builds the wheel from that
    (wheel,) = folder.glob("lowtide-*-py3-none-linux_*.whl")
    assert {"lowtide/py.typed", "lowtide/liblowtide_cuda.so"} <= set(zipfile.ZipFile(wheel).namelist())
    return wheel


def git_url(call, folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel_from_sdist, git_url])
def test_installation(tmp_path, call, source):
    call(sys.executable, "-m", "venv", tmp_path / "clean")
    python, command = tmp_path / "clean/bin/python", tmp_path / "clean/bin/lowtide"
    call(python, "-m", "pip", "install", source(call, tmp_path / "dist"))
    installed = {package["name"] for package in json.loads(call(python, "-m", "pip", "list", "--format=json"))}
    assert installed - {"pip", "setuptools"} == {"lowtide", "numpy", "tqdm"}

    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples/video3d.onnx", tmp_path / "examples")
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    assert "(1, 64, 150, 32, 32)" in call(python, "-W", "error", "-c", example, cwd=tmp_path)

    run = [command, "run", "examples/video3d.onnx", "--budget", "24M", "--random-inputs"]
    call("/usr/bin/time", "-f", "%M", "-o", "peak", *run, cwd=tmp_path)
    assert 1024 * int((tmp_path / "peak").read_text()) <= 24 * MIB
    assert command.read_bytes().startswith(b"\x7fELF")
