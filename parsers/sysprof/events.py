"""From records to events. Each function takes whole records of one type."""

from dataclasses import dataclass, field
from itertools import repeat, starmap
from struct import unpack_from

import msgspec
import numpy as np

from ...core.arrays import distinct, ranges, scramble, unique
from ...core.model import ON_CPU, Array, Problem, Thread, Track
from ...core.numbering import integers
from ..common.call_chains import Chains, ChainStacks, Mode
from ..contract import Args, Sink
from .dbus import header_fields
from .marks import Label, Stashed, emit_counters, stash_marks
from .processes import Member, Members, Processes, owner
from .records import Records, Type
from .setting import Definition, Setting
from .symbols import SAMPLE_NAME

UNDEFINED_COUNTER = Problem(
    "undefined_counter", "A value for a counter that was never defined was skipped, with the rest of its group."
)

_BUSES = ("system", "session", "a11y", "other")
_LOG_LEVELS = {4: "error", 8: "critical", 16: "warning", 32: "message", 64: "info", 128: "debug"}
_LOG_FLAGS = 3
_GROUP_SLOTS = 8
_GROUP_WORDS = 12


@dataclass
class Used:
    """What some events took from the setting."""

    members: Members = field(default_factory=dict)
    definitions: dict[int, Definition | None] = field(default_factory=dict)
    """By the keys of `Setting.definitions`."""


def marks(records: Records, out: Sink) -> list[Stashed]:
    rows, label = records.labels(32, 24, 40)
    labels = list(starmap(Label, rows))
    messages, message = records.tails(96)
    message = out.strings(messages)[message]
    return stash_marks(labels, label, message, records.times, records.field(24, "i8"), records.offsets, out)


def logs(records: Records, processes: Processes, used: Used, out: Sink) -> None:
    (domains, domain), (messages, message) = records.labels(32, 32), records.tails(64)
    out.instants(
        records.times,
        track=_made_up_tracks(records, "Logs", processes, used, out),
        name=out.string("log"),
        category=out.strings([name for _, name in domains])[domain],
        detail=out.strings(messages)[message],
        locator=records.offsets,
    )


def dbus_messages(records: Records, processes: Processes, used: Used, out: Sink) -> None:
    headers = map(header_fields, records.each(28))
    members = [".".join(header[key] for key in ("interface", "member") if key in header) for header in headers]
    out.instants(
        records.times,
        track=_made_up_tracks(records, "D-Bus", processes, used, out),
        name=out.string("dbus"),
        category=out.strings(_BUSES)[records.flags(24, 2)],
        detail=out.strings(members),
        locator=records.offsets,
    )


def allocations(records: Records, processes: Processes, used: Used, out: Sink) -> None:
    out.instants(
        records.times,
        track=_real_tracks(records, 40, processes, used, out),
        name=np.where(records.field(32, "i8") > 0, out.string("alloc"), out.string("free")),
        category=out.string("memory"),
        locator=records.offsets,
    )


def samples(records: Records, stacks: ChainStacks, processes: Processes, used: Used, out: Sink) -> None:
    chains = Chains(
        words=records.everywhere(0, "u8").astype(np.uint64, copy=False),
        starts=records.words + 4,
        lengths=records.field(24, "u2"),
        pids=records.pids,
        times=records.times,
        modes=np.full(len(records), Mode.USER),
        ips=np.zeros(len(records), np.uint64),
    )
    out.samples(
        records.times,
        stacks.ids(out, chains),
        cpu=ON_CPU,
        track=_real_tracks(records, 28, processes, used, out),
        name=out.string(SAMPLE_NAME),
        locator=records.offsets,
    )


