"""The tables that wait on disk between the two passes: one for each kind of event, and one for begins and ends.

Every table has all of its columns, so a mistyped name is a `KeyError`. One that nothing fills is a constant, and costs
nothing. Those that are not explained here go into the index as they are: see `layout.Column`.
"""

from typing import Final, Literal, TypeAlias

from ...core.model import Kind

EDGES: Final = "edges"
Table: TypeAlias = Kind | Literal["edges"]

NESTED_KINDS = (Kind.SPAN, Kind.ACTIVITY)
UNFINISHED = -(1 << 63) + 1

EVENT = ("start", "track", "locator", "name", "category", "detail", "thread", "key")
BEGIN = (
    *EVENT,
    "pair_key",
    "cpu_clock",  # of the thread, at the edge; or `UNKNOWN_CPU`
    # The rest are 0 unless a seal has held the span back: see `sealing`.
    "was_open",  # 1 if it was open then
    "kept_lane",  # 1 more than its lane, if it crosses the fence
    "inner",  # so far, of its sealed children
    "inner_cpu",
)
"""What a span takes from its begin. Only one that is `open` keeps the pair key and the clock."""
_SPAN = (
    *BEGIN,
    "neg_duration",  # minus its duration, so that the longest sort first; or `UNFINISHED`
    "to_end",
    "cpu",
    "open",  # 1 for a begin without an end, which a followed trace may yet bring
)

RUN_COLUMNS: dict[Table, tuple[str, ...]] = {
    EDGES: (*BEGIN, "edge"),
    Kind.SPAN: _SPAN,
    Kind.ACTIVITY: _SPAN,
    Kind.INSTANT: EVENT,
    Kind.COUNTER: (*EVENT, "value"),
    Kind.SAMPLE: (*EVENT, "value", "weight", "cpu"),
    Kind.FLOW: (*EVENT, "step"),
}
RUN_KEYS: dict[Table, tuple[str, ...]] = {
    **dict.fromkeys(Kind, ("track", "start", "locator")),
    **dict.fromkeys(NESTED_KINDS, ("track", "start", "neg_duration", "locator")),
    EDGES: ("pair_key", "start", "locator"),
}
