"""From frames to events. Each function takes whole frames of one type."""

from itertools import starmap
from struct import unpack_from

import msgspec
import numpy as np

from ..address_maps import AddressMaps
from ..arrays import distinct, ranges
from ..call_chains import Chains, Mode, chain_stacks
from ..contract import Args, Sink
from ..model import Array, Problem
from ..recent_ids import RecentIds
from .dbus import header_fields
from .frames import Frames, Type
from .marks import Label, emit_counters, emit_marks, owner
from .setting import AFTER_ALL_MAPS, COUNTER_ID_MASK, Setting
from .symbols import SAMPLE_NAME, EmbeddedSymbols

UNDEFINED_COUNTER = Problem(
    "undefined_counter", "A value for a counter that was never defined was skipped, with the rest of its group."
)

Threads = set[tuple[int, int]]
"""The pids and tids of real threads."""

_BUSES = ("system", "session", "a11y", "other")
_LOG_LEVELS = {4: "error", 8: "critical", 16: "warning", 32: "message", 64: "info", 128: "debug"}
_LOG_FLAGS = 3
_GROUP_SLOTS = 8
_GROUP_WORDS = 12


def marks(frames: Frames, out: Sink) -> None:
    rows, label = frames.labels(32, 24, 40)
    labels = list(starmap(Label, rows))
    messages, message = frames.tails(96)
    emit_marks(labels, label, out.strings(messages)[message], frames.times, frames.field(24, "i8"), frames.offsets, out)


def logs(frames: Frames, out: Sink) -> None:
    (domains, domain), (messages, message) = frames.labels(32, 32), frames.tails(64)
    out.instants(
        frames.times,
        track=_made_up_tracks(frames, "Logs", out),
        name=out.string("log"),
        category=out.strings([name for _, name in domains])[domain],
        detail=out.strings(messages)[message],
        locator=frames.offsets,
    )


def dbus_messages(frames: Frames, out: Sink) -> None:
    headers = (header_fields(frame[28:]) for frame in frames.each())
    members = [".".join(header[key] for key in ("interface", "member") if key in header) for header in headers]
    out.instants(
        frames.times,
        track=_made_up_tracks(frames, "D-Bus", out),
        name=out.string("dbus"),
        category=out.strings(_BUSES)[frames.flags(24, 2)],
        detail=out.strings(members),
        locator=frames.offsets,
    )


def allocations(frames: Frames, threads: Threads, out: Sink) -> None:
    out.instants(
        frames.times,
        track=_real_tracks(frames, 40, threads, out),
        name=np.where(frames.field(32, "i8") > 0, out.string("alloc"), out.string("free")),
        category=out.string("memory"),
        locator=frames.offsets,
    )


def samples(
    frames: Frames, maps: AddressMaps, symbols: EmbeddedSymbols, recent: RecentIds, threads: Threads, out: Sink
) -> None:
    chains = Chains(
        words=frames.everywhere(0, "u8").astype(np.uint64, copy=False),
        starts=frames.words + 4,
        lengths=frames.field(24, "u2"),
        pids=frames.pids,
        times=np.full(len(frames), AFTER_ALL_MAPS),
        modes=np.full(len(frames), Mode.USER),
        ips=np.zeros(len(frames), np.uint64),
    )
    out.samples(
        frames.times,
        chain_stacks(out, maps, chains, symbols.frame_ids, recent),
        track=_real_tracks(frames, 28, threads, out),
        name=out.string(SAMPLE_NAME),
        locator=frames.offsets,
    )


