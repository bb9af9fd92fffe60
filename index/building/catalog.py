"""The small tables of an index: threads, tracks and problems."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import msgspec

from ...core.model import Id, Problem, Thread
from ...parsers.contract import Reader
from ..layout import ProblemCount, SourceInfo, ThreadInfo, TrackInfo
from .interning import Tables
from .sink import Description, Occurrence

_MAX_PLACES = 1000
_ITEMS_AT_ONCE = 1 << 12


def encode_catalog(
    tables: Tables, descriptions: list[Description], used_tracks: Iterable[int], used_threads: Iterable[int]
) -> Iterator[bytes]:
    """The JSON of a `Catalog`, in parts, since the whole of it would set the peak of memory."""
    threads: list[Thread] = list(tables.values["threads"])
    tracks: list[tuple[Any, ...]] = list(tables.values["tracks"])
    ids, count = tables.values["threads"], len(threads)
    # Lists by id take far less memory than dicts. Their last place is for a process that has no id.
    names, tags, ranks, listed = [""] * (count + 1), [""] * (count + 1), [0] * (count + 1), [False] * count
    placed: list[Thread | None] = [None] * count
    weak_names, idle = {}, {each.thread for each in descriptions if each.idle}
    for id in chain(used_threads, (tracks[track][0] for track in used_tracks)):
        listed[id] = True
    for each in descriptions:
        if each.name and each.weak:
            weak_names[threads[each.thread].tid] = each.name
        elif each.name:
            names[each.thread] = each.name
        if each.tag is not None:
            tags[each.thread] = each.tag
        if each.process is not None:
            placed[each.thread] = threads[each.process]
        if each.rank is not None:
            ranks[each.thread] = each.rank

    def info(id: int, thread: Thread) -> ThreadInfo:
        tid = thread.tid
        pid, _, serial = key = thread if tid is None else placed[id] or (thread.pid, None, 0)
        process = ids.get(key, count)
        process_name = names[process] or _default_name(pid)
        name = "" if tid is None else names[id] or weak_names.get(tid) or _default_name(tid)
        return ThreadInfo(
            pid, tid, name, process_name, ranks[id], ranks[process], listed[id], serial, tags[process], id in idle
        )

    yield b'{"threads":['
    yield from _encode_items(map(info, range(count), threads))
    yield b'],"tracks":['
    yield from _encode_items(TrackInfo(int(thread), *rest) for thread, *rest in tracks)
    yield b'],"mappings":%b}' % msgspec.json.encode(list(tables.values["mappings"]))


def _encode_items(items: Iterator[object]) -> Iterator[bytes]:
    comma = b""
    while some := list(islice(items, _ITEMS_AT_ONCE)):
        yield comma + msgspec.json.encode(some)[1:-1]
        comma = b","


def _default_name(id: Id) -> str:
    return id if isinstance(id, str) else ""


def count_problems(
    occurrences: list[Occurrence], sources: Sequence[SourceInfo], reader: Callable[[int], Reader]
) -> list[ProblemCount]:
    """Among several sources, a message names the first that has the problem, and the offset is in that one."""
    firsts = [source.locators[0] for source in sources]

    def source_of(each: Occurrence) -> int | None:
        """The locator of an event that was skipped can lie beyond its source's."""
        if each.source is not None or each.locator is None:
            return each.source
        return bisect_right(firsts, each.locator, 1) - 1

    grouped: dict[Problem, list[Occurrence]] = {}
    for occurrence in occurrences:
        grouped.setdefault(occurrence.problem, []).append(occurrence)
    counts = []
    for problem, group in grouped.items():
        number, *others = sorted({each for each in map(source_of, group) if each is not None}) or [-1]
        own, message = [each for each in group if not others or source_of(each) == number], problem.message
        if len(sources) > 1 and number >= 0 and sources[number].name not in message:
            message = f"{sources[number].name}{f' and {len(others):,} more' if others else ''}: {message}"
        locators = [each.locator - firsts[number] for each in own if each.locator is not None]
        offsets = [each.offset for each in own] + ([reader(number).offset(min(locators))] if locators else [])
        first = min((offset for offset in offsets if offset is not None), default=None)
        places = sorted(((each.time_ns, each.tid) for each in group if each.time_ns is not None), key=itemgetter(0))
        times, tids = [time for time, _ in places[:_MAX_PLACES]], [tid for _, tid in places[:_MAX_PLACES]]
        counts.append(ProblemCount(problem.kind, sum(each.total for each in group), first, message, times, tids))
    return sorted(counts, key=lambda problem: (problem.kind, problem.message))
