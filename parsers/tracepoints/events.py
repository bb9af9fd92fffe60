"""From records to the kernel model."""

from collections.abc import Collection, Iterator

import numpy as np

from ...core.arrays import groups, numbers_at
from ...core.model import Array, Problem
from ...core.numbering import integers, number
from ..contract import Sink
from ..kernel.recorder import Recorder, has_rule
from ..kernel.row_writer import Events
from ..text.slices import Slices
from .descriptions import Descriptions
from .fields import Payloads
from .formats import Format

UNKNOWN_EVENT = Problem("bad_record", "A record that the file does not describe, or one too short for it, was skipped.")
ENTRIES, EXITS, PLAIN = "sys_enter_", "sys_exit_", ""
"""Kinds of event that have many names, since a batch for each name would be slow. Any other name is its own kind."""

_STACKS = ("kernel_stack", "user_stack")


def by_kind(
    out: Sink,
    descriptions: Descriptions,
    data: Slices,
    starts: Array,
    sizes: Array,
    events: Events,
    apart: Collection[str] = (),
) -> Iterator[tuple[str, Events, Payloads]]:
    """The records at `starts`, each kind in its own order. The names in `apart` are kinds too."""
    ids = numbers_at(data.data, starts, descriptions.order + "u2")
    present = np.flatnonzero(np.bincount(ids))
    formats = [descriptions.formats.get(id) for id in present.tolist()]
    by_id = np.zeros(ids.max(initial=0) + 1, np.int64)
    by_id[present] = np.arange(len(present))
    places = by_id.take(ids)

    kinds, kind_places = number(_kind(format, apart) if format else None for format in formats)
    least = [
        0 if format and format.name in _STACKS else format.least_bytes if format else 1 << 62 for format in formats
    ]
    is_whole = sizes >= integers(least).take(places)
    out.located_problem(UNKNOWN_EVENT, events.locator[~is_whole])
    for kind, rows in groups(np.where(is_whole, kind_places.take(places), len(kinds))):
        if kind < len(kinds) and (key := kinds[kind]) and key[0] not in _STACKS:
            own = places.take(rows)
            is_used = np.bincount(own) > 0
            used = [format for place in np.flatnonzero(is_used).tolist() if (format := formats[place])]
            own = (np.cumsum(is_used) - 1).take(own)
            yield (
                key[0],
                events.take(rows),
                Payloads(descriptions, data, starts.take(rows), sizes.take(rows), used, own),
            )


def _kind(format: Format, apart: Collection[str]) -> tuple[str, Format | None]:
    """With the format, if the kind has only that one. Two systems may have events of one name."""
    name = format.name
    if name.startswith((ENTRIES, EXITS)):
        return ENTRIES if name.startswith(ENTRIES) else EXITS, None
    return (name, format) if name in apart or name in _STACKS or has_rule(name) else (PLAIN, None)


def record(recorder: Recorder, kind: str, events: Events, fields: Payloads) -> None:
    if kind == ENTRIES:
        recorder.enter_calls(fields.names(ENTRIES), events, fields)
    elif kind == EXITS:
        recorder.exit_calls(fields.names(EXITS), events, fields)
    elif kind == PLAIN:
        recorder.add_plain(fields.names(), events, fields)
    else:
        recorder.add(kind, events, fields)
