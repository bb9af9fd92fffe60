"""The Flame view: the call tree as boxes as wide as their totals, with callees below their callers."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ....analysis.profiles.branches import Branch, Branches
from ....core.errors import TraceError
from ....core.model import Array
from ....core.progress import checkpoint
from ...draw.bars import bar
from ...draw.changes import change_label
from ...draw.functions import frame_label
from ...draw.labels import abbreviate, percent
from ...draw.line import SEPARATOR, Line, facts, restyle
from ...draw.styles import BOLD, DIM, PLAIN
from ...state.jobs import Pending
from ..view import Jump, Mouse, scrolled
from .tree import Folds, TreeView

_DEPTHS_AT_ONCE = 8


class _Box(NamedTuple):
    """In cells from the left. Without a branch, it stands for those that are each narrower than a cell."""

    start: float
    stop: float
    branch: Branch | None = None

    @property
    def cells(self) -> tuple[int, int]:
        start = int(self.start + 0.5)
        return start, max(int(self.stop + 0.5), start + 1)


class FlameView(TreeView):
    title = "Flame"

    @property
    def sorts(self) -> list[str]:
        return ["total", "name"]

    @property
    def _base(self) -> int:
        """The depth of the first line."""
        return self.zoomed.siblings.depth if self.zoomed else 0

    def _levels(self, count: int) -> list[list[_Box]]:
        """At least this many lines, if the tree has them."""
        step = max(_DEPTHS_AT_ONCE, 1 << count.bit_length() >> 2)
        count = -(-count // step) * step
        key = (self.zoomed or self.sections[0], self.context.width, count, self.state.folds, self.state.all_open)
        return self.queries.need("drawing", key, partial(_lay_out, *key), patient=True)

    def _box_of(self, branch: Branch) -> _Box:
        """Also of one that is too narrow to be drawn."""
        start, scale = 0.0, _scale(self.zoomed or self.sections[0], self.context.width)
        for siblings, place in branch.lineage()[self._base + bool(self.zoomed) :]:
            start += siblings.before.item(place) * scale if place else 0
        start = min(start, self.context.width - 1)
        return _Box(start, start + branch.total * scale, branch)

    def scroll(self) -> None:
        branch, room = self.branch, max(self.context.height - 1, 1)
        if self.zoomed and self.zoomed not in branch.lineage():
            self.reveal(branch)
        cursor = branch.siblings.depth - self._base
        depths = len(self._levels(max(self.state.top, cursor) + room + 1))
        self.update(top=scrolled(self.state.top, cursor, room, max(depths, cursor + 1)))

    def draw_tree(self) -> list[Line]:
        branch, top, width, room = self.branch, self.state.top, self.context.width, max(self.context.height - 1, 1)
        cursor, matching = branch.siblings.depth - self._base, None
        levels = self._levels(max(top, cursor) + room + 1)
        if self.context.highlight and self.context.search:
            with suppress(Pending):
                matching = self.functions_holding(self.context.search)
        lines = [self._heading(width, top, len(levels) > top + room)]
        for depth in range(top, top + room):
            line = self._line(levels[depth] if depth < len(levels) else [], width, matching)
            if depth == cursor:
                line = restyle(line, *self._box_of(branch).cells, self.theme.cursor)
            lines.append(line)
        return lines

    def _heading(self, width: int, top: int, goes_on: bool) -> Line:
        zoomed, glyphs = self.zoomed, self.theme.glyphs
        count = zoomed.total_count if zoomed else self.tree.total_count[0]
        caller = zoomed.siblings.parent if zoomed else None
        others = [
            f"zoomed to {self.share(zoomed.total)}" if zoomed else self.hidden,
            f"{glyphs.up} grew, {glyphs.down} shrank" if self.difference else "",
            f"{top} above" if top else "",
            "more below" if goes_on else "",
            f"under {abbreviate(self.tree.functions.label(caller.function), width // 3)}" if caller else "",
        ]
        subject, *rest = facts(self.caption, SEPARATOR.lstrip() + self.amount(count), others, width, BOLD)
        return [subject, *((text, DIM) for text, _ in rest)]

    def _line(self, boxes: list[_Box], width: int, matching: Array | None) -> Line:
        line: Line = []
        x, tree, difference = 0, self.tree, self.difference
        for box in boxes:
            start, stop = max(box.cells[0], x), min(box.cells[1], width)
            if stop <= start:
                continue
            line.append((" " * (start - x), PLAIN))
            if box.branch:
                text, style = frame_label(tree.functions, box.branch.function, self.theme)
                figures, filler = [percent(box.branch.total / (tree.total.item(0) or 1))], ""
                if self.is_quiet(box.branch):
                    style, filler = self.theme.quiet, "."
                if difference:
                    figures = []
                    text, style = change_label(text, difference.change(box.branch), tree.source, self.theme)
                text = f"{self.theme.glyphs.folded} {text}" if self._is_folded(box.branch) else text
                style = self.theme.match if matching is not None and matching[box.branch.function] else style
                line.append((bar(text, stop - start, self.theme, figures, filler=filler), style))
            else:
                line.append((self.theme.glyphs.shade * (stop - start), PLAIN))
            x = stop
        return [*line, (" " * (width - x), PLAIN)]

    def _is_folded(self, branch: Branch) -> bool:
        may_be = self.state.folds or self.state.all_open is False
        return bool(may_be) and not self.is_open(branch) and branch.has_children

    def own_hints(self) -> list[str]:
        return [self.enter_hint if self.branch == self.zoomed else "Enter zoom", "hjkl move", "c callers"]

    def do_down(self, count: int) -> None:
        """Down is to the heaviest callee."""
        branch = self.branch
        if count < 0:
            lineage = branch.lineage()
            branch = lineage[max(len(lineage) - 1 + count, min(self._base, len(lineage) - 2), 0)]
        while count > 0 and len(children := branch.children):
            branch, count = children[int(children.total.argmax())], count - 1
        self.go_to(branch)

    def do_right(self, count: int) -> None:
        branch = self.branch
        depth, start = branch.siblings.depth - self._base, self._box_of(branch).start
        boxes = [box for level in self._levels(depth + 1)[depth : depth + 1] for box in level]
        others = [box for box in boxes if box.branch and box.branch != branch and (box.start > start) == (count > 0)]
        if not others:
            raise TraceError(f"no box is to the {'right' if count > 0 else 'left'}; w and b reach narrow siblings")
        found = others[min(count, len(others)) - 1] if count > 0 else others[max(count, -len(others))]
        self.go_to(found.branch or branch)

    def do_enter(self, count: int) -> Jump | None:
        if self.branch == self.zoomed:
            return super().do_enter(count)
        self.zoom_to(self.branch)
        return None

    def do_zoom_in(self, count: int) -> None:
        """To the next box on the way to the cursor that is narrower."""
        lineage, zoomed = self.branch.lineage(), self.zoomed
        for _ in range(min(count, len(lineage))):
            whole = zoomed.total if zoomed else self.tree.total[0]
            zoomed = next((each for each in lineage if each.total < whole), lineage[-1])
        self.zoom_to(zoomed)

    def mouse(self, mouse: Mouse) -> None:
        depth = self.state.top + mouse.y - 1
        if mouse.turn > 0 or (mouse.action == "down" and mouse.y == 0):
            self.do_zoom_out(1)
        elif mouse.action in ("down", "wheel") and mouse.y > 0:
            for box in (box for level in self._levels(depth + 1)[depth : depth + 1] for box in level):
                if box.branch and box.cells[0] <= mouse.x < box.cells[1]:
                    again = box.branch == self.branch
                    self.go_to(box.branch)
                    if mouse.action == "wheel":
                        self.do_zoom_in(1)
                    elif again:
                        self.zoom_to(box.branch)
                    break


def _scale(top: Branch | Branches, width: int) -> float:
    """Cells for a unit of weight."""
    whole = top.total if isinstance(top, Branch) else float(top.before[-1])
    return width / whole if whole > 0 else 0


def _lay_out(top: Branch | Branches, width: int, count: int, folds: Folds, all_open: bool | None) -> list[list[_Box]]:
    scale, chosen = _scale(top, width), dict(folds)
    level = [_Box(0, width, top)] if isinstance(top, Branch) else _side_by_side(top, 0, scale)
    levels: list[list[_Box]] = []
    while level and len(levels) < count:
        checkpoint(len(levels) / count)
        levels.append(level)
        level = []
        for start, _, branch in levels[-1]:
            if branch and chosen.get(branch.fold_key, all_open is not False):
                level += _side_by_side(branch.children, start, scale)
    return levels


def _side_by_side(siblings: Branches, start: float, scale: float) -> list[_Box]:
    widths = np.maximum(siblings.total, 0) * scale
    stops = widths.cumsum() + start
    boxes = []
    for place in (widths >= 1).nonzero()[0].tolist():
        box = _Box(stops.item(place) - widths.item(place), stops.item(place), Branch(siblings, place))
        boxes += [_Box(start, box.start), box] if box.start - start >= 0.5 else [box]
        start = box.stop
    if len(stops) and int(stops[-1] + 0.5) > int(start + 0.5):
        boxes.append(_Box(start, stops.item(-1)))
    return boxes
