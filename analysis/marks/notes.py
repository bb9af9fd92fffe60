"""Where notes lie in a trace. Rows and pids differ in a cut and beside other sources, so neither is relied on."""

from ...index.reading.store import Index
from ..scope.selection import Scope, possible_tracks
from ..timeline.groups import Groups
from .storage import Note, load_notes


def noted_event(groups: Groups, note: Note) -> int | None:
    """None for a note on a range or a moment, and if the event is not here."""
    return groups.event_like(note.group, note.line, note.time_ns, note.duration_ns, note.name) if note.name else None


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
        if (group := groups.group_like(note.group)) is None or not tracks.isdisjoint(groups.groups[group].tracks)
    }
