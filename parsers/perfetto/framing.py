"""Where packets start. A trace is packets end to end, each `0a`, a length and a body, with no header."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..protobuf.message import BYTES, VARINT, Malformed, read_field
from .schema import COMPRESSIONS, Packet

PACKET_TAG = 1 << 3 | BYTES
MAX_PACKET_BYTES = 32 << 20

_CONTROL_BYTE = re.compile(rb"[\0-\x08]")
_PAGE_BYTES = 1 << 14
_SHORT_PACKET_BYTES = 2 + 127
_PROOF_PACKETS = 4
_MAX_FIELDS = 256
_WIRE_TYPES = {
    **dict.fromkeys((Packet.TIMESTAMP, Packet.SEQUENCE, Packet.FLAGS), VARINT),
    **dict.fromkeys((Packet.BUNDLE, Packet.PROCESS_TREE, Packet.SNAPSHOT, Packet.EVENT, Packet.INTERNED), BYTES),
    **dict.fromkeys((Packet.TRACK, *COMPRESSIONS), BYTES),
}
"""Enough to tell a packet from text, from pprof, and from the lists inside a packet, whose field 1 is a number."""

Read = Callable[[int, int], bytes]


class Framing:
    """Looks at a few bytes here and there, one packet at a time."""

    def __init__(self, read: Read, size: int) -> None:
        self.read, self.size = read, size
        self._start, self._page = 0, b""

    def __getitem__(self, at: int) -> int:
        if not 0 <= at - self._start < len(self._page):
            self._start, self._page = at, self.read(at, at + _PAGE_BYTES) if at < self.size else b""
        return self._page[at - self._start]

    def is_trace(self, head: bytes) -> bool:
        """Whether it starts with a packet, is no text, and has sound packets near its start."""
        if not head.startswith(bytes([PACKET_TAG])) or not _CONTROL_BYTE.search(head):
            return False
        return self.packets_follow(0) or self.find(0, len(head)) is not None or self.cut_compression(0) is not None

    def find(self, start: int, stop: int) -> int | None:
        """The first place in a range from which sound packets follow one another."""
        for offset in range(start, min(stop, self.size), _PAGE_BYTES):
            page, at, refused = self.read(offset, min(offset + _PAGE_BYTES, stop)), -1, set()
            while (at := page.find(PACKET_TAG, at + 1)) >= 0:
                if (near := page[at : at + _SHORT_PACKET_BYTES]) in refused:  # junk often repeats
                    continue
                if not self._is_sound(offset + at):
                    refused.update([near] if len(near) == _SHORT_PACKET_BYTES and near[1] < 128 else [])
                elif self.packets_follow(offset + at):
                    return offset + at
        return None

    def packets_follow(self, at: int) -> bool:
        """Whether a few do, or as many as there are. Empty ones and unknown fields may lie between."""
        sound = 0
        with suppress(Malformed):
            for _ in range(4 * _PROOF_PACKETS):
                if sound == _PROOF_PACKETS or self.is_cut(at):
                    return sound > 0
                tag, length, end = read_field(self, at)
                if self._is_sound(at):
                    sound += 1
                elif tag == PACKET_TAG and length and not self.tags(end - length, end):
                    return False
                at = end
            return sound > 1
        return False

    def _is_sound(self, at: int) -> bool:
        """Whether a whole packet with a known field starts here."""
        with suppress(Malformed):
            tag, length, end = read_field(self, at)
            tags = self.tags(end - length, end) if tag == PACKET_TAG and end <= self.size else []
            return any(tag >> 3 in _WIRE_TYPES for tag in tags)
        return False

    def is_cut(self, at: int) -> bool:
        """Whether the input ends here, or inside a packet that starts here."""
        try:
            return at == self.size or (self[at] == PACKET_TAG and read_field(self, at)[2] > self.size)
        except (Malformed, IndexError):
            return 0 < self.size - at < 10

    def tags(self, start: int, stop: int) -> list[int]:
        """Those of a packet's body; none unless they are of the right types and end where it does."""
        tags, end = [], start
        for tag, _, end in self._fields(start, stop):  # noqa: B007
            if _WIRE_TYPES.get(tag >> 3, tag & 7) != tag & 7:
                return []
            tags.append(tag)
        return tags if end == stop else []

    def cut_compression(self, at: int) -> tuple[int, int] | None:
        """If the packet here is cut short inside compressed packets: their field's number, and their start."""
        with suppress(Malformed):
            first, length, stop = read_field(self, at)
            for tag, size, end in self._fields(stop - length, self.size) if first == PACKET_TAG else ():
                if tag & 7 == BYTES and tag >> 3 in COMPRESSIONS and stop >= end > self.size:
                    return tag >> 3, end - size
        return None

    def _fields(self, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
        with suppress(Malformed):
            for _ in range(_MAX_FIELDS):
                if at >= stop:
                    return
                yield (field := read_field(self, at))
                at = field[2]
