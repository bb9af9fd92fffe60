"""Sums over pages, and over longer stretches by name, that let a zoomed-out screen leave the events unread.

They take one pass over the index, and are then kept beside it. The snapshots of a growing trace share those of their
sealed blocks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, ranges, run_lengths, run_starts
from ...core.model import Array, Kind, Role
from ...core.progress import checkpoint
from ...index.layout import PAGE_EVENTS
from ...index.reading.search import page_ordinals
from ...index.reading.store import BlockEvents, Events, Index, kept_on_index, lookup
from ..profiles.stored import stored
from .waits import are_idle, are_waits

_STRETCH_EVENTS = 4 * PAGE_EVENTS
_MAX_NAMES = 2048
"""A block with more has no sums by name. None of them is likely to lead a run."""
_KINDS = (Kind.SPAN, Kind.INSTANT, Kind.SAMPLE, Kind.ACTIVITY)
_PAGE_COLUMNS, _NAME_COLUMNS = ("page", "cpu", "waiting", "working", "frames"), ("first", "name", "time", "events")

_sealed: dict[str, dict[int, tuple[Columns, Columns]]] = {}


class Sums(NamedTuple):
    cpu: Array
    """For each page, of `cpu_of`."""
    waiting: Array
    """For each page, of `waiting_of`."""
    working: Array
    """For each page of samples, of `working_of`; else 0. Their `waiting` is 0."""
    frames: Array
    """For each page of samples, the most frames in one of them; else 0."""
    first: Array
    """The other columns have an entry for each name in each stretch of some hundred neighbours in a row. This is
    the ordinal of the stretch's first event, and it never falls. Not every event is in a stretch."""
    name: Array
    time: Array
    events: Array


def cpu_of(events: Events, kind: Kind) -> Array:
    """A span's CPU time, or else that of its children. A sample's CPU time, or else 0."""
    if kind is Kind.SAMPLE:
        return events["cpu"].clip(0)
    return np.where(events["cpu"] < 0, events["inner_cpu"], events["cpu"])


def waiting_of(events: Events, kind: Kind) -> Array:
    """The self time of a wait, the time in a state other than running, or the count of an idle sample; else 0."""
    if kind is Kind.SAMPLE:
        return np.where(are_idle(events), _counts(events), 0)
    if kind is Kind.ACTIVITY:
        is_state = lookup(events.index.track_roles, events["track"]) == Role.STATE
        return np.where(is_state & ~np.isin(events["name"], _running(events.index)), events["duration"], 0)
    waits = are_waits(events)
    return np.where(waits, events["self"], 0) if waits.any() else np.zeros(len(events), np.int64)


def working_of(samples: Events) -> Array:
    """The count of a sample that has no CPU time and is not idle; else 0."""
    return np.where((samples["cpu"] >= 0) | are_idle(samples), 0, _counts(samples))


def _counts(samples: Events) -> Array:
    """A weight is any float, so it is capped to where a page of them still adds up."""
    counts: Array = np.rint(samples["value"].clip(-(2.0**53), 2.0**53)).astype(np.int64)
    return counts


@kept_on_index(1)
def _running(index: Index) -> list[int]:
    return index.ids_of("running")


@kept_on_index(1)
def sums_of(index: Index) -> Sums:
    aliases = np.frombuffer(repr(index.aliases).encode(), np.uint8)  # a span may be a wait by its function's name
    return Sums(**stored(index, "timeline", partial(_add_up, index), [aliases], kinds=_KINDS))


def _add_up(index: Index) -> Columns:
    header, blocks = index.header, index.find_blocks(_KINDS)
    kept = _sealed.pop(header.sealed_file, {})
    if header.sealed_file:  # a few traces can be followed at once
        _sealed[header.sealed_file] = kept
        for name in list(_sealed)[:-4]:
            _sealed.pop(name, None)  # each has its own thread
    empty = np.zeros(0, np.int64)
    parts = [(dict.fromkeys(_PAGE_COLUMNS, empty), dict.fromkeys(_NAME_COLUMNS, empty))]
    for done, block in enumerate(blocks):
        checkpoint(done / len(blocks))
        parts.append(kept.get(block) or _of_block(BlockEvents(index, block)))
        if block < header.sealed_blocks:
            kept[block] = parts[-1]
    pages, names = (concatenate(tables) for tables in zip(*parts, strict=True))

    # Pages and stretches are known by the id of their first event, which is that of a page in the directory.
    by_id = np.argsort(index.pages["event"])
    known = index.pages["event"].take(by_id)
    page, first = (by_id.take(known.searchsorted(ids)) for ids in (pages["page"], names["first"]))
    found = {name: np.zeros(len(by_id), np.int64) for name in _PAGE_COLUMNS[1:]}
    for name, values in found.items():
        values[page] = pages[name]
    names["first"] = page_ordinals(index)[first]
    order = np.argsort(names["first"], kind="stable")
    return found | {name: values[order] for name, values in names.items()}


def _of_block(events: BlockEvents) -> tuple[Columns, Columns]:
    rows = run_starts(events["track"], events["lane"], events["depth"])
    lengths, first_id = run_lengths(rows, len(events)), events.block << 32

    def cut(counts: Array, size: int) -> Array:
        found: Array = np.repeat(rows, counts) + ranges(np.zeros_like(rows), counts) * size
        return found

    firsts = cut(-(-lengths // PAGE_EVENTS), PAGE_EVENTS)
    pages = dict.fromkeys(_PAGE_COLUMNS, firsts * 0) | {"page": firsts + first_id}
    if events.kind is not Kind.INSTANT:
        pages["cpu"] = np.add.reduceat(cpu_of(events, events.kind), firsts)
    if events.kind is Kind.SAMPLE:
        pages["frames"] = np.maximum.reduceat(events.index.stacks["depth"][events["key"]], firsts)
        pages["working"] = np.add.reduceat(working_of(events), firsts)
    elif events.kind is not Kind.INSTANT:
        pages["waiting"] = np.add.reduceat(waiting_of(events, events.kind), firsts)

    # Each stretch gets a line of a table with a column for each of the block's names. A row's last takes the rest.
    offsets = events["name"] - events["name"].min()
    present = np.flatnonzero(np.bincount(offsets))
    has_names = events.kind is not Kind.SAMPLE and len(present) <= _MAX_NAMES
    firsts = cut(counts := lengths // _STRETCH_EVENTS * has_names, _STRETCH_EVENTS)
    sizes = np.minimum(run_lengths(firsts, len(events)), (rows + lengths).repeat(counts) - firsts)
    column = np.zeros(present[-1] + 1, np.int64)
    column[present] = np.arange(len(present))
    members = ranges(firsts, sizes)
    places = column.take(offsets.take(members)) + (np.arange(len(firsts)) * len(present)).repeat(sizes)
    count, time = np.bincount(places), np.bincount(places, events["duration"].take(members))
    stretch, place = np.divmod(used := np.flatnonzero(count), len(present))
    names = firsts[stretch] + first_id, present[place] + events["name"].min(), time[used].astype(np.int64), count[used]
    return pages, dict(zip(_NAME_COLUMNS, names, strict=True))
