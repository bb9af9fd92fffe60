"""What is slow, and why, with no name given: findings, most time lost first."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive summary trace.json
  tracedive summary app.json perf.data --range 2s..
  tracedive summary strace.log --json | jq '.findings[0].cause'"""
KEYS = ("kind", "title", "cause", "name", "pid", "tid", "thread", "start_ns", "duration_ns", "lost_ns", "count")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    shared.add_scope(parser)
    shared.add_output(parser, top=8)


def run(options: Namespace) -> None:
    from ..opening import open_query
    from ..report import print_summary

    with open_query(options) as (query, out):
        summary = query.summary()
        if out.style == "json":
            out.json(summary.as_dict(options.top))
        elif out.style == "csv":
            out.csv((finding.as_dict(query.index) for finding in summary.findings[: options.top]), KEYS)
        else:
            print_summary(out, summary, options.top)
