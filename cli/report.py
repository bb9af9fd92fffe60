"""What the explorer prints when there is no terminal to run on."""

from argparse import Namespace

from ..analysis.overview import describe, info
from ..analysis.tables.statistics import statistics
from ..core.model import Kind
from ..index.requests import Request
from .opening import open_request, scope_of, with_symbols
from .output import open_output

_ROWS = 20


def print_report(request: Request, options: Namespace) -> None:
    index = with_symbols(open_request(request, quiet=True), options)
    with open_output(Namespace(output=None), index) as out:
        scope, counts = scope_of(index, options), index.header.counts
        out.lines([*describe(info(index, scope), 100, _ROWS), ""])
        if counts[Kind.SAMPLE] and not counts[Kind.SPAN]:
            from ..analysis.profiles.profile import Profile
            from ..analysis.profiles.top import Top
            from .commands.top import print_overview

            print_overview(out, Top(Profile(index, options.symbols, options.sysroot), scope), rows=_ROWS)
        else:
            kind = "spans" if counts[Kind.SPAN] else "instants" if counts[Kind.INSTANT] else "counters"
            table = statistics(index, scope, kind, top=_ROWS)
            out.table(table.rows(), ["name", *table.columns])
