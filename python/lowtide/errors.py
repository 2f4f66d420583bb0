"""The exceptions that lowtide raises. Each carries the library's message."""


class Error(Exception):
    """The base of them all."""


class ResourceError(Error, OSError):
    """The system failed: no memory, a full disk, a file that cannot be opened."""


class UsageError(Error, ValueError):
    """The call itself is wrong."""


class DataError(Error, ValueError):
    """A model or an input cannot be used."""


class BudgetError(Error):
    """The budget is too small. `min_bytes` is the smallest that works."""

    def __init__(self, message: str, min_bytes: int = 0) -> None:
        super().__init__(message)
        self.min_bytes = min_bytes
