"""What each phase becomes."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np

from ...core.arrays import distinct, scramble, unique
from ...core.model import MAX_TIME_NS, Array, FlowStep, Id, Problem, Role, Thread, Track
from ...core.numbering import floats, integers, number
from ..contract import EventFields, Sink, Values
from ..json.values import as_text, identifier
from .decoding import ABSENT, Decoded, Decoder, at, hash_ids
from .legend import CARRIER, Legend, Place

NEGATIVE_DURATION = Problem("negative_duration", "A span with a negative duration was given length 0.")
BAD_COUNTER = Problem("bad_counter", "A counter value that is not a finite number was skipped.")
UNSUPPORTED = Problem("unsupported", "Objects, memory dumps, clock syncs or embedded system traces were skipped.")

PAUSE = "linux:schedule"
"""uftrace's name for time off the CPU. After a preemption it writes only the end, which must not close a call."""


@lru_cache(1 << 15, typed=True)
def thread_of(pid: Any, tid: Any) -> Thread:
    pid, tid = identifier(pid), identifier(tid)
    pid = 0 if pid is None else pid
    return Thread(pid, pid if tid is None else tid)


def id_key(event: Any) -> tuple[str, Id]:
    """An event's id as text, and the pid that it is private to."""
    if event.id is None and isinstance(event.id2, dict):
        if "local" in event.id2:
            return str(event.id2["local"]), event.pid if type(event.pid) is int else thread_of(event.pid, None).pid
        return as_text(event.id2.get("global")), None
    return as_text(event.id), None


def _keys(batch: "Batch", rows: Array, *others: Values) -> Array:
    """A hash of each event's id together with some other columns."""
    keys = batch.column("id", rows).copy()
    if len(without := np.flatnonzero(keys == 0)):
        events, places = batch.distinct_events(rows[without])
        texts, pids = zip(*map(id_key, events), strict=True)
        private = integers([0 if pid is None else hash(str(pid)) for pid in pids])
        keys[without] = (hash_ids(texts) + private).take(places)
    mixed = np.zeros(1, np.int64)
    for other in others:
        mixed = scramble(mixed ^ other).view(np.int64)
    keys += mixed
    return keys


