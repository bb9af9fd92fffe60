"""The shapes of 2012, in which each sample lists its frames: the text of `profiler.GetProfile()`, and sample objects.

A sample may lack a time and a marker may precede its sample, so times are settled last, in order.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from math import nan
from typing import Any

import numpy as np

from ...core.model import BAD_LINE, TRUNCATED, Thread, Track
from ...core.numbering import integers, number
from ..contract import Cursor, Sink, Stash, Work
from ..json.layout import Extent
from ..json.values import as_array, as_object, as_text, numbers, whole
from ..source import Source
from ..text.lines import Chunks, line_start, scan_lines
from .locations import UNNAMED, Locations, Names, frame_ids
from .outline import Entry
from .samples import NO_STACK
from .strings import Strings
from .tables import BAD_ROW, nanoseconds

_IGNORED_TAGS = ("n-", "r-", "f-", "L-")
_WHOLE_NUMBER_LINE = re.compile(r"[tr]-\d+[.,]\d{6}\s*")  # Gecko prints six decimals


@dataclass
class _Samples:
    locations: list[str] = field(default_factory=list)
    firsts: list[int] = field(default_factory=list)
    """Where each sample's locations start."""
    times: list[Any] = field(default_factory=list)
    markers: list[str] = field(default_factory=list)
    marked: list[int] = field(default_factory=list)
    """The sample whose time each marker has. It can be the one after the last."""

    def stash(self, locations: Locations, offset: int, out: Sink) -> Stash:
        distinct, places = number(self.locations)
        lengths = np.diff(integers([*self.firsts, len(places)]))
        stacks = np.zeros(len(lengths), np.int64)
        if len(places):
            strings = Strings([text.strip() for text in distinct])
            found = Names()
            parsed = locations.frames(strings, np.arange(len(distinct)), found, out)
            innermost, callers = (
                frame_ids(parsed, np.full(len(distinct), calls), found, out) for calls in (False, True)
            )
            frames, lasts = callers[places], np.cumsum(lengths[lengths > 0]) - 1
            frames[lasts] = innermost[places[lasts]]
            stacks[lengths > 0] = out.stacks(frames, lengths[lengths > 0])
        out.problem(NO_STACK, offset, int(np.count_nonzero(lengths == 0)))
        names = out.strings([name.strip() or UNNAMED for name in self.markers])
        return out.stash({"time": numbers(self.times), "stack": stacks, "name": names, "marked": integers(self.marked)})


class InOrder:
    """Gives one thread's samples and markers their times. A sample with none comes 1 ms after the one before."""

    def __init__(self, track: int, shift_ns: int = 0) -> None:
        self._track, self._shift_ns = track, shift_ns
        self._last_ms, self._last_ns, self._waiting = -1.0, shift_ns, integers([])

    def emit(self, stashes: Iterable[Stash], out: Sink, is_last: bool = True) -> None:
        for stash in stashes:
            columns = stash.load()
            given = np.concatenate([[self._last_ms], columns["time"]])
            rows = np.arange(len(given))
            latest = np.maximum.accumulate(np.where(np.isfinite(given), rows, 0))
            filled = given[latest] + (rows - latest)
            times, usable = nanoseconds(filled[1:], self._shift_ns)
            out.problem(BAD_ROW, None, len(usable) - int(np.count_nonzero(usable)))
            good = usable & (columns["stack"] > 0)
            out.samples(times[good], columns["stack"][good], track=self._track, name=out.string("samples"))
            names = np.concatenate([self._waiting, columns["name"]])
            marked = np.concatenate([np.zeros_like(self._waiting), columns["marked"]])
            here = marked < len(times)
            out.instants(times[marked[here]], track=self._track, name=names[here])
            self._last_ms, self._waiting = filled[-1], names[~here]
            self._last_ns = times[-1] if len(times) else self._last_ns
        if is_last:
            out.instants(np.full(len(self._waiting), self._last_ns), track=self._track, name=self._waiting)


