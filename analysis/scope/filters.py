"""Testing events against a filter. Each distinct string is tested once, and args only when all else holds."""

from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from typing import Any, TypeVar, cast

import numpy as np

from ...core.arrays import is_constant, unique
from ...core.columns import joint_clock, sort_order
from ...core.model import Array, Kind, Role
from ...core.numbering import number
from ...core.progress import checkpoint
from ...core.units import parse_duration
from ...index.reading.args import encoded_args
from ...index.reading.search import bisect
from ...index.reading.store import BlockEvents, EventColumn, Events, Index, lookup
from .arg_values import arg_text, json_text
from .filter_syntax import COMPARISONS, Clauses, Term, inside_filter
from .name_patterns import pattern_of

E = TypeVar("E", bound=Events)
Test = Callable[[Events], Array]

_ARGS_AT_ONCE = 1 << 13
_STRING_KEYS = ("name", "pattern", "detail", "category")


class Verdicts:
    """What is known of a costly test, in two bits for each event of an index."""

    UNTESTED, FAILED, PASSED = 0, 1, 3

    def __init__(self, index: Index) -> None:
        self._firsts = np.cumsum([0, *index.blocks["count"]])
        self.bits = np.zeros(self._firsts[-1] // 4 + 1, np.uint8)

    def of(self, ids: Array) -> Array:
        places, shifts = self._places(ids)
        found: Array = self.bits.take(places) >> shifts & 3
        return found

    def record(self, ids: Array, passed: Array) -> None:
        places, shifts = self._places(ids)
        np.bitwise_or.at(self.bits, places, np.where(passed, self.PASSED, self.FAILED).astype(np.uint8) << shifts)

    def _places(self, ids: Array) -> tuple[Array, Array]:
        numbers = self._firsts.take(ids >> 32) + (ids & 0xFFFFFFFF)
        return numbers >> 2, (numbers.astype(np.uint8) & 3) << 1


class Filter:
    """A filter bound to one index. `parse` reads the text of a filter as it is meant for that index."""

    def __init__(self, index: Index, text: str, parse: Callable[[str], Clauses]) -> None:
        self.index, self._parse = index, parse
        self.terms = clauses = sorted(parse(text), key=lambda terms: max(map(_cost, terms)))
        self._keys = [{term.key for term in terms} for terms in clauses]
        self._clauses = [[(self._compile(term), term.negated) for term in terms] for terms in clauses]
        self._before_args = sum("args" not in keys for keys in self._keys)
        self.verdicts = Verdicts(index) if self._before_args < len(clauses) else None
        """Of the clauses that read args, if there are any."""

    @property
    def text(self) -> str:
        """The same filter, in terms that have only one reading."""
        return " ".join(" or ".join(map(str, terms)) for terms in self.terms)

    def asks_for_activities(self) -> bool:
        wanted = (term.value for terms in self.terms for term in terms if term.key == "kind" and not term.negated)
        return not {"state", "device"}.isdisjoint(wanted)

    def apply(self, events: E) -> E:
        events = self.candidates(events)
        if not (self.verdicts and len(events)):
            return events
        if len(untested := events["id"][self.verdicts.of(events["id"]) == Verdicts.UNTESTED]):
            self.verdicts.record(untested, self.judge(untested))
        return events.where(self.verdicts.of(events["id"]) == Verdicts.PASSED)

    def candidates(self, events: E) -> E:
        """Those that pass, as far as can be told without their args."""
        return _passing(events, self._clauses[: self._before_args])

    def judge(self, ids: Array) -> Array:
        """Whether each of these candidates passes."""
        return np.isin(ids, _passing(self.index.events(ids), self._clauses[self._before_args :])["id"])

    def track_mask(self) -> Array | None:
        """The tracks that can have a match, going by clauses on threads, processes and tracks alone."""
        index, verdicts = self.index, []
        roles = index.track_roles
        columns: Any = {"track": np.arange(len(roles)), "thread": index.track_threads}
        for keys, clause in zip(self._keys, self._clauses, strict=True):
            if len(roles) and keys <= {"thread", "tid", "process", "pid", "track"}:
                passes = np.logical_or.reduce([test(columns) ^ negated for test, negated in clause])
                # Async spans and what ran on a CPU name their own threads.
                verdicts.append(
                    passes | (roles == Role.DEVICE) | ((roles == Role.ASYNC) & bool(keys & {"thread", "tid"}))
                )
        return np.logical_and.reduce(verdicts) if verdicts else None

    def mask(self, events: Events) -> Array:
        return np.isin(events["id"], self.apply(events)["id"])

    def _compile(self, term: Term) -> Test:
        key = term.key
        if key in _STRING_KEYS:
            return _string_test(self.index, term)
        if key == "args":
            return _args_test(term)
        if key == "inside":
            return _inside_test(Filter(self.index, inside_filter(term), self._parse))
        if key == "kind":
            return _kind_test(self.index, term.value)
        if key == "value":
            limit, valued = float(term.value), [Kind.COUNTER, Kind.SAMPLE]
            return lambda events: np.isin(events["kind"], valued) & COMPARISONS[term.op](events["value"], limit)
        if key == "cpu":
            time_ns = parse_duration(term.value)
            return lambda events: (
                (events["kind"] == Kind.SPAN) & (events["cpu"] >= 0) & COMPARISONS[term.op](events["cpu"], time_ns)
            )
        if key in ("dur", "self", "depth"):
            bound = parse_duration(term.value) if key in ("dur", "self") else float(term.value)
            column = cast(EventColumn, "duration" if key == "dur" else key)
            return lambda events: COMPARISONS[term.op](events[column], bound)
        if key == "source":
            return _source_test(self.index, term)
        catalog = self.index.catalog
        if key == "track":
            test = term.text_test()
            tracks = np.array([bool(test(track.name)) for track in catalog.tracks])
            return lambda events: lookup(tracks, events["track"])
        test = (term._replace(op="=") if key in ("pid", "tid") and term.op == ":" else term).text_test()
        spellings: Callable[[Any], tuple[object, ...]] = {
            "thread": lambda thread: (thread.name, thread.label, thread.tid) if thread.tid is not None else (),
            "process": lambda thread: (thread.process, thread.process_label, thread.pid),
            "pid": lambda thread: (thread.pid,),
            "tid": lambda thread: (thread.tid,),
        }[key]
        threads = np.array([any(test(str(s)) for s in spellings(each) if s is not None) for each in catalog.threads])
        return lambda events: lookup(threads, events["thread"])


def _passing(events: E, clauses: list[list[tuple[Test, bool]]]) -> E:
    for clause in clauses:
        if len(events):
            events = events.where(reduce(or_, (~test(events) if negated else test(events) for test, negated in clause)))
    return events


def _cost(term: Term) -> int:
    return 2 if term.key == "args" else term.key in ("detail", "inside")


def _string_test(index: Index, term: Term) -> Test:
    is_pattern, test = term.key == "pattern", term.text_test()
    column = cast(EventColumn, "name" if is_pattern else term.key)
    verdicts = np.zeros(index.string_count, np.int8)  # 0 until tested
    if term.op == "=" and not is_pattern:
        verdicts[:], verdicts[index.ids_of(term.value)] = -1, 1

    def run(events: Events) -> Array:
        ids = events[column]
        ids = ids[:1] if is_constant(ids) else ids
        if not (found := lookup(verdicts, ids)).all():
            new = unique(ids[found == 0])
            verdicts[new] = [1 if test(pattern_of(text) if is_pattern else text) else -1 for text in index.strings(new)]
            found = lookup(verdicts, ids)
        return found > 0 if len(found) == len(events) else np.full(len(events), found[0] > 0)

    return run


def _source_test(index: Index, term: Term) -> Test:
    """Only part of its name is looked for: a folder on its path, or a part of `ftrace`, would match by accident."""
    test, is_plain = term.text_test(), term.op in (":", "=")
    passes = [
        bool(test(source.name)) or (is_plain and term.value in (source.format, source.origin.name))
        for source in index.header.sources
    ]
    return lambda events: lookup(np.array(passes), events["source"])


def _kind_test(index: Index, word: str) -> Test:
    if word == "unfinished":
        return lambda events: events["unfinished"] > 0
    if word.upper() in Role.__members__ and word != "counter":
        tracks = index.track_roles == Role[word.upper()]
        return lambda events: lookup(tracks, events["track"])
    return lambda events: events["kind"] == Kind[word.upper()]


def _args_test(term: Term) -> Test:
    test = term.text_test()

    def holds(args: bytes) -> bool:
        if not term.arg:
            return (whole := json_text(args)) != "{}" and bool(test(whole))
        return (text := arg_text(args, term.arg)) is not None and bool(test(text))

    def run(events: Events) -> Array:
        found, order = np.zeros(len(events), bool), np.argsort(events["locator"])
        for first in range(0, len(order), _ARGS_AT_ONCE):
            checkpoint()
            rows = order[first : first + _ARGS_AT_ONCE]
            distinct, places = number(encoded_args(events.index.events(events["id"][rows])).tolist())
            found[rows] = np.array(list(map(holds, distinct)))[places]
        return found

    return run


def _inside_test(inner: Filter) -> Test:
    """Whether each event lies within a span that passes another filter, on its own thread. Such spans do themselves."""

    index = inner.index

    @cache
    def containers() -> tuple[Array, Array, Array]:
        parts = [np.zeros((3, 0), np.int64)]
        for block in index.find_blocks([Kind.SPAN]):
            checkpoint()
            spans = inner.apply(BlockEvents(index, block))
            parts.append(outermost(np.stack([spans["thread"], spans["start"], spans["end"]])))
        threads, starts, ends = outermost(np.concatenate(parts, axis=1))
        return threads, starts, ends

    def run(events: Events) -> Array:
        threads, starts, ends = containers()
        low, high = (np.searchsorted(threads, events["thread"], side) for side in ("left", "right"))
        before = bisect(starts.take, low, high, events["start"], "right") - 1
        return (before >= low) & (ends[before] >= events["end"]) if len(ends) else np.zeros(len(events), bool)

    return run


def outermost(spans: Array) -> Array:
    """Of columns of thread, start and end, those inside no other, in order."""
    if not spans.shape[1]:
        return spans
    if not isinstance(order := sort_order(spans[0], spans[1], -spans[2]), slice):
        spans = spans.take(order, axis=1)
    _, ends = joint_clock(*spans)
    return spans.compress(np.append(True, ends[1:] > np.maximum.accumulate(ends)[:-1]), axis=1)
