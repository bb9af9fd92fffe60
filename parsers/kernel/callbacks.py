"""ROS 2 callbacks. Each runs under an address, to which its process has registered a symbol."""

from collections import defaultdict

import numpy as np

from ...core.arrays import run_edges
from ...core.model import Array
from ..contract import Sink
from .threads import ThreadTable


class Callbacks:
    def __init__(self, out: Sink, table: ThreadTable, registrations: list[tuple[int, ...]]) -> None:
        """As in `Recording.callbacks`."""
        self._out, self._table = out, table
        time, thread, address, symbol = np.array(sorted(registrations), np.int64).reshape(-1, 4).T
        self._by_address: defaultdict[int, list[tuple[int, ...]]] = defaultdict(list)
        columns = address, time, table.shown(thread, time), symbol
        for key, *registration in zip(*(column.tolist() for column in columns), strict=True):
            self._by_address[key].append(tuple(registration))

    def details(self, threads: Array, time: Array, addresses: Array) -> Array:
        """The symbol that was last registered before each, or else the address."""
        distinct, places = np.unique(addresses, return_inverse=True)
        keys = places * self._table.size + threads
        found, order = np.zeros(len(keys), np.int64), np.argsort(keys)
        for first, last in zip(*(edge.tolist() for edge in run_edges(keys.take(order))), strict=True):
            rows = order[first : last + 1]
            address = int(distinct[places[rows[0]]])
            times, symbols = self._registered(int(threads[rows[0]]), address).T
            unknown = self._out.string(hex(address % (1 << 64)))
            found[rows] = np.append(unknown, symbols).take(times.searchsorted(time.take(rows), "right"))
        return found

    def _registered(self, thread: int, address: int) -> Array:
        """Times and symbols. Where the trace does not tell the process, a symbol counts if the address has no other."""
        table, pid, every = self._table, self._table.pid(thread), self._by_address.get(address, [])
        own = [each for each in every if pid is not None and table.pid(each[1]) == pid]
        if not own and len({symbol for _, _, symbol in every}) == 1:
            own = [each for each in every if not (table.is_placed[each[1]] and table.is_placed[thread])]
        return np.array([(time, symbol) for time, _, symbol in own], np.int64).reshape(-1, 2)
