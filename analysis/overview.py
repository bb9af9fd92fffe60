"""What a trace holds, as `info` reports it."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from ..index.layout import ThreadInfo
from ..index.store import Index
from ..parsers.model import Id, Kind
from .scope import LISTED_KINDS, Scope, select
from .text import printable
from .units import format_bytes, format_duration, format_number


def id_order(id: Id) -> tuple[int, Any]:
    """A sort key for pids and tids: none, then numbers, then text."""
    return (0, 0) if id is None else (1, id) if isinstance(id, int) else (2, id)


def thread_order(thread: ThreadInfo) -> tuple[Any, ...]:
    process = thread.process_rank, id_order(thread.pid), thread.process_serial
    return *process, thread.rank, id_order(thread.tid), thread.name


def info(index: Index, scope: Scope) -> dict[str, Any]:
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
    shown = (thread for thread, wanted in zip(threads, listed, strict=True) if wanted and thread.tid is not None)
    return {
        "format": header.format,
        "start_ns": start_ns,
        "end_ns": end_ns,
        "counts": {key: int(n) if n == int(n) else n for key, n in zip(keys, counts, strict=False)},
        "threads": [
            {"pid": thread.pid, "tid": thread.tid, "name": thread.name, "process": thread.process}
            for thread in sorted(shown, key=thread_order)
        ],
        "problems": msgspec.to_builtins(header.problems),
        "notes": dict(header.notes),
        "path": header.origin.name,
        "bytes": sum(file.size for file in header.origin.files),
    }


def describe(found: dict[str, Any], columns: int, top: int | None = None) -> Iterator[str]:
    """The result of `info` as lines of text, with at most `top` threads."""
    threads, problems = found["threads"], found["problems"]
    processes = len({thread["pid"] for thread in threads})
    counts = [f"{format_number(count)} {key.replace('_', ' ')}" for key, count in found["counts"].items() if count]
    facts = [
        ("trace", found["path"]),
        ("format", f"{found['format']}, {format_bytes(found['bytes'])}"),
        ("duration", format_duration(found["end_ns"] - found["start_ns"])),
        ("events", ", ".join(counts) or "none"),
        *found["notes"].items(),
        *([] if problems else [("problems", "none")]),
    ]
    for problem in problems:
        place = "" if problem["first_offset"] is None else f", first at byte {problem['first_offset']:,}"
        facts.append(("problem", f"{problem['count']:,} {problem['kind']}{place}. {problem['message']}"))
    facts.append(("threads", f"{len(threads):,}, in {processes:,} process{'es' * (processes != 1)}"))
    left = min(max(9, *(len(key) for key, _ in facts)), 24)
    for key, text in facts:
        line = printable(f"{key:<{left}} {text[:2000]}")
        yield from textwrap.wrap(line, max(columns, 40), subsequent_indent=" " * (left + 1), break_on_hyphens=False)
    for (pid, process), members in groupby(threads[:top], lambda thread: (thread["pid"], thread["process"])):
        yield "  " + _named("system" if pid is None else pid, process)
        yield from ("    " + _named(thread["tid"], thread["name"]) for thread in members)
    if top is not None and len(threads) > top:
        yield f"  and {len(threads) - top:,} more (--top all)"


def _named(id: Id, name: str) -> str:
    return f"{id} {name}" if name and name != id else str(id)
