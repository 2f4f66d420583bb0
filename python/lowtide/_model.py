"""Keeps a session's model for opening it again: in a forked child, after unpickling, or with other options."""

import contextlib
import ctypes
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ._native import c_path, call, lib, lt_model_source, lt_session_options
from .errors import DataError, UsageError


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | Serializable


def _version(path: bytes) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _close(pointer: ctypes.c_void_p, process: int) -> None:
    # A forked child has none of the worker threads, and closing would wait for them.
    if os.getpid() == process:
        lib.lt_session_close(pointer)


class Handle:
    """Owns an `lt_session`, which is closed by `close` or when this object is collected."""

    def __init__(self, reserved_bytes: int, model_data: bytes | None = None) -> None:
        self._model_data = model_data  # the session reads from it until it is closed
        self.pointer = ctypes.c_void_p()
        self.reserved_bytes = reserved_bytes
        self.close = weakref.finalize(self, _close, self.pointer, os.getpid())
        self.close.atexit = False  # a daemon thread may still be running the session at exit


class ModelBytes:
    """A model in memory. Its weights are read from these bytes as they would be from a file."""

    path = None

    def __init__(self, data: bytes) -> None:
        self._data = data

    def open(self, options: lt_session_options) -> Handle:
        handle = Handle(options.reserved_bytes, self._data)
        call(lib.lt_session_open_from, lt_model_source.of(self._data, name=b"model.onnx"), options, handle.pointer)
        return handle

    def files(self, handle: Handle) -> list[bytes]:
        return []

    def portable(self) -> bytes:
        return self._data


class ModelFile:
    """A model in a file, which is held open so that it outlives its name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = str(Path(os.fsdecode(path)).absolute())
        self._descriptor: int | None = None
        self._versions: list[tuple[int, ...]] | None = None  # of the model's files, when they were first opened

    def _current_path(self) -> str | None:
        """The model's path if that still names the file that was opened, and otherwise None."""
        if self._descriptor is None:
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
        # The link lies alone in a folder, so that no other file can be mistaken for the model's external data.
        with tempfile.TemporaryDirectory(prefix="lowtide-") as folder:
            link = os.path.join(folder, "model.onnx")
            os.symlink(f"/proc/self/fd/{self._descriptor}", link)
            yield link

    def open(self, options: lt_session_options) -> Handle:
        handle = Handle(options.reserved_bytes)
        with self._named() as path:
            call(lib.lt_session_open, c_path(path), options, handle.pointer)
            if self._descriptor is None:
                self._descriptor = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._descriptor).atexit = False
            versions = [_version(file) for file in self.files(handle)]
        self._versions = self._versions or versions
        if versions != self._versions:
            handle.close()
            raise DataError(f"{self.path}: the model or its external data has changed since the session was opened")
        return handle

    def files(self, handle: Handle) -> list[bytes]:
        """The paths of the model's own file and of its external data."""
        files = (lib.lt_session_model_file(handle.pointer, index) for index in itertools.count())
        return [lib.lt_file_path(file) for file in itertools.takewhile(bool, files)]

    def portable(self) -> str | bytes:
        """The model's path or else its bytes, for another process to open."""
        return self._current_path() or Path(f"/proc/self/fd/{self._descriptor}").read_bytes()


def keep_model(model: Model) -> ModelFile | ModelBytes:
    if isinstance(model, str | os.PathLike):
        return ModelFile(model)
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise UsageError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model)}")
    return ModelBytes(bytes(model))  # copies only a buffer that the caller could still change
