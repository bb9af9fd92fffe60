"""What changed between two traces, biggest first. A range anchored to events applies to each trace on its own."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive diff before.json after.json
  tracedive diff before.json after.json --range ..@firstPaint --sort p99
  tracedive diff short.json long.json --per second
  tracedive diff old/perf.data new/perf.data      shares of each profile's samples
  tracedive diff old-session new-session --kind states"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser, "old", "new")
    parser.add_argument("--kind", choices=shared.KINDS, help="default: the first of these that both have")
    parser.add_argument("--by", default="name", metavar="KEY", help="as for stats, or for functions as for top")
    parser.add_argument(
        "--per", choices=("run", "second", "instance"), default="run", help="for runs of unequal length"
    )
    parser.add_argument(
        "--sort", metavar="COLUMN", help="whose change comes first: self (default), total, count, p99..."
    )
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.display import change_columns
    from ...analysis.tables.kinds import kind_named
    from ..opening import notice, notice_left_out, open_one_of_two
    from ..output import open_output

    old, new = open_one_of_two(options, options.old), open_one_of_two(options, options.new)
    comparison = new.diff(old, options.kind and kind_named(options.kind), options.by, per=options.per)
    with open_output(options, old.index, new.index) as out:
        rows = comparison.rows(options.sort, options.top)
        if out.style != "table":
            out.rows(rows, rows.keys)
        elif rows:
            columns = {
                column.title: column.text
                for place, column in enumerate(change_columns(comparison.kind))
                if out.columns >= 110 or place < 5 or column.sort == options.sort
            }
            cells = (
                {title: text(row) for title, text in columns.items()} | {"name": row["name"] or "(none)"}
                for row in rows
            )
            out.table(cells, ["name", *columns], right=list(columns))
    notice_left_out(options, rows.left_out)
    if not rows:
        notice(f"neither trace has {comparison.kind.name} in scope")
