"""What a trace holds, as `info` reports it."""

from typing import Any

import msgspec
import numpy as np

from ..core.model import Id, Kind
from ..index.layout import ThreadInfo
from ..index.reading.store import Index
from .scope.selection import LISTED_KINDS, Scope, select
from .sources import source_rows


def id_order(id: Id) -> tuple[int, Any]:
    """A sort key for pids and tids: none, then numbers, then text."""
    return (0, 0) if id is None else (1, id) if isinstance(id, int) else (2, id)


def thread_order(thread: ThreadInfo) -> tuple[Any, ...]:
    process = thread.process_rank, id_order(thread.pid), thread.process_serial
    return *process, thread.rank, id_order(thread.tid), thread.name


def info(index: Index, scope: Scope) -> tuple[dict[str, Any], list[int]]:
    """Also the id of each thread that is listed."""
    header, threads = index.header, index.catalog.threads
    counts: list[float] = list(header.counts)
    counts[Kind.SAMPLE] = header.sample_weight
    unit = header.sample_unit
    listed = [thread.listed for thread in threads]
    if scope != Scope():
        counts, seen = [0] * len(Kind), np.zeros(len(threads), bool)
        for events in select(index, scope, (*LISTED_KINDS, Kind.ACTIVITY)):
            counts[events.kind] += float(events["value"].sum()) if events.kind is Kind.SAMPLE else len(events)
            seen[events["thread"]] = True
        listed = seen.tolist()
        if header.main_event:  # each sample is there once for each event
            from .profiles.profile import Profile, Samples

            samples = Samples(Profile(index), scope)
            counts[Kind.SAMPLE], unit = float(sum(events["value"].sum() for events in samples)), samples.count_unit
    start_ns, end_ns = scope.limits(index)
    keys = ("spans", "instants", "counter_points", "samples")
    ids = [id for id, thread in enumerate(threads) if listed[id] and thread.tid is not None]
    ids.sort(key=lambda id: thread_order(threads[id]))
    found = {
        "format": header.format,
        "start_ns": start_ns,
        "end_ns": end_ns,
        "counts": {key: int(n) if n == int(n) else n for key, n in zip(keys, counts, strict=False)},
        "sample_unit": unit,
        "threads": [
            {"pid": thread.pid, "tid": thread.tid, "name": thread.name, "process": thread.process}
            for thread in map(threads.__getitem__, ids)
        ],
        "problems": msgspec.to_builtins(header.problems),
        "sources": source_rows(index),
        "passed_over": [{"path": path, "reason": why} for why, paths in header.passed_over.items() for path in paths],
        "notes": dict(header.notes),
        "path": header.origin.name,
        "bytes": sum(source.origin.size for source in header.sources),
    }
    return found, ids
