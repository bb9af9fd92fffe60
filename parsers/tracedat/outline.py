"""What a trace.dat says about itself: the descriptions of its events, its clocks, and where each CPU's pages lie.

Version 6 has its parts one after another. Version 7 has them in sections, which a chain of options points to.
"""

import re
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from ...core.errors import TraceError
from ...core.model import MAX_TIME_NS, TRUNCATED, Problem
from ..kernel.threads import MAX_CPUS
from ..source import Source
from ..tracepoints.descriptions import MAX_PART_BYTES, Descriptions, Stream, Unreadable, read_preamble
from .blocks import COMPRESSIONS, Strip, unpack

BAD_HEADER = Problem("bad_header", "A damaged part of the file's description of itself was skipped.")
GUESSED_CPUS = Problem(
    "cpus_guessed",
    "The table of CPUs is missing, so they are numbered in the order of their data, and some may be absent.",
)
GUEST_CLOCK = Problem("guest_clock", "The corrections from this guest's clock to its host's were not applied.")
TEXT_BUFFER = Problem("text_skipped", "A latency tracer's buffer was skipped; trace-cmd report prints it.")

_PAGE_SIZES = {1 << bits for bits in range(8, 21)}
_IS_PACKED = 1
_MAX_SECTIONS = 1 << 12
_MAX_STRIPS = 1 << 16
_CHOSEN_CLOCK = re.compile(r"\[(\S+)\]")
_DROPPED = re.compile(r"^dropped events: (\d{1,15})", re.MULTILINE)


class Id(IntEnum):
    """Of options and of sections."""

    OPTIONS = 0
    DATE = 1
    CPU_STATISTICS = 2
    BUFFER = 3
    CLOCK = 4
    UNAME = 5
    OFFSET = 7
    VERSION = 9
    GUEST_TIMES = 12
    TSC = 14
    HEADERS = 16
    OWN_FORMATS = 17
    FORMATS = 18
    KALLSYMS = 19
    PRINTK = 20
    NAMES = 21
    TEXT_BUFFER = 22


class _Section(NamedTuple):
    id: int
    is_packed: bool
    start: int
    stop: int


