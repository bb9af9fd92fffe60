"""The `metadata` file: its packets, and which language it is in."""

import struct

from ...core.errors import TraceError
from ..source import Source
from .ctf2 import parse_fragments
from .schema import Schema, SchemaError
from .tsdl import parse_tsdl

MAX_METADATA_BYTES = 64 << 20
_BYTE_ORDERS = {b"\x57\x1d\xd1\x75": "<", b"\x75\xd1\x1d\x57": ">"}
_HEADER_BYTES = 37
_CTF2_HEADER_BYTES = 44


def read_schema(source: Source) -> Schema:
    try:
        if source.size > MAX_METADATA_BYTES:
            raise SchemaError(f"it is over {MAX_METADATA_BYTES >> 20} MB")
        data = source.read(0, source.size)
        if data[:4] in _BYTE_ORDERS:
            data = _join_packets(data)
        text = data.rstrip(b"\0").decode("utf-8-sig", "replace")
        schema = parse_fragments(text) if text.lstrip(" \t\r\n").startswith("\x1e") else parse_tsdl(text)
    except SchemaError as error:
        raise TraceError(f"cannot read the CTF metadata in {source.name}: {error}") from None
    return schema


def _join_packets(data: bytes) -> bytes:
    header = struct.Struct(_BYTE_ORDERS[data[:4]] + "4s20xII3sBx")
    texts, offset = [], 0
    while offset + header.size <= len(data):
        magic, content_bits, packet_bits, schemes, major = header.unpack_from(data, offset)
        if magic != data[:4] or not _HEADER_BYTES * 8 <= content_bits <= packet_bits:
            if not data[offset:].strip(b"\0"):
                break
            raise SchemaError(f"the packet at byte {offset} is damaged")
        if any(schemes):
            raise SchemaError(f"the packet at byte {offset} is compressed, encrypted or checksummed")
        start = offset + _HEADER_BYTES
        # CTF 2's packets add three reserved bytes and the header's own size.
        if major == 2 and data[start : start + 3] == b"\0\0\0":
            start = offset + _CTF2_HEADER_BYTES
        texts.append(data[start : offset + content_bits // 8])
        offset += packet_bits // 8
    return b"".join(texts)
