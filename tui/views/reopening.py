"""The shell command that opens a trace again, at a scope and a view."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from ...analysis.scope.time_range import range_text
from ...core.errors import TraceError
from ...core.text import shell_word
from ...index.requests import STANDARD_INPUT, Request
from ..draw.line import Line
from ..draw.styles import PLAIN
from .context import SIDES, Context


def _absolute(path: str) -> str:
    """`host:path` stays as it is."""
    return str(Path(path).absolute()) if os.path.lexists(path) else path


def as_given(path: str) -> str:
    """Unless it could be taken for an option or a command."""
    return f"./{path}" if path.startswith("-") or path.isalpha() else path


def reopening_command(
    context: Context, view_commands: list[str], request: Request, locate: Callable[[str], str] = _absolute
) -> list[str]:
    """Its words, quoted for a shell. An option and its value are one."""
    spec, settings = context.spec, context.trace.settings
    options = [
        ("format", request.format),
        *(("shift", f"{locate(file)}={shift_ns}ns") for file, shift_ns in request.shifts),
        ("sysroot", settings.sysroot),
        ("base", context.base and locate(context.base.loading.request.path)),
        *(("symbols", each) for each in settings.symbols),
        ("range", context.scope.has_range and (spec.range_text or range_text(context.trace.index, context.scope))),
        ("where", spec.where),
    ]
    commands = [
        *(f"{name} {_words(paths)}" for name, paths in (("threads", spec.only), ("hide", spec.hidden)) if paths),
        *(f"stacks {transform}" for transform in spec.transforms),
        *([f"compare {context.per}"] if context.per != "run" else []),
        *([f"diff {context.side}"] if context.side != SIDES[0] else []),
        *view_commands,
    ]
    words = ["tracedive", *_arguments(request, locate)]
    words += [f"--{name}={value}" for name, value in options if value]
    return [*map(shell_word, words), *(f"-c {shell_word(command)}" for command in commands)]


def _arguments(request: Request, locate: Callable[[str], str]) -> list[str]:
    if any(part.path in STANDARD_INPUT for part in request.parts or [request]):
        if not request.save:
            raise TraceError("a pipe cannot be opened again; keep it with :save FILE")
        return [locate(request.save)]
    if request.parts:
        return ["--merge", *(word for part in request.parts for word in _arguments(part, locate))]
    return [f"{locate(request.path)}/{member}" for member in request.members] or [locate(request.path)]


def _words(paths: frozenset[str]) -> str:
    return shlex.join(sorted(paths))


def shell_lines(words: list[str], width: int) -> list[str]:
    """A shell command broken between its words, so that it can be selected and pasted."""
    lines = [""]
    for word in words:
        if lines[-1] and len(lines[-1]) + len(word) + 2 > width:
            lines[-1:] = [lines[-1] + "\\", ""]
        lines[-1] += word + " "
    return lines


def command_lines(words: list[str], width: int) -> list[Line]:
    lines = shell_lines(words, width)
    return [[(line[start : start + width], PLAIN)] for line in lines for start in range(0, len(line.rstrip()), width)]
