"""From options to a query, with progress and problems on standard error."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..analysis.symbolized import Symbolized
from ..core.columns import reuse_freed_memory
from ..core.errors import TraceError
from ..core.text import printable
from ..core.units import counted
from ..index.origin import cached_index, local_origin, remote_address
from ..index.reading.store import Index
from ..index.requests import STANDARD_INPUT, Request, group_requests, joint_name, merge_requests
from .output import Output, open_output
from .progress import ProgressBar

if TYPE_CHECKING:
    from ..analysis.query import Query


@contextmanager
def open_query(options: Namespace, quiet: bool = False) -> Iterator[tuple["Query", Output]]:
    """The trace and the scope that the options name, and where the answer goes."""
    trace = open_trace(options, quiet=quiet)
    with open_output(options, trace.index) as out:
        yield query_of(trace, options), out


def open_one_of_two(options: Namespace, *paths: str) -> "Query":
    """A mistake in the scope says which trace it is in."""
    trace = open_trace(options, paths)
    try:
        return query_of(trace, options)
    except TraceError as error:
        raise TraceError(f"{joint_name(paths)}: {error}") from error


def open_trace(options: Namespace, paths: Sequence[str] = (), quiet: bool = False) -> Symbolized:
    """`paths`, by default `options.traces`, as one. Unless `quiet`, says whether the trace has problems."""
    check_early(options)
    paths = paths or options.traces
    shifts = options.shifts if list(paths) == getattr(options, "traces", None) else ()
    save = options.save if options.save and _trace_to_save(options) in paths else None
    index = open_request(merge_requests(group_requests(paths, options.format, options.jobs), shifts, save), quiet)
    options.save = None if save else options.save
    return with_symbols(index, options)


def check_early(options: Namespace) -> None:
    """Before minutes of indexing, and before a pipe has been used up."""
    if where := getattr(options, "where", None):
        from ..analysis.scope.filter_syntax import parse_filter

        parse_filter(where)
    if options.output not in (None, "-"):
        from ..analysis.symbols.files import split_offset
        from ..core.new_files import check_destination

        inputs = ["/dev/stdin" if path in STANDARD_INPUT else path for path in _traces(options)]
        symbols = [split_offset(argument)[0] for argument in options.symbols]
        check_destination(options.output, options.force, [*inputs, *filter(None, [options.save])], symbols)


def _traces(options: Namespace) -> list[str]:
    others = [path for name in ("new", "base", "old") if (path := getattr(options, name, None))]
    return [*getattr(options, "traces", ()), *others]


def _trace_to_save(options: Namespace) -> str:
    """Of two, the one that is not here."""
    first, *others = _traces(options)
    elsewhere = (path for path in (first, *others) if remote_address(Request(path)) or not local_origin(Request(path)))
    return next(elsewhere, first) if others else first


def with_symbols(index: Index, options: Namespace) -> Symbolized:
    trace = Symbolized(index, options.symbols, options.sysroot)
    for warning in trace.name_spans():
        notice(warning)
    return trace


def open_request(request: Request, quiet: bool = False) -> Index:
    reuse_freed_memory()
    index = cached_index(request)
    if not index:
        from ..index.building.coordinator import build_index
        from ..index.building.updates import Notice, Update

        def tell(update: Update) -> None:
            if isinstance(update, Notice):
                bar.clear()
                notice(update.text)

        with ProgressBar() as bar:
            index = build_index(request, lambda progress: bar.show(*progress), tell)
    if index.header.notable_problems and not quiet:
        counts = Counter[str]()
        for problem in index.header.notable_problems:  # each reader words a kind in its own way
            counts[problem.kind] += problem.count
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
        name = index.header.origin.name if request.members or request.path == "-" else request.path
        notice(f"{name} has problems: {kinds}; see tracedive info")
    return index


def query_of(trace: Symbolized, options: Namespace) -> "Query":
    from ..analysis.query import Query, make_scope

    return Query(trace, make_scope(trace.index, options.range, options.where, getattr(options, "exact_name", None)))


def notice_nothing(query: "Query", what: str, advice: str = "") -> None:
    """Say that a result is empty; and which term of the filter is to blame, if one is."""
    from ..analysis.scope.selection import Scope, compiled, occurs

    index, scope = query.index, query.scope
    clauses = compiled(index, scope.where).terms if scope.where else []
    for terms in clauses:  # args are left alone, since they would have to be read again
        if all(term.key not in ("args", "inside") and not occurs(index, term) for term in terms):
            advice = f"no event of the trace passes {' or '.join(map(str, terms))}"
            break
    notice(f"no {what} in this {'trace' if scope == Scope() else 'scope'}" + (f"; {advice}" if advice else ""))


def notice_left_out(options: Namespace, count: int) -> None:
    if count and not options.top_given:
        notice(f"{counted(count, 'more row')}; --top all prints them")


def notice(text: str) -> None:
    print(f"tracedive: {printable(text)}", file=sys.stderr)
