"""One event in words: on the status line, and in full."""

from typing import Any

import msgspec

from ...analysis.events.records import Event, records
from ...analysis.profiles.chart import stack_lines
from ...analysis.profiles.profile import Profile
from ...analysis.timeline.flows import flow_points
from ...core.errors import TraceError
from ...core.model import Kind
from ...core.text import crop, printable, shorten
from ...core.units import format_bytes, format_duration, format_number, format_time
from ...index.reading.args import encoded_args
from ...index.reading.name_statistics import stored_for
from ...index.reading.store import Index
from ...parsers.contract import decode_json
from .line import Line, facts
from .styles import BOLD, DIM, PLAIN

_MAX_LINES = 5000
_MAX_ARGS_BYTES = 1 << 20


def event_record(index: Index, id: int) -> Event:
    return next(records(index.events(id), with_args=False))[0]


def event_status(index: Index, id: int, width: int, precision_ns: int = 1000) -> Line:
    columns, event = index.events(id), event_record(index, id)
    if event.kind == "counter":
        first = f"= {format_number(event.value or 0)}"
    elif event.kind in ("span", "activity"):
        first = format_duration(event.duration_ns) + (" unfinished" if event.unfinished else "")
        first += f" (self {format_duration(event.self_ns)})" if event.self_ns < event.duration_ns else ""
    else:
        first = event.kind
    first += f" at {format_time(event.start_ns - index.header.start_ns, min(precision_ns, 10**6))}"
    linked = [key for key, forward in (("[f", False), ("]f", True)) if flow_points(index, id, forward)]
    among = _among_its_name(index, id) if event.kind == "span" else []
    thread = index.catalog.threads[columns["thread"][0]]
    others = [
        shorten(event.category.removeprefix("disabled-by-default-"), max(width // 4, 12)),
        *among[:1],
        f"flows {' '.join(linked)}" if linked else "",
        printable(thread.label[:200]),
        *among[1:],
    ]
    return facts(f"{event.name} {event.detail[:500]}".rstrip(), first, others, width, BOLD)


def _among_its_name(index: Index, id: int) -> list[str]:
    event = index.events(id)
    if not (stored := stored_for(index, int(event["name"][0]))):
        return []
    row = {key: int(values[0]) for key, values in stored.items()}
    if row["count"] == 1:
        return ["the only one"]
    place = "slowest" if event["duration"][0] == row["max"] else "one"
    return [f"{place} of {format_number(row['count'])}", f"p50 {format_duration(row['p50'])}"]


def describe_event(index: Index, id: int, profile: Profile | None = None) -> list[tuple[str, str]]:
    """Keys and values, starting with what the status line has no room for: a sample's stack, and the args."""
    columns, event = index.events(id), event_record(index, id)
    thread, origin = index.catalog.threads[columns["thread"][0]], index.header.start_ns
    stack = stack_lines(profile, id) if profile and event.kind == "sample" else []
    try:
        args = _args(encoded_args(columns)[0])
    except TraceError as error:
        args = [("args", str(error))]
    times, size = format_time(event.start_ns - origin, 1), ("", "")
    if columns["kind"][0] in (Kind.SPAN, Kind.ACTIVITY):
        times += f" to {format_time(int(columns['end'][0]) - origin, 1)}" + (", unfinished" if event.unfinished else "")
        among = _among_its_name(index, id) if event.kind == "span" else []
        size = (
            "duration",
            ", ".join([format_time(event.duration_ns, 1), f"self {format_time(event.self_ns, 1)}", *among]),
        )
    elif event.value is not None:
        size = ("value" if event.kind == "counter" else "count", repr(event.value))
    place = thread.label if thread.tid is None else f"{thread.label}, in {thread.process_label}"
    before = [("stack", "\n".join(stack)), ("name", event.name), ("detail", event.detail)]
    after = [size, ("time", times), ("category", event.category), ("thread", place)]
    return [*(pair for pair in before if pair[1]), *args, *(pair for pair in after if pair[1])]


def _args(json: bytes) -> list[tuple[str, str]]:
    """With the keys that a filter takes."""
    if len(json) > _MAX_ARGS_BYTES:
        return [("args", f"{format_bytes(len(json))}, which begin\n{json[:_MAX_ARGS_BYTES].decode(errors='ignore')}")]
    return flatten({f"args.{key}": value for key, value in decode_json(json).items()})


def flatten(record: dict[str, Any]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    pending: list[tuple[str, object]] = list(reversed(record.items()))
    while pending and len(pairs) < _MAX_LINES:
        key, value = pending.pop()
        if isinstance(value, dict) and value:
            pending += [(f"{key}.{inner}", item) for inner, item in reversed(value.items())]
        elif isinstance(value, list) and any(isinstance(item, dict | list | str) for item in value[:_MAX_LINES]):
            pending += [(f"{key}.{place}", item) for place, item in enumerate(value[:_MAX_LINES])][::-1]
        else:
            pairs.append((key, value if isinstance(value, str) else msgspec.json.encode(value).decode()))
    return pairs


def pair_lines(pairs: list[tuple[str, str]], width: int) -> list[Line]:
    """Two columns, with long values wrapped."""
    left = min(max((len(key) for key, _ in pairs), default=0), max(width // 3, 4)) + 2
    room = max(width - left, 4)
    lines: list[Line] = []
    for key, value in pairs:
        for part in value[: room * _MAX_LINES].split("\n"):
            part = printable(part)
            while (key or part) and len(lines) < _MAX_LINES:
                head = crop(part[: 2 * room], room).rstrip(" ") or part[:1]
                lines.append([(crop(shorten(key, left - 2), left), DIM), (head, PLAIN)])
                key, part = "", part[len(head) :]
    return lines if len(lines) < _MAX_LINES else [*lines, [("y copies all of it", DIM)]]
