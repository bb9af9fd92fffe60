"""Unpacking gzip, zstd, xz, bzip2 and `atrace -z` as the bytes come, so that a slow stream shows all it has sent."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from ..core.errors import TraceError
from ..parsers.source import zstd

MAGIC_BYTES = 40
"""So much of a file is always enough to tell."""
MAX_EXPANSION = 2000
"""Past `FREE_EXPANSION_BYTES`, a file may unpack to this many times its size. Real traces stay under 100."""
FREE_EXPANSION_BYTES = 1 << 28
MAX_LAYERS = 3
"""One inside the other, as when a server compresses a download again."""

_CHUNK_BYTES = 1 << 16
_TRAILER_BYTES = 8
_Codec = tuple[Callable[[], Any], Any]
"""What makes a decompressor for one member of a stream, and what that raises."""
_GZIP, _XZ, _BZIP2 = b"\x1f\x8b", b"\xfd7zXZ\0", b"BZh"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
_ATRACE = tuple(progress + b"TRACE:\nx" for progress in (b"", b"capturing trace... done\n", b"capturing trace..."))
"""What atrace prints, and the first byte of a zlib stream."""


def is_compressed(head: bytes) -> bool:
    return head.startswith((_GZIP, _XZ, _BZIP2, *_ZSTD)) or bool(_atrace_preamble(head))


def is_too_short(head: bytes) -> bool:
    """Whether it takes more of a stream to tell if it is compressed."""
    return len(head) < len(_XZ) or any(start.startswith(head) for start in _ATRACE)


def _atrace_preamble(head: bytes) -> int:
    """The length of the text before its zlib stream, or 0."""
    end = next((len(start) for start in _ATRACE if head.startswith(start)), 0)
    return end - 1 if end and head[end : end + 1] in (b"\x01", b"\x5e", b"\x9c", b"\xda") else 0


def too_expansive(name: str) -> TraceError:
    return TraceError(f"{name} unpacks to over {MAX_EXPANSION} times its size; unpack it first")


def _codec(head: bytes) -> _Codec | None:
    if head.startswith(_GZIP) or _atrace_preamble(head):
        from isal import igzip_lib

        flag = igzip_lib.DECOMP_GZIP if head.startswith(_GZIP) else igzip_lib.DECOMP_ZLIB
        return lambda: igzip_lib.IgzipDecompressor(flag=flag), igzip_lib.IsalError
    if head.startswith(_XZ):
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    if head.startswith(_BZIP2):
        import bz2

        return bz2.BZ2Decompressor, OSError
    return (zstd().ZstdDecompressor, zstd().ZstdError) if head.startswith(_ZSTD) else None


class Unpacker:
    """The plain bytes of a stream, up to any damage. One that is not compressed, or not `wanted` so, passes through."""

    def __init__(self, name: str, wanted: bool = True, limited: bool = True, layers: int = MAX_LAYERS) -> None:
        self._name, self._limited = name, limited
        self._layers = [_Layer(name) for _ in range(layers if wanted else 0)]
        self._packed = self._size = 0

    @property
    def damaged_at(self) -> int | None:
        return self._size if any(layer.is_damaged for layer in self._layers) else None

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._packed += len(data)
        return self._through(0, iter([data] if data else []))

    def finish(self) -> Iterator[bytes]:
        for depth, layer in enumerate(self._layers, 1):
            yield from self._through(depth, layer.finish())

    def _through(self, depth: int, parts: Iterator[bytes]) -> Iterator[bytes]:
        """What the layers from this one on make of some bytes."""
        for part in parts:
            if depth == len(self._layers):
                self._size += len(part)
                yield part
                continue
            layer = self._layers[depth]
            for plain in layer.feed(part):
                if self._limited and layer.size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * self._packed):
                    raise too_expansive(self._name)
                yield from self._through(depth + 1, iter([plain]))


class _Layer:
    def __init__(self, name: str) -> None:
        self._name = name
        self._head: bytes | None = b""
        self._codec: _Codec | None = None
        self._member: Any = None
        self.size, self.is_damaged = 0, False

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._head is not None:
            self._head += data
            if is_too_short(self._head):
                return
            data, self._head = self._head, None
            self._codec, data = _codec(data), data[_atrace_preamble(data) :]
        if self._codec:
            # A call that fails gives nothing. So a checksum goes in apart, and so do the zeros of a power cut.
            end = len(data.rstrip(b"\0"))
            for start, stop in pairwise((0, max(end - _TRAILER_BYTES, 0), end, len(data))):
                yield from self._unpack(data[start:stop], *self._codec)
        elif data:
            yield data

    def finish(self) -> Iterator[bytes]:
        if self._head:
            yield self._head
        if self._member and not self.is_damaged:
            self._damaged("it is cut short")

    def _unpack(self, data: bytes, start_member: Callable[[], Any], failure: type[Exception]) -> Iterator[bytes]:
        while not self.is_damaged:
            if not self._member:
                # Tapes and xz pad members with zeros, and shells with a line end.
                if not (data := data.lstrip(b"\0\r\n")):
                    return
                self._member = start_member()
            try:
                plain = self._member.decompress(data, _CHUNK_BYTES)
            except failure as error:
                self._damaged(str(error))
                return
            self.size += len(plain)
            if plain:
                yield plain
            if self._member.eof:
                data, self._member = self._member.unused_data, None
            elif plain:
                data = b""
            else:
                return

    def _damaged(self, reason: str) -> None:
        if not self.size:
            raise TraceError(f"{self._name} cannot be decompressed: {reason}")
        self.is_damaged = True
