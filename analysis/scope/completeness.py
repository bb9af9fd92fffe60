"""Whether a trace holds all that happened in a scope."""

from ...core.model import Array, Kind
from ...core.numbering import integers
from ...core.units import format_duration
from ...index.reading.store import Index
from .selection import Scope, select

# Kinds of problem.
_CUT_SHORT = ("truncated", "cache_limit", "unfinished_recording")
_GAPS = (
    "lost_events",
    "discarded_events",
    "lost_packets",
    "bad_packet",
    "bad_page",
    "bad_block",
    "bad_record",
    "damaged_frame",
)


def loss_times(index: Index, thread: int) -> Array:
    """When events were lost that may have been this thread's, in order, as far as the trace tells."""
    gaps = (problem for problem in index.header.problems if problem.kind in _GAPS)
    places = (place for problem in gaps for place in zip(problem.times_ns, problem.tids, strict=True))
    return integers(sorted(time for time, tid in places if tid in (None, index.catalog.threads[thread].tid)))


def missing_input(index: Index, scope: Scope, whole_spans: list[str]) -> str | None:
    """What is missing, to follow "the trace". Spans that pass a filter in `whole_spans` are needed up to their ends."""
    header = index.header
    problems = {problem.kind for problem in header.problems}
    if gap := next((kind for kind in _GAPS if kind in problems), None):
        return f"has gaps ({sum(each.count for each in header.problems if each.kind == gap):,} {gap})"
    if "unreadable_source" in problems:
        return "lacks a source that cannot be read"
    if not (cut := next((kind for kind in _CUT_SHORT if kind in problems), None)):
        return None
    if header.is_untimed or len(header.sources) > 1:  # then its end does not tell where
        return f"is cut short ({cut})"
    ending = f"is cut short ({cut}) after {format_duration(header.end_ns - header.start_ns)}"
    if scope.end_ns is None or scope.end_ns >= header.end_ns:
        return f"{ending}, and the range does not end before that"
    for where in whole_spans:
        if any(select(index, scope.narrowed(f"{where} kind:unfinished"), [Kind.SPAN])):
            return f"{ending}, before the end of a span with {where}"
    return None
