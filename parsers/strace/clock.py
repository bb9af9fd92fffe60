"""strace's three ways of writing a time, as nanoseconds on one clock."""

import numpy as np

from ...core.model import Array, ClockId
from .syntax import SECOND_NS, Heads

_DAY_NS = 24 * 3600 * SECOND_NS
_EARLIEST_DATE_NS = 10**9 * SECOND_NS


class Clock:
    """Converts the times of a log's lines, which it must be given in order."""

    def __init__(self, first_lines: Heads) -> None:
        times = first_lines.time[:100]
        # Size alone does not tell `-r` from `-ttt`: a board with no clock battery starts in 1970.
        irregular = times.max(initial=0) < _EARLIEST_DATE_NS and (np.diff(times) < 0).any()
        self.id, self._last = ClockId.WALL, 0
        if first_lines.time_of_day[:1].any():
            self.id, self._last = ClockId.TIME_OF_DAY, int(times[0])
        elif irregular or not times[:1].any():
            self.id = ClockId.OWN
        self._days = 0

    def is_steady(self, times: Array) -> bool:
        """Whether `convert` will move all of these by the same amount, if they are of one file."""
        return self.id == ClockId.WALL or (self.id == ClockId.TIME_OF_DAY and np.ptp(times) < _DAY_NS // 2)

    def convert(self, times: Array, starts_file: Array) -> Array:
        """`starts_file` marks the first line of each of the files of `-ff`, where time goes back."""
        if self.id == ClockId.OWN:
            times = self._last + np.cumsum(times)
            self._last = int(times[-1])
        elif self.id == ClockId.TIME_OF_DAY:
            steps = np.diff(times, prepend=self._last)
            turns = (steps < -_DAY_NS // 2).astype(np.int64) - (starts_file & (steps > _DAY_NS // 2))
            days = self._days + np.cumsum(turns)
            self._last, self._days = int(times[-1]), int(days[-1])
            times = times + days * _DAY_NS
        return times
