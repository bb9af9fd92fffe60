"""Hopping through the packets of a stream file, by their headers alone."""

import re
from array import array
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.model import TRUNCATED, Array, Problem
from ..contract import Sink
from ..source import Source
from .decoder import Decoder, Overrun, Undecodable, Values
from .schema import Integer, Purpose, Schema, Section

Sections: TypeAlias = Callable[[int], dict[Section, Values]]
"""Gives the header and context of the packet at an offset."""

MAGIC = 0xC1FC1FC1
ABSENT = (1 << 64) - 1
BAD_PACKET = Problem("bad_packet", "A stretch that is no packet of this trace was skipped; each stretch counts once.")
BANNER = Problem("leading_text", "Lines of text before the first event, such as a boot banner, were skipped.")

_TEXT_LINES = re.compile(
    rb"[\0\x80-\xff]{0,8}(?:[\t\x1b -~]*+\r*\n)*[\t\x1b -~]{12,}+\r*\n(?:\x1b\[1;32m[ -~]{1,32}+\x1b\[m)?"
)
"""What a console writes to the serial line that it shares with the tracer: noise from the reset, lines, and the prompt
of Zephyr's shell. A short last line could be an event."""
_BLOCK_BYTES = 1 << 13
_READ_AHEAD_BYTES = 1 << 18
_HEADER_BYTES = (256, 1 << 16)
_SEARCH_BYTES = 1 << 20


class Packet(NamedTuple):
    """Tables of packets are arrays of `PACKET`, with these fields. One that the trace lacks is `ABSENT`."""

    file: int
    offset: int
    first: int = 0
    limit: int = 0
    """Where its events start and end, in bits from its start."""
    is_open: int = False
    """Whether `limit` is merely where the file ends."""
    is_sized: int = False
    stream_class: int = 0
    """Its place among the schema's."""
    stream: int = ABSENT
    begin: int = 0
    begin_bits: int = 0
    sequence: int = ABSENT
    discarded: int = 0
    cpu: int = ABSENT
    locator: int = 0
    """The locator of its first bit."""


PACKET = np.dtype([(name, "u8") for name in Packet._fields])


class Blocks:
    """Reads a file forwards, without a system call for each small packet."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._start, self._data = 0, b""

    def read(self, start: int, stop: int) -> bytes:
        if not self._start <= start <= min(stop, self.source.size) <= self._start + len(self._data):
            is_near = self._data and 0 <= start - self._start <= len(self._data) + 2 * _BLOCK_BYTES
            size = _READ_AHEAD_BYTES if is_near else _BLOCK_BYTES
            self._start, self._data = start, self.source.read(start, max(stop, start + size))
        return self._data[start - self._start : stop - self._start]


def read_header(schema: Schema, blocks: Blocks, offset: int) -> tuple[Decoder, int]:
    """A decoder that has read a packet's header and context, and the id of its stream class."""
    for size in _HEADER_BYTES:
        decoder = Decoder(blocks.read(offset, offset + size), 0, size * 8)
        try:
            uuid = decoder.section(Section.PACKET_HEADER, schema.packet_header).get("uuid")
            id = decoder.get(Purpose.STREAM_CLASS, next(iter(schema.streams)))
            is_foreign = schema.uuid and isinstance(uuid, list) and _hex(uuid) not in (schema.uuid, "")
            if decoder.get(Purpose.MAGIC, MAGIC) != MAGIC or is_foreign or id not in schema.streams:
                raise Undecodable
            decoder.section(Section.PACKET_CONTEXT, schema.streams[id].packet_context)
        except Overrun:
            continue
        return decoder, id
    raise Overrun


def packet_sections(schema: Schema, blocks: Blocks) -> Sections:
    return lru_cache(maxsize=1)(lambda offset: read_header(schema, blocks, offset)[0].sections)


def _hex(uuid: list[int]) -> str:
    try:
        return bytes(uuid).hex()
    except (TypeError, ValueError):  # not declared as plain bytes, so not comparable
        return ""


def find_packets(schema: Schema, source: Source, file: int, out: Sink) -> Array:
    blocks, table, offset = Blocks(source), array("Q"), 0
    if not schema.packet_header.members and (text := _TEXT_LINES.match(blocks.read(0, _BLOCK_BYTES))):
        out.problem(BANNER, 0)
        offset = text.end()
    while offset < source.size:
        left = (source.size - offset) * 8
        try:
            decoder, id = read_header(schema, blocks, offset)
            size = decoder.get(Purpose.PACKET_SIZE, decoder.get(Purpose.CONTENT_SIZE, left))
            content = decoder.get(Purpose.CONTENT_SIZE, size)
            if not decoder.position <= content <= size or not size:
                raise Undecodable
        except Undecodable as error:
            following = _search(schema, blocks, offset + 1)
            out.problem(TRUNCATED if isinstance(error, Overrun) and following == source.size else BAD_PACKET, offset)
            offset = following
            continue
        following = offset + (size + 7) // 8
        if size > left:  # either the file was cut, or the size is wrong
            following = _search(schema, blocks, offset + 1) if schema.uuid else source.size
            out.problem(TRUNCATED if following == source.size else BAD_PACKET, following)
            left = (following - offset) * 8
        begin, begin_bits = decoder.found.get(Purpose.TIME, (0, 0))
        cpu = decoder.sections[Section.PACKET_CONTEXT].get("cpu_id")
        is_sized = Purpose.PACKET_SIZE in decoder.found or Purpose.CONTENT_SIZE in decoder.found
        packet = Packet(
            file=file,
            offset=offset,
            first=decoder.position,
            limit=min(content, left),
            is_open=content > left or not is_sized,
            is_sized=is_sized,
            stream_class=list(schema.streams).index(id),
            stream=decoder.get(Purpose.STREAM, ABSENT),
            begin=begin,
            begin_bits=begin_bits,
            sequence=decoder.get(Purpose.SEQUENCE, ABSENT),
            discarded=decoder.get(Purpose.DISCARDED, 0),
            cpu=cpu if isinstance(cpu, int) and 0 <= cpu < 1 << 16 else ABSENT,
        )
        table.extend(packet)
        offset = following
    return np.frombuffer(table.tobytes(), PACKET)


def _search(schema: Schema, blocks: Blocks, start: int) -> int:
    """The offset of the next packet, known by its magic and UUID, or else the file's size."""
    source, first = blocks.source, next(iter(schema.packet_header.members.values()), None)
    if isinstance(first, Integer) and first.purpose is Purpose.MAGIC:
        magic = MAGIC.to_bytes(4, "big" if first.big_endian else "little")
        for base in range(start, source.size, _SEARCH_BYTES):
            data, at = source.read(base, base + _SEARCH_BYTES + len(magic) - 1), -1
            while (at := data.find(magic, at + 1)) >= 0:
                try:
                    read_header(schema, blocks, base + at)
                except Undecodable:
                    continue
                return base + at
    return source.size
