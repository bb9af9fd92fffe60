"""The events in scope, in the orders that they are asked for."""

from collections.abc import Sequence
from functools import partial

from ...core.errors import TraceError
from ...core.model import Kind
from ...index.reading.store import Index
from ..scope.selection import LISTED_KINDS, Scope, compiled, restrict, select
from .ordering import Listing

ORDERS = {
    "time": ("start", "-duration", "depth", "locator", "id"),
    "duration": ("-duration", "start", "depth", "locator", "id"),
    "self": ("-self", "start", "depth", "locator", "id"),
}


def list_events(index: Index, scope: Scope, order: str = "time", kinds: Sequence[Kind] = LISTED_KINDS) -> Listing:
    """By time, parents before their children; or longest first.

    States and what ran on devices join the usual kinds when the filter asks for them by kind.
    """
    if order not in ORDERS:
        raise TraceError(f"cannot sort events by {order!r}; choose from {', '.join(ORDERS)}")
    if tuple(kinds) == LISTED_KINDS and scope.where and compiled(index, scope.where).asks_for_activities():
        kinds = (*kinds, Kind.ACTIVITY)
    return list_by(index, scope, kinds, ORDERS[order])


def list_for_export(index: Index, scope: Scope) -> Listing:
    """Every kind of event by time, with ties broken as the index broke them: read back, they nest the same way."""
    return list_by(index, scope, list(Kind), ("start", "-duration", "-unfinished", "locator", "depth", "id"))


def list_by(index: Index, scope: Scope, kinds: Sequence[Kind], keys: Sequence[str]) -> Listing:
    return Listing(index, partial(select, index, scope, kinds), partial(restrict, scope=scope), keys)
