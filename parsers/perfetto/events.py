"""Track events in the second round: spans, instants, counters, flows and states."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...core.arrays import Columns, concatenate, constant, groups, run_edges, take
from ...core.external_sort import Run
from ...core.model import MAX_TIME_NS, UNKNOWN_CPU, Array, Problem, Role, Track
from ...core.numbering import integers
from ..contract import Sink
from .chunks import map_distinct, ordinals, repeated
from .interned import DETAIL_KEYS, string_ids
from .placing import Placed, added_up
from .schema import Entry, EventType
from .sequences import Counted
from .tracks import UNNAMED, Series

BAD_COUNTER = Problem("bad_counter", "A counter value that is not finite, or is not on a counter's track, was skipped.")
UNKNOWN_TYPE = Problem("unsupported", "Track events of an unknown type were skipped.")

_MAX_CATEGORIES = 32
_FUNCTION_RANK = DETAIL_KEYS.index("src_func") + 1


class TrackEvents:
    """The usable ones of a chunk. All that follows from a body is looked up once for each."""

    def __init__(self, placed: Placed) -> None:
        self._placed, self._out, self._known = placed, placed.out, placed.known
        events, self._bodies = placed.chunk.get("events"), placed.chunk.get("bodies")
        self.at, self._body = events["at"], events["body"]
        self._is_usable = placed.usable(self.at)
        self.time, self.locator = placed.time.take(self.at), placed.locator.take(self.at)
        self._generation = placed.states["generation"].take(self._bodies["segment"])
        self._bodies |= {"name": self._names(), "category": self._categories(), "detail": self._details()}
        self._bodies |= self._places()
        self.cpu = constant(UNKNOWN_CPU, len(self.at))

    def column(self, key: str, rows: Array) -> Array:
        """Of the bodies of some events."""
        return self._bodies[key].take(self._body.take(rows))

    def table(self, name: str, all_events: bool = False) -> Columns:
        """One that is kept by body, with its rows repeated for each `event`."""
        if not (table := self._placed.chunk.get(name)):
            return table
        rows, events = repeated(table["body"], self._body, len(self._generation))
        if not (all_events or (is_usable := self._is_usable.take(events)).all()):
            rows, events = rows[is_usable], events[is_usable]
        return take(table, rows) | {"event": events}

    def fields(self, rows: Array) -> dict[str, Any]:
        body, bodies, threads = self._body.take(rows), self._bodies, self._known.threads
        fields = {key: bodies[key].take(body) for key in ("track", "name", "category", "detail")}
        if threads.kernel:
            owner = threads.at(bodies["owner"].take(body), self.time.take(rows))
            fields["track"] = self._tracks(owner, bodies["role"].take(body), bodies["shape"].take(body))
        return fields | {"locator": self.locator.take(rows)}

    def emit(self) -> list[Run]:
        """Returns the changes of states, for `emit_states`."""
        out = self._out
        self._counters()
        kind = self._bodies["type"].astype(np.int8).take(self._body)
        kind[~self._is_usable] = -1
        out.located_problem(UNKNOWN_TYPE, self.locator[(kind == 0) | (kind == EventType.UNKNOWN)])
        if len(rows := ((kind == EventType.BEGIN) | (kind == EventType.END)).nonzero()[0]):
            fields, key = self.fields(rows), self.column("key", rows)
            edge, pair_key = kind.take(rows) - EventType.BEGIN, np.where(key, key, fields["track"])
            out.edges(self.time.take(rows), edge, pair_key=pair_key, cpu=self.cpu.take(rows), key=key, **fields)
        if len(rows := (kind == EventType.INSTANT).nonzero()[0]):
            out.instants(self.time.take(rows), **self.fields(rows))
        if flows := self.table("flows"):
            fields = self.fields(flows["event"])  # with no name, as an export's flows link only those of one name
            time, track, locator = self.time.take(flows["event"]), fields["track"], fields["locator"]
            out.flows(time, flows["step"], key=flows["key"], track=track, locator=locator)
        rows = (kind == EventType.STATE).nonzero()[0]
        changes = {"uuid": self.column("uuid", rows), "time": self.time.take(rows), **self.fields(rows)}
        return out.sorted_runs(changes, "uuid", "time", "locator")

    def _names(self) -> Array:
        bodies = self._bodies
        interned = self._known.entries.get(self._generation, Entry.NAME, bodies["name_iid"])
        name = np.where(bodies["name"], bodies["name"], interned)
        needs_name = (bodies["type"] == EventType.BEGIN) | (bodies["type"] == EventType.INSTANT)
        name[needs_name & (name == 0)] = self._out.string(UNNAMED)
        return name

    def _categories(self) -> Array:
        """Several are joined with commas: each round adds one more to the bodies that have one."""
        category = np.zeros_like(self._generation)
        if parts := self._placed.chunk.get("categories"):
            ids = self._known.entries.get(self._generation.take(parts["body"]), Entry.CATEGORY, parts["iid"])
            ids += parts["text"]
            body, ids = parts["body"][ids > 0], ids[ids > 0]
            for place, rows in islice(groups(ordinals(body)), _MAX_CATEGORIES):
                some, added = body.take(rows), ids.take(rows)
                category[some] = map_distinct(self._joined, category.take(some), added) if place else added
        return category

    def _joined(self, pairs: list[tuple[int, ...]]) -> list[int]:
        known = self._known.categories
        known.update({pair: self._out.string(",".join(self._out.texts(pair))) for pair in pairs if pair not in known})
        return [known[pair] for pair in pairs]

    def _details(self) -> Array:
        bodies, entries, out = self._bodies, self._known.entries, self._out
        interned = entries.get(self._generation, Entry.LOCATION, bodies["location_iid"])
        detail = np.where(bodies["function"], bodies["function"], interned)
        if strings := self._placed.chunk.get("strings"):
            strings["generation"] = self._generation.take(strings["body"])
            rank = strings["rank"] | entries.get(strings["generation"], Entry.ANNOTATION_NAME, strings["name_iid"])
            rows = (rank > (detail.take(strings["body"]) > 0) * (_FUNCTION_RANK - 1)).nonzero()[0]
            for _, some in groups(rank.take(rows)):
                body, iid, generation, start, stop = (
                    strings[key].take(rows.take(some)) for key in ("body", "iid", "generation", "start", "stop")
                )
                inline = iid == 0
                texts, _ = self._placed.strings(body[inline], start[inline], stop[inline])
                detail[texts.row] = string_ids(texts, out)
                detail[body[~inline]] = map_distinct(self._interned_strings, generation[~inline], iid[~inline])
        return detail

    def _interned_strings(self, entries: list[tuple[int, ...]]) -> Array:
        return self._out.strings([self._known.lookups.text(each, Entry.STRING, iid) for each, iid in entries])

    def _places(self) -> Columns:
        """With no uuid, an event is on its sequence's thread. So is a legacy one, unless its uuid is a thread's."""
        bodies, types = self._bodies, self._bodies["type"]
        states = take(self._placed.states, bodies["segment"])
        uuid = np.where(bodies["has_track"], bodies["uuid"], states["track"])
        shape, owner, key = self._placed.look_up(uuid)
        is_thread = self._known.tracks.column("role", shape) == Role.THREAD
        on_sequence = np.where(types < 0, ~is_thread, (uuid == 0) & ~bodies["has_track"]) & (states["has_thread"] > 0)
        owner[on_sequence] = self._known.threads.of(states["pid"][on_sequence], states["tid"][on_sequence])
        shape[on_sequence] = 0
        is_adopted = (types == EventType.STATE) & (owner == 0) & (states["has_thread"] > 0)
        owner[is_adopted] = self._known.threads.of(states["pid"][is_adopted])  # the system's would pass for a CPU
        role = np.select([types == EventType.STATE, is_thread | on_sequence], [Role.DEVICE, Role.THREAD], Role.ASYNC)
        places = {"uuid": uuid, "shape": shape, "owner": owner, "role": role, "key": key * (role == Role.ASYNC)}
        return places | {"track": self._tracks(owner, role, shape)}

    def _tracks(self, owner: Array, role: Array, shape: Array) -> Array:
        def ids(rows: list[tuple[int, ...]]) -> Array:
            return self._out.tracks([Track(id, Role(role), shapes[shape].name) for id, role, shape in rows])

        shapes = self._known.tracks.shapes
        return map_distinct(ids, owner, role, shape)

    def _counters(self) -> None:
        """Gives the points of counters, and keeps the CPU clocks that are those of their events' threads."""
        if not (terms := self.table("counters", all_events=True)):
            return
        tracks, out, bases = self._known.tracks, self._out, self._placed.chunk.get("counter_bases")
        shape, owner, _ = self._placed.look_up(bases["track"])
        shape *= bases["counted"] == Counted.TRACK
        is_own_clock = bases["counted"] >= Counted.CPU_US
        is_incremental = (tracks.column("is_incremental", shape) > 0) | (bases["counted"] == Counted.CPU_DELTA_US)
        event, series, is_finite = terms["event"], terms["series"], np.isfinite(terms["value"])
        terms["value"][~is_finite] = 0
        with np.errstate(all="ignore"):
            value = added_up(terms["value"], series, bases["base"], np.where(is_incremental, bases["sum"], -1))
            value *= np.where(is_own_clock, 1000.0, tracks.column("multiplier", shape)).take(series)
        kind = np.where(is_own_clock, Series.CPU_NS, tracks.column("series", shape)).astype(np.int8).take(series)
        kind[~(is_finite & np.isfinite(value))] = Series.NONE
        kind[~self._is_usable.take(event)] = Series.IGNORED
        out.located_problem(BAD_COUNTER, self.locator.take(event[kind == Series.NONE]))

        if len(rows := (kind == Series.PLAIN).nonzero()[0]):
            events, of_points = event.take(rows), series.take(rows)
            time, shapes = self.time.take(events), shape.take(of_points)
            owners = self._known.threads.at(owner.take(of_points), time)
            name = map_distinct(lambda found: out.strings([tracks.shapes[each].name for (each,) in found]), shapes)
            track, category = (
                self._tracks(owners, constant(Role.COUNTER, len(rows)), shapes),
                self.column("category", events),
            )
            out.counters(
                time, value.take(rows), track=track, name=name, category=category, locator=self.locator.take(events)
            )
        if (is_clock := kind == Series.CPU_NS).any():
            thread = np.where(self._bodies["role"] == Role.THREAD, self._bodies["owner"], -1).take(terms["body"])
            is_clock &= (owner.take(series) == thread) | (is_own_clock.take(series) & (thread >= 0))
            rows = is_clock.nonzero()[0]
            self.cpu = np.full(len(self.at), UNKNOWN_CPU)
            self.cpu[event.take(rows)] = value.take(rows).clip(UNKNOWN_CPU, MAX_TIME_NS)


def emit_states(runs: Sequence[Run], out: Sink) -> None:
    """A state lasts until the next change on its track. A change with no name only ends the one before."""

    def emit(changes: Columns, duration: Array, unfinished: Array) -> None:
        states: dict[str, Any] = changes | {"duration": duration, "unfinished": unfinished}
        states = take(states, changes["name"].nonzero()[0])
        del states["uuid"]
        out.activities(states.pop("time"), **states)

    held: list[Columns] = []
    for table in out.in_order(runs):
        table = concatenate([*held, table])
        is_last = np.zeros(len(table["time"]), bool)
        is_last[run_edges(table["uuid"])[1]] = True
        emit(take(table, slice(-1)), np.diff(table["time"]) * ~is_last[:-1], is_last[:-1])
        held = [take(table, slice(-1, None))]
    for last in held:
        emit(last, integers([0]), integers([1]))
