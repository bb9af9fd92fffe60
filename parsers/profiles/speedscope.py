"""speedscope's own JSON, as py-spy, rbspy, pyinstrument and dotnet-trace write it. Each profile in it is a thread."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.errors import TraceError
from ...core.model import (
    BAD_LINE,
    MAIN_EVENT_NOTE,
    MAX_TIME_NS,
    TRUNCATED,
    Array,
    ClockId,
    Edge,
    FrameKind,
    Mapping,
    Problem,
    Thread,
)
from ...core.numbering import integers, number
from ..chrome.salvage import TRAILING_DATA, is_joined_on
from ..chrome.samples import UNKNOWN_FRAME
from ..common.log_lines import first_object
from ..contract import Reader, Sink, Work
from ..json.layout import Extent, Layout, Members
from ..json.values import Damage, Document, as_text, indexes, numbers
from ..source import Input, Source

BAD_RECORD = Problem(
    "bad_record", "A sample with no weight, an event with no time or a profile of no known type was skipped."
)

_SCHEMA = b"https://www.speedscope.app/file-format-schema.json"
_NANOSECONDS = {"nanoseconds": 1.0, "microseconds": 1e3, "milliseconds": 1e6, "seconds": 1e9}
_PY_SPY_THREAD = re.compile(r'(?:Process (\d{1,10}) )?Thread (\d{1,20}|0x[0-9A-Fa-f]{1,16}) "(.*)"', re.DOTALL)
_EVENT_NAMES = {"ns": "time", "bytes": "bytes", "samples": "samples"}
"""By their unit, where a file has several."""


class _Frame(msgspec.Struct, gc=False):
    name: Any = None
    file: Any = None


class _Event(msgspec.Struct, gc=False):
    type: Any = None
    frame: Any = None
    at: Any = None


class _Frames(NamedTuple):
    """By a frame's position. One more, at the end, stands for any that is not in the file."""

    name: Array
    file: Array
    id: Array

    def rows(self, positions: Array, out: Sink) -> Array:
        rows = indexes(positions, len(self.id) - 1)
        out.problem(UNKNOWN_FRAME, None, int(np.count_nonzero(rows < 0)))
        return rows


class _Profile(NamedTuple):
    members: Members
    is_sampled: bool
    track: int
    unit: str
    scale: float
    """From the file's numbers to `unit`."""


class SpeedscopeReader(Reader):
    format = "speedscope"

    @classmethod
    def detect(cls, input: Input) -> bool:
        return _find(input.file) is not None

    def finish(self, work: Work) -> bytes:
        source, out = self.input.file, work.out
        if not (found := _find(source)):
            raise TraceError(f"{self.input.name} is not a speedscope file: it has no profiles and shared frames")
        document = Document(source, found[0])
        document.survey(work)
        members, end, closing = document.walk(found[0] + 1)
        if not (listed := document.members(members.get("shared")).get("frames")):
            cause = "" if closing else ": it was cut short before them"
            raise TraceError(f"{self.input.name} is a speedscope file with no frames{cause}")
        frames = _frames(list(chain.from_iterable(document.batches(listed, work.piece_bytes, _Frame))), out)
        profiles = list(_profiles(document, members.get("profiles"), out))
        _read_samples(document, [each for each in profiles if each.is_sampled], frames, work)
        _read_events(document, [each for each in profiles if not each.is_sampled], frames, work)

        out.clock(ClockId.OWN)
        if exporter := document.value(members.get("exporter")):
            out.note("exporter", as_text(exporter))
        if any(each.unit == "ns" for each in profiles):
            out.note("times", "each thread's are its own, and leave out any time in which it was not sampled")
        out.problem(BAD_LINE, 0, found[1])
        out.problem(TRAILING_DATA, end, bool(closing) and is_joined_on(source, end))
        out.problem(TRUNCATED, source.size, not closing)
        for damage in sorted(document.damage):
            out.problem(*damage)
        return b""


def _find(source: Source) -> tuple[int, bool] | None:
    """Where its object starts, and whether a program's output comes before it."""
    start, after_junk = first_object(source)
    if start < 0:
        return None
    members, value, key = (layout := Layout(source, start)).walk(start + 1, ("$schema",))
    if key == "$schema":
        if source.read(value, value + 99).replace(b"\\", b"").startswith(b'"%b"' % _SCHEMA):
            return start, after_junk
        members |= layout.walk(layout.value_at(value).stop).members
    return (start, after_junk) if {"profiles", "shared"} <= members.keys() else None


def _frames(frames: list[_Frame], out: Sink) -> _Frames:
    """py-spy has a frame for each line. Those of one name and file get one id."""
    names = out.strings([*(as_text(frame.name) or "(anonymous)" for frame in frames), "[unknown]"])
    files, places = number([*(as_text(frame.file) for frame in frames), ""])
    mappings = out.mappings([Mapping(file) if file else Mapping() for file in files]).take(places)
    return _Frames(names, out.strings(files).take(places), out.frames(names, mappings, FrameKind.NATIVE))


def _profiles(document: Document, listed: Extent | None, out: Sink) -> Iterator[_Profile]:
    for position, extent in enumerate(document.items(listed)):
        members = document.members(extent)
        kind, name, unit = (as_text(document.value(members.get(key))) for key in ("type", "name", "unit"))
        if kind not in ("sampled", "evented"):
            out.problem(BAD_RECORD, extent.start, extent.whole)
            continue
        thread = Thread(0, position)
        if found := _PY_SPY_THREAD.fullmatch(name):
            thread, name = Thread(int(found[1] or 0), int(found[2], 16 if "x" in found[2] else 10)), found[3]
        if name:
            out.describe(out.thread(thread), name=name)
        measure = "ns" if unit in _NANOSECONDS else "bytes" if unit == "bytes" else "samples"
        yield _Profile(members, kind == "sampled", int(out.own_tracks([thread])[0]), measure, _NANOSECONDS.get(unit, 1))


