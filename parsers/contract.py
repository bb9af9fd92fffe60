"""What a format's reader does, and what it is given to do it with.

A reader turns bytes into columns and hands them to a `Sink`, in any order. Sorting, pairing, nesting, overlap,
unfinished spans and self time are decided afterwards, in `index`, for every format alike.

A reader runs in the coordinating process and spreads the heavy work over workers through `Work`. Workers are forked
for each call, so the function may be a closure over any state; what it returns is pickled, and must be small.
Small input is read without workers, so the function must not change what the reader uses afterwards.
A reader whose events depend on what came before goes round twice:

    def advance(self, work):    # each new piece stashes its columns and returns its few state changes
        self._found += work.scan(self.input.file, self._decode, self._cursor)

    def finish(self, work):
        tables = join(self._found)
        work.map(lambda piece, out: emit(piece, tables, out), self._found)

A whole trace gets one `advance` and then `finish`. A growing file gets `advance` again and again, and its snapshots
come from finishing a forked copy of the reader: that may treat the trace as cut short, and leaves nothing behind.
The first screen of a large trace comes from running the same reader on excerpts from all over it, if it
`reads_any_part` or `reads_any_time`; or else on the first few megabytes of each file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, NotRequired, Protocol, TypeAlias, TypedDict, TypeVar, Unpack

import msgspec

from ..core.arrays import Columns
from ..core.external_sort import Run
from ..core.model import UNKNOWN_CPU, Anchor, Array, ClockId, Id, Mapping, Problem, Thread, Track
from .source import Input, Source
from .text.line_ends import with_line_feeds

T = TypeVar("T")
U = TypeVar("U")

CHAINED = -2
"""See `Sink.stack_tree`."""
_DECODED_AT_ONCE = 1 << 13

Values: TypeAlias = Array | Sequence[int] | int
"""A column, or one value for all of its rows."""
Args: TypeAlias = dict[str, Any]
decode_json = msgspec.json.Decoder(float_hook=float).decode
"""For args. With the hook, a number too large for a float is infinite and no error."""


class EventFields(TypedDict):
    """The columns that events of every kind can have. `name`, `category` and `detail` are string ids."""

    track: Values
    name: NotRequired[Values]
    category: NotRequired[Values]
    detail: NotRequired[Values]
    locator: NotRequired[Values]
    """What `Reader.args` needs to find the event again. At least 0, and rising in file order: it breaks ties."""
    thread: NotRequired[Values]
    """The event's thread, where that is not its track's: the begin of an async span, or who ran on a CPU."""
    key: NotRequired[Values]
    """On an async track and for flows, any int64 that tells them apart. For a thread state, 1 if a switch ended it."""


class Stash(Protocol):
    """Columns put aside on disk for a later round. Small enough to return from a worker."""

    def load(self) -> Columns: ...


class Sink(ABC):
    """Takes a reader's output. Ids are the same in every process and round. Pass batches: a call costs 50 µs or so."""

    @abstractmethod
    def strings(self, texts: Sequence[str]) -> Array:
        """The id of each text. The empty string is 0."""

    @abstractmethod
    def texts(self, strings: Sequence[int]) -> list[str]:
        """The text of each of a few string ids."""

    @abstractmethod
    def threads(self, threads: Sequence[Thread]) -> Array: ...

    @abstractmethod
    def tracks(self, tracks: Sequence[Track]) -> Array:
        """The id of each track. Only tracks and threads that get events are shown."""

    @abstractmethod
    def mappings(self, mappings: Sequence[Mapping]) -> Array: ...

    def string(self, text: str) -> int:
        return int(self.strings([text])[0])

    def thread(self, thread: Thread) -> int:
        return int(self.threads([thread])[0])

    def track(self, track: Track) -> int:
        return int(self.tracks([track])[0])

    def own_tracks(self, threads: Sequence[Thread]) -> Array:
        """Each thread's main track."""
        return self.tracks([Track(thread) for thread in self.threads(threads).tolist()])

    @abstractmethod
    def frames(self, name: Values, mapping: Values, kind: Values, address: Values = 0, line: Values = 0) -> Array:
        """The id of each frame; at least one argument is a column.

        `name` is a string id, or 0 where symbols must supply it. `address` is the run-time address to look up
        (uint64), already moved back by 1 for a caller. `line` keeps functions of one name apart; its upper 32 bits
        are the column.
        """

    @abstractmethod
    def stacks(self, frames: Array, lengths: Array) -> Array:
        """An id for each stack, given their frame ids end to end, outermost first. No length is 0.

        Equal stacks may get several ids.
        """

    @abstractmethod
    def stack_tree(self, frames: Array, parents: Array) -> Array:
        """The stack id of each node of a prefix tree; a root's parent is -1. A node on or below a loop gets 0.

        A parent of `CHAINED` is the node before, which then gets no id and has no other child. That is far cheaper.
        """

    @abstractmethod
    def spans(
        self,
        start: Values,
        duration: Values,
        *,
        unfinished: Values = 0,
        end_locator: Values | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        """Complete spans; no duration is negative. One marked `unfinished` runs to the end of the trace.

        `cpu` is for how long its thread ran meanwhile, in ns. Any negative value is unknown.
        """

    @abstractmethod
    def edges(
        self,
        time: Values,
        edge: Values,
        *,
        pair_key: Values | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        """Begins and ends (`Edge`), which pair by their `pair_key`: any int64, by default the track.

        A span has all its fields from its begin, and the args of both. `cpu` is the thread's CPU clock, in ns. A
        span has a CPU time if both its edges give one, which they must not where their threads may differ.
        """

    @abstractmethod
    def instants(self, time: Values, **fields: Unpack[EventFields]) -> None: ...

    @abstractmethod
    def counters(self, time: Values, value: Array | Sequence[float], **fields: Unpack[EventFields]) -> None:
        """Finite values. `name` is the same text as the track's name."""

    @abstractmethod
    def samples(
        self,
        time: Values,
        stack: Values,
        weight: Array | float = 1.0,
        count: Array | float | None = None,
        cpu: Values = UNKNOWN_CPU,
        **fields: Unpack[EventFields],
    ) -> None:
        """`name` is the sampled event, such as `cpu-clock`. A format with no times gives 0 for all.

        Shares and order follow `weight`, such as perf's period. Tables add up `count`, which by default is the weight.
        `cpu` is for how long the thread ran since its previous sample, in ns; or else `ON_CPU` or `UNKNOWN_CPU`.
        """

    @abstractmethod
    def weight_unit(self, event: str, unit: str) -> None:
        """What an event's weights measure, unless it is `samples`: `ns`, `ms`, `cycles`, `bytes` or `events`."""

    @abstractmethod
    def flows(self, time: Values, step: Values, **fields: Unpack[EventFields]) -> None:
        """Points of flows: one with `FlowStep.OUT` leads to the next in time with the same `key` and `FlowStep.IN`."""

    @abstractmethod
    def activities(
        self, start: Values, duration: Values, *, unfinished: Values = 0, **fields: Unpack[EventFields]
    ) -> None:
        """Intervals on a state or device track."""

    @abstractmethod
    def describe(
        self,
        thread: int,
        *,
        name: str | None = None,
        tag: str | None = None,
        process: int | None = None,
        rank: int | None = None,
        weak: bool = False,
        idle: bool = False,
    ) -> None:
        """Name a thread or process, put a thread in the process with an id, or give its place in the display order.

        The last call wins, in the order of pieces and rounds. A `weak` name yields to any other, and also names
        unnamed threads whose tid is this thread's. A process's `tag` is shown beside its name, such as a tab's title.
        An `idle` thread is what a CPU runs when it has nothing else. Once is enough to say so.
        """

    @abstractmethod
    def list_threads(self, threads: Sequence[int]) -> None:
        """List these threads even if they get no events."""

    @abstractmethod
    def cover(self, first_ns: int, last_ns: int) -> None:
        """Make the trace reach over these times even if no event does."""

    @abstractmethod
    def problem(
        self, problem: Problem, offset: int | None, count: int = 1, time_ns: int | None = None, tid: Id = None
    ) -> None:
        """Count a problem, with the byte offset of the first, and perhaps its time and the one thread that has it."""

    @abstractmethod
    def located_problem(self, problem: Problem, locators: Array) -> None:
        """Count a problem for each of these events. `Reader.offset` tells where the first is."""

    @abstractmethod
    def note(self, key: str, text: str) -> None:
        """A fact about the recording, shown in `info`."""

    @abstractmethod
    def clock(self, clock: ClockId, *anchors: Anchor) -> None:
        """Say which clock the times are on, and what ties it to others. The last call wins, with its anchors."""

    @abstractmethod
    def sync_point(self, what: str, tid: int, time_ns: int) -> None:
        """A thread's `fork`, `exec` or `exit` that no event shows. It may tie the clock to that of another source."""

    @abstractmethod
    def stash(self, columns: Columns) -> Stash: ...

    @abstractmethod
    def sorted_runs(self, columns: Columns, *keys: str) -> list[Run]:
        """Put integer columns aside on disk for `in_order`, sorted by `keys`. No rows give no run."""

    @abstractmethod
    def in_order(self, runs: Sequence[Run]) -> Iterator[Columns]:
        """The rows of runs from any tasks, with the same columns and keys, as tables of some tens of thousands.

        No table is empty, and its int64 columns may be changed. Rows with equal keys come in no set order.
        To take the rows up to a time and go on later, cut the runs with `external_sort.split_runs`.
        """


class Piece(NamedTuple):
    """Read the records that start from `start` up to `stop`, following the last one beyond `stop` if need be."""

    start: int
    stop: int
    proved: bool
    """Whether a record is known to start at `start`. If not, guess where the first one is."""


class Scanned(NamedTuple, Generic[T]):
    first: int | None
    """Where the first record read starts, or None if no start was found."""
    end: int | None
    """Where the record after the last one read starts, or None if no more follow."""
    value: T


@dataclass
class Cursor:
    """How far `Work.scan` has come in one source. A reader keeps it from one `advance` to the next."""

    position: int | None = 0
    """Where the next record starts; None once no more follow."""
    retry_size: int = 0
    """A record reached the end of a growing source, which is left alone until it has this size."""


class StartOver(Exception):
    """New bytes contradict what a reader has given. All of that is dropped, and a new reader starts from the top."""


LOCATORS_PER_BYTE = 1 << 20
"""See `Reader.reads_any_time`. It leaves room for an excerpt that unpacks to many times the whole file."""


class Work(Protocol):
    """Runs a reader's functions in parallel."""

    out: Sink
    """The same object for as long as the reader lives. In a task it is that task's sink, so it may be kept."""
    is_growing: bool
    """Whether more bytes may follow. It is False for the `advance` before `finish`."""
    piece_bytes: int
    """About how much input one call should take."""
    chunk_bytes: int
    """About how much of that to decode at once. Tests make both tiny."""
    excerpts: list[tuple[int, int]]
    """If only these ranges of bytes are wanted. `scan` sees to that by itself."""

    def map(self, run: Callable[[T, Sink], U], tasks: Sequence[T], sizes: Sequence[int] | None = None) -> list[U]:
        """Run each task in a worker. `sizes`, in bytes of input, move the progress bar."""
        ...

    def scan(self, source: Source, run: Callable[[Piece, Sink], Scanned[U]], start: int | Cursor = 0) -> list[U]:
        """Cover `source` from `start` with pieces, and return their values in order.

        A guessed start is proved by the piece before ending there. If it does not, all that the piece gave its sink
        is thrown away and it is run again from the right place.

        A cursor is moved past the pieces. While the source is growing, its last few kilobytes are left for a later
        call, and so is any piece whose last record reaches them or ends the trace. Otherwise there is at least one
        piece, if only an empty one.
        """
        ...


class Reader(ABC):
    """One format. An instance is made to index a trace, and another, later, to show args."""

    format: ClassVar[str]
    """The name that `info` prints and `--format` takes."""
    reads_folders: ClassVar[bool] = False
    reads_any_time: ClassVar[bool] = False
    """Whether, of a whole file that is not in order of time, it reads the stretches of time that `Work.excerpts`
    stand for. The locators of each count from its start times `LOCATORS_PER_BYTE`."""
    names_frames_late: ClassVar[bool] = False
    """Whether stack frames get their names or mappings from other parts of the file than their samples'."""

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        self.input = with_line_feeds(input)
        self.saved = saved
        """What `finish` returned."""

    @classmethod
    @abstractmethod
    def detect(cls, input: Input) -> bool:
        """Whether the content is this format. Quick; may raise `TraceError` for a close relative it cannot read."""

    def reads_any_part(self) -> bool:
        """Whether it makes sense of a file when its one `scan` leaves most pieces out. Its locators must be offsets.

        What a piece returns may then be handed to another instance.
        """
        return False

    def grow(self, input: Input) -> None:
        """Take the same file with more bytes. Its first `HEAD_BYTES` were there already."""
        self.input = with_line_feeds(input)

    def advance(self, work: Work) -> None:  # noqa: B027
        """Take in the bytes that are new. What is given to sinks stays, so it must hold whatever follows."""

    def settle(self, work: Work) -> None:  # noqa: B027
        """After an `advance` on a followed file: do that part of `finish` which later bytes should not change.

        It keeps `finish` short. If they do change it, raise `StartOver` from the call that meets them.
        """

    def finish(self, work: Work) -> bytes:
        """Give all remaining events to sinks. Returns whatever `args` will need besides the input and a locator."""
        return b""

    def read(self, work: Work) -> bytes:
        """Read to the end of the trace."""
        self.advance(work)
        return self.finish(work)

    def args(self, locators: Sequence[int]) -> list[Args]:
        """The args at each locator, which come in rising order. Use `Source.read` here, never a window."""
        return [{} for _ in locators]

    def encoded_args(self, locators: Sequence[int]) -> list[bytes]:
        """The same, each as a JSON object on one line. Worth overriding where args are JSON already."""
        encode = msgspec.json.Encoder().encode
        parts = (locators[first : first + _DECODED_AT_ONCE] for first in range(0, len(locators), _DECODED_AT_ONCE))
        return [encode(args) for part in parts for args in self.args(part)]

    def offset(self, locator: int) -> int | None:
        """The byte offset of the event at `locator`, for reporting a problem."""
        return locator
