"""A one-line progress bar on standard error. It has no thread, since indexing forks."""

import os
import shutil
import sys
import time
from typing import Self

from ..core.units import format_bytes

_DELAY_S = 0.3
_INTERVAL_S = 0.1


class ProgressBar:
    """Appears only on a terminal, and only if the work lasts."""

    def __init__(self) -> None:
        self._wanted = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._due = time.monotonic() + _DELAY_S
        self._drawn = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def show(self, stage: str, done: int, total: int | None) -> None:
        """Progress through a number of bytes."""
        if total:
            self.show_fraction(stage, done / total, f" of {format_bytes(total)}")
        else:
            self._draw(f"{stage} {format_bytes(done)}")

    def show_fraction(self, stage: str, fraction: float, suffix: str = "") -> None:
        self._draw(f"{stage:<9} [{'#' * int(fraction * 30):<30}] {fraction:4.0%}{suffix}")

    def clear(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False

    def _draw(self, text: str) -> None:
        if self._wanted and time.monotonic() >= self._due:
            self._due, self._drawn = time.monotonic() + _INTERVAL_S, True
            print(f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
