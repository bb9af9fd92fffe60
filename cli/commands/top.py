"""Where the samples are. Self counts a sample's innermost frame; total counts any frame, once a sample."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from .. import options as shared

if TYPE_CHECKING:
    from ...analysis.profiles.top import Top
    from ..output import Output

EXAMPLES = """
  tracedive top perf.data
  tracedive top perf.data --range 1.5s..2s --where thread:main --sort total
  tracedive top board.data --sysroot rootfs --symbols kallsyms.txt
  tracedive top samples.csv --symbols app.nexe@0xc00000000 --by address --csv"""

_OVERVIEW_ROWS = 10


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument(
        "--by",
        choices=("function", "module", "process", "thread", "address"),
        help="default: processes, modules and functions; as JSON or CSV, functions",
    )
    parser.add_argument("--sort", choices=("self", "total", "name"), default="self")
    shared.add_transforms(parser)
    shared.add_scope(parser)
    shared.add_output(parser)


def run(options: Namespace) -> None:
    from ...analysis.profiles.advice import advice
    from ..opening import notice, notice_nothing, open_query

    with open_query(options) as (query, out):
        top = query.top(shared.transforms_of(options))
        if options.by or options.style != "table":
            print_top(out, top, options.by or "function", options.sort, options.top)
        elif top.leaves.stacks:
            print_overview(out, top, options.sort, options.top)
        sentences = list(advice(top))
    if not top.leaves.stacks:
        notice_nothing(query, "samples", "" if top.profile.has_samples else "try stats or tree")
    for sentence in sentences:
        notice(sentence)


def print_overview(out: "Output", top: "Top", sort: str = "self", rows: int | None = 30) -> None:
    for by in ("process", "module"):
        print_top(out, top, by, sort, rows and min(rows, _OVERVIEW_ROWS))
        out.lines([""])
    print_top(out, top, "function", sort, rows)


def print_top(out: "Output", top: "Top", by: str, sort: str = "self", rows: int | None = 30) -> None:
    from ...analysis.display import shown_column

    table = top.table(by, sort, rows)
    if out.style != "table":
        out.rows(table.rows(), ["name", *table.columns])
        return
    titles = {"self": "self", "self_percent": "self%", "total": "total", "total_percent": "total%"}
    if by in ("process", "thread"):
        titles = {"self": "samples", "self_percent": "%"}
    extras: list[str] = [key for key in ("pid", "tid") if key in table.columns]
    if by == "address" or out.columns >= 100:
        extras += [key for key in ("address", "offset") if any(table.columns.get(key, ()))]
    titles |= {key: key for key in (*extras, "module") if key in table.columns}
    titles["name"] = "function" if by == "address" else by
    columns = {title: shown_column(key, unit=table.unit) for key, title in titles.items()}
    shown = ({title: column.text(row) for title, column in columns.items()} for row in table.rows())
    out.table(shown, list(columns), right=[title for key, title in titles.items() if key not in ("name", "module")])
