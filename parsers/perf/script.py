"""The text of `perf script`. A locator is the offset of a sample's first line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import distinct, run_lengths, unique
from ...core.model import BAD_LINE, TRUNCATED, Array, Mapping, Thread
from ...core.numbering import floats, integers, number
from ..common.address_maps import ANONYMOUS
from ..contract import Args, Cursor, Reader, Sink, Work
from ..source import Input, Source
from ..text.lines import Chunks, line_start, lines_at, scan_lines
from ..text.rows import first_rows
from ..text.slices import Slices
from .events import period_unit
from .script_lines import Frame, Head, Line, Tail, find_stamps, parse_head, parse_line, parse_tail, split_untimed
from .script_shapes import shapes_of, with_digits
from .threads import Sighting, add_sighting, describe_threads, named_thread, names_of_sighted

_CHUNKS_IN_BATCH = 8
_SAMPLE_START = re.compile(rb"^(?:\r?\n|[^\n]{0,256}?\d\.\d{6,9}:\s)", re.MULTILINE)
_FTRACE_TASK = re.compile(r"\S-\d+\s+(\(.*\)\s+)?\[\d+\]")
_HEADER_NOTES = {"hostname": "host", "os release": "kernel", "arch": "architecture"}
_HEADER_FACT = re.compile(rf"^# ({'|'.join(_HEADER_NOTES)}) : (\S+)", re.MULTILINE)
_NO_TAIL = Tail(None, "", "", None)
_UNPLACED_MODULES = (Mapping().module, ANONYMOUS)

_Seen = dict[Thread, Sighting]


class PerfScriptReader(Reader):
    format = "perf-script"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor()
        self._seen: _Seen = {}

    @classmethod
    def detect(cls, input: Input) -> bool:
        rows = [row for row in first_rows(input.file, 400) if not _FTRACE_TASK.search(row[:64])]
        text = _Text("\n".join([*rows, ""]).encode())
        return bool(len(text.sample_lines)) and 2 * len(text.bad_lines) <= len(rows)

    def advance(self, work: Work) -> None:
        def batch_end(source: Source, offset: int) -> int:
            """Cuts lie several chunks apart, since each chunk's distinct lines cost far more than its others."""
            rounded = offset + -offset % (_CHUNKS_IN_BATCH * work.chunk_bytes)
            return _sample_start(source, offset if work.is_growing and rounded >= source.size else rounded)

        for piece in scan_lines(work, self.input.file, _read_piece, self._cursor, batch_end):
            for thread, sighting in piece.items():
                add_sighting(self._seen, thread, sighting)

    def finish(self, work: Work) -> bytes:
        describe_threads(work.out, names_of_sighted(self._seen))
        for label, text in _HEADER_FACT.findall(self.input.file.head.decode(errors="replace")):
            work.out.note(_HEADER_NOTES[label], text)
        return b""

    def args(self, locators: Sequence[int]) -> list[Args]:
        lines = lines_at(self.input.file, locators)
        data = b"".join(lines)
        ends = np.cumsum(integers(list(map(len, lines))))
        stamps = find_stamps(data, ends - 1)
        halves = {
            line: (data[ends[line] - len(lines[line]) : start], data[end : ends[line]])
            for line, start, end in np.stack([stamps.lines, stamps.starts, stamps.ends], 1).tolist()
        }
        return [_args(*halves.get(place) or split_untimed(line) or (b"", b"")) for place, line in enumerate(lines)]


def _args(head: bytes, tail: bytes) -> Args:
    parsed = parse_tail(tail)
    period, _, trace, _ = parsed if isinstance(parsed, Tail) else _NO_TAIL
    args = {"period": period, "cpu": parse_head(head).cpu, "trace": trace or None}
    return {key: value for key, value in args.items() if value is not None}


def _sample_start(source: Source, offset: int) -> int:
    """The next blank line or line with a time; failing that, any line."""
    start = line_start(source, offset)
    for reach in (1 << 13, 1 << 20) if start else ():
        if match := _SAMPLE_START.search(source.read(start, start + reach)):
            return start + match.start()
    return source.size if start and source.size - start < 1 << 20 else start


class _Stacks(NamedTuple):
    """The frames of some samples end to end, leaf first. One-line samples that read the same have one stack."""

    frames: Array
    """Places in `_Text.shapes`."""
    samples: Array
    inlined: Array
    models: Array
    """For each sample, the one that has its frames here."""


