"""Write Markdown for a bug tracker: what the trace is, its findings with their causes, your notes, a plain-text
timeline of each, and the commands that reopen them."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive report trace.json -o stall.md
  tracedive report app.json perf.data --range 41s..+2s | xclip"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    shared.add_scope(parser)
    shared.add_destination(parser)


def run(options: Namespace) -> None:
    from ...index.requests import group_requests, merge_requests
    from ...tui.report import Report
    from ...tui.views.context import Indexed, ScopeSpec, Settings
    from ..opening import notice, open_query

    request = merge_requests(group_requests(options.traces, options.format), options.shifts, options.save)
    with open_query(options) as (query, out):
        trace = Indexed(query.trace.original, Settings(symbols=tuple(options.symbols), sysroot=options.sysroot))
        spec = ScopeSpec(query.scope.start_ns, query.scope.end_ns, options.range or "", query.scope.where)
        report = Report(trace, spec, request)
        out.lines(report.markdown().splitlines())
    if options.output not in (None, "-"):
        notice(f"wrote {report.contents} to {options.output}")
