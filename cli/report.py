"""What the explorer prints when there is no terminal to run on."""

from argparse import Namespace

from ..analysis.display import describe
from ..analysis.findings.display import background_lines, finding_lines
from ..analysis.findings.summary import Summary
from ..analysis.tables.kinds import COUNTERS, FUNCTIONS, kinds_in
from ..index.requests import Request
from .commands.top import print_overview
from .opening import open_request, query_of, with_symbols
from .output import Output, open_output

_ROWS = 20


def print_report(request: Request, options: Namespace) -> None:
    trace = with_symbols(open_request(request, quiet=True), options)
    with open_output(Namespace(output=None), trace.index) as out:
        query = query_of(trace, options)
        print_summary(out, query.summary(), 8)
        out.lines(["", *describe(query.info()[0], 100, _ROWS), ""])
        if (kind := next(iter(kinds_in(trace.index)), COUNTERS)) is FUNCTIONS:
            print_overview(out, query.top(), rows=_ROWS)
        else:
            rows = query.stats(kind).rows(top=_ROWS)
            out.table(rows, rows.keys)


def print_summary(out: Output, summary: Summary, top: int | None) -> None:
    out.lines([*(line.text for line in finding_lines(summary, out.columns, top)), ""])
    out.lines(line.text for line in background_lines(summary, out.columns, top))
