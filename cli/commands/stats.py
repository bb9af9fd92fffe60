"""The statistics table. Total is the plain sum of durations; self leaves out direct children; percentiles are exact."""

from argparse import ArgumentParser, Namespace
from itertools import chain

from .. import options as shared

EXAMPLES = """
  tracedive stats trace.json --sort self
  tracedive stats trace.json --range 1.5s..2s --where 'thread:main dur>1ms'
  tracedive stats trace.json --where name=GSource.dispatch --by detail
  tracedive stats trace.json --kind counters --csv -o counters.csv"""

_NARROW_KEYS = ("count", "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("--kind", choices=("spans", "instants", "counters", "states"), default="spans")
    parser.add_argument(
        "--by", default="name", metavar="KEY", help="name (default), detail, category, thread or args.KEY"
    )
    parser.add_argument(
        "--sort", metavar="COLUMN", help="name, or a column such as self, count or p99 (default: total)"
    )
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.tables.grouping import Grouping
    from ...analysis.tables.statistics import DEFAULT_SORTS, kinds_in, statistics_parts
    from ...analysis.tables.table import by_column, sorted_parts
    from ..opening import notice_left_out, notice_nothing, open_index, scope_of
    from ..output import open_output

    index = open_index(options)
    with open_output(options, index) as out:
        scope, sort = scope_of(index, options), options.sort or DEFAULT_SORTS[options.kind]
        unsorted = statistics_parts(index, scope, options.kind, Grouping(index, options.by))
        parts = sorted_parts(unsorted, by_column(sort), options.top, index.path.parent)
        first = next(parts)
        keys = shown = ["name", *first.columns]
        if options.kind == "spans" and out.columns < 100:
            shown = [key for key in keys if key in ("name", *_NARROW_KEYS, first.key_for(sort))]
        out.rows((row for part in chain([first], parts) for row in part.rows()), keys, shown)
    notice_left_out(options, first.left_out)
    if not first:
        others = [kind for kind in kinds_in(index) if kind != options.kind]
        advice = [f"try --kind {' or '.join(others)}"] if others else []
        advice += ["top shows its samples"] if index.header.sample_weight else []
        notice_nothing(index, scope, options.kind, "; ".join(advice))
