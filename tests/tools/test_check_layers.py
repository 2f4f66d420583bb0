"""tools/check_layers.py, on small trees of sources."""

import pytest

from tools.check_layers import faults


@pytest.fixture
def check(tmp_path):
    def run(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return faults(tmp_path.resolve())

    return run


def include(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def function(name, body=""):
    return f"void {name}(int first,\n       int second) {{\n    {body}\n}}\n"


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("plan/search/a.c", "graph/b.h", True),
        ("graph/a.c", "plan/b.h", False),
        ("graph/a.c", "base/../plan/b.h", False),
        ("formats/a.c", "passes/b.h", True),
        ("passes/a.c", "formats/b.h", False),
        ("passes/a.c", "backends/cpu/evaluate.h", True),
        ("passes/a.c", "backends/cpu/kernels/gemm.h", False),
        ("ops/a.c", "backends/cpu/evaluate.h", False),
        ("session/a.c", "backends/cpu/evaluate.h", False),
        ("backends/cpu/a.c", "plan/b.h", False),
        ("backends/new/a.c", "exec/b.h", True),
        ("backends/new/a.c", "backends/new/b.h", True),
        ("backends/new/a.c", "backends/cpu/b.h", True),
        ("backends/new/a.c", "backends/script/b.h", False),
        ("backends/new/a.c", "backends/registry.h", False),
        ("backends/registry.c", "backends/new/b.h", True),
        ("backends/registry.c", "backends/cpu/b.h", True),
        ("exec/a.c", "backends/registry.h", False),
        ("session/a.c", "backends/registry.h", True),
        ("unlisted/a.c", "base/b.h", False),
    ],
)
def test_layers(check, file, header, allowed):
    found = check({f"src/{file}": include(header)})
    assert [fault.endswith(f"may not include {header}") for fault in found] == ([] if allowed else [True])


def test_only_base_knows_the_system_and_nothing_allocates(check):
    system = "#include <stdio.h>\n#include <unistd.h>\n"
    assert check({"src/base/a.c": system, "src/plan/a.c": system + function("lt_a", "malloc(1);")}) == [
        "src/plan/a.c:2: only base may include <unistd.h>",
        "src/plan/a.c:5: the library may not call malloc",
    ]


def test_the_command_sees_only_the_public_header(check):
    files = {"cli/a.c": include("lowtide.h", "b.h", "../src/base/c.h"), "cli/b.h": "", "src/base/c.h": ""}
    assert check(files) == ["cli/a.c:3: cli may include only lowtide.h of the library"]


@pytest.mark.parametrize(("folder", "prefix"), [("src/plan", "plan/"), ("cli", ""), ("src/ops", "ops/")])
def test_a_file_and_its_header_are_one_unit(check, folder, prefix):
    files = {f"{folder}/a.h": "", f"{folder}/b.h": include(f"{prefix}a.h"), f"{folder}/a.c": include(f"{prefix}b.h")}
    circle = f"circle: {folder}/a.h -> {folder}/b.h -> {folder}/a.h"
    assert check(files) == ([] if folder == "src/ops" else [circle])


@pytest.mark.parametrize(
    ("file", "declaration", "definition"),
    [
        ("other.c", "void lt_a(int first, int second);", function("lt_a")),
        ("posix/other.c", "void lt_a(int first, int second);", function("lt_a")),
        ("simd/other.c", "LT_DECLARE_TABLES(lt_table, lt_a);", "const lt_table LT_THIS_ISA(lt_a) = {0};"),
    ],
)
def test_a_file_without_a_header_belongs_to_the_one_that_declares_it(check, file, declaration, definition):
    files = {"src/base/a.h": declaration, "src/base/b.h": include("base/a.h")}
    files[f"src/base/{file}"] = include("base/b.h") + definition
    assert check(files) == ["circle: src/base/a.h -> src/base/b.h -> src/base/a.h"]


@pytest.mark.parametrize(
    ("body", "circular"),
    [("lt_a(1, 2);", True), ("start(lt_a);", True), ('/* lt_a() */ say("lt_a()");', False), ("p->lt_a();", False)],
)
def test_a_shared_header_hides_no_circle(check, body, circular):
    files = {
        "src/plan/hub.h": "void lt_a(int first, int second);\nvoid lt_b(int first, int second);\n",
        "src/plan/a.c": include("plan/hub.h") + function("lt_a", "lt_b(1, 2);"),
        "src/plan/b.c": include("plan/hub.h") + function("lt_b", body),
    }
    assert check(files) == (["circle: src/plan/a.c -> src/plan/b.c -> src/plan/a.c"] if circular else [])


@pytest.mark.parametrize("needed", ["a.h", "b.h"])
def test_a_header_among_variants_is_part_of_the_files_that_include_it(check, needed):
    files = {"src/base/a.h": "void lt_a(int first, int second);", "src/base/b.h": include("base/a.h")}
    files["src/base/simd/tile.h"] = include(f"base/{needed}")
    files["src/base/simd/a.c"] = include("base/simd/tile.h") + function("lt_a")
    assert check(files) == (["circle: src/base/a.h -> src/base/b.h -> src/base/a.h"] if needed == "b.h" else [])


def test_each_tangle_is_reported_once_by_its_shortest_circle(check):
    needs = {"a": "b", "b": "c", "c": "abx", "x": "y", "y": "x"}
    assert check({f"cli/{name}.h": include(*(f"{n}.h" for n in others)) for name, others in needs.items()}) == [
        "circle: cli/b.h -> cli/c.h -> cli/b.h (tangled with cli/a.h)",
        "circle: cli/x.h -> cli/y.h -> cli/x.h",
    ]


@pytest.mark.parametrize(
    ("text", "circular"),
    [
        ("from .. import a", True),
        ("import p.a", True),
        ("def f():\n    from ..a import thing", True),
        ("if TYPE_CHECKING:\n    from p.a import Thing", True),
        ("from .. import c\nimport numpy", False),
    ],
)
def test_python_imports(check, text, circular):
    files = {"__init__": "from . import a", "a": "from .q import b", "c": "", "q/__init__": "", "q/b": text}
    found = check({f"python/p/{name}.py": source for name, source in files.items()})
    assert found == (["circle: python/p/a.py -> python/p/q/b.py -> python/p/a.py"] if circular else [])


def test_importing_a_module_runs_its_package(check):
    files = {"a": "from .q.b import thing", "q/__init__": "from ..a import other", "q/b": ""}
    found = check({f"python/p/{name}.py": source for name, source in files.items()})
    assert found == ["circle: python/p/a.py -> python/p/q/__init__.py -> python/p/a.py"]
