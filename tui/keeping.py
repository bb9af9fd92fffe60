"""What the user takes away from a view: marks, and text for the clipboard."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ..analysis.marks import load_marks, save_mark
from ..analysis.records import json_lines
from ..analysis.time_range import range_text
from ..index.requests import STANDARD_INPUT
from ..parsers.errors import TraceError

if TYPE_CHECKING:
    from .tab import Tab


class Keeping:
    def __init__(self, _tab: "Tab") -> None:
        self._tab = _tab

    def do_set_mark(self, count: int, letter: str) -> None:
        if self._tab.current != "Timeline" and (subject := self._tab.view.subject()) and subject.event is not None:
            self._tab.timeline.show(subject.event)
        save_mark(self._tab.index, letter, self._tab.timeline.mark())
        self._tab.say(f"mark {letter} set", beside=True)

    def do_go_to_mark(self, count: int, letter: str) -> None:
        if not (mark := load_marks(self._tab.index).get(letter)):
            raise TraceError(f"mark {letter} is not set")
        self._tab.to_timeline().go_to_mark(mark)

    def do_copy(self, count: int) -> None:
        if not (subject := self._tab.view.subject()):
            raise TraceError("nothing is under the cursor")
        if subject.event is None:
            self._tab.explorer.copy(subject.text or subject.name)
        else:
            self._tab.explorer.copy(b"".join(json_lines(self._tab.index.events(subject.event))).decode().rstrip())

    def do_copy_command(self, count: int) -> None:
        focus, request, settings = self._tab.focus, self._tab.request, self._tab.settings
        if request.path in STANDARD_INPUT and not request.save:
            raise TraceError("a pipe cannot be opened again; keep it with :save FILE")
        path = str(Path(request.path).absolute()) if os.path.lexists(request.path) else request.save or request.path
        words = ["tracedive", *([f"{path}/{member}" for member in request.members] or [path])]
        options = [("format", request.format), ("sysroot", settings.sysroot), ("base", settings.base)]
        words += [
            f"--{name}={value}" for name, value in (*options, *(("symbols", s) for s in settings.symbols)) if value
        ]
        words += [
            f"--range={focus.range_text or range_text(self._tab.index, self._tab.scope)}"
        ] * self._tab.scope.has_range
        words += [f"--where={focus.where}"] * bool(focus.where)
        commands = [
            f"{name} {shlex.join(sorted(paths))}"
            for name, paths in (("threads", focus.only), ("hide", focus.hidden))
            if paths
        ]
        commands += [f"stacks {transform}" for transform in focus.transforms]
        commands += [f"view {self._tab.current.lower()}"] * (self._tab.current != "Timeline") + self._tab.views[
            self._tab.current
        ].commands()
        self._tab.explorer.copy(shlex.join([*words, *(word for command in commands for word in ("-c", command))]))
