"""The call tree, from samples or from nested spans. It shows the calls with the greatest totals."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .. import options as shared

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ...analysis.profiles.branches import Branch
    from ...analysis.profiles.call_tree import CallTree
    from ..output import Output

EXAMPLES = """
  tracedive tree perf.data --top 100
  tracedive tree perf.data --invert --range 1.5s..2s
  tracedive tree perf.data --callers memcpy
  tracedive tree profile.json --only js --fold-recursion
  tracedive tree trace.json --from spans --focus Layout --where thread:main"""

_MAX_INDENT = 24


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    direction = parser.add_mutually_exclusive_group()
    direction.add_argument("--invert", action="store_true", help="start from what ran, and list its callers")
    direction.add_argument("--callers", metavar="NAME", help="start from this function, and list its callers")
    shared.add_source(parser)
    parser.add_argument(
        "--by", metavar="KEY", help="for samples, function or module; for spans, name, detail, category or args.KEY"
    )
    shared.add_transforms(parser)
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.profiles.advice import advice
    from ...analysis.profiles.branches import heaviest
    from ...core.model import Kind
    from ..opening import notice, notice_nothing, open_query

    with open_query(options) as (query, out):
        top = query.branches(options.source, options.by, shared.transforms_of(options), options.invert, options.callers)
        tree = top.tree
        _print(out, heaviest(top, options.top), tree)
        sentences = list(advice(query.top())) if tree.source == "samples" else []
    if not len(top):
        what = "such calls" if options.transforms or options.callers else options.source or "stacks and no spans"
        notice_nothing(query, what)
    elif not options.source and tree.source == "samples" and query.index.header.counts[Kind.SPAN]:
        notice("this is the tree of samples; --from spans shows that of spans")
    for sentence in sentences:
        notice(sentence)


def _print(out: "Output", branches: "Iterable[Branch]", tree: "CallTree") -> None:
    from ...core.units import format_amount

    rows, source = (branch.row() for branch in branches), tree.source
    numbers = ["total", "self"] if source == "samples" else ["total_ns", "self_ns", "count"]
    modules = ["module"] if source == "samples" else []
    if out.style != "table":
        out.rows(rows, ["name", "depth", *modules, *numbers, "total_percent"])
        return
    if source == "samples":
        rows = (row | {key: format_amount(row[key], tree.count_unit) for key in numbers} for row in rows)
    shown = (row | {"name": _indent(row["depth"]) + row["name"], "%": f"{row['total_percent']:.1f}%"} for row in rows)
    keys = [numbers[0], "%", *numbers[1:]]
    out.table(shown, [*keys, *(modules if tree.functions.has_modules else []), "name"], right=keys)


def _indent(depth: int) -> str:
    """Deep stacks would push names off the screen, so past a point the indent starts again, after the depth."""
    return "  " * depth if depth < _MAX_INDENT else f"{depth:<6}" + "  " * (depth % _MAX_INDENT)
