"""What Calls and Flame share: one call tree, a cursor in it, and the keys that change the stacks."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from math import inf
from typing import Any, Literal, TypeAlias

import numpy as np

from ....analysis.profiles.branches import Branch, Branches, around, roots
from ....analysis.profiles.call_tree import GROUPINGS, CallTree, call_tree
from ....analysis.profiles.difference import Difference
from ....analysis.profiles.functions import UNKNOWN, Key
from ....analysis.profiles.transforms import Transform, Transforms
from ....analysis.query import Query
from ....analysis.scope.filter_syntax import quote
from ....analysis.scope.name_patterns import pattern_of
from ....analysis.scope.selection import Scope
from ....core.errors import TraceError
from ....core.model import Array, FrameKind, Kind
from ....core.units import counted, format_amount, format_samples
from ...draw.changes import signed
from ...draw.details import headline
from ...draw.functions import kind_word
from ...draw.line import Line, facts, sentence
from ...draw.styles import BOLD
from ...input.keys import TREES
from ..context import Context, Subject
from ..view import Jump, ListInstances, ShowLongestRun, View, clamp, cycled
from .search import Match, Trail, among_calls, step

_FRAME_CHOICES = ("", "js", "native")
_NAME_STEP = 18
_QUIET_SHARE = 0.9


Folds: TypeAlias = tuple[tuple[tuple[int, Key], bool], ...]
"""What the user has opened (True) or folded, by `Branches.mark` and function."""


@dataclass(frozen=True)
class TreeState:
    source: str = ""
    by: str = ""
    inverted: bool = False
    around: str = ""
    """The function whose callers and callees are shown in place of the tree."""
    shows_waiting: bool = False
    sort: str = "total"
    cursor: Trail = Trail()  # noqa: RUF009
    zoom: Trail = Trail()  # noqa: RUF009
    folds: Folds = ()
    all_open: bool | None = None
    top: int = 0
    name_offset: int = 0
    wanted: Subject | None = None
    """What the cursor should go to, once the tree is known."""


class TreeView(View[TreeState]):
    keys = TREES

    def __init__(self, context: Context) -> None:
        super().__init__(context, TreeState())
        self._located: dict[tuple[Branches, Trail], Branch] = {}

    @abstractmethod
    def draw_tree(self) -> list[Line]: ...

    @abstractmethod
    def scroll(self) -> None:
        """Bring the cursor into view."""

    @property
    @abstractmethod
    def sorts(self) -> list[str]: ...

    def reshape(self, **changes: Any) -> None:
        """Go to another tree, with the cursor on the same function."""
        wanted, self.context.jumped = self.subject() if self.context.touched else None, True
        self.update(cursor=Trail(), zoom=Trail(), folds=(), all_open=None, top=0, wanted=wanted, **changes)

    def take_shape(self, other: TreeState) -> None:
        """Show the tree that the other view of it showed last."""
        cursor = Trail() if other.around else other.cursor
        self.update(source=other.source, by=other.by, inverted=other.inverted, around="", cursor=cursor)
        self.update(shows_waiting=other.shows_waiting)

    # The tree and the cursor

    @property
    def tree(self) -> CallTree:
        key = (self.context.shown_side, self.context.spec.transforms, self.state.source or None, self.state.by or None)
        whole, busy = self.queries.need("call tree", key, partial(_ready_trees, *key), patient=True)
        return whole if self.state.shows_waiting or not busy.total[0] else busy

    @property
    def difference(self) -> Difference | None:
        if not (base := self.context.compared_side):
            return None
        state, sections = self.state, self.sections
        key = (base, self.context.spec.transforms, self.tree.source, state.by or None)
        whole, busy = self.queries.need("call tree of the base", key, partial(_ready_trees, *key), patient=True)
        old = whole if state.shows_waiting or (self.tree.waiting and not self.tree.hides_waiting) else busy
        old_length, new_length = self.context.run_lengths() if self.tree.source == "spans" else (1, 1)
        stretch = new_length / old_length

        def compare() -> Difference:
            return Difference(sections, _sections(old, state.inverted, state.around, "total"), stretch)

        return self.queries.need("comparing calls", (old, stretch, *sections), compare, patient=True)

    @property
    def sections(self) -> list[Branches]:
        key = (self.tree, self.state.inverted, self.state.around, self.state.sort)
        return self.queries.need("sorting calls", key, partial(_sections, *key), patient=True)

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
        """Following a trail of thousands takes as long as several redraws."""
        self._located[key] = branch
        if len(self._located) > 4:
            del self._located[next(iter(self._located))]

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
        return self.locate(self.state.cursor) or self.zoomed or first[0]

    @property
    def zoomed(self) -> Branch | None:
        return self.locate(self.state.zoom)

    def go_to(self, target: Branch | Trail) -> None:
        self.reveal(target)
        self.context.touched = True

    def reveal(self, target: Branch | Trail) -> None:
        """Put the cursor there, open what hides it, and zoom out as far as needed."""
        trail = self.trail(target) if isinstance(target, Branch) else target
        zoom = self.state.zoom
        pairs = zip(zoom.keys, trail.keys, strict=False) if zoom.section == trail.section else ()
        zoom = zoom._replace(keys=tuple(key for key, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)))
        branch = self.locate(trail)
        self.update(cursor=trail, zoom=zoom)
        self.set_open(self._closed(branch.lineage()[:-1] if branch else []), True)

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
        context, counts = self.context, self.context.shown_side.index.header.counts
        if not counts[Kind.SAMPLE] and not counts[Kind.SPAN]:
            return "This trace has no samples and no spans, so it has no call tree."
        if self.state.around and self.tree.hides_waiting:
            return f"{self.state.around} does no work in scope. i shows idle samples, and c the whole tree."
        if self.state.around:
            return f"{self.state.around} is not in scope. c shows the whole tree, and U resets the scope."
        if context.scope == Scope() and not context.spec.transforms:
            return "This trace's samples have no stacks." + (" t shows its spans." if counts[Kind.SPAN] else "")
        return f"No {self.tree.source} are in scope. U resets it."

    # The view's contract

    def settle(self) -> None:
        if not len(self.sections[0]):
            return
        if wanted := self.state.wanted:
            functions, here = self.tree.functions, self.locate(self.state.cursor)
            if not (here and functions.name(here.function) == wanted.name):
                find = partial(functions.named, wanted.label)
                if match := self._match(self.queries.need("looking", (functions, wanted), find, patient=True), 1):
                    self.reveal(match.trail)
            self.update(wanted=None)
        self.scroll()

    def draw(self) -> list[Line]:
        return self.draw_tree() if len(self.sections[0]) else sentence(self._why_empty(), self.context.width)

    def arrive(self, subject: Subject | None) -> None:
        self.update(wanted=subject)

    def reindexed(self) -> None:
        self._located = {}

    def subject(self) -> Subject | None:
        if not len(self.sections[0]):
            return None
        row, by = self.branch.row(), self.state.by or "name"
        if self.tree.source == "samples":
            return Subject(row["name"], "", module=row["module"], is_by_name=False)
        return Subject(row["name"], f"{by}={quote(row['name'])}", is_by_name=by == "name")

    def record(self) -> dict[str, Any]:
        callers = [self.tree.functions.label(each.function) for each in reversed(self.branch.lineage()[:-1])]
        waiting = {"waiting_ns" if self.tree.source == "spans" else "idle": self.branch.waiting}
        return (
            self.branch.row()
            | (waiting if self.branch.waiting else {})
            | ({"from": "\n".join(callers)} if callers else {})
        )

    def status(self, width: int) -> Line:
        branch, tree = self.branch, self.tree
        functions, id, own = tree.functions, branch.function, branch.own_count
        name, offset, calls = functions.name(id), self.state.name_offset, branch.siblings.calls.item(branch.place)
        change = difference.change(branch) if (difference := self.difference) else None
        others = [
            *(["new" if change.is_new else signed(change.total, tree.source) or "unchanged"] if change else ()),
            f"self {self.amount(own)}" if own else "",
            self._waiting_of(branch),
            counted(calls, "call") if tree.source == "spans" else "",
            kind_word(functions, id),
            functions.place(id),
        ]
        amount = format_amount if tree.source == "spans" else format_samples
        first = f"{amount(branch.total_count, tree.count_unit)} {self.share(branch.total)}"
        if 0 < offset < len(name):
            return facts("…" + name[offset:], first, others, width, BOLD)
        return headline(name, [first, *others], [], width)

    def _waiting_of(self, branch: Branch) -> str:
        if not branch.waiting:
            return ""
        amount = f"{self.amount(branch.waiting)} {self.waiting_word}"
        return f"plus {amount}" if self.tree.hides_waiting else f"including {amount}"

    @property
    def waiting_word(self) -> str:
        return "waiting" if self.tree.source == "spans" else "idle"

    def is_quiet(self, branch: Branch) -> bool:
        """Whether it does next to nothing but wait."""
        if self.tree.hides_waiting:
            return branch.waiting > 0 and not branch.total
        return branch.waiting > _QUIET_SHARE * branch.total_count

    def hints(self) -> list[str]:
        tree, word = self.tree, self.waiting_word
        idle = [f"i {'show' if tree.hides_waiting else 'hide'} {word}"] if tree.waiting else []
        if not len(self.sections[0]):
            return [*idle, "U reset", *(["c whole tree"] if self.state.around else [])]
        is_unnamed = tree.functions.name(self.branch.function) == UNKNOWN
        return [
            *([":symbols FILE names it"] if is_unnamed else []),
            *(["- widen"] if self.zoomed else []),
            *(["a fold numbers"] if self._can_fold_numbers else []),
            *self.own_hints(),
            *(["D new, old"] if self.context.base else []),
            *idle,
            *(["t spans"] if tree.source == "samples" and self.index.header.counts[Kind.SPAN] else []),
            "r top-down" if self.state.inverted else "r invert",
            "f focus",
            "/ find",
        ]

    @abstractmethod
    def own_hints(self) -> list[str]:
        """For the branch under the cursor."""

    @property
    def enter_hint(self) -> str:
        return "Enter instances" if self.tree.source == "spans" else "Enter timeline"

    def amount(self, count: float) -> str:
        return format_amount(count, self.tree.count_unit)

    def share(self, weight: float) -> str:
        """Of the whole; among callers and callees, of the function that they are around."""
        whole = max(each.total.sum() for each in self.sections) if self.state.around else self.tree.total[0]
        return f"{weight / (whole or 1):.1%}"

    @property
    def caption(self) -> str:
        tree, state = self.tree, self.state
        words = [*dict.fromkeys(filter(None, (tree.event, tree.source))), *(["by", state.by] if state.by else [])]
        words = ["busy", *words] if tree.hides_waiting and tree.source == "spans" else words
        return " ".join(words) + (", inverted" if state.inverted and not state.around else "")

    @property
    def hidden(self) -> str:
        """How much is left out, in words."""
        if not (self.tree.hides_waiting and (waiting := self.tree.waiting) and waiting.total_count[0] > 0):
            return ""
        return f"{self.amount(waiting.total_count[0])} {self.waiting_word} hidden"

    def commands(self) -> list[str]:
        state = self.state
        words = [state.source, state.by and f"by {state.by}", "inverted" if state.inverted else ""]
        words += ["idle" if state.shows_waiting else "", state.around and f"callers {state.around}"]
        sort = [f"sort {state.sort}"] if state.sort != "total" and state.sort in self.sorts else []
        return [*super().commands(), *(f"tree {word}" for word in words if word), *sort]

    def command(self, text: str) -> None:
        word, _, argument = text.partition(" ")
        choices: dict[str, dict[str, Any]] = {
            "samples": {"source": word, "by": ""},
            "spans": {"source": word, "by": ""},
            "inverted": {"inverted": True, "around": ""},
            "top-down": {"inverted": False, "around": ""},
            "idle": {"shows_waiting": True},
            "busy": {"shows_waiting": False},
            "by": {"by": argument},
            "callers": {"around": argument},
        }
        if not (changes := choices.get(word)):
            raise TraceError("choose from samples, spans, inverted, top-down, idle, busy, by KEY, callers NAME")
        self.context.jumped = True
        self.update(cursor=Trail(), zoom=Trail(), **changes)

    # Searching

    def functions_holding(self, text: str) -> Array:
        functions = self.tree.functions
        return self.queries.need("searching", (functions, text), partial(functions.holding, text), patient=True)

    def find(self, text: str, count: int) -> None:
        self._step_through(self.functions_holding(text), count, text)

    def do_same(self, count: int) -> None:
        function, functions = self.branch.function, self.tree.functions
        self._step_through(np.arange(len(functions)) == function, count, functions.name(function))

    def _step_through(self, functions: Array, count: int, text: str) -> None:
        if not (match := self._match(functions, count, self.branch)):
            raise TraceError(f"no {'row that is shown' if self.state.around else 'call in scope'} holds {text}")
        self.go_to(match.trail)
        self.context.jumped = True
        self.context.say(f"match {match.place + 1:,} of {match.total:,}", beside=True)

    def _match(self, functions: Array, count: int, after: Branch | None = None) -> Match | None:
        """The one `count` on from a branch. Unless the tree is top-down, only the calls that can be seen match."""
        if not (self.state.inverted or self.state.around):
            return among_calls(self.tree, functions, count, after)
        found = [each[int(place)] for each in self.shown() for place in np.flatnonzero(functions[each.function])]
        if not found:
            return None
        place = step(found.index(after) if after and after in found else None, count, len(found))
        return Match(self.trail(found[place]), place, len(found))

    def shown(self) -> list[Branches]:
        return self.sections

    # Moving

    def do_next(self, count: int) -> None:
        siblings, place = self.branch
        if (target := clamp(place + count, 0, len(siblings) - 1)) == place:
            raise TraceError(f"this is the {'last' if count > 0 else 'first'} of its siblings")
        self.go_to(siblings[target])

    def do_parent(self, count: int) -> None:
        if len(lineage := self.branch.lineage()) == 1:
            raise TraceError("this is a root")
        self.go_to(lineage[max(len(lineage) - 1 - count, 0)])

    def do_child(self, count: int) -> None:
        branch = self.branch
        if len(path := self.queries.need("hot path", branch, branch.hot_path)) == 1:
            raise TraceError("nothing is below this")
        self.context.jumped = True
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
        self.context.jumped = True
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
        self.update(name_offset=clamp(self.state.name_offset + count * _NAME_STEP, 0, longest))

    def do_enter(self, count: int) -> Jump | None:
        """Of a span, the list. Of a function, the timeline where it was on the stack for longest."""
        function = self.branch.function
        if self.tree.source == "spans":
            return ListInstances(self.need_subject(), Kind.SPAN)
        if self.context.shown_side.index is not self.index:
            raise TraceError("the timeline is that of the new trace; D goes back to it")
        if self.state.by or self.index.header.is_untimed:
            raise TraceError("a module has no instances" if self.state.by else "these samples have no times")
        return ShowLongestRun(function)

    # Other trees

    def do_invert(self, count: int) -> None:
        self.reshape(inverted=not self.state.inverted, around="")

    def do_idle(self, count: int) -> None:
        tree = self.tree
        if not (tree.waiting or self.state.shows_waiting):
            raise TraceError(f"nothing here is {self.waiting_word}")
        if not (tree.hides_waiting or self.state.shows_waiting):
            raise TraceError(f"everything here is {self.waiting_word}")
        self.context.jumped = True
        self.update(shows_waiting=not self.state.shows_waiting)

    def do_kind(self, count: int) -> None:
        other = "spans" if self.tree.source == "samples" else "samples"
        if not self.index.header.counts[Kind.SPAN if other == "spans" else Kind.SAMPLE]:
            raise TraceError(f"this trace has no {other}")
        self.reshape(source=other, by="", around="", sort="total")

    def do_group(self, count: int) -> None:
        folding = ["pattern"] if self.state.by == "pattern" or self._can_fold_numbers else []
        by = cycled(("", *folding, *GROUPINGS[self.tree.source][1:]), self.state.by, count)
        self.reshape(source=self.tree.source, by=by, around="")

    @property
    def _can_fold_numbers(self) -> bool:
        """Whether the cursor is on a span such as `step#16`, whose like each have a tree of their own."""
        if not (subject := self.subject()) or not subject.is_by_name or pattern_of(subject.name) == subject.name:
            return False
        return bool(self.branch.siblings.calls[self.branch.place] == 1)  # not `wait4`

    def sort_by(self, key: str, reverse: bool) -> None:
        if key not in self.sorts or reverse:
            raise TraceError(f"calls are in order of {' or '.join(self.sorts)}")
        self.update(sort=key, cursor=self.trail(self.branch) if self.context.touched else Trail())

    def do_sort(self, count: int) -> None:
        self.sort_by(cycled(self.sorts, self.state.sort, count), False)
        self.context.say(f"by {self.state.sort}", beside=True)

    def do_focus(self, count: int) -> None:
        self.context.transform(Transform("focus", self.tree.functions.label(self.branch.function)))
        self.update(cursor=Trail(), zoom=Trail(), around="")

    def do_hide(self, count: int, action: Literal["hide", "remove"] = "hide") -> None:
        self.context.transform(Transform(action, self.tree.functions.label(self.branch.function)))
        self.update(zoom=Trail())

    def do_remove(self, count: int) -> None:
        self.do_hide(count, "remove")

    def do_fold_recursion(self, count: int) -> None:
        transforms, fold = self.context.spec.transforms, Transform("fold-recursion")
        others = tuple(each for each in transforms if each != fold)
        self._set_transforms(others if fold in transforms else (*others, fold))

    def do_frames(self, count: int) -> None:
        if not (self.tree.source == "samples" and FrameKind.JS in self.context.shown_side.trace.profile.functions.kind):
            raise TraceError("there are no JS frames here")
        transforms = self.context.spec.transforms
        now = next((each.subject for each in transforms if each.action == "only"), "")
        kind = cycled(_FRAME_CHOICES, now, count)
        others = tuple(each for each in transforms if each.action != "only")
        self._set_transforms((*others, Transform("only", kind)) if kind else others)

    def _set_transforms(self, transforms: Transforms) -> None:
        self.update(wanted=self.subject() if self.context.touched else None)
        self.context.narrow(transforms=transforms)


def _ready_trees(query: Query, transforms: Transforms, source: str | None, by: str | None) -> tuple[CallTree, CallTree]:
    """With the waiting, and without it."""
    whole = call_tree(query.trace.profile, query.scope, transforms, source, by, with_waiting=True)
    trees = whole, whole.busy()
    for tree in filter(None, (*trees, whole.waiting)):
        _ = tree.total_count, tree.paths.first_child  # here, and not on the thread that draws
    return trees


def _sections(tree: CallTree, inverted: bool, centre: str, sort: str) -> list[Branches]:
    if not centre:
        return [roots(tree, inverted, sort)]
    functions = tree.functions.named(centre)
    return [around(tree, functions, upward, sort) for upward in (True, False)]
