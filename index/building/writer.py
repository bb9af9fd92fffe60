"""Pass 2: sorted runs to an index file."""

import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ...core.arrays import Columns, concatenate, run_starts, take, unique
from ...core.columns import complete, length
from ...core.external_sort import Merge, Run, write_run
from ...core.model import UNKNOWN_CPU, Array, ClockId, Kind, Role
from ...core.workers import Link, Shared, served
from ...parsers.contract import Reader, Stash
from ..layout import (
    COLUMNS,
    MAGIC,
    PAGE_FIELDS,
    TRAILER,
    VERSION,
    Excerpt,
    Header,
    Origin,
    SourceInfo,
    split_row_key,
    stamp_ns,
)
from ..reading.name_statistics import store_statistics
from ..reading.store import BlockEvents, Index
from .blocks import PAGE_COLUMNS, Written, describe_pages, write_at, write_block
from .catalog import count_problems, encode_catalog
from .early_pairs import settle_early_pairs
from .interning import Tables
from .nesting import OwnEnds, count_oddities, nest_block
from .pairing import pair_block
from .run_columns import EDGES, NESTED_KINDS
from .sink import SpillSink
from .tasks import TaskRunner
from .updates import Progress

_PAGE_KEYS = ("row", "start", "event")
_ONLY_FOR_SEALING = ("open", "was_open", "pair_key", "cpu_clock", "overrun")


class Blocks(NamedTuple):
    written: list[Written]
    pages: list[Run]


class Directory(NamedTuple):
    """The pages of the first few runs, put in order once so that each snapshot need only copy them."""

    runs: int = 0
    parts: tuple[Stash, ...] = ()


class Sealed(NamedTuple):
    """Blocks that were written earlier, to another file."""

    file_name: str
    blocks: Blocks
    directory: Directory = Directory()


class Holding(NamedTuple):
    """What keeps the newest events out of blocks that are being sealed."""

    fences: dict[Kind, Array]
    hold_back: Callable[[Kind, Columns, SpillSink], Columns]
    """Gives those to the sink, and returns the rest."""


class Sources(NamedTuple):
    """What the events of an index come from. `Header` explains most."""

    infos: list[SourceInfo]
    saved: list[bytes]
    reader: Callable[[int], Reader]
    """One that can tell the offsets of a source's locators."""
    whole: Origin | None
    passed_over: dict[str, list[str]]
    own_ends: OwnEnds | None = None
    excerpts: Sequence[Excerpt] = ()


