"""Counts how often TorchDynamo compiles a wrapped module's functions again, and acts on it."""

import re
import warnings
from collections import Counter
from types import CodeType

from lowtide.errors import CaptureError, printable
from lowtide.torch.capture.locations import Location

# After a function has been compiled in so many calls, the sizes and numbers that change become symbols. That is slower
# to trace, but needs no further compilation.
STATIC_CALLS = 3
# A function that has to be compiled in so many calls in a row gets a warning, and then an error.
WARNING_STREAK, LIMIT = 8, 64


def _readable(guard: str) -> str:
    """Dynamo's text without the number of its cache entry, and without its comment on where the guard arose."""
    return re.sub(r"^[\d/]+: |\s+# .*", "", guard.strip().partition("\n")[0])


class Recompiles:
    """Code objects go by their ids, since equal ones may be distinct."""

    def __init__(self, owner: str) -> None:
        self.failure: str | None = None  # why Dynamo has last given up a function in this call
        self._owner = owner
        self._calls: Counter[int] = Counter()  # for each function, the calls that have compiled it
        self._captures: Counter[Location] = Counter()
        self._streaks: dict[int, int] = {}
        self._guards: dict[int, str] = {}
        self._compiled: set[int] = set()  # in this call

    def count_of(self, code: CodeType) -> int:
        return self._calls[id(code)]

    def start(self, code: CodeType) -> bool:
        """Notes that the function is about to be compiled, and returns whether to make symbols of what changes."""
        key = id(code)
        if key not in self._compiled:
            self._check_streak(self._streaks.get(key, 0), self._guards.pop(key, None))
            self._compiled.add(key)
        return self._calls[key] >= STATIC_CALLS

    def _check_streak(self, streak: int, guard: str | None) -> None:
        if guard is None or (streak != WARNING_STREAK and streak < LIMIT):
            return
        message = printable(
            f"lowtide has captured {self._owner} anew in each of the last {streak} calls, because this keeps "
            f"changing: {_readable(guard)}; make it a buffer, or pass it as a tensor"
        )
        if streak >= LIMIT:
            raise CaptureError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=1)

    def note_failed_guard(self, code: CodeType, guard: str) -> None:
        """Dynamo tries its most recent entry first, whose guard is the one that tells what has just changed."""
        self._guards.setdefault(id(code), guard)

    def note_capture_for_a_number(self, place: Location) -> None:
        """Dynamo makes a symbol of a number that changes, but a capture needs the value of an operator's option."""
        self._captures[place] += 1
        if self._captures[place] == WARNING_STREAK:
            message = (
                f"lowtide has captured {self._owner} {WARNING_STREAK} more times, which is slow, because a number "
                f"keeps changing {place}; pass it as a tensor"
            )
            warnings.warn(printable(message), RuntimeWarning, stacklevel=1)

    def warn_of_failure(self) -> None:
        """For a call that has succeeded. In any other, Dynamo has probably met the code's own mistake."""
        if self.failure:
            message = f"{self.failure}; PyTorch runs that function, outside the budget of {self._owner}"
            warnings.warn(printable(message), RuntimeWarning, stacklevel=1)

    def finish_call(self) -> None:
        self._streaks = {key: self._streaks.get(key, 0) + 1 for key in self._compiled}
        self._calls.update(self._compiled)
        self._compiled, self.failure = set(), None