class _Text:
    """The samples in some whole lines. Heads, tails and frames are kept once each, and known by their place."""

    def __init__(self, data: bytes) -> None:
        line_ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), len(data))
        self.offsets = np.concatenate([[0], line_ends[:-1] + 1])
        stamps, slices = find_stamps(data, line_ends), Slices(data)
        is_plain = np.ones(len(line_ends), bool)
        is_plain[stamps.lines] = False
        plain = np.flatnonzero(is_plain)
        texts, plain_places = slices.number(self.offsets[plain], line_ends[plain])
        line_shapes = shapes_of(texts, has_event=False)
        found_kinds, frames = zip(*map(parse_line, line_shapes.texts), strict=True) if texts else ((), ())
        text_kinds = integers(found_kinds)[line_shapes.places]
        places, kinds = np.zeros(len(line_ends), np.int64), np.full(len(line_ends), Line.HEADER, np.int8)
        places[plain], kinds[plain] = plain_places, text_kinds[plain_places]

        # The halves of untimed headers are numbered after those of timed ones.
        head_texts, timed_heads = slices.number(self.offsets[stamps.lines], stamps.starts)
        tail_texts, timed_tails = slices.number(stamps.period_ends, line_ends[stamps.lines])
        untimed = np.flatnonzero(text_kinds == Line.HEADER)
        lines = np.flatnonzero(kinds == Line.HEADER)
        is_timed, ranks = ~is_plain[lines], np.searchsorted(untimed, places[lines])
        times, heads, tails = np.zeros(len(lines), np.int64), ranks + len(head_texts), ranks + len(tail_texts)
        times[is_timed], heads[is_timed], tails[is_timed] = stamps.times, timed_heads, timed_tails
        for head, tail in filter(None, (split_untimed(texts[place]) for place in untimed.tolist())):
            head_texts.append(head)
            tail_texts.append(tail)
        self.heads: list[Head] = list(map(parse_head, head_texts))
        tail_shapes = shapes_of(tail_texts, has_event=True)
        self.tails, tail_kinds = _parse_tails(tail_shapes.texts)
        tail_frames, tails = tails + len(texts), tail_shapes.places[tails]
        kinds[lines] = tail_kinds[tails]
        self.frames: list[Frame] = [*frames, *(tail.frame or Frame() for tail in self.tails)]
        self.shapes = np.append(line_shapes.places, tail_shapes.places + len(frames))
        """For each distinct line and then each distinct tail, its place in `frames`."""
        self.digits = np.append(line_shapes.digits, tail_shapes.digits)

        # Only frames prove that a header with no time or no tid is not some program's output.
        has_frame = integers([tail.frame is not None for tail in self.tails])[tails] > 0
        is_sure = is_timed & (integers([head.has_ids for head in self.heads])[heads] > 0)
        is_followed = np.append(kinds, Line.BLANK)[lines + 1] == Line.FRAME
        kinds[lines[(kinds[lines] == Line.HEADER) & ~(is_sure | has_frame | is_followed)]] = Line.BAD
        self.cut_at = self._drop_cut_sample(data, kinds, lines[has_frame], frames)
        kept = np.flatnonzero(kinds[lines] == Line.HEADER)
        periods = floats([tail.period or 0 for tail in self.tails])[tails]
        periods[is_timed] = np.where(stamps.periods, stamps.periods, periods[is_timed])
        self.sample_lines, self.times, self.periods, self.head_places, self.tail_places = (
            column[kept] for column in (lines, times, periods, heads, tails)
        )
        self.stacks = self._stacks(kinds, places, tail_frames[kept])
        self.bad_lines = np.flatnonzero(kinds == Line.BAD)

    def _drop_cut_sample(
        self, data: bytes, kinds: Array, one_line_samples: Array, frames: Sequence[Frame]
    ) -> int | None:
        """A last line with no line end is whole if it ends as frames do."""
        last = data[self.offsets[-1] :]
        if not last or last.rstrip().endswith(b")"):
            return None
        if kinds[-1] == Line.FRAME and not any(frame.mapping.path for frame in frames):
            return None
        if kinds[-1] != Line.HEADER and last[:1].isspace():
            opening = np.flatnonzero(np.isin(kinds[:-1], (Line.HEADER, Line.BLANK))).max(initial=0)
            if opening not in one_line_samples:
                kinds[opening:] = Line.SKIPPED
        kinds[-1] = Line.SKIPPED
        return int(self.offsets[-1])

    def _stacks(self, kinds: Array, line_frames: Array, tail_frames: Array) -> _Stacks:
        """Frame lines that belong to no sample become bad ones."""
        lines = np.flatnonzero(kinds == Line.FRAME)
        is_header = kinds == Line.HEADER
        breaks = np.flatnonzero(is_header | (kinds == Line.BLANK))
        owners = np.concatenate([[-1], np.where(is_header[breaks], np.cumsum(is_header[breaks]) - 1, -1)])
        samples = np.repeat(owners, np.diff(breaks, prepend=0, append=len(kinds)))[lines]
        kinds[lines[samples < 0]] = Line.BAD
        lines, samples = lines[samples >= 0], samples[samples >= 0]
        marked = np.append(kinds, Line.BLANK)[lines + 1] == Line.INLINED_MARK

        bare = np.flatnonzero(np.bincount(samples, minlength=len(self.sample_lines)) == 0)
        firsts, alike = distinct(self.head_places[bare] << 32 | tail_frames[bare])
        models = np.arange(len(self.sample_lines))
        models[bare], bare = bare[firsts][alike], bare[firsts]
        at = np.searchsorted(samples, bare)
        frames = np.insert(line_frames[lines], at, tail_frames[bare])
        is_inlined = integers([frame.inlined for frame in self.frames])[self.shapes] > 0
        inlined = np.insert(marked, at, False) | is_inlined[frames]
        return _Stacks(frames, np.insert(samples, at, bare), inlined, models)


