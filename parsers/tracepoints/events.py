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
_NO_FORMAT = Format("", "", b"")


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
    ids, places = _renumbered(numbers_at(data.data, starts, descriptions.order + "u2"))
    formats = [descriptions.formats.get(id, _NO_FORMAT) for id in ids]
    kinds, kind_places = number(_kind(format, apart) for format in formats)
    least = [1 << 62 if each is _NO_FORMAT else 0 if each.name in _STACKS else each.least_bytes for each in formats]
    is_whole = sizes >= integers(least).take(places)
    out.located_problem(UNKNOWN_EVENT, events.locator[~is_whole])
    for place, rows in groups(np.where(is_whole, kind_places.take(places), len(kinds))):
        if place < len(kinds) and (kind := kinds[place][0]) not in _STACKS:
            used, own_places = _renumbered(places.take(rows))
            own = [formats[each] for each in used]
            fields = Payloads(descriptions, data, starts.take(rows), sizes.take(rows), own, own_places)
            yield kind, events.take(rows), fields


def _renumbered(values: Array) -> tuple[list[int], Array]:
    """The distinct ones among some small numbers, and each one's place among those."""
    is_used = np.bincount(values) > 0
    return np.flatnonzero(is_used).tolist(), (np.cumsum(is_used) - 1).take(values)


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