class TextProfile:
    def __init__(self, out: Sink) -> None:
        out.describe(thread := out.thread(Thread(0, 0)), name="main")
        self._cursor, self._in_order = Cursor(), InOrder(out.track(Track(thread)))

    def advance(self, source: Source, work: Work) -> None:
        locations = Locations([], 0)

        def read(chunks: Chunks, out: Sink) -> list[Stash]:
            return [_parse_text(data, offset, out).stash(locations, offset, out) for offset, data in chunks]

        pieces = scan_lines(work, source, read, self._cursor, align=_sample_start)
        self._in_order.emit(chain.from_iterable(pieces), work.out, is_last=not work.is_growing)


def _sample_start(source: Source, offset: int) -> int:
    offset = line_start(source, offset)
    while 0 < offset < source.size:
        data = source.read(offset - 1, offset + 4096)
        if (found := data.find(b"\ns-")) >= 0:
            return offset + found
        offset += 4094
    return min(offset, source.size)


def _parse_text(data: bytes, offset: int, out: Sink) -> _Samples:
    samples = _Samples()
    *lines, unfinished = data.decode(errors="replace").replace("\r\n", "\n").split("\n")
    if _WHOLE_NUMBER_LINE.fullmatch(unfinished):
        lines, unfinished = [*lines, unfinished], ""
    locations, times = samples.locations, samples.times
    labels: list[str] | None = None  # the list whose last item a `d` line continues
    bad_lines = []
    for place, line in enumerate(lines):
        tag = line[:2]
        if tag == "s-":
            samples.firsts.append(len(locations))
            times.append(nan)
        if times and tag in ("c-", "l-", "s-"):
            locations.append(line[2:])
            labels = locations
        elif tag == "m-":
            samples.markers.append(line[2:])
            samples.marked.append(len(times))
            labels = samples.markers
        elif tag == "d-" and labels:
            labels[-1] += line[2:]
        elif tag == "t-" and times:
            try:
                times[-1] = float(line[2:].replace(",", "."))  # Gecko printed it in the user's locale
            except ValueError:
                bad_lines.append(place)
        elif tag not in _IGNORED_TAGS and line.strip():
            bad_lines.append(place)
    if bad_lines:
        out.problem(BAD_LINE, offset + len(data) - len(data.split(b"\n", bad_lines[0])[-1]), len(bad_lines))
    if unfinished.strip():
        out.problem(TRUNCATED, offset + data.rfind(b"\n") + 1)
        if times and times[-1] is nan and unfinished[0] not in "sm":
            del locations[samples.firsts.pop() :], times[-1]
    return samples


def decode_sample_objects(
    entry: Entry, piece: Extent, chunk_bytes: int, symbols: dict[str, Any], out: Sink
) -> list[Stash]:
    """Cleopatra saved each frame as a key into `symbols`, and moved the rest of a sample to `extraInfo`."""
    sheet, array = entry.profile.sheet, entry.members["samples"]
    locations = Locations(entry.libs, entry.pid)
    stashes = []
    for part in sheet.slices(array, chunk_bytes, piece):
        samples = _Samples()
        for sample in filter(None, map(as_object, sheet.decode(part, skipping=True))):
            extra = as_object(sample.get("extraInfo")) or sample
            markers = [as_object(marker).get("name", marker) for marker in as_array(extra.get("marker"))]
            samples.markers += map(as_text, markers)
            samples.marked += [len(samples.times)] * len(markers)
            samples.times.append(extra.get("time"))
            samples.firsts.append(len(samples.locations))
            for frame in as_array(sample.get("frames")):
                location = as_text(whole(frame.get("location") if type(frame) is dict else frame))
                samples.locations.append(as_text(symbols.get(location), location))
        stashes.append(samples.stash(locations, sheet.base + part.start, out))
    return stashes
