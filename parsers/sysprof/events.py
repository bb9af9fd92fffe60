"""From frames to events. Each function takes whole frames of one type."""

from itertools import starmap
from struct import unpack_from

import msgspec
import numpy as np

from ...core.arrays import distinct, ranges, scramble
from ...core.model import Array, Problem, Track
from ...core.numbering import integers
from ...core.recent_ids import RecentIds
from ..common.address_maps import AddressMaps
from ..common.call_chains import Chains, Mode, chain_stacks
from ..contract import Args, Sink
from .dbus import header_fields
from .frames import Frames, Type
from .marks import Label, Stashed, emit_counters, stash_marks
from .processes import Processes, owner, threads_in
from .setting import COUNTER_ID_MASK, Setting
from .symbols import SAMPLE_NAME, EmbeddedSymbols

UNDEFINED_COUNTER = Problem(
    "undefined_counter", "A value for a counter that was never defined was skipped, with the rest of its group."
)

ThreadNames = dict[int, str]
"""By the id of each real thread. Sysprof records no thread names, so a thread takes its process's."""

_BUSES = ("system", "session", "a11y", "other")
_LOG_LEVELS = {4: "error", 8: "critical", 16: "warning", 32: "message", 64: "info", 128: "debug"}
_LOG_FLAGS = 3
_GROUP_SLOTS = 8
_GROUP_WORDS = 12


def marks(frames: Frames, out: Sink) -> list[Stashed]:
    rows, label = frames.labels(32, 24, 40)
    labels = list(starmap(Label, rows))
    messages, message = frames.tails(96)
    message = out.strings(messages)[message]
    return stash_marks(labels, label, message, frames.times, frames.field(24, "i8"), frames.offsets, out)


def logs(frames: Frames, processes: Processes, out: Sink) -> None:
    (domains, domain), (messages, message) = frames.labels(32, 32), frames.tails(64)
    out.instants(
        frames.times,
        track=_made_up_tracks(frames, "Logs", processes, out),
        name=out.string("log"),
        category=out.strings([name for _, name in domains])[domain],
        detail=out.strings(messages)[message],
        locator=frames.offsets,
    )


def dbus_messages(frames: Frames, processes: Processes, out: Sink) -> None:
    headers = (header_fields(frame[28:]) for frame in frames.each())
    members = [".".join(header[key] for key in ("interface", "member") if key in header) for header in headers]
    out.instants(
        frames.times,
        track=_made_up_tracks(frames, "D-Bus", processes, out),
        name=out.string("dbus"),
        category=out.strings(_BUSES)[frames.flags(24, 2)],
        detail=out.strings(members),
        locator=frames.offsets,
    )


def allocations(frames: Frames, processes: Processes, names: ThreadNames, out: Sink) -> None:
    out.instants(
        frames.times,
        track=_real_tracks(frames, 40, processes, names, out),
        name=np.where(frames.field(32, "i8") > 0, out.string("alloc"), out.string("free")),
        category=out.string("memory"),
        locator=frames.offsets,
    )


def samples(
    frames: Frames,
    maps: AddressMaps,
    symbols: EmbeddedSymbols,
    recent: RecentIds,
    processes: Processes,
    names: ThreadNames,
    out: Sink,
) -> None:
    chains = Chains(
        words=frames.everywhere(0, "u8").astype(np.uint64, copy=False),
        starts=frames.words + 4,
        lengths=frames.field(24, "u2"),
        pids=frames.pids,
        times=frames.times,
        modes=np.full(len(frames), Mode.USER),
        ips=np.zeros(len(frames), np.uint64),
    )
    out.samples(
        frames.times,
        chain_stacks(out, maps, chains, symbols.frame_ids, recent),
        track=_real_tracks(frames, 28, processes, names, out),
        name=out.string(SAMPLE_NAME),
        locator=frames.offsets,
    )


def counter_values(frames: Frames, setting: Setting, processes: Processes, out: Sink) -> None:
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
        values = np.where(np.array([each.is_double for each in known], bool)[label], raw.view(np.float64), raw)
    points = frames[frame[group]]
    serials = processes.serials(integers([each.label.pid for each in known]), integers([each.time for each in known]))
    labels = [each.label._replace(serial=serial) for each, serial in zip(known, serials.tolist(), strict=True)]
    emit_counters(labels, label, points.times, values, points.offsets, out)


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


def _made_up_tracks(frames: Frames, name: str, processes: Processes, out: Sink) -> Array:
    pids, serials = frames.pids, processes.serials(frames.pids, frames.times)
    firsts, places = distinct(pids << 32 | serials)
    used = serials[firsts].tolist()
    threads = [owner(pid, name, serial) for pid, serial in zip(pids[firsts].tolist(), used, strict=True)]
    tracks: Array = out.tracks([Track(id) for id in threads_in(threads, used, out).tolist()])[places]
    return tracks


def _real_tracks(frames: Frames, tid_offset: int, processes: Processes, names: ThreadNames, out: Sink) -> Array:
    pids, tids = frames.pids, frames.field(tid_offset, "i4")
    tids = np.where(tids > 0, tids, pids.clip(0))
    serials = processes.serials(pids, frames.times)
    own_serials = serials + processes.serials(tids, frames.times)  # rises when either id passes on
    firsts, places = distinct(scramble(pids << 32 | tids) + own_serials.astype(np.uint64))
    pid_list, used = pids[firsts].tolist(), serials[firsts].tolist()
    ids = threads_in(
        list(map(owner, pid_list, tids[firsts].tolist(), own_serials[firsts].tolist())), used, out
    ).tolist()
    names.update(zip(ids, map(processes.name, pid_list, used), strict=True))
    tracks: Array = out.tracks([Track(id) for id in ids])[places]
    return tracks
