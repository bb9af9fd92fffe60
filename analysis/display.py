"""Answers as text, where the commands and the explorer word them alike."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.model import Id
from ..core.text import printable
from ..core.units import (
    exact_time,
    format_amount,
    format_bytes,
    format_duration,
    format_number,
    format_samples,
    format_short,
    format_time,
    format_value,
)
from .tables.table import Row, measure_name

if TYPE_CHECKING:
    from ..index.reading.store import Index
    from .events.records import Event
    from .explain.explanation import Explanation
    from .explain.hops import Hop
    from .explain.parts import Part
    from .tables.kinds import StatKind

SECTION_TITLES = {
    "spans": "self time by name",
    "thread": "the thread",
    "calls": "system calls",
    "functions": "hottest functions, samples",
    "meanwhile": "busy meanwhile, with no known link",
}
PART_TITLES = ("this", "typical", "extra", "count")
HOP_TITLES = ("the chain", "start", "for", "what it did")


def summary_row(event: "Event", origin_ns: int) -> dict[str, str]:
    """An event as text for a table, with its start counted from `origin_ns`."""
    duration = format_duration(event.duration_ns) + ("+" if event.unfinished else "")
    extent = duration if event.kind in ("span", "activity") else event.kind
    value = f" = {format_number(event.value)}" if event.kind == "counter" and event.value is not None else ""
    return {
        "start": format_time(event.start_ns - origin_ns),
        "duration": extent,
        "thread": event.thread or str(next((id for id in (event.tid, event.pid) if id is not None), "")),
        "source": event.source,
        "name": f"{event.name}{value}  {event.detail}".rstrip(),
    }


def part_cells(found: "Explanation", section: str, part: "Part") -> list[str]:
    """A part's label, and then its `PART_TITLES`."""
    text = format_number if section == "functions" else format_duration
    counts, compared = f"{part.this.events:,}", ["", ""]
    if found.typical:
        counts += f"/{part.typical.events:,}"
        compared = [text(part.typical.amount), f"+{text(part.extra)}" if part.extra > 0 else text(part.extra)]
    return [part.label, text(part.this.amount), *compared, counts if part.this.events or part.typical.events else ""]


def hop_cells(index: "Index", hop: "Hop") -> dict[str, str]:
    """By `HOP_TITLES`."""
    from .explain.wording import doing

    start, end = hop.times
    link = ""
    if hop.link and hop.link.thread is not None:
        link = f" ({'inferred from' if hop.link.advice else 'linked by'} {hop.link.how})"
    cells = (
        index.catalog.threads[hop.thread].label,
        format_time(start - index.header.start_ns),
        format_duration(end - start),
    )
    return dict(zip(HOP_TITLES, (*cells, doing(hop) + link), strict=True))


def period_phrases(summary: dict[str, Any]) -> tuple[list[str], list[str]]:
    """For two lines."""
    first = [
        f"{summary['count']:,} periods" + (f" on {summary['threads']:,} threads" if summary["threads"] > 1 else "")
    ]
    if summary["budget_ns"] is not None:
        share = summary["over_budget"] / summary["count"]
        first.append(f"{summary['over_budget']:,} over {format_duration(summary['budget_ns'])} ({share:.1%})")
    if summary["rate_hz"]:
        first.append(f"{format_short(summary['rate_hz'])}/s")
    first.append(f"jitter {format_duration(summary['jitter_ns'])}")
    return first, [
        f"{key} {format_duration(summary[f'{key}_ns'])}" for key in ("min", "mean", "p50", "p90", "p99", "max")
    ]


class ShownColumn(NamedTuple):
    title: str
    sort: str
    """What to sort by, to sort by this column."""
    text: Callable[[Row], str]


def shown_column(key: str, title: str = "", unit: str = "") -> ShownColumn:
    """`unit` is the table's."""
    title = title or key.removesuffix("_ns").replace("_percent", "%")
    if unit and key in ("self", "total"):
        return ShownColumn(title, key, lambda row: format_amount(row[key], unit))
    return ShownColumn(title, key.removesuffix("_ns"), lambda row: format_value(key, row[key]))


def change_columns(kind: "StatKind") -> list[ShownColumn]:
    """Of a comparison, after the name: the first measure in full, and how the others changed."""
    keys = kind.telling or kind.compared
    first = keys[0]

    def signed(key: str, row: Row) -> str:
        delta = row[f"delta_{key}"]
        is_rate = isinstance(delta, float) and key in ("count", "points", "switches")
        text = format_short(delta) if is_rate else format_value(key, delta)
        return f"{'+' if delta > 0 else ''}{text}" if delta else ""

    def relative(row: Row) -> str:
        if row["change"] in ("new", "vanished"):
            return str(row["change"])
        old, delta = row[f"old_{first}"], row[f"delta_{first}"]
        return f"{delta / abs(old):+.0%}" if old and abs(delta / old) > 0.005 else ""

    columns = [ShownColumn(f"Δ {measure_name(key)}", measure_name(key), partial(signed, key)) for key in keys]
    columns.insert(1, ShownColumn("change", "change", relative))
    return columns + [shown_column(f"{side}_{first}", f"{side} {measure_name(first)}") for side in ("old", "new")]


