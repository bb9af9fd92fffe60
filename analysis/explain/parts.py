"""Ways to divide up the time of one span."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, constant, first_of_greatest, run_starts, take
from ...core.columns import sort_table
from ...core.model import BY_THREAD, Array, Kind, Role
from ...index.reading.search import ids_at, row_ordinals, search_rows
from ...index.reading.store import Events, Index
from ..scope.selection import Scope, select, time_inside
from ..timeline.flows import flow_points, other_end
from ..timeline.navigation import events_at, longest_between

ITSELF = "(itself)"
UNKNOWN = "unknown"
_INTERRUPT = re.compile(
    r"irq_handler|softirq|ipi|x86_irq_vectors_\w+|local_timer|reschedule|call_function(?:_single)?|irq_work|x86_platform_ipi"
)
"""The names of the kernel's spans that are interrupts."""


class Share(NamedTuple):
    amount: float
    """Nanoseconds, or samples."""
    events: int = 0
    evidence: int | None = None
    """The event that adds most."""


Shares = dict[tuple[str, str], Share]
"""By name and detail."""


class Span:
    def __init__(self, index: Index, id: int) -> None:
        self.index, self.id, event = index, id, index.events(id)
        self.start, self.end, self.own, self.track, self.lane, self.depth, self.thread = (
            int(event[key][0]) for key in ("start", "end", "self", "track", "lane", "depth", "thread")
        )
        self.duration = self.end - self.start
        self.is_async = index.catalog.tracks[self.track].role is Role.ASYNC

    def on_thread(self, role: Role, where: str = "") -> Scope:
        """Its time, on its thread's tracks of this role."""
        tracks = np.flatnonzero((self.index.track_threads == self.thread) & (self.index.track_roles == role))
        return Scope(self.start, self.end, frozenset(tracks.tolist()), where)


class _Sums:
    """Amounts by a string id, or by a pair of them."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._found = dict.fromkeys(("key", "sum", "count", "greatest", "event"), np.zeros(0, np.int64))

    def add(self, names: Array, details: Array | None, amounts: Array, events: Events) -> None:
        keys = names if details is None else details << 32 | names
        new = {"key": keys, "sum": amounts, "count": constant(1, len(keys)), "greatest": amounts, "event": events["id"]}
        self._found = _by_key(concatenate([self._found, _by_key(new)]))

    def shares(self) -> Shares:
        keys, strings = self._found["key"], self._index.strings
        shares = map(Share, *(self._found[name].tolist() for name in ("sum", "count", "event")))
        return dict(zip(zip(strings(keys & 0xFFFFFFFF), strings(keys >> 32), strict=True), shares, strict=True))


def _by_key(table: Columns) -> Columns:
    table = sort_table(table, "key")
    starts = run_starts(table["key"])
    best = first_of_greatest(table["greatest"], starts, np.maximum.reduceat(table["greatest"], starts))
    return take(table, best) | {name: np.add.reduceat(table[name], starts) for name in ("sum", "count")}


def by_descendant(span: Span) -> Shares:
    """Self time by name. It adds up to the span's duration."""
    sums = _Sums(span.index)
    for events in select(span.index, Scope(tracks=frozenset([span.track])), [Kind.SPAN], (span.start, span.end - 1)):
        if len(inner := events.where((events["depth"] > span.depth) & (events["lane"] == span.lane))):
            sums.add(inner["name"], None, inner["self"], inner)
    return {(ITSELF, ""): Share(span.own, 1, span.id)} | sums.shares()


def by_state(span: Span) -> Shares:
    """The thread's states; a wait has the system call that it was in as its detail. It adds up too, or is empty."""
    index, scope, shares = span.index, span.on_thread(Role.STATE), Shares()
    for states in select(index, scope, [Kind.ACTIVITY]):
        inside = time_inside(states, scope)[0]
        state_names, calls = index.strings(states["name"]), _calls_at(span, np.maximum(states["start"], span.start))
        for id, name, call, time in zip(states["id"].tolist(), state_names, calls, inside.tolist(), strict=True):
            key = (name, call if name in ("blocked", "sleeping") else "")
            known = shares.get(key, Share(0))
            is_longest = known.evidence is None or time * known.events > known.amount
            shares[key] = Share(known.amount + time, known.events + 1, id if is_longest else known.evidence)
    if shares and (missing := span.duration - sum(share.amount for share in shares.values())):
        shares[UNKNOWN, ""] = Share(missing)
    return {key: share for key, share in shares.items() if share.amount}


