"""Import these from `store`."""

from .store import BlockEvents, Events, lookup

__all__ = ["BlockEvents", "Events", "lookup"]
