"""A gate for CI: exit 1 if a statistic breaks a rule. A name that matches nothing, or missing input, is exit 2."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from ...core.units import format_value
from .. import options as shared

EXAMPLES = """
  tracedive check trace.json --rule 'max(Frame) < 50ms' 'count(GC) <= 3'
  tracedive check new.json --base old.json --rule 'p99(Layout) <= base + 10%'
  tracedive check new.json --base old.json --rule 'total(Layout) per Frame <= base + 5%'
  tracedive check boot.strace --range ..@ready --rule 'duration() < 2s' 'lost() < 50ms'
  tracedive check run.syscap --rule 'period_p99(DidRenderFrame) < 20ms'
  tracedive check perf.data --rule 'self(memcpy) < 5%'"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("--base", metavar="OLD", help="the trace that `base` in a rule stands for")
    parser.add_argument("--rule", required=True, nargs="+", action="extend", help="STATISTIC(NAME) < LIMIT")
    parser.add_argument("--per", default="run", metavar="UNIT", help="of all sums: second, instance or a name")
    parser.add_argument("--allow-missing", action="store_true", help="check a trace that is cut short or has gaps")
    shared.add_scope(parser)
    shared.add_output(parser, top=None)


def run(options: Namespace) -> int:
    from ...analysis.tables.rules import check, parse_rule
    from ..opening import open_one_of_two
    from ..output import open_output

    rules = [parse_rule(rule, options.per) for rule in options.rule]
    trace = open_one_of_two(options, *options.traces)
    base = open_one_of_two(options, options.base) if options.base else None
    with suppress(BrokenPipeError), open_output(options, trace.index, *([base.index] if base else [])) as out:
        results = check(rules, trace, base, options.allow_missing)
        shown = results[: options.top]
        if out.style == "table":
            figures = ("value", "limit", "base") if base else ("value", "limit")
            out.table(map(_cells, shown), ["result", "rule", *figures], right=figures)
        else:
            out.rows(shown, list(results[0]))
    return int(not all(row["passed"] for row in results))


def _cells(row: dict[str, Any]) -> dict[str, str]:
    """With every digit, where the rounded value and limit would look the same."""
    texts = {key: format_value(f"_{row['unit']}", row[key]) for key in ("value", "limit", "base")}
    if texts["value"] == texts["limit"] and row["value"] != row["limit"]:
        texts |= {key: f"{row[key]:,} {row['unit']}".rstrip() for key in ("value", "limit")}
    if row["per"] != "run":
        texts["value"] += "/s" if row["per"] == "second" else f"/{row['per']}"
    return texts | {"result": "ok" if row["passed"] else "FAILED", "rule": row["rule"]}
