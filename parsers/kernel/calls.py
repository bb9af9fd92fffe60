"""System calls, and the files behind their descriptors and behind page faults."""

from collections import Counter
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from ..address_maps import ANONYMOUS
from ..arrays import group_order, run_starts, take
from ..contract import Sink
from ..descriptors import Change, DescriptorTables, files_at
from ..model import Array, Edge
from .faults import Faults
from .lookup import Lookup, labels, thread_tracks
from .marks import KERNEL_TRACK
from .rows import Op, Rows, Timelines, where
from .threads import Census

LAST_CALLS = ("exit", "exit_group")
"""They never return, so they are instants."""
MAP_CALLS = ("mmap", "munmap")
"""How the names start of the only calls whose `len` and `addr` matter."""
_MAX_ERRNO = 4095
_PAGE_BYTES = 4096


class _Effect(IntEnum):
    NONE = 0
    OPEN = 1
    SOCKET = 2
    DUP = 3
    """Entered with the old descriptor in `b`."""
    PIPE = 4
    CLOSE = 5
    MAP = 6
    """Entered with a length in `b`."""
    UNMAP = 7
    """Entered with a length in `b` and an address in `c`."""
    LAST = 8


_EFFECTS = {
    _Effect.OPEN: ("open", "openat", "openat2", "creat"),
    _Effect.SOCKET: ("socket", "accept", "accept4"),
    _Effect.DUP: ("dup", "dup2", "dup3"),
    _Effect.PIPE: ("pipe", "pipe2"),
    _Effect.CLOSE: ("close",),
    _Effect.MAP: ("mmap", "mmap2", "mmap_pgoff"),
    _Effect.UNMAP: ("munmap",),
    _Effect.LAST: LAST_CALLS,
}
RESULT_CALLS = frozenset(
    name for effect, names in _EFFECTS.items() if effect not in (_Effect.CLOSE, _Effect.LAST) for name in names
)
"""The only calls whose result matters."""


