"""Keeps a session's model for opening it again: in a forked child, after unpickling, or with other options."""

import contextlib
import ctypes
import itertools
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ._native import c_path, call, lib, lt_session_options
from ._system import give_name, open_to_hold
from .errors import DataError, ResourceError, UsageError


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | Serializable


def _version(file: bytes | int) -> tuple[int, ...]:
    status = os.stat(file)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _write_unnamed(model: bytes | bytearray | memoryview | Serializable, folder: str | None) -> int:
    """Returns the descriptor of a new file that holds the model and has no name."""
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise UsageError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model)}")
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(model)
            file.flush()
            return os.dup(file.fileno())
    except OSError as error:
        raise ResourceError(f"cannot put the model in a temporary file: {error}") from error


def _close(pointer: ctypes.c_void_p, process: int, folders: list[str]) -> None:
    # A forked child has none of the worker threads, and closing would wait for them.
    if os.getpid() == process:
        lib.lt_session_close(pointer)
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)


def budgets_of(options: lt_session_options) -> tuple[int, int]:
    return options.budget_bytes, options.host_budget_bytes


class Handle:
    """Owns an `lt_session`, which is closed by `close` or when this object is collected."""

    def __init__(self, options: lt_session_options) -> None:
        self.pointer = ctypes.c_void_p()
        self.reserved_bytes: int = options.reserved_bytes
        self.budgets = budgets_of(options)
        self.folders: list[str] = []  # to be removed once the session has closed its files
        self.close = weakref.finalize(self, _close, self.pointer, os.getpid(), self.folders)
        self.close.atexit = False  # a daemon thread may still be running the session at exit

    def model_paths(self) -> list[bytes]:
        """The paths of the model's own file and of its external data."""
        files = (lib.lt_session_model_file(self.pointer, index) for index in itertools.count())
        return [lib.lt_file_path(file) for file in itertools.takewhile(bool, files)]


class ModelFile:
    """A model in a file, which is held open so that it outlives its name.

    A model that comes as bytes or as a proto goes to an unnamed file in `folder`. The library could read it from
    memory, but then the session would hold all its weights, whatever the budget.
    """

    def __init__(self, model: Model, folder: str | None) -> None:
        self.path: str | None = None
        self._descriptor: int | None = None
        self._versions: list[tuple[int, ...]] | None = None  # of the model's files, when they were first opened
        if isinstance(model, str | os.PathLike):
            self.path = str(Path(os.fsdecode(model)).absolute())
        else:
            self._hold(_write_unnamed(model, folder))

    def _hold(self, descriptor: int) -> int:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor).atexit = False
        return descriptor

    def _current_path(self) -> str | None:
        """The model's path if that still names the file that was opened, and otherwise None."""
        if self.path is None or self._descriptor is None:
            return self.path
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(self.path), os.fstat(self._descriptor)):
                return self.path
        return None

    @contextlib.contextmanager
    def _named(self, handle: Handle) -> Iterator[str]:
        if (path := self._current_path()) is not None:
            yield path
            return
        assert self._descriptor is not None
        # The name lies alone in a folder, so that no other file can be mistaken for the model's external data.
        with tempfile.TemporaryDirectory(prefix="lowtide-", ignore_cleanup_errors=True) as folder:
            path = os.path.join(folder, "model.onnx")
            try:
                give_name(self._descriptor, path)
            except OSError as error:
                raise ResourceError(f"cannot put the model in a temporary file: {error}") from error
            yield path
        if os.path.exists(folder):  # on Windows, some file systems keep a removed file's name while it is open
            handle.folders.append(folder)

    def open(self, options: lt_session_options) -> Handle:
        handle = Handle(options)
        with self._named(handle) as path:
            call(lib.lt_session_open, c_path(path), options, handle.pointer)
            held = self._hold(open_to_hold(path)) if self._descriptor is None else self._descriptor
            versions = [_version(held), *map(_version, handle.model_paths()[1:])]
        self._versions = self._versions or versions
        if versions != self._versions:
            handle.close()
            raise DataError(f"{self.path}: the model or its external data has changed since the session was opened")
        return handle

    def portable(self) -> str | bytes:
        """The model's path or else its bytes, for another process to open."""
        if path := self._current_path():
            return path
        assert self._descriptor is not None
        with mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as contents:
            return contents[:]
