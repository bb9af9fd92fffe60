"""The text of `perf script`. A locator is the offset of a sample's first line."""

import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.arrays import distinct, run_lengths, unique
from ...core.model import BAD_LINE, MAX_TIME_NS, TRUNCATED, Array, Mapping, Problem, Thread
from ...core.numbering import floats, integers, number
from ..common.address_maps import ANONYMOUS
from ..contract import Args, Cursor, Reader, Sink, Work
from ..source import Input, Source
from ..text.lines import Chunks, line_start, lines_at, scan_lines
from ..text.rows import first_rows
from ..text.slices import Slices
from .clock import give_clock
from .events import period_unit, sample_cpu
from .script_lines import (
    NO_EVENT,
    Frame,
    Head,
    Headers,
    Line,
    Stamps,
    Tail,
    find_stamps,
    parse_head,
    parse_line,
    parse_tail,
    split_untimed,
)
from .script_shapes import Shapes, shapes_of, with_digits
from .threads import Sighting, add_sighting, describe_threads, named_thread, names_of_sighted

if TYPE_CHECKING:
    from ..kernel.row_writer import Recording

SWITCH_RECORDS = Problem("switches_skipped", "Switch records are not read from text; open the perf.data itself.")

_CHUNK_SCALE = 8
"""A chunk's distinct lines cost far more than its others."""
_SWITCH = re.compile(
    rb"\[(\d+)\] +[\d.]+: +(?:\d+ +)?sched:sched_switch: "
    rb".{0,40}?(?: prev_pid=|:)(\d+) [p[].{0,80}?(?: next_pid=|:)(\d+) [n[]"
)
_MIN_LINKS, _LINKED_SHARE = 4, 0.9
_SAMPLE_START = re.compile(rb"^(?:\r?\n|[^\n]{0,256}?\d\.\d{6,9}:\s)", re.MULTILINE)
_FTRACE_TASK = re.compile(r"\S-\d+\s+(\(.*\)\s+)?\[\d+\]")
_HEADER_NOTES = {"hostname": "host", "os release": "kernel", "arch": "architecture"}
_HEADER_FACT = re.compile(rf"^# ({'|'.join(_HEADER_NOTES)}) : (\S+)", re.MULTILINE)
_EVENT = re.compile(r"^# event : name = ", re.MULTILINE)
_CHOSEN_CLOCK = re.compile(
    r"^# (?:clockid: \w+ \((\d{1,9})\)|event : .*use_clockid = 1(?:.*\bclockid = (\d{1,9}))?)", re.MULTILINE
)
"""perf leaves out the fields of an event that are 0, and only newer versions have a line for the clock."""
_REFERENCE_TIME = re.compile(r" = (\d{1,10})\.(\d{6}) \(TOD\) = (\d{1,10})\.(\d{9}) ")
_NO_TAIL = Tail(None, "", "", None)
_UNPLACED_MODULES = (Mapping().module, ANONYMOUS)

_Seen = dict[Thread, Sighting]


class PerfScriptReader(Reader):
    format = "perf-script"

    def __init__(self, input: Input, saved: bytes = b"") -> None:
        super().__init__(input, saved)
        self._cursor = Cursor()
        self._seen: _Seen = {}
        self._first_ns = MAX_TIME_NS
        self._recordings: list[Recording] = []

    @classmethod
    def detect(cls, input: Input) -> bool:
        rows = [row for row in first_rows(input.file, 400) if not _FTRACE_TASK.search(row[:64])]
        text = _Text("\n".join([*rows, ""]).encode())
        return bool(len(text.sample_lines)) and 2 * len(text.bad_lines) <= len(rows)

    def reads_any_part(self) -> bool:
        return True

    def advance(self, work: Work) -> None:
        source, read = self.input.file, partial(_read_piece, self._follows_cpus)
        for seen, first_ns, recording in scan_lines(work, source, read, self._cursor, _sample_start, _CHUNK_SCALE):
            self._recordings += [recording] if recording else []
            self._first_ns = min(self._first_ns, first_ns)
            for thread, sighting in seen.items():
                add_sighting(self._seen, thread, sighting)

    @cached_property
    def _follows_cpus(self) -> bool:
        """Whether each switch takes off its CPU the thread that the one before put there, as with `perf record -a`.

        The text does not say how it was recorded. Where switches are missing, states made of them would be wrong.
        """
        running: dict[bytes, bytes] = {}
        links = []
        for cpu, leaving, arriving in _SWITCH.findall(self.input.file.head):
            links += [running[cpu] == leaving] if cpu in running else []
            running[cpu] = arriving
        return sum(links) >= max(_MIN_LINKS, _LINKED_SHARE * len(links))

    def finish(self, work: Work) -> bytes:
        if self._recordings:
            from ..kernel.replay import replay

            replay(work, self._recordings)
        describe_threads(work.out, names_of_sighted(self._seen))
        head = self.input.file.head.decode(errors="replace")
        for label, text in _HEADER_FACT.findall(head):
            work.out.note(_HEADER_NOTES[label], text)
        if clock := _CHOSEN_CLOCK.search(head) or _EVENT.search(head):
            found = _REFERENCE_TIME.search(head)
            reference = (int(found[1] + found[2]) * 1000, int(found[3] + found[4])) if found else None
            clock_id = int(clock[1] or clock[2] or 0) if clock.groups() else None
            give_clock(work.out, clock_id, reference, self._first_ns)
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


