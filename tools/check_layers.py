#!/usr/bin/env python3
"""Checks the architecture: each folder depends only on lower layers, nothing depends on itself in a circle, and only
src/base knows the operating system. Prints one line for each fault."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Lowest first. "backends/*" stands for each folder of backends but cpu, and "backends" for the files beside them.
LAYERS = [
    *("base", "graph", "ops", "backends/cpu", "passes", "formats", "plan", "exec"),
    *("backends/*", "backends", "report", "session", "train"),
]
# Folders whose files are compiled for one system or instruction set, and implement a header outside the folder.
VARIANTS = {"posix", "linux", "darwin", "windows", "simd"}
STANDARD = "ctype float inttypes limits math stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib string"
INTRINSICS = "immintrin arm_neon"
PORTABLE_HEADERS = {f"{name}.h" for name in f"{STANDARD} {INTRINSICS}".split()}
INCLUDE = re.compile(r'^[ \t]*#\s*include\s*([<"])(.+?)[>"]', re.MULTILINE)
# These would take memory that the budget does not count, or end or disturb the caller's program.
FORBIDDEN = re.compile(r"\b(malloc|calloc|realloc|strdup|qsort|abort|exit|assert|printf|fprintf|puts)\(")

# The patterns below rely on clang-format: only what is at file scope starts in the first column.
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
ATTRIBUTE = re.compile(r"__attribute__\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\) ?")
DEFINITION = re.compile(
    r"^(?P<static>static |\w*INLINE )?(?!typedef)\w[^;(){}=#]*?"
    r"(?:\b(?P<function>\w+)\([^;{}]*\) \{|(?:LT_THIS_ISA\()?\b(?P<object>\w+)\)?(?:\[\w*\])* =)",
    re.MULTILINE,
)
DECLARATION = re.compile(r"^(?!static|typedef)\w[^;{}#]*;", re.MULTILINE)
REFERENCE = re.compile(r"(?<![.\w])(?<!->)(lt_\w+|\w+(?=\())")

Graph = dict[str, set[str]]


# ---- Layers ----


def folder_of(path: str) -> str:
    """Returns the layer's folder for a path within src, such as "plan" or "backends/cpu"."""
    parts = path.split("/")[:-1]
    return "/".join(parts[: 2 if parts[:1] == ["backends"] else 1])


def rank(folder: str) -> int | None:
    layer = "backends/*" if folder.startswith("backends/") and folder not in LAYERS else folder
    return LAYERS.index(layer) if layer in LAYERS else None


def may_include(folder: str, header: str) -> bool:
    if header in ("lowtide.h", "page.inc", "cuda_sources.inc"):
        return True
    other = folder_of(header)
    own_rank, other_rank = rank(folder), rank(other)
    if ".." in header or own_rank is None or other_rank is None:
        return False
    if other == "backends/cpu" and not folder.startswith("backends"):
        return folder in ("passes", "formats") and header == "backends/cpu/evaluate.h"
    return other == folder or other_rank < own_rank


def library_fault(folder: str, line: str) -> str | None:
    if call := FORBIDDEN.search(line):
        return f"the library may not call {call[1]}"
    if not (include := INCLUDE.match(line)):
        return None
    bracket, header = include.groups()
    if bracket == "<":
        return None if folder == "base" or header in PORTABLE_HEADERS else f"only base may include <{header}>"
    return None if may_include(folder, header) else f"{folder} may not include {header}"


def client_fault(top: Path, folder: Path, line: str) -> str | None:
    include = INCLUDE.match(line)
    if not include or include[1] == "<" or include[2] == "lowtide.h":
        return None
    header = (folder / include[2]).resolve()
    if header.is_file() and header.is_relative_to(top):
        return None
    return f"{folder.name} may include only lowtide.h of the library"


def line_faults(root: Path) -> Iterator[str]:
    for top in (root / "src", root / "cli", root / "examples", root / "java"):
        for path in sorted(top.rglob("*.[ch]")):
            folder = folder_of(path.relative_to(top).as_posix())
            for number, line in enumerate(path.read_text().splitlines(), 1):
                fault = library_fault(folder, line) if top.name == "src" else client_fault(top, path.parent, line)
                if fault:
                    yield f"{path.relative_to(root).as_posix()}:{number}: {fault}"


# ---- Dependencies among C files ----


@dataclass
class Source:
    includes: set[str]  # the files of the project that it includes
    declares: set[str]
    defines: set[str]  # the functions and objects that it gives external linkage
    uses: set[str]  # the names that it refers to and does not define


def read_source(root: Path, top: Path, path: Path) -> Source:
    text = path.read_text()
    headers = [(base / name).resolve() for _, name in INCLUDE.findall(text) for base in (top, path.parent)]
    code = ATTRIBUTE.sub("", COMMENT_OR_LITERAL.sub("", text))
    is_static = {match["function"] or match["object"]: bool(match["static"]) for match in DEFINITION.finditer(code)}
    return Source(
        includes={h.relative_to(root).as_posix() for h in headers if h.is_file() and h.is_relative_to(top)},
        declares=set(REFERENCE.findall("".join(DECLARATION.findall(code)))),
        defines={name for name, static in is_static.items() if not static},
        uses=set(REFERENCE.findall(DECLARATION.sub("", code))) - is_static.keys(),
    )


