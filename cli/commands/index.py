"""Build a trace's index and exit. Every other command builds it when it is needed."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive index big.json
  tracedive index big.json.gz --jobs 1     leave the other cores alone"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    shared.add_style(parser)


def run(options: Namespace) -> None:
    from ...core.units import format_bytes
    from ...index.requests import joint_name
    from ..opening import open_trace
    from ..output import open_output

    index = open_trace(options).index
    size = sum(file.stat().st_size for file in index.path.parent.iterdir())
    row = {"format": index.header.format, "events": sum(index.header.counts), "bytes": size, "index": str(index.path)}
    with open_output(options, index) as out:
        if options.style == "table":
            name = joint_name(options.traces)
            out.lines([f"{name}: {row['format']}, {row['events']:,} events, {format_bytes(size)} in the cache"])
        elif options.style == "json":
            out.json(row)
        else:
            out.csv([row], list(row))
