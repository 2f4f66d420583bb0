"""Sizes in bytes, parsed and formatted by the library, so that they mean what they do to the command."""

import contextlib
import ctypes
import numbers

from ._native import QUANTITY_SIZE, call, lib
from .errors import UsageError

Budget = int | float | str | None
"""Bytes; a size such as "64M", "1.5G" or "500MB"; "min"; or None for what the system has free."""

_DEFAULT, _LARGEST = 0, 2**62


def parse_budget(budget: Budget) -> int:
    """The value for the library's `budget_bytes`."""
    if budget is None:
        return _DEFAULT
    if isinstance(budget, str) and "\0" not in budget:
        size = ctypes.c_int64()
        with contextlib.suppress(UsageError):  # Python's own message follows
            call(lib.lt_parse_budget, budget.encode(errors="replace"), size)
            return size.value
    elif isinstance(budget, numbers.Real) and not isinstance(budget, bool) and 0 <= budget <= _LARGEST:
        return max(int(budget), 1)  # to the library 0 means the default, but a budget of nothing has to be refused
    raise UsageError(f"a budget is bytes, a size such as '64M', '1.5G' or '500MB', or 'min'; not {budget!r}")


def format_bytes(size: float) -> str:
    """Three digits and a binary unit: "1.50 GiB"."""
    if size < 0:
        return "-" + format_bytes(-size)
    if size >= 2**63:  # beyond the library's integers
        return f"{size / 2**60:.0f} EiB"
    return lib.lt_format_bytes(round(size), ctypes.create_string_buffer(QUANTITY_SIZE)).decode()
