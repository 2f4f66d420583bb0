"""Reads one array of a NumPy .npz archive a part at a time, for the library, which takes it for a .npy file."""

import contextlib
import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from .errors import DataError, ResourceError

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the member's name and extra fields
_PIECE_BYTES = 2**16


def is_archive(path: bytes) -> bool:
    return path.lower().endswith(b".npz") and os.path.isfile(path)


class Archived:
    """The archive's only array, or else the one called `name`.

    One that is stored plainly is read where it lies. A compressed one can only be decoded forwards, so it is unpacked
    into an unnamed file in `folder` when its elements are first needed.
    """

    def __init__(self, path: bytes, name: str, folder: str | None) -> None:
        self.file_like = path  # under this name, the check for overlaps finds the file
        self._folder = folder
        self._files = contextlib.ExitStack()
        self._source: tuple[IO[bytes], int] | None = None
        with self._explained(), zipfile.ZipFile(os.fsdecode(path)) as archive:
            self._member = self._choose(archive, name)
        self.size = self._member.file_size

    def read(self, offset: int, data: memoryview) -> None:
        with self._explained():
            if offset == 0:  # only the header lies there, and a plan reads nothing else
                with zipfile.ZipFile(os.fsdecode(self.file_like)) as archive, archive.open(self._member) as member:
                    data[:] = member.read(len(data))
                return
            file, start = self._source = self._source or self._open()
            file.seek(start + offset)
            if file.readinto(data) != len(data):  # type: ignore[attr-defined]
                raise EOFError("the file is cut short")

    def close(self) -> None:
        self._source = None
        self._files.close()

    def _choose(self, archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
        members = (each for each in archive.infolist() if not each.filename.startswith("__MACOSX/"))
        arrays = {each.filename.removesuffix(".npy"): each for each in members if each.filename.endswith(".npy")}
        if len(arrays) != 1 and name not in arrays:
            raise zipfile.BadZipFile(f"no array is named like input {name!r}; it has {list(arrays) or 'none'}")
        return arrays[name] if name in arrays else arrays.popitem()[1]

    def _open(self) -> tuple[IO[bytes], int]:
        file = self._files.enter_context(open(self.file_like, "rb"))  # noqa: SIM115
        if self._member.compress_type == zipfile.ZIP_STORED:
            file.seek(self._member.header_offset)
            lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return file, file.tell() + sum(lengths)
        unpacked = self._files.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        with zipfile.ZipFile(file) as archive, archive.open(self._member) as member:
            shutil.copyfileobj(member, unpacked, _PIECE_BYTES)
        return unpacked, 0

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        subject = f"{os.fsdecode(self.file_like)}: cannot read the .npz archive"
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RuntimeError) as error:
            raise DataError(f"{subject}: {error}") from None
        except OSError as error:
            raise ResourceError(f"{subject}: {error}") from None
