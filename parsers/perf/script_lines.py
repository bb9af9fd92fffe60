"""The lines of `perf script`. `-F` can drop any field.

    COMM [PID/]TID [CPU] TIME: PERIOD EVENT: ADDRESS SYMBOL+0xOFFSET (MODULE)
    └────── head ──────┘ stamp └──────────────────── tail ───────────────────┘

With call chains, the frames follow instead, one to a line. Heads, tails and frames repeat, so stamps are found for a
whole chunk at once and the rest is parsed once for each distinct text or shape.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.model import Array, FrameKind, Mapping
from ...core.sampled_events import is_tracepoint
from ..common.address_maps import KERNEL, mapping_of

NO_EVENT = "samples"

_CACHED_LINES = 40_000
_SECONDS_DIGITS = 10
_MAX_SECONDS = 9 * 10**9
"""Too late for any trace, yet within int64 as nanoseconds."""
_PADDING = b"\n" * 16
_SPACE, _ZERO, _COLON = b" 0:"

_IDS = r"(?:(?P<pid>-?\d{1,10})/)?(?P<tid>-?\d{1,10})"
_CPU = r"\[(?P<cpu>-?\d{1,10})\]"
_HEAD = re.compile(rf"(?:(?P<comm>.*?)\s)??{_IDS}(?:\s+{_CPU})?(?:\s+[KUHG])?", re.ASCII)
_HEAD_WITHOUT_IDS = re.compile(rf"(?P<comm>.*?)(?:{_CPU})?", re.ASCII)
_UNTIMED = re.compile(rf"(.{{1,64}}?\s{_IDS}(?:\s+{_CPU})?)((?:\s+\d+)?(?:\s+\S+:(?:\s.*)?)?)", re.ASCII)
_MAX_HEAD = 256
_TAIL = re.compile(r"(?:(\d{1,20})(?:\s+(?=\S+:(?:\s|$))|$))?(?:(\S+):(?:\s+|$))?(.*)", re.ASCII | re.DOTALL)
_ADDRESS_COLUMN = re.compile(r" (?=[ 0-9a-f]{15}[0-9a-f] ) *[0-9a-f]+ (?! {2})")
_FRAME = re.compile(r"\s*([0-9a-f]{1,16})(\s.*|)", re.DOTALL)
_FRAME_MARGIN = re.compile(r" {4}| [ 0-9a-f]{8}")
"""The spaces that a frame's tab became. Less would let in prose, since words such as `add` are hex."""
_BARE_FRAME = re.compile(r" *[0-9a-f]{1,16} .*?\((?:[/\[]|inlined|unknown)")
"""One that has lost its margin is known by its module."""
_TIME_OF_DAY = re.compile(r"\s\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6,9}(?!\S)", re.ASCII)
"""`-F +tod` puts it at the end of the head."""
_SOURCE_LINE = re.compile(r"  (?!\s).*(?::[\d?]+|\[[0-9a-f]+\])( \(inlined\))?")
_INSTRUCTION = re.compile(r"(?:^| )(?:ilen: \d+(?: insn:[ 0-9a-f]*)?|insn:[ 0-9a-f]*)$")
"""`-F +insn,+insnlen` put it after the frame, or on a line below the stack."""
_SOURCE_CODE = re.compile(r"\|\d+(?: |$)")
_FIRST_KERNEL_ADDRESS = 1 << 63


class Stamps(NamedTuple):
    """The first `SECONDS.FRACTION:` on each line that has one."""

    lines: Array
    starts: Array
    ends: Array
    period_ends: Array
    """Past the period too, where it is plain to see: it may differ in every sample."""
    times: Array
    periods: Array
    """0 where it is not plain to see."""


def find_stamps(data: bytes, line_ends: Array) -> Stamps:
    text = np.frombuffer(_PADDING + data + _PADDING, np.uint8)

    def at(positions: Array, shift: int) -> Array:
        return text[len(_PADDING) + shift :].take(positions)

    dots = np.flatnonzero(text[len(_PADDING) :] == ord("."))
    dots = dots[(at(dots, 7) == _COLON) | (at(dots, 10) == _COLON)]
    places = np.where(at(dots, 7) == _COLON, 6, 9)
    ends = dots + places + 2
    times, valid = np.zeros(len(dots), np.int64), at(ends, 0) <= _SPACE
    for place in range(1, 1 + places.max(initial=0)):
        digits = (at(dots, place) - _ZERO) * (place <= places)
        valid &= digits < 10
        times += digits * np.int64(10 ** (9 - place))
    starts, in_number, seconds = dots.copy(), valid.copy(), np.zeros(len(dots), np.int64)
    for place in range(_SECONDS_DIGITS):
        digits = at(dots, -1 - place) - _ZERO
        in_number &= digits < 10
        if not in_number.any():
            break
        seconds += digits * in_number * np.int64(10**place)
        starts -= in_number
    times += np.minimum(seconds, _MAX_SECONDS) * 10**9
    kept = np.flatnonzero(valid & (starts < dots) & (at(starts, -1) <= _SPACE))
    lines = np.searchsorted(line_ends, dots[kept])
    is_first = np.diff(lines, prepend=-1) > 0
    kept = kept[is_first]
    ends = ends[kept]
    # perf gives a period ten columns, and an address sixteen.
    has_period = (at(ends, 10) - _ZERO < 10) & (at(ends, 11) == _SPACE)
    periods = np.zeros(len(ends), np.int64)
    for place in range(11):
        characters = at(ends, place)
        digits = characters - _ZERO
        has_period &= (digits < 10) | ((characters == _SPACE) & (periods == 0))
        periods = periods * 10 + digits * (digits < 10)
    return Stamps(lines[is_first], starts[kept], ends, ends + 11 * has_period, times[kept], periods * has_period)


