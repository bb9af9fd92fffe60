"""Convert a trace, or part of it: to Chrome JSON for Perfetto and Qt Creator, to SQLite, to callgrind for KCachegrind,
or to folded stacks for flame graph tools. A name that ends in .gz is compressed."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from .. import options as shared

if TYPE_CHECKING:
    from ...analysis.profiles.transforms import Transforms
    from ...analysis.symbolized import Symbolized

EXAMPLES = """
  tracedive export lttng-session/ --to chrome -o trace.json.gz
  tracedive export capture.syscap --to sqlite -o capture.db
  tracedive export perf.data --to callgrind --range 2s..3s -o callgrind.out
  tracedive export perf.data --to folded -o - | flamegraph.pl > flame.svg"""


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_trace(parser)
    parser.add_argument("--to", required=True, choices=("chrome", "sqlite", "callgrind", "folded"))
    shared.add_scope(parser)
    shared.add_destination(parser, required=True)
    shared.add_source(parser)
    shared.add_transforms(parser)


def run(options: Namespace) -> None:
    from ..opening import notice, open_trace

    if options.to in ("chrome", "sqlite") and (options.source or options.transforms):
        raise TraceError("--from and changes to the stacks go with --to callgrind or --to folded; try --where")
    write(open_trace(options), options, options.to, shared.transforms_of(options), options.source)
    if options.to == "callgrind":
        from ...export.callgrind import CYCLES_ADVICE

        notice(CYCLES_ADVICE)


def write(
    trace: "Symbolized", options: Namespace, to: str, transforms: "Transforms" = (), source: str | None = None
) -> None:
    from ...core.progress import watching
    from ...export.formats import STANDARD_OUTPUT, contents, export
    from ..opening import notice, query_of
    from ..progress import ProgressBar

    profile, name = trace.profile, options.output
    with ProgressBar() as bar, watching(lambda part: None if part is None else bar.show_fraction("writing", part)):
        scope = query_of(trace, options).scope
        count = export(
            profile, scope, to, name, force=options.force, transforms=transforms, source=source, jobs=options.jobs
        )
    for warning in profile.warnings if profile.has_samples else ():
        notice(warning)
    if name != STANDARD_OUTPUT:
        notice(f"wrote {contents(trace.index, scope, to, count)} to {name}")
