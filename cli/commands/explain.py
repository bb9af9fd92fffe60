"""Why the slowest NAME in scope took longer than the median one, or where a thread's time went in a range."""

from argparse import ArgumentParser, Namespace

from ...core.errors import TraceError
from .. import options as shared

EXAMPLES = """
  tracedive explain trace.json Layout
  tracedive explain lttng-session qtcore:QLibraryPrivate_load --range ..2s
  tracedive explain trace.txt frame --period
  tracedive explain trace.txt --at 3.1s..+120ms --where thread:render
  tracedive explain strace.log dispatch --json | jq .cause"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("name", nargs="?", metavar="NAME", help="a span's exact name, or a pattern such as step#N")
    parser.add_argument("--period", action="store_true", help="the longest time from one NAME to the next")
    parser.add_argument("--at", metavar="A..B", help="in place of NAME, a range of the main thread or of --where's")
    shared.add_scope(parser)
    shared.add_output(parser, top=6, json_top=6)


def run(options: Namespace) -> None:
    from ...analysis.explain.text import explanation_lines
    from ..opening import open_query

    if options.at is None:  # argparse takes NAME for one more trace
        if options.name is None and len(options.traces) < 2:
            raise TraceError("give a NAME after the trace, or --at A..B; tracedive summary needs neither")
        options.name = options.name or options.traces.pop()
    with open_query(options) as (query, out):
        found = query.explain_asked(options.name, options.at, options.period)
        if out.style == "json":
            out.json(found.as_dict(options.top))
        elif out.style == "csv":
            rows = [
                {"section": section}
                | {key if key == "evidence_ns" else key.removesuffix("_ns"): v for key, v in row.items()}
                for section in found.sections
                for row in found.rows(section, options.top)
            ]
            out.csv(rows, list(rows[0]))
        else:
            out.lines(explanation_lines(found, out.columns if out.stream.isatty() else None, options.top))
