"""What a view is. It draws lines and answers keys, and knows nothing of Textual, of its tab or of other views.

For the action NAME in `keys.BINDINGS` a view has a method `do_NAME(count)`; the count is 1 unless one was typed, and
negative for the key that goes the other way. An action may return a `Jump` to another view. If it raises, all that it
changed is undone: after `Pending` it is tried again, and a `TraceError` goes to the status line.

Only actions change a view, and drawing never does, so keys do the same however many redraws come between them.
The index is replaced as more of the trace is read, so `state` holds nothing that depends on it, such as ids.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar

from ...analysis.timeline.groups import Groups
from ...core.errors import TraceError
from ...core.model import Kind
from ...core.text import printable
from ...index.reading.store import Index
from ..draw.line import Line
from ..input.keys import TABLES
from ..state.jobs import Pending
from .context import Context, Subject
from .findings import Occurrence
from .topics import Site, Topic, site_of_event

State = TypeVar("State")
T = TypeVar("T")


class ShowEvent(NamedTuple):
    id: int
    length_ns: int | None = None
    """How much time to show from its start, if not its own."""


class ShowTime(NamedTuple):
    time_ns: int


class ShowGroup(NamedTuple):
    path: str
    line: str = ""


class ShowSite(NamedTuple):
    site: Site


class ShowFinding(NamedTuple):
    occurrence: Occurrence


class ShowNote(NamedTuple):
    number: int


class ShowLongestRun(NamedTuple):
    function: int


class ListInstances(NamedTuple):
    subject: Subject
    kind: Kind


class ShowCallers(NamedTuple):
    subject: Subject


Jump: TypeAlias = (
    ShowEvent | ShowTime | ShowGroup | ShowSite | ShowFinding | ShowNote | ShowLongestRun | ListInstances | ShowCallers
)
MouseAction: TypeAlias = Literal["down", "drag", "up", "move", "wheel"]


class Mouse(NamedTuple):
    action: MouseAction
    x: int
    y: int
    """From the view's first line."""
    turn: int = 0
    """Of the wheel: 1 is down, and -1 up."""


class View(ABC, Generic[State]):
    title: ClassVar[str]
    keys: ClassVar[str] = TABLES
    """Its section of the key table."""
    hovered: int | None = None
    """The event under the mouse."""

    def __init__(self, context: Context, state: State) -> None:
        self.context, self.queries, self.theme = context, context.queries, context.theme
        self.state = state
        """A frozen dataclass: history keeps it, and puts it back."""

    @property
    def index(self) -> Index:
        return self.context.trace.index

    @property
    def groups(self) -> Groups:
        return self.context.trace.groups

    def update(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)  # type: ignore[type-var]

    @abstractmethod
    def settle(self) -> None:
        """Fit the state to the content: find what `arrive` asked for, bound the cursor and scroll to it.

        This comes before each of the view's actions. All else that reads the state is given a `settled` copy.
        """

    def settled(self) -> Self:
        view = copy(self)
        view.settle()
        return view

    def in_parts(self, parts: Iterable[Callable[[], list[T]]], needed: int, note: Callable[[str], T]) -> list[T]:
        """The rows of each part, or a note in their place. Only an action waits, and only for rows up to `needed`."""
        rows: list[T] = []
        for part in parts:
            try:
                rows += part()
            except Pending:
                if self.queries.is_holding and needed >= min(len(rows), self.context.height // 2):
                    raise
                rows.append(note("Working…"))
            except TraceError as error:
                rows.append(note(printable(str(error))))
        return rows

    @abstractmethod
    def draw(self) -> list[Line]:
        """Lines are padded or cut to the context's size. A `TraceError` is shown in their place."""

    def status(self, width: int) -> Line:
        return []

    def hints(self) -> list[str]:
        """The next keys, most useful first, each as the key, a space and what it does."""
        return ["T timeline", "S stats", "/ find"]

    def subject(self) -> Subject | None:
        return None

    def need_subject(self) -> Subject:
        if not (subject := self.subject()):
            raise TraceError("nothing is under the cursor")
        return subject

    def topic(self) -> Topic | None:
        """What `X` explains, where that is not just the subject."""
        return None

    def site(self) -> Site | None:
        """What a note is written on, and what `:cut` keeps."""
        if topic := self.topic():
            return topic.this
        id = self.context.event_of(self.subject())
        return None if id is None else site_of_event(self.groups, id)

    def record(self) -> dict[str, Any] | None:
        """What `K` shows and `y` copies, where the cursor is not on an event."""
        return None

    def arrive(self, subject: Subject | None) -> None:
        """The user comes from another view or scope, where this was chosen."""

    def reindexed(self) -> None:
        """Drop whatever depends on the index."""

    def find(self, text: str, count: int) -> None:
        """Go `count` matches on, or back."""

    def sort_by(self, key: str, reverse: bool) -> None:
        raise TraceError("this view has one order")

    def mouse(self, mouse: Mouse) -> Jump | None:
        if mouse.action == "wheel":
            self.do_down(3 * mouse.turn)
        return None

    def commands(self) -> list[str]:
        """`:` commands that bring a new tab to this view and its state."""
        return [f"view {self.title.lower()}"]

    @abstractmethod
    def do_down(self, count: int) -> None:
        """Move the cursor as far as it can go."""

    def do_half_page(self, count: int) -> None:
        self.do_down(count * max((self.context.height - 2) // 2, 1))

    def do_page(self, count: int) -> None:
        self.do_down(count * max(self.context.height - 2, 1))

    def do_top(self, count: int) -> None:
        self.do_down(-(1 << 40))
        self.do_down(count - 1)

    def do_bottom(self, count: int) -> None:
        self.do_top(1 << 40)


def clamp(value: int, low: int, high: int) -> int:
    """`low` wins if there is nothing between them."""
    return max(min(value, high), low)


def cycled(choices: tuple[str, ...] | list[str], current: str, count: int) -> str:
    """The choice `count` on from the current one, or else from the first."""
    return choices[((choices.index(current) if current in choices else 0) + count) % len(choices)]


def scrolled(top: int, cursor: int, height: int, total: int) -> int:
    """The first line to show. It moves by half a page or not at all, since each scroll repaints everything."""
    if not top <= cursor < top + height:
        top = cursor - height // 2
    return clamp(top, 0, total - height)
