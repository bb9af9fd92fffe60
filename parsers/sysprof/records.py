"""Finding the records of a `.syscap` file, and gathering their fields into columns.

Sysprof calls them frames. They are aligned to 8 bytes, so a place in a batch is counted in such *words*.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from ...core.arrays import distinct, scramble
from ...core.model import TRUNCATED, Array, Problem
from ...core.numbering import integers
from ..contract import Sink
from ..source import Source
from ..text.slices import Slices

ByteOrder = Literal["little", "big"]

HEADER_BYTES = 256
MAX_RECORD_BYTES = 1 << 16
_MIN_RECORD_BYTES = 24
_PROOF_RECORDS = 8
_MAX_CPUS = 1 << 13
_NEARBY_NS = 1 << 44  # 4.9 hours
_FACTORS = scramble(np.arange(8)) | np.uint64(1)
_STEPS_AT_ONCE = 256

DAMAGED_RECORD = Problem(
    "damaged_frame",
    "A stretch from an impossible length to the next sound record was skipped; each stretch counts once.",
)
BAD_RECORD = Problem("bad_frame", "A record too short for what it says it holds was skipped.")


class Type(IntEnum):
    TIMESTAMP = 1
    SAMPLE = 2
    MAP = 3
    PROCESS = 4
    FORK = 5
    EXIT = 6
    JIT_MAP = 7
    COUNTER_DEFINITIONS = 8
    COUNTER_VALUES = 9
    MARK = 10
    METADATA = 11
    LOG = 12
    FILE_CHUNK = 13
    ALLOCATION = 14
    OVERLAY = 15
    TRACE = 16
    DBUS = 17


_FIXED_BYTES = {
    Type.SAMPLE: 32,
    Type.MAP: 56,
    Type.FORK: 28,
    Type.JIT_MAP: 28,
    Type.COUNTER_DEFINITIONS: 32,
    Type.COUNTER_VALUES: 32,
    Type.MARK: 96,
    Type.METADATA: 64,
    Type.LOG: 64,
    Type.FILE_CHUNK: 284,
    Type.ALLOCATION: 48,
    Type.DBUS: 28,
}
_ITEMS = {  # where the count is, and the size of each
    Type.SAMPLE: (24, 8),
    Type.COUNTER_DEFINITIONS: (24, 128),
    Type.COUNTER_VALUES: (24, 96),
    Type.FILE_CHUNK: (26, 1),
    Type.ALLOCATION: (44, 8),
    Type.DBUS: (26, 1),
}


def text(field: bytes) -> str:
    """What follows the NUL is stale memory, and a fixed field may be cut inside a character."""
    return field.partition(b"\0")[0].decode(errors="replace")


@dataclass(frozen=True)
class Records:
    """Some records within `data`, which starts at byte `base` of the file."""

    data: bytes
    base: int
    order: ByteOrder
    words: Array

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, rows: Array | slice) -> "Records":
        return replace(self, words=self.words[rows])

    @cached_property
    def offsets(self) -> Array:
        offsets: Array = self.words * 8 + self.base
        return offsets

    @cached_property
    def lengths(self) -> Array:
        return self.field(0, "u2")

    @cached_property
    def pids(self) -> Array:
        return self.field(4, "i4")

    @cached_property
    def times(self) -> Array:
        return self.field(8, "i8")

    @cached_property
    def types(self) -> Array:
        return self.field(16, "u1")

    def everywhere(self, offset: int, code: str) -> Array:
        """A field as it would be for a record at each word."""
        dtype = np.dtype(code).newbyteorder(self.order)
        count = (len(self.data) - offset - dtype.itemsize) // 8 + 1
        return np.ndarray(count, dtype, self.data, offset, 8) if count > 0 else np.zeros(0, dtype)

    def field(self, offset: int, code: str) -> Array:
        """An integer of each record: uint64 for `u8`, else int64."""
        values: Array = self.everywhere(offset, code)[self.words]
        return values.astype(np.uint64 if code == "u8" else np.int64, copy=False)

    def flags(self, offset: int, bits: int) -> Array:
        """The first C bit field of a byte, which big-endian compilers put at the top."""
        byte = self.field(offset, "u1")
        return byte & ((1 << bits) - 1) if self.order == "little" else byte >> (8 - bits)

    def labels(self, offset: int, *widths: int) -> tuple[list[tuple[Any, ...]], Array]:
        """The distinct rows of a pid and neighbouring text fields, 32 or 64 bytes in all; and each record's place."""
        rows = self.everywhere(offset, f"V{sum(widths)}")[self.words]
        _blank_after_nuls(rows.view(np.uint8), *widths)
        words = rows.view(np.uint64).reshape(len(self), -1)
        hashes = (words ^ words >> np.uint64(32)) @ _FACTORS[: words.shape[1]]
        firsts, places = distinct(hashes + self.pids.view(np.uint64))
        fields = rows[firsts].view([("", f"S{width}") for width in widths]).tolist()
        labels = zip(self.pids[firsts].tolist(), fields, strict=True)
        return [(pid, *map(text, texts)) for pid, texts in labels], places

    def tails(self, offset: int) -> tuple[list[str], Array]:
        """The distinct texts that run from `offset` to the end of a record, and each record's place in them."""
        last_words = self.words + (self.lengths >> 3) - 1
        nuls = np.packbits(self.everywhere(0, "V8")[last_words].view(np.uint8) == 0, bitorder="little")
        starts = self.words * 8 + offset
        stops = np.maximum(last_words * 8 + np.bitwise_count((nuls - 1) & ~nuls), starts)
        has_margin = len(self.data) - int(stops.max()) >= 64
        tails, places = Slices(self.data, has_margin=has_margin).number(starts, stops)
        return list(map(text, tails)), places

    def each(self, offset: int = 0) -> list[bytes]:
        """The bytes of each, from an offset on."""
        starts, data = self.words * 8, self.data
        return [data[a:b] for a, b in zip((starts + offset).tolist(), (starts + self.lengths).tolist(), strict=True)]

    def whole(self, type: Type, out: Sink) -> "Records":
        """Those of these records, all of one type, that are long enough for their contents."""
        room = self.lengths - _FIXED_BYTES.get(type, 0)
        if type in _ITEMS:
            count_at, item_bytes = _ITEMS[type]
            counted = np.flatnonzero(room >= 0)
            room[counted] -= self[counted].field(count_at, "u2") * item_bytes
        if room.min() >= 0:
            return self
        self[room < 0].report(BAD_RECORD, out)
        return self[room >= 0]

    def report(self, problem: Problem, out: Sink) -> None:
        if len(self):
            out.problem(problem, self.offsets[0], len(self))

    def look_sound(self) -> Array:
        """Whether each has a header that Sysprof could have written."""
        lengths, types, cpus = self.lengths, self.types, self.field(2, "i2")
        known = (types >= min(Type)) & (types <= max(Type))
        sound: Array = _is_length(lengths) & known & (cpus >= -1) & (cpus < _MAX_CPUS) & (self.pids >= -1)
        return sound