class Batch:
    """The events of some chunks, on their way to a sink."""

    def __init__(self, chunks: list[Decoded], locators: Array, decoder: Decoder, out: Sink, legend: Legend) -> None:
        self.out, self.legend, self.locators = out, legend, locators
        self._blank_names = [decoder.values["name"].get(name, -1) for name in (None, "")]
        self._pause_name = decoder.values["name"].get(PAUSE)
        self._values = {key: list(values) for key, values in decoder.values.items()}
        sizes, counts = [len(chunk.places) for chunk in chunks], [chunk.decoded for chunk in chunks]
        befores = zip(chunks, accumulate([0, *counts[:-1]]), strict=True)
        self._places: Any = _join([each.places + before if before else each.places for each, before in befores], sizes)
        self._all = np.arange(len(locators))
        """Picking these rows costs nothing."""
        self._own = {key: _join([chunk.own[key] for chunk in chunks], sizes) for key in chunks[0].own}
        parts = {key: [chunk.shared[key] for chunk in chunks] for key in chunks[0].shared}
        parts["other"] = _counted_on(parts["other"], [len(chunk.others) for chunk in chunks])
        parts["detail"] = _counted_on(parts["detail"], [len(chunk.details) for chunk in chunks])
        self._shared = {key: _join(each, counts) for key, each in parts.items()}
        self._others = [None, *chain.from_iterable(chunk.others for chunk in chunks)]
        if details := [detail for chunk in chunks for detail in chunk.details]:
            self._shared["detail"] = np.append(0, out.strings(details)).take(self._shared["detail"])
        if legend.base_ns:
            times = self._own["ts"]
            moved = np.clip(times + legend.base_ns, 1 - MAX_TIME_NS, MAX_TIME_NS - 1)
            self._own["ts"] = np.where(times == ABSENT, ABSENT, moved)

    def emit(self, handlers: dict[str, Callable[["Batch", Array], None]]) -> None:
        if self.legend.has_carriers:
            handlers = handlers | {CARRIER: lambda *_: None}
        chosen_handlers, places = number([handlers.get(phase, _unsupported) for phase in self._values["ph"]])
        chosen = self._spread(at(places.astype(np.min_scalar_type(len(places))), self._shared["ph"]), self._all)
        for place, handler in enumerate(chosen_handlers):
            if len(rows := self._rows(chosen == place)):
                handler(self, rows)
        if len(rows := self._rows(self._spread(self._shared["bound"], self._all))):
            _bound_flows(self, rows)

    def _rows(self, wanted: Array | int) -> Array:
        return np.flatnonzero(wanted) if not isinstance(wanted, int) else self._all if wanted else self._all[:0]

    def _pick(self, values: Array | int, rows: Array) -> Any:
        return values if rows is self._all else at(values, rows)

    def _spread(self, shared: Array | int, rows: Array) -> Any:
        if isinstance(shared, int):
            return shared
        if len(shared) and (shared == shared[0]).all():
            return int(shared[0])
        return shared.take(self._pick(self._places, rows))

    def events(self, rows: Array) -> list[Any]:
        """The objects of rows whose phase is not plain. Rows may share one: see `Decoded`."""
        return list(map(self._others.__getitem__, self.column("other", rows).tolist()))

    def distinct_events(self, rows: Array) -> tuple[list[Any], Array]:
        """The same with each object once, and each row's place among them."""
        firsts, places = distinct(np.ascontiguousarray(self.column("other", rows)))
        return self.events(rows.take(firsts)), places

    def column(self, key: str, rows: Array) -> Array:
        return np.broadcast_to(self.values(key, rows), len(rows))

    def values(self, key: str, rows: Array) -> Any:
        """One number if the whole batch has the same, which then costs nothing."""
        return self._pick(self._own[key], rows) if key in self._own else self._spread(self._shared[key], rows)

    def are_pauses(self, rows: Array) -> Array | None:
        """None if none is."""
        if self._pause_name is None or not (found := self.column("name", rows) == self._pause_name).any():
            return None
        return np.asarray(found)

    def are_ends(self, rows: Array) -> Any:
        return self._spread(self._has_phase("EeF"), rows)

    def _has_phase(self, phases: str) -> Any:
        return at(integers([phase in set(phases) for phase in self._values["ph"]]), self._shared["ph"])

    def fields(self, rows: Array, of_edges: bool = False) -> EventFields:
        """The columns of events on their thread's own track."""
        tracks, names, categories = self._shared_fields
        if of_edges:  # an `E` closes the innermost span whatever its name, as does another end that has none
            given = self._shared["name"]
            is_blank = (given == self._blank_names[0]) | (given == self._blank_names[1])
            names = names * (1 - (self._has_phase("E") | self._has_phase("eF") & is_blank))
        shared = tracks, names, categories, self._shared["detail"]
        track, name, category, detail = (self._spread(values, rows) for values in shared)
        locator = self._pick(self.locators, rows)
        return {"track": track, "name": name, "category": category, "detail": detail, "locator": locator}

    @cached_property
    def _shared_fields(self) -> list[Array | int]:
        tracks = at(self._thread_tracks, self._threads[1])
        return [tracks, at(self._names, self._shared["name"]), at(self._categories, self._shared["cat"])]

    @property
    def threads(self) -> list[Thread]:
        return self._threads[0]

    def thread_ids(self, rows: Array) -> Array:
        return np.broadcast_to(self._spread(at(self._thread_ids, self._threads[1]), rows), len(rows))

    def process_tracks(self, rows: Array, role: Role, names: list[str], places: Array) -> Array:
        """For each row, the track of its process that has the name at its place."""
        pairs = self.column("pid", rows) * len(names) + places
        present = unique(pairs)
        pids, name_places = (part.tolist() for part in np.divmod(present, len(names)))
        written = [Thread(thread_of(self._values["pid"][pid], None).pid) for pid in pids]
        processes = self.out.threads([self.legend.place(process).thread for process in written]).tolist()
        tracks = [Track(process, role, names[place]) for process, place in zip(processes, name_places, strict=True)]
        found: Array = self.out.tracks(tracks).take(present.searchsorted(pairs))
        return found

    def are_activities(self, rows: Array) -> Array:
        wanted = np.array([place.role in (Role.STATE, Role.DEVICE) for place in self._homes])
        return np.broadcast_to(self._spread(at(wanted, self._threads[1]), rows), len(rows)).astype(bool)

    def count(self, problem: Problem, rows: Array) -> None:
        self.out.located_problem(problem, self.locators[rows])

    @cached_property
    def category_texts(self) -> list[str]:
        return [as_text(category) for category in self._values["cat"]]

    @cached_property
    def _categories(self) -> Array:
        return self.out.strings(self.category_texts)

    @cached_property
    def name_texts(self) -> list[str]:
        return _name_texts(self._values["name"])

    @cached_property
    def _names(self) -> Array:
        """Of those that are in this batch."""
        names, used = self._values["name"], np.flatnonzero(np.bincount(np.atleast_1d(self._shared["name"])))
        ids = np.zeros(len(names), np.int64)
        ids[used] = self.out.strings(_name_texts(map(names.__getitem__, used.tolist())))
        return ids

    @cached_property
    def _threads(self) -> tuple[list[Thread], Array | int]:
        pids, tids = self._values["pid"], self._values["tid"]
        pairs = self._shared["pid"] * len(tids) + self._shared["tid"]
        places: Array | int
        if isinstance(pairs, int):
            present, places = [pairs], 0
        else:
            firsts, places = distinct(pairs)
            present = pairs[firsts].tolist()
        return [thread_of(pids[pair // len(tids)], tids[pair % len(tids)]) for pair in present], places

    @cached_property
    def _homes(self) -> list[Place]:
        return list(map(self.legend.place, self.threads))

    @cached_property
    def _thread_ids(self) -> Array:
        return self.out.threads([place.thread for place in self._homes])

    @cached_property
    def _thread_tracks(self) -> Array:
        owners = zip(self._thread_ids.tolist(), self._homes, strict=True)
        return self.out.tracks([Track(thread, place.role, place.track) for thread, place in owners])


def _name_texts(names: Iterable[Any]) -> list[str]:
    return [name if type(name) is str else as_text(name, "(unnamed)") for name in names]


def _counted_on(parts: list[Array | int], counts: list[int]) -> list[Array | int]:
    """Places in several lists, from 1, as places in all of them end to end. 0 stays."""
    return [part + (part > 0) * before for part, before in zip(parts, accumulate([0, *counts[:-1]]), strict=True)]


def _join(parts: list[Array | int], counts: list[int]) -> Array | int:
    if len(parts) == 1 and getattr(parts[0], "itemsize", 8) == 8:
        return parts[0]
    if all(isinstance(part, int) and part == parts[0] for part in parts):
        return parts[0]
    filled = [np.full(n, part) if isinstance(part, int) else part for part, n in zip(parts, counts, strict=True)]
    return np.concatenate(filled, dtype=np.int64)


def _activities(batch: Batch, rows: Array) -> None:
    categories = batch.column("cat", rows)
    fields = batch.legend.activity_fields(batch.out, batch.fields(rows), batch.category_texts, categories)
    batch.out.activities(batch.column("ts", rows), batch.column("dur", rows).clip(0), **fields)


def _complete(batch: Batch, rows: Array) -> None:
    if batch.legend.stand_ins and (apart := batch.are_activities(rows)).any():
        _activities(batch, rows[apart])
        if not len(rows := rows[~apart]):
            return
    start, duration = batch.column("ts", rows), batch.column("dur", rows)
    unfinished: Array | int = 0
    if duration.min() < 0:
        unfinished = (duration == ABSENT) | (duration == -1000)
        batch.count(NEGATIVE_DURATION, rows[(duration < 0) & ~unfinished])
        duration = np.maximum(duration, 0)
    batch.out.spans(start, duration, unfinished=unfinished, cpu=batch.values("tdur", rows), **batch.fields(rows))


def _edge(batch: Batch, rows: Array) -> None:
    emit_edges(batch, rows, batch.are_pauses(rows))


def emit_edges(batch: Batch, rows: Array, is_pause: Array | None = None) -> None:
    fields = batch.fields(rows, of_edges=True)
    key = None if is_pause is None else np.where(is_pause, -1, 0) ^ fields["track"]
    batch.out.edges(
        batch.column("ts", rows), batch.are_ends(rows), pair_key=key, cpu=batch.values("tts", rows), **fields
    )


def _instant(batch: Batch, rows: Array) -> None:
    fields = batch.fields(rows)
    if len(kept := np.flatnonzero(batch.column("other", rows))):
        scopes = [event.s for event in batch.events(rows[kept])]
        tracks = np.array(np.broadcast_to(fields["track"], len(rows)))
        wide = kept[[scope == "p" for scope in scopes]]
        tracks[wide] = batch.process_tracks(rows[wide], Role.THREAD, [""], np.zeros_like(wide))
        tracks[kept[[scope == "g" for scope in scopes]]] = batch.out.track(Track(0))
        fields |= {"track": tracks, "thread": batch.thread_ids(rows)}
    batch.out.instants(batch.column("ts", rows), **fields)


def _async_fields(batch: Batch, rows: Array) -> EventFields:
    events, places = batch.distinct_events(rows)
    fields = batch.fields(rows, of_edges=True)
    fields["track"] = batch.process_tracks(rows, Role.ASYNC, batch.category_texts, batch.column("cat", rows))
    fields["thread"] = batch.thread_ids(rows)
    scopes = [hash(str(event.scope)) if event.scope else 0 for event in events]
    fields["key"] = _keys(batch, rows, fields["category"], integers(scopes).take(places) if any(scopes) else 0)
    return fields


def _async_edge(batch: Batch, rows: Array) -> None:
    fields = _async_fields(batch, rows)
    batch.out.edges(batch.column("ts", rows), batch.are_ends(rows), pair_key=fields["key"], **fields)


def _async_instant(batch: Batch, rows: Array) -> None:
    fields = _async_fields(batch, rows)
    del fields["key"]
    batch.out.instants(batch.column("ts", rows), **fields)


def _flow(batch: Batch, rows: Array) -> None:
    events, places = batch.distinct_events(rows)
    out, step, bound, plain = map(
        int, (FlowStep.OUT, FlowStep.IN | FlowStep.OUT, FlowStep.IN, FlowStep.IN | FlowStep.NEXT)
    )
    steps = [out if e.ph == "s" else step if e.ph == "t" else bound if e.bp == "e" else plain for e in events]
    fields = batch.fields(rows)
    fields["key"] = _keys(batch, rows, fields["category"], fields["name"])
    batch.out.flows(batch.column("ts", rows), integers(steps).take(places), **fields)


def _bound_flows(batch: Batch, rows: Array) -> None:
    rows = rows[batch.column("ts", rows) != ABSENT]
    events = batch.events(rows)
    steps = [(FlowStep.OUT if event.flow_out else 0) | (FlowStep.IN if event.flow_in else 0) for event in events]
    fields = batch.fields(rows)
    fields["key"] = integers([hash(("bind_id", str(event.bind_id))) for event in events])
    batch.out.flows(batch.column("ts", rows), integers(steps), **fields)


def _counter(batch: Batch, rows: Array) -> None:
    events = batch.events(rows)
    all_args = [event.args for event in events]
    counts = integers(list(map(len, all_args)))
    ids, id_places = number([None if event.id is event.id2 is None else id_key(event)[0] for event in events])
    keys, key_places = number(chain.from_iterable(all_args))
    rows, id_places = rows.repeat(counts), id_places.repeat(counts)
    given = list(chain.from_iterable(map(dict.values, all_args)))
    are_numbers = set(map(type, given)) <= {int, float} and max(map(abs, given), default=0) < 1e308
    values = floats(given if are_numbers else list(map(_counter_value, given)))
    good = np.isfinite(values)
    batch.count(BAD_COUNTER, rows[~good])
    rows, id_places, key_places = rows[good], id_places[good], key_places[good]
    if not len(rows):
        return
    fields, name_places = batch.fields(rows), batch.column("name", rows)
    firsts, places = distinct((name_places * len(ids) + id_places) * len(keys) + key_places)
    names = [
        batch.name_texts[name]
        + ("" if ids[id] is None else f"[{ids[id]}]")
        + ("" if keys[key] == "value" else f".{keys[key]}")
        for name, id, key in zip(*(each[firsts].tolist() for each in (name_places, id_places, key_places)), strict=True)
    ]
    fields["track"] = batch.process_tracks(rows, Role.COUNTER, names, places)
    fields["name"] = batch.out.strings(names)[places]
    batch.out.counters(batch.column("ts", rows), values[good], **fields)


def _counter_value(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _metadata(batch: Batch, rows: Array) -> None:
    for event in batch.events(rows):
        args = event.args
        owner, _, what = as_text(event.name).partition("_")
        if owner not in ("thread", "process") or what not in ("name", "sort_index", "labels"):
            continue
        thread = thread_of(event.pid, event.tid)
        written = thread if owner == "thread" else Thread(thread.pid)
        thread_id = batch.out.thread(batch.legend.place(written).thread)
        if what == "name" and args.get("name") is not None and written not in batch.legend.places:
            # uftrace names a thread by an event with the tid in `pid`, and no `tid`.
            if owner == "thread" and event.tid is None:
                batch.out.describe(thread_id, name=as_text(args["name"]), weak=True)
            batch.out.describe(thread_id, name=as_text(args["name"]))
        elif what == "labels" and owner == "process":
            batch.out.describe(thread_id, tag=as_text(args.get("labels")))
        elif math.isfinite(rank := _counter_value(args.get("sort_index"))) and abs(rank) < 2**62:
            batch.out.describe(thread_id, rank=int(rank))


def _unsupported(batch: Batch, rows: Array) -> None:
    batch.count(UNSUPPORTED, rows)


HANDLERS: dict[str, Callable[[Batch, Array], None]] = {
    "X": _complete,
    "C": _counter,
    "M": _metadata,
    **dict.fromkeys("iIR", _instant),
    **dict.fromkeys("BE", _edge),
    **dict.fromkeys("beSF", _async_edge),
    **dict.fromkeys("nTp", _async_instant),
    **dict.fromkeys("stf", _flow),
}
