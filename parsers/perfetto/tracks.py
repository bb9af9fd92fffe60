"""Track descriptors, which may come anywhere in the file and any number of times.

There can be a uuid for every span, so the first round leaves columns: `descriptors` has each one's uuid, parent and
`shape`, which is a place among the chunk's distinct `shapes`.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.arrays import Columns, concatenate, run_edges, scramble, take
from ...core.model import Array, Role, Thread
from ...core.numbering import integers, numbering
from ..contract import Sink
from ..protobuf.lockstep import Messages
from ..protobuf.message import BYTES, Message
from .chunks import Chunk, distinct_rows, find, map_distinct
from .packets import Packets
from .schema import Descriptor, Packet
from .threads import Threads

UNNAMED = "(unnamed)"

_COUNTER_TYPE, _MULTIPLIER, _IS_INCREMENTAL = 1, 4, 5
_CHROME_PROCESS_RANK, _CHROME_THREAD_RANK = 3, 2
_NAMES = (Descriptor.NAME, Descriptor.STATIC_NAME, Descriptor.ATRACE_NAME)
_KINDS = (Descriptor.THREAD, Descriptor.PROCESS, Descriptor.COUNTER, Descriptor.STATE)


class Series(IntEnum):
    """What a track's counter values are."""

    NONE = -1
    PLAIN = 0
    CPU_NS = 1
    IGNORED = 2
    """A thread's count of instructions."""


class Shape(NamedTuple):
    """All that a descriptor says but for uuids. A thread or a process has an `owner`; the rest take their parent's."""

    role: Role = Role.ASYNC
    name: str = ""
    owner: Thread | None = None
    owner_name: str = ""
    rank: int | None = None
    tag: str | None = None
    series: Series = Series.NONE
    multiplier: int = 1
    is_incremental: bool = False


def _shape(track: Message) -> Shape:
    name = next(filter(None, map(track.text, _NAMES)), "")
    if track.strings(Descriptor.THREAD):
        return _thread(track.child(Descriptor.THREAD), track.child(Descriptor.CHROME_THREAD), name)
    if track.strings(Descriptor.PROCESS):
        return _process(track.child(Descriptor.PROCESS), track.child(Descriptor.CHROME_PROCESS), name)
    if track.strings(Descriptor.COUNTER):
        counter = track.child(Descriptor.COUNTER)
        series = Series(kind if 0 <= (kind := counter.number(_COUNTER_TYPE)) <= Series.IGNORED else 0)
        multiplier, is_incremental = counter.number(_MULTIPLIER) or 1, bool(counter.number(_IS_INCREMENTAL))
        return Shape(Role.COUNTER, name or UNNAMED, series=series, multiplier=multiplier, is_incremental=is_incremental)
    return Shape(Role.DEVICE if track.strings(Descriptor.STATE) else Role.ASYNC, name)


def _thread(thread: Message, chrome: Message, name: str) -> Shape:
    owner = Thread(thread.number(Descriptor.PID), thread.number(Descriptor.TID))
    rank = thread.number(Descriptor.SORT_INDEX) or chrome.number(_CHROME_THREAD_RANK) or None
    return Shape(Role.THREAD, "", owner, thread.text(Descriptor.THREAD_NAME) or name, rank)


def _process(process: Message, chrome: Message, name: str) -> Shape:
    command, labels = (
        [word.decode(errors="replace") for word in process.strings(number)]
        for number in (Descriptor.COMMAND, Descriptor.LABELS)
    )
    name = process.text(Descriptor.PROCESS_NAME) or name or next(iter(command), "")
    rank = process.number(Descriptor.SORT_INDEX) or chrome.number(_CHROME_PROCESS_RANK) or None
    return Shape(Role.ASYNC, "", Thread(process.number(Descriptor.PID)), name, rank, ",".join(labels) or None)


def put_descriptors(chunk: Chunk, packets: Packets, descriptors: Messages, out: Sink) -> None:
    shapes = []
    for number, parse in (Packet.THREAD, _thread), (Packet.PROCESS, _process):  # those of old writers have no uuid
        shapes += [parse(Message(data), Message(), "") for data in packets.strings(number).distinct()[0]]
    if descriptors.count:
        wire = descriptors.wire
        parts = [descriptors.string(*numbers) for numbers in (_NAMES, _KINDS)]
        present = (descriptors.has(number, BYTES) for number in _KINDS)
        firsts, places = distinct_rows(*(wire.hashes(part.start, part.stop) for part in parts), *present)
        uuids = {"uuid": descriptors.number(Descriptor.UUID), "parent": descriptors.number(Descriptor.PARENT)}
        chunk.put(out, "descriptors", uuids | {"shape": places + len(shapes)})
        shapes += map(_shape, map(Message, wire.slices(descriptors.start[firsts], descriptors.stop[firsts])))
    chunk.put_packed(out, "shapes", shapes)


