"""The time from each NAME to the next on the same thread, slowest first, with rate, jitter and percentiles."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive periods run.syscap DidRenderFrame --budget 16.7ms
  tracedive periods trace.json control_cycle --where thread:rt --json | jq .jitter_ns"""

_BAR_CELLS = 40


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument(
        "name", metavar="NAME", help="the exact name of a span or an instant, or a pattern such as step#N"
    )
    parser.add_argument("--budget", metavar="T", help="count the periods longer than this, such as 16.7ms")
    shared.add_scope(parser)
    shared.add_output(parser, json_top=30)


def run(options: Namespace) -> None:
    from ...analysis.display import period_phrases
    from ...core.units import format_duration, format_time, parse_duration
    from ..opening import open_query

    budget = None if options.budget is None else parse_duration(options.budget)
    with open_query(options) as (query, out):
        periods = query.periods(options.name, options.top)
        if out.style == "csv":
            out.csv(periods.rows(), ("period_ns", "start_ns", "pid", "tid", "thread"))
            return
        found = periods.as_dict(budget)
        if out.style == "json":
            out.json(found)
            return
        first, second = period_phrases(found)
        out.lines([f"{periods.name}: {', '.join(first)}", ", ".join(second), ""])
        most = max(bucket["count"] for bucket in found["histogram"])
        bars = [
            {"from_ns": each["from_ns"], "count": each["count"], "": "#" * -(-each["count"] * _BAR_CELLS // most)}
            for each in found["histogram"]
        ]
        out.table(bars, ("from_ns", "count", ""))
        out.lines([""])
        rows = (
            row
            | {
                "start": format_time(row["start_ns"] - query.index.header.start_ns),
                "over": format_duration(over) if over > 0 else "",
            }
            for row in found["periods"]
            for over in [row["period_ns"] - (budget or 0)]
        )
        out.table(
            rows, ("period_ns", *([] if budget is None else ["over"]), "start", "thread"), right=("over", "start")
        )
