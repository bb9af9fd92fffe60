"""What a trace holds: format, duration, processes, threads, counts, and every problem met while reading it."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive info trace.json
  tracedive info trace.json --json | jq .problems
  tracedive info trace.json --csv          the threads"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.display import describe
    from ..opening import open_query

    with open_query(options, quiet=options.style != "csv") as (query, out):
        found, _ = query.info()
        if options.style == "json":
            shown = found["threads"][: options.top]
            out.json(
                found | {"threads": shown} | ({"left_out": len(found["threads"]) - len(shown)} if options.top else {})
            )
        elif options.style == "csv":
            out.csv(found["threads"][: options.top], ["pid", "tid", "name", "process"])
        else:
            out.lines(describe(found, out.columns, options.top))
