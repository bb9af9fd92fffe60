"""The Calls view: the call tree as rows that fold."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from ....analysis.profiles.branches import SORTS, Branch, Branches
from ....analysis.profiles.functions import UNKNOWN
from ....analysis.timeline.waits import is_wait
from ....core.model import FrameKind
from ....core.progress import checkpoint
from ....core.text import crop, shorten
from ....core.units import format_number
from ...draw.changes import signed
from ...draw.labels import abbreviate
from ...draw.line import Line
from ...draw.styles import BOLD, DIM, HEADING, PLAIN, REVERSE, Style
from ..context import Subject
from ..view import Jump, Mouse, ShowCallers, clamp, scrolled
from .search import Trail
from .tree import Folds, TreeState, TreeView

_OPEN_SHARE = 0.1
_OPEN_ALL_SHARE = 0.001
_SMALL_TREE = 5000
_MODULE_CELLS = 14
_WIDE = 112


class _Stretch(NamedTuple):
    """Siblings on consecutive rows. Only the last can be open."""

    siblings: Branches
    first: int
    stop: int


class _Rows:
    """The branches that are shown. The cost follows those that are open, however many children they have."""

    def __init__(self, tops: list[_Stretch], opens: Callable[[Branches], float], folds: Folds, glimpse: int) -> None:
        """`glimpse` is how many callers to list of a function that has not been opened by hand."""
        chosen: defaultdict[int, dict[int, bool]] = defaultdict(dict)
        for (mark, key), is_open in folds:
            chosen[mark][tops[0].siblings.tree.functions.id_of(key)] = is_open
        self.stretches: list[_Stretch] = []
        self.starts = [0]
        self.open: set[Branch] = set()
        self.cut_short: set[Branch] = set()

        def split(siblings: Branches, first: int, stop: int) -> Iterator[tuple[_Stretch, bool]]:
            mask = siblings.total >= opens(siblings)
            for function, is_open in chosen.get(siblings.mark, {}).items():
                mask[siblings.function == function] = is_open
            for place in (np.flatnonzero(mask[first:stop]) + first).tolist():
                yield _Stretch(siblings, first, place + 1), True
                first = place + 1
            if first < stop:
                yield _Stretch(siblings, first, stop), False

        pending = [split(*top) for top in reversed(tops)]
        while pending:
            checkpoint(None)
            if not (found := next(pending[-1], None)):
                pending.pop()
                continue
            stretch, is_open = found
            self.stretches.append(stretch)
            self.starts.append(self.starts[-1] + stretch.stop - stretch.first)
            if is_open and (count := len((last := Branch(stretch.siblings, stretch.stop - 1)).children)):
                self.open.add(last)
                is_centre = last.siblings.upward and not last.siblings.parent
                if 0 < glimpse < count and is_centre and last.function not in chosen.get(last.siblings.mark, ()):
                    self.cut_short.add(last)
                    count = glimpse
                pending.append(split(last.children, 0, count))

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, row: int) -> Branch:
        place = bisect_right(self.starts, row) - 1
        siblings, first, _ = self.stretches[place]
        return Branch(siblings, first + row - self.starts[place])

    def find(self, branch: Branch | None) -> int:
        """Its row, or that of its nearest ancestor that has one."""
        while branch:
            for start, (siblings, first, stop) in zip(self.starts, self.stretches, strict=False):
                if siblings is branch.siblings and first <= branch.place < stop:
                    return start + branch.place - first
            branch = branch.siblings.parent
        return 0


class _Layout(NamedTuple):
    shown: list[Branch]
    numbers: list[list[str]]
    """The titles of the columns of numbers, and then each row's numbers."""
    indents: list[int]
    shift: int
    """The depth that has no indent."""
    name_cells: int
    module_cells: int


