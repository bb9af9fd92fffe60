"""The top row: the views, the trace, and the scope. An active filter is the last thing to give way."""

from itertools import accumulate
from typing import Any, NamedTuple

from ..core.text import printable, shorten, width
from ..core.units import format_duration, format_samples, format_time
from .draw.line import SEPARATOR, Line, line_width
from .draw.styles import BOLD, DIM, PLAIN, REVERSE
from .state.loading import Loading
from .state.tab import Tab
from .views.view import View

_NARROW = 60


class TopRow(NamedTuple):
    line: Line
    edges: list[int]
    """The cell after each view's name, if all are named."""


def top_row(tab: Tab, title: str, loading: Loading, cells: int) -> TopRow:
    """Short of room, the other views keep only their keys."""
    essential, optional = _facts(tab, loading.long_label)
    views: list[View[Any]] = [view for view in tab.views if view is tab.current or view is not tab.views.explain]
    for letters, extras, least in ((99, optional, 13), (99, optional[1:], 8), (1, optional, 13), (1, [], 8)):
        names: list[Line] = [
            [(f"[{view.title}]", REVERSE), (" ", PLAIN)]
            if view is tab.current
            else [(view.title[0], BOLD), (view.title[1:letters] + " ", PLAIN)]
            for view in views
        ]
        left, edges = [part for name in names for part in name], list(accumulate(map(line_width, names)))
        right = [part for each in (*extras, *essential) for part in ((SEPARATOR, DIM), each)] + [(" ?:help", DIM)]
        if (room := cells - edges[-1] - line_width(right)) >= min(least, width(title)):
            name = shorten(title, room)
            return TopRow([*left, (" " * (room - width(name)) + name, BOLD), *right], edges)
    if cells < _NARROW:
        left, edges = names[views.index(tab.current)], []
    if (label := loading.label) and len(essential) > 1:
        essential[0] = (label, essential[0][1])
    room = cells - line_width(left) - len(SEPARATOR) * max(len(essential) - 1, 0)
    while len(essential) > 1 and line_width(essential[:-1]) + 12 > room:
        room += len(SEPARATOR)
        del essential[0]
    if essential:
        essential[-1] = (shorten(essential[-1][0], room - line_width(essential[:-1])), essential[-1][1])
    return TopRow([*left, *[part for each in essential for part in ((SEPARATOR, DIM), each)][1:]], edges)


def _facts(tab: Tab, state: str) -> tuple[Line, Line]:
    """What must be shown, the most important last; and what is shown if there is room."""
    context, scope, theme = tab.context, tab.context.scope, tab.context.theme
    groups, header = context.trace.groups, context.trace.index.header
    start, end = scope.limits(context.trace.index)
    length = (
        format_samples(round(header.sample_weight), header.sample_unit)
        if header.is_untimed
        else format_duration(end - start)
    )
    scoped = []
    if context.base and tab.sides:
        base = shorten(context.base.loading.request.title, 16)
        scoped.append({"difference": f"against {base}", "old": f"old {base}", "new": "new"}[tab.side])
        in_tree = tab.current in (tab.views.calls, tab.views.flame)  # Stats says it in a heading
        if in_tree and tab.side == "difference" and context.per not in ("run", "instance"):
            scoped[-1] += f" per {shorten(context.per, 12)}"
    if scope.has_range:
        scoped.append(f"{format_time(start - header.start_ns, max((end - start) // 10, 1))}..+{length}")
    if scope.tracks is not None:
        scoped.append(f"{len({int(groups.of_track[track]) for track in scope.tracks})}/{len(groups.groups)} tracks")
    scoped += [printable(str(transform)) for transform in context.spec.transforms[-2:]]
    if scope.where:
        scoped.append(f"& {printable(scope.where)}")
    optional: Line = [] if scope.has_range else [(length, PLAIN)]
    if header.notable_problems and not header.origin.partial:
        optional.append(("I: problems", theme.warning))
    return [*([(state, theme.warning)] if state else []), *((text, theme.accent) for text in scoped)], optional
