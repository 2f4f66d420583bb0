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


class BudgetError(Error):
    """The budget is too small. `min_bytes` is the smallest that works."""

    def __init__(self, message: str, min_bytes: int = 0) -> None:
        super().__init__(message)
        self.min_bytes = min_bytes
