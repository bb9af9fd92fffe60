"""The args of events, from their lines."""

import re
from collections.abc import Sequence

from ..contract import Args
from ..source import Source
from .chunk import MAX_LINE_BYTES, Chunk, decoded
from .events import Form, classify
from .heads import find_heads

_KEY = re.compile(r"(?:^| )\[?([A-Za-z_]\w*)=")
_ARGUMENT = re.compile(r'(\w+): ((?:[^,"]|"[^"]*"|,(?! \w+: ))*)')
_DECIMAL = re.compile(r"-?\d{1,20}")
_RETURN = re.compile(r"(?:0x)?([0-9a-f]{1,16})|NR -?\d+ = (-?\d{1,20})")
_RETURN_IN_GRAPH = re.compile(r"(?:ret ?)?= ?(-?\w+)\)? *(?:\*/)? *$")
_SHORT_TASK = r"(?P<{0}comm>.*):(?P<{0}pid>\d+) \[(?P<{0}prio>-?\d+)\]"
_SHORT_FORMS = {
    "sched_switch": re.compile(f"{_SHORT_TASK.format('prev_')} (?P<prev_state>\\S+) ==> {_SHORT_TASK.format('next_')}"),
    "sched_wakeup": re.compile(_SHORT_TASK.format("") + r".* CPU:(?P<target_cpu>\d+)"),
}
_READ_BYTES = 4 * MAX_LINE_BYTES


def read_args(source: Source, locators: Sequence[int]) -> list[Args]:
    lines, start, held = [], 0, b""
    for locator in locators:
        if locator + MAX_LINE_BYTES > start + _READ_BYTES or not held:
            start, held = locator, source.read(locator, locator + _READ_BYTES)
        at = locator - start
        end = held.find(b"\n", at, at + MAX_LINE_BYTES)
        lines.append(held[at : end if end >= 0 else at + MAX_LINE_BYTES] + b"\n")
    chunk = Chunk(b"".join(lines))
    heads = find_heads(chunk.ranges())
    kinds = classify(heads.rest)
    bodies = decoded(chunk.slices(kinds.body.start, kinds.body.stop))
    events = dict(zip(heads.line.tolist(), zip(kinds.places.tolist(), bodies, strict=True), strict=True))
    found = []
    for number, line in enumerate(lines):
        if number in events:
            place, body = events[number]
            found.append(_args(kinds.forms[place], kinds.names[place], body))
        else:
            found.append(_args(Form.GRAPH, "", line.decode(errors="replace").rstrip()))
    return found


def _args(form: Form, name: str, body: str) -> Args:
    if form == Form.GRAPH and "|" in body:
        returned = _RETURN_IN_GRAPH.search(body[-64:]) if "}" in body or ");" in body else None
        return {"ret": _value(returned[1])} if returned else {}
    if form == Form.MARKER and body.partition("|")[0].strip() == "E":
        return {}
    if form == Form.FUNCTION:
        return {"caller": body.rpartition("<-")[2].strip("- ")} if body else {}
    if (form == Form.EXIT or name == "sys_exit") and (match := _RETURN.fullmatch(body)):
        return {"ret": int(match[2]) if match[2] else (int(match[1], 16) ^ 1 << 63) - (1 << 63)}
    if form == Form.ENTER:
        return dict(_ARGUMENT.findall(body.removesuffix(")")))
    if (short := _SHORT_FORMS.get(name.removesuffix("_new"))) and (match := short.fullmatch(body[:256])):
        return {key: text if key.endswith("comm") else _value(text) for key, text in match.groupdict().items()}
    before, *pairs = _KEY.split(body.replace(" ==> ", " ") if name == "sched_switch" else body)
    if before or form == Form.MARKER:
        return {"text": body}
    return {
        key: _value(text if "[" in text else text.removesuffix("]"))
        for key, text in zip(*[iter(pairs)] * 2, strict=True)
    }


def _value(text: str) -> int | str:
    return int(text) if _DECIMAL.fullmatch(text) else text
