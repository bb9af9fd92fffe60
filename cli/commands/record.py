"""Run perf, strace, Sysprof or LTTng with good defaults, here or on a board, then open the result.

It records a command, a running process or, given neither, the whole system. Ctrl-C stops the recording."""

import shlex
from argparse import ArgumentParser, Namespace
from importlib import import_module

from ...core.errors import TraceError
from ...core.units import parse_duration
from .. import options as shared
from . import explore

EXAMPLES = """
  tracedive record --with perf -- ./app --its-option
  tracedive record --with perf --on root@board --delay 5s --duration 10s --interval 100us -- cog URL
  tracedive record --with strace --pid 1234 --flags='-e trace=file'
  tracedive record --with lttng --dry-run -- ./app"""

RECORDERS = ("perf", "strace", "sysprof", "lttng")
_INTERVALS_NS = range(10_000, 10**9 + 1)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("command", nargs="*", metavar="-- COMMAND", help="the command to start and record")
    add("--with", dest="recorder", required=True, choices=RECORDERS, help="the recorder")
    add("--pid", type=shared.positive, metavar="N", help="record a process that is running")
    add("--all", action="store_true", help="record the whole system for as long as the command or process lasts")
    add("--delay", metavar="T", help="start the command, but wait this long before recording")
    add("--duration", metavar="T", help="stop after this long")
    add("--interval", metavar="T", help="time between perf's samples, such as 100us (default: 1ms)")
    add(
        "--flags",
        action="append",
        default=[],
        metavar="FLAGS",
        help="more flags for the recorder, as in --flags='-e cycles'; for LTTng, one more enable-event each",
    )
    add("--on", metavar="[USER@]HOST", help="record there over ssh, and bring back the result and its symbols")
    add("--remote-dir", default="/tmp", metavar="DIR", help="where the board keeps it meanwhile (default: /tmp)")
    add("-o", "--output", metavar="FILE", help="a new file or, for LTTng, folder (default: named after the time)")
    add("--dry-run", action="store_true", help="print the commands and run nothing")
    add("--no-open", action="store_true", help="only record")
    add("--symbols", action="append", default=[], metavar="FILE[@OFFSET]", help="symbols to open the result with")
    add("--sysroot", metavar="DIR", help="where the board's files are, so that they need not be fetched")
    explore.add_display(parser)


def run(options: Namespace) -> None:
    from ...capture.recorders.recorder import Job
    from ..recording import print_commands, record

    if options.pid and options.command:
        raise TraceError("give either --pid or a command, not both")
    if not options.remote_dir.startswith("/"):
        raise TraceError("--remote-dir needs an absolute path")
    delay, duration, interval = (
        None if text is None else parse_duration(text) for text in (options.delay, options.duration, options.interval)
    )
    if duration == 0:
        raise TraceError("--duration must be more than 0")
    if interval is not None and interval not in _INTERVALS_NS:
        raise TraceError("--interval must be from 10us to 1s")
    try:
        flags = [shlex.split(text) for text in options.flags]
    except ValueError as error:
        raise TraceError(f"--flags: {error}") from error
    whole_system = options.all or not (options.pid or options.command)
    job = Job(options.command, options.pid, whole_system, delay or 0, duration, interval, flags, options.on or "")
    module = import_module(f"...capture.recorders.{options.recorder}", __package__)
    recorder = getattr(module, options.recorder.title())(job)
    if options.dry_run:
        print_commands(recorder, options.output, options.remote_dir)
        return
    path = record(recorder, options.output, options.remote_dir, options.sysroot)
    if not options.no_open:
        explore.open_path(str(path), options)
