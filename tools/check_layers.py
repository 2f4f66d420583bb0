#!/usr/bin/env python3
"""Checks that each folder includes only those above it, and that only src/base knows the operating system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["base", "graph", "ops", "backends", "formats", "passes", "plan", "exec", "report", "session", "train"]
STANDARD = "ctype float inttypes limits math stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string"
INTRINSICS = "immintrin arm_neon"
PORTABLE_HEADERS = {f"{name}.h" for name in f"{STANDARD} {INTRINSICS}".split()}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')
# These would take memory that the budget does not count, or end or disturb the caller's program.
FORBIDDEN = re.compile(r"\b(malloc|calloc|realloc|strdup|qsort|abort|exit|assert|printf|fprintf|puts)\(")


def core_fault(layer: str, line: str) -> str | None:
    if call := FORBIDDEN.search(line):
        return f"the library may not call {call[1]}"
    if not (include := INCLUDE.match(line)):
        return None
    bracket, header = include.groups()
    if bracket == "<":
        return None if layer == "base" or header in PORTABLE_HEADERS else f"only base may include <{header}>"
    allowed = ["lowtide.h", "page.inc", *LAYERS[: LAYERS.index(layer) + 1]]
    return None if header.split("/")[0] in allowed and ".." not in header else f"{layer} may not include {header}"


def client_fault(folder: Path, line: str) -> str | None:
    include = INCLUDE.match(line)
    if not include or include[1] == "<" or include[2] == "lowtide.h":
        return None
    header = (folder / include[2]).resolve()
    if header.is_file() and header.is_relative_to(ROOT / folder.relative_to(ROOT).parts[0]):
        return None
    return f"{folder.name} may include only lowtide.h of the library"


def faults() -> Iterator[str]:
    for top in ("src", "cli", "examples"):
        for path in sorted((ROOT / top).rglob("*.[ch]")):
            relative = path.relative_to(ROOT)
            for number, line in enumerate(path.read_text().splitlines(), 1):
                fault = core_fault(relative.parts[1], line) if top == "src" else client_fault(path.parent, line)
                if fault:
                    yield f"{relative}:{number}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
