"""A progress bar for a call that takes long, where someone is there to see it."""

import sys
import time
import warnings
from typing import Any

_QUIET_SECONDS = 2.0
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"


def _is_watched() -> bool:
    """Whether standard error is a terminal, or that of a notebook's kernel."""
    stream = sys.stderr
    return type(stream).__module__.startswith("ipykernel") or (hasattr(stream, "isatty") and stream.isatty())


def _new_bar(label: str, done: float) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # in a notebook without widgets, tqdm warns before it falls back on text
        from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # a thread would outlive the call, and make a later fork unsafe

    return Bar(desc=label, total=1.0, initial=done, leave=False, miniters=0, bar_format=_FORMAT)


class Progress:
    """Nothing is imported or shown until the call has lasted some seconds."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._due: float | None = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def show(self, done: float) -> None:
        if self._due is not None and time.monotonic() >= self._due:
            self._due = None
            self._bar = _new_bar(self._label, done) if _is_watched() else None
        elif self._bar is not None:
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
