"""Save part of a trace as Chrome JSON, which opens here, in Perfetto and in Qt Creator. Spans that cross an edge of
the range are kept whole. A name that ends in .gz is compressed."""

import errno
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from ...core.errors import TraceError
from .. import options as shared
from .export import write

EXAMPLES = """
  tracedive cut trace.json --range 41s..+200ms -o stall.json
  tracedive cut lttng-session/ --range ..@firstPaint --where process:kiosk -o startup.json.gz
  ssh board cat huge.json.gz | tracedive cut - --no-index --range 10s..11s -o second.json"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    shared.add_scope(parser)
    shared.add_destination(parser, required=True)
    parser.add_argument(
        "--no-index",
        action="store_true",
        help="stream through a Chrome trace; this is done anyway when there is no room for an index",
    )


def run(options: Namespace) -> None:
    from ..opening import notice, open_trace

    if options.no_index:
        _stream(options)
        return
    try:
        trace = open_trace(options)
    except TraceError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        from ...export.streaming_cut.cut import can_stream

        if len(options.traces) > 1 or not can_stream(options.traces[0], options.format, options.range, options.where):
            raise
        notice("there is no room for an index; cutting without one")
        _stream(options)
    else:
        write(trace, options, "chrome")


def _stream(options: Namespace) -> None:
    from ...core.new_files import is_stream
    from ...export.formats import STANDARD_OUTPUT
    from ...export.streaming_cut.cut import range_index
    from ..opening import check_early, notice, with_symbols
    from ..progress import ProgressBar

    if options.format not in (None, "chrome") or options.save:
        raise TraceError("--no-index reads only Chrome JSON, and cannot --save")
    path, *others = options.traces
    if others or options.shifts:
        raise TraceError("--no-index reads only one file, and cannot --shift it")
    check_early(options)
    is_file = options.output != STANDARD_OUTPUT and not is_stream(options.output)
    with ExitStack() as stack:
        with ProgressBar() as bar:
            folder = Path(options.output).resolve().parent if is_file else None
            index, problems = stack.enter_context(
                range_index(path, options.range, folder, bar.show, exact=not options.no_index)
            )
        if problems:
            notice(f"{path} has problems: " + ", ".join(f"{n:,} {kind}" for kind, n in problems.items()))
        write(with_symbols(index, options), options, "chrome")
