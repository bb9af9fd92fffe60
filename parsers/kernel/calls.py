"""System calls, and the files behind their descriptors and behind page faults."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from ...core.arrays import concatenate, group_order, run_edges, take, where
from ...core.columns import only
from ...core.model import Array, Edge, Problem
from ...core.numbering import integers
from ..common.address_maps import ANONYMOUS
from ..common.descriptor_calls import (
    ALWAYS,
    CALLS,
    CLONE_FILES,
    CLOSE_ON_EXEC,
    COMMANDS,
    O_CLOEXEC,
    Action,
    changes,
    pair_of,
)
from ..common.descriptors import DescriptorTables, files_at
from ..contract import EventFields, Sink, StartOver, Values
from .faults import Faults
from .lookup import Lookup, labels, thread_tracks
from .marks import KERNEL_TRACK
from .polls import POLL_CALLS, Polls
from .row_writer import Texts
from .rows import OPERANDS, OTHER_THREAD, Enter, Exit, Memory, Op, OpenFile, Rows, Timelines, among, grown
from .threads import ThreadTable
from .unplaced import UnplacedThreads

NO_EXIT = Problem("call_without_exit", "The end of a system call was not recorded, so it is shown with no length.")

LAST_CALLS = tuple(name for name, call in CALLS.items() if call.action == Action.LEAVE)
"""They never return, so they are instants."""
MAP_CALLS = ("mmap", "mmap2", "mmap_pgoff", "munmap")
RESULT_CALLS = frozenset(MAP_CALLS).union(name for name, call in CALLS.items() if call.action != Action.CLOSE)
"""The only calls whose result matters."""
ARGUMENTS = {name: {Enter.FLAGS: call.flags} for name, call in CALLS.items() if call.close_on_exec > 0}
"""For each call, the argument that its entry has in each column, besides the descriptor."""
ARGUMENTS |= {name: {Enter.FLAGS: CALLS[name].flags} for name in ("clone", "unshare")}
ARGUMENTS |= {n: {Enter.ARGUMENT: "cmd", Enter.FLAGS: c.flags} for n, c in CALLS.items() if c.action == Action.CONTROL}
ARGUMENTS |= {name: {Enter.LENGTH: "len", Enter.ADDRESS: "addr"} for name in MAP_CALLS}
ARGUMENTS["dup"] = {Enter.ARGUMENT: "fildes"}
ARGUMENTS["dup2"] = {Enter.ARGUMENT: "oldfd"}
ARGUMENTS["dup3"] = {Enter.ARGUMENT: "oldfd", Enter.FLAGS: "flags"}
ARGUMENTS["close_range"] = {Enter.ARGUMENT: "max_fd", Enter.FLAGS: "flags"}

_SIGNAL_RETURNS = ("rt_sigreturn", "sigreturn")
"""The kernel records no exit for them."""
_SHARING_BITS = {"clone": 0x400, "unshare": 0x400, "close_range": 2}
"""`CLONE_FILES` and `CLOSE_RANGE_UNSHARE`."""
_CALL_COLUMNS = ("time", "locator", "shown", "name", "detail", *OPERANDS)
_IS_CALL = among(Op.ENTER, Op.EXIT, Op.ENTER_NUMBERED, Op.EXIT_NUMBERED)
_IS_ENTRY = among(Op.ENTER, Op.ENTER_NUMBERED)
_IS_NUMBERED = among(Op.ENTER_NUMBERED, Op.EXIT_NUMBERED)
_MAX_ERRNO = 4095
_PAGE_BYTES = 4096


def arguments(calls: Texts, read: Callable[[str], Array | int]) -> Rows:
    """The `ARGUMENTS` of some entries. `read` gives the argument of a name, or -1 where there is none."""
    columns: Rows = {}
    for column, field in {pair for call in calls.distinct for pair in ARGUMENTS.get(call, {}).items()}:
        takes = [ARGUMENTS.get(call, {}).get(column) == field for call in calls.distinct]
        rows, values = np.flatnonzero(np.take(takes, calls.places)), read(field)
        if column not in columns:
            columns[column] = np.zeros(len(calls.places), np.int64)
        columns[column][rows] = values if isinstance(values, int) else values.take(rows)
    return columns


class Calls:
    """Within a window, a row's *moment* is its place in it."""

    def __init__(self, out: Sink, file_tables: dict[int, int], has_faults: bool) -> None:
        self._out = out
        self._unplaced = UnplacedThreads(out)
        self._pids, self._pids_used, self._exits = integers([]), integers([]), integers([])
        """For each task: its owner; the same once that has mattered, else 0; and how often it has exited."""
        self._living: Counter[int] = Counter()
        self._table_pids = Lookup(lambda addresses: [file_tables.get(address, 0) for address in addresses])
        self._descriptors = DescriptorTables()
        self._faults = Faults(out) if has_faults else None
        self._open_calls = Timelines("open", "detail", *OPERANDS)
        self._begins = Timelines("open", "time", "locator", "shown", "detail")
        """A begin waits for its thread's next entry or exit, which tells what kind of span it makes."""
        self._tracks = thread_tracks(out, KERNEL_TRACK)
        self._unknown_files = labels(out, "fd {}".format)
        self._actions = self._by_name({name: call.action for name, call in CALLS.items()})
        self._made = self._by_name({name: out.string(call.made) for name, call in CALLS.items()})
        self._close_on_exec_bits = self._by_name({name: call.close_on_exec for name, call in CALLS.items()})
        self._sharing_bits = self._by_name(_SHARING_BITS)
        self._is_poll = self._by_name(dict.fromkeys(POLL_CALLS, 1))
        self._is_map_call = self._by_name(dict.fromkeys(MAP_CALLS, 1))
        self._result_matters = self._by_name(dict.fromkeys(RESULT_CALLS, 1))

    def resume(self, table: ThreadTable) -> None:
        self._unplaced.resume(table)
        self._open_calls.grow(2 * table.size)
        self._begins.grow(2 * table.size)
        ended = self._ended()
        self._execs, self._pids = table.execs, table.owners
        self._pids_used, self._exits = grown(self._pids_used, table.size), grown(self._exits, table.size)
        self._living = Counter(self._pids[self._pids != 0].tolist())
        self._living.subtract(self._pids.repeat(self._exits).tolist())
        used = np.flatnonzero(self._pids_used)
        if len(used) and (ended != self._ended() or (self._pids[used] != self._pids_used[used]).any()):
            raise StartOver

    def flush(self) -> None:
        """Give the page faults so far."""
        if self._faults:
            self._faults.flush()

    def precede(self, tasks: Array, time: Array) -> Array:
        """Whether each task has a call from that time or before whose begin has not been given yet."""
        is_open, since = (self._begins.latest[name].take(2 * tasks, mode="clip") for name in ("open", "time"))
        found: Array = (is_open > 0) & (since <= time)
        return found

    def _ended(self) -> set[int]:
        return {pid for pid, threads in self._living.items() if threads <= 0}

    def _by_name(self, values: dict[str, int]) -> Lookup:
        """From the string id of a call's name to its value, or to 0."""
        by_id = dict(zip(self._out.strings(list(values)).tolist(), values.values(), strict=True))
        return Lookup(lambda names: [by_id.get(name, 0) for name in names])

    def add(self, rows: Rows) -> None:
        op = rows["op"]
        is_call = _IS_CALL.take(op)
        slot = rows["thread"] * 2 + _IS_NUMBERED.take(op)
        order = np.flatnonzero(is_call)
        order = order.take(group_order(slot.take(order)))
        calls = take(only(rows, _CALL_COLUMNS), order) | {"moment": order, "slot": slot.take(order)}
        others = self._without_survived_exits(self._some(rows, np.flatnonzero(~is_call & (op != Op.SWITCH))))
        others["child"] = self._pids.take(others[OTHER_THREAD] * (others["op"] == Op.FORK))
        if len(order) or self._faults or self._pids_used.any():  # until then no process has anything to share
            for tasks in rows["thread"][op != Op.SWITCH], rows[OTHER_THREAD][(op == Op.FORK) | (op == Op.GONE)]:
                self._pids_used[tasks] = self._pids.take(tasks)
        calls["enters"] = enters = _IS_ENTRY.take(op).take(order)
        action = self._actions(calls["name"])
        calls["open"] = calls["name"] * (enters & (action != Action.LEAVE))
        entry = self._open_calls.advance(calls["slot"], calls)

        def some_calls(places: Array, *columns: str) -> Rows:
            return self._some(only(rows, ("thread", *columns)), order.take(places))

        some = np.flatnonzero((self._result_matters(entry["open"]) > 0) & ~enters)
        returns = some_calls(some, *(rows if self._faults else OPERANDS))
        returns |= {_at_entry(name): values.take(some) for name, values in entry.items()}
        # Another thread may be given a descriptor before `close` has returned.
        closes = some_calls(np.flatnonzero(enters & (action == Action.CLOSE)), Enter.FD)
        parts = [self._returned(returns), _closed(closes)]
        if len(others["op"]):
            parts.append(self._announced(others, calls, entry))
        found = changes((table := concatenate(parts))["action"], table)

        some = np.flatnonzero(enters & (calls["detail"] == 0) & (calls[Enter.FD].astype(np.int32) >= 0))
        asking = some_calls(some) | {"fd": _as_int(calls[Enter.FD].take(some))}
        maps = where(returns, self._is_map_call(returns[_at_entry("open")]) > 0)
        maps = maps | {"fd": _as_int(maps[_at_entry(Enter.FD)])}
        polled = np.flatnonzero(calls["detail"] != 0)
        polled = polled[self._is_poll(calls["name"].take(polled)) > 0]
        polls = Polls(self._out, some_calls(polled, "detail")) if len(polled) else None
        questions = [asking, maps, polls.asking] if polls else [asking, maps]
        pids, fds = (np.concatenate([each[key] for each in questions]) for key in ("pid", "fd"))
        history = self._descriptors.replay(
            **take(found, np.argsort(found["when"], kind="stable")),
            asking=(pids, fds),
        )

        def files(calls: Rows) -> Array:
            known = files_at(history, calls["pid"], calls["moment"], calls["fd"])
            unknown = np.flatnonzero(known == 0)
            known[unknown] = self._unknown_files(calls["fd"].take(unknown))
            return known

        calls["detail"][some] = details = files(asking)
        self._unplaced.add(found, asking, details, self._unknown_files)
        if polls:
            calls["detail"][polled] = polls.details(files(polls.asking))
        self._emit(calls, entry["open"])
        if self._faults:
            self._faults.add(self._map_changes(maps, others, files(maps)))

    def finish(self, end_ns: int) -> None:
        begins = self._begins.latest
        self._edges(Edge.BEGIN, where(begins | {"slot": np.arange(len(begins["open"]))}, begins["open"] > 0))
        self.flush()

    def _some(self, rows: Rows, moments: Array) -> Rows:
        some = take(rows, moments)
        return some | {"moment": moments, "pid": self._pids.take(some["thread"])}

    def _without_survived_exits(self, others: Rows) -> Rows:
        """A process's files and maps are freed with the last of its threads."""
        kept = others["op"] != Op.GONE
        exits = np.flatnonzero(~kept)
        others["pid"][exits] = self._pids.take(others[OTHER_THREAD][exits])
        np.add.at(self._exits, others[OTHER_THREAD][exits], 1)
        for row, pid in zip(exits.tolist(), others["pid"][exits].tolist(), strict=True):
            self._living[pid] -= 1
            kept[row] = self._living[pid] <= 0
        return where(others, kept)

    def _emit(self, calls: Rows, open_before: Array) -> None:
        """Any exit ends the call that was open. The index counts the exits that find none."""
        enters, slot = calls["enters"], calls["slot"]
        firsts, lasts = run_edges(slot)
        waiting = self._begins.advance(slot.take(firsts), take(only(calls, self._begins.latest), lasts))
        waiting["slot"] = slot.take(firsts)
        self._edges(Edge.BEGIN, where(waiting, (waiting["open"] > 0) & ~enters.take(firsts)))
        is_decided, is_cut = calls["open"] > 0, np.roll(enters, -1)
        is_decided[lasts] = False
        name = calls["name"]
        edges = only(calls, waiting) | {"open": np.where(~enters & (open_before > 0), open_before, name)}
        edges = where(edges | {"edge": ~enters * int(Edge.UNWINDING_END)}, ~enters | (is_decided & ~is_cut))
        self._edges(edges["edge"], edges)

        # A call that is followed by another entry returned at some time that the trace does not tell.
        cuts = (
            where(waiting, (waiting["open"] > 0) & enters.take(firsts)),
            where(only(calls, waiting), is_decided & is_cut),
        )
        if len((cut := concatenate(cuts))["open"]):
            out, track = self._out, self._tracks(cut["shown"])
            fields = EventFields(track=track, name=cut["open"], detail=cut["detail"], locator=cut["locator"])
            fields["category"] = out.string("syscall")
            out.spans(cut["time"], 0, **fields)
            # A call that is known only by its number may be a return from a signal.
            is_lost = ~np.isin(cut["open"], out.strings(_SIGNAL_RETURNS)) & (cut["slot"] & 1 == 0)
            out.problem(NO_EXIT, None, int(is_lost.sum()))

    def _edges(self, edge: Values, rows: Rows) -> None:
        track, is_numbered = self._tracks(rows["slot"] >> 1), rows["slot"] & 1
        self._out.edges(
            rows["time"],
            edge,
            pair_key=track ^ -is_numbered,
            track=self._tracks(rows["shown"]) if self._execs else track,
            name=rows["open"],
            category=self._out.string("syscall"),
            detail=rows["detail"],
            locator=rows["locator"],
        )

    def _returned(self, returns: Rows) -> Rows:
        """Calls that have returned, as `changes` takes them. Only a fork's own event tells when its child starts."""
        columns = ("open", Enter.FD, Enter.ARGUMENT, Enter.FLAGS)
        name, first, second, bits = (returns[_at_entry(column)] for column in columns)
        action, close_on_exec, made = self._actions(name), self._close_on_exec_bits(name), self._made(name)
        fd = _as_int(np.where(action == Action.DUP, second, first))
        if (is_control := action == Action.CONTROL).any():
            is_ioctl = name == self._out.string("ioctl")
            for command in COMMANDS:
                chosen = is_control & (is_ioctl == (command.call == "ioctl")) & (second == command.number)
                action[chosen], close_on_exec[chosen] = command.action, command.close_on_exec
        action[(action == Action.CLOSE) | (action == Action.SPAWN)] = Action.NONE
        ends = pair_of(returns[Exit.READ_END], returns[Exit.WRITE_END])
        return _table_calls(
            returns,
            action=action,
            result=_as_int(returns[Exit.RESULT]),
            fd=fd,
            value=np.where(made, made, returns[_at_entry("detail")]),
            pair=np.where(action == Action.CLOSE_RANGE, pair_of(fd, second), ends),
            flags=np.where(_has(bits, close_on_exec), CLOSE_ON_EXEC, 0) | self._sharing(name, bits),
        )

    def _sharing(self, name: Array, bits: Array) -> Array:
        return np.where(_has(bits, self._sharing_bits(name)), CLONE_FILES, 0)

    def _announced(self, others: Rows, calls: Rows, entry: Rows) -> Rows:
        """What events other than calls do to descriptors, as if they were calls."""
        op, child = others["op"], others["child"]
        is_dump, is_fork = (op == Op.PROCESS_FILE) | (op == Op.TABLE_FILE), (op == Op.FORK) & (child != others["pid"])
        flags = np.where(is_dump & _has(others[OpenFile.FLAGS], O_CLOEXEC), CLOSE_ON_EXEC, 0)
        if len(forks := np.flatnonzero(is_fork)):
            # The `clone` that a fork happens in is the entry before its thread's next call, or else its latest.
            slot, moment = others["thread"].take(forks) * 2, others["moment"].take(forks)
            following = np.searchsorted(calls["slot"] << 32 | calls["moment"], slot << 32 | moment)
            has_next = np.append(calls["slot"], -1).take(following) == slot
            name, bits = (
                np.where(has_next, np.append(entry[key], 0).take(following), self._open_calls.latest[key].take(slot))
                for key in ("open", Enter.FLAGS)
            )
            flags[forks] = self._sharing(name, bits)
        owner, is_address = others[OpenFile.OWNER], op == Op.TABLE_FILE
        owner = np.where(is_address, self._table_pids(owner * is_address), owner)
        kinds = {Action.OPEN: is_dump, Action.SPAWN: is_fork, Action.EXEC: op == Op.EXEC, Action.LEAVE: op == Op.GONE}
        return _table_calls(
            others,
            action=np.select(list(kinds.values()), list(kinds)),
            owner=np.where(is_dump, owner, others["pid"]),
            result=np.where(is_fork, child, _as_int(others[OpenFile.FD]) * is_dump),
            value=others["detail"],
            flags=flags,
        )

    def _map_changes(self, maps: Rows, others: Rows, files: Array) -> Rows:
        """Successful `mmap` and `munmap` calls join the other rows, as `Op.MAP` and `Op.UNMAP`."""
        # An address is a multiple of the page size, so its low half never looks like an error.
        result = _as_int(maps[Exit.RESULT])
        returns = where(maps | {"file": files}, (result >= 0) | (result < -_MAX_ERRNO))
        is_map, fd = returns[_at_entry("open")] != self._out.string("munmap"), returns["fd"]
        mapped = {
            "op": np.where(is_map, Op.MAP, Op.UNMAP),
            Memory.ADDRESS: np.where(is_map, returns[Exit.RESULT], returns[_at_entry(Enter.ADDRESS)]),
            Memory.LENGTH: -(-returns[_at_entry(Enter.LENGTH)] // _PAGE_BYTES) * _PAGE_BYTES,
            "detail": np.where(fd < 0, self._out.string(ANONYMOUS), returns["file"]),
        }
        rows = {
            name: np.concatenate([values, mapped.get(name, returns.get(name, np.zeros_like(fd)))])
            for name, values in others.items()
        }
        return take(rows, np.argsort(rows["moment"]))


def _at_entry(column: str) -> str:
    """The name under which an exit has a column of its call's entry."""
    return f"entry_{column}"


def _closed(entries: Rows) -> Rows:
    return _table_calls(entries, action=np.full(len(entries["pid"]), Action.CLOSE), fd=_as_int(entries[Enter.FD]))


def _table_calls(rows: Rows, **columns: Array) -> Rows:
    """A table for `changes`, in which the columns that are not given say nothing."""
    unknown = dict.fromkeys(("result", "fd", "value", "pair", "flags"), np.full(len(rows["pid"]), -1))
    return unknown | {"moment": rows["moment"], "end_moment": rows["moment"], "owner": rows["pid"]} | columns


def _has(flags: Array, bit: Array | int) -> Array:
    """Flags that were not recorded are -1."""
    found: Array = (bit == ALWAYS) | ((flags != -1) & (flags & bit != 0))
    return found


def _as_int(values: Array) -> Array:
    """A descriptor or an error is a C int, whatever the width and sign that it was recorded with."""
    return values.astype(np.int32).astype(np.int64)
