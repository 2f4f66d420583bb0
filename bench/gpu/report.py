"""Makes rows, and shows them as a table."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence

from bench.measure import Figures
from bench.pages import error_text, mib, table

EAGER = "eager PyTorch"
_COLUMNS: dict[str, tuple[str, Callable[..., str]]] = {
    "error": ("Error", error_text),
    "planned_bytes": ("Promise, MiB", mib),
    "peak_bytes": ("Peak, MiB", mib),
    "seconds": ("Time, ms", lambda seconds: f"{1e3 * seconds:.1f}"),
    "estimated_seconds": ("Estimate, ms", lambda seconds: f"{1e3 * seconds:.1f}"),
    "memory_share": ("Memory vs eager", "{:.2f}".format),
    "time_share": ("Time vs eager", "{:.2f}".format),
    "target": ("Target", "{:.1f}".format),
    "failure": ("Failure", lambda text: " ".join(text.replace("|", "/").split())[:300]),
    "skipped": ("Skipped", str),
}


def attempt(case: str, measure: Callable[..., Figures], *arguments: object) -> Figures:
    """The case's row. Whatever goes wrong in it, the next case is still tried."""
    try:
        return {"case": case} | measure(*arguments)
    except Exception as error:
        traceback.print_exc()
        return {"case": case, "failure": f"{type(error).__name__}: {error}"}


def _beside_eager(row: Figures, rows: Sequence[Figures]) -> Figures:
    is_step = row["part"] in ("eager", "train", "wrap", "compiled") and "seconds" in row
    timed = (each for each in rows if each.get("case") == EAGER and "seconds" in each)
    if not (eager := is_step and next((each for each in timed if each["network"] == row["network"]), None)):
        return row
    held = row.get("peak_bytes") or row["planned_bytes"]
    return row | {"memory_share": held / eager["peak_bytes"], "time_share": row["seconds"] / eager["seconds"]}


def report(rows: Sequence[Figures]) -> str:
    def cells(row: Figures) -> list[str]:
        label = ", ".join(row[key] for key in ("part", "network", "case", "name") if key in row)
        return [label, *(show(row[key]) if key in row else "" for key, (_, show) in _COLUMNS.items())]

    titles = ["What", *(title for title, _ in _COLUMNS.values())]
    return table(titles, (cells(_beside_eager(row, rows)) for row in rows)) + "\n"
