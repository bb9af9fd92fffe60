"""The small tables of an index: threads, tracks and problems."""

from collections.abc import Iterable

from ...core.model import Id, Problem, Thread
from ...parsers.contract import Reader
from ..layout import Catalog, ProblemCount, ThreadInfo, TrackInfo
from .interning import Tables
from .sink import Description, Occurrence

_MAX_PLACES = 1000


def make_catalog(
    tables: Tables, descriptions: list[Description], used_tracks: Iterable[int], used_threads: set[int]
) -> Catalog:
    threads: list[Thread] = list(tables.values["threads"])
    tracks = [TrackInfo(int(thread), role, name) for thread, role, name in tables.values["tracks"]]
    listed = used_threads | {tracks[track].thread for track in used_tracks}
    names = {d.thread: d.name for d in descriptions if d.name and not d.weak}
    weak_names = {threads[d.thread].tid: d.name for d in descriptions if d.name and d.weak}
    tags = {d.thread: d.tag for d in descriptions if d.tag is not None}
    placed = {d.thread: threads[d.process] for d in descriptions if d.process is not None}
    ranks = {d.thread: d.rank for d in descriptions if d.rank is not None}
    idle = {d.thread for d in descriptions if d.idle}
    ids = tables.values["threads"]

    def info(id: int, thread: Thread) -> ThreadInfo:
        pid, _, serial = key = thread if thread.tid is None else placed.get(id) or (thread.pid, None, 0)
        process = ids.get(key, -1)
        process_name = names.get(process) or _default_name(pid)
        name = "" if thread.tid is None else names.get(id) or weak_names.get(thread.tid) or _default_name(thread.tid)
        rank, process_rank, tag = ranks.get(id, 0), ranks.get(process, 0), tags.get(process, "")
        return ThreadInfo(
            pid, thread.tid, name, process_name, rank, process_rank, id in listed, serial, tag, id in idle
        )

    return Catalog([info(id, thread) for id, thread in enumerate(threads)], tracks, list(tables.values["mappings"]))


def _default_name(id: Id) -> str:
    return id if isinstance(id, str) else ""


def count_problems(occurrences: list[Occurrence], reader: Reader) -> list[ProblemCount]:
    grouped: dict[Problem, list[Occurrence]] = {}
    for occurrence in occurrences:
        grouped.setdefault(occurrence.problem, []).append(occurrence)
    counts = []
    for problem, group in grouped.items():
        locators = [each.locator for each in group if each.locator is not None]
        offsets = [each.offset for each in group] + ([reader.offset(min(locators))] if locators else [])
        first = min((offset for offset in offsets if offset is not None), default=None)
        times = sorted(each.time_ns for each in group if each.time_ns is not None)[:_MAX_PLACES]
        counts.append(ProblemCount(problem.kind, sum(each.total for each in group), first, problem.message, times))
    return sorted(counts, key=lambda problem: (problem.kind, problem.message))
