"""Sizes in bytes, read and written as the command does."""

import math
import numbers
import re

from .errors import UsageError

Budget = int | float | str | None
"""Bytes; a size such as "64M", "1.5G" or "500MB"; "min"; or None for what the system has free."""

_DEFAULT, _SMALLEST, _LARGEST = 0, -1, 2**62
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) ?(?:([kmgt])(ib|b)?|b)?", re.ASCII | re.IGNORECASE)


def _bytes_in(text: str) -> float:
    match = _SIZE.fullmatch(text)
    if not match:
        return math.nan
    number, prefix, suffix = match.groups("")
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return float(number) * (1000 if suffix.lower() == "b" else 1024) ** power


def parse_budget(budget: Budget) -> int:
    """The value for the library's `budget_bytes`."""
    if budget is None:
        return _DEFAULT
    if isinstance(budget, str):
        if budget.lower() == "min":
            return _SMALLEST
        size = _bytes_in(budget)
    else:
        size = budget if isinstance(budget, numbers.Real) and not isinstance(budget, bool) else math.nan
    if not 0 <= size <= _LARGEST:
        raise UsageError(f"a budget is bytes, a size such as '64M', '1.5G' or '500MB', or 'min'; not {budget!r}")
    # To the library 0 means the default, but a budget of nothing is to be refused.
    return max(int(size), 1)


def format_bytes(size: float) -> str:
    """Three digits and a binary unit: "1.50 GiB"."""
    if size < 0:
        return "-" + format_bytes(-size)
    if size < 1024:
        return f"{size:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):  # noqa: B007
        size /= 1024
        if size < 1024:
            break
    return f"{size:.{2 if size < 9.995 else 1 if size < 99.95 else 0}f} {unit}"