def header_of(file: str, sources: dict[str, Source]) -> str:
    """Returns the header with the file's name, else the one that declares most of its definitions, else the file."""
    if (namesake := file[:-1] + "h") in sources:
        return namesake
    declared = {name: len(s.declares & sources[file].defines) for name, s in sources.items() if name.endswith(".h")}
    return max((name for name in declared if declared[name]), key=declared.__getitem__, default=file)


def absorb_private_headers(file: str, sources: dict[str, Source]) -> None:
    """Counts the headers that only a folder of variants shares, such as simd/tile.h, as part of the file's text."""
    headers, private = list(sources[file].includes), set()
    for header in headers:
        if header not in private and Path(header).parent == Path(file).parent and header[:-1] + "c" not in sources:
            private.add(header)
            headers += sources[header].includes
    sources[file].includes = set(headers) - private


def merged(graph: Graph, unit_of: Callable[[str], str]) -> Graph:
    """Turns a graph of files into one of units. Operators are exempt, since their gradients refer to each other."""
    units: Graph = defaultdict(set)
    for file, needs in graph.items():
        needs = {other for other in needs if not (file.startswith("src/ops/") and other.startswith("src/ops/"))}
        units[unit_of(file)] |= {unit_of(other) for other in needs} - {unit_of(file)}
    return units


def c_graphs(root: Path, top: Path) -> tuple[Graph, Graph]:
    """Returns two graphs of units. In the first, edges are includes and each .c file is one unit with its header.

    That would hide a circle among files that share a header, or that call each other through lowtide.h. So the second
    keeps such files apart, and adds an edge from each use of a name to the file that defines it."""
    sources = {p.relative_to(root).as_posix(): read_source(root, top, p) for p in sorted(top.rglob("*.[ch]"))}
    header = {file: header_of(file, sources) for file in sources}
    definers = defaultdict(set)
    for file, source in sources.items():
        if file.endswith(".c") and Path(file).parent.name in VARIANTS:
            absorb_private_headers(file, sources)
        for name in source.defines:
            definers[name].add(file)

    def own_header(file: str) -> str:
        return header[file] if header[file][:-1] == file[:-1] or Path(file).parent.name in VARIANTS else file

    includes = {file: source.includes for file, source in sources.items()}
    uses = {file: source.includes.union(*(definers[name] for name in source.uses)) for file, source in sources.items()}
    return merged(includes, header.__getitem__), merged(uses, own_header)


# ---- Dependencies among Python modules ----


def imported_names(path: Path, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yields the absolute name of all that a module imports, also inside functions and for type checking."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, alias.name) for alias in node.names)


def python_graph(root: Path) -> Graph:
    top = root / "python"
    files = {}
    for path in sorted(top.rglob("*.py")):
        name = path.parent if path.stem == "__init__" else path.with_suffix("")
        files[name.relative_to(top).parts] = path.relative_to(root).as_posix()
    graph: Graph = {file: set() for file in files.values()}
    for file, needs in graph.items():
        package = Path(file).parts[1:-1]
        for parts in imported_names(root / file, package):
            modules = [parts[:n] for n in range(1, len(parts) + 1) if parts[:n] in files]
            # Importing a module first runs the packages around it, but the importer's own are already running.
            needs.update(files[m] for m in modules if m == modules[-1] or m != package[: len(m)])
        needs.discard(file)
    return graph


# ---- Circles ----


def shortest_paths(graph: Graph, start: str) -> dict[str, list[str]]:
    """Returns a shortest path of at least one edge to each node that `start` reaches, which may include itself."""
    paths: dict[str, list[str]] = {}
    queue = [[start]]
    for path in queue:
        for node in sorted(graph.get(path[-1], set()) - paths.keys()):
            paths[node] = [*path, node]
            queue.append(paths[node])
    return paths


def circles(graph: Graph) -> Iterator[str]:
    """Describes each strongly connected component by its shortest circle and its other members."""
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            start = error.args[1][0]
        paths = {node: shortest_paths(graph, node) for node in shortest_paths(graph, start)}
        component = sorted(node for node in paths if start in paths[node])
        circle = min((paths[node][node] for node in component), key=len)
        others = [node for node in component if node not in circle]
        yield f"circle: {' -> '.join(circle)}" + (f" (tangled with {', '.join(others)})" if others else "")
        graph = {node: needs for node, needs in graph.items() if node not in component}


def faults(root: Path) -> list[str]:
    graphs = [*c_graphs(root, root / "src"), *c_graphs(root, root / "cli"), python_graph(root)]
    return [*line_faults(root), *sorted({circle for graph in graphs for circle in circles(graph)})]


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parent.parent)) or 0)
