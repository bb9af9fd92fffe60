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
    """By time, parents before their children; or longest first."""
    if order not in ORDERS:
        raise TraceError(f"cannot sort events by {order!r}; choose from {', '.join(ORDERS)}")
    return list_by(index, scope, listed_kinds(index, scope) if tuple(kinds) == LISTED_KINDS else kinds, ORDERS[order])


def listed_kinds(index: Index, scope: Scope) -> Sequence[Kind]:
    """States and what ran on devices join the usual kinds when the filter asks for them by kind."""
    has_activities = scope.where and compiled(index, scope.where).asks_for_activities()
    return (*LISTED_KINDS, Kind.ACTIVITY) if has_activities else LISTED_KINDS


def list_for_export(index: Index, scope: Scope) -> Listing:
    """Every kind of event by time, with ties broken as the index broke them: read back, they nest the same way."""
    return list_by(index, scope, list(Kind), ("start", "-duration", "-unfinished", "locator", "depth", "id"))


def list_by(index: Index, scope: Scope, kinds: Sequence[Kind], keys: Sequence[str]) -> Listing:
    return Listing(index, partial(select, index, scope, kinds), partial(restrict, scope=scope), keys)
