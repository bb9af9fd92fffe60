"""The index file: what it holds, and how to find it.

    blocks | sections | header (JSON) | trailer

A *row* is one depth of one lane of one kind of event on one track. Its events do not overlap (`PILE` aside), so they
are sorted by start and by end. A *block* is some tens of thousands of events of one kind, in row order, as
little-endian columns, each as narrow as its values allow. A *page* is up to 64 neighbours in a row; the directory of
pages, by row and time, answers a zoomed-out screen alone. An event's id is `block << 32 | position`.

The file's modification time is set from the header's checksum, so that any later write to it shows.
"""

import re
import struct
from typing import Any, Literal, TypeAlias, get_args

import msgspec
import numpy as np

from ..core.model import CUT_NOTE, MAIN_EVENT_NOTE, Anchor, Array, ClockId, Id, Kind, Mapping, Role

VERSION = 23
FILE_NAME = "index"
SEALED_PREFIX = "sealed-"
TRAILER = struct.Struct("<8sIIQ")
"""Magic, version, the header's CRC-32, the header's length."""
MAGIC = b"tracediv"
PAGE_EVENTS = 64
PILE = 1 << 16
"""The lane for spans that found no other. Only there may the spans of a row overlap; nothing nests in them."""
WIDTHS = (0, 1, 2, 4, 5, 6, 8)
"""The bytes that a value in a block can take. Four hold only 4.3 s, so times often need five."""

Column: TypeAlias = Literal[
    "start",
    "duration",
    "inner",  # time in direct children
    "cpu",  # for how long the thread ran in a span, or since the sample before; negative if unknown
    "inner_cpu",  # the CPU time of the nearest spans inside it that have one
    "name",  # a string id, as are the next two
    "category",
    "detail",
    "track",
    "lane",
    "depth",
    "thread",  # 0 stands for the track's thread
    "locator",  # what the format's reader needs to find the event's args, plus its source's first
    "to_end",  # from a span's locator to that of its end; 0 if it has only one
    "unfinished",  # 1 if it only ends because the trace does
    "key",  # the key of an async span or a flow; a sample's stack
    "value",  # the bits of a float64: a counter's value, a sample's count
    "weight",  # the bits of a float64: what a sample stands for, in its event's unit
    "step",  # FlowStep
]
"""Of every block. One that does not apply to its kind is 0, and like any constant takes no room."""
COLUMNS: tuple[Column, ...] = get_args(Column)
BLOCK_FIELDS = ("kind", "count", "first", "last", "reach", "first_track", "last_track")
"""A block's record is these, then an offset, a width and a base for each column. `last` is the latest start."""
PAGE_FIELDS = {
    "start": "<i8",
    "last": "<i8",  # the latest start
    "reach": "<i8",  # the latest end
    "busy": "<i8",  # the sum of durations; for a counter, the bits of the least value
    "peak": "<i8",  # the longest duration; for a counter, the bits of the greatest value
    "event": "<i8",  # the id of the first
    "name": "<u4",  # of the longest
    "count": "<u1",
}
FRAME = np.dtype([("address", "<u8"), ("line", "<u8"), ("name", "<u4"), ("mapping", "<u4"), ("kind", "<u4")])
"""As `Sink.frames` takes them."""
STACK = np.dtype([("parent", "<u4"), ("start", "<u4"), ("length", "<i4"), ("depth", "<i4")])
"""A node: its parent's stack, then `length` frame ids from `start` in `stack_frames`, which makes `depth` in all.

Id 0 is the empty stack. It starts at 1, after frame 0, so that it too has a last frame.
"""
STACK_FRAME = np.dtype("<u4")


def row_key(track: Any, kind: Any, lane: Any = 0, depth: Any = 0) -> Any:
    """Rows are numbered in the order of this key. Takes integers or arrays."""
    return track << 37 | kind << 34 | lane << 17 | depth


def split_row_key(key: Array) -> tuple[Array, Array, Array, Array]:
    return key >> 37, key >> 34 & 7, key >> 17 & 0x1FFFF, key & 0x1FFFF


def stamp_ns(checksum: int) -> int:
    """The modification time of an intact index: some even second in 2001, which every file system can hold."""
    return (10**9 + checksum % 10**7 * 2) * 10**9


class ProblemCount(msgspec.Struct):
    kind: str
    count: int
    first_offset: int | None
    message: str
    times_ns: list[int]
    """The first few places on the timeline, where those are known."""
    tids: list[Id]
    """For each of those, the thread; None if it may be any."""


class SourceFile(msgspec.Struct, array_like=True):
    name: str
    path: bytes
    """Absolute; or, for zstd frames kept in the cache, relative to the index's folder."""
    size: int
    framed: bool = False
    modified_ns: int | None = None
    """Of a plain file that is not expected to grow."""
    sample: tuple[int, int] | None = None
    """A plain file's size when it was found, and a checksum of both ends of that much."""
    whole_size: int = 0
    """As for a `Source`."""
    excerpts: list[tuple[int, int]] = []
    """If only these ranges of its bytes are to be read. Those of a framed file can lie beyond `size`."""


