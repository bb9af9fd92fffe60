"""Where notes lie in a trace. Rows and pids differ in a cut and beside other sources, so neither is relied on."""

import numpy as np

from ...index.reading.search import ids_at, row_ordinals, search_rows
from ...index.reading.store import Index
from ..scope.selection import Scope, possible_tracks
from ..timeline.groups import Groups
from .storage import Note, load_notes


def group_of(groups: Groups, note: Note) -> int | None:
    """The one with its path; else the only one with its tid or name."""
    if note.group in groups.by_path:
        return groups.by_path[note.group]
    own = note.group.partition("/")[2]
    alike = [number for number, group in enumerate(groups.groups) if group.path.partition("/")[2] == own]
    return alike[0] if len(alike) == 1 else None


def noted_event(groups: Groups, note: Note) -> int | None:
    """None for a note on a range or a moment, and if the event is not here."""
    if not note.name or (group := group_of(groups, note)) is None:
        return None
    index, rows = groups.index, groups.rows_of(group)
    ordinals = search_rows(index, rows, note.time_ns)
    events = index.events(ids_at(index, ordinals[ordinals < row_ordinals(index, rows)[1]]))
    events = events.where(events["start"] == note.time_ns)
    unlike = (
        events["row"] != groups.row_named(groups.groups[group].path, note.line),
        events["duration"] != note.duration_ns,
        np.array([index.string(name) != note.name for name in events["name"].tolist()], bool),
    )
    best = np.lexsort(unlike)[:1]
    return int(events["id"][best[0]]) if len(best) and not (unlike[1] & unlike[2])[best[0]] else None


def notes_in(index: Index, scope: Scope) -> dict[str, Note]:
    """Those that touch its range, on the threads that it leaves."""
    start, end = scope.start_ns, scope.end_ns
    notes = {
        id: note
        for id, note in load_notes(index).items()
        if (start is None or note.time_ns + note.duration_ns >= start) and (end is None or note.time_ns <= end)
    }
    if not notes or (tracks := possible_tracks(index, scope)) is None:
        return notes
    groups = Groups(index)
    return {
        id: note
        for id, note in notes.items()
        if (group := group_of(groups, note)) is None or not tracks.isdisjoint(groups.groups[group].tracks)
    }