class InfoLine(NamedTuple):
    key: str
    text: str
    thread: int | None = None
    """The place among the threads of the one that it names."""
    problem: int | None = None
    """The place among the problems of the one whose last line it is."""


def describe(found: dict[str, Any], columns: int, top: int | None = None) -> Iterator[str]:
    return (line.key + line.text for line in info_lines(found, columns, top))


def info_lines(found: dict[str, Any], columns: int, top: int | None = None) -> Iterator[InfoLine]:
    """The result of `info` in words, with at most `top` threads."""
    threads, problems = found["threads"], found["problems"]
    by_process = [
        (process, [place for place, _ in members])
        for process, members in groupby(enumerate(threads), lambda pair: (pair[1]["pid"], pair[1]["process"]))
    ]
    counts = [
        format_samples(count, found["sample_unit"])
        if key == "samples"
        else f"{format_number(count)} {key.replace('_', ' ')}"
        for key, count in found["counts"].items()
        if count
    ]
    facts = [
        InfoLine("trace", found["path"]),
        InfoLine("format", f"{found['format']}, {format_bytes(found['bytes'])}"),
        InfoLine("duration", format_duration(found["end_ns"] - found["start_ns"])),
        InfoLine("events", ", ".join(counts) or "none"),
        *(InfoLine("source", text) for text in _source_texts(found["sources"], top)),
        *(InfoLine("left out", text) for text in _passed_over_texts(found["passed_over"], top)),
        *(InfoLine(*note) for note in found["notes"].items()),
        *([] if problems else [InfoLine("problems", "none")]),
    ]
    for place, each in enumerate(problems):
        first = "" if each["first_offset"] is None else f", first at byte {each['first_offset']:,}"
        facts.append(InfoLine("problem", f"{each['count']:,} {each['kind']}{first}. {each['message']}", problem=place))
    processes = f"{len(by_process):,} {'process' if len(by_process) == 1 else 'processes'}"
    facts.append(InfoLine("threads", f"{len(threads):,}, in {processes}"))
    left = min(max(9, *(len(fact.key) for fact in facts)), 24) + 1
    for key, text, _, problem in facts:
        parts = textwrap.wrap(printable(text[:2000]), max(columns, 40) - left, break_on_hyphens=False) or [""]
        for number, part in enumerate(parts, 1):
            lead = printable(key + " " if number == 1 else "").ljust(left)
            yield InfoLine(lead, part, problem=problem if number == len(parts) else None)
    for (pid, process), places in by_process:
        if places := [place for place in places if top is None or place < top]:
            yield InfoLine("  ", _named("system" if pid is None else pid, process))
            yield from (InfoLine("    ", _named(threads[p]["tid"], threads[p]["name"]), p) for p in places)
    if top is not None and len(threads) > top:
        yield InfoLine("  ", f"and {len(threads) - top:,} more (--top all)")


def _source_texts(sources: list[dict[str, Any]], top: int | None) -> Iterator[str]:
    """How each was lined up. One alone needs no line."""
    for each in sources[:top] if len(sources) > 1 or sources[0]["shift_ns"] else ():
        shift_ns, error_ns, how = each["shift_ns"], each["error_ns"], each["how"]
        shift = f"shifted by {'-' if shift_ns < 0 else '+'}{exact_time(abs(shift_ns))}" if shift_ns else "not shifted"
        error = "error unknown" if error_ns is None else f"within {format_duration(error_ns)}" if error_ns else "exact"
        state = {"first": [], "none": [], "user": [shift]}.get(each["aligned_by"], [f"{shift}, {error}"])
        yield ": ".join(filter(None, [f"{each['name']} ({each['format']})", *state, how]))
    if top is not None and len(sources) > top:
        yield f"and {len(sources) - top:,} more (--top all)"


def _passed_over_texts(files: list[dict[str, str]], top: int | None) -> Iterator[str]:
    for reason, group in groupby(files, lambda file: file["reason"]):
        names = [file["path"].rpartition("/")[2] for file in group]
        more = f" and {len(names) - top:,} more" if top is not None and len(names) > top else ""
        yield f"{reason}: {', '.join(names[:top])}{more}"


def _named(id: Id, name: str) -> str:
    return f"{id} {name}" if name and name != id else str(id)
