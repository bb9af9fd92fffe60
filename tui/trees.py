"""What Calls and Flame share: one call tree, a cursor in it, and the keys that change the stacks."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from math import inf
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..analysis.comparison import Side
from ..analysis.filter_syntax import quote
from ..analysis.profiles.branches import Branch, Branches, around, roots
from ..analysis.profiles.call_tree import GROUPINGS, CallTree, call_tree
from ..analysis.profiles.difference import Difference
from ..analysis.profiles.functions import UNKNOWN, Key, label
from ..analysis.profiles.transforms import Transform, Transforms
from ..analysis.scope import Scope
from ..analysis.units import format_duration, format_number
from ..parsers.errors import TraceError
from ..parsers.model import FrameKind, Kind
from .canvas import Line, facts, sentence
from .changes import compared_side, shown_side, signed
from .frames import kind_word
from .keys import TREES
from .styles import BOLD
from .tree_search import Trail, TreeSearch
from .view import Subject, View

if TYPE_CHECKING:
    from .tab import Tab

_FRAME_CHOICES = ("", "js", "native")
_NAME_STEP = 18


Folds: TypeAlias = tuple[tuple[tuple[int, Key], bool], ...]
"""What the user has opened (True) or folded, by `Branches.mark` and function."""


@dataclass(frozen=True)
class TreeState:
    source: str = ""
    by: str = ""
    inverted: bool = False
    around: str = ""
    """The function whose callers and callees are shown in place of the tree."""
    sort: str = "total"
    cursor: Trail = Trail()  # noqa: RUF009
    zoom: Trail = Trail()  # noqa: RUF009
    folds: Folds = ()
    all_open: bool | None = None
    top: int = 0
    name_offset: int = 0


class TreeView(View):
    keys = TREES
    state: TreeState

    def __init__(self, tab: "Tab") -> None:
        super().__init__(tab)
        self.search = TreeSearch(self)
        self.state = TreeState()
        self.is_newer = False
        """Whether it was drawn after the other tree view."""
        self._wanted: Subject | None = None
        self._located: dict[tuple[Branches, Trail], Branch] = {}

    @abstractmethod
    def draw_tree(self, width: int, height: int) -> list[Line]: ...

    def update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)

    def reshape(self, **changes: Any) -> None:
        """Go to another tree, with the cursor on the same function."""
        wanted = self.subject()
        self.tab.history.remember()
        self.update(**{"cursor": Trail(), "zoom": Trail(), "folds": (), "all_open": None, "top": 0} | changes)
        self._wanted = wanted if self.touched else None

    # The tree and the cursor

    @property
    def tree(self) -> CallTree:
        key = (shown_side(self.tab), self.tab.focus.transforms, self.state.source or None, self.state.by or None)
        return self.tab.jobs.need("call tree", key, partial(_ready_tree, *key), patient=True)

    @property
    def difference(self) -> Difference | None:
        if not (base := compared_side(self.tab)):
            return None
        state, jobs, sections = self.state, self.tab.jobs, self.sections
        key = (base, self.tab.focus.transforms, self.tree.source, state.by or None)
        old = jobs.need("call tree of the base", key, partial(_ready_tree, *key), patient=True)

        def compare() -> Difference:
            return Difference(sections, _sections(old, state.inverted, state.around, "total"))

        return jobs.need("comparing calls", (old, *sections), compare, patient=True)

    @property
    def sections(self) -> list[Branches]:
        key = (self.tree, self.state.inverted, self.state.around, self.state.sort)
        return self.tab.jobs.need("sorting calls", key, partial(_sections, *key), patient=True)

    def locate(self, trail: Trail) -> Branch | None:
        """That branch, or its nearest ancestor that is still in the tree."""
        sections = self.sections
        siblings = sections[min(trail.section, len(sections) - 1)]
        if not (found := self._located.get(key := (siblings, trail))):
            for function in trail.keys:
                if not (child := siblings.find(siblings.tree.functions.id_of(function))):
                    break
                found, siblings = child, child.children
            if found:
                self._remember(key, found)
        return found

    def _remember(self, key: tuple[Branches, Trail], branch: Branch) -> None:
        """Following a trail of thousands takes several frames."""
        self._located = dict(list(self._located.items())[-3:]) | {key: branch}

    def trail(self, branch: Branch) -> Trail:
        top = branch.lineage()[0].siblings
        trail = Trail(self.sections.index(top), branch.keys())
        self._remember((top, trail), branch)
        return trail

    @property
    def branch(self) -> Branch:
        """The one under the cursor."""
        if not len(first := self.sections[0]):
            raise TraceError(self._why_empty())
        if wanted := self._wanted:
            here = self.locate(self.state.cursor)
            trails = self.search.matches(self.search.named(wanted), 1)[0]
            if trails and not (here and self.tree.functions.name(here.function) == wanted.name):
                self.go_to(trails[0])
            self._wanted = None
        return self.locate(self.state.cursor) or self.zoomed or first[0]

    @property
    def zoomed(self) -> Branch | None:
        return self.locate(self.state.zoom)

    def go_to(self, target: Branch | Trail) -> None:
        """Opens what hides it, and zooms out as far as needed."""
        trail = self.trail(target) if isinstance(target, Branch) else target
        zoom = self.state.zoom
        pairs = zip(zoom.keys, trail.keys, strict=False) if zoom.section == trail.section else ()
        zoom = zoom._replace(keys=tuple(key for key, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)))
        branch = self.locate(trail)
        self.update(cursor=trail, zoom=zoom)
        self.set_open(self._closed(branch.lineage()[:-1] if branch else []), True)
        self.touched = True

    def is_open(self, branch: Branch) -> bool:
        return not self._closed([branch])

    def _closed(self, branches: list[Branch]) -> list[Branch]:
        chosen = dict(self.state.folds)
        marks = {mark for mark, _ in chosen}

        def is_open(branch: Branch) -> bool:
            unasked = branch.total >= self.opens_from(branch.siblings)
            return chosen.get(branch.fold_key, unasked) if branch.siblings.mark in marks else unasked

        return [each for each in branches if not is_open(each)]

    def opens_from(self, siblings: Branches) -> float:
        """The least total with which one of these is open unasked."""
        return inf if self.state.all_open is False else -inf

    def set_open(self, branches: list[Branch], is_open: bool) -> None:
        if branches:
            self.update(folds=tuple((dict(self.state.folds) | {each.fold_key: is_open for each in branches}).items()))

    def _why_empty(self) -> str:
        tab, counts = self.tab, shown_side(self.tab).index.header.counts
        if not counts[Kind.SAMPLE] and not counts[Kind.SPAN]:
            return "This trace has no samples and no spans, so it has no call tree."
        if self.state.around:
            return f"{self.state.around} is not in scope. c shows the whole tree, and U resets the scope."
        if tab.scope == Scope() and not tab.focus.transforms:
            return "This trace's samples have no stacks." + " t shows its spans." * bool(counts[Kind.SPAN])
        return f"No {self.tree.source} are in scope. U resets it."

    # The view's contract

    def draw(self, width: int, height: int) -> list[Line]:
        for view in self._tree_views():
            view.is_newer = view is self
        return self.draw_tree(width, height) if len(self.sections[0]) else sentence(self._why_empty(), width)

    def _tree_views(self) -> list["TreeView"]:
        return [view for view in self.tab.views.values() if isinstance(view, TreeView)]

    def arrive(self, subject: Subject | None) -> None:
        for other in self._tree_views():
            if other.is_newer and other is not self:
                shared = {name: getattr(other.state, name) for name in ("source", "by", "inverted")}
                self.update(**shared, around="", cursor=Trail() if other.state.around else other.state.cursor)
        self._wanted = subject

    def reindexed(self) -> None:
        self._located = {}

    def subject(self) -> Subject | None:
        if not len(self.sections[0]):
            return None
        row, tree = self.branch.row(), self.tree
        text = "\n".join(f"{key}\t{value}" for key, value in row.items())
        callers = (tree.functions.label(each.function) for each in reversed(self.branch.lineage()[:-1]))
        text += "".join(f"\n{'' if place else 'from'}\t{name}" for place, name in enumerate(callers))
        if tree.source == "samples":
            return Subject(row["name"], "", text=text, module=row["module"])
        return Subject(row["name"], f"{self.state.by or 'name'}={quote(row['name'])}", text=text)

    def status(self, width: int) -> Line:
        branch, tree = self.branch, self.tree
        functions, id, own = tree.functions, branch.function, branch.siblings.own[branch.place]
        name, offset, calls = functions.name(id), self.state.name_offset, branch.siblings.calls.item(branch.place)
        change = difference.change(branch) if (difference := self.difference) else None
        others = [
            *(["new" if change.is_new else signed(change.total, tree.source) or "unchanged"] if change else ()),
            f"self {self.amount(own)}" * bool(own),
            f"{calls:,} call{'s' * (calls != 1)}" * (tree.source == "spans"),
            kind_word(functions, id),
            functions.place(id),
            ":symbols FILE names it" * (name == UNKNOWN),
            *self.hints(),
        ]
        unit = "" if tree.source == "spans" else " sample" if branch.total == 1 else " samples"
        first = f"{self.amount(branch.total)}{unit} {self.share(branch.total)}"
        return facts("…" + name[offset:] if 0 < offset < len(name) else name, first, others, width, BOLD)

    def hints(self) -> list[str]:
        return ["c: callers", "r: invert", "f: focus"]

    def amount(self, weight: float) -> str:
        return format_number(weight) if self.tree.calls is None else format_duration(weight)

    def share(self, weight: float) -> str:
        """Of the whole; among callers and callees, of the function that they are around."""
        whole = max(each.total.sum() for each in self.sections) if self.state.around else self.tree.total[0]
        return f"{weight / (whole or 1):.1%}"

    @property
    def title(self) -> str:
        tree, state = self.tree, self.state
        what = f"{tree.event} {tree.source * (tree.source != tree.event)}".strip() + f" by {state.by}" * bool(state.by)
        return f"{what}, inverted" if state.inverted and not state.around else what

    def commands(self) -> list[str]:
        state = self.state
        words = [state.source, f"by {state.by}" * bool(state.by), "inverted" * state.inverted]
        return [f"tree {word}" for word in (*words, f"callers {state.around}" * bool(state.around)) if word]

    def command(self, text: str) -> None:
        word, _, argument = text.partition(" ")
        choices: dict[str, dict[str, Any]] = {
            "samples": {"source": word, "by": ""},
            "spans": {"source": word, "by": ""},
            "inverted": {"inverted": True, "around": ""},
            "top-down": {"inverted": False, "around": ""},
            "by": {"by": argument},
            "callers": {"around": argument},
        }
        if not (changes := choices.get(word)):
            raise TraceError("choose from samples, spans, inverted, top-down, by KEY, callers NAME")
        self.tab.history.remember()
        self.state = replace(self.state, cursor=Trail(), zoom=Trail(), **changes)

    # Searching

    def find(self, text: str, count: int) -> None:
        self.search.step_through(self.search.functions_holding(text), count, text)

    def do_next_same(self, count: int) -> None:
        function = self.branch.function
        self.search.step_through(
            np.arange(len(self.tree.functions)) == function, count, self.tree.functions.name(function)
        )

    def do_previous_same(self, count: int) -> None:
        self.do_next_same(-count)

    def shown(self) -> list[Branches]:
        return self.sections

    # Moving

    def do_next(self, count: int) -> None:
        siblings, place = self.branch
        if (target := max(min(place + count, len(siblings) - 1), 0)) == place:
            raise TraceError(f"this is the {'last' if count > 0 else 'first'} of its siblings")
        self.go_to(siblings[target])

    def do_previous(self, count: int) -> None:
        self.do_next(-count)

    def do_parent(self, count: int) -> None:
        if len(lineage := self.branch.lineage()) == 1:
            raise TraceError("this is a root")
        self.go_to(lineage[max(len(lineage) - 1 - count, 0)])

    def do_child(self, count: int) -> None:
        branch = self.branch
        if len(path := self.tab.jobs.need("hot path", branch, branch.hot_path)) == 1:
            raise TraceError("nothing is below this")
        self.tab.history.remember()
        self.go_to(path[-1])

    def do_toggle_fold(self, count: int) -> None:
        self.set_open([self.branch], not self.is_open(self.branch))

    def do_unfold(self, count: int) -> None:
        self.set_open([self.branch], True)

    def do_fold(self, count: int) -> None:
        branch = self.branch
        if not (self.is_open(branch) and len(branch.children)) and branch != self.zoomed:
            branch = branch.siblings.parent or branch
        self.go_to(branch)
        self.set_open([branch], False)

    def do_unfold_all(self, count: int) -> None:
        self.update(folds=(), all_open=True)

    def do_fold_all(self, count: int) -> None:
        self.update(cursor=self.trail(self.zoomed or self.branch.lineage()[0]), folds=(), all_open=False)

    def zoom_to(self, branch: Branch | None) -> None:
        cursor = self.trail(self.branch)
        self.tab.history.remember()
        self.update(zoom=self.trail(branch) if branch else Trail(), cursor=cursor, top=0)

    def do_zoom_out(self, count: int) -> None:
        """To the next ancestor that is wider."""
        zoomed = self.zoomed
        for _ in range(count):
            if not zoomed:
                break
            zoomed = next((each for each in reversed(zoomed.lineage()) if each.total > zoomed.total), None)
        self.zoom_to(zoomed)

    def do_zoom_whole(self, count: int) -> None:
        self.zoom_to(None)

    def do_far_right(self, count: int) -> None:
        longest = len(self.tree.functions.name(self.branch.function)) - _NAME_STEP
        self.update(name_offset=max(min(self.state.name_offset + count * _NAME_STEP, longest), 0))

    def do_far_left(self, count: int) -> None:
        self.do_far_right(-count)

    def show_instances(self) -> None:
        """Of a span, the list. Of a function, the timeline where it was on the stack for longest."""
        tab, function = self.tab, self.branch.function
        if self.tree.source == "spans":
            tab.list_instances(tab.need_subject(), Kind.SPAN)
            return
        if shown_side(tab).profile is not tab.profile:
            raise TraceError("the timeline is that of the new trace; D goes back to it")
        if self.state.by or tab.index.header.start_ns == tab.index.header.end_ns:
            raise TraceError("a module has no instances" if self.state.by else "these samples have no times")
        runs = tab.timeline.runs_of(function)
        tab.show_on_timeline((run := runs[int(runs.count.argmax())]).event)
        tab.timeline.fit_run(run)
        tab.say(f"longest of {len(runs):,}", beside=True)

    # Other trees

    def do_invert(self, count: int) -> None:
        self.reshape(inverted=not self.state.inverted, around="")

    def do_kind(self, count: int) -> None:
        other = "spans" if self.tree.source == "samples" else "samples"
        if not self.tab.index.header.counts[Kind.SPAN if other == "spans" else Kind.SAMPLE]:
            raise TraceError(f"this trace has no {other}")
        self.reshape(source=other, by="", around="", sort="total")

    def do_group(self, count: int) -> None:
        choices = ("", *GROUPINGS[self.tree.source][1:])
        place = choices.index(self.state.by) if self.state.by in choices else 0
        self.reshape(source=self.tree.source, by=choices[(place + count) % len(choices)], around="")

    def sort_by_next(self, choices: tuple[str, ...], count: int) -> None:
        place = choices.index(self.state.sort) if self.state.sort in choices else 0
        cursor = self.trail(self.branch) if self.touched else Trail()
        self.update(sort=choices[(place + count) % len(choices)], cursor=cursor)
        self.tab.say(f"by {self.state.sort}", beside=True)

    def act_on(self, action: str, subject: Subject) -> None:
        """`callers`, `focus`, `hide` or `remove`, for a function or a span that was chosen in any view."""
        tab, name = self.tab, label(subject.name, subject.module or "")
        if action != "callers":
            tab.narrow(transforms=(*tab.focus.transforms, Transform.parse(f"{action} {name}")))
            return
        from_tree = isinstance(tab.view, TreeView)
        if tab.view is self:
            tab.history.remember()
        tab.switch("Calls")
        source = "spans" if subject.module is None else "samples"
        self.state = TreeState(source, self.state.by * from_tree, self.state.inverted, around=name)
        self._wanted = None

    def _transform(self, action: str, cursor: Trail) -> None:
        if not (subject := self.subject()):
            raise TraceError(self._why_empty())
        around = self.state.around if action != "focus" else ""
        self.act_on(action, subject)
        self.update(cursor=cursor, zoom=Trail(), around=around)

    def do_focus(self, count: int) -> None:
        self._transform("focus", Trail())

    def do_hide(self, count: int) -> None:
        self._transform("hide", self.state.cursor)

    def do_remove(self, count: int) -> None:
        self._transform("remove", self.state.cursor)

    def do_fold_recursion(self, count: int) -> None:
        transforms, fold = self.tab.focus.transforms, Transform("fold-recursion")
        self._set_transforms((*(each for each in transforms if each != fold), *[fold] * (fold not in transforms)))

    def do_frames(self, count: int) -> None:
        if not (self.tree.source == "samples" and FrameKind.JS in shown_side(self.tab).profile.functions.kind):
            raise TraceError("there are no JS frames here")
        transforms = self.tab.focus.transforms
        now = next((each.subject for each in transforms if each.action == "only"), "")
        kind = _FRAME_CHOICES[(_FRAME_CHOICES.index(now) + count) % len(_FRAME_CHOICES)]
        kept = (each for each in transforms if each.action != "only")
        self._set_transforms((*kept, *[Transform("only", kind)] * bool(kind)))

    def _set_transforms(self, transforms: tuple[Transform, ...]) -> None:
        wanted = self.subject() if self.touched else None
        self.tab.narrow(transforms=transforms)
        self._wanted = wanted


def _ready_tree(side: Side, transforms: Transforms, source: str | None, by: str | None) -> CallTree:
    tree = call_tree(side.profile, side.scope, transforms, source, by)
    _ = tree.is_used, tree.paths.first_child  # here, and not on the thread that draws
    return tree


def _sections(tree: CallTree, inverted: bool, centre: str, sort: str) -> list[Branches]:
    if not centre:
        return [roots(tree, inverted, sort)]
    functions = tree.functions.named(centre)
    return [around(tree, functions, upward, sort) for upward in (True, False)]
