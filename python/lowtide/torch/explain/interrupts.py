"""Defers Ctrl-C to a point where it is safe.

A KeyboardInterrupt at an arbitrary line may land while a mode is half entered, or the user's tensors are half restored.
That would leave PyTorch or the module unusable for the rest of the process.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack


def hold_interrupts(stack: ExitStack) -> Callable[[], None]:
    """Until `stack` closes, Ctrl-C waits for a call of the returned function. A second Ctrl-C takes effect at once."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        return lambda: None
    pending = False

    def deliver() -> None:
        nonlocal pending
        if pending:
            pending = False
            handler(signal.SIGINT, None)

    def hold(*_: object) -> None:
        nonlocal pending
        deliver()  # the step may hang without calling any operator
        pending = True

    stack.callback(deliver)
    stack.callback(signal.signal, signal.SIGINT, handler)
    signal.signal(signal.SIGINT, hold)
    return deliver
