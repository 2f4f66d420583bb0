"""Describes a report as data, which the library renders as text within 100 columns or as an HTML page."""

import abc
import ctypes
import html
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ._files import replacing
from ._native import Format, call, lib, lt_write_callback
from .errors import UsageError
from .sizes import format_bytes

BRIEF_ROWS = 20

Cell = str | int | float | None


@dataclass(frozen=True)
class Figure:
    label: str
    value: int | str  # bytes, or text to be shown as it is
    note: str = ""


@dataclass(frozen=True)
class Moment:
    label: str
    bytes: Sequence[int]  # one size for each of the document's `kinds`
    span: str = ""  # the name of the run of moments that this one is in, such as a forward pass


@dataclass(frozen=True)
class Timeline:
    moments: Sequence[Moment]
    peak: int  # an index of `moments`
    budget: int | None = None


@dataclass(frozen=True)
class Cause:
    title: str
    bytes: int | None
    detail: str
    fix: str


@dataclass(frozen=True)
class Column:
    label: str
    unit: Literal["text", "bytes", "count", "seconds"] = "text"


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    rank: int  # brief text shows the rows that are largest in this column
    note: str = ""


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str = ""
    figures: Sequence[Figure] = ()
    kinds: Sequence[Figure] = ()  # the kinds of memory at the peak; the order decides their colours
    timeline: Timeline | None = None
    causes: Sequence[Cause] = ()
    comparisons: Sequence[Figure] = ()
    estimates: Sequence[Figure] = ()
    layers: Table | None = None
    notes: Sequence[str] = ()
    terms: Sequence[tuple[str, str]] = ()  # each with its meaning; the brief text leaves them out


def _cell(value: Cell, unit: str = "bytes") -> str | int | None:
    """A cell as the library takes it. A number that is not from 0 to 10^18 has to go as text."""
    if value is None or isinstance(value, str):
        return value
    number = round(value * 1e9 if unit == "seconds" else value)
    return number if 0 <= number < 10**18 else format_bytes(number) if unit == "bytes" else f"{value:g}"


def _list(show: str, title: str, figures: Sequence[Figure]) -> dict[str, Any]:
    return {"show": show, "title": title, "rows": [[each.label, _cell(each.value), each.note] for each in figures]}


def _timeline(timeline: Timeline, kinds: Sequence[Figure]) -> dict[str, Any]:
    return {
        "show": "timeline",
        "title": "Memory over time",
        "kinds": [kind.label for kind in kinds],
        "peak": timeline.peak,
        "budget": timeline.budget,
        "rows": [[moment.label, moment.span, 1, *map(int, moment.bytes)] for moment in timeline.moments],
    }


def _table(table: Table) -> dict[str, Any]:
    units = [column.unit for column in table.columns]
    return {
        "show": "table",
        "title": table.title,
        "note": table.note,
        "columns": [column.label for column in table.columns],
        "units": ["nanoseconds" if unit == "seconds" else unit for unit in units],
        "rank": table.rank,
        "limit": BRIEF_ROWS,
        "rows": [[_cell(value, unit) for value, unit in zip(row, units, strict=True)] for row in table.rows],
    }


def _encode(document: Document, form: Format) -> bytes:
    terms = [[f"{term}: {meaning}"] for term, meaning in document.terms if form != Format.TEXT]
    causes = [[cause.title, _cell(cause.bytes), cause.detail, cause.fix] for cause in document.causes]
    sections = [
        _list("figures", "", document.figures),
        document.timeline and _timeline(document.timeline, document.kinds),
        _list("split", "At the peak", document.kinds),
        _list("bars", "What would change it", document.comparisons),
        {"show": "causes", "title": "Why it takes so much", "rows": causes},
        _list("figures", "Estimates, not in the peak", document.estimates),
        document.layers and _table(document.layers),
        {"show": "notes", "title": "Notes", "rows": [[note] for note in document.notes]},
        {"show": "notes", "title": "Terms", "rows": terms},
    ]
    whole = {"title": document.title, "subtitle": document.subtitle, "sections": [each for each in sections if each]}
    text = json.dumps(whole, ensure_ascii=False, separators=(",", ":"))
    # UTF-8 has no surrogates, and C's strings no zeros. An escaped backslash is matched so as to be passed over.
    return re.sub(r"(\\\\)|\\u0000|[\ud800-\udfff]", lambda found: found[1] or "\ufffd", text).encode()


def written(function: Any, source: object, form: Format) -> str:
    """Calls lt_report_write or lt_document_write, and returns all the text that it puts out."""
    pieces: list[bytes] = []

    def collect(_user: int | None, text: int, length: int) -> int:
        pieces.append(ctypes.string_at(text, length))
        return 0

    call(function, source, form, lt_write_callback(collect), None)
    return b"".join(pieces).decode()


class Report(abc.ABC):
    """The base of all reports. One prints as a table, shows as a page in a notebook, and also saves as JSON."""

    @abc.abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """All the figures, as plain data."""

    def _document(self) -> Document:
        raise NotImplementedError

    def _render(self, form: Format) -> str:
        return written(lib.lt_document_write, _encode(self._document(), form), form)

    def to_text(self, full: bool = False) -> str:
        """The report in at most 100 columns. Unless `full` is set, long tables show only their largest rows."""
        return self._render(Format.FULL_TEXT if full else Format.TEXT).rstrip("\n")

    def to_html(self) -> str:
        """The report as a page that needs no other file and no network."""
        return self._render(Format.HTML)

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .html, .json or .txt file, which appears only once it is complete."""
        target = Path(path)
        writers: dict[str, Callable[[], str]] = {
            ".html": self.to_html,
            ".json": self.to_json,
            ".txt": lambda: self.to_text(full=True) + "\n",
        }
        if (write := writers.get(target.suffix.lower())) is None:
            raise UsageError(f"{target}: a report is saved as .html, .json or .txt")
        content = write().encode()
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            file.write(content)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's, and from other reports'.
        page = html.escape(self.to_html())
        return f'<div><iframe title="lowtide" style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe></div>'
