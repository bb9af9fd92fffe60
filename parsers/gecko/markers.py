"""Markers become instants and spans on their thread's track."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import distinct
from ...core.model import Array, Edge, Problem
from ...core.numbering import integers, number
from ..contract import EventFields, Sink
from ..json.layout import Extent
from ..json.values import indexes, natural, numbers, whole
from .locations import UNNAMED
from .outline import Entry
from .tables import BAD_ROW, Rows, Table, nanoseconds

NEGATIVE_DURATION = Problem("negative_duration", "A marker that ends before it starts was given length 0.")

_INSTANT, _INTERVAL, _BEGIN, _END = range(4)
_DETAIL_KEYS = ("name", "eventType", "URI", "filename")
_CHUNKS_IN_BATCH = 4


class _Payload(msgspec.Struct, gc=False, frozen=True):
    """As much of a payload as the index needs. Most repeat, and each distinct one is looked at once."""

    type: Any = None
    name: Any = None
    eventType: Any = None
    URI: Any = None
    filename: Any = None
    id: Any = None
    status: Any = None


class _OldPayload(_Payload, gc=False, frozen=True):
    """Before markers had a phase."""

    interval: Any = None
    startTime: Any = None
    endTime: Any = None


_NOTHING = _OldPayload()
_NoObject = list[Any] | str | int | float | bool | None


class Request(NamedTuple):
    """One of the two markers of a network request."""

    track: int
    id: str
    start: int
    is_last: bool
    locator: int
    end: int
    category: int
    detail: int


def read_markers(
    entry: Entry, table: Table, piece: Extent | None, chunk_bytes: int, out: Sink
) -> tuple[list[Extent], list[Request]]:
    """Returns the chunks that locators count from, and the network markers, whose partners may be in another piece."""
    has_phases = "phase" in table
    names = ("data", "name", "category", *(("startTime", "endTime", "phase") if has_phases else ("time",)))
    chunks = table.read(names, chunk_bytes, piece, (_Payload if has_phases else _OldPayload) | _NoObject)
    parts: list[Extent] = []
    requests: list[Request] = []
    while some := list(islice(chunks, _CHUNKS_IN_BATCH)):
        parts += [rows.part for rows in some]
        requests += _Batch(entry, some, out).emit(has_phases, entry.profile.sheet.base + table.start)
    return parts, requests


class _Batch:
    def __init__(self, entry: Entry, chunks: list[Rows], out: Sink) -> None:
        self._entry, self._chunks, self._out = entry, chunks, out
        payloads = [payload for rows in chunks for payload in rows.payloads or [None] * rows.size]
        try:
            payloads, self._places = number(payloads)
        except TypeError:  # one of the keys holds an array or object
            self._places = np.arange(len(payloads))
        self._payloads: list[Any] = [each if isinstance(each, _Payload) else _NOTHING for each in payloads]

    def emit(self, has_phases: bool, offset: int) -> list[Request]:
        out, entry = self._out, self._entry
        phases, start_ms, end_ms = self._times() if has_phases else self._old_times()
        (starts, has_start), (ends, has_end) = (nanoseconds(ms, entry.profile.shift_ns) for ms in (start_ms, end_ms))
        usable = (phases >= 0) & (has_start | (phases == _END)) & (has_end | (phases == _INSTANT) | (phases == _BEGIN))
        out.problem(BAD_ROW, offset, len(usable) - int(np.count_nonzero(usable)))
        backwards = usable & (phases == _INTERVAL) & (ends < starts)
        out.problem(NEGATIVE_DURATION, offset, int(np.count_nonzero(backwards)))
        ends[backwards] = starts[backwards]

        names, details = self._labels()
        categories = np.append(out.strings(entry.profile.categories), 0)
        categories = categories[indexes(self._column("category"), len(categories))]
        base = entry.profile.sheet.base
        locators = np.concatenate([np.arange(rows.size) + (base + rows.part.start) for rows in self._chunks])
        is_request = np.array([each.type == "Network" for each in self._payloads])[self._places]

        def choose(wanted: Array) -> tuple[Array, EventFields]:
            rows = np.flatnonzero(wanted & usable)
            return rows, {
                "track": entry.track,
                "name": names[rows],
                "category": categories[rows],
                "detail": details[rows],
                "locator": locators[rows],
            }

        is_request &= phases <= _INTERVAL
        rows, fields = choose((phases == _INSTANT) & ~is_request)
        out.instants(starts[rows], **fields)
        rows, fields = choose((phases == _INTERVAL) & ~is_request)
        out.spans(starts[rows], ends[rows] - starts[rows], **fields)
        rows, fields = choose(phases >= _BEGIN)
        is_end = phases[rows] == _END
        # Pairs of different names cross freely, so each name is a pair key.
        pair_keys = entry.track << 32 | names[rows]
        out.edges(
            np.where(is_end, ends[rows], starts[rows]),
            np.where(is_end, Edge.END, Edge.BEGIN),
            pair_key=pair_keys,
            **fields,
        )

        rows = np.flatnonzero(is_request & usable)
        columns = (self._places, starts, locators, np.where(phases == _INSTANT, starts, ends), categories, details)
        return [
            Request(entry.track, str(whole(each.id)), start, each.status != "STATUS_START", *rest)
            for place, start, *rest in zip(*(column[rows].tolist() for column in columns), strict=True)
            for each in [self._payloads[place]]
        ]

    def _column(self, name: str) -> Array:
        return np.concatenate([rows.numbers(name) for rows in self._chunks])

    def _times(self) -> tuple[Array, Array, Array]:
        return indexes(self._column("phase"), _END + 1), self._column("startTime"), self._column("endTime")

    def _old_times(self) -> tuple[Array, Array, Array]:
        payloads, places = self._payloads, self._places
        starts = numbers([each.startTime for each in payloads])[places]
        ends = numbers([each.endTime for each in payloads])[places]
        traced = integers([_traced_phase(each) for each in payloads])[places]
        is_span = (traced < 0) & ((starts < ends) | (starts > ends))
        times = self._column("time")
        phases = np.where(is_span, _INTERVAL, traced.clip(_INSTANT))
        return phases, np.where(is_span, starts, times), np.where(is_span, ends, times)

    def _labels(self) -> tuple[Array, Array]:
        """Each marker's name and detail."""
        strings, string_keys = self._entry.strings, self._entry.profile.string_keys
        count = len(strings)
        labels = [text for each in self._payloads for text in _label(each, count, string_keys)]
        found = strings.among(text for text in labels if type(text) is int)
        texts = [text if type(text) is str else found[text] for text in labels]
        new_names, details = texts[0::2], texts[1::2]
        names = self._out.strings(new_names)[self._places]
        own = np.flatnonzero(names == 0)
        rows = indexes(self._column("name")[own], len(strings))
        firsts, places = distinct(rows)
        names[own] = self._out.strings([text or UNNAMED for text in strings.texts(rows[firsts])])[places]
        return names, self._out.strings(details)[self._places]


