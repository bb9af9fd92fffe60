"""What programs write to `trace_marker`, in the conventions of Android's atrace."""

import math
import re

import numpy as np

from ...core.arrays import scramble
from ...core.model import MAX_TIME_NS, Anchor, Array, ClockId, Edge
from ...core.numbering import integers
from ..contract import Values
from ..kernel.pairs import INSTANT
from ..kernel.recorder import Recorder
from ..kernel.row_writer import Events
from ..kernel.rows import Family, Op, ProcessMark
from ..text.columns import MAX_DIGITS
from .chunk import Ranges

MARKER = "tracing_mark_write"
MAX_ANCHORS = 16
_SYNC = re.compile(r"trace_event_clock_sync: (?:parent_ts=(\d{1,10})(?:\.(\d{1,9}))?|realtime_ts=(\d{1,13}))\s*")
_BAR = ord("|")
_ASYNC_EDGES = {"S": Edge.BEGIN, "F": Edge.END, "G": Edge.BEGIN, "H": Edge.END, "N": INSTANT}
_VALUE = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")


def add_markers(recorder: Recorder, events: Events, text: Ranges) -> None:
    """Text that is none of these is an instant under the name of the event itself.

    B|PID|NAME, E       a span        S|PID|NAME|COOKIE, F|PID|NAME|COOKIE          an async span
    I|PID|NAME          an instant    G|PID|TRACK|NAME|COOKIE, H|PID|TRACK|COOKIE   one on a named track
    C|PID|NAME|VALUE    a counter     N|PID|TRACK|NAME                              an instant on that track
    """
    chunk, out = text.chunk, recorder.out
    category = out.string("marker")
    letter, second = chunk[text.start], chunk[text.start + 1]
    pid, bar = chunk.integer(text.start + 2)
    has_name = (second == _BAR) & (pid >= 0) & (chunk[bar] == _BAR)
    rest = text.since(bar + 1)
    ends = (letter == ord("E")) & ((second == _BAR) | (text.since(text.start + 1).unindented().start == text.stop))
    recorder.mark(events.take(ends), 0, category, edge=Edge.END)
    known = ends

    for first, edge in ("B", Edge.BEGIN), ("I", INSTANT):
        if len(rows := np.flatnonzero(has_name & (letter == ord(first)))):
            recorder.threads.place(events.thread[rows], pid[rows], events.time[rows], sure=False)
            recorder.mark(events.take(rows), recorder.ids(rest.take(rows).texts()), category, edge=edge)
            known[rows] = True
    if len(rows := np.flatnonzero(has_name & (letter == ord("C")))):
        known[rows] = _counters(recorder, events.take(rows), pid[rows], rest.take(rows), category)
    for first in _ASYNC_EDGES:
        if len(rows := np.flatnonzero(has_name & (letter == ord(first)))):
            known[rows] = _async_marks(recorder, first, events.take(rows), pid[rows], rest.take(rows), category)
    recorder.mark(events.take(~known), out.string(MARKER), category, recorder.ids(text.take(~known).texts()))


def anchors(time: Array, text: Ranges) -> list[Anchor]:
    """What the first few markers of clock syncs say: monotonic seconds, or wall milliseconds."""
    rows = np.flatnonzero(text.starts_with(b"trace_ev") & (text.start < text.chunk.cut))
    found: list[Anchor] = []
    for time_ns, match in zip(time[rows].tolist(), map(_SYNC.fullmatch, text.take(rows).texts().each()), strict=True):
        seconds, fraction, wall_ms = match.groups("") if match else ("", "", "")
        if wall_ms:
            found.append(Anchor(time_ns, ClockId.WALL, int(wall_ms) * 10**6, 10**6))
        elif clock_ns := int(seconds + fraction.ljust(9, "0")):  # systrace makes up a 0
            # A value that a 32-bit float can hold may have been rounded to one.
            error_ns, rounded = 10 ** (9 - len(fraction)), np.float32(clock_ns / 1e9)
            if abs(float(rounded) * 1e9 - clock_ns) <= error_ns:
                error_ns = max(error_ns, round(float(np.spacing(rounded)) * 1e9))
            found.append(Anchor(time_ns, ClockId.MONOTONIC, clock_ns, error_ns))
    return [anchor for anchor in found if anchor.clock_ns < MAX_TIME_NS][:MAX_ANCHORS]


def _counters(recorder: Recorder, events: Events, pid: Array, rest: Ranges, category: int) -> Array:
    """Returns which were whole."""
    bar = rest.find(b"|")
    numbers = rest.since(bar + 1)
    value = _values(numbers.until(numbers.find(b"|")))
    whole: Array = np.isfinite(value)
    events, names = events.take(whole), rest.until(bar).take(whole).texts()
    ids, bits = recorder.out.strings(names.distinct), value[whole].view(np.int64)
    recorder.recording.counters.update(zip(ids.tolist(), names.distinct, strict=True))
    point = {"name": ids.take(names.places), ProcessMark.PID: pid[whole], ProcessMark.VALUE: bits}
    recorder.put(Family.MARKS, Op.COUNTER, events, {**point, "category": category})
    return whole


def _values(numbers: Ranges) -> Array:
    """NaN for what is no number. Nearly all are plain digits."""
    integer, stop = numbers.chunk.integer(numbers.start)
    value = integer.astype(np.float64)
    rows = np.flatnonzero((integer < 0) | (stop != numbers.stop) | (stop - numbers.start > MAX_DIGITS))
    texts, places = numbers.take(rows).texts()
    value[rows] = np.array([float(text) if _VALUE.fullmatch(text.strip()) else math.nan for text in texts]).take(places)
    return value


def _async_marks(recorder: Recorder, letter: str, events: Events, pid: Array, rest: Ranges, category: int) -> Array:
    """Returns which were whole. Edges pair by their process and cookie, and their track or else their name."""
    whole: Array = rest.find(b"|", last=True) + 1 < rest.stop
    events, pid, rest = events.take(whole), pid[whole], rest.take(whole)
    first, last = rest.find(b"|"), rest.find(b"|", last=True)
    if letter in "SF":
        track, name, pair_by = rest.until(rest.start), rest.until(last), [rest]
    elif letter == "N":
        track, name, pair_by = rest.until(first), rest.since(first + 1), []
    else:  # some versions of Android repeat the name in `H`
        track = rest.until(first)
        name, pair_by = rest.since(first + 1).until(last if letter == "G" else first), [track, rest.since(last)]
    key = scramble(pid).view(np.int64)
    for texts, places in map(Ranges.texts, pair_by):
        key = scramble(key ^ integers(list(map(hash, texts))).take(places)).view(np.int64)
    edge: dict[str, Values] = {ProcessMark.PID: pid, ProcessMark.EDGE: _ASYNC_EDGES[letter], ProcessMark.KEY: key >> 1}
    names = {"name": recorder.ids(name.texts()), "detail": recorder.ids(track.texts())}
    recorder.put(Family.MARKS, Op.ASYNC, events, {**edge, **names, "category": category})
    return whole
