"""Text for the clipboard. It is one line with no control characters, so that pasting it into a shell runs nothing."""

import os
import shlex
from pathlib import Path

import msgspec

from ...analysis.events.records import json_lines
from ...analysis.scope.time_range import range_text
from ...core.errors import TraceError
from ...core.text import printable_json, shell_word
from ...index.requests import STANDARD_INPUT, Request
from ..draw.line import Line
from ..draw.styles import PLAIN
from ..state.tab import Tab
from ..views.context import SIDES


def subject_json(tab: Tab) -> str:
    view = tab.current.settled()
    if (id := tab.context.event_of(view.subject())) is not None:
        json = b"".join(json_lines(view.index.events(id))).rstrip()
    elif record := view.record():
        json = msgspec.json.encode(record)
    else:
        raise TraceError("nothing is under the cursor")
    return printable_json(json.decode(errors="replace"))


def reopening_command(tab: Tab, request: Request) -> list[str]:
    """Its words, quoted for a shell."""
    context, spec, settings = tab.context, tab.context.spec, tab.context.trace.settings
    options = [
        ("format", request.format),
        *(("shift", f"{_absolute(file)}={shift_ns}ns") for file, shift_ns in request.shifts),
        ("sysroot", settings.sysroot),
        ("base", context.base and _absolute(context.base.loading.request.path)),
        *(("symbols", each) for each in settings.symbols),
        ("range", context.scope.has_range and (spec.range_text or range_text(context.trace.index, context.scope))),
        ("where", spec.where),
    ]
    commands = [
        *(f"{name} {_words(paths)}" for name, paths in (("threads", spec.only), ("hide", spec.hidden)) if paths),
        *(f"stacks {transform}" for transform in spec.transforms),
        *([f"compare {context.per}"] if context.per != "run" else []),
        *([f"diff {context.side}"] if context.side != SIDES[0] else []),
        *tab.current.settled().commands(),
    ]
    words = ["tracedive", *_arguments(request)]
    words += [f"--{name}={value}" for name, value in options if value]
    return list(map(shell_word, [*words, *(word for command in commands for word in ("-c", command))]))


def _arguments(request: Request) -> list[str]:
    if any(part.path in STANDARD_INPUT for part in request.parts or [request]):
        if not request.save:
            raise TraceError("a pipe cannot be opened again; keep it with :save FILE")
        return [_absolute(request.save)]
    if request.parts:
        return ["--merge", *(word for part in request.parts for word in _arguments(part))]
    return [f"{_absolute(request.path)}/{member}" for member in request.members] or [_absolute(request.path)]


def _absolute(path: str) -> str:
    """`host:path` stays as it is."""
    return str(Path(path).absolute()) if os.path.lexists(path) else path


def _words(paths: frozenset[str]) -> str:
    return shlex.join(sorted(paths))


def command_lines(words: list[str], width: int) -> list[Line]:
    """A shell command broken between its words, so that it can be selected and pasted."""
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1]) + len(word) + 2 > width:
            lines[-1:] = [lines[-1] + "\\", ""]
        lines[-1] += word + " "
    return [[(line[start : start + width], PLAIN)] for line in lines for start in range(0, len(line.rstrip()), width)]
