"""What changed between two traces, biggest first. A range anchored to events applies to each trace on its own."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from ...core.errors import TraceError
from ...core.units import format_duration
from .. import options as shared

if TYPE_CHECKING:
    from ...analysis.query import Query
    from ...analysis.tables.comparison import Comparison
    from ..output import Output

EXAMPLES = """
  tracedive diff before.json after.json
  tracedive diff before.json after.json --range ..@firstPaint --sort p99
  tracedive diff short.json long.json --per Frame or --per second
  tracedive diff old.json new.json --histogram Frame
  tracedive diff old/perf.data new/perf.data      shares of each profile's samples
  tracedive diff old-session new-session --kind states"""

_BAR_CELLS = 40
_UNEQUAL = 1.5


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser, "old", "new")
    parser.add_argument("--kind", choices=shared.KINDS, help="default: the first of these that both have")
    parser.add_argument("--by", default="name", metavar="KEY", help="as for stats, or for functions as for top")
    parser.add_argument(
        "--per", default="run", metavar="UNIT", help="for unequal runs: second, instance, or a name such as Frame"
    )
    parser.add_argument("--histogram", metavar="NAME", help="its durations in both, laid over each other")
    parser.add_argument("--period", action="store_true", help="with --histogram: the time from each to the next")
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

    if options.period and options.histogram is None:
        raise TraceError("--period goes with --histogram NAME")
    if options.histogram is not None and (options.kind or options.sort or (options.by, options.per) != ("name", "run")):
        raise TraceError("--histogram shows shares of each run, so it takes no --kind, --by, --per or --sort")
    old, new = open_one_of_two(options, options.old), open_one_of_two(options, options.new)
    if options.histogram is not None:
        from ...analysis.tables.histograms import compare_histograms

        with open_output(options, old.index, new.index) as out:
            _show_histograms(out, compare_histograms(old, new, options.histogram, options.period))
        return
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
            out.lines(_heading(comparison))
            out.table(cells, ["name", *columns], right=list(columns))
            _notice_unequal(comparison, old, new)
    notice_left_out(options, rows.left_out)
    if not rows:
        notice(f"neither trace has {comparison.kind.name} in scope")


def _heading(comparison: "Comparison") -> list[str]:
    if not comparison.lengths:
        return [] if comparison.per == "run" else ["Self and total time per instance of each name", ""]
    old, new = (format_duration(round(n * 1e9)) if comparison.per == "second" else f"{n:,}" for n in comparison.lengths)
    return [f"Sums and counts per {comparison.per}: the old run has {old}, the new {new}", ""]


def _notice_unequal(comparison: "Comparison", *sides: "Query") -> None:
    from ...analysis.tables.comparison import can_be_per
    from ...analysis.tables.run_length import duration_ns
    from ..opening import notice

    lengths = [duration_ns(side.index, side.scope) for side in sides]
    if comparison.per == "run" and can_be_per(comparison.kind, "second") and max(lengths) > _UNEQUAL * min(lengths) > 0:
        notice(f"the runs last {' and '.join(map(format_duration, lengths))}; see --per second, or --per NAME")


def _show_histograms(out: "Output", found: dict[str, Any]) -> None:
    buckets = found["histogram"]
    if out.style == "json":
        out.json(found)
        return
    if out.style == "csv":
        out.csv(buckets, list(buckets[0]))
        return
    out.lines([f"{found['of'].capitalize()} of {found['name']}"])
    out.table([{"": side} | found[side] for side in ("old", "new")], ["", *found["old"]])
    out.lines([""])
    most, legend = max(max(each["old_percent"], each["new_percent"]) for each in buckets), "# both  - old  + new"

    def cells(bucket: dict[str, Any]) -> dict[str, Any]:
        """One instance is enough for a cell."""
        shares = {side: bucket[f"{side}_percent"] for side in ("old", "new") if bucket[f"{side}_count"]}
        old, new = (max(round(shares[side] * _BAR_CELLS / most), 1) if side in shares else 0 for side in ("old", "new"))
        texts = {side: f"{share:.1f}%" if share >= 0.05 else "<0.1%" for side, share in shares.items()}
        return (
            bucket
            | {"old": "", "new": ""}
            | texts
            | {legend: "#" * min(old, new) + "-" * (old - new) + "+" * (new - old)}
        )

    out.table(map(cells, buckets), ("from_ns", "old", "new", legend), right=("old", "new"))
