"""The files in a tar or zip archive, one after the other. tarfile and zipfile are imported only when one is met."""

import io
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from ..core.errors import TraceError
from ..parsers.source import Source

Member = tuple[str, Iterator[bytes]]
"""A path within the archive, and its bytes. Those must be taken before the next member is, or not at all."""

_CHUNK_BYTES = 1 << 18
_MAX_HEADER_BYTES = 1 << 24


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6"))


def is_archive(head: bytes) -> bool:
    return is_tar(head) or is_zip(head)


def tar_members(chunks: Iterator[bytes], damaged: Callable[[str], None]) -> Iterator[Member]:
    """All that comes before any damage, down to the last byte. Links are left out."""
    import tarfile

    stream: Any = _Forward(chunks)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if member.issparse() and (file := archive.extractfile(member)):
                    yield _inner_path(member.name), _chunks(file.read, member.size)
                elif member.isfile():
                    yield _inner_path(member.name), _chunks(stream.read, member.size)
        if stream.last_read != bytes(tarfile.BLOCKSIZE):  # tarfile takes any bad header for the end
            raise tarfile.ReadError
    except (tarfile.TarError, ValueError):
        damaged("is cut short or damaged; all before that was kept")


def zip_members(source: Source, damaged: Callable[[str], None]) -> Iterator[Member]:
    import zipfile

    def content(member: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(member) as file:
                yield from _chunks(file.read, member.file_size)
        except Exception as error:  # each codec has its own
            why = "it is encrypted" if member.flag_bits & 1 else error
            damaged(f"has {member.filename}, of which not all unpacks: {why}")

    try:
        archive = zipfile.ZipFile(io.BufferedReader(_Seekable(source)))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise TraceError(f"{source.name} is a zip archive that is cut short or damaged; try zip -FF") from error
    with archive:
        for member in archive.infolist():
            if not member.filename.endswith("/"):
                yield _inner_path(member.filename), content(member)


def _inner_path(name: str) -> str:
    """It cannot lead out of the archive. Some Windows programs write backslashes."""
    text = name.encode(errors="replace").decode().replace("\\", "/").replace("\0", "")
    return posixpath.normpath(f"/{text.lstrip('/')}")[1:] or "unnamed"


def _chunks(read: Callable[[int], bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (data := read(min(size, _CHUNK_BYTES))):
        size -= len(data)
        yield data


class _Forward:
    """A file that can only be read onwards."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held, self._position = chunks, bytearray(), 0
        self.last_read = b""

    def read(self, size: int) -> bytes:
        while len(self._held) < min(size, _MAX_HEADER_BYTES) and (data := next(self._chunks, b"")):
            self._held += data
        self.last_read = bytes(self._held[:size])
        del self._held[:size]
        self._position += len(self.last_read)
        return self.last_read

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError
        for _ in _chunks(self.read, position - self._position):
            pass

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position


class _Seekable(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._source.size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