class IndexFile(Shared):
    """An index file being written. Workers inherit the descriptor, and ask for room."""

    def __init__(self, descriptor: int, size: int = 0) -> None:
        self.descriptor = descriptor
        self.sections: dict[str, tuple[int, int]] = {}
        self._size = size

    @served
    def reserve(self, size: int) -> int:
        offset = self._size
        self._size += -(-size // 8) * 8
        return offset

    def add(self, name: str, parts: Iterable[bytes | memoryview]) -> None:
        end = self._size
        for part in parts:
            write_at(self.descriptor, part, end)
            end += memoryview(part).nbytes
        size = end - self._size
        self.sections[name] = (self.reserve(size), size)
        self.pad()

    def pad(self) -> None:
        os.ftruncate(self.descriptor, self._size + 8)  # readers load eight bytes at a time

    def finish(self, header: Header) -> None:
        data = msgspec.json.encode(header)
        checksum = zlib.crc32(data)
        write_at(self.descriptor, data + TRAILER.pack(MAGIC, VERSION, checksum, len(data)), self._size + 8)
        os.utime(self.descriptor, ns=(stamp_ns(checksum),) * 2)
        if not header.origin.partial:
            os.fsync(self.descriptor)


def pair_edges(runner: TaskRunner) -> None:
    """Turn the begins and ends that `runner` has gathered into spans."""
    dispose(runner, "*.stash")
    settle_early_pairs(runner)
    runs, had_little_work = runner.collect().runs.pop(EDGES, []), runner.has_little_work
    edges = Merge(runs, runner.budget.block_rows)
    runner.has_little_work |= sum(run.rows.count for run in runs) <= runner.budget.block_rows // 4
    runner.each(partial(pair_block, edges), len(edges), lambda task: _report(runner, task / len(edges) / 2))
    runner.has_little_work = had_little_work
    dispose(runner, f"{EDGES}.*.run")


def one_source(runner: TaskRunner, reader: Reader, origin: Origin) -> Sources:
    clock, anchors = runner.output.clock or (ClockId.UNKNOWN, ())
    info = SourceInfo(reader.format, origin, clock, anchors, name=Path(origin.name).name, notes=runner.output.notes)
    return Sources([info], [reader.saved], lambda _: reader, None, {})


def write_index(path: Path, runner: TaskRunner, sources: Sources, sealed: Sealed | None = None) -> None:
    """Turn all that readers emitted, once it is paired, into an index. With `sealed` it is a live snapshot."""
    output, origin = runner.output, sources.whole or sources.infos[0].origin
    sealed_file, earlier, directory = sealed or Sealed("", Blocks([], []))
    start_ns, end_ns = (output.first_ns, output.last_ns) if output.first_ns <= output.last_ns else (0, 0)

    with open(path, "x+b", buffering=0, opener=partial(os.open, mode=0o600)) as opened:
        file = IndexFile(opened.fileno())
        blocks, pages = write_blocks(file, runner, end_ns, earlier, own_ends=sources.own_ends)
        row_keys = _write_pages(file, pages, directory, runner.budget.block_rows)
        dispose(runner, "*.run")
        file.add("blocks", [np.array([block.record for block in blocks], "<i8").tobytes()])
        section_files = {}
        for name in Tables.FILES:
            table = runner.tables.folder / name
            if sealed and (size := table.stat().st_size) > runner.budget.chunk_bytes:  # it only ever grows
                section_files[name], file.sections[name] = os.path.relpath(table, path.parent), (0, size)
            else:
                with table.open("rb") as source:
                    file.add(name, iter(partial(source.read, 1 << 20), b""))
        for number, saved in enumerate(sources.saved):
            file.add(f"saved.{number}", [saved])
        tracks = unique(split_row_key(row_keys)[0]).data
        threads = chain(output.listed, *(block.threads for block in blocks))
        file.add("catalog", encode_catalog(runner.tables, output.descriptions, tracks, threads))

        counts = [sum(block.record[1] for block in blocks if block.record[0] == kind) for kind in Kind]
        weight = sum(block.weight for block in blocks)
        # Turning a locator into an offset can take a reader longer than all the rest of a snapshot.
        met = [each._replace(locator=None) for each in output.problems] if origin.partial else output.problems
        problems = [] if sources.excerpts else count_problems(met, sources.infos, sources.reader)  # gaps make many
        header = Header(sources.infos, start_ns, end_ns, counts, weight, problems, output.notes, file.sections)
        header.whole, header.passed_over, header.excerpts = sources.whole, sources.passed_over, [*sources.excerpts]
        header.weight_units, header.section_files = output.weight_units, section_files
        header.sealed_file, header.sealed_blocks = sealed_file, len(earlier.written)
        if header.main_event:
            with Index(path, header) as index:
                header.sample_weight = _weight_of(index, header.main_event)
        if not sealed:
            with Index(path, header) as index, _flushing(path, not origin.partial):
                store_statistics(index, file.add)
        file.finish(header)


def _weight_of(index: Index, event: str) -> float:
    ids, blocks = index.ids_of(event), (BlockEvents(index, block) for block in index.find_blocks([Kind.SAMPLE]))
    return float(sum(events["value"][np.isin(events["name"], ids)].sum() for events in blocks))


@contextmanager
def _flushing(path: Path, wanted: bool) -> Iterator[None]:
    """Let the disk catch up meanwhile, so that the final `fsync` has little to wait for. That one reports errors."""

    def flush() -> None:
        with suppress(OSError), path.open("rb") as own:
            os.fsync(own.fileno())

    thread = threading.Thread(target=flush if wanted else None)
    thread.start()
    try:
        yield
    finally:
        thread.join()


def write_blocks(
    file: IndexFile,
    runner: TaskRunner,
    end_ns: int,
    earlier: Blocks,
    holding: Holding | None = None,
    own_ends: OwnEnds | None = None,
) -> Blocks:
    """Write the runs that `runner` has gathered, and take them from it. The result includes `earlier`."""
    block_rows = runner.budget.block_rows
    merges = {kind: Merge(runner.output.runs.pop(kind, []), block_rows) for kind in Kind}
    tasks = [(kind, number) for kind, merge in merges.items() for number in range(len(merge))]
    is_async = np.array([track[1] == Role.ASYNC for track in runner.tables.values["tracks"]], bool)

    def lay_out(block: int, out: SpillSink, link: Link) -> tuple[Written, Run | None]:
        kind, number = tasks[block]
        if kind in NESTED_KINDS:
            table = nest_block(
                merges[kind], number, is_async, end_ns, link, holding.fences[kind] if holding else None, own_ends
            )
        else:
            table = merges[kind].load(number)
        if holding:
            table = holding.hold_back(kind, table, out)
        if kind in NESTED_KINDS:
            count_oddities(table, out)
            table = {name: values for name, values in table.items() if name not in _ONLY_FOR_SEALING}
        table = complete({"cpu": UNKNOWN_CPU, **table}, COLUMNS)
        written = write_block(file.descriptor, file.reserve, kind, table)
        if not length(table):
            return written, None
        pages = describe_pages(len(earlier.written) + block, kind, table)
        return written, write_run(runner.folder / f"pages.{os.getpid()}.run", pages, _PAGE_KEYS, block_rows)

    results = runner.each(lay_out, len(tasks), lambda task: _report(runner, 0.5 + task / len(tasks) / 2))
    return Blocks(
        earlier.written + [written for written, _ in results], earlier.pages + [run for _, run in results if run]
    )


def ordered_pages(runs: list[Run], directory: Directory, block_rows: int) -> Iterator[Columns]:
    """All pages by row and time, in parts. In each row, those of `directory` must come before the others."""
    merge, types = Merge(runs[directory.runs :], block_rows), PAGE_COLUMNS
    parts = ({name: pages[name].astype(dtype, copy=False) for name, dtype in types.items()} for pages in merge)
    if not directory.parts:
        yield from parts
        return
    new = concatenate([{name: np.zeros(0, dtype) for name, dtype in types.items()}, *parts])
    for part in directory.parts:
        old = part.load()
        # The last row of a part may go on in the next, so its new pages wait.
        count = length(new) if part is directory.parts[-1] else new["row"].searchsorted(old["row"][-1])
        places = old["row"].searchsorted(new["row"][:count], "right")
        yield {name: np.insert(old[name], places, new[name][:count]) for name in types}
        new = take(new, slice(count, None))


def _write_pages(file: IndexFile, runs: list[Run], directory: Directory, block_rows: int) -> Array:
    """Write the directory of pages and the table of rows. Returns the rows' keys."""
    total = sum(run.rows.count for run in runs)
    for name, dtype in PAGE_FIELDS.items():
        size = total * np.dtype(dtype).itemsize
        file.sections[f"pages.{name}"] = (file.reserve(size), size)
    parts = [np.zeros((4, 0), np.int64)]
    done = 0
    for pages in ordered_pages(runs, directory, block_rows):
        for name in PAGE_FIELDS:
            values = np.ascontiguousarray(pages[name])
            write_at(file.descriptor, values.data, file.sections[f"pages.{name}"][0] + done * values.itemsize)
        firsts = run_starts(pages["row"])
        sums = (np.add.reduceat(pages[name], firsts, dtype=np.int64) for name in ("count", "busy"))
        parts.append(np.stack([pages["row"][firsts], firsts + done, *sums]))
        done += length(pages)
    keys, first_pages, counts, busy = np.concatenate(parts, axis=1)
    firsts = run_starts(keys)
    rows = {"key": keys[firsts], "pages": np.append(first_pages[firsts], total)}
    rows |= {"count": np.add.reduceat(counts, firsts), "busy": np.add.reduceat(busy, firsts)}
    for name, values in rows.items():
        file.add(f"rows.{name}", [values.astype("<i8").tobytes()])
    return np.asarray(rows["key"])


def _report(runner: TaskRunner, fraction: float) -> None:
    runner.report(Progress("indexing", int(runner.input_bytes * fraction), runner.input_bytes))


def dispose(runner: TaskRunner, pattern: str) -> None:
    for path in runner.disposable.rglob(pattern) if runner.disposable else ():
        path.unlink()
