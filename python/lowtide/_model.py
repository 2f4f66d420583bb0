"""A model that can be opened again: in a forked child, after unpickling, or with other options."""

import contextlib
import ctypes
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ._native import c_path, call, lib, lt_session_options
from .errors import DataError, ResourceError, UsageError


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | Serializable


def _version(path: bytes) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class ModelFile:
    """Holds the file open, so that it outlives its name. Bytes go to an unnamed file, where the weights stay."""

    def __init__(self, model: Model, folder: str | None) -> None:
        self.path: str | None = None
        self._descriptor: int | None = None
        self._versions: list[tuple[int, ...]] | None = None  # of its files, when it was first opened
        if isinstance(model, str | os.PathLike):
            self.path = str(Path(os.fsdecode(model)).absolute())
            return
        if hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        if not isinstance(model, bytes | bytearray | memoryview):
            raise UsageError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model)}")
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(model)
                file.flush()
                self._hold(os.dup(file.fileno()))
        except OSError as error:
            raise ResourceError(f"cannot put the model in a temporary file: {error}") from error

    def _hold(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False

    def _current_path(self) -> str | None:
        """The path, while it still names the same file."""
        if self.path is None or self._descriptor is None:
            return self.path
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(self.path), os.fstat(self._descriptor)):
                return self.path
        return None

    @contextlib.contextmanager
    def _named(self) -> Iterator[str]:
        if (path := self._current_path()) is not None:
            yield path
            return
        # Alone in a folder, so that nothing can be mistaken for its external data.
        with tempfile.TemporaryDirectory(prefix="lowtide-") as folder:
            link = os.path.join(folder, "model.onnx")
            os.symlink(f"/proc/self/fd/{self._descriptor}", link)
            yield link

    def open(self, options: lt_session_options) -> "Handle":
        handle = Handle(options.reserved_bytes)
        with self._named() as path:
            call(lib.lt_session_open, c_path(path), options, handle.pointer)
            if self._descriptor is None:
                self._hold(os.open(path, os.O_RDONLY))
            versions = [_version(file) for file in handle.model_paths()]
        self._versions = self._versions or versions
        if versions != self._versions:
            handle.close()
            raise DataError(f"{self.path}: the model or its external data has changed since the session was opened")
        return handle

    def portable(self) -> str | bytes:
        """What another process can open."""
        return self._current_path() or Path(f"/proc/self/fd/{self._descriptor}").read_bytes()


def _close(pointer: ctypes.c_void_p, process: int) -> None:
    # In a forked child the workers are gone, and closing would wait for them.
    if os.getpid() == process:
        lib.lt_session_close(pointer)


class Handle:
    """An `lt_session`, closed by `close` or with this object."""

    def __init__(self, reserved_bytes: int) -> None:
        self.pointer = ctypes.c_void_p()
        self.reserved_bytes = reserved_bytes
        self.close = weakref.finalize(self, _close, self.pointer, os.getpid())
        self.close.atexit = False  # a daemon thread may still be running it

    def model_paths(self) -> list[bytes]:
        """Of the model's own file and its external data."""
        files = (lib.lt_session_model_file(self.pointer, index) for index in itertools.count())
        return [lib.lt_file_path(file) for file in itertools.takewhile(bool, files)]
