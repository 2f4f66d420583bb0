"""The exceptions that lowtide raises. Each carries the library's message."""


def printable(text: str) -> str:
    """Escapes control characters. Names from a model may hold line breaks, or codes that a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Error(Exception):
    """The base class of all of lowtide's exceptions."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))


class ResourceError(Error, OSError):
    """The system failed: no memory, a full disk, a file that cannot be opened."""


class UsageError(Error, ValueError):
    """The call itself is wrong."""


class DataError(Error, ValueError):
    """A model or an input cannot be used."""


class CaptureError(DataError):
    """A PyTorch module cannot be turned into a graph that computes the same."""


_SPILL_HINT = ". With a spill directory it may be less"  # how the library ends a refusal without one


class BudgetError(Error):
    """The budget is too small.

    `min_bytes` is the smallest that works. `min_bytes_with_spill` is the smallest with a spill directory, or None if
    the device cannot spill or that could not be planned.
    """

    def __init__(self, message: str, min_bytes: int = 0) -> None:
        super().__init__(message)
        self.min_bytes = min_bytes
        self.min_bytes_with_spill: int | None = None

    def advise(self, min_bytes_with_spill: int | None, planner: str, remark: str = "") -> None:
        """Completes the library's message. `planner` is the call that shows the plan."""
        self.min_bytes_with_spill = spilling = min_bytes_with_spill
        sentences = [str(self).removesuffix(_SPILL_HINT) + remark]
        if spilling is not None and spilling < self.min_bytes:
            sentences.append(f"With a spill directory the smallest is {-(-spilling // 2**20)} MiB ({spilling} bytes)")
        elif spilling is not None:
            sentences.append("Spilling does not lower it any further")
        self.args = (". ".join([*sentences, f'With budget="min", {planner} shows where the memory goes']),)
