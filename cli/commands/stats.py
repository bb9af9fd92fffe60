"""The statistics table. Total is the plain sum of durations; self leaves out direct children; percentiles are exact."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive stats trace.json --sort self
  tracedive stats trace.json --range 1.5s..2s --where 'thread:main dur>1ms'
  tracedive stats trace.json --where name=GSource.dispatch --by detail
  tracedive stats trace.json --by name,args.op --sort busy
  tracedive stats pytorch.json --kind flows --where category=cpu_op --sort self
  tracedive stats trace.json --kind counters --csv -o counters.csv"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("--kind", choices=[kind for kind in shared.KINDS if kind != "functions"], default="spans")
    parser.add_argument(
        "--by",
        default="name",
        metavar="KEY",
        help="name (default), pattern (the name with its numbers folded), detail, category, thread, process or "
        "args.KEY; or several, with commas",
    )
    parser.add_argument(
        "--sort", metavar="COLUMN", help="name, or a column such as self, busy, count or p99 (default: total)"
    )
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.tables.kinds import FUNCTIONS, kind_named, kinds_in
    from ..opening import notice_left_out, notice_nothing, open_query

    kind = kind_named(options.kind)
    with open_query(options) as (query, out):
        rows = query.stats(kind, options.by).rows(options.sort, options.top)
        keys = {key.strip() for key in options.by.split(",")} - {"name"}
        shown = [key for key in rows.keys if key not in keys]
        if kind.narrow and out.columns < 100:
            wanted = ("name", *kind.narrow[:6], rows.first.key_for(options.sort or kind.sort))
            shown = [key for key in shown if key in wanted]
        out.rows(rows, rows.keys, shown)
    notice_left_out(options, rows.left_out)
    if not rows:
        others = [each.name for each in kinds_in(query.index) if each not in (kind, FUNCTIONS)]
        advice = [f"try --kind {' or '.join(others)}"] if others else []
        advice += ["top shows its samples"] if query.index.header.sample_weight else []
        notice_nothing(query, kind.name, "; ".join(advice))
