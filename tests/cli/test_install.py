"""What `make install` gives works for other programs, also after it is moved."""

import os
import re
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node
from runner import BINARY, ROOT, make_model

EXAMPLE = ROOT / "examples/run_model.c"


def call(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BINARY.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("liblowtide.a")).parent


def assert_example_works(lowtide, program, libraries):
    x = np.array([2.5, 1], np.float32)
    model = lowtide.save(make_model([make_node("Neg", ["x"], ["y"])], {"x": x}, ["y"]))
    assert "first value is -2.5" in call(program, model, lowtide.save(x), LD_LIBRARY_PATH=libraries)


def test_the_libraries_export_the_header_and_nothing_else(prefix, libraries):
    declared = set(re.findall(r"LT_API [^(;]*\b(lt_\w+)\(", (prefix / "include/lowtide.h").read_text()))
    assert "lt_session_run" in declared
    for option, name in (("--dynamic", "liblowtide.so"), ("--extern-only", "liblowtide.a")):
        assert (
            set(re.findall(r"(?m)^\w+ \w (\S+)$", call("nm", option, "--defined-only", libraries / name))) == declared
        )


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(lowtide, tmp_path, prefix, libraries, static):
    query = ["pkg-config", "--cflags", "--libs", "lowtide", *["--static"] * static]
    flags = call(*query, PKG_CONFIG_PATH=libraries / "pkgconfig").split() + ["-static"] * static
    call("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", EXAMPLE, *flags, "-o", tmp_path / "example")
    assert_example_works(lowtide, tmp_path / "example", libraries)
    assert call(prefix / "bin/lowtide", "--version").startswith("lowtide")


def test_cmake_package(lowtide, tmp_path, prefix, libraries):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(client C)
        find_package(lowtide 0.1 REQUIRED)
        foreach(kind static shared)
          add_executable(${{kind}} "{EXAMPLE}")
          target_link_libraries(${{kind}} lowtide::${{kind}})
        endforeach()
    """)
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path / "build")
    for kind in ("static", "shared"):
        assert_example_works(lowtide, tmp_path / "build" / kind, libraries)
