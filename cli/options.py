"""Options that several commands share. Nothing here imports numpy: `--help` and mistakes answer at once."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from ..core.errors import TraceError
from ..core.units import parse_shift

if TYPE_CHECKING:
    from ..analysis.profiles.transforms import Transforms

TRACE_HELP = "a file, folder or archive, - for standard input, or [user@]host:path"
KINDS = ("spans", "functions", "instants", "counters", "states", "flows")
"""The names of the `StatKind`s, whose module imports numpy."""


def add_trace(parser: ArgumentParser, *names: str) -> None:
    """Positional traces, and how to read them. By default there is `traces`, which are opened as one."""
    if not names:
        parser.add_argument("traces", nargs="+", metavar="TRACE", help=f"{TRACE_HELP}; several open as one")
        add_shift(parser)
    for name in names:
        parser.add_argument(name, metavar=name.upper(), help=TRACE_HELP)
    add_reading(parser)


def add_shift(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--shift",
        dest="shifts",
        action="append",
        default=[],
        type=_shift,
        metavar="FILE=TIME",
        help="add this to a file's times, in place of lining it up: strace.log=-1.5s; may be repeated",
    )


def _shift(text: str) -> tuple[str, int]:
    file, _, time = text.rpartition("=")
    if not file:
        raise ArgumentTypeError(f"{text!r} is not FILE=TIME, such as strace.log=-1.5s")
    try:
        return file, parse_shift(time)
    except TraceError as error:
        raise ArgumentTypeError(str(error)) from error


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument("--format", help="the trace's format, if its content does not tell")
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="workers for indexing (default: one a core, up to 4)"
    )
    parser.add_argument("--save", metavar="FILE", help="keep a copy of a trace that comes from a pipe or over ssh")
    parser.add_argument(
        "--symbols",
        action="append",
        default=[],
        metavar="FILE[@OFFSET]",
        help="an ELF file, kallsyms or JIT map that names addresses; may be repeated",
    )
    parser.add_argument("--sysroot", metavar="DIR", help="where the traced machine's files are found")


def add_scope(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--range", metavar="A..B", help="times from the start: 1.5s..2s, 41s..+200ms, 2s.., ..@firstPaint"
    )
    parser.add_argument(
        "--where", action=_AddTerms, metavar="FILTER", help="terms that must all hold: 'Layout dur>16ms thread:main'"
    )


class _AddTerms(Action):
    def __call__(self, parser: ArgumentParser, options: Namespace, terms: Any, option: str | None = None) -> None:
        options.where = f"{options.where} {terms}" if options.where else terms


def add_output(parser: ArgumentParser, top: int | None = 30, json_top: int | None = None) -> None:
    """`top` is the default for a table. JSON has all rows, unless it has a place to say how many were left out."""
    add_style(parser)
    default = f"{top} in a table{' or JSON' if json_top else ''}, else all" if top else "all"
    parser.add_argument(
        "--top", type=_top, default=SUPPRESS, metavar="N|all", help=f"how many rows to print (default: {default})"
    )
    parser.set_defaults(default_tops={"table": top, "json": json_top, "csv": None})


def settle_top(options: Namespace) -> None:
    """The default of `--top` depends on the style, so it is known only when all options are read."""
    options.top_given = "top" in options
    if "default_tops" in options and not options.top_given:
        options.top = options.default_tops[options.style]


def add_style(parser: ArgumentParser) -> None:
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", dest="style", action="store_const", const="json", default="table", help="print JSON")
    style.add_argument("--csv", dest="style", action="store_const", const="csv", help="print CSV")
    add_destination(parser)


def add_destination(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=required, help="write to this file")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise ArgumentTypeError(f"{text!r} is not a positive number")
    return int(text)


def _top(text: str) -> int | None:
    return None if text == "all" else positive(text)


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="source", choices=("samples", "spans"), help="default: samples, if there are any in scope"
    )


def add_transforms(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("changes to the stacks, made in the order given")
    parser.set_defaults(transforms=[])
    for action, kind, metavar, help in (
        ("focus", lambda name: ("focus", name), "NAME", "keep only this function and what it calls"),
        ("hide", lambda name: ("hide", name), "NAME", "leave out the time in this function and what it calls"),
        ("remove", lambda name: ("remove", name), "NAME", "take this function out; its caller gets its self time"),
        ("only", _only, "js|native", "keep only the frames of one kind"),
    ):
        group.add_argument(f"--{action}", dest="transforms", action="append", type=kind, metavar=metavar, help=help)
    group.add_argument(
        "--fold-recursion",
        dest="transforms",
        action="append_const",
        const=("fold-recursion",),
        help="merge a recursive call into the call that led to it",
    )


def transforms_of(options: Namespace) -> "Transforms":
    from ..analysis.profiles.transforms import Transform

    return tuple(Transform(*fields) for fields in options.transforms)


def _only(kind: str) -> tuple[str, str]:
    if kind not in ("js", "native"):
        raise ArgumentTypeError(f"{kind!r} is neither js nor native")
    return "only", kind
