"""What every format is turned into.

Processes hold threads, and threads hold tracks. Events lie on tracks. Time is int64 nanoseconds.
Strings, threads, tracks, mappings, frames and stacks are known by small integer ids, which a `Sink` hands out.
"""

from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, TypeAlias

from numpy import ndarray

Array: TypeAlias = ndarray[Any, Any]
Id: TypeAlias = int | str | None

MAX_TIME_NS = 1 << 62
"""Times lie strictly between minus and plus this (146 years), so that their differences fit in int64."""
UNKNOWN_CPU = -1
"""In place of a CPU time that was not recorded. 0 is a time like any other."""
ON_CPU = -2
"""Likewise, for a sample from a profiler that samples only running threads."""
IDLE_CATEGORY = "Idle"
"""Of a sample that its profiler says was taken while the thread had nothing to do."""


class ClockId(StrEnum):
    """What a recording's times count from."""

    UNKNOWN = "unknown"
    """The file does not say, or it has no times."""
    MONOTONIC = "monotonic"
    WALL = "wall"
    BOOT = "boot"
    RAW = "raw"
    TAI = "tai"
    SCHEDULER = "scheduler"
    """The default of perf and ftrace: near monotonic, by a distance that nothing records."""
    TIME_OF_DAY = "time_of_day"
    """Wall time since a local midnight, of an unknown date and zone."""
    OWN = "own"
    """From a moment of the recording's own choosing, such as its start."""


LINUX_CLOCKS = {0: ClockId.WALL, 1: ClockId.MONOTONIC, 4: ClockId.RAW, 7: ClockId.BOOT, 11: ClockId.TAI}
"""By `clockid_t`."""


class Anchor(NamedTuple):
    """One moment on two clocks: at `time_ns` of the recording, `clock` read `clock_ns`, give or take `error_ns`."""

    time_ns: int
    clock: ClockId
    clock_ns: int
    error_ns: int = 0


class Kind(IntEnum):
    SPAN = 0
    INSTANT = 1
    COUNTER = 2
    SAMPLE = 3
    FLOW = 4
    ACTIVITY = 5
    """An interval kept out of span statistics: a thread's state, or what ran on a CPU or a device."""


class Role(IntEnum):
    """What a track shows. A thread's tracks are listed in this order."""

    STATE = 0
    """Activities named by `THREAD_STATES`."""
    THREAD = 1
    """Spans that nest by containment, instants, samples and flows. A thread may have several, told apart by name."""
    ASYNC = 2
    """Spans that nest only with those of their own `key`, packed into lanes."""
    COUNTER = 3
    """One series of counter points."""
    DEVICE = 4
    """The activities of a CPU or a disk."""


THREAD_STATES = ("running", "runnable", "sleeping", "blocked")
BY_THREAD = "thread"
"""The detail of a wake's flow, if the wake is known to lie in no interrupt."""
CUT_NOTE = "cut to, ns"
"""The key of a note `FIRST..LAST`: the range that the trace was cut to, on its own clock."""
CALLS_NOTE = "system calls"
"""The key of a note `all`, in an export of a recording that has every system call of its threads."""
MAIN_EVENT_NOTE = "sample type"
"""The key of a note that names the event to count unasked, where each sample is given once for each of several."""


class Thread(NamedTuple):
    """A thread; with no tid, a process as a whole; with neither id, the system, whose thread id is 0.

    A CPU's idle thread has pid and tid 0, and is described as `idle`.
    """

    pid: Id
    tid: Id = None
    serial: int = 0
    """Tells apart threads or processes with the same ids: each CPU's idle thread, an id that was used again, or the
    programs before and after an exec. A thread is in the process of its pid and serial 0, unless it is described."""


class Track(NamedTuple):
    thread: int
    role: Role = Role.THREAD
    name: str = ""


class Problem(NamedTuple):
    """Something skipped or repaired. The message says what was found and what was done about it."""

    kind: str
    message: str


TRUNCATED = Problem("truncated", "The input ends part-way; everything whole before that point was kept.")
BAD_LINE = Problem("bad_line", "A line that is not part of the trace was skipped.")


class Edge(IntEnum):
    """One side of a span. Edges pair by their *pair key*, in time order.

    An end with no name closes the newest open begin, and one with a name the newest of that name.
    """

    BEGIN = 0
    END = 1
    """With no begin to close it is dropped, as a problem."""
    UNWINDING_END = 2
    """Also closes every begin opened after its own, as a problem."""
    END_OR_INSTANT = 3
    """With no begin to close it becomes an instant, as a problem."""
    LOSS = 4
    """Edges that follow were lost. It closes every open begin, as a problem, and no later end is theirs."""


class FlowStep(IntEnum):
    """Bits of a flow point.

    It belongs to an event of its thread at that very time, else to the innermost span there, or as `NEXT` says.
    """

    OUT = 1
    IN = 2
    NEXT = 4
    """It belongs to the next span to start."""


class FrameKind(IntEnum):
    NATIVE = 0
    JS = 1
    KERNEL = 2
    LABEL = 3
    LINK = 4
    """Native, from a link register: the next frame's caller, unless both turn out to be in one function."""


class Mapping(NamedTuple):
    """The module that a frame lies in, with what is needed to name its addresses later. Id 0 is `Mapping()`."""

    module: str = "[unknown]"
    path: str = ""
    build_id: str = ""
    """In hex."""
    pid: Id = None
    bias: int = 0
    """A frame's address minus this is its place in the file, as `addressing` says."""
    addressing: str = "file"
    """`file`: a file offset. `relative`: an offset from the first loaded segment. `value`: a symbol value."""
    source: int = 0
    """The index fills this in: two machines can have different files at one path."""
