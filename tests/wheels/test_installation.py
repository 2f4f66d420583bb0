"""pip installs the package into clean environments, far from the checkout, and the README's examples run there."""

import functools
import json
import os
import platform
import re
import sys
import sysconfig
import zipfile

import pytest
from released import ADVICE, FEATURES, RUN_README, assert_knows_every_format, call, unpacked, wheel
from runner import MIB, ROOT

pytestmark = pytest.mark.installation

PLATFORM = f"manylinux_2_28_{platform.machine()}"


def built_wheel(run, folder):
    return wheel(PLATFORM), {"PATH": folder / "bin"}  # which has no compiler


def sdist(run, folder):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder / "dist", ROOT)
    return next((folder / "dist").glob("lowtide-*.tar.gz")), {}


def git_url(run, folder):
    return f"git+{ROOT.as_uri()}", {}


@pytest.mark.parametrize("source", [built_wheel, sdist, git_url])
def test_installation(tmp_path, source):
    # These builds name their compiler and their files as the checkout's does, so with ccache they compile little.
    cached = {
        "CC": os.environ.get("CC", "cc"),
        "TMPDIR": tmp_path,
        "CCACHE_BASEDIR": tmp_path,
        "SKBUILD_BUILD_DIR": "build",
    }
    run = functools.partial(call, cwd=tmp_path, **cached)
    clean = tmp_path / "clean"
    python, command = clean / "bin/python", clean / "bin/lowtide"
    run(sys.executable, "-m", "venv", "--without-pip", clean)
    requirement, settings = source(run, clean)
    run = functools.partial(run, **settings)
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", requirement)
    assert {each["name"] for each in json.loads(run(*pip, "list", "--format=json"))} == {"lowtide", "numpy", "tqdm"}
    assert FEATURES in run(python, RUN_README, "--torch", "none")

    demo = [command, "run", ROOT / "examples/video3d.onnx", "--budget", "24M", "--random-inputs"]
    run("/usr/bin/time", "-f", "%M", "-o", "peak", *demo)
    assert 1024 * int((tmp_path / "peak").read_text()) <= 24 * MIB
    assert command.read_bytes().startswith(b"\x7fELF")

    # PyTorch takes minutes to install, so the environment borrows this one's.
    (packages,) = clean.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert ADVICE in run(python, RUN_README, "--torch", "only")
    assert (packages / "lowtide/py.typed").exists()


@pytest.mark.parametrize("name", ["lowtide", "lowtide-cuda"])
def test_the_wheels_commands_know_every_format(tmp_path, name):
    _, commands = unpacked(PLATFORM, tmp_path)
    assert_knows_every_format(functools.partial(call, commands / name, cwd=tmp_path), tmp_path)


def test_the_wheel_runs_with_the_oldest_glibc(tmp_path):
    package, commands = unpacked(PLATFORM, tmp_path)
    (libraries,) = ROOT.glob(f"build-wheel-{platform.machine()}/glibc/*/sysroot/lib64")
    assert (libraries / "libc-2.28.so").exists()
    loader = [libraries / "ld-2.28.so", "--inhibit-cache", "--library-path", libraries]
    demo = ["run", package / "video3d.onnx", "--budget", "32M", "--random-inputs", "--threads", 2, "--json"]
    preloaded = {"LD_PRELOAD": package / "liblowtide_cuda.so", "LD_BIND_NOW": 1}
    report = json.loads(call(*loader, commands / "lowtide-cuda", *demo, cwd=tmp_path, **preloaded))
    assert report["peak_bytes"] <= report["planned_bytes"] <= 32 * MIB


def test_the_description_has_no_link_that_an_index_cannot_follow():
    with zipfile.ZipFile(wheel(PLATFORM)) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
        description = archive.read(name).decode()
    assert "lowtide.Session(" in description
    assert not re.findall(r"\]\((?!https://)[^)]*\)", description)
    pages = re.findall(r"`(docs/[\w.-]+)`", description)
    assert pages and all((ROOT / page).exists() for page in pages)
