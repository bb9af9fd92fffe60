"""The parts of strace's lines: `[WHO] TIME [(+ DELTA)] [[NUMBER]] [[ADDRESS]] BODY`.

A *record* is such a line with all that follows up to the next: a stack, a data dump, or the program's own output and
then the rest of the call that it interrupted.
"""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..text.columns import MARGIN, Layouts, Places, Text, moved, number_places
from ..text.escapes import original_places, without_escapes

SECOND_NS = 10**9
CUT = b"\0"
"""Stands for the end of a file, so that a last line without its newline is known."""

_MAX_SECONDS = 4 * 10**9
_MAX_HEAD_BYTES = 192
_MAX_HEAD_BRACKETS = 6
_FRACTION_NS = 10 ** np.arange(9, -1, -1)
_HEAD = re.compile(
    rb"""(?: (?P<bracket>\[pid\ +)? (?P<tid>\d{1,9}) (?:<(?P<label>[^>]*)>)? (?(bracket)\]|\ ) | (?!\d{1,9}\ ) ) \ *
    (?P<clock>\d\d:\d\d:)? (?P<seconds>\d{1,10}(?:\.\d*)?) \ +
    (?: [(\[] [^\])]* [\])] \ * ){0,3}
    (?: (?P<resumed><\.\.\.\ )? (?P<name>[a-z_?][\w?\#:]{0,31}) (?(resumed)\ resumed>|\()
      | (?P<signal>---\ ) | \+\+\+\ (?=(?P<superseded>supe)|) )""",
    re.VERBOSE,
)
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


def _measure_head(shape: bytes) -> tuple[int, ...]:
    """The body, whether the time is of day, and where the parts are."""
    if not (match := _HEAD.match(shape)):
        return (0,) * 11
    if match["name"]:
        body = Body.RESUMED if match["resumed"] else Body.CALL
    else:
        body = Body.SIGNAL if match["signal"] else Body.SUPERSEDED if match["superseded"] else Body.EXIT
    label, *spans = (max(place, 0) for place in (match.start("label"), *match.span("tid"), *match.span("name")))
    return body, bool(match["clock"]), label, *spans, *number_places(match, "seconds"), match.end()


_head_layouts = Layouts(_measure_head)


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
        others = np.flatnonzero(~has_head)
        rows = np.flatnonzero(heads.body)
        self.bad_lines: list[int] = self._follow(heads, endings, stop, rows, others) if len(others) else []
        """Where each starts."""
        if len(rows) < len(start):
            heads, endings = Heads(*(c[rows] for c in heads)), Endings(*(c[rows] for c in endings))
        heads.body[(heads.body == Body.CALL) & (endings.result == 0)] = Body.FIRST_HALF
        self.heads, self.endings = heads, endings
        self.line_stop: Array = stop[rows]

    def offsets(self, places: Array) -> Array:
        """Where the records at some places of `text` are in the bytes that were given."""
        return original_places(self._data, self._plain, places - MARGIN)

    def _heads(self, start: Array, stop: Array) -> Heads:
        """A head mostly ends at the line's first bracket, but those of `-Y` and `-r` stand before that."""
        text, brackets = self.text, self.text.any_of(b"(>\n")
        limit = np.minimum(stop, start + _MAX_HEAD_BYTES)
        end = np.minimum(brackets.next(start) + 1, limit)
        layout = _head_layouts(text, start, end)
        for _ in range(_MAX_HEAD_BRACKETS):
            if not len(rows := np.flatnonzero((layout[0] == Body.NONE) & (end < limit))):
                break
            end[rows] = np.minimum(brackets.next(end[rows]) + 1, limit[rows])
            layout[:, rows] = _head_layouts(text, start[rows], end[rows])
        layout[3:] += start
        body, time_of_day, label, *places, args = layout
        tid, name, seconds = places[:2], places[2:4], places[4:]

        time = text.fixed_point(seconds[0], seconds[1], seconds[2], decimals=9)
        body *= time.view(np.uint64) < _MAX_SECONDS * SECOND_NS
        if len(rows := np.flatnonzero(time_of_day)):
            at = seconds[0].take(rows)
            time[rows] += (3600 * text.value(at - 6, at - 4) + 60 * text.value(at - 3, at - 1)) * SECOND_NS
        names, place = text.number(*name)
        place += len(self.names)
        self.names += names
        return Heads(start.copy(), text.value(*tid), label, time, time_of_day, body.astype(np.int8), place, args)

    def _find_late_heads(self, heads: Heads, stop: Array) -> None:
        """Output with no newline of its own can stand before the `[pid N]` of a line."""
        if not len(rows := np.flatnonzero(heads.body == Body.NONE)):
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


def _endings(text: Text, start: Array, stop: Array) -> Endings:
    """Read from the right, because strings among the arguments can hold anything."""
    angles = text.any_of(b"<")
    tag = angles.previous(stop) - 1
    tagged = (tag >= start) & (text[tag] == ord(" ")) & (text[stop - 1] == ord(">"))
    seconds, point = text.integer(tag + 2)
    fraction_start = point + (text[point] == ord("."))
    fraction, after = text.integer(fraction_start)
    digits = after - fraction_start
    timed = tagged & (after == stop - 1) & (seconds >= 0) & (seconds < _MAX_SECONDS) & (digits < len(_FRACTION_NS))
    duration = seconds * SECOND_NS + np.maximum(fraction, 0) * _FRACTION_NS.take(digits, mode="clip")
    split = tagged & ~timed
    rows = np.flatnonzero(split)
    split[rows] = text.has(stop.take(rows) - 5, b" ...>")
    result_stop = np.where(timed, tag, stop)

    # With `-y` a result ends in a path, which can hold anything but angle brackets.
    limit = result_stop.copy()
    if len(rows := np.flatnonzero(((text[limit - 1] == ord(">")) | text.has(limit - 8, b"deleted)")) & ~split)):
        limit[rows] = np.maximum(angles.previous(limit[rows]), start[rows])
    marks = text.bits(ord("=")) & moved(text.bits(ord(" ")), 1)  # unlike those in `1 ([{fd=4, revents=POLLIN}])`
    equals = Places(marks | text.bits(ord('"'))).previous(limit)
    closing = text.non_spaces.previous(equals)
    whole = ~split & (closing >= start) & (text[closing] == ord(")")) & text.has(equals - 1, b" = ")
    args_stop = np.where(whole, closing, np.where(split, tag, stop))
    return Endings(whole | split, args_stop, (equals + 2) * whole, result_stop, np.where(timed & whole, duration, -1))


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
