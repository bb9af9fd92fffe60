"""Some time of one thread, and the ways to divide it up."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, first_of_greatest, run_starts, take, unique, where
from ...core.columns import length, sort_order
from ...core.model import Array, Kind, Role
from ...core.progress import checkpoint
from ...index.layout import PAGE_EVENTS
from ...index.reading.search import ids_at, page_events, pages_between, row_ordinals, search_rows
from ...index.reading.store import Events, Index, kept_on_index
from ..scope.selection import Scope, time_inside
from ..timeline.busy import Basis, busy_of
from ..timeline.sums import cpu_of, working_of
from ..timeline.waits import are_waits
from .threads import Event, ends_of, event_of, threads_of

ITSELF = "(itself)"
NO_SPAN = "(no span)"
OTHER_NAMES = "(other names)"
UNKNOWN = "unknown"

_PAGES_AT_ONCE = 2048
_SAMPLED_PAGES = 512
_MOST_NAMES = 10_000
_MOST_DETAILS = 2 * _SAMPLED_PAGES * PAGE_EVENTS


class Share(NamedTuple):
    amount: float
    """Nanoseconds, or samples."""
    events: int = 0
    evidence: int | None = None
    """The event that adds most."""
    is_estimated: bool = False
    """Whether it was worked out from a sample of the events."""


Shares = dict[tuple[str, str], Share]
"""By name and detail."""


class Stretch:
    """Unless it is `exact`, a long one is judged by a sample of its events, so the cost has a bound."""

    def __init__(
        self, index: Index, thread: int, start: int, end: int, id: int | None = None, exact: bool = False
    ) -> None:
        """`id` is the span, if it is one."""
        self.index, self.thread, self.start, self.end, self.id, self.exact = index, thread, start, end, id, exact
        self.duration, self.threads = end - start, threads_of(index)
        self.rows, self.scope = self.threads.rows(thread), Scope(start, end)

    def sampled(self) -> "Stretch":
        return stretch_of(self.index, self.thread, self.start, self.end, self.id)

    @property
    def is_async(self) -> bool:
        return self.id is not None and is_async(self.index, self.id)

    @property
    def cpu_ns(self) -> int | None:
        """The CPU time of its span, if it is one and the trace says."""
        return None if self.id is None or (cpu := int(self.index.events(self.id)["cpu"][0])) < 0 else cpu

    @property
    def busy_ns(self) -> int:
        return int(busy_of(self.index).between(self.start, self.end, np.array([self.thread]))[self.thread])

    def events(self, rows: Array) -> Iterator[tuple[Events, float]]:
        """Those that touch it, in batches; and for how many events each of a batch stands."""
        if not len(rows):
            return
        pages, _ = pages_between(self.index, rows, self.start, self.end - 1)
        parts = [(pages[first : first + _PAGES_AT_ONCE], 1.0) for first in range(0, len(pages), _PAGES_AT_ONCE)]
        if not self.exact and len(pages) > 2 * _SAMPLED_PAGES:  # all that hold long events, and some of the others
            longest = np.argpartition(-self.index.pages["peak"][pages], _SAMPLED_PAGES)[:_SAMPLED_PAGES]
            others = np.delete(pages, longest)
            some = others[np.linspace(0, len(others) - 1, _SAMPLED_PAGES).astype(np.int64)]
            parts = [(pages[np.sort(longest)], 1.0), (some, len(others) / _SAMPLED_PAGES)]
        for done, (part, weight) in enumerate(parts):
            checkpoint(done / len(parts) if self.exact else None)
            events = self.index.events(page_events(self.index, part))
            touches = (events["start"] < self.end) & ((events["end"] > self.start) | (events["start"] >= self.start))
            if len(events := events.where(touches)):
                yield events, weight

    def inside(self, events: Events) -> Array:
        found: Array = np.minimum(ends_of(events), self.end) - np.maximum(events["start"], self.start)
        return found

    @cached_property
    def span_rows(self) -> Array:
        """Below its span; or else those of the program's own spans, or of its calls if it has none."""
        table, rows = self.index.rows, self.rows.spans
        if self.id is not None:
            span = self.index.events(self.id)
            is_below = (table.lane == span["lane"][0]) & (table.depth > span["depth"][0]) & (table.kind == Kind.SPAN)
            return np.flatnonzero(is_below & (table.track == span["track"][0]))
        tracks = self.index.catalog.tracks
        own = rows[[tracks[track].name != "kernel" for track in table.track[rows].tolist()]]
        own = own if (apart := ~np.isin(table.track[own], table.track[self.rows.calls])).sum() == 0 else own[apart]
        rows = self.threads.of_one_source(own if len(own) else rows)
        return rows.compress(table.lane[rows] == 0)

    def _inner_spans(self) -> Iterator[tuple[Events, Array, Array, float]]:
        """As `events`, with `time_inside`."""
        busy = busy_of(self.index)
        for spans, weight in self.events(self.span_rows):
            inside, own = time_inside(spans, self.scope)
            if self.id is None:  # a long wrapper's own time is no more than the time between its children
                is_long = (spans["inner"] > 0) & (spans["duration"] > 2 * self.duration)
                is_inner = ~(is_long & np.isin(spans["id"], busy.wrapper[self.span_rows]))
                if busy.basis[self.thread] == Basis.CPU:  # and so is that of a loop which has no CPU time
                    is_inner &= (spans["cpu"] >= 0) | (spans["inner_cpu"] == 0)
                spans, inside, own = spans.where(is_inner), inside[is_inner], own[is_inner]
            yield spans, inside, own, weight

    @cached_property
    def _nested(self) -> dict[str, Shares]:
        sums = {name: _Sums(self.index) for name in ("self", "waits", "off_cpu")}
        for spans, _, own, weight in self._inner_spans():
            sums["self"].add(spans, own, weight, spans["name"])
            if (is_wait := are_waits(spans)).any():
                waits = spans.where(is_wait)
                sums["waits"].add(waits, own[is_wait], weight, waits["name"], waits["detail"], zeros=False)
            if (spans["cpu"] >= 0).any():
                sums["off_cpu"].add(spans, _off_cpu(spans) * (own / spans["self"].clip(1)), weight, spans["name"])
        return {name: each.shares() for name, each in sums.items()}

    @cached_property
    def spans(self) -> Shares:
        """Self time by name. It adds up to the duration."""
        shares = self._nested["self"]
        if self.id is not None:
            return {(ITSELF, ""): Share(int(self.index.events(self.id)["self"][0]), 1, self.id)} | shares
        rest = self.duration - sum(share.amount for share in shares.values())
        return shares | ({(NO_SPAN, ""): Share(rest)} if rest > 0 else {})

    @cached_property
    def totals(self) -> Shares:
        """Whole time by name, with the depth as the detail."""
        sums = _Sums(self.index)
        for spans, inside, _, weight in self._inner_spans():
            sums.add(spans, inside, weight, spans["name"], spans["depth"])
        return sums.shares(by_depth=True)

    @cached_property
    def waits(self) -> Shares:
        """The self time of the spans that are waits by their names."""
        shares = self._nested["waits"].copy()
        if self.id is not None and are_waits(span := self.index.events(self.id))[0]:
            name, detail = self.index.strings(np.append(span["name"], span["detail"]))
            shares[name, detail] = Share(int(span["self"][0]), 1, self.id)
        return shares

    @cached_property
    def off_cpu(self) -> Shares:
        """The part of each name's self time that its CPU time leaves over."""
        shares = self._nested["off_cpu"].copy()
        if self.id is not None:
            shares[ITSELF, ""] = Share(int(_off_cpu(self.index.events(self.id))[0]), 1, self.id)
        return {key: share for key, share in shares.items() if share.amount}

    @cached_property
    def states(self) -> Shares:
        """A wait has the system call that it was in as its detail. It adds up too, or is empty."""
        sums = _Sums(self.index)
        for states, weight in self.events(self.rows.states):
            calls = self.calls_at((states["start"] + states["end"]) // 2)
            is_known = (calls >= 0) & np.isin(states["name"], self.threads.asleep)
            name, file = (self.index.gather(key, calls * is_known) * is_known for key in ("name", "detail"))
            sums.add(states, self.inside(states), weight, states["name"], name, file, zeros=False)
        shares = sums.shares()
        if shares and (missing := self.duration - sum(share.amount for share in shares.values())) > 0:
            shares[UNKNOWN, ""] = Share(missing)
        return shares

    @cached_property
    def calls(self) -> Shares:
        """Time in system calls, by name and file."""
        sums = _Sums(self.index)
        for spans, weight in self.events(self.rows.calls):
            calls = spans.where(self.threads.are_calls(spans))
            sums.add(calls, self.inside(calls), weight, calls["name"], calls["detail"])
        return sums.shares()

    @cached_property
    def sampled_ns(self) -> float:
        """The running time that its samples stand for."""
        interval, batches = busy_of(self.index).sample_ns, self.events(self.rows.samples)
        return sum((cpu_of(each, Kind.SAMPLE) + working_of(each) * interval).sum() * weight for each, weight in batches)

    def calls_at(self, times: Array) -> Array:
        """The system call that the thread is in at each time, or -1."""
        index, found = self.index, np.full(len(times), -1)
        for row in self.rows.calls.tolist():
            before = search_rows(index, np.full(len(times), row), times, "right") - 1
            spans = index.events(ids_at(index, np.maximum(before, row_ordinals(index, row)[0])))
            holds = (spans["start"] <= times) & (spans["end"] > times) & self.threads.are_calls(spans)
            found[holds] = spans["id"][holds]
        return found

    def slowest_call(self) -> Event | None:
        """For a log without durations: one of the calls of a name and file after which half of its time passed."""
        for calls, weight in self.events(self.rows.calls):
            gaps = np.diff(calls["start"], append=self.end) * (np.diff(calls["id"], append=calls["id"][-1] + 1) == 1)
            _, firsts, places = np.unique(calls["detail"] << 32 | calls["name"], return_index=True, return_inverse=True)
            if (sums := np.bincount(places, gaps) * weight).max() * 2 >= self.duration:
                return event_of(self.index, int(calls["id"][firsts[sums.argmax()]]))
        return None

    def longest_gap(self) -> tuple[int, int]:
        """The longest time in which it was in no span, wrappers that hold all of it aside."""
        index, rows = self.index, self.span_rows
        for depth in unique(index.rows.depth[rows]).tolist():
            pages, _ = pages_between(index, rows[index.rows.depth[rows] == depth], self.start, self.end - 1)
            start, reach, busy = (index.pages[name][pages] for name in ("start", "reach", "busy"))
            # A page stands for its events, unless it is one of those with most room between them.
            is_opened = np.isin(np.arange(len(pages)), [0, len(pages) - 1, *np.argsort(start + busy - reach)[:64]])
            spans = index.events(page_events(index, pages[is_opened & (len(pages) > 0)]))
            starts, ends = (
                np.sort(np.append(whole[~is_opened], edges)).clip(self.start, self.end)
                for whole, edges in ((start, spans["start"]), (reach, spans["end"]))
            )
            if not (ends - starts == self.duration).any():
                starts, ends = np.append(self.start, ends), np.append(starts, self.end)
                return int(starts[best := (ends - starts).argmax()]), int(ends[best])
        return self.start, self.end


@kept_on_index(32)
def stretch_of(index: Index, thread: int, start: int, end: int, id: int | None) -> Stretch:
    """Sampled. The same one is often asked for again: as what is typical, or by a finding's explanation."""
    return Stretch(index, thread, start, end, id)


def is_async(index: Index, span: int) -> bool:
    return index.catalog.tracks[index.events(span)["track"][0]].role is Role.ASYNC


def _off_cpu(spans: Events) -> Array:
    return np.where(spans["cpu"] < 0, 0, spans["self"] - spans["self_cpu"]).clip(0)


class _Sums:
    """Amounts by some string ids. The first is the name, and the others make up the detail."""

    def __init__(self, index: Index) -> None:
        self._index, self._parts, self._is_estimated = index, list[Columns](), False

    def add(self, events: Events, amounts: Array, weight: float, *keys: Array, zeros: bool = True) -> None:
        """Without `zeros`, events that add nothing are not counted either."""
        self._is_estimated |= weight != 1
        table = {f"key {place}": key.astype(np.uint32) for place, key in enumerate(keys)}
        table |= dict.fromkeys(("amount", "most"), amounts.astype(np.int64))
        table |= {"count": np.ones(len(amounts), np.int64), "id": events["id"]}
        if length(table := table if zeros else where(table, amounts != 0)):
            table = _added_up([table])
            if weight != 1:
                table |= {name: np.rint(table[name] * weight).astype(np.int64) for name in ("amount", "count")}
            self._parts.append(table)
        if sum(map(length, self._parts[1:])) > max(length(self._parts[0]) // 2 if self._parts else 0, _MOST_DETAILS):
            self._parts = [_added_up(self._parts)]

    def shares(self, by_depth: bool = False) -> Shares:
        """Of a flood, the smallest lose their details, or else their names. `by_depth`, they are left out."""
        if not self._parts:
            return {}
        table, self._parts = _added_up(self._parts), []
        keys, shares = [name for name in table if name.startswith("key")], Shares()
        has_details = len(keys) > 1 and not by_depth
        if length(table) > (most := _MOST_DETAILS if has_details else _MOST_NAMES):
            is_large = np.zeros(length(table), bool)
            is_large[np.argpartition(-table["amount"], most)[:most]] = True
            if has_details:
                table = _added_up([table | {key: table[key] * is_large for key in keys[1:]}])
            else:
                rest = Share(int(table["amount"].sum(where=~is_large)), int(table["count"].sum(where=~is_large)))
                table, shares = where(table, is_large), {} if by_depth else {(OTHER_NAMES, ""): rest}
        texts = [self._index.strings(table[key].astype(np.int64)) for key in keys[: 1 if by_depth else None]]
        texts += [list(map(str, table[keys[1]].tolist()))] if by_depth else []
        figures = (table[name].tolist() for name in ("amount", "count", "id"))
        for name, *details, amount, count, id in zip(*texts, *figures, strict=True):
            key = name, " ".join(details).strip()
            known = shares.get(key, Share(0, 0, id))  # two addresses can have one function's name
            shares[key] = Share(known.amount + amount, known.events + count, known.evidence, self._is_estimated)
        return shares


def _added_up(parts: list[Columns]) -> Columns:
    """A row for each distinct key, with the first `id` that added `most`. The parts are emptied, to spare memory."""

    def column(name: str) -> Array:
        return np.concatenate([part.pop(name) for part in parts])

    keys = {name: column(name) for name in list(parts[0]) if name.startswith("key")}
    order = sort_order(*reversed(keys.values()))
    starts = run_starts(*(keys := take(keys, order)).values())
    table = take(keys, starts) | {name: np.add.reduceat(column(name)[order], starts) for name in ("amount", "count")}
    table["most"] = np.maximum.reduceat(most := column("most")[order], starts)
    return table | {"id": column("id")[order][first_of_greatest(most, starts, table["most"])]}
