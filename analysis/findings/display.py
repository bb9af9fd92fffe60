"""A summary in words, for the command and the explorer alike."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...core.text import printable
from ...core.units import counted, format_amount, format_duration, format_time
from ..explain.wording import bare, clipped, thread_name
from .startup import USES
from .summary import Summary


class SummaryLine(NamedTuple):
    text: str
    role: Literal["heading", "title", "plain"] = "plain"
    finding: int | None = None
    """The place of the one that it is about."""
    thread: int | None = None


def finding_lines(summary: Summary, columns: int, top: int | None = None) -> Iterator[SummaryLine]:
    found, header = summary.findings, summary.index.header
    if not found:
        yield SummaryLine("This profile has no times." if header.is_untimed else "Nothing stands out.", "heading")
    for place, finding in enumerate(found[:top]):
        start = finding.occurrences[0].start_ns - header.start_ns
        when = format_time(start, 10 ** max(len(str(start)) - 4, 0))
        title = f"{finding.title}, {'worst at' if len(finding.occurrences) > 1 else 'at'} {when}"
        yield from (SummaryLine(line, "title", place) for line in _wrapped(title, columns, f"{place + 1:<2} "))
        yield from (SummaryLine(line, finding=place) for line in _wrapped(finding.cause, columns, "   "))
    if top and found[top:]:
        yield SummaryLine(f"   and {len(found) - top} more")


def background_lines(summary: Summary, columns: int, processes: int | None) -> Iterator[SummaryLine]:
    """Where the busy time went, the start-up, and the tree of at most so many processes."""
    index = summary.index
    start, end = summary.scope.limits(index)
    named = [(t, clipped(thread_name(index, t), 30), busy) for t, busy in summary.busiest_threads]
    uses = Counter(name for _, name, _ in named)
    threads = [
        f"{name}{f' {index.catalog.threads[t].tid}' * (uses[name] > 1)} {_percent(busy / max(end - start, 1))}"
        for t, name, busy in named
    ]
    is_sampled = any("samples" in row for row in summary.busiest_names)
    key, unit, kind = (
        ("samples", index.header.sample_unit, "Most samples:") if is_sampled else ("busy_ns", "ns", "Most busy time:")
    )
    names = [f"{clipped(bare(row['name']), 40)} {format_amount(row[key], unit)}" for row in summary.busiest_names]
    for lead, texts in (("Busiest threads:", threads), (kind, names)):
        yield from map(SummaryLine, _wrapped(", ".join(texts), columns, f"{lead:<17}"))
    if not (first := summary.start_up):
        return
    duration = first.end_ns - first.start_ns
    yield SummaryLine("")
    heading = f"Start-up, {format_duration(duration)}"
    yield SummaryLine(f"{heading:<24}{'first thread':>13}{'along its waits':>17}", "heading")
    for name, own, path in zip(USES, first.own_ns, first.path_ns, strict=True):
        if own or path:
            cells = (f"{format_duration(time)} {time / duration:4.0%}" for time in (own, path))
            yield SummaryLine("  {:<22}{:>13}{:>17}".format(name, *cells))
    tree, left_out = summary.processes(processes)
    if len(tree) + left_out > 1:
        yield SummaryLine("")
        yield SummaryLine(f"{'start':>9}{'lasts':>9}  command", "heading")
        for process in tree:
            times = (format_duration(time) for time in (process.start_ns - index.header.start_ns, process.duration_ns))
            text = "{:>9}{:>9}  ".format(*times) + "  " * min(process.depth, 12) + shlex.join(process.command)
            yield SummaryLine(clipped(printable(text), min(columns, 2000)), thread=process.thread)
        if left_out:
            yield SummaryLine(f"{'':20}and {counted(left_out, 'shorter one')}")


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def _wrapped(text: str, columns: int, lead: str) -> list[str]:
    width = max(min(columns, 120), 30)
    return textwrap.wrap(
        printable(text), width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
    )
