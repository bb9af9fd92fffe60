"""The parts of strace's lines: `[WHO] TIME [(+ DELTA)] [[NUMBER]] [[ADDRESS]] BODY`.

A *record* is such a line with all that follows up to the next: a stack, a data dump, or the program's own output and
then the rest of the call that it interrupted.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ...core.numbering import integers
from ..text.columns import MARGIN, Nearby, Text, number_places
from ..text.escapes import original_places, without_escapes
from ..text.forms import ANYTHING, Form, by_form

SECOND_NS = 10**9
CUT = b"\0"
"""Stands for the end of a file, so that a last line without its newline is known."""

_MAX_SECONDS = 4 * 10**9
_MAX_HEAD_BYTES = 192
_MAX_OPENING_BYTES = 48
_MAX_TAG_BYTES = 64
_OPENS = np.array([bool(re.match(rb"[a-z_?<+-]", bytes([byte]))) for byte in range(256)])
_STAMP = re.compile(
    rb"""(?: (?P<bracket>\[pid\ +)? (?P<tid>\d{1,9}) (?:<(?P<label>[^>]*)>)? (?(bracket)\]|\ ) | (?!\d{1,9}\ ) ) \ *
    (?P<clock>\d\d:\d\d:)? (?P<seconds>\d{1,10}(?:\.\d*)?) \ +
    (?P<extras> (?: [(\[] [^\])]* [\])] \ * ){0,3} ) (?=[a-z_?<+-])""",
    re.VERBOSE,
)
"""All that stands before the body."""
_INSIDE_EXTRAS = re.compile(rb"(?<=[(\[])[^\])]*")
_OPENING = re.compile(
    rb"""(?P<resumed><\.\.\.\ )? (?P<name>[a-z_?][\w?\#:]{0,31}) (?(resumed)\ resumed>|\()
    | (?P<signal>---\ ) | \+\+\+\ (?=(?P<superseded>supe)|)""",
    re.VERBOSE,
)
_TAG = re.compile(rb" <(?:(?P<seconds>\d{1,10}(?:\.\d{0,9})?)|[^<]* \.\.\.)>\Z")
"""A duration, or why there is no result."""
_HARMLESS = re.compile(
    rb"\s*\0*$|(?:\S*/)?strace: |\[ Process PID=|System call usage summary|Script (?:started|done) on |# clock: "
)
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|x([0-9a-fA-F]{2})|(.))")
_LETTERS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"v": b"\v", b"f": b"\f"}


class Body(IntEnum):
    NONE = 0
    CALL = 1
    FIRST_HALF = 2
    """Any call whose result is not in its record: split, detached or cut short."""
    RESUMED = 3
    SIGNAL = 4
    EXIT = 5
    SUPERSEDED = 6


class Heads(NamedTuple):
    start: Array
    tid: Array
    """0 where the line does not say."""
    label: Array
    """How far from `start` the `<name>` of `-Y` is, or 0."""
    time: Array
    time_of_day: Array
    body: Array
    name: Array
    """The call's place among `Records.names`."""
    args: Array
    """Where the arguments start, or the text after `--- ` or `+++ `."""


class Endings(NamedTuple):
    found: Array
    args_stop: Array
    result: Array
    """Where the result starts, or 0."""
    result_stop: Array
    duration: Array
    """-1 without `-T`."""


@lru_cache(maxsize=1 << 12)
def _opening(text: bytes) -> tuple[bytes, Body, int]:
    """Of the start of a body: the name of its call, its kind, and where the arguments start."""
    if not (match := _OPENING.match(text)):
        return b"", Body.NONE, 0
    if match["name"]:
        return match["name"], Body.RESUMED if match["resumed"] else Body.CALL, match.end()
    return b"", Body.SIGNAL if match["signal"] else Body.SUPERSEDED if match["superseded"] else Body.EXIT, match.end()


class Records:
    """The records in a text, as columns."""

    def __init__(self, data: bytes) -> None:
        self._data, self._plain = data, without_escapes(data)
        self.text = text = Text(self._plain)
        self.names: list[bytes] = [b""]
        start, stop = text.lines()
        kept = stop > start
        # Stacks (`-k`) and data dumps (`-e read=`) can be most of a log.
        if len(indented := np.flatnonzero(text[start] == ord(" "))):
            kept[indented] &= ~np.isin(text[start[indented] + 1], list(b">|*"))
        if not kept.all():
            start, stop = start.compress(kept), stop.compress(kept)
        cut = np.flatnonzero(text[stop - 1] == CUT[0])
        stop[cut] = text.strip(stop[cut] - 1)

        heads = self._heads(start, stop)
        self._find_late_heads(heads, stop)
        endings = _endings(text, heads.args, stop)
        has_head = heads.body > 0
        if len(cut):
            # With no duration to close it, a result at the very end may have lost digits.
            whole = (heads.body[cut] >= Body.SIGNAL) & np.isin(text.window(stop[cut] - 4, 4), [b" +++", b" ---"])
            cut = cut[(stop[cut] > start[cut]) & ~whole & (endings.duration[cut] < 0)]
            endings.found[cut], endings.result[cut], endings.args_stop[cut] = False, 0, stop[cut]
            heads.body[cut] *= heads.body[cut] == Body.CALL
            has_head[cut] = True
        self.cuts: Array = start[cut]
        """Where each line starts that the end of a file cut short."""
        others, rows = np.flatnonzero(~has_head), np.flatnonzero(heads.body != 0)
        self.bad_lines: list[int] = self._follow(heads, endings, stop, rows, others) if len(others) else []
        """Where each starts."""
        if len(rows) < len(start):
            heads, endings = Heads(*(c.take(rows) for c in heads)), Endings(*(c.take(rows) for c in endings))
            stop = stop.take(rows)
        heads.body[:] += (heads.body == int(Body.CALL)) & (endings.result == 0)  # which makes it a first half
        self.heads, self.endings = heads, endings
        self.line_stop: Array = stop

    def offsets(self, places: Array) -> Array:
        """Where the records at some places of `text` are in the bytes that were given."""
        return original_places(self._data, self._plain, places - MARGIN)

    def _heads(self, start: Array, stop: Array) -> Heads:
        text = self.text
        tid, label, time, time_of_day, at = _stamps(text, start, stop)
        near = Nearby(text, at, 32)
        end = near.first(near.bits((near.bytes == ord("(")) | (near.bytes == ord(">")))) + 1
        if len(far := np.flatnonzero(end > at + 32)):
            is_notice = text[at.take(far)] <= ord("-")
            end[far] = at.take(far) + np.where(is_notice, len("+++ supe"), _MAX_OPENING_BYTES)
        found, places = text.number(at, np.maximum(np.minimum(end, stop), at))
        names, bodies, lengths = zip(*map(_opening, found), strict=True) if found else ((), (), ())
        body = np.array(bodies, np.int8).take(places) * (time.view(np.uint64) < _MAX_SECONDS * SECOND_NS)
        at += integers(lengths).take(places)
        others = np.flatnonzero(body == int(Body.NONE))
        at[others] = start.take(others)
        places += len(self.names)
        self.names += names
        return Heads(start.copy(), tid, label, time, time_of_day, body, places, at)

    def _find_late_heads(self, heads: Heads, stop: Array) -> None:
        """Output with no newline of its own can stand before the `[pid N]` of a line."""
        if not len(rows := np.flatnonzero(heads.body == int(Body.NONE))):
            return
        start = self.text.find(heads.start[rows] + 1, stop[rows], b"[pid ")
        if (found := start < stop[rows]).any():
            rows = rows[found]
            late = self._heads(start[found], stop[rows])
            for column, values in zip(heads, late, strict=True):
                column[rows[late.body > 0]] = values[late.body > 0]

    def _follow(self, heads: Heads, endings: Endings, stop: Array, rows: Array, others: Array) -> list[int]:
        """Give interrupted calls the endings found on later lines. Returns the lines that nothing explains."""
        owners = np.concatenate([[-1], rows])[np.searchsorted(rows, others)]
        waiting = set(rows[~endings.found[rows] & (heads.body[rows] <= Body.RESUMED)].tolist())
        # The program's output can itself look like an ending, but the real one mostly starts its line.
        # With `-z` or `-Z`, a second half comes straight after the first, and has no head.
        sure = endings.found[others] & (self.text[heads.start[others]] == ord(")"))
        sure |= (others == owners + 1) & (endings.duration[others] >= 0)
        sure &= (owners >= 0) & (heads.body[owners] <= Body.RESUMED) & (endings.duration[owners] < 0)
        last_lines = dict(zip(owners[sure].tolist(), others[sure].tolist(), strict=True))
        waiting.update(last_lines)
        bad_lines, summary_owner = [], None
        lines = self.text.slices(heads.start[others], stop[others])
        for row, owner, line in zip(others.tolist(), owners.tolist(), lines, strict=True):
            if owner in waiting:
                if endings.found[row] and last_lines.get(owner, row) == row:
                    waiting.remove(owner)
                    for column in endings:
                        column[owner] = column[row]
            elif line.startswith(b"% time"):
                summary_owner = owner
            elif owner != summary_owner and not _HARMLESS.match(line):
                bad_lines.append(int(heads.start[row]))
        return bad_lines


def _stamps(text: Text, start: Array, stop: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The first columns of `Heads`, and where each body starts. That is its `stop` for a line with no time."""

    def form_of(row: int) -> tuple[Form, re.Match[bytes]] | None:
        if not (match := _STAMP.match(text.data[start[row] : min(stop[row], start[row] + _MAX_HEAD_BYTES)])):
            return None
        example = bytearray(match[0])
        extras = _INSIDE_EXTRAS.finditer(match[0], match.start("extras"))
        for first, last in (match.span("label"), *(each.span() for each in extras)):
            example[first:last] = ANYTHING * (last - first)
        return Form(bytes(example), followers=_OPENS), match

    count = len(start)
    tid, time, length = np.zeros(count, np.int32), np.zeros(count, np.int64), np.zeros(count, np.int64)
    label, time_of_day = np.zeros(count, np.uint8), np.zeros(count, bool)
    for rows, fits, grid, match in by_form(text, start, np.arange(count), form_of):
        # Rows of other forms get nonsense, until their own turn. Those of none are known by their length.
        own = rows if len(rows) < count else slice(None)
        nanoseconds = grid.fixed_point(*number_places(match, "seconds"), decimals=9)
        if match["clock"]:
            at = match.start("clock")
            nanoseconds += (60 * grid.value(at, at + 2) + grid.value(at + 3, at + 5)) * (60 * SECOND_NS)
        tid[own], time[own], length[own] = grid.value(*match.span("tid")), nanoseconds, fits * match.end()
        label[own], time_of_day[own] = max(match.start("label"), 0), bool(match["clock"])
    return tid, label, time, time_of_day, start + length if length.all() else np.where(length, start + length, stop)


def _tags(text: Text, start: Array, stop: Array) -> tuple[Array, Array, Array]:
    """Where the tag at the end of each line starts, or else its `stop`; the duration in it or -1; and whether it is one
    that a first half has."""

    def form_of(row: int) -> tuple[Form, re.Match[bytes]] | None:
        match = _TAG.search(text.data[max(start[row], stop[row] - _MAX_TAG_BYTES) : stop[row]])
        return (Form(match[0], -len(match[0])), _TAG.match(match[0]) or match) if match else None

    length, duration = np.zeros(len(stop), np.int64), np.full(len(stop), -1)
    likely = (text[stop - 1] == ord(">")) & (text[stop - 2] - np.uint8(ord(".")) <= ord("9") - ord("."))
    for rows, fits, grid, match in by_form(text, stop, np.flatnonzero(likely), form_of):
        own = rows.compress(fits)
        length[own] = len(match[0])
        if match["seconds"]:
            duration[own] = np.compress(fits, grid.fixed_point(*number_places(match, "seconds"), decimals=9))
    is_split = (length > 0) & (duration == -1)
    tag = stop - length
    if len(
        rows := np.flatnonzero(
            (tag < start) | ((duration.view(np.uint64) >= _MAX_SECONDS * SECOND_NS) & (duration != -1))
        )
    ):
        tag[rows], duration[rows], is_split[rows] = stop.take(rows), -1, False
    return tag, duration, is_split


def _endings(text: Text, start: Array, stop: Array) -> Endings:
    """Read from the right, because strings among the arguments can hold anything."""
    tag, duration, found = _tags(text, start, stop)
    rows = np.flatnonzero(~found)
    start, limit = start.take(rows), tag.take(rows)
    # With `-y` a result ends in a path, which can hold anything but angle brackets.
    last = text[limit - 1]
    shown, closed = last == ord(">"), np.flatnonzero(last == ord(")"))
    shown[closed] = text.has(limit.take(closed) - 8, b"deleted)")
    if len(some := np.flatnonzero(shown)):
        limit[some] = np.maximum(text.any_of(b"<").previous(limit.take(some)), start.take(some))
    equals, closing = _last_equals(text, start, limit)
    whole = (
        (closing >= start) & (text[closing] == ord(")")) & (text[equals] == ord("=")) & (text[equals + 1] == ord(" "))
    )

    args_stop, result = tag.copy(), np.zeros_like(tag)
    found[rows], args_stop[rows], result[rows] = whole, closing, equals + 2
    if len(rows := rows.compress(~whole)):
        args_stop[rows], result[rows], duration[rows] = stop.take(rows), 0, -1
    return Endings(found, args_stop, result, tag, duration)


def _last_equals(text: Text, start: Array, stop: Array) -> tuple[Array, Array]:
    """The last `=` after a space, unlike those in `1 ([{fd=4}])`, or a quote if that is later; and the last byte before
    it that is no space. Either may lie before `start`."""
    near = Nearby(text, stop - 64, 64)
    spaces = near.bits(near.bytes == ord(" "))
    equals = near.last(near.bits(near.bytes == ord("=")) & spaces << 1 | near.bits(near.bytes == ord('"')))
    closing = near.last(~spaces << (stop - equals).view(np.uint64)) - (stop - equals)
    if len(far := np.flatnonzero(closing < stop - 64)):
        start, stop = start.take(far), stop.take(far)
        found = [text.find(start, stop, mark, last=True) for mark in (b" =", b'"')]
        equals[far] = np.maximum(
            np.where(found[0] < stop, found[0] + 1, start), np.where(found[1] < stop, found[1], start)
        )
        closing[far] = text.strip(equals.take(far) - 1) - 1
    return equals, closing


def unescape(strings: list[bytes]) -> list[str]:
    """Strings as strace quotes them, without the quotes. None holds a raw newline."""
    joined = b"\n".join(strings).decode(errors="replace")
    texts = joined.split("\n") if strings else []
    if "\\" in joined:
        for place in [place for place, text in enumerate(texts) if "\\" in text]:
            texts[place] = _ESCAPE.sub(_unescaped, strings[place]).decode(errors="replace")
    return texts


def _unescaped(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, letter = match.groups()
    return _LETTERS.get(letter, letter) if letter else bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
