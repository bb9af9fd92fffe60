"""Why the slowest NAME in scope took longer than the median one: what ran inside it, and what its thread waited for."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive explain trace.json Layout
  tracedive explain lttng-session qtcore:QLibraryPrivate_load --range ..2s
  tracedive explain strace.log dispatch --json | jq .cause"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("name", metavar="NAME", help="a span's exact name, or a pattern such as step#N")
    shared.add_scope(parser)
    shared.add_output(parser, top=6, json_top=6)


def run(options: Namespace) -> None:
    import textwrap

    from ...analysis.display import PART_TITLES, SECTION_TITLES, part_cells
    from ...core.text import printable
    from ..opening import open_query

    with open_query(options) as (query, out):
        found = query.explain(options.name)
        if out.style == "json":
            out.json(found.as_dict(options.top))
        elif out.style == "csv":
            rows = [
                {"section": section}
                | {key if key == "evidence_ns" else key.removesuffix("_ns"): v for key, v in row.items()}
                for section in found.sections
                for row in found.rows(section, options.top)
            ]
            out.csv(rows, list(rows[0]))
        else:
            out.lines(
                line for text in (found.headline, found.cause) for line in textwrap.wrap(printable(text), out.columns)
            )
            for section in found.sections:
                keys = (SECTION_TITLES[section], *PART_TITLES)
                cells = (
                    dict(zip(keys, part_cells(found, section, part), strict=True))
                    for part in found.parts(section, options.top)
                )
                out.lines([""])
                out.table(cells, keys if found.typical else (*keys[:2], keys[4]), right=keys[1:])
            out.lines(["", *found.missing] if found.missing else [])