def counter_values(frames: Frames, setting: Setting, out: Sink) -> None:
    """Before Sysprof 50, the slots after a group's last value hold stale memory that can look like more."""
    counts = frames.field(24, "u2")
    frame = np.repeat(np.arange(len(frames)), counts)
    if not len(frame):
        return
    groups = frames.words[frame] + 4 + ranges(np.zeros_like(counts), counts) * _GROUP_WORDS
    ids = np.stack([frames.everywhere(4 * slot, "u4")[groups] for slot in range(_GROUP_SLOTS)], 1).astype(np.int64)
    keys = (frames.pids[frame, None] << 32 | ids).ravel()
    firsts, places = distinct(keys)
    # Processes can share an id, and one may set a counter that another defined.
    by_id = {id: counter for (_, id), counter in reversed(setting.counters.items())}
    counters = [
        setting.counters.get((key >> 32, key & COUNTER_ID_MASK)) or by_id.get(key & COUNTER_ID_MASK)
        for key in keys[firsts].tolist()
    ]
    defined = np.array([counter is not None for counter in counters])
    used = np.logical_and.accumulate(defined[places].reshape(ids.shape) & (ids != 0), axis=1)
    stops = used.sum(1)
    undefined = (stops < _GROUP_SLOTS) & (ids[np.arange(len(ids)), stops % _GROUP_SLOTS] != 0)
    frames[frame[undefined]].report(UNDEFINED_COUNTER, out)

    group, slot = np.nonzero(used)
    known = [counter for counter in counters if counter]
    label = (np.cumsum(defined) - 1)[places[used.ravel()]]
    raw = frames.everywhere(0, "i8")[groups[group] + 4 + slot].astype(np.int64)
    with np.errstate(invalid="ignore"):
        values = np.where(np.array([is_double for _, is_double in known], bool)[label], raw.view(np.float64), raw)
    points = frames[frame[group]]
    emit_counters([each for each, _ in known], label, points.times, values, points.offsets, out)


def encoded_args(frames: Frames) -> list[bytes]:
    """What each of these frames, of any types, says beyond its event's columns."""
    cpus, types = frames.field(2, "i2"), frames.types
    firsts, places = distinct(cpus)
    found = np.array([b'{"cpu":%d}' % cpu for cpu in cpus[firsts].tolist()], object)[places]
    found[types == Type.COUNTER_VALUES] = b"{}"
    rows = np.flatnonzero((types == Type.LOG) | (types == Type.ALLOCATION) | (types == Type.DBUS))
    order = "<" if frames.order == "little" else ">"
    for row, cpu, frame in zip(rows.tolist(), cpus[rows].tolist(), frames[rows].each(), strict=True):
        found[row] = msgspec.json.encode({"cpu": cpu, **_own_args(frame, order)})
    encoded: list[bytes] = found.tolist()
    return encoded


def _own_args(frame: bytes, order: str) -> Args:
    if frame[16] == Type.LOG:
        [level] = unpack_from(order + "H", frame, 24)
        return {"level": _LOG_LEVELS.get(level & ~_LOG_FLAGS, level)}
    if frame[16] == Type.DBUS:
        [size] = unpack_from(order + "H", frame, 26)
        return {"size": size, **header_fields(frame[28 : 28 + size])}
    address, size, depth = unpack_from(order + "Qq4xH", frame, 24)
    stack = list(map(hex, unpack_from(f"{order}{depth}Q", frame, 48)))
    return {"address": hex(address), "size": size} | ({"stack": stack} if stack else {})


def _made_up_tracks(frames: Frames, name: str, out: Sink) -> Array:
    pids = frames.pids
    firsts, places = distinct(pids)
    tracks: Array = out.own_tracks([owner(pid, name) for pid in pids[firsts].tolist()])[places]
    return tracks


def _real_tracks(frames: Frames, tid_offset: int, threads: Threads, out: Sink) -> Array:
    pids, tids = frames.pids, frames.field(tid_offset, "i4")
    tids = np.where(tids > 0, tids, pids.clip(0))
    firsts, places = distinct(pids << 32 | tids)
    ids = list(zip(pids[firsts].tolist(), tids[firsts].tolist(), strict=True))
    threads.update(ids)
    tracks: Array = out.own_tracks([owner(pid, tid) for pid, tid in ids])[places]
    return tracks