def _slices(document: Document, profile: _Profile, key: str, work: Work) -> list[Extent]:
    listed = profile.members.get(key)
    is_list = listed and document.first_byte(listed.start) == "["
    return list(document.slices(listed, work.chunk_bytes)) if listed and is_list else []


def _read_samples(document: Document, profiles: list[_Profile], frames: _Frames, work: Work) -> None:
    def stack_ids(part: Extent, out: Sink) -> tuple[Array | None, Damage]:
        if not (stacks := _stacks(document, part)):
            return None, document.damage
        positions, lengths = stacks
        ids = np.insert(frames.id[frames.rows(positions, out)], lengths.cumsum()[lengths == 0], frames.id[-1])
        return (out.stacks(ids, lengths.clip(1)) if len(ids) else lengths).astype(np.int32), document.damage

    out, slices = work.out, [_slices(document, each, "samples", work) for each in profiles]
    parts = list(chain.from_iterable(slices))
    results = iter(work.map(stack_ids, parts, [part.size for part in parts]))
    weights = [_weights(document, each, work) for each in profiles]
    # Equal weights are just the sampling interval.
    are_equal = len({float(limit(each)) for each in weights if len(each) for limit in (np.min, np.max)}) <= 1
    has_one_unit = len({each.unit for each in profiles}) == 1
    for profile, own_slices, weight in zip(profiles, slices, weights, strict=True):
        event = "samples" if has_one_unit else _EVENT_NAMES[profile.unit]
        if not are_equal:
            out.weight_unit(event, profile.unit)
            if profile is profiles[0]:
                out.note(MAIN_EVENT_NOTE, event)
        start = _scaled(numbers([document.value(profile.members.get("startValue"))]), profile)[0]
        own = [next(results) for _ in own_slices]
        document.damage.update(*(damage for _, damage in own))
        done, whole = 0, profile.members.get("weights", Extent(0, 0, False)).whole
        for part, (stacks, _) in zip(own_slices, own, strict=True):
            if stacks is None:  # which weights go with the samples after it is not known
                break
            amounts, done = weight[done : done + len(stacks)], done + len(stacks)
            elapsed = start + np.append(0, amounts.cumsum())
            times, start = _whole_ns(elapsed[:-1]) * (profile.unit == "ns"), elapsed[-1]
            amounts = np.ones_like(amounts) if are_equal else np.rint(amounts) if profile.unit == "ns" else amounts
            if len(rows := np.flatnonzero(amounts)):
                fields: dict[str, Any] = {"track": profile.track, "locator": part.start + rows}
                out.samples(times[rows], stacks[rows], amounts[rows], name=out.string(event), **fields)
        out.problem(BAD_RECORD, None, abs(done - len(weight)) * (whole or "weights" not in profile.members))


def _stacks(document: Document, part: Extent) -> tuple[Array, Array] | None:
    """The positions of their frames end to end, and their lengths. What is no list of numbers is an empty stack."""
    from ..json.cells import plain_rows  # detection has no need of it

    text = document.text(part)
    if b"l" not in text and b"e" not in text and (plain := plain_rows(text)):  # no null, true or false
        return plain
    if (stacks := document.decode(part, tuple[float, ...], text=text)) is None:
        return None
    return numbers(list(chain.from_iterable(filter(None, stacks)))), integers([len(stack or ()) for stack in stacks])


def _weights(document: Document, profile: _Profile, work: Work) -> Array:
    batches = document.number_batches(profile.members.get("weights"), work.chunk_bytes)
    weights = np.concatenate([np.zeros(0), *batches])
    work.out.problem(BAD_RECORD, None, int(np.count_nonzero(np.isnan(weights))))
    return _scaled(weights, profile)


def _scaled(values: Array, profile: _Profile) -> Array:
    scaled: Array = np.nan_to_num(values).clip(-MAX_TIME_NS, MAX_TIME_NS) * profile.scale
    return scaled


def _read_events(document: Document, profiles: list[_Profile], frames: _Frames, work: Work) -> None:
    def read(task: tuple[_Profile, Extent], out: Sink) -> Damage:
        profile, part = task
        events = document.decode(part, _Event, skipping=True)
        times = numbers([event.at for event in events])
        edges = integers(
            [Edge.BEGIN if event.type == "O" else Edge.END if event.type == "C" else -1 for event in events]
        )
        kept = np.flatnonzero((np.abs(times) < MAX_TIME_NS / profile.scale) & (edges >= 0))
        out.problem(BAD_RECORD, part.start, len(events) - len(kept))
        if len(kept):
            rows = frames.rows(numbers([events[row].frame for row in kept.tolist()]), out)
            begins = edges[kept] == Edge.BEGIN
            fields: dict[str, Any] = {"name": frames.name[rows] * begins, "detail": frames.file[rows] * begins}
            out.edges(
                _whole_ns(times[kept] * profile.scale),
                edges[kept],
                track=profile.track,
                locator=part.start + kept,
                **fields,
            )
        return document.damage

    tasks = [(each, part) for each in profiles for part in _slices(document, each, "events", work)]
    document.damage.update(*work.map(read, tasks, [part.size for _, part in tasks]))


def _whole_ns(times: Array) -> Array:
    rounded: Array = np.rint(times.clip(-MAX_TIME_NS / 2, MAX_TIME_NS / 2)).astype(np.int64)
    return rounded
