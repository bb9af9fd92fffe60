"""The tables of a pprof file, joined. They come in any order, so the samples are read in a second pass.

sample ──▶ locations, leaf first ──▶ lines, innermost inlined first ──▶ function
               └──▶ mapping
"""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from ...core.arrays import ranges, unique
from ...core.errors import TraceError
from ...core.model import MAIN_EVENT_NOTE, TRUNCATED, Array, FrameKind, Id, Mapping, Problem, Thread
from ...core.numbering import integers, number
from ...core.units import format_duration
from ..chrome.samples import UNKNOWN_FRAME
from ..common.address_maps import KERNEL, mapping_of
from ..contract import Sink, Work
from ..json.values import identifier
from ..protobuf.lockstep import Messages, Strings, whole
from ..protobuf.message import BYTES
from ..source import Input

MAX_TABLE_BYTES = 32 << 20
BAD_RECORD = Problem("bad_record", "A sample that is damaged, or has the wrong number of values, was skipped.")

_UNITS = {"nanoseconds": ("ns", 1), "microseconds": ("ns", 1e3), "milliseconds": ("ns", 1e6), "seconds": ("ns", 1e9)}
_UNITS |= {"bytes": ("bytes", 1), "kilobytes": ("bytes", 1 << 10), "cycles": ("cycles", 1)}
_SAMPLE = 2
_MOSTLY = (_SAMPLE, 4, 5, 6)
_UNKNOWN = "[unknown]"


class _Texts:
    """The table of strings. A number that is not in it gives an empty one."""

    def __init__(self, profile: Messages) -> None:
        texts, places = profile.strings(6).texts()
        self._texts, self._places = [*texts, ""], np.append(places, len(texts))

    def of(self, numbers: Array) -> list[str]:
        places = self._places[np.where((numbers >= 0) & (numbers < len(self._places)), numbers, -1)]
        return [self._texts[place] for place in places.tolist()]


class _Rows:
    """Finds the rows of a table by their ids. Any other id gives -1, so each column gets a last value for that."""

    def __init__(self, table: Messages) -> None:
        self._ids, rows = np.unique(table.number(1), return_index=True)
        self._rows = np.append(rows, -1)

    def __call__(self, ids: Array) -> Array:
        places = self._ids.searchsorted(ids)
        return np.where(np.append(self._ids, 0)[places] == ids, self._rows[places], -1)


class _Locations(NamedTuple):
    rows: _Rows
    first: Array
    length: Array
    frames: Array
    """Each location has `length` of these from `first`, the innermost first."""


class _SampleType(NamedTuple):
    event: int
    scale: float


def read_profile(input: Input, work: Work) -> dict[int, str]:
    """Returns the strings that labels use."""
    source, out = input.file, work.out
    tables, parts = _divide(input, work.chunk_bytes)
    profile = whole(tables, _MOSTLY)
    texts = _Texts(profile)
    types = _sample_types(input.name, profile, texts, out)
    out.problem(TRUNCATED, parts[-1][1], parts[-1][1] < source.size)
    _describe(profile, texts, out)
    locations = _locations(profile, texts, out)

    def read(part: tuple[int, int], out: Sink) -> Array:
        samples = whole(source.read(*part), _MOSTLY).strings(_SAMPLE)
        return _read_samples(samples, part[0], types, locations, texts, out) if len(samples.row) else integers([])

    used = unique(*work.map(read, parts, [stop - start for start, stop in parts]))
    return dict(zip(used.tolist(), texts.of(used), strict=True))


def _divide(input: Input, size: int) -> tuple[bytes, list[tuple[int, int]]]:
    """All that is not a sample; and stretches of whole fields, of about `size` bytes, up to any damage."""
    tables, parts, at, reach = bytearray(), [], 0, size
    while at < input.file.size:
        fields = whole(input.file.read(at, at + reach), _MOSTLY)
        is_good = fields.tags != 0
        if len(ends := fields.ends[is_good]):
            is_kept = np.repeat(fields.tags[is_good] != _SAMPLE << 3 | BYTES, np.diff(ends, prepend=0))
            tables += fields.wire.bytes[: ends[-1]][is_kept].data
            parts.append((at, at := at + int(ends[-1])))
            reach = size
        elif at + reach >= input.file.size or (reach := reach * 4) > MAX_TABLE_BYTES:
            break
        if len(tables) > MAX_TABLE_BYTES:
            raise TraceError(
                f"{input.name} has over {MAX_TABLE_BYTES >> 20} MB of functions and locations; "
                "cut it down with pprof -proto -focus=REGEX"
            )
    return bytes(tables), parts


def _sample_types(name: str, profile: Messages, texts: _Texts, out: Sink) -> list[_SampleType]:
    types = profile.children(1)
    names, units = texts.of(types.number(1)), texts.of(types.number(2))
    if not any(names + units):
        raise TraceError(f"{name} is a pprof file that was cut short: its names, which come last, are missing")
    events: dict[str, _SampleType] = {}
    for event, written_unit in zip(names, units, strict=True):
        event = event or written_unit or "samples"
        while event in events:
            event += "'"
        unit, scale = _UNITS.get(written_unit, ("samples" if event == "samples" else "events", 1))
        events[event] = _SampleType(out.string(event), scale)
        out.weight_unit(event, unit)
    default = texts.of(profile.number(14))[0]
    out.note(MAIN_EVENT_NOTE, default if default in events else list(events)[-1])
    out.note("all types", ", ".join(f"{event} ({unit})" for event, unit in zip(events, units, strict=True)))
    return list(events.values())


