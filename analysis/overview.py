"""What a trace holds, as `info` reports it."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..core.model import Id, Kind
from ..core.text import printable
from ..core.units import format_bytes, format_duration, format_number
from ..index.layout import ThreadInfo
from ..index.reading.store import Index
from .scope.selection import LISTED_KINDS, Scope, select


def id_order(id: Id) -> tuple[int, Any]:
    """A sort key for pids and tids: none, then numbers, then text."""
    return (0, 0) if id is None else (1, id) if isinstance(id, int) else (2, id)


def thread_order(thread: ThreadInfo) -> tuple[Any, ...]:
    process = thread.process_rank, id_order(thread.pid), thread.process_serial
    return *process, thread.rank, id_order(thread.tid), thread.name


def info(index: Index, scope: Scope) -> dict[str, Any]:
    return info_with_ids(index, scope)[0]


def info_with_ids(index: Index, scope: Scope) -> tuple[dict[str, Any], list[int]]:
    """Also the id of each thread that is listed."""
    header, threads = index.header, index.catalog.threads
    counts: list[float] = list(header.counts)
    counts[Kind.SAMPLE] = header.sample_weight
    listed = [thread.listed for thread in threads]
    if scope != Scope():
        counts, seen = [0] * len(Kind), np.zeros(len(threads), bool)
        for events in select(index, scope, (*LISTED_KINDS, Kind.ACTIVITY)):
            counts[events.kind] += float(events["value"].sum()) if events.kind is Kind.SAMPLE else len(events)
            seen[events["thread"]] = True
        listed = seen.tolist()
    start_ns, end_ns = scope.limits(index)
    keys = ("spans", "instants", "counter_points", "samples")
    ids = [id for id, thread in enumerate(threads) if listed[id] and thread.tid is not None]
    ids.sort(key=lambda id: thread_order(threads[id]))
    found = {
        "format": header.format,
        "start_ns": start_ns,
        "end_ns": end_ns,
        "counts": {key: int(n) if n == int(n) else n for key, n in zip(keys, counts, strict=False)},
        "threads": [
            {"pid": thread.pid, "tid": thread.tid, "name": thread.name, "process": thread.process}
            for thread in map(threads.__getitem__, ids)
        ],
        "problems": msgspec.to_builtins(header.problems),
        "notes": dict(header.notes),
        "path": header.origin.name,
        "bytes": sum(file.size for file in header.origin.files),
    }
    return found, ids


class InfoLine(NamedTuple):
    key: str
    text: str
    thread: int | None = None
    """The place among the threads of the one that it names."""
    problem: int | None = None
    """The place among the problems of the one whose last line it is."""


def describe(found: dict[str, Any], columns: int, top: int | None = None) -> Iterator[str]:
    return (line.key + line.text for line in info_lines(found, columns, top))


def info_lines(found: dict[str, Any], columns: int, top: int | None = None) -> Iterator[InfoLine]:
    """The result of `info` in words, with at most `top` threads."""
    threads, problems = found["threads"], found["problems"]
    by_process = [
        (process, [place for place, _ in members])
        for process, members in groupby(enumerate(threads), lambda pair: (pair[1]["pid"], pair[1]["process"]))
    ]
    counts = [f"{format_number(count)} {key.replace('_', ' ')}" for key, count in found["counts"].items() if count]
    facts = [
        InfoLine("trace", found["path"]),
        InfoLine("format", f"{found['format']}, {format_bytes(found['bytes'])}"),
        InfoLine("duration", format_duration(found["end_ns"] - found["start_ns"])),
        InfoLine("events", ", ".join(counts) or "none"),
        *(InfoLine(*note) for note in found["notes"].items()),
        *([] if problems else [InfoLine("problems", "none")]),
    ]
    for place, each in enumerate(problems):
        first = "" if each["first_offset"] is None else f", first at byte {each['first_offset']:,}"
        facts.append(InfoLine("problem", f"{each['count']:,} {each['kind']}{first}. {each['message']}", problem=place))
    processes = f"{len(by_process):,} {'process' if len(by_process) == 1 else 'processes'}"
    facts.append(InfoLine("threads", f"{len(threads):,}, in {processes}"))
    left = min(max(9, *(len(fact.key) for fact in facts)), 24) + 1
    for key, text, _, problem in facts:
        parts = textwrap.wrap(printable(text[:2000]), max(columns, 40) - left, break_on_hyphens=False) or [""]
        for number, part in enumerate(parts, 1):
            lead = printable(key + " " if number == 1 else "").ljust(left)
            yield InfoLine(lead, part, problem=problem if number == len(parts) else None)
    for (pid, process), places in by_process:
        if places := [place for place in places if top is None or place < top]:
            yield InfoLine("  ", _named("system" if pid is None else pid, process))
            yield from (InfoLine("    ", _named(threads[p]["tid"], threads[p]["name"]), p) for p in places)
    if top is not None and len(threads) > top:
        yield InfoLine("  ", f"and {len(threads) - top:,} more (--top all)")


def _named(id: Id, name: str) -> str:
    return f"{id} {name}" if name and name != id else str(id)