class _Plain(NamedTuple):
    """The lines that have no stamp."""

    texts: list[bytes]
    """The distinct ones."""
    places: Array
    """For each line, its place in `texts`; any, if it has a stamp."""
    kinds: Array
    """For each line, its `Line`: `HEADER` if it has a stamp, or looks like a header without."""
    shapes: Shapes
    frames: Sequence[Frame]
    """For each shape."""


class _Headers(NamedTuple):
    """The lines that look like a sample's first. All but the two lists have a row for each."""

    lines: Array
    is_timed: Array
    times: Array
    periods: Array
    """0 unless it was plain to see."""
    head_places: Array
    tail_places: Array
    heads: list[bytes]
    tails: list[bytes]


def _plain_lines(slices: Slices, starts: Array, ends: Array, stamps: Stamps) -> _Plain:
    lines = np.delete(np.arange(len(ends)), stamps.lines)
    texts, text_places = slices.number(starts[lines], ends[lines])
    shapes = shapes_of(texts, has_event=False)
    shape_kinds, frames = zip(*map(parse_line, shapes.texts), strict=True) if texts else ((), ())
    places, kinds = np.zeros(len(ends), np.int64), np.full(len(ends), Line.HEADER, np.int8)
    places[lines], kinds[lines] = text_places, integers(shape_kinds)[shapes.places][text_places]
    return _Plain(texts, places, kinds, shapes, frames)


def _header_lines(slices: Slices, starts: Array, ends: Array, stamps: Stamps, plain: _Plain) -> _Headers:
    """A stamp parts a head from its tail. Without one a pattern does, and those halves are listed after the others."""
    lines = np.flatnonzero(plain.kinds == Line.HEADER)
    timed, is_timed = lines.searchsorted(stamps.lines), np.zeros(len(lines), bool)
    is_timed[timed] = True
    times, periods, head_places, tail_places = np.zeros((4, len(lines)), np.int64)
    times[timed], periods[timed] = stamps.times, stamps.periods
    heads, head_places[timed] = slices.number(starts[stamps.lines], stamps.starts)
    tails, tail_places[timed] = slices.number(stamps.period_ends, ends[stamps.lines])

    untimed, ranks = np.unique(plain.places[lines[~is_timed]], return_inverse=True)
    head_places[~is_timed], tail_places[~is_timed] = len(heads) + ranks, len(tails) + ranks
    for head, tail in (split_untimed(plain.texts[place]) or (b"", b"") for place in untimed.tolist()):
        heads.append(head)
        tails.append(tail)
    return _Headers(lines, is_timed, times, periods, head_places, tail_places, heads, tails)


