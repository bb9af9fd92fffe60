"""Questions about an indexed trace. `open_trace` is the way in for scripts."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..core.errors import TraceError
    from .api import Trace
    from .events.records import Event
    from .opening import open_trace

__all__ = ["Event", "Trace", "TraceError", "open_trace"]


def __getattr__(name: str) -> Any:
    """Importing one light module of this package must not import numpy."""
    if name not in __all__:
        raise AttributeError(name)
    from . import opening
    from .events import records

    return getattr(records if name == "Event" else opening, name)
