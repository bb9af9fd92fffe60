"""Finding the records of a perf.data file. Each starts with u32 type, u16 misc and u16 size."""

import re
import struct
from enum import IntEnum
from typing import NamedTuple

from ...core.arrays import numbers_at
from ...core.model import TRUNCATED, Array, Problem
from ...core.numbering import integers
from ..source import Source

MAX_RECORD_BYTES = 1 << 16
BAD_RECORD = Problem("bad_record", "A record has an impossible size, so the rest could not be read or counted.")

_PROOF_RECORDS = 12


class Type(IntEnum):
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    FORK = 7
    SAMPLE = 9
    MMAP2 = 10
    LOST_SAMPLES = 13
    SWITCH = 14
    SWITCH_CPU_WIDE = 15
    KSYMBOL = 17
    DEFERRED_CALLCHAIN = 22
    ATTR = 64
    """From here on, types are perf's own and not the kernel's."""
    TRACING_DATA = 66
    BUILD_ID = 67
    FINISHED_ROUND = 68
    AUXTRACE = 71
    THREAD_MAP = 73
    EVENT_UPDATE = 78
    FEATURE = 80
    COMPRESSED = 81
    COMPRESSED2 = 83


SWITCH_TYPES = (Type.SWITCH, Type.SWITCH_CPU_WIDE, Type.EXIT)
"""The records that put a thread on a CPU or take it off."""
_TRAILERS: dict[int, str] = {Type.TRACING_DATA: "I", Type.AUXTRACE: "Q"}
"""These records start with a count of further bytes, which their size leaves out."""


class Records(NamedTuple):
    """Whole records. Positions count from the start of the data walked."""

    starts: Array
    types: Array
    end: int
    damage: Problem | None
    """Why no record can be read at `end`."""


def walk(data: bytes | memoryview, stop: int, order: str) -> Records:
    """The records that start before `stop`. `data` goes on for `MAX_RECORD_BYTES` more, unless the input ends."""
    types, low, high = (memoryview(data)[place:] for place in ((0, 6, 7) if order == "<" else (3, 7, 6)))
    starts: list[int] = []
    add, first_trailer = starts.append, int(min(_TRAILERS))
    position, limit = 0, min(stop, len(data) - 7)
    damage = None
    while position < limit:
        size = low[position] + 256 * high[position]
        if size < 8:
            damage = BAD_RECORD
            break
        add(position)
        if types[position] >= first_trailer and 12 <= size <= len(data) - position:
            code = _TRAILERS.get(types[position])
            if code and size >= 8 + struct.calcsize(code):
                position += struct.unpack_from(order + code, data, position + 8)[0]
        position += size
    if starts and starts[-1] + low[starts[-1]] + 256 * high[starts[-1]] > len(data):
        position, damage = starts.pop(), TRUNCATED
    elif position < min(stop, len(data)):
        damage = damage or TRUNCATED
    found = integers(starts)
    return Records(found, numbers_at(data, found, order + "u4"), position, damage)


def guess_start(source: Source, offset: int, order: str) -> int | None:
    """The first place from `offset` on where a run of likely records starts."""
    data = source.read(offset, offset + 4 * MAX_RECORD_BYTES)
    header = struct.Struct(order + "IHH")

    def is_likely(position: int) -> bool:
        for _ in range(_PROOF_RECORDS):
            if position + header.size > len(data):
                break
            type, _, size = header.unpack_from(data, position)
            if not 0 < type < 128 or size < 8 or (type < Type.ATTR and size % 8):
                return False
            position += size
        return position <= source.size - offset

    pattern = rb"(?=[\x01-\x7f]\0\0\0)" if order == "<" else rb"(?=\0\0\0[\x01-\x7f])"
    candidates = (match.start() for match in re.compile(pattern).finditer(data, 0, MAX_RECORD_BYTES))
    return next((offset + position for position in candidates if is_likely(position)), None)


def text_at(record: bytes, position: int) -> str:
    return record[position:].partition(b"\0")[0].decode(errors="replace")
