"""The message for a name that no event has."""

from difflib import get_close_matches

import numpy as np

from ...core.arrays import unique
from ...core.errors import TraceError
from ...index.reading.name_statistics import span_names
from ...index.reading.store import Index
from .selection import Scope

_MAX_NAMES = 20_000


def common_names(index: Index) -> list[str]:
    """Names of events, without a pass over them: those of spans, and the most prominent of each page."""
    ids = unique(index.pages["name"][: 50 * _MAX_NAMES], span_names(index)[:_MAX_NAMES])
    return [name for name in index.strings(ids[:_MAX_NAMES].astype(np.int64)) if name]


def no_such_name(index: Index, scope: Scope, name: str, what: str = "span or instant") -> TraceError:
    names = [known for known in common_names(index) if known != name and len(known) < 200]
    close = [known for known in names if name.lower() in known.lower()][:3] or get_close_matches(name[:200], names)
    hint = f"; did you mean {' or '.join(close)}?" if close else ""
    return TraceError(f"no {what} {'' if scope == Scope() else 'in scope '}is named {name!r}{hint}")
