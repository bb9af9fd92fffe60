"""Which bytes of a remote file come next in the explorer: excerpts of all of it, and what is under the cursor."""

from collections.abc import Callable

from msgspec.structs import replace

from ...core.byte_ranges import Range, joined, missing
from ...core.errors import TraceError
from ...parsers.source import HEAD_BYTES
from ..input.receiver import Arrived
from ..layout import Origin
from .excerpts import plan_excerpts
from .growth import Growth
from .showing import LEAST_EXCERPTED_BYTES

_MARGIN_BYTES = 1 << 14
"""An excerpt's last record runs on past its end."""
_AROUND_CURSOR = (1 << 18, 1 << 20, 1 << 22)


class FetchOrder:
    def __init__(self, cursor: Callable[[], int | None]) -> None:
        """`cursor` gives the offset that the user is looking at."""
        self._cursor, self._size, self._generation = cursor, 0, 0
        self._first: list[Range] = []
        self._later: list[Range] = []

    def plan(self, arrived: Arrived, growth: Growth) -> bool:
        """Once the file's head has come, and again if it has changed. False if excerpts of it cannot be shown."""
        size = arrived.expected
        if arrived.ahead is None or (size is not None and size < LEAST_EXCERPTED_BYTES):
            return False
        if not size or arrived.origin.size < HEAD_BYTES or (size, arrived.generation) == (self._size, self._generation):
            return True
        try:
            if growth.excerpts_by(arrived.origin) != "place":
                return False
        except TraceError:  # more of it may be needed to tell its format
            return False
        self._size, self._generation = size, arrived.generation
        # Each plan fills in from its ends, so that the first bytes to come already span the trace.
        self._first, *later = (
            [(start, stop + _MARGIN_BYTES) for start, stop in (plan[-1], *plan[::8], *plan[::2], *plan)]
            for plan in plan_excerpts(size)
        )
        self._later = [each for plan in later for each in plan]
        return True

    def wanted(self) -> list[Range]:
        """Nothing until there is a plan."""
        return [*self._first, *self._around_cursor(), *self._later] if self._size else []

    def _around_cursor(self) -> list[Range]:
        if (offset := self._cursor()) is None:
            return []
        start = offset & -_AROUND_CURSOR[0]
        stop = start + _AROUND_CURSOR[0]
        return [(max(start - reach, 0), min(stop + reach, self._size)) for reach in _AROUND_CURSOR]

    def has_reached_cursor(self, origin: Origin) -> bool:
        held = joined((start, stop + _MARGIN_BYTES) for file in origin.files for start, stop in file.excerpts)
        return not any(gap for wanted in self._around_cursor()[:1] for gap in missing(wanted, held))

    def at_hand(self, arrived: Arrived) -> Origin | None:
        """All that has come, as excerpts; once that reaches the file's end."""
        if not (arrived.origin.files and arrived.ahead and arrived.ahead[-1][1] == self._size):
            return None
        [file] = arrived.origin.files
        held = joined([(0, file.size), *arrived.ahead])
        excerpts = joined((start, stop - _MARGIN_BYTES * (stop < self._size)) for start, stop in held)
        return replace(arrived.origin, files=[replace(file, whole_size=self._size, excerpts=excerpts)], partial=True)
