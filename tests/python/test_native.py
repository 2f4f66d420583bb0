"""The ctypes declarations agree with the header, as a C compiler reads it, and sizes with the command."""

import ctypes
import re
import subprocess

import pytest
from runner import ROOT, Runner
from small_models import one_node
from systems import not_under_wine

from lowtide import UsageError, _native
from lowtide.sizes import format_bytes, parse_budget

HEADER = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "include/lowtide.h").read_text())
STRUCTS = dict(re.findall(r"(?s)typedef struct (\w+) \{(.*?)\} \1;", HEADER))
ENUMS = {name: re.findall(r"LT_\w+", body) for name, body in re.findall(r"(?s)typedef enum (\w+) \{(.*?)\}", HEADER)}
CALLBACKS = {name: (r, a) for r, name, a in re.findall(r"typedef ([^;(]+)\(\*(\w+)\)\(([^;]*)\);", HEADER)}
FUNCTIONS = {name: (r, a) for r, name, a in re.findall(r"(?m)^LT_API ([^;(]+?)(\w+)\(([^;]*)\);", HEADER)}


def accepted_types(spelled):
    """The ctypes types that may stand for a C type."""
    base, stars = re.findall(r"\w+", spelled.replace("const ", ""))[0], spelled.count("*")
    if base in CALLBACKS:
        return {getattr(_native, base)}
    if base in STRUCTS:
        plain = getattr(_native, base)
    else:
        plain = ctypes.c_int if base in ENUMS else getattr(ctypes, "c_" + re.sub(r"(?<=\d)_t", "", base), None)
    if stars == 0:
        return {plain}
    if stars == 2:
        return {ctypes.POINTER(ctypes.c_void_p), *([ctypes.POINTER(ctypes.c_char_p)] if base == "char" else [])}
    if base in STRUCTS:
        return {ctypes.POINTER(plain)}
    return {
        ctypes.c_void_p,
        *([ctypes.c_char_p] if base == "char" else []),
        *([ctypes.POINTER(plain)] if plain else []),
    }


def assert_signature(name, declared, result, arguments):
    spelled = [result, *([] if arguments == "void" else arguments.split(","))]
    assert len(declared) == len(spelled), name
    for ours, theirs in zip(declared, spelled, strict=True):
        assert ours in accepted_types(theirs), f"{name}: {theirs}"


def test_signatures():
    assert _native.SIGNATURES.keys() == FUNCTIONS.keys()
    for name, signature in FUNCTIONS.items():
        assert_signature(name, _native.SIGNATURES[name], *signature)
    for name, signature in CALLBACKS.items():
        callback = getattr(_native, name)
        assert_signature(name, (callback._restype_, *callback._argtypes_), *signature)


def struct_facts(name):
    struct = getattr(_native, name)
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for member, kind in struct._fields_:
        field = getattr(struct, member)
        yield f"offsetof({name}, {member}) == {field.offset} && sizeof((({name} *)0)->{member}) == {field.size}"
        yield f"_Generic((({name} *)0)->{member}, double: 1, default: 0) == {int(kind is ctypes.c_double)}"


def enum_facts(name):
    if name == "lt_dtype":
        return [f"{ENUMS[name][-1]} == {len(_native.DTYPES) - 1}"]
    ours = getattr(_native, name[3:].title().replace("_", ""))
    assert all(theirs.endswith(member.name) for theirs, member in zip(ENUMS[name], ours, strict=True))
    return [f"{theirs} == {member.value}" for theirs, member in zip(ENUMS[name], ours, strict=True)]


@not_under_wine("it has no compiler")
def test_structs_and_enumerations():
    facts = [fact for name in STRUCTS for fact in struct_facts(name)]
    facts += [fact for name in ENUMS for fact in enum_facts(name)]
    source = "#include <lowtide.h>\n" + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    command = ["cc", "-std=c11", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    compiled = subprocess.run(command, input=source, text=True, capture_output=True)
    assert compiled.returncode == 0, compiled.stderr
    assert [_native.lib.lt_dtype_name(i).decode() for i in range(len(_native.DTYPES))] == list(_native.DTYPES)


@pytest.mark.parametrize("size", ["64M", "64mib", "1.5G", "500MB", "500 mb", "90000k", ".5g", "99999999", "99999999B"])
def test_a_budget_means_what_it_does_to_the_command(tmp_path, size):
    report = Runner(tmp_path).plan(one_node("Relu", [4]), {}, "--budget", size).report
    assert parse_budget(size) == report["budget_bytes"]


@pytest.mark.parametrize(
    "size", ["", "M", "-1", "1e9", "64X", "64Mi", "64M\n", "64M\0", "\ud800", "1.2.3", "nan", -1, 2**70, True, [1]]
)
def test_what_is_no_budget(size):
    with pytest.raises(UsageError, match="a budget is"):
        parse_budget(size)


def test_budgets_that_are_no_text():
    assert [parse_budget(size) for size in (None, "MIN", 0, 4096, 1e9)] == [0, -1, 1, 4096, 10**9]


def test_format_bytes():
    sizes = (1023, 1536, 15 * 2**20, 150 * 2**30)
    assert [format_bytes(size) for size in sizes] == ["1023 B", "1.50 KiB", "15.0 MiB", "150 GiB"]
    assert format_bytes(-1536) == "-1.50 KiB"
    assert [format_bytes(size) for size in (0, 2.6, 2**63 - 1, 2**70)] == ["0 B", "3 B", "8.00 EiB", "1024 EiB"]
