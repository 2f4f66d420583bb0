"""Carries exceptions, Ctrl-C among them, out of a call into the library."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from ._native import lt_progress_callback, lt_run_options
from ._progress import Progress

Handler = Callable[[int, FrameType | None], object]

# The signals for which programs commonly set handlers that raise.
_SIGNAL_NAMES = "INT", "TERM", "HUP", "QUIT", "ALRM", "USR1", "USR2", "CHLD", "BREAK"
_SIGNALS = [number for number in signal.Signals if number.name.removeprefix("SIG") in _SIGNAL_NAMES]

# The interval between checks for a signal. Each takes the GIL, which a busy thread gives up only after 5 ms.
_CHECK_SECONDS = 0.1


class Callbacks:
    """The first exception in a callback or a signal handler cancels the run, and is raised when the block ends.

        with Callbacks() as callbacks:
            call(lib.lt_session_run, session, callbacks.run_options())

    Python may run a signal handler before a callback's first line, where ctypes would drop what it raises and return
    garbage. So for the length of the block the handlers are wrapped, and raise only where it will be caught.
    """

    def __init__(self) -> None:
        self._failure: BaseException | None = None
        self._catching = False
        self._handlers: dict[int, Handler] = {}
        self._process = os.getpid()
        self._progress: Progress | None = None

    def __enter__(self) -> "Callbacks":
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._handle:
                signal.signal(number, handler)
        if self._progress:
            self._progress.close()
        failure, self._failure = self._failure, None
        if failure is not None:
            try:
                raise failure from failure.__cause__
            finally:
                del failure  # a cycle through the traceback would keep the run's arrays

    def _fail(self, failure: BaseException) -> None:
        self._catching = False
        if self._failure is None:
            self._failure = failure

    def _handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handlers[number](number, frame)
        except BaseException as failure:
            if self._catching or os.getpid() != self._process:
                self._catching = False
                raise
            self._fail(failure)

    def guard(self, function: Callable[..., object], failed: object) -> Callable[..., Any]:
        """Makes `function` the body of a C callback, without the `user` argument.

        The callback returns `failed` once it or any other has raised.
        """

        def guarded(_user: object, *arguments: object) -> object:
            result = failed
            try:
                self._catching = True
                if self._failure is None:
                    result = function(*arguments)
                self._catching = False
            except BaseException as failure:
                self._fail(failure)
                return failed
            return result

        return guarded

    def run_options(self, check: Callable[[], None] | None = None, label: str = "lowtide") -> lt_run_options:
        """Options under which a signal stops the run, as does an exception from `check`. A long run shows a bar."""
        if not self._handlers and not check:
            return lt_run_options()

        bar = self._progress = Progress(label)

        def goes_on(done: float) -> bool:
            bar.show(done)
            if check:
                check()
            return True

        progress = lt_progress_callback(self.guard(goes_on, failed=False))
        return lt_run_options(progress=progress, progress_seconds=_CHECK_SECONDS)
