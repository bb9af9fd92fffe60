"""Which bytes of a remote file come next in the explorer: excerpts of all of it, and what is under the cursor."""

from collections.abc import Callable

from msgspec.structs import replace

from ...core.byte_ranges import Range, joined, missing
from ..input.receiver import Arrived
from ..layout import Origin
from .excerpts import plan_excerpts

_MARGIN_BYTES = 1 << 14
"""An excerpt's last record runs on past its end."""
_AROUND_CURSOR = (1 << 18, 1 << 20, 1 << 22)


class FetchOrder:
    def __init__(self, size: int, cursor: Callable[[], int | None]) -> None:
        """`cursor` gives the offset that the user is looking at."""
        self._size, self._cursor = size, cursor
        # Each plan fills in from its ends, so that the first bytes to come already span the trace.
        self._first, *later = (
            [(start, stop + _MARGIN_BYTES) for start, stop in (plan[-1], *plan[::8], *plan[::2], *plan)]
            for plan in plan_excerpts(size)
        )
        self._later = [each for plan in later for each in plan]

    def wanted(self) -> list[Range]:
        return [*self._first, *self._around_cursor(), *self._later]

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
        if not (arrived.origin.files and arrived.ahead and arrived.ahead[-1][1] >= self._size):
            return None
        [file] = arrived.origin.files
        held = joined([(0, file.size), *arrived.ahead])
        excerpts = joined((start, stop - _MARGIN_BYTES * (stop < self._size)) for start, stop in held)
        return replace(arrived.origin, files=[replace(file, whole_size=self._size, excerpts=excerpts)], partial=True)
