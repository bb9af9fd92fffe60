"""The words around the timeline's lines: what each is, to its left, and below them what is off the screen."""

import re

from ....analysis.timeline.groups import Groups
from ....core.model import Kind, Role
from ....core.text import crop, shorten, width
from ....core.units import counted
from ....index.layout import PILE
from ...draw.labels import percent
from ...draw.line import Line
from ...draw.styles import BOLD, DIM, PLAIN, Theme
from .outline import Outline
from .painter import Painter

_NOUNS = {Role.THREAD: "thread", Role.ASYNC: "async track", Role.COUNTER: "counter", Role.DEVICE: "device"}
_ENDINGS = re.compile(r"(?<=.)(?:\.[a-z]\w*)+$")
_JUST_THREAD = re.compile(r"^[Tt]hread[ -](?=\d+ \()")
"""Python's `Thread-1 (parse)` and PyTorch's `thread 5555 (python)` can do without it."""


def head_label(groups: Groups, outline: Outline, group: int, share: float | None, cells: int, theme: Theme) -> Line:
    glyphs = theme.glyphs
    lead = glyphs.folded if outline.is_folded(group) else glyphs.open
    if group < 0:
        process = groups.processes[-1 - group]
        name, label, figure, style = process.name, process.label, f"{share or 0:.1f}×", theme.accent
    else:
        own = groups.groups[group]
        name, label, style = own.name, own.label, BOLD if own.role is Role.THREAD else PLAIN
        lead = glyphs.pin if group in outline.pinned_groups else lead if outline.sizes[group] else " "
        figure = "" if share is None else percent(share)
        if own.role is Role.ASYNC:  # of a list of categories, the last is the most particular
            name = name.rpartition(",")[2]
            label = f"{name} {groups.processes[own.process].name}" if len(groups.processes) > 1 else name
    if groups.index.header.excerpts:
        figure = "" if share is None else "~" + figure.replace("<1", "0")
    figure = f" {figure}" if figure and cells - len(figure) > 6 else ""
    room = cells - 1 - len(figure)
    name = name if width(name) <= room else _JUST_THREAD.sub("", name)
    return [(lead + crop(shorten(label if width(label) < room - 1 else name, room), room), style), (figure, PLAIN)]


def row_label(groups: Groups, painter: Painter, outline: Outline, line: int, cells: int, has_cursor: bool) -> Line:
    entry, rows = outline[line], groups.index.rows
    row, above = entry.row, int(outline.row[line - 1])
    track = groups.index.catalog.tracks[rows.track[row]]
    is_last = line + 1 == len(outline) or outline.group[line + 1] != entry.group
    if (kind := rows.kind.item(row)) == Kind.SAMPLE:
        text = "sampled innermost" if painter.is_cut(outline, entry) else "" if entry.level else "samples"
    elif wrappers := outline.wrappers_above(line):
        text = "+" + counted(wrappers, "wrapper")
    elif is_last and outline.left_out[entry.group]:
        text = "zo: all rows"
    elif track.role is Role.STATE:
        text = "state"
    elif kind == Kind.INSTANT:
        text = "instants"
    elif track.role is not Role.THREAD:
        text = ""
    elif rows.lane[row] and (above < 0 or rows.lane[row] != rows.lane[above]):
        text = "all others" if rows.lane[row] == PILE else "overlapping"
    else:
        text = track.name if above < 0 or rows.track[above] != rows.track[row] else ""
    index, sources = groups.index, groups.index.header.sources
    if len(sources) > 1 and (above < 0 or index.catalog.tracks[rows.track[above]].source != track.source):
        text = _with_source(sources[track.source].name, text, cells - 2)
    if has_cursor and not text and rows.kind[row] == Kind.SPAN:  # or its label would be an empty bar
        text = f"depth {rows.depth[row]}"
    return [(crop("  " + shorten(text, cells - 2), cells), DIM)]


def _with_source(name: str, text: str, cells: int) -> str:
    """Short of room the file's endings go first, and then the text."""
    stem = _ENDINGS.sub("", name)
    choices = (f"{each} {words}".strip() for words in (text, "") for each in (name, stem))
    return next((choice for choice in choices if width(choice) <= cells), stem)


def off_screen(groups: Groups, outline: Outline, visible: list[int], theme: Theme) -> list[str]:
    """What lies above and below the lines in view, and what was left out for being empty."""
    heads = outline.starts[outline.group[outline.starts] >= 0]
    passed = heads[: heads.searchsorted(visible[-1], "right")]
    below, above = outline.group[heads[len(passed) :]], len(passed) - len({*visible}.intersection(passed.tolist()))
    is_glimpsed = outline.content.is_minor[below] & (groups.roles[below] == Role.THREAD)
    below, found = below[~is_glimpsed], list[str]()
    roles = groups.roles[below]
    for role, noun in _NOUNS.items():
        if len(own := below[roles == role.value]):
            found.append(counted(len(own), noun if found else f"more {noun}"))
            if (busiest := outline.content.busy_ns[own].max()) and not groups.index.header.excerpts:
                share = busiest / max(outline.content.end_ns - outline.content.start_ns, 1)
                found[-1] += f", {'each at most ' if len(own) > 1 else ''}{max(share, 0.001):.1%} busy"
    if is_glimpsed.any():
        found.append(counted(int(is_glimpsed.sum()), "untraced thread"))
    if not found and visible[-1] + 1 < len(outline):
        found.append(counted(len(outline) - visible[-1] - 1, "more row"))
    if found:
        found[0] = f"{theme.glyphs.open} {found[0]}"
    if above:
        found.append(f"{above:,} above")
    is_idle = outline.empty_groups and not groups.index.header.excerpts
    return [*found, f"{outline.empty_groups:,} idle here"] if is_idle else found
