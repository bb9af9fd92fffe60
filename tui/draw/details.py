"""One event in words: on the status line, and in full."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ...analysis.events.family import ancestors, longest_children
from ...analysis.events.records import Event, records
from ...analysis.profiles.chart import stack_lines
from ...analysis.profiles.profile import Profile
from ...analysis.timeline.flows import flow_ends
from ...core.errors import TraceError
from ...core.text import crop, printable, shorten, width
from ...core.units import format_bytes, format_duration, format_number, format_time
from ...index.reading.args import encoded_args
from ...index.reading.name_statistics import stored_for
from ...index.reading.store import Index, kept_on_index
from ...parsers.contract import decode_json
from .labels import abbreviate
from .line import SEPARATOR, Line, fit, line_width
from .styles import BOLD, DIM, PLAIN, Theme

_MAX_LINES = 5000
_PANE_LINES = 256
"""More than a screen has. The pane is laid out again for each key."""
_MAX_ARGS_BYTES = 1 << 20
_MAX_RELATIVES = 12
_FEW_FLOWS = 2
_SHORT_LIST = 72
_NOTABLE_RATIO = 1.5
_GUTTER = len("children ")
_COLUMN_CELLS = 34
_NAME_CELLS = 32


class Flow(NamedTuple):
    """The event at its other end."""

    number: int
    forward: bool
    name: str
    duration: str
    thread: str
    delay: str


class Details(NamedTuple):
    """Of an event. Anything else has only `fields`."""

    name: str = ""
    figures: tuple[str, ...] = ()
    thread: str = ""
    stack: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    """Innermost first."""
    children: tuple[tuple[str, str], ...] = ()
    """Names, each with its figures."""
    flows: tuple[Flow, ...] = ()
    args: tuple[tuple[str, str], ...] = ()
    fields: tuple[tuple[str, str], ...] = ()


@kept_on_index(8)
def _record(index: Index, id: int) -> Event:
    return next(records(index.events(id), with_args=False))[0]


def _lasts(event: Event) -> bool:
    return event.kind in ("span", "activity")


def _extent(event: Event) -> str:
    if event.kind == "counter":
        return f"= {format_number(event.value or 0)}"
    return (
        format_duration(event.duration_ns) + (" unfinished" if event.unfinished else "")
        if _lasts(event)
        else event.kind
    )


def _own_times(index: Index, id: int, event: Event) -> list[str]:
    cpu = int(index.events(id)["cpu"][0]) if event.kind == "span" else -1
    times = [f"CPU {format_duration(cpu)}"] if cpu >= 0 else []
    return [*times, f"self {format_duration(event.self_ns)}"] if event.self_ns < event.duration_ns else times


def _among_its_name(index: Index, id: int, event: Event) -> list[str]:
    if event.kind != "span" or index.header.origin.partial:
        return []
    if not (stored := stored_for(index, int(index.events(id)["name"][0]))):
        return []
    count, longest, median = (int(stored[key][0]) for key in ("count", "max", "p50"))
    if count == 1:
        return ["the only one"]
    place = f"{'slowest' if event.duration_ns == longest else 'one'} of {format_number(count)}"
    if not median or (ratio := event.duration_ns / median) < _NOTABLE_RATIO:
        return [place, f"median {format_duration(median)}"]
    return [f"{ratio:,.{1 if ratio < 9.95 else 0}f}× its median", place]


def event_status(index: Index, id: int, cells: int, precision_ns: int = 1000) -> Line:
    event, thread = _record(index, id), index.catalog.threads[index.events(id)["thread"][0]]
    times, among = _own_times(index, id, event), _among_its_name(index, id, event)
    at = f"at {format_time(event.start_ns - index.header.start_ns, min(precision_ns, 10**6))}"
    first = _extent(event) + (f" ({times[0]})" if times else "")
    needed = [first, *among] if among else [f"{first} {at}"]
    spare = [at if among else "", thread.label[:200], event.category[:200].removeprefix("disabled-by-default-")]
    return headline(f"{event.name} {event.detail[:500]}".rstrip(), needed, spare, cells)


def headline(name: str, needed: list[str], spare: list[str], cells: int) -> Line:
    """The name is abbreviated to make room for what is `needed`, but not for what is `spare`. No figure is cut."""
    tail, whole = f" {needed[0]}", width(abbreviate(name, cells))
    for facts, name_cells in ((needed[1:], min(whole, max(cells // 3, 12))), (spare, whole)):
        for fact in map(printable, filter(None, facts)):
            if name_cells + width(tail + SEPARATOR + fact) <= cells:
                tail += SEPARATOR + fact
    return [(abbreviate(name, max(cells - width(tail), 1)), BOLD), (tail, PLAIN)]


def describe_event(index: Index, id: int, profile: Profile | None = None) -> Details:
    columns, event, origin = index.events(id), _record(index, id), index.header.start_ns
    thread = index.catalog.threads[columns["thread"][0]]
    try:
        args = _args(encoded_args(columns)[0])
    except TraceError as error:
        args = [("", str(error))]
    fields = [
        ("detail", event.detail),
        ("category", event.category),
        ("source", event.source if len(index.header.sources) > 1 else ""),
        ("start", format_time(event.start_ns - origin, 1)),
    ]
    if _lasts(event):
        fields.append(("end", format_time(event.start_ns + event.duration_ns - origin, 1)))
        fields.append(("duration", format_time(event.duration_ns, 1)))
        fields += [("self", format_time(event.self_ns, 1))] if event.self_ns < event.duration_ns else []
    elif event.value is not None:
        fields.append(("value" if event.kind == "counter" else "count", repr(event.value)))
    at = f"at {format_time(event.start_ns - origin)}"
    children = longest_children(index, id, _MAX_RELATIVES) if event.kind == "span" else []
    parents = ancestors(index, id, _MAX_RELATIVES) if event.kind == "span" else []
    return Details(
        event.name,
        (_extent(event), *_own_times(index, id, event), at, *_among_its_name(index, id, event)),
        thread.label if thread.tid is None else f"{thread.label}, in {thread.process_label}",
        tuple(stack_lines(profile, id) if profile and event.kind == "sample" else ()),
        tuple(index.strings(index.events(parents)["name"])),
        tuple((name, (f"×{count:,} " if count > 1 else "") + format_duration(ns)) for name, count, ns in children),
        tuple(_flows(index, id, event)),
        tuple(args),
        tuple(pair for pair in fields if pair[1]),
    )


def _flows(index: Index, id: int, event: Event) -> Iterator[Flow]:
    for number, forward, other_id in flow_ends(index, id):
        other, thread = _record(index, other_id), index.catalog.threads[index.events(other_id)["thread"][0]]
        delay = other.start_ns - event.start_ns
        signed = ("+" if delay >= 0 else "") + format_duration(delay)
        yield Flow(number, forward, other.name, _extent(other), thread.name or thread.label, signed)


def _args(json: bytes) -> list[tuple[str, str]]:
    """With the keys that a filter takes after `args.`."""
    if len(json) > _MAX_ARGS_BYTES:
        return [("", f"{format_bytes(len(json))}, which begin\n{json[:_MAX_ARGS_BYTES].decode(errors='ignore')}")]
    return flatten(decode_json(json))


def detail_lines(details: Details, theme: Theme, cells: int, in_full: bool = False) -> list[Line]:
    """A rule with the name and the times in it, and then the rest, most telling first.

    Unless `in_full`, parents and children have a line each and flows a few, so that the args come into view.
    """
    rule, room = theme.glyphs.rule, max(cells - _GUTTER, 8)
    packed = partial(_packed, most=_MAX_LINES if in_full else _PANE_LINES)
    if not details.figures:
        return [[(rule * cells, DIM)], *packed(details.fields, cells)]
    title = [
        (rule + " ", DIM),
        *headline(details.name, list(details.figures[:3]), list(details.figures[3:]), cells - 4),
    ]
    is_cut = title[1][0] != details.name
    fields = dict([("name", details.name), *details.fields] if is_cut else details.fields)
    parents, children = [(name, "") for name in details.parents], list(details.children)
    flows = [
        flow for flow in details.flows if in_full or len(details.flows) <= 2 * _FEW_FLOWS or flow.number <= _FEW_FLOWS
    ]
    sections = {
        "detail": packed((("", fields.pop("detail")),), room) if "detail" in fields else [],
        "thread": [[(shorten(details.thread, room), PLAIN)]],
        "stack": packed((("", "\n".join(details.stack)),), room) if details.stack else [],
        "in": _one_a_line(parents, room) if in_full else _listed(parents, " < ", room),
        "children": _one_a_line(children, room) if in_full else _listed(children, SEPARATOR, room),
        "flows": _flow_lines(flows, theme, room),
        "args": packed(details.args, room),
        "event": packed(tuple(fields.items()), room),
    }
    lines: list[Line] = [[*title, (" " + rule * (cells - line_width(title) - 1), DIM)]]
    for label, section in sections.items():
        lines += [[(crop("" if place else label, _GUTTER), DIM), *line] for place, line in enumerate(section)]
    return lines


def _one_a_line(names: list[tuple[str, str]], cells: int) -> list[Line]:
    return [[(f"{abbreviate(name, max(cells - len(figures) - 1, 1))} {figures}", PLAIN)] for name, figures in names]


def _listed(names: list[tuple[str, str]], separator: str, cells: int) -> list[Line]:
    """One line of as many names as fit, each with its figures; or none."""
    line: Line = []
    for name, figures in names:
        figures = f" {figures}" if figures else ""
        room = cells - line_width(line) - len(f"{separator}{figures}{separator}…")
        text = abbreviate(name, max(min(room, max(_NAME_CELLS, cells // len(names))), 1))
        if line and room < min(width(abbreviate(name, _NAME_CELLS)), _NAME_CELLS // 2):
            return [[*line, (f"{separator}…", DIM)]]
        line += [(separator if line else "", DIM), (text + figures, PLAIN)]
    return [line] if line else []


def _flow_lines(flows: list[Flow], theme: Theme, cells: int) -> list[Line]:
    """Numbered and coloured as their ends are on the timeline."""
    if not flows:
        return []
    threads = [shorten(flow.thread, max(cells // 4, 4)) for flow in flows]
    thread_cells, duration_cells = max(map(width, threads)), max(len(flow.duration) for flow in flows)
    delay_cells = max(len(flow.delay) for flow in flows)
    room = max(cells - len("1]f →   ") - duration_cells - thread_cells - delay_cells - 3, 4)
    name_cells = max(width(abbreviate(flow.name, room)) for flow in flows)
    return [
        [
            (str(flow.number), theme.match if flow.forward else theme.cursor),
            ("]f → " if flow.forward else "[f ← ", DIM),
            (f"{crop(abbreviate(flow.name, room), name_cells)} {flow.duration:>{duration_cells}}  ", PLAIN),
            (f"{crop(thread, thread_cells)}  {flow.delay:>{delay_cells}}", PLAIN),
        ]
        for flow, thread in zip(flows, threads, strict=True)
    ]


def _packed(pairs: tuple[tuple[str, str], ...], cells: int, most: int) -> list[Line]:
    """Side by side in columns, where they fit. One that is longer than a line is wrapped."""
    column = cells // max(cells // _COLUMN_CELLS, 1)
    lines: list[Line] = []
    used = cells
    for key, value in pairs:
        pair = [(printable(key[:cells]) + " " if key else "", DIM), (printable(value[: cells + 1]), PLAIN)]
        start = -(-(used + 2) // column) * column
        if line_width(pair) > cells or "\n" in value:
            lines, used = lines + pair_lines([(key, value)], cells, most), cells
        elif start + line_width(pair) <= cells:
            lines[-1], used = fit(lines[-1], start) + pair, start + line_width(pair)
        else:
            lines.append(pair)
            used = line_width(pair)
        if len(lines) > most:
            return [*lines[:most], [("y copies all of it", DIM)]]
    return lines


def flatten(record: dict[str, Any]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    pending: list[tuple[str, object]] = list(reversed(record.items()))
    while pending and len(pairs) < _MAX_LINES:
        key, value = pending.pop()
        if isinstance(value, dict) and value:
            pending += [(f"{key}.{inner}", item) for inner, item in reversed(value.items())]
        elif isinstance(value, list) and not _fits_a_line(value):
            pending += [(f"{key}.{place}", item) for place, item in enumerate(value[:_MAX_LINES])][::-1]
        else:
            pairs.append((key, value if isinstance(value, str) else msgspec.json.encode(value).decode()))
    return pairs


def _fits_a_line(items: list[Any]) -> bool:
    """Numbers do, however many."""
    if not any(isinstance(item, dict | list | str) for item in items[:_MAX_LINES]):
        return True
    return len(json := msgspec.json.encode(items[:_SHORT_LIST])) <= _SHORT_LIST and b"{" not in json


def pair_lines(pairs: list[tuple[str, str]], cells: int, most: int = _MAX_LINES) -> list[Line]:
    """Two columns, with long values wrapped."""
    left = min(max((len(key) + 2 for key, _ in pairs if key), default=0), max(cells // 2, 6))
    room = max(cells - left, 4)
    lines: list[Line] = []
    for key, value in pairs:
        for part in value[: room * most].split("\n"):
            part, at = printable(part), 0
            while (key or at < len(part)) and len(lines) < most:
                head = crop(part[at : at + 2 * room], room).rstrip(" ") or part[at : at + 1]
                lines.append([(crop(shorten(key, max(left - 2, 0)), left), DIM), (head, PLAIN)])
                key, at = "", at + len(head)
    return lines if len(lines) < most else [*lines, [("y copies all of it", DIM)]]
