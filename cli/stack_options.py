"""Options of the commands that work on stacks."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..analysis.profiles.transforms import Transforms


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
