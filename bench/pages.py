"""Keeps results in JSON files, and writes tables between a page's markers."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .cases import MIB


def load_results(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def save_results(path: Path, results: Mapping[str, Any]) -> None:
    """Five digits are more than any measurement here has."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    replace_text(path, json.dumps(rounded, indent=1, sort_keys=True) + "\n")


def add_result(path: Path, name: str, row: Mapping[str, Any]) -> dict[str, Any]:
    """Reads the file anew, since another sweep may be running other models. Returns all results."""
    results = load_results(path) | {name: row}
    save_results(path, results)
    return results


def sweep_parser(module: str, description: str | None, models: Collection[str]) -> argparse.ArgumentParser:
    def known(name: str) -> str:
        if name not in models:
            raise argparse.ArgumentTypeError(f"{name} is none of {', '.join(models)}")
        return name

    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("names", nargs="*", metavar="MODEL", type=known, help="as on the page; all by default")
    parser.add_argument("--again", action="store_true", help="also run the models that have passed")
    parser.add_argument("--page-only", action="store_true", help="only write the page, from the results so far")
    return parser


def replace_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(text)
    draft.replace(path)


def fill(page: Path, parts: Mapping[str, str]) -> None:
    """Puts each part between its <!-- NAME --> and <!-- /NAME -->."""
    text = page.read_text()
    for name, part in parts.items():
        found = re.search(f"<!-- {name} -->\n(.*)<!-- /{name} -->", text, re.DOTALL)
        if not found:
            raise SystemExit(f"{page} lacks the markers of {name}")
        text = f"{text[: found.start(1)]}\n{part}\n\n{text[found.end(1) :]}"
    replace_text(page, text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The first column is aligned left and the others right. Short rows are padded."""
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join([*line, *[""] * (len(header) - len(line))]) + " |" for line in lines)


def mib(size: float) -> str:
    return f"{size / MIB:.1f}" if size < 100 * MIB else f"{size / MIB:.0f}"


def error_text(error: float) -> str:
    return f"{error:.0e}".replace("e-0", "e-")
