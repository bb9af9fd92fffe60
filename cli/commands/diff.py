"""What changed between two traces, biggest first. A range anchored to events applies to each trace on its own."""

from argparse import ArgumentParser, Namespace
from itertools import chain
from typing import TYPE_CHECKING

from .. import options as shared

if TYPE_CHECKING:
    from ...analysis.tables.comparison import Side

EXAMPLES = """
  tracedive diff before.json after.json
  tracedive diff before.json after.json --range ..@firstPaint --sort p99
  tracedive diff old/perf.data new/perf.data      shares of each profile's samples
  tracedive diff old-session new-session --kind states"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser, "old", "new")
    kinds = ("spans", "functions", "instants", "counters", "states")
    parser.add_argument("--kind", choices=kinds, help="default: the first of these that both have")
    parser.add_argument("--by", default="name", metavar="KEY", help="as for stats, or for functions as for top")
    parser.add_argument(
        "--sort", metavar="COLUMN", help="whose change comes first: self (default), total, count, p99..."
    )
    shared.add_scope(parser)
    shared.add_output(parser)


def open_side(options: Namespace, path: str) -> "Side":
    from ...analysis.profiles.profile import Profile
    from ...analysis.tables.comparison import Side
    from ...core.errors import TraceError
    from ..opening import open_index, scope_of

    index = open_index(options, path)
    try:
        return Side(Profile(index, options.symbols, options.sysroot), scope_of(index, options))
    except TraceError as error:
        raise TraceError(f"{path}: {error}") from error


def run(options: Namespace) -> None:
    from ...analysis.tables.comparison import biggest_first, change_cells, changes, common_kind
    from ...analysis.tables.table import sorted_parts
    from ..opening import notice, notice_left_out
    from ..output import open_output

    old, new = open_side(options, options.old), open_side(options, options.new)
    kind = options.kind or common_kind(old.index, new.index)
    with open_output(options, old.index, new.index) as out:
        order = biggest_first(kind, options.sort)
        parts = sorted_parts(changes(old, new, kind, options.by), order, options.top, new.index.path.parent)
        first = next(parts)
        rows = (row for part in chain([first], parts) for row in part.rows())
        if out.style != "table":
            out.rows(rows, ["name", *first.columns])
        elif first:
            titles = [
                title
                for place, title in enumerate(change_cells(next(first.rows()), kind))
                if out.columns >= 110 or place < 6 or options.sort in title.split()
            ]
            out.table((change_cells(row, kind) for row in rows), titles, right=titles[1:])
    notice_left_out(options, first.left_out)
    if not first:
        notice(f"neither trace has {kind} in scope")