def _parse_tails(texts: list[bytes]) -> tuple[list[Tail], Array]:
    """With the kind of `Line` that each ends."""
    found, header = list(map(parse_tail, texts)), Line.HEADER
    kinds = integers([header if isinstance(tail, Tail) else tail for tail in found])
    return [tail if isinstance(tail, Tail) else _NO_TAIL for tail in found], kinds


def _read_piece(chunks: Chunks, out: Sink) -> _Seen:
    seen: _Seen = {}
    for offset, data in chunks:
        text = _Text(data)
        if len(text.bad_lines):
            out.problem(BAD_LINE, offset + text.offsets[text.bad_lines[0]], len(text.bad_lines))
        if text.cut_at is not None:
            out.problem(TRUNCATED, offset + text.cut_at)
        if not len(text.sample_lines):
            continue
        threads = [named_thread(head.pid, head.tid, head.comm) for head in text.heads]
        locators = text.offsets[text.sample_lines] + offset
        lasts = np.zeros(len(threads), np.int64)
        np.maximum.at(lasts, text.head_places, locators)
        firsts = distinct(text.head_places)[0]
        for place, first in zip(text.head_places[firsts].tolist(), locators[firsts].tolist(), strict=True):
            add_sighting(seen, threads[place], Sighting(text.heads[place].comm, first, lasts.item(place)))
        for event in {text.tails[place].event for place in unique(text.tail_places[text.periods > 0]).tolist()}:
            out.weight_unit(event, period_unit(event))
        out.samples(
            text.times,
            _stack_ids(out, text),
            weight=text.periods.clip(1),
            count=1,
            track=out.own_tracks(threads)[text.head_places],
            name=out.strings([tail.event for tail in text.tails])[text.tail_places],
            category=out.string("perf"),
            locator=locators,
        )
    return seen


def _stack_ids(out: Sink, text: _Text) -> Array:
    places, samples, inlined, models = text.stacks
    addresses, symbols, mappings, kinds, _ = zip(*text.frames, strict=True)
    address = with_digits(np.array(addresses, np.uint64)[text.shapes], text.digits)
    modules, module_places = number(mappings)
    name, kind, module_places = (each[text.shapes] for each in (out.strings(symbols), integers(kinds), module_places))
    mapping = out.mappings(modules)[module_places][places]

    is_leaf = np.diff(samples, prepend=-1) > 0
    is_caller = ~is_leaf
    is_caller[1:] &= np.diff(kind[places]) == 0
    if inlined.any():  # such a frame lies where the real one below it does, if that has its address
        joins_next = inlined & np.append(~is_leaf[1:] & (np.diff(address[places]) == 0), False)
        ends = np.flatnonzero(~joins_next)
        lengths = np.diff(ends, prepend=-1)
        mapping, is_caller = np.repeat(mapping[ends], lengths), np.repeat(is_caller[ends - lengths + 1], lengths)

    # Only its process says which JIT map could name a frame that lies in no file.
    is_unplaced = (name == 0) & (integers([each.module in _UNPLACED_MODULES for each in modules])[module_places] > 0)
    rows = np.flatnonzero(is_unplaced[places] & ~inlined)
    pids = integers([head.pid for head in text.heads])[text.head_places[samples[rows]]]
    firsts, owners = distinct(pids << 30 | mapping[rows])
    pairs = zip(text.shapes[places[rows[firsts]]].tolist(), pids[firsts].tolist(), strict=True)
    mapping[rows] = out.mappings([mappings[place]._replace(pid=pid) for place, pid in pairs])[owners]

    firsts, frame_places = distinct(mapping << 33 | places << 1 | is_caller)
    used = places[firsts]
    moved = address[used] - (is_caller[firsts] & (address[used] > 0))
    frames = out.frames(name[used], mapping[firsts], kind[used], moved)
    leaves = np.flatnonzero(is_leaf)
    ids = np.zeros(len(models), np.int64)
    ids[samples[leaves]] = out.stacks(frames[frame_places[::-1]], run_lengths(leaves, len(samples))[::-1])[::-1]
    return ids.take(models)