def _blank_after_nuls(rows: Array, *widths: int) -> None:
    """Zero the stale bytes in rows of text fields. A bit stands for each byte, so a row has 32 or 64."""
    nuls = np.packbits(rows == 0, bitorder="little").view(f"<u{sum(widths) // 8}")
    kept = np.zeros_like(nuls)
    for start, stop in pairwise(accumulate(widths, initial=0)):
        field = nuls >> start
        kept |= ((field - 1) & ~field & (1 << stop - start) - 1) << start
    rows *= np.unpackbits(kept.view(np.uint8), bitorder="little")


def _follow(steps: Array) -> Array:
    """The places reached from 0 by taking the step at each, up to the first whose step is 0."""
    view, place, places = steps.data, 0, [0]
    while view[place]:
        places += [place := place + view[place] for _ in range(_STEPS_AT_ONCE)]
    reached = integers(places)
    return reached[: reached.searchsorted(place) + 1]


def _is_length(lengths: Array) -> Array:
    possible: Array = (lengths >= _MIN_RECORD_BYTES) & (lengths & 7 == 0)
    return possible


@dataclass(frozen=True)
class Capture:
    source: Source
    order: ByteOrder

    def load(self, start: int, stop: int) -> Records:
        """The bytes between two offsets, with no records found yet."""
        return Records(self.source.read(start, stop), start, self.order, np.zeros(0, np.int64))

    def at(self, offsets: Array) -> Records:
        """The records at these offsets, which rise and lie close together."""
        start = int(offsets[0])
        return replace(self.load(start, int(offsets[-1]) + MAX_RECORD_BYTES), words=(offsets - start) >> 3)

    def find_start(self, start: int, stop: int) -> int | None:
        """The first offset in this range at which several sound records follow one another."""
        for base in range(start + -start % 8, stop, MAX_RECORD_BYTES):
            block = self.load(base, base + 3 * MAX_RECORD_BYTES)
            headers = (len(block.data) - _MIN_RECORD_BYTES) // 8 + 1
            is_last = base + len(block.data) == self.source.size
            lengths = block.everywhere(0, "u2")[: max(min(headers, (min(stop - base, MAX_RECORD_BYTES) + 7) // 8), 0)]
            firsts = reached = np.flatnonzero(_is_length(lengths))
            for step in range(_PROOF_RECORDS):
                inside = np.flatnonzero(reached < headers)
                records = replace(block, words=reached[inside])
                good = np.ones(len(firsts), bool)
                good[inside] = records.look_sound()
                if step == 1:  # stray bytes can look like a header, and even lead to a true one, but not at its time
                    gaps = records.times - replace(block, words=firsts[inside]).times
                    good[inside] &= (gaps > -_NEARBY_NS) & (gaps < _NEARBY_NS)
                reached = reached.copy()
                reached[inside] += records.lengths >> 3
                if is_last and step < _PROOF_RECORDS // 2:
                    good &= reached * 8 <= len(block.data)
                firsts, reached = firsts[good], reached[good]
            if len(firsts):
                return base + int(firsts[0]) * 8
        return None

    def walk(self, start: int, stop: int, out: Sink) -> tuple[Records, int | None]:
        """The records from `start` up to `stop` or the first damage, and where the next one starts, if any does."""
        records = self.load(start, stop + MAX_RECORD_BYTES + 8)
        steps = np.zeros((stop - start + MAX_RECORD_BYTES) // 8 + 2, np.uint16)
        lengths = records.everywhere(0, "u2")
        before_stop = lengths[: (stop - start + 7) // 8]
        np.right_shift(before_stop, 3, out=steps[: len(before_stop)])
        words = visited = _follow(steps)
        words = words[words < len(lengths)]
        # The first record past `stop` is checked too: if it is none, the length that led there may be the wrong one.
        broken = ~_is_length(lengths[words]) | (words * 8 + lengths[words] > self.source.size - start)
        if broken.any():
            return self._recover(replace(records, words=words[: broken.argmax()]), out)
        records, end = replace(records, words=words[: len(visited) - 1]), start + int(visited[-1]) * 8
        if end + 1 == self.source.size:
            out.problem(TRUNCATED, end)
        return records, end if end + 1 < self.source.size else None

    def _recover(self, records: Records, out: Sink) -> tuple[Records, int | None]:
        """Go on after a walk that led from `records` to something that is no record."""
        sound = np.flatnonzero(records.look_sound())
        trusted = records[: sound[-1] + 1 if len(sound) else 0]
        last = int(trusted.offsets[-1]) if len(trusted) else records.base
        resume = self.find_start(last + 8, self.source.size)
        kept = records if resume is None else trusted[trusted.offsets + trusted.lengths <= resume]
        end = int(kept.offsets[-1] + kept.lengths[-1]) if len(kept) else records.base
        out.problem(TRUNCATED if resume is None else DAMAGED_RECORD, end)
        return kept, resume
