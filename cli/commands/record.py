"""Run perf, strace, ftrace, Sysprof or LTTng with good defaults, here or on a board, then open the result.

It records a command, a running process or, given neither, the whole system. Ctrl-C stops the recording.
Several recorders leave one folder, which opens as one trace."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ...core.errors import TraceError
from ...core.units import parse_duration
from .. import options as shared
from . import explore

EXAMPLES = """
  tracedive record --with perf -- ./app --its-option
  tracedive record --with perf --on root@board --delay 5s --duration 10s --interval 100us -- cog URL
  tracedive record --with strace --pid 1234 --flags='-e trace=file'
  tracedive record --with ftrace --flags='-e syscalls' --with perf --collect app.json -- ./app
  tracedive record --with lttng --dry-run -- ./app"""

RECORDERS = ("perf", "strace", "ftrace", "sysprof", "lttng")
_INTERVALS_NS = range(10_000, 10**9 + 1)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("command", nargs="*", metavar="-- COMMAND", help="the command to start and record")
    add("--with", dest="chosen", action="append", required=True, choices=RECORDERS, help="a recorder; may be repeated")
    add("--pid", type=shared.positive, metavar="N", help="record a process that is running")
    add("--all", action="store_true", help="record the whole system for as long as the command or process lasts")
    add("--delay", metavar="T", help="start the command, but wait this long before recording")
    add("--duration", metavar="T", help="stop after this long")
    add("--interval", metavar="T", help="time between perf's samples, such as 100us (default: 1ms)")
    add(
        "--flags",
        dest="chosen",
        action="append",
        type=_words,
        metavar="FLAGS",
        help="more flags for the recorder named before, as in --flags='-e cycles'; for ftrace, -e syscalls",
    )
    add("--collect", action="append", default=[], metavar="FILE", help="a trace that the program writes; may hold *")
    add("--on", metavar="[USER@]HOST", help="record there over ssh, and bring back the result and its symbols")
    add("--remote-dir", default="/tmp", metavar="DIR", help="where the board keeps it meanwhile (default: /tmp)")
    add("-o", "--output", metavar="FILE", help="a new file or folder (default: named after the time)")
    add("--dry-run", action="store_true", help="print the commands and run nothing")
    add("--no-open", action="store_true", help="only record")
    add("--symbols", action="append", default=[], metavar="FILE[@OFFSET]", help="symbols to open the result with")
    add("--sysroot", metavar="DIR", help="where the board's files are, so that they need not be fetched")
    explore.add_display(parser)


def run(options: Namespace) -> None:
    from ...capture.recorders.plan import Plan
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
    whole_system = options.all or not (options.pid or options.command)
    host = options.on or ""
    job = Job(options.command, options.pid, whole_system, delay or 0, duration, interval, options.collect, host)
    plan = Plan.of(job, _flags_by_recorder(options.chosen), (options.output or "").endswith("/"))
    if options.dry_run:
        print_commands(plan, options.output, options.remote_dir)
        return
    path = record(plan, options.output, options.remote_dir, options.sysroot)
    if not options.no_open:
        explore.open_path(str(path), options)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from error


def _flags_by_recorder(chosen: list[str | list[str]]) -> dict[str, list[list[str]]]:
    """From the names of `--with` and the words of `--flags`, in the order in which they were given."""
    flags: dict[str, list[list[str]]] = {each: [] for each in chosen if isinstance(each, str)}
    if len(flags) > 1 and not isinstance(chosen[0], str):
        raise TraceError("with several recorders, put --flags after the --with that they are for")
    name = next(iter(flags))
    for each in chosen:
        if isinstance(each, str):
            name = each
        else:
            flags[name].append(each)
    return flags
