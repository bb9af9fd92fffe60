"""Who started whom, and with what command line."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...core.model import Kind
from ...index.reading.store import Index, kept_on_index
from ..scope.selection import Scope, select
from .system_calls import EXECS, FORKS, calls_of
from .threads import Event, listed, threads_of

_FORKS = (*FORKS, "sched_process_fork")
_EXECS = (*EXECS, "sched_process_exec")
_MOST_FORKS = 100_000
_FIRST_EVENTS = 4
_FIRST_ROWS, _FIRST_CALLS = 64, 512
_FORK_TAKES_NS = 100_000_000


class Birth(NamedTuple):
    parent: int
    child: int
    fork: Event


class Process(NamedTuple):
    thread: int
    depth: int
    command: list[str]
    """That of its last program."""
    start_ns: int
    duration_ns: int

    def as_dict(self, index: Index) -> dict[str, object]:
        return {"pid": index.catalog.threads[self.thread].pid} | dict(list(self._asdict().items())[1:])


@kept_on_index(1024)
def command_line(index: Index, thread: int) -> list[str]:
    """That of the exec which started its program, if the trace has it. Only strace records more than the path."""
    threads = threads_of(index)
    rows = threads.rows(thread)
    first = threads.after(np.append(rows.calls, rows.instants), int(threads.born[thread]), _FIRST_EVENTS)
    execs = [event for event in listed(first.where(first["thread"] == thread)) if event.name in _EXECS]
    return next((call.command_line for call in calls_of(index, execs) if call.file and not call.error), [])


def process_tree(index: Index, first: int, most: int | None) -> tuple[list[Process], int]:
    """The process of a thread, and the `most` that last longest below it, each after its parent. And how many more."""
    threads, catalog = threads_of(index), index.catalog.threads
    forks = sorted(islice(_named(index, _FORKS), _MOST_FORKS), key=lambda fork: fork.start)
    parents = {first: -1}
    process_of = dict.fromkeys(threads.programs(first), first)
    for birth in _births(index, forks):
        if birth.parent in process_of:
            is_thread = catalog[birth.child].pid == catalog[birth.parent].pid
            process_of |= dict.fromkeys(
                threads.programs(birth.child), process_of[birth.parent] if is_thread else birth.child
            )
            parents |= {} if is_thread else {birth.child: process_of[birth.parent]}
    lives = {process: threads.life(process) for process in parents}
    shown = {-1}
    for process in sorted(parents, key=lambda each: lives[each][0] - lives[each][1])[:most]:
        while process not in shown:
            shown.add(process)
            process = parents[process]
    children: dict[int, list[int]] = {}
    for process in filter(shown.__contains__, parents):
        children.setdefault(parents[process], []).append(process)
    tree, waiting = [], [(first, 0)]
    while waiting:
        process, depth = waiting.pop()
        last = max(threads.programs(process), key=threads.born.item)
        command = command_line(index, last) or [catalog[last].name or catalog[last].label]
        tree.append(Process(last, depth, command, lives[process][0], lives[process][1] - lives[process][0]))
        waiting += [(child, depth + 1) for child in reversed(children.get(process, ()))]
    return tree, len(parents) - len(tree)


@kept_on_index(256)
def birth_of(index: Index, thread: int) -> Birth | None:
    threads = threads_of(index)
    born, since = threads.life(thread)[0], threads.life(thread)[0] - _FORK_TAKES_NS
    rows = np.append(threads.live_rows(Kind.SPAN, since, born), threads.live_rows(Kind.INSTANT, since, born))
    recent = threads.before(rows, born + 1, 16, since)
    forks = listed(recent.where(np.isin(recent["name"], _ids(index, _FORKS))))
    return next((birth for birth in _births(index, forks) if birth.child in threads.programs(thread)), None)


def first_to_launch(index: Index) -> list[Event]:
    """The first few forks and execs."""
    threads, ids = threads_of(index), _ids(index, _FORKS + _EXECS)
    rows = np.flatnonzero(np.isin(index.rows.kind, [Kind.SPAN, Kind.INSTANT])) if ids else np.zeros(0, np.int64)
    rows = rows[np.argsort(threads.born[threads.of_row[rows]], kind="stable")[:_FIRST_ROWS]]
    first = threads.after(rows, index.header.start_ns, _FIRST_CALLS)
    return listed(index.events(first["id"][np.isin(first["name"], ids)][:8]))


def _named(index: Index, names: tuple[str, ...]) -> Iterator[Event]:
    if ids := _ids(index, names):
        for events in select(index, Scope(), [Kind.SPAN, Kind.INSTANT]):
            yield from listed(events.where(np.isin(events["name"], ids)))


@kept_on_index(4)
def _ids(index: Index, names: tuple[str, ...]) -> list[int]:
    is_kernel = threads_of(index).has_calls or index.header.counts[Kind.ACTIVITY]
    return [id for name in names for id in index.ids_of(name)] if is_kernel else []


def _births(index: Index, forks: list[Event]) -> Iterator[Birth]:
    threads, seen = threads_of(index), set[int]()
    for call in calls_of(index, forks):
        child = None if call.child is None else threads.next_with_tid(call.child, call.event.start)
        if child is not None and child not in seen:
            seen.update(threads.programs(child))
            yield Birth(call.event.thread, child, call.event)


def started_by(index: Index, thread: int) -> int:
    """How many threads and processes it started."""
    tracks = np.flatnonzero(np.isin(index.track_threads, threads_of(index).programs(thread)))
    scope, ids = Scope(tracks=frozenset(tracks.tolist())), _ids(index, _FORKS)
    kinds = (select(index, scope, [kind]) for kind in (Kind.SPAN, Kind.INSTANT)) if ids else ()
    return max((sum(int(np.isin(events["name"], ids).sum()) for events in kind) for kind in kinds), default=0)
