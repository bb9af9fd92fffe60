"""From options to an index and a scope, with progress and problems on standard error."""

import sys
from argparse import Namespace

from ..analysis.api import make_scope
from ..analysis.scope.filter_syntax import parse_filter
from ..analysis.scope.selection import Scope, compiled, occurs
from ..core.columns import reuse_freed_memory
from ..core.text import printable
from ..index.origin import cached_index, local_origin, remote_address
from ..index.reading.store import Index
from ..index.requests import STANDARD_INPUT, Request
from .progress import ProgressBar


def open_index(options: Namespace, path: str | None = None, quiet: bool = False) -> Index:
    """The index of `path`, by default `options.trace`. Unless `quiet`, says whether the trace has problems."""
    check_early(options)
    path = options.trace if path is None else path
    save = options.save if options.save and path == _trace_to_save(options) else None
    index = open_request(Request(path, options.format, options.jobs, save=save), quiet)
    options.save = None if save else options.save
    return with_symbols(index, options)


def check_early(options: Namespace) -> None:
    """Before minutes of indexing, and before a pipe has been used up."""
    parse_filter(getattr(options, "where", None) or "")
    if options.output not in (None, "-"):
        from ..analysis.symbols.files import split_offset
        from ..core.new_files import check_destination

        inputs = ["/dev/stdin" if path in STANDARD_INPUT else path for path in _traces(options)]
        symbols = [split_offset(argument)[0] for argument in options.symbols]
        check_destination(options.output, options.force, [*inputs, *filter(None, [options.save])], symbols)


def _traces(options: Namespace) -> list[str]:
    return [path for name in ("trace", "new", "base", "old") if (path := getattr(options, name, None))]


def _trace_to_save(options: Namespace) -> str:
    """Of two, the one that is not here."""
    first, *others = _traces(options)
    elsewhere = (path for path in (first, *others) if remote_address(Request(path)) or not local_origin(Request(path)))
    return next(elsewhere, first) if others else first


def with_symbols(index: Index, options: Namespace) -> Index:
    if options.symbols or options.sysroot or index.header.format == "ctf":
        from ..analysis.symbols.span_names import name_spans

        for warning in name_spans(index, options.symbols, options.sysroot):
            notice(warning)
    return index


def open_request(request: Request, quiet: bool = False) -> Index:
    reuse_freed_memory()
    index = cached_index(request)
    if not index:
        from ..index.building.background import Update
        from ..index.building.coordinator import build_index

        def tell(update: Update) -> None:
            if update.what == "notice":
                bar.clear()
                notice(update.text)

        with ProgressBar() as bar:
            index = build_index(request, lambda progress: bar.show(*progress), tell)
    if index.header.notable_problems and not quiet:
        kinds = ", ".join(f"{problem.count:,} {problem.kind}" for problem in index.header.notable_problems)
        name = index.header.origin.name if request.members or request.path == "-" else request.path
        notice(f"{name} has problems: {kinds}; see tracedive info")
    return index


def scope_of(index: Index, options: Namespace, name: str | None = None) -> Scope:
    return make_scope(index, options.range, options.where, name)


def notice_nothing(index: Index, scope: Scope, what: str, advice: str = "") -> None:
    """Say that a result is empty; and which term of the filter is to blame, if one is."""
    clauses = compiled(index, scope.where).terms if scope.where else []
    for terms in clauses:  # args are left alone, since they would have to be read again
        if all(term.key not in ("args", "inside") and not occurs(index, term) for term in terms):
            advice = f"no event of the trace passes {' or '.join(map(str, terms))}"
            break
    notice(f"no {what} in this {'trace' if scope == Scope() else 'scope'}" + (f"; {advice}" if advice else ""))


def notice_left_out(options: Namespace, count: int) -> None:
    if count and not options.top_given:
        notice(f"{count:,} more {'row' if count == 1 else 'rows'}; --top all prints them")


def notice(text: str) -> None:
    print(f"tracedive: {printable(text)}", file=sys.stderr)
