"""The entry point: choose a command, run it, and turn what goes wrong into one line and an exit code."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ..core.errors import TraceError
from ..core.stopping import insist_on_stopping
from ..core.text import printable
from .options import settle_top

# Each is a module in commands/ with EXAMPLES, add_arguments(parser) and run(options); only the one in use is imported.
COMMANDS = {
    "demo": "explore a small real trace that comes with tracedive",
    "index": "build a trace's index and exit",
    "summary": "what is slow, and why, with no name given",
    "info": "format, duration, threads, counts and problems",
    "stats": "the statistics table",
    "events": "events one by one, with their args",
    "top": "where the samples are",
    "tree": "the call tree, from samples or nested spans",
    "explain": "why a span, a period or a range took so long, and whom it waited for",
    "periods": "the time from each event of a name to the next",
    "report": "findings, notes and timelines as Markdown, for a bug tracker",
    "diff": "what changed between two traces",
    "check": "fail when a statistic breaks a rule",
    "cut": "save part of a trace as Chrome JSON",
    "export": "convert to Chrome JSON, callgrind, folded stacks or SQLite",
    "record": "run perf, strace, ftrace, Sysprof or LTTng, then open the result",
    "cache": "list or clear the indexes",
    "completion": "print a shell's completion script",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TraceError(f"{message} (see {self.prog} --help)")


def make_parser(command: str | None) -> argparse.ArgumentParser:
    """The parser of one command, or with None that of the explorer."""
    module = import_module(f".commands.{command or 'explore'}", __package__)
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        prog=f"tracedive {command}" if command else "tracedive",
        description=module.__doc__
        if command
        else f"{module.__doc__}\n\ncommands (each has its own --help):\n{listing}",
        epilog=f"examples:{module.EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser


def _parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> argparse.Namespace:
    """Options may stand between the traces, or before a NAME."""
    options, rest = parser.parse_known_args(arguments)
    if rest and "traces" in options and "--" not in arguments:
        return parser.parse_intermixed_args(arguments)
    return parser.parse_args(arguments) if rest else options


def main(arguments: Sequence[str]) -> int:
    command = arguments[0] if arguments and arguments[0] in COMMANDS else None
    status: int | None = None
    try:
        options = _parse(make_parser(command), arguments[1:] if command else arguments or ["--help"])
        settle_top(options)
        status = options.run(options)
        sys.stdout.flush()
    except TraceError as error:
        return _fail(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except MemoryError:
        return _fail("out of memory; narrow the scope, or try --jobs 1")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status or 0


def _fail(message: str) -> int:
    print(f"tracedive: {printable(message)}", file=sys.stderr)
    return 2


def run() -> NoReturn:
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.putenv("OPENBLAS_NUM_THREADS", "1")  # for our numpy alone: a recorded program is given `os.environ`
    for name in ("stdin", "stdout", "stderr"):
        if not getattr(sys, name):  # closed by the shell; the next file that is opened must not take its place
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115, PTH123
    gc.set_threshold(100_000)  # imports and queries make many objects, and few cycles
    insist_on_stopping()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        status = main(sys.argv[1:])
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # `main` has told of it, or the terminal has hung up; Python would try again as it ends
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    os._exit(status)  # tearing down the interpreter takes as long as a query
