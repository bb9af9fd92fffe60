"""The timeline's window and cursor, and how the window follows the cursor."""

from dataclasses import dataclass, field, replace

from ....analysis.timeline.cells import Window
from ....analysis.timeline.groups import Spot
from ..findings import Occurrence
from .outline import Arrangement

_READABLE_CELLS = 10


@dataclass(frozen=True)
class TimelineState:
    start_ns: int = 0
    length_ns: int | None = None
    """None while the whole scope is shown, however that changes."""
    time_ns: int | None = None
    """The cursor. None until it has been put somewhere."""
    is_by_cell: bool = False
    """Whether the cursor was put on a cell, and not at some exact time in it."""
    chosen: Spot | None = None
    """The event that the cursor was put on."""
    group: str = ""
    row_name: str = ""
    level: int = 0
    top: int = 0
    anchor_ns: int | None = None
    """The other end of the range being selected."""
    last_range: tuple[int, int] | None = None
    finding: Occurrence | None = None
    """The last that was gone to."""
    is_by_finding: bool = False
    """Whether no event has been gone to since, for its own sake."""
    arrangement: Arrangement = field(default_factory=Arrangement)


@dataclass(frozen=True)
class Viewport:
    """Each method gives the state with another window."""

    state: TimelineState
    low_ns: int
    high_ns: int
    """The ends of the scope."""
    cells: int

    @property
    def whole(self) -> Window:
        return Window(self.low_ns, (self.high_ns - self.low_ns) // self.cells + 1, self.cells)

    @property
    def window(self) -> Window:
        whole = self.whole
        if self.state.length_ns is None:
            return whole
        step = min(max(-(-self.state.length_ns // self.cells), 1), whole.step_ns)
        start = max(min(self.state.start_ns, self.high_ns + 1 - step * self.cells), self.low_ns)
        return Window(start, step, self.cells)

    @property
    def time_ns(self) -> int:
        """The cursor, which is always in the window."""
        window = self.window
        time = window.start_ns if self.state.time_ns is None else self.state.time_ns
        return max(min(time, window.end_ns - 1, self.high_ns), window.start_ns)

    def showing(self, start_ns: int, step_ns: int) -> TimelineState:
        length = None if step_ns >= self.whole.step_ns else max(step_ns, 1) * self.cells
        return replace(self.state, start_ns=start_ns, length_ns=length)

    def zoomed(self, factor: float, at_ns: int) -> TimelineState:
        """That time stays in its cell."""
        window = self.window
        step = max(int(min(window.step_ns * factor, self.whole.step_ns)), 1)
        return self.showing(at_ns - window.cell_of(at_ns) * step - step // 2, step)

    def panned(self, cells: int) -> TimelineState:
        """The cursor keeps its place on the screen, or goes on alone once the window is at an end."""
        window = self.window
        time = max(min(self.time_ns + cells * window.step_ns, self.high_ns), self.low_ns)
        return replace(
            self.showing(max(min(window.time_of(cells), self.high_ns), self.low_ns), window.step_ns), time_ns=time
        )

    def fitting(self, start_ns: int, end_ns: int, share: float = 0.9) -> TimelineState:
        """That stretch in the middle, taking about this share of the width."""
        step = (
            max(-(-(end_ns - start_ns) // max(int(self.cells * share), 1)), 1)
            if end_ns > start_ns
            else self.window.step_ns
        )
        return self.showing((start_ns + end_ns - step * self.cells) // 2, step)

    def revealing(self, time_ns: int) -> TimelineState:
        """The cursor at that time. The window jumps only if it must, and leaves most room ahead."""
        window, time = self.window, max(min(time_ns, self.high_ns), self.low_ns)
        cell = window.cell_of(time)
        if 0 <= cell < self.cells:
            return replace(self.state, time_ns=time)
        shift = cell - self.cells * (1 if cell > 0 else 3) // 4
        return replace(self.showing(window.time_of(shift), window.step_ns), time_ns=time)

    def following(self, start_ns: int, end_ns: int) -> TimelineState:
        """The cursor on an event's start. The zoom stays."""
        return self.revealing(start_ns)

    def framing(self, start_ns: int, end_ns: int) -> TimelineState:
        """All of an event in view, and filling at least a third of the width."""
        window = self.window
        in_view = window.start_ns <= start_ns and end_ns <= window.end_ns
        if start_ns == end_ns:
            return self.revealing(start_ns)
        state = (
            self.state
            if in_view and (end_ns - start_ns) * 3 >= window.end_ns - window.start_ns
            else self.fitting(start_ns, end_ns, 0.6)
        )
        return replace(state, time_ns=start_ns)

    def keeping(self, start_ns: int, end_ns: int) -> TimelineState:
        """All of an event in view and wide enough to read, with the window left alone if it already is."""
        window = self.window
        if (
            window.start_ns <= start_ns
            and end_ns <= window.end_ns
            and end_ns - start_ns >= _READABLE_CELLS * window.step_ns
        ):
            return replace(self.state, time_ns=start_ns)
        return self.framing(start_ns, end_ns)
