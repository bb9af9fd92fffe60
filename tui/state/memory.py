"""What the explorer remembers from one run to the next. Losing it costs little, so failures pass in silence."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from ...core.errors import TraceError
from ...core.new_files import new_file
from ...core.user_folders import user_folder
from ...index.reading.store import Index
from ..views.context import ScopeSpec, Subject
from ..views.timeline.viewport import TimelineState
from .jobs import Pending
from .tab import Tab

T = TypeVar("T")

_FOLDER = "explorer-1"
"""A release that changes what is kept takes another number, and so leaves the files of others alone."""
_HISTORY = "history.json"
_MOST_TRACES = _MOST_LINES = 200


class Bookmark(msgspec.Struct):
    """Where a trace was left."""

    spec: ScopeSpec
    timeline: TimelineState
    touched: bool
    commands: list[str]
    """They lead from the timeline to the view that was open."""
    subject: Subject | None
    """What was under that view's cursor."""

    @classmethod
    def of(cls, tab: Tab) -> "Bookmark":
        timeline, subject = tab.views.timeline, None
        state = replace(timeline.state, anchor_ns=None, last_range=timeline.selection or timeline.state.last_range)
        if tab.current is timeline:
            return cls(tab.context.spec, state, tab.context.touched, [], None)
        with suppress(Pending, TraceError):
            subject = tab.current.settled().subject()
        return cls(tab.context.spec, state, tab.context.touched, tab.current.commands(), subject)


def load_bookmark(index: Index) -> Bookmark | None:
    return _read(_name_of(index), Bookmark)


def save_bookmark(index: Index, bookmark: Bookmark | None) -> None:
    """With None, the trace opens afresh next time. Those that were left longest ago are forgotten."""
    _write(_name_of(index), bookmark)
    with suppress(OSError, TraceError):
        for path in sorted(_folder().glob("trace-*.json"), key=lambda path: -path.stat().st_mtime)[_MOST_TRACES:]:
            path.unlink()


class History:
    """What was entered at each prompt, the newest last."""

    def __init__(self, is_kept: bool) -> None:
        self._is_kept = is_kept
        self._entered: list[tuple[str, str]] = []

    def of(self, sign: str) -> list[str]:
        return [text for own, text in self._all() if own == sign]

    def add(self, sign: str, text: str) -> None:
        self._entered += [(sign, text)] if text else []

    def save(self) -> None:
        """What other instances have saved meanwhile stays."""
        if self._is_kept and self._entered:
            _write(_HISTORY, self._all()[-_MOST_LINES:])

    def _all(self) -> list[tuple[str, str]]:
        earlier = _read(_HISTORY, list[tuple[str, str]]) if self._is_kept else None
        return list(dict.fromkeys(reversed((earlier or []) + self._entered)))[::-1]


def _name_of(index: Index) -> str:
    """A new recording at the same path has other times or counts, and so another name."""
    header = index.header
    sources = [(each.origin.name, each.origin.size, each.alignment.shift_ns) for each in header.sources]
    shape = repr((sources, header.start_ns, header.end_ns, header.counts)).encode()
    return f"trace-{hashlib.blake2b(shape, digest_size=12).hexdigest()}.json"


def _folder() -> Path:
    if not (state := user_folder("state")):
        raise TraceError("this user has no home folder")
    return state / _FOLDER


def _read(name: str, type: type[T]) -> T | None:
    with suppress(OSError, TraceError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode((_folder() / name).read_bytes(), type=type)
    return None


def _write(name: str, value: object) -> None:
    with suppress(OSError, TraceError, UnicodeError):
        _folder().mkdir(0o700, parents=True, exist_ok=True)
        with new_file(_folder() / name, force=True) as file:
            file.write(msgspec.json.encode(value))