class Head(NamedTuple):
    comm: str
    pid: int
    tid: int
    cpu: int | None
    has_ids: bool


class Headers(NamedTuple):
    """The first lines of some samples. All but the lists have a row for each."""

    heads: list[Head]
    head_places: Array
    events: list[str]
    event_places: Array
    lines: Array
    tail_starts: Array
    """Where what follows the time starts, in bytes."""
    times: Array
    periods: Array
    stacks: Array
    has_frames: Array


class Frame(NamedTuple):
    address: int = 0
    symbol: str = ""
    mapping: Mapping = Mapping()
    kind: FrameKind = FrameKind.NATIVE
    inlined: bool = False


_NO_FRAME = Frame()


class Tail(NamedTuple):
    period: int | None
    event: str
    trace: str
    frame: Frame | None


class Line(IntEnum):
    """What a line with no stamp is."""

    BAD = 0
    SKIPPED = 1
    BLANK = 2
    FRAME = 3
    INLINED_MARK = 4
    """A source line, which says that the frame above it is inlined."""
    HEADER = 5


@lru_cache(_CACHED_LINES)
def parse_head(line: bytes) -> Head:
    text = _TIME_OF_DAY.sub("", line.decode(errors="replace")).strip()[-_MAX_HEAD:]
    match = _HEAD.fullmatch(text) or _HEAD_WITHOUT_IDS.fullmatch(text)
    fields = match.groupdict() if match else {}
    tid, cpu = fields.get("tid"), fields.get("cpu")
    comm = (fields.get("comm") or "").strip()
    return Head(comm, int(fields.get("pid") or tid or 0), int(tid or 0), int(cpu) if cpu else None, bool(tid))


@lru_cache(_CACHED_LINES)
def parse_tail(line: bytes) -> Tail | Line:
    text = line.decode(errors="replace").strip()
    if text.startswith("PERF_RECORD_"):
        return Line.SKIPPED
    match = _TAIL.fullmatch(_INSTRUCTION.sub("", text) if "n:" in text else text)
    assert match
    period, event, rest = match.groups("")
    has_fields = is_tracepoint(event)
    # A tracepoint's text, or the data address of `perf record -d`, can stand before the frame.
    column = max((found.start() for found in _ADDRESS_COLUMN.finditer(rest)), default=0)
    frame = None
    if not has_fields or (column and rest.endswith(")")):
        frame = _parse_frame(rest[column:], "value")
    if rest and not event and not frame:
        return Line.BAD
    trace = rest if not frame else rest[:column].rstrip() if has_fields else ""
    return Tail(int(period) if period else None, event or NO_EVENT, trace, frame)


@lru_cache(_CACHED_LINES)
def parse_line(line: bytes) -> tuple[Line, Frame]:
    text = line.decode(errors="replace").rstrip()
    if not text.startswith("\t"):
        if not text:
            return Line.BLANK, _NO_FRAME
        if text.startswith(("#", "PERF_RECORD_")) or _INSTRUCTION.match(text) or _SOURCE_CODE.match(text):
            return Line.SKIPPED, _NO_FRAME
        if source := _SOURCE_LINE.fullmatch(text):
            return Line.INLINED_MARK if source[1] else Line.SKIPPED, _NO_FRAME
        if split_untimed(line):
            return Line.HEADER, _NO_FRAME
        if not (_FRAME_MARGIN.match(text) or _BARE_FRAME.match(text)):
            return Line.BAD, _NO_FRAME
    frame = _parse_frame(text, "file")
    return (Line.FRAME, frame) if frame else (Line.BAD, _NO_FRAME)


def split_untimed(line: bytes) -> tuple[bytes, bytes] | None:
    """The head and tail of a header with no time. An indented one must end in a frame, or it could be anything."""
    if not (match := _UNTIMED.fullmatch(_TIME_OF_DAY.sub("", line.decode(errors="replace"), 1).strip())):
        return None
    head, tail = match[1].encode(), match[5].encode()
    parsed = parse_tail(tail)
    return (head, tail) if isinstance(parsed, Tail) and (parsed.frame or not line[:1].isspace()) else None


def _parse_frame(text: str, addressing: str) -> Frame | None:
    """perf prints file offsets in call chains. Elsewhere it prints run-time addresses, and not where files lay."""
    if not (match := _FRAME.fullmatch(text)):
        return None
    address, (symbol, module) = int(match[1], 16), _split_module(match[2])
    name, _, offset = symbol.rpartition("+0x")
    symbol = (name if name and offset.rstrip().isalnum() else symbol).strip()
    mapping, kind = _module(module, addressing, address >= _FIRST_KERNEL_ADDRESS)
    return Frame(address, "" if symbol == "[unknown]" else symbol, mapping, kind, module == "inlined")


@lru_cache(1 << 10)
def _module(path: str, addressing: str, is_high: bool) -> tuple[Mapping, FrameKind]:
    kind = FrameKind.KERNEL if is_high or path.startswith(KERNEL) or path.endswith(".ko") else FrameKind.NATIVE
    if path in ("", "inlined", "unknown", Mapping().module):
        return Mapping(), kind
    return mapping_of(path, None)._replace(addressing=addressing), kind


def _split_module(text: str) -> tuple[str, str]:
    """The module is the balanced `(…)` that ends the text, after a space. Both it and the symbol can hold others."""
    opening, depth = len(text), 0
    while text.endswith(")") and (found := text.rfind("(", 0, opening)) > 0:
        depth += text.count(")", found, opening) - 1
        opening = found
        if not depth:
            return (text[:found], text[found + 1 : -1]) if text[found - 1] in " \t" else (text, "")
    return text, ""