def _describe(profile: Messages, texts: _Texts, out: Sink) -> None:
    if (time_ns := int(profile.number(9)[0])) > 0:
        out.note("recorded", f"{datetime.fromtimestamp(time_ns // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC")
    if (duration_ns := int(profile.number(10)[0])) > 0:
        out.note("sampled for", format_duration(duration_ns))
    if comments := list(filter(None, texts.of(profile.numbers(13).value))):
        out.note("comment", "; ".join(comments))


def _locations(profile: Messages, texts: _Texts, out: Sink) -> _Locations:
    """A location has a frame for each of its lines. With none it has one, which symbols must name."""
    mappings, locations, functions = profile.children(3), profile.children(4), profile.children(5)
    paths = [*texts.of(mappings.number(5)), ""]
    biases = (mappings.number(2) - mappings.number(4)).view(np.uint64).tolist()
    described = zip(paths, biases, texts.of(mappings.number(6)), strict=False)
    modules = [*(mapping_of(path, None, bias, build_id) for path, bias, build_id in described), Mapping()]
    names = zip(texts.of(functions.number(2)), texts.of(functions.number(3)), strict=True)
    name_ids = out.strings([*(name or system_name or _UNKNOWN for name, system_name in names), _UNKNOWN])
    files, file_places = number([*texts.of(functions.number(4)), ""])
    file_ids = out.mappings([Mapping(file) if file else Mapping() for file in files]).take(file_places)

    lines = locations.children(4)
    line_counts = np.bincount(lines.parent, minlength=locations.count + 1)
    count = line_counts.clip(1)
    first, location = count.cumsum() - count, np.arange(len(count)).repeat(count)
    function, has_line = np.full(len(location), -1), line_counts[location] > 0
    function[has_line] = _Rows(functions)(lines.number(1))
    out.problem(UNKNOWN_FRAME, None, int(np.count_nonzero(function[has_line] < 0)))

    mapping = np.append(_Rows(mappings)(locations.number(2)), -1)[location]
    address = np.append(locations.number(3), 0)[location].view(np.uint64)
    has_path = np.array(list(map(bool, paths)))[mapping]
    kinds = integers([FrameKind.KERNEL if each.module == KERNEL else FrameKind.NATIVE for each in modules])
    frames = out.frames(
        np.where(has_line | (address == 0), name_ids[function], 0),
        np.where(has_path, out.mappings(modules)[mapping], file_ids[function]),
        kinds[mapping],
        address,
    )
    return _Locations(_Rows(locations), first, count, frames)


def _read_samples(
    fields: Strings, offset: int, types: list[_SampleType], locations: _Locations, texts: _Texts, out: Sink
) -> Array:
    """Returns the numbers of the strings that their labels use."""
    samples = fields.messages()
    ids, values, labels = samples.numbers(1), samples.numbers(2), samples.children(3)
    is_good = samples.is_whole & (np.bincount(values.row, minlength=samples.count) == len(types))
    # A field's tag is one byte, and its length follows as a varint.
    size = fields.stop - fields.start
    locators = offset + fields.start - 2 - sum(size >> shift > 0 for shift in (7, 14, 21))
    out.located_problem(BAD_RECORD, locators[~is_good])

    rows = locations.rows(ids.value)
    out.problem(UNKNOWN_FRAME, None, int(np.count_nonzero(rows < 0)))
    depths = np.bincount(ids.row, minlength=samples.count)
    bare = np.flatnonzero(depths == 0)
    rows, owner = np.insert(rows, depths.cumsum()[bare], -1), np.arange(samples.count).repeat(depths.clip(1))
    frames = locations.frames[ranges(locations.first[rows], locations.length[rows])]
    lengths = np.bincount(owner, locations.length[rows]).astype(np.int64)
    stacks = out.stacks(frames[::-1], lengths[::-1])[::-1]  # turned round whole, each stack starts at its root

    tracks, good = _tracks(samples.count, labels, texts, out), np.flatnonzero(is_good)
    for (event, scale), column in zip(types, values.value[is_good[values.row]].reshape(-1, len(types)).T, strict=True):
        if len(kept := good[column != 0]):
            out.samples(
                0,
                stacks[kept],
                column[column != 0] * float(scale),
                track=tracks[kept],
                name=event,
                locator=locators[kept],
            )
    return unique(labels.number(1), labels.number(2))


def _tracks(count: int, labels: Messages, texts: _Texts, out: Sink) -> Array:
    """By the labels that name a process or a thread."""
    keys, places = np.unique(labels.number(1), return_inverse=True)
    columns: list[list[Id]] = []
    for wanted in (("pid",), ("tid", "thread_id"), ("thread",)):
        rows = np.flatnonzero(np.array([key in wanted for key in texts.of(keys)], bool)[places])
        found = zip(texts.of(labels.number(2)[rows]), labels.number(3)[rows].tolist(), strict=True)
        by_sample = dict(
            zip(labels.parent[rows].tolist(), (identifier(text or value) for text, value in found), strict=True)
        )
        columns.append(list(map(by_sample.get, range(count))))
    labelled, places = number(zip(*columns, strict=True))
    threads = [Thread(pid or 0, tid or name or pid or 0) for pid, tid, name in labelled]
    for thread, (_, _, name) in zip(out.threads(threads).tolist(), labelled, strict=True):
        if name:
            out.describe(thread, name=str(name))
    return out.own_tracks(threads).take(places)
