"""The wheels that this machine cannot install: what they hold, and what runs of them under qemu and Wine."""

import functools
import json
import re
import struct
import zipfile

import numpy as np
import pytest
from released import assert_knows_every_format, call, unpacked, wheel
from runner import MIB, ROOT, Runner

pytestmark = pytest.mark.wheels

ARM, WINDOWS, MACOS = "manylinux_2_28_aarch64", "win_amd64", "macosx_11_0_arm64"
CONTENTS = {
    "manylinux_2_28_x86_64": ("liblowtide_cuda.so", "lowtide", "lowtide-cuda"),
    ARM: ("liblowtide_cuda.so", "lowtide", "lowtide-cuda"),
    WINDOWS: ("liblowtide_cuda.dll", "lowtide.exe", "lowtide-cuda.exe"),
    MACOS: ("liblowtide.dylib", "lowtide"),
}
DEMO = ["run", ROOT / "examples/video3d.onnx", "--budget", "24M", "--random-inputs", "--threads", 2, "--json"]


@pytest.mark.parametrize("platform", CONTENTS)
def test_a_wheel_has_its_programs_and_their_licences(platform):
    with zipfile.ZipFile(wheel(platform)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
    assert {name.split("/")[-1] for name in names if re.search("/liblowtide|/scripts/", name)} == {*CONTENTS[platform]}
    licences = " ".join(name.split("/")[-1] for name in names if ".dist-info/licenses/" in name)
    for library in ("LICENSE", "zlib", "png", "jpeg", "webp", "tiff", "zstd", "lzma|xz"):
        assert re.search(library, licences)


def assert_same_as_here(report, folder):
    here = Runner(folder).call(*DEMO, "--output-dir", folder / "here").outputs["features"]
    assert report["planned_bytes"] <= 24 * MIB
    assert np.abs(np.load(folder / "there/features.npy") - here).max() <= 1e-5 * np.abs(here).max()


def test_the_demo_on_arm(tmp_path):
    _, commands = unpacked(ARM, tmp_path)
    run = functools.partial(call, "qemu-aarch64", commands / "lowtide", cwd=tmp_path)
    assert_knows_every_format(run, tmp_path)
    assert_same_as_here(json.loads(run(*DEMO, "--output-dir", "there")), tmp_path)


def test_the_library_for_arm_loads_with_the_oldest_glibc(tmp_path):
    package, commands = unpacked(ARM, tmp_path)
    (root,) = ROOT.glob("build-wheel-aarch64/glibc/*/sysroot")
    qemu = ["qemu-aarch64", "-L", root, "-E", "LD_BIND_NOW=1", "-E", f"LD_PRELOAD={package}/liblowtide_cuda.so"]
    plan = call(*qemu, commands / "lowtide-cuda", "plan", package / "video3d.onnx", "--json", cwd=tmp_path)
    assert json.loads(plan)["min_bytes"] < 24 * MIB


def test_the_demo_on_windows(tmp_path):
    _, commands = unpacked(WINDOWS, tmp_path)
    run = functools.partial(call, "wine", commands / "lowtide.exe", cwd=tmp_path)
    assert_knows_every_format(run, tmp_path)
    report = json.loads(run(*DEMO, "--output-dir", "there"))
    assert_same_as_here(report, tmp_path)
    assert report["peak_bytes"] <= report["planned_bytes"]


def test_the_programs_for_windows_need_only_its_own_libraries(tmp_path):
    unpacked(WINDOWS, tmp_path)
    for name in CONTENTS[WINDOWS]:
        headers = call("x86_64-w64-mingw32-objdump", "-p", next(tmp_path.rglob(name)), cwd=tmp_path)
        assert set(re.findall(r"DLL Name: (\w+)", headers.replace(".dll", ""))) <= {"KERNEL32", "ADVAPI32", "msvcrt"}


def load_commands(program):
    """Yields the kind and the body of each of a Mach-O file's."""
    magic, processor, _, _, count = struct.unpack_from("<5I", program)
    assert (magic, processor) == (0xFEEDFACF, 0x0100000C)  # 64 bits, Arm
    offset = 32
    for _ in range(count):
        kind, size = struct.unpack_from("<2I", program, offset)
        yield kind, program[offset + 8 : offset + size]
        offset += size


def test_the_programs_for_macos_are_signed_and_need_only_its_own_library(tmp_path):
    load_library, signature, build_version = 0xC, 0x1D, 0x32
    package, commands = unpacked(MACOS, tmp_path)
    for path in (package / "liblowtide.dylib", commands / "lowtide"):
        found = list(load_commands(path.read_bytes()))
        assert [body[16:].rstrip(b"\0") for kind, body in found if kind == load_library] == [
            b"/usr/lib/libSystem.B.dylib"
        ]
        assert struct.unpack_from("<2I", dict(found)[build_version]) == (1, 11 << 16)
        assert sum(struct.unpack("<2I", dict(found)[signature])) == path.stat().st_size