class CallsView(TreeView):
    title = "Calls"

    @property
    def sorts(self) -> list[str]:
        return [sort for sort in SORTS if sort != "calls" or self.tree.source == "spans"]

    def show_callers(self, subject: Subject, by: str) -> None:
        source = "spans" if subject.module is None else "samples"
        shows_waiting = self.state.shows_waiting or is_wait(subject.name)
        self.state = TreeState(source, by, self.state.inverted, around=subject.label, shows_waiting=shows_waiting)

    @property
    def rows(self) -> _Rows:
        state, zoomed = self.state, self.zoomed
        tops = [_Stretch(zoomed.siblings, zoomed.place, zoomed.place + 1)] if zoomed else []
        tops = tops or [_Stretch(section, 0, len(section)) for section in self.sections]
        glimpse = self._glimpse if state.around else 0
        opens = partial(_opens_from, state.all_open, bool(state.around))
        key = (*tops, state.folds, state.all_open, glimpse)
        return self.queries.need("unfolding", key, partial(_Rows, tops, opens, state.folds, glimpse), patient=True)

    @property
    def _glimpse(self) -> int:
        return max(self.context.full_height // 2 - 2, 1)

    def opens_from(self, siblings: Branches) -> float:
        return _opens_from(self.state.all_open, bool(self.state.around), siblings)

    def shown(self) -> list[Branches]:
        return list(dict.fromkeys(stretch.siblings for stretch in self.rows.stretches))

    def reveal(self, target: Branch | Trail) -> None:
        super().reveal(target)
        branch = self.locate(self.state.cursor)
        if self.state.around and branch and branch.siblings.depth and branch.siblings.upward:
            centre, caller = branch.lineage()[:2]
            if caller.place >= self._glimpse:
                self.set_open([centre], True)

    def scroll(self) -> None:
        branch, rows = self.branch, self.rows
        cursor = rows.find(branch)
        top = scrolled(self.state.top, cursor, max(self.context.height - 1, 1), len(rows))
        self.update(top=top, cursor=self.trail(rows[cursor]) if rows[cursor] != branch else self.state.cursor)

    def _lay_out(self) -> _Layout:
        rows, top, width = self.rows, self.state.top, self.context.width
        shown = [rows[row] for row in range(top, min(top + max(self.context.height - 1, 1), len(rows)))]
        titles = ["total", "%", "self", *(["calls"] if self.tree.source == "spans" else [])]
        titles += ["waiting"] if self._lists_waiting else []
        titles = ["total", "Δ total", "self", "Δ self"] if self.difference else titles
        titles = [title + self.theme.glyphs.down if title == self.state.sort else title for title in titles]
        texts = [titles, *map(self._numbers, shown)]
        widths = [max(6, *map(len, column)) for column in zip(*texts, strict=True)]
        numbers = [[text.rjust(n) + " " for text, n in zip(line, widths, strict=True)] for line in texts]
        module_cells = max(_MODULE_CELLS, width // 6) if width >= 72 and self.tree.functions.has_modules else 0
        name_cells = max(width - len("".join(numbers[0])) - module_cells, 4)

        # Deep stacks would push names off the screen, so the indent of the rows in view starts from a later depth.
        step = 2 if width >= _WIDE else 1
        most, depths = name_cells * 2 // 5 // step, [each.siblings.depth for each in shown]
        base = self.zoomed.siblings.depth if self.zoomed else 0
        shift = max(base, min(max(depths) - most, self.branch.siblings.depth))
        indents = [step * clamp(depth - shift, 0, most) for depth in depths]
        return _Layout(shown, numbers, indents, shift, name_cells, module_cells)

    def draw_tree(self) -> list[Line]:
        shown, numbers, indents, shift, name_cells, module_cells = self._lay_out()
        rows, branch = self.rows, self.branch
        caption = f"{self.caption}, from depth {shift}" if shift else self.caption
        caption += f", {self.hidden}" if self.hidden and not self._lists_waiting else ""
        heading = "".join(numbers[0]) + crop(" " + shorten(caption, name_cells - 2), name_cells)
        lines: list[Line] = [[(heading + crop("module", module_cells), HEADING)]]
        for each, figures, indent in zip(shown, numbers[1:], indents, strict=True):
            name = crop(" " * indent + self._name(each, rows, name_cells - indent - 1), name_cells)
            module = crop(self._module(each, module_cells), module_cells)
            is_centre = bool(self.state.around and not each.siblings.parent)
            style = REVERSE if each == branch else BOLD if is_centre else DIM if each.siblings.depth < shift else PLAIN
            style = self.theme.quiet if style == PLAIN and self.is_quiet(each) else style
            cells = [
                (text, style if each == branch else self._number_style(title, text, style))
                for title, text in zip(numbers[0], figures, strict=True)
            ]
            lines.append([*cells, (name, style), (module, style if each == branch else DIM)])
        return lines

    @property
    def _lists_waiting(self) -> bool:
        return self.tree.source == "spans" and self.tree.hides_waiting and not self.difference

    def _number_style(self, title: str, text: str, of_row: Style) -> Style:
        if "Δ" in title:
            return self.theme.good if "-" in text else self.theme.warning
        return self.theme.quiet if "waiting" in title else of_row

    def _numbers(self, branch: Branch) -> list[str]:
        own, calls = branch.own_count, branch.siblings.calls[branch.place]
        texts = [self.amount(branch.total_count), self.share(branch.total), self.amount(own) if own else ""]
        if difference := self.difference:
            change, source = difference.change(branch), self.tree.source
            return [
                texts[0],
                "new" if change.is_new else signed(change.total, source),
                texts[2],
                signed(change.own, source),
            ]
        texts += [format_number(calls)] if self.tree.source == "spans" else []
        return [*texts, self.amount(branch.waiting) if branch.waiting else ""] if self._lists_waiting else texts

    def _name(self, branch: Branch, rows: _Rows, cells: int) -> str:
        glyphs, siblings, offset = self.theme.glyphs, branch.siblings, self.state.name_offset
        lead = (glyphs.open if branch in rows.open else glyphs.folded if branch.has_children else " ") + " "
        if self.state.around and not siblings.parent:
            more = f" ({self._glimpse} of {len(branch.children):,})" if branch in rows.cut_short else ""
            lead += f"callers{more} of " if siblings.upward else "callees of "
        name, room = siblings.tree.functions.name(branch.function), max(cells - len(lead), 2)
        if offset and len(name) > room:
            return lead + shorten("…" + name[min(offset, len(name) - room + 1) :][: room - 1], room)
        return lead + abbreviate(name, room)

    def _module(self, branch: Branch, cells: int) -> str:
        functions = self.tree.functions
        module = "" if (known := functions.module_of(branch.function)) == UNKNOWN else known
        if functions.kind[branch.function] == FrameKind.JS:
            return "JS " + shorten(module.rpartition("/")[2], cells - 3)
        return shorten(module, cells)

    def own_hints(self) -> list[str]:
        if self._is_on_centre():
            return [*(["l all callers"] if self.branch in self.rows.cut_short else []), "c whole tree", self.enter_hint]
        can_open = self.branch not in self.rows.open and self.branch.has_children
        return [self.enter_hint, "l open" if can_open else "o hot path", "c callers"]

    def _is_on_centre(self) -> bool:
        return bool(self.state.around) and not (len(self.sections[0]) and self.branch.siblings.parent)

    def do_down(self, count: int) -> None:
        branch, shown = self.branch, self.rows
        self.update(cursor=self.trail(shown[clamp(shown.find(branch) + count, 0, len(shown) - 1)]))
        self.context.touched = True

    def do_right(self, count: int) -> None:
        branch = self.branch
        if count < 0:
            return self.do_fold(1) if branch in self.rows.open and count == -1 else self.do_parent(-count)
        if branch not in self.rows.open or branch in self.rows.cut_short:
            self.set_open([branch], True)
            count -= 1
        while count and len(branch.children):
            branch, count = branch.children[0], count - 1
        return self.go_to(branch)

    def do_callers(self, count: int) -> Jump | None:
        if not self._is_on_centre():
            return ShowCallers(self.need_subject())
        self.context.touched = True
        self.reshape(around="")
        return None

    def do_zoom_in(self, count: int) -> None:
        self.zoom_to(self.branch)
        self.do_unfold(1)

    def do_unfold_all(self, count: int) -> None:
        if not _is_small(self.sections[0]):
            self.context.say(f"opened all over {_OPEN_ALL_SHARE:.1%}", beside=True)
        super().do_unfold_all(count)

    def mouse(self, mouse: Mouse) -> Jump | None:
        if mouse.action == "down" and mouse.y == 0:
            self.do_sort(1)
        elif mouse.action == "down" and len(self.sections[0]) and mouse.y <= len((layout := self._lay_out()).shown):
            steps = self.state.top + mouse.y - 1 - self.rows.find(self.branch)
            self.do_down(steps)
            if not steps or abs(mouse.x - len("".join(layout.numbers[0])) - layout.indents[mouse.y - 1]) <= 1:
                self.do_toggle_fold(1)
        return super().mouse(mouse)


def _opens_from(all_open: bool | None, has_centre: bool, siblings: Branches) -> float:
    if all_open is False or (all_open is None and (has_centre or siblings.upward)):
        return -inf if all_open is None and has_centre and not siblings.parent else inf
    share = _OPEN_SHARE if all_open is None else 0 if _is_small(siblings) else _OPEN_ALL_SHARE
    whole: float = siblings.tree.total.item(0)
    return share * whole


def _is_small(siblings: Branches) -> bool:
    tree = siblings.tree
    return tree.size * (tree.paths.deepest if siblings.upward else 1) <= _SMALL_TREE
