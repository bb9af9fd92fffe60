"""Showing a trace to whoever watches while it is indexed: the snapshots that they are told of, and their files."""

from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from ...core.byte_ranges import total
from ...core.errors import TraceError
from ..input.receiver import Arrived
from ..layout import SEALED_PREFIX, Origin
from ..reading.store import Index, UnusableIndex
from .growth import Growth
from .updates import Report, Snapshot, Tell, Trouble

FIRST_PREVIEW_BYTES = 1 << 20
LEAST_EXCERPTED_BYTES = 6 << 20
_LEAST_LATER_BYTES = 16 << 20
"""A snapshot of fewer takes about as long as one of this many, and only holds up the next."""
_PREVIEW_GROWTH = 8
_PREVIEW_MARGIN = 6
"""A preview is worth its time if the trace is this many times as large."""
_MAX_PREVIEW_BYTES = 64 << 20


def first_part(origin: Origin, share: int | None = None) -> Origin:
    """As if the trace were cut short after this much of each file."""
    files = [
        replace(file, size=min(file.size, share or file.size), modified_ns=None, whole_size=file.size)
        for file in origin.files
    ]
    return replace(origin, files=files, partial=True, parts=[first_part(part, share) for part in origin.parts])


class Showing:
    def __init__(self, folder: Path, tell: Tell, new_growth: Callable[[], closing[Growth]]) -> None:
        self._folder, self._tell, self._new_growth = folder, tell, new_growth
        self._preview_bytes = FIRST_PREVIEW_BYTES
        self._numbers = count()
        self._snapshots: list[Path] = []
        self._arrived = Arrived(Origin("", False, []))
        self._failure = self._told_trouble = ""

    def note(self, arrived: Arrived) -> None:
        self._arrived = arrived
        self.tell_trouble(arrived.trouble or self._failure)

    def tell_trouble(self, trouble: str) -> None:
        if trouble != self._told_trouble:
            self._told_trouble = trouble
            self._tell(Trouble(f"waiting: {trouble}" if trouble else ""))

    def show_parts(self, growth: Growth, origin: Origin, is_in_place: bool) -> None:
        """Of a trace that is all here: ever larger excerpts of a large plain file, or else ever longer previews."""
        is_large = is_in_place and origin.size >= LEAST_EXCERPTED_BYTES
        if not (is_large and (excerpts_by := growth.excerpts_by(origin))):
            while self.preview(origin):
                pass
            return
        from .excerpts import plan_excerpts

        part, plans = first_part(origin), plan_excerpts(origin.size)
        if excerpts_by == "place":
            plans[1:] = [plan for plan in plans[1:] if total(plan) >= _LEAST_LATER_BYTES]
        else:  # finding the times takes too long for a first screen
            self.preview(origin)
            plans = plans[-1:]
        for ranges in plans:
            self.show(growth, replace(part, files=[replace(part.files[0], excerpts=ranges)]))

    def preview(self, origin: Origin, is_urgent: bool = False) -> bool:
        """Show the start of each file, if that is due. An urgent one is, as soon as its bytes are here.

        It has tables of its own. Else the last index would keep its stack frames, which lack names that come later.
        """
        if self._preview_bytes > min(origin.size // (1 if is_urgent else _PREVIEW_MARGIN), _MAX_PREVIEW_BYTES):
            return False
        large = sum(file.size > FIRST_PREVIEW_BYTES for file in origin.all_files)
        share = max(self._preview_bytes // max(large, 1), FIRST_PREVIEW_BYTES)
        with self._new_growth() as growth:
            self.show(growth, first_part(origin, share), limit_bytes=self._preview_bytes)
        self._preview_bytes *= _PREVIEW_GROWTH
        return True

    def skip_previews_of(self, shown: Origin) -> None:
        """They would show less than is on the screen."""
        self._preview_bytes = max(self._preview_bytes, 2 * sum(file.whole_size for file in shown.all_files))

    def show(
        self,
        growth: Growth,
        origin: Origin,
        live: bool = False,
        report: Report = lambda _: None,
        limit_bytes: int | None = None,
    ) -> None:
        path = self._folder / f"snapshot-{next(self._numbers)}"
        try:
            growth.snapshot(origin, self._arrived.problems, path, report, live, limit_bytes)
        except (TraceError, FileNotFoundError) as error:  # some formats have nothing to show from their first part
            path.unlink(missing_ok=True)
            self._failure = str(error) if live else ""
            return
        self._failure = ""
        self.tell_trouble(self._arrived.trouble)
        self._tell(Snapshot(str(path), live))
        self._snapshots.append(path)
        if len(self._snapshots) > 2:
            self._snapshots.pop(0).unlink(missing_ok=True)
            self._delete_unused_sealed_files()

    def delete_all(self) -> None:
        while self._snapshots:
            self._snapshots.pop().unlink()
        self._delete_unused_sealed_files()

    def _delete_unused_sealed_files(self) -> None:
        unused = set(self._folder.glob(f"{SEALED_PREFIX}*"))
        for snapshot in self._snapshots:
            with suppress(UnusableIndex), Index(snapshot) as index:
                unused.discard(self._folder / index.header.sealed_file)
        for path in unused:
            path.unlink()
