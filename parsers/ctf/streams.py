"""The traces in a folder, and their packets put in order as streams."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import unique
from ...core.model import MAX_TIME_NS, Array, Problem
from ..contract import Sink, Work
from ..source import Input, Source
from .clock import nanoseconds
from .detection import STREAM_MAGICS, is_metadata, is_note
from .metadata import read_schema
from .packets import ABSENT, find_packets
from .schema import Schema, StreamClass

DISCARDED = Problem("discarded_events", "The tracer's buffers were full, and it discarded events; make them larger.")
LOST_PACKETS = Problem("lost_packets", "Whole packets are missing: overwritten, or in a file that is not here.")

_MAX_COUNT = 1 << 40


class Folder:
    """One trace: a `metadata` file and the streams beside it."""

    def __init__(self, metadata: Source) -> None:
        self.metadata = metadata

    @cached_property
    def schema(self) -> Schema:
        return read_schema(self.metadata)


def stream_files(input: Input) -> dict[int, Folder]:
    """The trace that each stream file belongs to, by its place in `input.files`."""
    folders = {file.name.rpartition("/")[0]: Folder(file) for file in input.files if is_metadata(file)}
    found = {}
    for number, file in enumerate(input.files):
        parent, _, name = file.name.rpartition("/")
        if parent in folders and file.size and not name.startswith(".") and not is_metadata(file):
            found[number] = folders[parent]
    unmarked = {number for number in found if input.files[number].read(0, 4) not in STREAM_MAGICS}
    with_magic = {found[number] for number in found.keys() - unmarked}
    notes = {number for number in unmarked if found[number] in with_magic and is_note(input.files[number])}
    return {number: folder for number, folder in found.items() if number not in notes}


class Run(NamedTuple):
    """Packets of one stream and one file, which can be decoded without those before."""

    source: Source
    schema: Schema
    stream_class: StreamClass
    stream: int
    packets: Array

    @property
    def size(self) -> int:
        return int(self.packets["limit"].sum()) // 8


def run_of(input: Input, folders: dict[int, Folder], stream: int, packets: Array) -> Run:
    file = int(packets["file"][0])
    schema = folders[file].schema
    return Run(input.files[file], schema, list(schema.streams.values())[packets["stream_class"][0]], stream, packets)


def find_runs(input: Input, folders: dict[int, Folder], work: Work) -> list[Run]:
    """All packets, each once, with locators that rise along every stream."""
    schemas = {file: folder.schema for file, folder in folders.items()}
    tables = work.map(lambda file, out: find_packets(schemas[file], input.files[file], file, out), list(folders))
    streams: defaultdict[object, list[Array]] = defaultdict(list)
    for (file, schema), table in zip(schemas.items(), tables, strict=True):
        for stream_class, stream in unique(table[["stream_class", "stream"]]).tolist():
            owner = file if stream == ABSENT else schema.uuid or schema
            mine = (table["stream_class"] == stream_class) & (table["stream"] == stream)
            streams[owner, list(schema.streams)[stream_class], stream].append(table[mine])
    runs: list[Run] = []
    locator = 8
    for number, parts in enumerate(streams.values()):
        packets = _in_order(parts)
        sizes = (packets["limit"] // 8 + 1) * 8
        packets["locator"] = locator + np.cumsum(sizes) - sizes
        locator += int(sizes.sum())
        _report_losses(run_of(input, folders, number, packets), work.out)
        runs += [run_of(input, folders, number, piece) for piece in _cut(packets, work.piece_bytes)]
    return runs


def _in_order(parts: list[Array]) -> Array:
    """File names are reused in a ring, and snapshots overlap. Of a packet that is there twice, the longer is kept."""
    packets: Array = np.concatenate(parts)
    if len(parts) == 1 or (packets["begin_bits"] < 64).any():
        return packets
    packets = packets[np.lexsort((~packets["limit"], packets["sequence"], packets["begin"]))]
    same = (np.diff(packets["begin"]) == 0) & (np.diff(packets["sequence"]) == 0) & (np.diff(packets["file"]) != 0)
    return np.delete(packets, np.flatnonzero(same) + 1)


def _cut(packets: Array, piece_bytes: int) -> Iterator[Array]:
    pieces = (packets["locator"] - packets["locator"][0]) // (8 * piece_bytes)
    is_cut = (np.diff(packets["file"]) != 0) | ((np.diff(pieces) != 0) & (packets["begin_bits"][1:] == 64))
    yield from np.split(packets, np.flatnonzero(is_cut) + 1)


def _report_losses(stream: Run, out: Sink) -> None:
    packets = stream.packets
    totals, sequence = packets["discarded"].astype(np.int64), packets["sequence"].astype(np.int64)
    totals = np.maximum.accumulate(totals)  # lttng-ust's total can step back when a writer is pre-empted
    # What a stream lost before its first packet here is not missing from this recording.
    discarded = np.diff(totals, prepend=totals[0] if sequence[0] > 0 else 0)
    skipped = np.diff(sequence, prepend=sequence[0]) - 1
    times = nanoseconds(stream.stream_class.clock, np.ascontiguousarray(packets["begin"]))
    # A packet counts the events that found no room after it, so that gap ends where the next packet begins.
    for problem, counts, ahead in ((DISCARDED, discarded, 1), (LOST_PACKETS, skipped, 0)):
        for row in np.flatnonzero(counts > 0).tolist():
            time = int(times[min(row + ahead, len(times) - 1)])
            is_timed = packets["begin_bits"][row] == 64 and time < MAX_TIME_NS
            count = min(int(counts[row]), _MAX_COUNT)
            out.problem(problem, int(packets["offset"][row]), count, time if is_timed else None)
