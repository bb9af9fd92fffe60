"""What an index of excerpts knows: which times have been read, and how busy threads seem to be from those.

A file is rarely in order of time as a whole. It has *sections* that are, such as one for each thread, or one for
spans and one for async spans. A track's times are those of the section that has it most often.
"""

from collections.abc import Iterable

import numpy as np

from ...core.arrays import groups, ranges
from ...core.byte_ranges import total
from ...core.model import Array
from ...index.reading.store import Index, kept_on_index
from .cells import Window

Work = tuple[Array, Array, Array, Array]
"""Threads, starts, ends, and the busy time that is spread evenly between those."""


class Coverage:
    def __init__(self, index: Index) -> None:
        excerpts = index.header.excerpts
        columns = [(each.start, each.stop, each.start_ns, each.end_ns) for each in excerpts]
        self._first, self._stop, self.start_ns, self.end_ns = np.array(columns).T.copy()
        goes_on = np.diff(self.start_ns) > 0
        self.section = np.append(0, np.cumsum(~goes_on))
        """For each excerpt. Within a section their times do not overlap."""
        self.end_ns[:-1][goes_on] = np.minimum(self.end_ns[:-1], self.start_ns[1:])[goes_on]
        self.holds = np.zeros((len(index.catalog.tracks), len(excerpts)), bool)
        """For each track, the excerpts that have events of it."""
        for place, each in enumerate(excerpts):
            self.holds[each.tracks, place] = True
        firsts = np.flatnonzero(np.append(True, ~goes_on))
        self.section_of: Array = np.add.reduceat(self.holds, firsts, axis=1, dtype=np.int16).argmax(axis=1)
        """For each track."""
        file = index.header.origin.files[0]
        self.share = total(file.excerpts) / file.whole_size
        """Of the file's bytes."""
        starts = np.array([*(start for start, _ in file.excerpts), file.whole_size])
        self.weights = (starts[starts.searchsorted(self._first, "right")] - self._first) / (self._stop - self._first)
        """For each excerpt, how many times its own bytes it stands for."""

    @property
    def percent(self) -> str:
        return f"{self.share:.0%}" if self.share >= 0.01 else f"{max(self.share, 0.001):.1%}"

    def in_cells(self, window: Window) -> Array:
        """For each excerpt, how much of each cell it tells of, in ns."""
        edges = window.start_ns + np.arange(window.cells + 1) * window.step_ns
        return np.diff(np.clip(edges, self.start_ns[:, None], self.end_ns[:, None]), axis=1)

    def read_shares(self, tracks: Array, window: Window) -> Array:
        """For each of these tracks, the share of each cell that has been read."""
        found: Array = (self.section_of[tracks][:, None] == self.section) @ self.in_cells(window) / window.step_ns
        return found

    def is_whole(self, window: Window) -> Array:
        """For each cell, whether it has been read in the section that has most excerpts."""
        own = self.section == np.bincount(self.section).argmax()
        found: Array = self.in_cells(window)[own].sum(axis=0) >= window.step_ns
        return found

    def offset_of(self, track: int, time_ns: int) -> int:
        """Roughly where in the file a track's events of that time are."""
        own = self.section == self.section_of[track]
        times, offsets = (
            np.stack(pair, 1)[own].ravel() for pair in ((self.start_ns, self.end_ns), (self._first, self._stop))
        )
        return int(np.interp(time_ns - times[0], times - times[0], offsets))


class Estimate:
    """Each thread is taken to be as busy in the unread part of a cell as in the rest."""

    def __init__(self, coverage: Coverage, tracks: Array, work: Iterable[Work], needs_events: Array) -> None:
        """`tracks` has each thread's. One that `needs_events` may be in an unseen wait wherever it has none."""
        self._coverage, self._tracks = coverage, tracks
        self._work = np.zeros((len(tracks), len(coverage.section)), np.float32)
        for threads, *columns in work:
            for section, own in groups(coverage.section_of[tracks[threads]]):
                self._add(np.flatnonzero(coverage.section == section), threads[own], *(each[own] for each in columns))
        self._work = self._work.clip(0) * (coverage.holds[tracks] | ~needs_events[:, None])
        self.total = np.rint(self._work @ coverage.weights).astype(np.int64)

    def _add(self, places: Array, threads: Array, start: Array, end: Array, work: Array) -> None:
        """To each of a section's excerpts, the part of the work that lies in its time."""
        starts, ends = self._coverage.start_ns[places], self._coverage.end_ns[places]
        first = ends.searchsorted(start, "right")
        counts = (starts.searchsorted(end) - first).clip(0)
        which, place = np.arange(len(start)).repeat(counts), ranges(first, counts)
        inside = np.minimum(end[which], ends[place]) - np.maximum(start[which], starts[place])
        amounts = work[which] * (inside / np.maximum(end - start, 1)[which])
        np.add.at(
            self._work.reshape(-1), threads[which] * self._work.shape[1] + places[place], amounts.astype(np.float32)
        )

    def load(self, lines: Array, window: Window, measured: Array) -> Array:
        """As `Busy.load`. What was `measured` holds for the cells that have been read whole."""
        coverage, threads = self._coverage, np.flatnonzero(lines >= 0)
        in_cells = coverage.in_cells(window)
        of_excerpts = in_cells / (coverage.end_ns - coverage.start_ns)[:, None]
        load, is_read = np.zeros(measured.shape), np.ones(measured.shape, bool)
        for section, own in groups(coverage.section_of[self._tracks[threads]]):
            read = in_cells[coverage.section == section].sum(axis=0) / window.step_ns
            work = np.zeros((len(measured), self._work.shape[1]), np.float32)
            np.add.at(work, lines[threads[own]], self._work[threads[own]])
            load += work @ of_excerpts / np.where(read, read, 1)
            is_read[lines[threads[own]]] &= read >= 1
        return np.where(is_read, measured, load)


@kept_on_index(1)
def coverage_of(index: Index) -> Coverage | None:
    return Coverage(index) if index.header.excerpts else None
