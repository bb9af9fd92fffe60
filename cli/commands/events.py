"""Events one by one. As JSON, one object a line, with times on the trace's own clock."""

from argparse import ArgumentParser, Namespace
from functools import partial

from .. import options as shared

EXAMPLES = """
  tracedive events trace.json --name Layout --sort duration --top 5
  tracedive events trace.json --range 2s..+10ms --where thread:main
  tracedive events trace.json --where 'args.url~example' --json | jq .args"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("--name", dest="exact_name", metavar="EXACT", help="only events of exactly this name")
    parser.add_argument("--sort", choices=("time", "duration", "self"), default="time")
    shared.add_scope(parser)
    shared.add_output(parser, top=None)


def run(options: Namespace) -> None:
    from msgspec.structs import astuple

    from ...analysis.display import summary_row
    from ...analysis.events.records import Event, json_lines, records, records_to_print
    from ...analysis.events.rendering import render_listing
    from ...core.model import Kind
    from ..csv_text import csv_lines
    from ..opening import notice_nothing, open_query
    from ..output import harmless_json

    with open_query(options) as (query, out):
        listing = query.events(options.sort)
        print_all = partial(render_listing, listing, write=out.write, stop=options.top, jobs=options.jobs)
        if out.style == "json":
            print_all(lambda some: map(harmless_json, json_lines(some)))
        elif out.style == "csv":
            out.csv([], Event.__struct_fields__)
            print_all(lambda some: (csv_lines(map(astuple, batch)) for batch in records_to_print(some)))
        else:
            header = query.index.header
            batches = (batch for events in listing.batches(options.top) for batch in records(events, with_args=False))
            rows = (summary_row(event, header.start_ns) for batch in batches for event in batch)
            keys = ("start", "duration", "thread", *["source"] * (len(header.sources) > 1), "name")
            out.table(rows, keys, right=("start", "duration"))
    if listing.is_empty():
        advice = "states and devices are listed with kind:state or kind:device"
        notice_nothing(query, "events", advice if query.index.header.counts[Kind.ACTIVITY] else "")
