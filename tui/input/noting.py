"""The commands and keys for notes. A note goes by its number, which is its place in order of time."""

from bisect import bisect_left

from ...analysis.marks.storage import Note, add_note, change_note
from ...core.errors import TraceError
from ..state.tab import Tab
from ..views.notes import NoteList, note_place, site_of_note
from ..views.topics import Site, site_of_event
from ..views.view import ShowNote


def site_here(tab: Tab) -> Site:
    if tab.context.trace.index.header.is_untimed:
        raise TraceError("this profile has no times")
    if not (site := tab.current.settled().site()):
        raise TraceError("put the cursor on an event or a finding, or select a range on the timeline")
    return site


def add(tab: Tab, text: str) -> None:
    if not text:
        raise TraceError("give the note's text; :notes lists them")
    context, groups, site = tab.context, tab.context.trace.groups, site_here(tab)
    window, line, name = tab.views.timeline.settled().viewport.window, "", ""
    if site.spot:
        line, id = site.spot.row_name, groups.event_at(site.spot)
        name = context.subject_of(id).name if id is not None and site == site_of_event(groups, id) else ""
    elif site.group in groups.by_path:  # the row tells whose source keeps the note
        line = groups.row_name(int(groups.rows_of(groups.by_path[site.group])[0]))
    view = window.start_ns, window.end_ns - window.start_ns
    add_note(
        groups.index, note := Note(site.start_ns, *view, site.group, line, name, site.end_ns - site.start_ns, text)
    )
    tab.views.timeline.take_range()
    context.reload_notes()
    context.say(f"noted {note_place(groups, note)}; :notes lists them")


def edit(tab: Tab, argument: str) -> None:
    number, _, text = argument.partition(" ")
    if not text.strip():
        raise TraceError("give a note's number and its new text; :unnote removes a note")
    _change(tab, number, text.strip())


def remove(tab: Tab, number: str) -> None:
    _change(tab, number or str(_number_here(tab) or ""), "")


def _change(tab: Tab, number: str, text: str) -> None:
    context = tab.context
    if not (found := {str(n): each for n, each in enumerate(context.notes.items(), 1)}.get(number)):
        raise TraceError(f"there is no note {number or 'here'}; :notes lists them")
    is_as_seen = change_note(context.trace.index, *found, text)
    context.reload_notes()
    if is_as_seen:
        context.say(f"note {number} changed" if text else f"removed: {found[1].text}")
    else:
        context.say(f"another tracedive changed note {number} meanwhile; {'both are' if text else 'it is'} kept")


def list_all(tab: Tab) -> None:
    tab.context.reload_notes()
    tab.pager = NoteList(tab.context)


def command_here(tab: Tab) -> str:
    """The command that edits the note under the cursor, or else that starts one."""
    number = _number_here(tab)
    return f"renote {number} {[*tab.context.notes.values()][number - 1].text}" if number else "note "


def step(tab: Tab, count: int) -> ShowNote:
    """To the note `count` on from the cursor, or back, round the ends."""
    if not (times := [note.time_ns for note in tab.context.notes.values()]):
        raise TraceError("there are no notes yet; M writes one")
    timeline = tab.to_timeline()
    if here := _numbers_at(tab, timeline.site()) if len(timeline.outline) else []:
        place = here[-1 if count > 0 else 0] - 1 + count
    else:
        place = bisect_left(times, timeline.viewport.time_ns) + count - (count > 0)
    return ShowNote(place % len(times) + 1)


def _number_here(tab: Tab) -> int | None:
    if isinstance(tab.pager, NoteList) and tab.context.notes:
        return tab.pager.number
    return max(_numbers_at(tab, site_here(tab)), default=None)


def _numbers_at(tab: Tab, site: Site) -> list[int]:
    groups, notes = tab.context.trace.groups, enumerate(tab.context.notes.values(), 1)
    return [n for n, note in notes if note.time_ns == site.start_ns and site_of_note(groups, note)[:3] == site[:3]]
