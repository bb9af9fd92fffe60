"""Explore a trace in the terminal. Without a terminal, print its summary and its largest statistics."""

import gc
import os
import sys
from argparse import Action, ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from ...core.text import printable, wants_ascii
from .. import options as shared

if TYPE_CHECKING:
    from ...index.requests import Request
    from ...tui.views.context import Settings

EXAMPLES = """
  tracedive demo                          try it: ? lists the keys, q quits
  tracedive big.json.gz
  tracedive root@board:/tmp/run.syscap    over ssh; the board needs only a shell
  ssh board ./app --trace | tracedive -
  tracedive --follow strace.log
  tracedive new.json --base old.json"""


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"tracedive {version('tracedive')}")
        parser.exit()


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("traces", nargs="+", metavar="TRACE", help=f"{shared.TRACE_HELP}; several open in tabs")
    parser.add_argument("--merge", action="store_true", help="open all as one trace, on one timeline")
    shared.add_shift(parser)
    parser.add_argument("--follow", action="store_true", help="keep reading as the file grows")
    parser.add_argument("--base", metavar="OLD", help="a trace to compare with")
    shared.add_reading(parser)
    shared.add_scope(parser)
    add_display(parser)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")


def add_display(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-c", dest="commands", action="append", default=[], metavar="COMMAND", help="run this : command first"
    )
    parser.add_argument("--ascii", action="store_true", help="send only 7-bit characters")
    parser.add_argument("--no-mouse", action="store_true", help="leave the mouse to the terminal")


def run(options: Namespace) -> None:
    from ...index.requests import group_requests, merge_requests

    requests = group_requests(options.traces, options.format, options.jobs, options.follow)
    if options.merge or options.shifts or len(requests) == 1:
        requests = [merge_requests(requests, options.shifts, options.save)]
    elif options.save:
        raise TraceError("--save takes one trace")
    if sys.stdout.isatty() and os.environ.get("TERM") != "dumb" and _has_keyboard():
        _explore(requests, options)
    elif options.follow:
        raise TraceError("--follow needs a terminal")
    else:
        from ..report import print_report

        for request in requests:
            print_report(request, options)


def open_path(path: str, options: Namespace) -> None:
    """Explore a file on behalf of another command. Those of its options that the explorer has too are used."""
    parser = ArgumentParser()
    add_arguments(parser)
    defaults = vars(parser.parse_args(["--", path]))
    run(Namespace(**defaults | {key: value for key, value in vars(options).items() if key in defaults}))


def _has_keyboard() -> bool:
    if not os.isatty(0):
        try:
            os.close(os.open("/dev/tty", os.O_RDONLY))
        except OSError:
            return False
    return True


def _settings(options: Namespace) -> "Settings":
    from ...tui.views.context import Settings

    scope = options.range or "", options.where or ""
    return Settings(*scope, tuple(options.symbols), options.sysroot, options.base, remembers=True)


def _explore(requests: list["Request"], options: Namespace) -> None:
    from ...analysis.scope.filter_syntax import parse_filter
    from ...index.building.background import BackgroundBuild

    parse_filter(options.where or "")
    builds: list[BackgroundBuild] = []
    try:
        builds.append(BackgroundBuild(*requests[0]))  # it works while Textual is imported
        os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
        from ...tui.app import TraceApp
        from ...tui.draw.styles import Theme
        from ...tui.state.loading import Loading
        from ...tui.views.context import prepared

        prepare = partial(prepared, settings=_settings(options))
        loadings = [Loading(requests[0], builds[0], prepare)]
        for request in requests[1:]:
            loadings[-1].opened.wait()  # one password prompt at a time
            loadings.append(Loading(request, prepare=prepare))
            builds.append(loadings[-1].build)
        loadings[-1].opened.wait()
        loadings[0].answered.wait(0.5)
        if error := next((loading.error for loading in loadings if loading.error and not loading.newest), None):
            raise TraceError(error)

        if not os.isatty(0):
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)
        errors = os.dup(2)
        os.dup2(1, 2)  # Textual draws on standard error
        sys.setswitchinterval(0.0005)  # keys are answered promptly beside a long query
        app = TraceApp(Theme.for_terminal(options.ascii or wants_ascii()), loadings, _settings(options))
        gc.freeze()  # going through all that was imported takes longer than a frame
        gc.set_threshold(30_000, 1, 1)  # a collection takes a good part of a frame, so have few
        for command in options.commands:
            app.explorer.command(command)
        try:
            error = app.run(mouse=not options.no_mouse)
        finally:
            with suppress(OSError):  # after a hang-up
                os.write(1, b"\x1b[m")
            os.dup2(errors, 2)
            app.session.close()
    finally:
        for build in builds:
            build.close()
    report = app.session.tasks.report  # of a write that ended too late for it to be read on the screen
    if error or (report and report.is_warning):
        raise TraceError(error or (report and report.text))
    if report:
        print(printable(report.text), file=sys.stderr)
    if app.return_code:
        sys.exit(app.return_code)