class _Text:
    """The samples in some whole lines. Each arrow is a column of places, and only what the last ones reach is parsed.

        header line ──► distinct head ─────────────► `heads`
                    └─► distinct tail ──► shape ───► `tails`, each with a frame or none
        other line ───► distinct line ──► shape ───► a kind of `Line`, and a frame

    `frames` has those of the lines' shapes, then those of the tails'. `shapes` and `digits` likewise have a row for
    each distinct line, then for each distinct tail. From `sample_lines` on, columns have a row for each sample.
    """

    def __init__(self, data: bytes) -> None:
        ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), len(data))
        self.offsets = starts = np.append(0, ends[:-1] + 1)
        stamps, slices = find_stamps(data, ends), Slices(data)
        plain = _plain_lines(slices, starts, ends, stamps)
        headers = _header_lines(slices, starts, ends, stamps, plain)

        self.heads: list[Head] = list(map(parse_head, headers.heads))
        tail_shapes = shapes_of(headers.tails, has_event=True)
        self.tails, tail_kinds = _parse_tails(tail_shapes.texts)
        self.frames: list[Frame] = [*plain.frames, *(tail.frame or Frame() for tail in self.tails)]
        self.shapes = np.append(plain.shapes.places, tail_shapes.places + len(plain.frames))
        self.digits = np.append(plain.shapes.digits, tail_shapes.digits)

        # Only frames prove that a header with no time or no tid is not some program's output.
        lines, kinds, tail_places = headers.lines, plain.kinds, tail_shapes.places[headers.tail_places]
        kinds[lines] = tail_kinds[tail_places]
        has_frame = np.array([tail.frame is not None for tail in self.tails], bool)[tail_places]
        is_sure = headers.is_timed & np.array([head.has_ids for head in self.heads], bool)[headers.head_places]
        is_followed = np.append(kinds, Line.BLANK)[lines + 1] == Line.FRAME
        kinds[lines[(kinds[lines] == Line.HEADER) & ~(is_sure | has_frame | is_followed)]] = Line.BAD
        if is_sure.any() and not headers.is_timed.all():  # among timed ones it must name its event too
            is_bare = np.array([tail.event == NO_EVENT for tail in self.tails], bool)[tail_places] & ~headers.is_timed
            kinds[lines[is_bare]] = Line.BAD
        self.switch_records = lines[
            np.array([b"PERF_RECORD_SWITCH" in tail for tail in tail_shapes.texts], bool)[tail_places]
        ]
        self.cut_at = self._drop_cut_sample(data, kinds, lines[has_frame], plain.frames)

        kept = np.flatnonzero(kinds[lines] == Line.HEADER)
        self.sample_lines, self.times, periods = lines[kept], headers.times[kept], headers.periods[kept]
        self.head_places, self.tail_places = headers.head_places[kept], tail_places[kept]
        self.periods = np.where(periods, periods, floats([tail.period or 0 for tail in self.tails])[self.tail_places])
        self.stacks = self._stacks(kinds, plain.places, headers.tail_places[kept] + len(plain.texts))
        self.has_frames, self.stamps = is_followed[kept], stamps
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


def _read_piece(follows_cpus: bool, chunks: Chunks, out: Sink) -> "tuple[_Seen, int, Recording | None]":
    """Returns its threads, the time of its earliest sample, and what a scheduler trace has put aside."""
    recorder = None
    if follows_cpus:
        from .script_events import ScriptRecorder

        recorder = ScriptRecorder(out)
    seen: _Seen = {}
    first_ns = MAX_TIME_NS
    for offset, data in chunks:
        text = _Text(data)
        if len(text.bad_lines):
            out.problem(BAD_LINE, offset + text.offsets[text.bad_lines[0]], len(text.bad_lines))
        if text.cut_at is not None:
            out.problem(TRUNCATED, offset + text.cut_at)
        if len(text.switch_records) and not recorder:
            out.problem(SWITCH_RECORDS, offset + text.offsets[text.switch_records[0]], len(text.switch_records))
        if not len(text.sample_lines):
            continue
        first_ns = min(first_ns, int(text.times.min()))
        locators = text.offsets[text.sample_lines] + offset
        for event in {text.tails[place].event for place in unique(text.tail_places[text.periods > 0]).tolist()}:
            out.weight_unit(event, period_unit(event))
        if recorder:
            recorder.add(data, _headers(out, text), locators)
            continue
        threads = [named_thread(head.pid, head.tid, head.comm) for head in text.heads]
        lasts = np.zeros(len(threads), np.int64)
        np.maximum.at(lasts, text.head_places, locators)
        firsts = distinct(text.head_places)[0]
        for place, first in zip(text.head_places[firsts].tolist(), locators[firsts].tolist(), strict=True):
            add_sighting(seen, threads[place], Sighting(text.heads[place].comm, first, lasts.item(place)))
        out.samples(
            text.times,
            _stack_ids(out, text),
            weight=text.periods.clip(1),
            count=1,
            cpu=integers([sample_cpu(tail.event) for tail in text.tails]).take(text.tail_places),
            track=out.own_tracks(threads)[text.head_places],
            name=out.strings([tail.event for tail in text.tails])[text.tail_places],
            category=out.string("perf"),
            locator=locators,
        )
    return seen, first_ns, recorder.finish() if recorder else None


def _headers(out: Sink, text: _Text) -> Headers:
    events, places = number(tail.event for tail in text.tails)
    tail_starts = text.offsets.copy()
    tail_starts[text.stamps.lines] = text.stamps.ends
    lines, columns = text.sample_lines, (text.times, text.periods, _stack_ids(out, text), text.has_frames)
    return Headers(text.heads, text.head_places, events, places[text.tail_places], lines, tail_starts[lines], *columns)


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
