"""lowtide and its emulator each declare the parts of NVIDIA's libraries that they need. Where NVIDIA's headers are
installed, the compiler checks both against them."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include"
NVIDIA = ["cuda.h", "nvrtc.h", "cublas_v2.h", "cudnn.h"]
pytestmark = pytest.mark.skipif(not all((HEADERS / name).exists() for name in NVIDIA), reason="needs CUDA and cuDNN")

# Two types are alike if they are passed in the same way, and so are those that they point to, where both are known.
ALIKE = """
#include <cstddef>
#include <type_traits>
template <class T, class = void> constexpr bool known = false;
template <class T> constexpr bool known<T, std::void_t<char[sizeof(T)]>> = true;
template <class A, class B> constexpr bool alike() {
    using P = std::remove_pointer_t<A>;
    using Q = std::remove_pointer_t<B>;
    if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B> && known<P> && known<Q>)
        return alike<std::remove_cv_t<P>, std::remove_cv_t<Q>>();
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B>;
}
template <class R, class... A> struct call {
    template <class S, class... B> static constexpr bool like(S (*)(B...)) {
        if constexpr (sizeof...(A) == sizeof...(B))
            return alike<R, S>() && (alike<A, B>() && ...);
        return false;
    }
};
template <class R, class... A> call<R, A...> call_of(R (*)(A...));
#define CHECK(result, name, parameters) \\
    static_assert(decltype(call_of((result(*) parameters)0))::like(name), #name);
"""

PLANE = {"x_bytes": "XInBytes", "y": "Y", "memory_type": "MemoryType", "host": "Host", "device": "Device"}
PLANE |= {"array": "Array", "pitch": "Pitch"}
SIDES = {"source": "src", "destination": "dst"}
COPY_2D = {f"{side}.{own}": f"{prefix}{real}" for side, prefix in SIDES.items() for own, real in PLANE.items()}
COPY_2D |= {"width_bytes": "WidthInBytes", "height": "Height"}


def run(compiler, *arguments, source=None):
    command = [compiler, "-w", f"-I{HEADERS}", f"-I{ROOT / 'src'}", f"-I{ROOT / 'include'}", *arguments]
    result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def real_name(name):
    """The driver's results are the only numbers whose prefix is not that of their library."""
    return re.sub(r"^CU_(SUCCESS|ERROR_)", r"CUDA_\1", name)


def test_lowtide_declares_what_nvidia_does():
    texts = {path: path.read_text() for path in (ROOT / "src/backends/cuda").rglob("*.h")}
    lists = {path: found[1] for path, text in texts.items() if (found := re.search(r"#define (\w+_CALLS)\(X\)", text))}
    numbers = [name for path in lists for name in re.findall(r"^ +LT_(\w+) = ", texts[path], re.MULTILINE)]
    assert len(lists) == len(NVIDIA)
    assert len(numbers) > 100
    # For C++, cuBLAS's header would add an overload that hides its own function's type.
    lines = [ALIKE, "#include <cuda_bf16.h>", "#include <cuda_fp16.h>", "#include <cuComplex.h>"]
    lines += [
        "#include <cudnn.h>",
        'extern "C" {',
        "#undef __cplusplus",
        "#include <cublas_v2.h>",
        "#define __cplusplus 201703L",
        "}",
    ]
    lines += [*(f"#include <{name}>" for name in NVIDIA), *(f'#include "{path}"' for path in lists)]
    lines += [f"{name}(CHECK)" for name in lists.values()]
    lines += [f"static_assert((int)LT_{name} == (int){real_name(name)});" for name in numbers]
    lines += [
        f"static_assert(offsetof(lt_cu_copy_2d, {own}) == offsetof(CUDA_MEMCPY2D, {real}));"
        for own, real in COPY_2D.items()
    ]
    # A name that the header redefines is an older version of the call.
    calls = [name for path in lists for name in re.findall(r"^ +X\([^,]+, (\w+),", texts[path], re.MULTILINE)]
    lines += [f"#ifdef {name}\n#error {name} has a newer version\n#endif" for name in calls]
    run("g++", "-fsyntax-only", "-std=c++17", "-fpermissive", "-xc++", "-", source="\n".join(lines))


def test_the_emulator_declares_what_nvidia_does():
    sources = [path for path in (ROOT / "tests/cuda/emulator").glob("*.c") if "ENTRY_POINT" in path.read_text()]
    run("gcc", "-fsyntax-only", "-D_GNU_SOURCE", "-DWITH_NVIDIA_HEADERS", *sources)