def by_system_call(span: Span) -> Shares:
    sums, scope = _Sums(span.index), span.on_thread(Role.THREAD, "category=syscall")
    for calls in select(span.index, scope, [Kind.SPAN]):
        if len(calls := calls.where(calls["id"] != span.id)):
            sums.add(calls["name"], calls["detail"], time_inside(calls, scope)[0], calls)
    return sums.shares()


def _calls_at(span: Span, times: Array) -> list[str]:
    """The system call that the thread is in at each time, with its file."""
    index, texts = span.index, np.full(len(times), "", object)
    tracks = span.on_thread(Role.THREAD).tracks or ()
    kernel = [track for track in tracks if index.catalog.tracks[track].name == "kernel"]
    for row in np.flatnonzero(
        np.isin(index.rows.track, kernel) & (index.rows.kind == Kind.SPAN) & (index.rows.depth == 0)
    ):
        before = search_rows(index, np.full(len(times), row), times, "right") - 1
        calls = index.events(ids_at(index, np.maximum(before, row_ordinals(index, row)[0])))
        holds = (calls["start"] <= times) & (calls["end"] > times)
        pairs = zip(*(index.strings(calls[key][holds]) for key in ("name", "detail")), strict=True)
        texts[holds] = [f"{name} {detail}".rstrip() for name, detail in pairs]
    return list(texts)


def culprit(index: Index, state_id: int) -> str:
    """Who ended a wait, or who had the CPU meanwhile; nothing if the trace does not say."""
    state = index.events(state_id)
    name, start, end = index.string(int(state["name"][0])), int(state["start"][0]), int(state["end"][0])
    if name == "running":
        return ""
    if name == "runnable":
        return next(_rivals(index, int(state["thread"][0]), start, end), "")
    points = flow_points(index, state_id, forward=False)
    if not points or (source := other_end(index, points[0], forward=False)) is None:
        return ""
    return f"woken by {_waker(index, index.events(source))}"


def _waker(index: Index, wake: Events) -> str:
    """An interrupt runs on whichever thread has the CPU, which then has nothing to do with the wake."""
    thread, context = int(wake["thread"][0]), index.string(int(wake["detail"][0]))
    waker = index.catalog.threads[thread]
    if context == BY_THREAD and waker.tid != 0:
        return waker.label
    rows = np.flatnonzero((index.rows.kind == Kind.SPAN) & (index.rows.track == wake["track"][0]))
    around = events_at(index, rows, int(wake["start"][0]))
    spans = zip(around["depth"].tolist(), index.strings(around["name"]), index.strings(around["detail"]), strict=True)
    handlers = [(name, detail) for _, name, detail in sorted(spans) if _INTERRUPT.fullmatch(name)]
    # Times can tie, so where the event's own flags tell the kind of interrupt, a span of another kind is not the one.
    if handlers and context in ("", "softirq" if handlers[-1][0] == "softirq" else "hardirq"):
        return f"an interrupt ({' '.join(handlers[-1]).rstrip()})"
    if context in ("softirq", "NMI"):
        return f"an interrupt ({context})"
    is_timer = any(name.endswith("hrtimer_expire") for name in index.strings(around["name"]))
    return "an interrupt" if context or is_timer or waker.tid == 0 else waker.label


def _rivals(index: Index, thread: int, start: int, end: int) -> Iterator[str]:
    """On the CPU where the thread ran next."""
    for events in select(index, Scope(where="kind:device"), [Kind.ACTIVITY], starting=(end, end)):
        for row in events.where(events["thread"] == thread)["row"].tolist():
            if (id := longest_between(index, row, start, end, Scope())) is not None:
                rival, cpu = index.events(id), index.catalog.tracks[index.rows.track[row]].name
                yield f"while {index.catalog.threads[rival['thread'][0]].label} had {cpu}"