class Calls:
    """Within a window, a row's *moment* is its place in it."""

    def __init__(self, out: Sink, census: Census, file_tables: dict[int, int], has_faults: bool) -> None:
        self._out = out
        self._pids = census.column(lambda thread: pid if isinstance(pid := census.pid(thread), int) else -thread - 1)
        self._living = Counter(self._pids.tolist())
        self._table_pids = Lookup(lambda addresses: [file_tables.get(address, 0) for address in addresses])
        self._descriptors = DescriptorTables()
        self._faults = Faults(out) if has_faults else None
        self._open_calls = Timelines(2 * len(self._pids), "open", "locator", "detail", "a", "b", "c")
        self._tracks = thread_tracks(out, KERNEL_TRACK)
        self._unknown_files = labels(out, "fd {}".format)
        effects = {out.string(name): effect for effect, names in _EFFECTS.items() for name in names}
        self._effects = Lookup(lambda names: [effects.get(name, _Effect.NONE) for name in names])

    def add(self, rows: Rows) -> None:
        op = rows["op"]
        is_numbered = (op == Op.ENTER_NUMBERED) | (op == Op.EXIT_NUMBERED)
        is_call = (op == Op.ENTER) | (op == Op.EXIT) | is_numbered
        slot = rows["thread"] * 2 + is_numbered
        order = np.flatnonzero(is_call)
        order = order.take(group_order(slot.take(order)))
        calls = self._some({name: values for name, values in rows.items() if name not in ("cpu", "category")}, order)
        others = self._without_survived_exits(self._some(rows, np.flatnonzero(~is_call & (op != Op.SWITCH))))
        calls["slot"] = slot.take(order)
        calls["enters"] = enters = (calls["op"] == Op.ENTER) | (calls["op"] == Op.ENTER_NUMBERED)
        calls["open"] = calls["name"] * (enters & (self._effects(calls["name"]) != _Effect.LAST))
        entry = self._open_calls.advance(calls["slot"], calls)

        effect = self._effects(entry["open"]) * ~enters
        some = np.flatnonzero(effect)
        returns = take(calls, some) | {f"entry_{name}": values.take(some) for name, values in entry.items()}
        returns["effect"] = effect.take(some)
        pids = calls["pid"].take(run_starts(calls["slot"]))
        history = self._descriptors.replay(*self._table_changes(calls, returns, others), asking=pids)

        def files(calls: Rows, fd: Array) -> Array:
            known = files_at(history, calls["pid"], calls["moment"], fd)
            unknown = np.flatnonzero(known == 0)
            known[unknown] = self._unknown_files(fd.take(unknown))
            return known

        some = np.flatnonzero(enters & (calls["detail"] == 0) & (_as_fd(calls["a"]) >= 0))
        asking = take({name: calls[name] for name in ("pid", "moment", "a")}, some)
        calls["detail"][some] = files(asking, _as_fd(asking["a"]))
        self._emit(calls, entry)
        if self._faults:
            self._faults.add(self._map_changes(returns, others, files))

    def finish(self, end_ns: int) -> None:
        if self._faults:
            self._faults.finish()

    def _some(self, rows: Rows, moments: Array) -> Rows:
        some = take(rows, moments)
        return some | {"moment": moments, "pid": self._pids.take(some["thread"])}

    def _without_survived_exits(self, others: Rows) -> Rows:
        """A process's files and maps are freed with the last of its threads."""
        kept = others["op"] != Op.GONE
        exits = np.flatnonzero(~kept)
        others["pid"][exits] = self._pids.take(others["a"][exits])
        for row, pid in zip(exits.tolist(), others["pid"][exits].tolist(), strict=True):
            self._living[pid] -= 1
            kept[row] = self._living[pid] <= 0
        return where(others, kept)

    def _emit(self, calls: Rows, entry: Rows) -> None:
        """Any exit, or the next entry, ends the call that was open. The index counts the exits that find none."""
        track, enters, entered = self._tracks(calls["thread"]), calls["enters"], entry["open"]
        edges = {"time": calls["time"], "locator": calls["locator"], "track": track, "detail": calls["detail"]}
        edges["scope"] = np.where(calls["slot"] & 1, ~track, track)
        edges["name"] = np.where(enters | (entered == 0), calls["name"], entered)
        edges["edge"] = np.where(enters, Edge.BEGIN, Edge.UNWINDING_END)
        # An end that was never recorded has no args, so it takes its begin's locator; it must still sort first.
        cut = np.flatnonzero(enters & (entered > 0))
        ends = take(edges | {"name": entered, "locator": entry["locator"]}, cut)
        ends["time"] -= ends["locator"] > calls["locator"].take(cut)
        ends["edge"][:] = Edge.UNWINDING_END
        edges = where(edges, ~enters | (calls["open"] > 0))
        if len(cut):
            edges = {name: np.concatenate([values, ends[name]]) for name, values in edges.items()}
        self._out.edges(**edges, category=self._out.string("syscall"))

    def _table_changes(self, calls: Rows, returns: Rows, others: Rows) -> Array:
        """The arguments of `DescriptorTables.replay`."""
        parts = [[np.zeros(0, np.int64)] * 5]

        def note(
            rows: Rows, wanted: Array, change: Change, fd: Array | int, value: Array | int, who: str = "pid"
        ) -> None:
            if len(some := np.flatnonzero(wanted)):
                columns = (rows["moment"], rows[who], change, fd, value)
                parts.append([c.take(some) if isinstance(c, np.ndarray) else np.full(len(some), c) for c in columns])

        effect, returned = returns["effect"] * (returns["a"] >= 0), returns["a"]
        socket, pipe = self._out.strings(["socket", "pipe"]).tolist()
        note(returns, effect == _Effect.OPEN, Change.OPEN, returned, returns["entry_detail"])
        note(returns, effect == _Effect.SOCKET, Change.OPEN, returned, socket)
        note(returns, effect == _Effect.DUP, Change.DUP, returned, _as_fd(returns["entry_b"]))
        for end in ("b", "c"):
            note(returns, (effect == _Effect.PIPE) & (returns[end] >= 0), Change.OPEN, returns[end], pipe)
        # Another thread may be given the descriptor before `close` has returned.
        closes = np.flatnonzero(calls["open"] == self._out.string("close"))
        closing = take({name: calls[name] for name in ("moment", "pid", "a")}, closes)
        note(closing, _as_fd(closing["a"]) >= 0, Change.CLOSE, _as_fd(closing["a"]), 0)

        op, fd, file = others["op"], others["a"], others["detail"]
        others["child"] = self._pids.take(others["a"] * (op == Op.FORK))
        others["owner"] = self._table_pids(others["b"] * (op == Op.TABLE_FILE))
        note(others, op == Op.PROCESS_FILE, Change.OPEN, fd, file, "b")
        note(others, op == Op.TABLE_FILE, Change.OPEN, fd, file, "owner")
        note(others, (op == Op.FORK) & (others["child"] != others["pid"]), Change.FORK, 0, others["pid"], "child")
        note(others, op == Op.GONE, Change.EXIT, 0, 0)
        changes = np.concatenate(parts, axis=1)
        return changes.take(np.argsort(changes[0], kind="stable"), axis=1)

    def _map_changes(self, returns: Rows, others: Rows, files: Callable[[Rows, Array], Array]) -> Rows:
        """Successful `mmap` and `munmap` calls join the other rows, as `Op.MAP` and `Op.UNMAP`."""
        is_map = returns["effect"] == _Effect.MAP
        failed = (returns["a"] < 0) & (returns["a"] >= -_MAX_ERRNO)
        returns = where(returns | {"is_map": is_map}, (is_map | (returns["effect"] == _Effect.UNMAP)) & ~failed)
        fd = _as_fd(returns["entry_a"])
        changes = {
            "op": np.where(returns["is_map"], Op.MAP, Op.UNMAP),
            "a": np.where(returns["is_map"], returns["a"], returns["entry_c"]),
            "b": -(-returns["entry_b"] // _PAGE_BYTES) * _PAGE_BYTES,
            "detail": np.where(fd < 0, self._out.string(ANONYMOUS), files(returns, fd)),
        }
        rows = {
            name: np.concatenate([values, changes.get(name, returns.get(name, np.zeros_like(fd)))])
            for name, values in others.items()
        }
        return take(rows, np.argsort(rows["moment"]))


def _as_fd(values: Array) -> Array:
    """A descriptor is a C int, whatever the width and sign that it was recorded with."""
    return values.astype(np.int32).astype(np.int64)
