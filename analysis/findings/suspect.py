"""What the search for each kind of finding is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ..explain.explanation import Explanation
from ..explain.subjects import Subject
from ..profiles.profile import Profile
from ..scope.selection import Scope, possible_tracks
from ..timeline.landmarks import bulk
from ..timeline.waits import made_up_threads
from .kinds import FindingKind

MS = 1_000_000
IDLE_BEATS = 10
"""A loop that leaves out so many has paused."""
MOST_REPEATS = 100
"""Of one name, no more are suspected."""


class Run:
    """The part of a trace that is searched. Limits are shares of its duration, so that any length of trace works."""

    def __init__(self, profile: Profile, scope: Scope) -> None:
        self.profile, self.index, self.scope = profile, profile.index, scope
        most = None if scope.has_range else bulk(self.index)
        self.start, self.end = most[:2] if most else scope.limits(self.index)
        self.start, self.end = max(self.start, self.index.header.start_ns), min(self.end, self.index.header.end_ns)
        self.duration = max(self.end - self.start, 0)
        tracks = possible_tracks(self.index, scope)
        self.has_track: Array = np.isin(
            np.arange(len(self.index.track_threads)), list(tracks or ()), invert=tracks is None
        )
        self.has_track &= ~made_up_threads(self.index)[self.index.track_threads]
        self.has_thread: Array = np.isin(
            np.arange(len(self.index.catalog.threads)), self.index.track_threads[self.has_track]
        )

    def pages(self, rows: Array) -> Array:
        """A mask of the pages in range, on those of a mask of rows whose tracks are in scope."""
        index = self.index
        wanted = np.repeat(rows & self.has_track[index.rows.track], np.diff(index.rows.pages))
        found: Array = wanted & (index.pages["start"] < self.end) & (index.pages["reach"] >= self.start)
        return found


class Suspect(NamedTuple):
    kind: FindingKind
    subject: Subject
    lost_ns: int
    event: int | None
    """Where it is shown."""
    title: str = ""
    cause: str = ""
    """These two are given only if the explanation of the subject does not tell them."""
    is_indirect: bool = False
    """Seen only in calls, states or waits; the program's own spans would say it better."""
    spread: int = 0
    """0 if its like all take about the same time, as frames do; more for an event loop's tasks."""
    source: int = 0
    workers: tuple[int, ...] = ()
    """The threads that stood idle behind it."""


class Case(NamedTuple):
    """A suspect that has been looked into."""

    suspect: Suspect
    explanation: Explanation
    waiters: tuple[int, ...] = ()
    """The threads that lost time by waiting for it, the farthest first."""

    @property
    def threads(self) -> set[int]:
        return {hop.stretch.thread for hop in self.explanation.chain} | {self.suspect.subject.this.thread}


class Loop(NamedTuple):
    """A thread that keeps a steady beat."""

    thread: int
    start: int
    end: int
    period: int