class Tracks:
    """The shape and the owner of every uuid."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._numbers: defaultdict[Shape, int] = numbering()
        self._numbers[Shape()]  # that of a uuid with no descriptor
        self.shapes: list[Shape] = [Shape()]
        self._table: Columns = dict.fromkeys(("uuid", "parent"), integers([]))
        self._table |= dict.fromkeys(("shape", "number"), np.zeros(0, np.int32))
        self._count = 0
        self._owners = np.zeros(0, np.int32)
        self._own: dict[int, int] = {}
        """The thread of each uuid that is a thread or a process."""
        self._uses: Counter[Thread] = Counter()

    def add(self, chunks: Sequence[Chunk]) -> None:
        """Of a uuid's descriptors the last counts, but one with a name before any without."""
        tables = [self._read(chunk) for chunk in chunks if "shapes" in chunk.tables]
        if not tables:
            return
        self.shapes = list(self._numbers)
        table = concatenate([self._table, *filter(None, tables)])
        says = np.array(
            [
                (shape.name not in ("", UNNAMED)) + 2 * (shape.role != Role.ASYNC or bool(shape.owner))
                for shape in self.shapes
            ]
        )
        order = np.lexsort((says.astype(np.int8).take(table["shape"]), table["uuid"]))
        firsts, lasts = run_edges(table["uuid"].take(order))
        numbers = np.minimum.reduceat(table["number"].take(order), firsts)
        self._table = table = take(table, order.take(lasts)) | {"number": numbers}
        # Each step leads twice as far up. It stays at a thread, at a process, and at the last row, which is the system.
        own = np.zeros(len(table["uuid"]) + 1, np.int32)
        own[find(table["uuid"], integers(list(self._own)))] = list(self._own.values())
        above = np.append(np.where(table["parent"], find(table["uuid"], table["parent"]), -1), -1)
        above[own > 0] = own.nonzero()[0]
        for _ in range(len(above).bit_length()):
            if np.array_equal(above, above := above.take(above)):
                break
        self._owners = own.take(above[:-1])

    def _read(self, chunk: Chunk) -> Columns:
        shapes, table = chunk.get_packed("shapes", Shape), chunk.get("descriptors")
        first_used = int(table["shape"].min()) if table else len(shapes)
        for shape in shapes[:first_used]:
            assert shape.owner
            self._threads.describe(self._threads.add(shape.owner), shape.owner_name, shape.rank, shape.tag)
        if table:
            rows = np.array([shape.owner is not None for shape in shapes]).take(table["shape"]).nonzero()[0]
            for uuid, number in zip(table["uuid"][rows].tolist(), table["shape"][rows].tolist(), strict=True):
                self._add_owner(uuid, shapes[number])
            numbers = [self._numbers[s._replace(owner_name="", rank=None, tag=None)] for s in shapes]
            table["shape"] = np.array(numbers, np.int32).take(table["shape"])
            table["number"] = np.arange(self._count, self._count + len(table["uuid"]), dtype=np.int32)
            self._count += len(table["uuid"])
        return table

    def _add_owner(self, uuid: int, shape: Shape) -> None:
        """A second uuid with the same ids is a new thread."""
        assert shape.owner
        if uuid not in self._own:
            self._own[uuid] = self._threads.add(shape.owner._replace(serial=self._uses[shape.owner]))
            self._uses[shape.owner] += shape.role == Role.THREAD
        self._threads.describe(self._own[uuid], shape.owner_name, shape.rank, shape.tag)

    def look_up(self, uuids: Array) -> tuple[Array, Array, Array]:
        """The place of each one's shape; its owner; and a key below 0, which sorts quickly if it has a descriptor."""
        rows = find(self._table["uuid"], uuids)
        found = np.zeros((3, len(rows)), np.int64)
        found[2] = scramble(uuids) >> 1
        for values, column in zip(found, (self._table["shape"], self._owners, self._table["number"]), strict=True):
            values[rows >= 0] = column.take(rows[rows >= 0])
        return found[0], found[1], ~found[2]

    def column(self, key: str, shapes: Array) -> Array:
        """A field of some shapes."""
        return map_distinct(lambda found: [getattr(self.shapes[shape], key) for (shape,) in found], shapes)
