"""The files in a tar or zip archive, one after the other. tarfile and zipfile are imported only when one is met."""

import io
import posixpath
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from ..parsers.source import Source

Member = tuple[str, Iterator[bytes]]
"""A path within the archive, and its bytes. Those must be taken before the next member is."""

_CHUNK_BYTES = 1 << 18
_MAX_HEADER_BYTES = 1 << 24
_CUT_SHORT = "is cut short or damaged; all before that was kept"
_ZIP_MEMBER = b"PK\3\4"
_ZIP_HEADER = struct.Struct("<6xHH8xI4xHH")
"""Flags, method, packed size, and the lengths of the name and the extra fields."""
_ENCRYPTED, _SIZE_FOLLOWS, _STORED, _DEFLATED = 1, 8, 0, 8


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]


def is_zip(head: bytes) -> bool:
    return head.startswith((_ZIP_MEMBER, b"PK\5\6"))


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
        damaged(_CUT_SHORT)


def zip_members(source: Source, damaged: Callable[[str], None]) -> Iterator[Member]:
    import zipfile

    def content(member: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(member) as file:
                yield from _chunks(file.read, member.file_size)
        except Exception as error:  # each codec has its own
            why = "it is encrypted" if member.flag_bits & _ENCRYPTED else error
            damaged(f"has {member.filename}, of which not all unpacks: {why}")

    try:
        archive = zipfile.ZipFile(io.BufferedReader(_Seekable(source)))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        damaged(_CUT_SHORT)
        yield from _first_zip_members(source)
        return
    with archive:
        for member in archive.infolist():
            if not member.filename.endswith("/"):
                yield _inner_path(member.filename), content(member)


def _first_zip_members(source: Source) -> Iterator[Member]:
    """zipfile needs the list at the end. Without it, each member's own header leads to the next."""
    position = 0

    def content(method: int, size: int) -> Iterator[bytes]:
        nonlocal position
        inflater, stop = zlib.decompressobj(-zlib.MAX_WBITS), position + size if method == _STORED else source.size
        with suppress(zlib.error):
            while not inflater.eof and (data := source.read(position, min(position + (1 << 12), stop))):
                plain = data if method == _STORED else inflater.decompress(data)
                position += len(data) - len(inflater.unused_data)
                yield plain

    # A checksum and two sizes may lie between a member and the next header.
    while (gap := source.read(position, position + 28).find(_ZIP_MEMBER)) >= 0:
        name_at = position + gap + _ZIP_HEADER.size
        if name_at > source.size:
            return
        flags, method, size, name_size, extra_size = _ZIP_HEADER.unpack(source.read(position + gap, name_at))
        if flags & _ENCRYPTED or not (method == _DEFLATED or (method == _STORED and not flags & _SIZE_FOLLOWS)):
            return
        position, name = name_at + name_size + extra_size, source.read(name_at, name_at + name_size)
        if position >= source.size:
            return
        if not name.endswith(b"/"):
            yield _inner_path(name.decode(errors="replace")), content(method, size)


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