def _traced_phase(payload: _OldPayload) -> int:
    if payload.type != "tracing":
        return -1
    return _BEGIN if payload.interval == "start" else _END if payload.interval == "end" else _INSTANT


def _label(payload: _Payload, strings: int, string_keys: dict[str, list[str]]) -> tuple[str | int, str | int]:
    """The name that replaces the marker's own, if any, and the detail. Either may be the index of one of `strings`."""
    kind = payload.type if type(payload.type) is str else ""
    for key in _DETAIL_KEYS:
        if (value := getattr(payload, key)) is None:
            continue
        if type(value) is str or (key in string_keys.get(kind, ()) and 0 <= (value := natural(value)) < strings):
            return (value, "") if kind == "UserTiming" else ("Load" if kind == "Network" else "", value)
    return "Load" if kind == "Network" else "", ""


def emit_requests(requests: Iterable[Request], out: Sink) -> None:
    """A request runs from the start of its first marker to the end of its last."""
    spans: list[tuple[Request, Request | None]] = []
    begun: dict[tuple[int, str], int] = {}
    for request in sorted(requests):
        if not request.is_last:
            begun[request[:2]] = len(spans)
            spans.append((request, None))
        elif (place := begun.pop(request[:2], None)) is not None:
            spans[place] = spans[place][0], request
        else:
            spans.append((request, request))
    if spans:
        rows = [
            (first.track, first.start, first.category, first.detail, first.locator, end.end, end.locator, last is None)
            for first, last in spans
            for end in [last or first]
        ]
        track, start, category, detail, locator, end, end_locator, unfinished = np.array(rows, np.int64).T
        out.spans(
            start,
            np.maximum(end - start, 0),
            unfinished=unfinished,
            end_locator=end_locator,
            track=track,
            name=out.string("Load"),
            category=category,
            detail=detail,
            locator=locator,
        )