class Origin(msgspec.Struct):
    """What an index was built from."""

    name: str
    is_folder: bool
    files: list[SourceFile]
    partial: bool = False
    """Only part of the trace: more is being read."""
    local_paths: list[bytes] = []
    """Where the files themselves are, compressed or not, unless they are on another machine."""
    failures: list[str] = []
    """Why some of its files are not here."""
    parts: "list[Origin]" = []
    """One for each argument, if several were given. It then has no files of its own."""

    @property
    def is_several(self) -> bool:
        """Whether it may hold several sources."""
        return self.is_folder or bool(self.parts)

    @property
    def all_files(self) -> list[SourceFile]:
        return [file for part in self.parts or [self] for file in part.files]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.all_files)


class Alignment(msgspec.Struct):
    """How a source was put on the trace's clock."""

    shift_ns: int = 0
    aligned_by: str = "first"
    error_ns: int | None = 0
    is_aligned: bool = True
    how: str = ""


class SourceInfo(msgspec.Struct):
    """One recording: a file or folder that one reader has read."""

    format: str
    origin: Origin
    clock: ClockId
    anchors: tuple[Anchor, ...]
    """On its own times, before the shift."""
    alignment: Alignment = msgspec.field(default_factory=Alignment)
    name: str = ""
    """As short as tells it from the others."""
    locators: tuple[int, int] = (0, 0)
    """Its stretch of them. The first has been added to each that its reader gave."""
    recording: int = 0
    """The source whose tracks it uses: itself, or the first part of a rotated recording."""
    notes: dict[str, str] = {}


class Excerpt(msgspec.Struct, array_like=True):
    """A part of a file that was read before the bytes around it."""

    start: int
    stop: int
    start_ns: int
    end_ns: int
    """It tells of the time between these."""
    tracks: list[int]


class Header(msgspec.Struct):
    sources: list[SourceInfo]
    """The first gives the trace its clock."""
    start_ns: int
    end_ns: int
    counts: list[int]
    """Events of each `Kind`."""
    sample_weight: float
    """The sum of the samples' counts; with a `main_event`, of its samples alone."""
    problems: list[ProblemCount]
    notes: dict[str, str]
    sections: dict[str, tuple[int, int]]
    """Offset and length in bytes. A live snapshot has no `statistics`."""
    sealed_file: str = ""
    sealed_blocks: int = 0
    """The live snapshots of one trace share their first blocks, which lie in a file of this name beside them."""
    section_files: dict[str, str] = {}
    """A live snapshot leaves large tables in the files where they grow. By section, a path from the index's folder."""
    weight_units: dict[str, str] = {}
    """By sampled event, what its weights measure, unless that is `samples`."""
    whole: Origin | None = None
    """The folder, the archive or the arguments that the sources were found in, as one folder."""
    passed_over: dict[str, list[str]] = {}
    """The paths of its files that are not sources, by the reason."""
    excerpts: list[Excerpt] = []
    """If the index is of these alone. They are in the file's order."""

    @property
    def format(self) -> str:
        """Such as `chrome`, or `chrome+strace`."""
        return "+".join(dict.fromkeys(source.format for source in self.sources))

    @property
    def origin(self) -> Origin:
        """All that was opened."""
        return self.whole or self.sources[0].origin

    @property
    def cut_range(self) -> tuple[int, int] | None:
        found = re.fullmatch(r"(-?\d{1,19})\.\.(-?\d{1,19})", self.notes.get(CUT_NOTE, ""))
        return (int(found[1]), int(found[2])) if found else None

    @property
    def main_event(self) -> str:
        """The sampled event that the file says to count; empty if it names none."""
        return self.notes.get(MAIN_EVENT_NOTE, "")

    @property
    def sample_unit(self) -> str:
        """What `sample_weight` measures."""
        return self.weight_units.get(self.main_event, "samples")

    @property
    def is_untimed(self) -> bool:
        """A profile whose format has no times."""
        return bool(self.counts[Kind.SAMPLE]) and self.start_ns == self.end_ns

    @property
    def notable_problems(self) -> list[ProblemCount]:
        """Those worth a word unasked. Nearly every recording is stopped with some span still open."""
        return [problem for problem in self.problems if problem.kind != "unfinished"]


class ThreadInfo(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A thread; with no tid, a process."""

    pid: Id
    tid: Id
    name: str
    process: str
    rank: int
    process_rank: int
    listed: bool
    """Whether it has events."""
    process_serial: int
    process_tag: str = ""
    is_idle: bool = False
    """Whether it is what a CPU runs when it has nothing else."""

    @property
    def process_key(self) -> tuple[Id, int]:
        """The same for the threads of one process. A pid alone is not: it is used again, and outlives an exec."""
        return self.pid, self.process_serial

    @property
    def process_label(self) -> str:
        name = f"{self.process or 'process'} ({self.process_tag})" if self.process_tag else self.process
        return "system" if self.pid is None else _label(name, "process", self.pid)

    @property
    def label(self) -> str:
        if self.tid is None:
            return self.process_label
        # A made-up thread, such as a Sysprof group, has its name for an id, and is told apart by its process.
        return _label(self.name, "thread", self.pid if self.tid == self.name and self.pid else self.tid)


def _label(name: str, what: str, id: Id) -> str:
    return name if name and str(id) in name else f"{name or what} {id}"


class TrackInfo(msgspec.Struct, array_like=True, frozen=True, gc=False):
    thread: int
    role: Role
    name: str
    source: int = 0
    """Its place in `Header.sources`; of a rotated recording, that of the first part."""


class Catalog(msgspec.Struct):
    """Each list is indexed by id."""

    threads: list[ThreadInfo]
    tracks: list[TrackInfo]
    mappings: list[Mapping]