def counter_values(records: Records, setting: Setting, processes: Processes, used: Used, out: Sink) -> None:
    """Before Sysprof 50, the slots after a group's last value hold stale memory that can look like more."""
    counts = records.field(24, "u2")
    record = np.repeat(np.arange(len(records)), counts)
    if not len(record):
        return
    groups = records.words[record] + 4 + ranges(np.zeros_like(counts), counts) * _GROUP_WORDS
    ids = np.stack([records.everywhere(4 * slot, "u4")[groups] for slot in range(_GROUP_SLOTS)], 1).astype(np.int64)
    keys = (records.pids[record, None] << 32 | ids).ravel()
    firsts, places = distinct(keys)
    counters = setting.definitions(keys[firsts].tolist())
    defined = np.array([counter is not None for counter in counters])
    filled = np.logical_and.accumulate(defined[places].reshape(ids.shape) & (ids != 0), axis=1)
    stops = filled.sum(1)
    asked = (np.arange(_GROUP_SLOTS) <= stops[:, None]) & (ids != 0)
    records[record[asked.sum(1) > stops]].report(UNDEFINED_COUNTER, out)
    used.definitions |= {int(keys[firsts[place]]): counters[place] for place in unique(places[asked.ravel()]).tolist()}

    group, slot = np.nonzero(filled)
    known = [counter for counter in counters if counter]
    label = (np.cumsum(defined) - 1)[places[filled.ravel()]]
    raw = records.everywhere(0, "i8")[groups[group] + 4 + slot].astype(np.int64)
    with np.errstate(invalid="ignore"):
        values = np.where(np.array([each.is_double for each in known], bool)[label], raw.view(np.float64), raw)
    points, pids = records[record[group]], [each.label.pid for each in known]
    serials = processes.serials(integers(pids), integers([each.time for each in known])).tolist()
    labels = [each.label._replace(serial=serial) for each, serial in zip(known, serials, strict=True)]
    owners = emit_counters(labels, label, points.times, values, points.offsets, out)
    used.members.update(zip(owners, map(Member, pids, serials), strict=True))


def encoded_args(records: Records) -> list[bytes]:
    """What each of these records, of any types, says beyond its event's columns."""
    cpus, types = records.field(2, "i2"), records.types
    firsts, places = distinct(cpus)
    found = np.array([b'{"cpu":%d}' % cpu for cpu in cpus[firsts].tolist()], object)[places]
    found[types == Type.COUNTER_VALUES] = b"{}"
    rows = np.flatnonzero((types == Type.LOG) | (types == Type.ALLOCATION) | (types == Type.DBUS))
    order = "<" if records.order == "little" else ">"
    for row, cpu, record in zip(rows.tolist(), cpus[rows].tolist(), records[rows].each(), strict=True):
        found[row] = msgspec.json.encode({"cpu": cpu, **_own_args(record, order)})
    encoded: list[bytes] = found.tolist()
    return encoded


def _own_args(record: bytes, order: str) -> Args:
    if record[16] == Type.LOG:
        [level] = unpack_from(order + "H", record, 24)
        return {"level": _LOG_LEVELS.get(level & ~_LOG_FLAGS, level)}
    if record[16] == Type.DBUS:
        [size] = unpack_from(order + "H", record, 26)
        return {"size": size, **header_fields(record[28 : 28 + size])}
    address, size, depth = unpack_from(order + "Qq4xH", record, 24)
    stack = list(map(hex, unpack_from(f"{order}{depth}Q", record, 48)))
    return {"address": hex(address), "size": size} | ({"stack": stack} if stack else {})


def _made_up_tracks(records: Records, name: str, processes: Processes, used: Used, out: Sink) -> Array:
    serials = processes.serials(records.pids, records.times)
    firsts, places = distinct(records.pids << 32 | serials)
    members = list(map(Member, records.pids[firsts].tolist(), serials[firsts].tolist()))
    return _tracks([owner(pid, name, serial) for pid, serial, _ in members], members, places, used, out)


def _real_tracks(records: Records, tid_offset: int, processes: Processes, used: Used, out: Sink) -> Array:
    pids, tids = records.pids, records.field(tid_offset, "i4")
    tids = np.where(tids > 0, tids, pids.clip(0))
    serials = processes.serials(pids, records.times)
    own_serials = serials + processes.serials(tids, records.times)  # rises when either id passes on
    firsts, places = distinct(scramble(pids << 32 | tids) + own_serials.astype(np.uint64))
    threads = list(map(owner, pids[firsts].tolist(), tids[firsts].tolist(), own_serials[firsts].tolist()))
    members = list(map(Member, pids[firsts].tolist(), serials[firsts].tolist(), repeat(True)))
    return _tracks(threads, members, places, used, out)


def _tracks(threads: list[Thread], members: list[Member], places: Array, used: Used, out: Sink) -> Array:
    ids = out.threads(threads).tolist()
    used.members.update(zip(ids, members, strict=True))
    return out.tracks(list(map(Track, ids))).take(places)