class Outline:
    def __init__(self, source: Source) -> None:
        self._source, self._stream = source, Stream(source.read, 0)
        self.compression = "none"
        self.strips: list[Strip] = []
        self.clocks: list[str] = []
        """Of the buffers that have data."""
        self.date_ns: int | None = None
        """What brings times to the wall clock."""
        self.offset_ns = self.dropped = 0
        self.cycle: tuple[int, int] | None = None
        """The multiplier and the shift that make nanoseconds of cycles."""
        self.notes: dict[str, str] = {}
        self.problems: list[tuple[Problem, int | None]] = []
        self._clock: str | None = None
        """None if no option speaks of it."""
        self._buffers: list[bytes] = []
        self._parts: dict[int, int] = {}
        try:
            self._read()
        except Unreadable:
            raise TraceError(
                f"{source.name} is a trace.dat that is cut short or damaged before its events start"
            ) from None
        if not self.strips and any(problem == TEXT_BUFFER for problem, _ in self.problems):
            raise TraceError(f"{source.name} holds a latency tracer's text; use: trace-cmd report FILE | tracedive -")

    def _read(self) -> None:
        name, stream = self._source.name, self._stream
        version, self._page_bytes = read_preamble(stream)
        if version not in ("6", "7"):
            raise TraceError(f"{name} is a trace.dat of version {version[:16]!r}; only 6 and 7 can be read")
        if self._page_bytes not in _PAGE_SIZES:
            raise Unreadable
        self.descriptions = Descriptions(stream.order)
        if version == "6":
            self.descriptions.read_all(stream)
            self._read_version_6()
            return
        self.compression, _ = stream.string(), stream.string()
        if self.compression not in COMPRESSIONS:
            raise TraceError(
                f"{name} is compressed with {self.compression[:16]!r}; use: trace-cmd convert --compression zstd"
            )
        self._read_version_7()

    def _at(self, offset: int) -> Stream:
        return Stream(self._source.read, min(offset, self._source.size), self._stream.order)

    def _read_version_6(self) -> None:
        stream = self._stream
        cpus = stream.number("I")
        if (word := stream.take(10)) == b"options  \0":
            while id := stream.number("H"):
                self._add_option(id, stream.text("I"))
            word = stream.take(10)
        if word == b"latency  \0":
            self.problems.append((TEXT_BUFFER, stream.position))
            return
        self._add_cpu_table(word, stream, cpus)
        for option in self._buffers:
            try:
                stream = self._at(Stream.of(option, stream.order).number("Q"))
                self._add_cpu_table(stream.take(10), stream, cpus)
            except Unreadable:
                self.problems.append(
                    (TRUNCATED if stream.position >= self._source.size else BAD_HEADER, stream.position)
                )

    def _add_cpu_table(self, word: bytes, stream: Stream, cpus: int) -> None:
        if word != b"flyrecord\0" or cpus > MAX_CPUS:
            raise Unreadable
        places = [stream.numbers("QQ") for _ in range(cpus)]
        clock = ""
        with suppress(Unreadable):
            clock = "" if self._clock is None else _chosen_clock(stream.text("Q"))
        self._add_strips(
            [Strip(cpu, self._page_bytes, at, at + size, False) for cpu, (at, size) in enumerate(places)], clock
        )

    def _add_strips(self, strips: list[Strip], clock: str) -> None:
        if strips := [strip for strip in strips if strip.stop > strip.start]:
            if len(self.strips) + len(strips) > _MAX_STRIPS:
                raise Unreadable
            self.strips += strips
            self.clocks.append(clock or self._clock or "local")

    def _read_version_7(self) -> None:
        offset, seen = self._stream.number("Q"), set[int]()
        with suppress(Unreadable):
            while offset and offset not in seen and len(seen) < _MAX_SECTIONS:
                seen.add(offset)
                offset = self._add_options(self._section(offset))
        is_whole = not offset and bool(self._buffers)
        sections = [] if is_whole else self._walk_sections()
        self._read_parts({section.id: section for section in sections})
        for option in self._buffers:
            try:
                self._add_buffer(Stream.of(option, self._stream.order))
            except Unreadable:
                self.problems.append((BAD_HEADER, None))
        if is_whole or any(problem == TEXT_BUFFER for problem, _ in self.problems):
            return
        self.problems.append((TRUNCATED, self._source.size))
        listed = [strip.start for strip in self.strips]
        for id, is_packed, start, stop in sections:
            if id == Id.BUFFER and not any(start <= each < stop for each in listed):
                self.problems.append((GUESSED_CPUS, start))
                self._add_strips([Strip(-1, self._page_bytes, start + -start % self._page_bytes, stop, is_packed)], "")

    def _section(self, offset: int) -> _Section:
        stream = self._at(offset)
        id, flags, _, size = stream.numbers("HHIQ")
        return _Section(id, bool(flags & _IS_PACKED), stream.position, stream.position + size)

    def _walk_sections(self) -> list[_Section]:
        """They lie back to back. A recorder that was killed leaves the size of its data at 0."""
        sections, offset = list[_Section](), self._stream.position
        with suppress(Unreadable):
            while len(sections) < _MAX_SECTIONS:
                section = self._section(offset)
                offset = min(section.stop if section.stop > section.start else self._source.size, self._source.size)
                sections.append(section._replace(stop=offset))
        return sections

    def _content(self, section: _Section) -> Stream:
        stream = self._at(section.start)
        if not section.is_packed:
            return stream
        packed, plain = stream.numbers("II")
        if plain > MAX_PART_BYTES or (data := unpack(self.compression, stream.take(packed), plain)) is None:
            raise Unreadable
        return Stream.of(data, stream.order)

    def _add_options(self, section: _Section) -> int:
        """Returns where the next are."""
        if section.id != Id.OPTIONS:
            raise Unreadable
        stream = self._content(section)
        while id := stream.number("H"):
            self._add_option(id, stream.text("I"))
        return Stream.of(stream.text("I"), stream.order).number("Q")

    def _read_parts(self, walked: dict[int, _Section]) -> None:
        def content(id: Id) -> Stream:
            if not (section := self._section(self._parts[id]) if id in self._parts else walked.get(id)):
                raise Unreadable
            return self._content(section)

        def text(id: Id, code: str) -> bytes:
            try:
                return content(id).text(code)
            except Unreadable:
                return b""

        described = self.descriptions
        described.read_headers(content(Id.HEADERS))
        described.read_formats(content(Id.OWN_FORMATS))
        described.read_systems(content(Id.FORMATS))
        described.kallsyms_text, described.printk_text = partial(text, Id.KALLSYMS, "I"), partial(text, Id.PRINTK, "I")
        described.names_text = partial(text, Id.NAMES, "Q")

    def _add_buffer(self, option: Stream) -> None:
        offset, _, clock = option.number("Q"), option.string(), option.string()
        page_bytes, count = option.numbers("II")
        if page_bytes not in _PAGE_SIZES:
            raise Unreadable
        is_packed = bool(count) and self._section(offset).is_packed
        # The size of compressed data leaves out its count of blocks.
        places = [option.numbers("IQQ") for _ in range(count)]
        strips = [Strip(cpu, page_bytes, at, at + size + 4 * is_packed, is_packed) for cpu, at, size in places if size]
        self._add_strips(strips, clock)

    def _add_option(self, id: int, data: bytes) -> None:
        stream, text = Stream.of(data, self._stream.order), data.partition(b"\0")[0].decode(errors="replace").strip()
        try:
            match id:
                case Id.DATE:
                    self.date_ns = _nanoseconds(text, 1000)
                case Id.OFFSET:
                    self.offset_ns = _nanoseconds(text, 1)
                case Id.CPU_STATISTICS:
                    self.dropped += sum(map(int, _DROPPED.findall(text)))
                case Id.BUFFER:
                    self._buffers.append(data)
                case Id.CLOCK:
                    self._clock = _chosen_clock(data)
                case Id.UNAME:
                    self.notes |= dict(zip(("host", "kernel", "architecture"), text.split()[1:], strict=False))
                case Id.VERSION:
                    self.notes["trace-cmd"] = text
                case Id.GUEST_TIMES:
                    self.problems.append((GUEST_CLOCK, None))
                case Id.TSC:
                    self.cycle = stream.number("I"), min(stream.number("I"), 32)
                case Id.TEXT_BUFFER:
                    self.problems.append((TEXT_BUFFER, None))
                case _ if Id.HEADERS <= id <= Id.NAMES:
                    self._parts[id] = stream.number("Q")
        except Unreadable:
            self.problems.append((BAD_HEADER, None))


def _chosen_clock(text: bytes) -> str:
    match = _CHOSEN_CLOCK.search(text[:1024].decode(errors="replace"))
    return match[1] if match else ""


def _nanoseconds(text: str, unit_ns: int) -> int:
    with suppress(ValueError):
        if abs(nanoseconds := int(text[:32], 0) * unit_ns) < MAX_TIME_NS:
            return nanoseconds
    raise Unreadable
