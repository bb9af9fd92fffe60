"""Block devices and the page allocator."""

import numpy as np

from ...core.arrays import where
from ...core.model import Edge, Role, Track
from ...core.numbering import integers
from ..contract import Sink
from .lookup import labels, system_tracks, thread_tracks
from .marks import KERNEL_TRACK
from .rows import Block, Op, Pages, Rows
from .threads import ThreadTable

PAGES_COUNTER = "allocated pages"
MINOR_BITS = 20
_MAX_IN_FLIGHT = 1 << 16


class Devices:
    def __init__(self, out: Sink, disks: dict[int, str]) -> None:
        def disk(device: int) -> str:
            return disks.get(device) or f"{device >> MINOR_BITS},{device & ((1 << MINOR_BITS) - 1)}"

        self._out = out
        self._disk_names = labels(out, disk)
        self._disk_tracks = system_tracks(out, Role.DEVICE, lambda device: f"Disk {disk(device)}")
        self._kernel_tracks = thread_tracks(out, KERNEL_TRACK)
        self._in_flight: dict[tuple[int, int], tuple[int, int, int]] = {}
        self._pages = 0

    def resume(self, table: ThreadTable) -> None:
        pass

    def add(self, rows: Rows) -> None:
        self._count_pages(where(rows, rows["op"] == Op.PAGES))
        block = where(rows, rows["op"] == Op.BLOCK)
        self._out.instants(
            block["time"],
            track=self._kernel_tracks(block["shown"]),
            name=block["name"],
            category=block["category"],
            detail=self._disk_names(block[Block.DEVICE]),
            locator=block["locator"],
        )
        self._pair_requests(where(block, block[Block.EDGE] >= 0))

    def finish(self, end_ns: int) -> None:
        """A request that never completes was probably merged or requeued, and is left as its instant."""

    def _count_pages(self, rows: Rows) -> None:
        if len(rows[Pages.ALLOCATED]):
            pages = np.cumsum(rows[Pages.ALLOCATED]) + self._pages
            self._pages = int(pages[-1])
            track, name = self._out.track(Track(0, Role.COUNTER, PAGES_COUNTER)), self._out.string(PAGES_COUNTER)
            self._out.counters(rows["time"], pages, track=track, name=name, locator=rows["locator"])

    def _pair_requests(self, rows: Rows) -> None:
        done: list[int] = []
        in_flight, issuing = self._in_flight, int(Edge.BEGIN)
        columns = (rows[name].tolist() for name in ("time", "locator", "shown", Block.DEVICE, Block.SECTOR, Block.EDGE))
        for time, locator, thread, device, sector, edge in zip(*columns, strict=True):
            if edge == issuing:
                in_flight[device, sector] = time, locator, thread
            elif issue := in_flight.pop((device, sector), None):
                done += (*issue, time, device)
        if len(in_flight) > _MAX_IN_FLIGHT:
            self._in_flight = dict(list(in_flight.items())[-_MAX_IN_FLIGHT // 2 :])
        starts, locators, threads, ends, devices = integers(done).reshape(-1, 5).T
        name, category = self._out.strings(["block request", "block"]).tolist()
        self._out.activities(
            starts,
            ends - starts,
            track=self._disk_tracks(devices),
            name=name,
            category=category,
            detail=self._disk_names(devices),
            thread=threads,
            locator=locators,
        )
