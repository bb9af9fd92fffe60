"""The args of events, from their lines."""

import re
from collections.abc import Callable, Container, Sequence
from functools import lru_cache, partial

import numpy as np

from ...core.arrays import groups
from ...core.model import Array
from ..contract import Args
from ..source import Source
from ..text.lines import lines_at
from .chunk import Chunk, Ranges
from .events import Form, Kinds, classify, classify_comments
from .graph import Step, parse_graph
from .heads import find_heads
from .payloads import ERRORS_32

_IN_COMMENTS = (Form.EVENT, Form.PLAIN, Form.ENTER, Form.EXIT, Form.MARKER)
_KEY = re.compile(r" \[?([A-Za-z_]\w*)=")
_ARGUMENT = re.compile(r'\b(\w+): ([^,"]*(?:(?:"[^"]*"|,(?! \w+: ))[^,"]*)*)')
_DECIMAL = re.compile(r"-?\d{1,20}")
_RETURN = re.compile(r"(?:0x)?([0-9a-f]{1,16})|NR -?\d+ = (\S+)")
_HEXADECIMAL = re.compile(r"0x[0-9a-f]{1,16}")
_RETURN_IN_GRAPH = re.compile(r"(?:ret ?)?= ?(-?\w+)\)? *(?:\*/)? *$")
_SHORT_TASK = r"(?P<{0}comm>.*):(?P<{0}pid>\d+) \[(?P<{0}prio>-?\d+)\]"
_SHORT_FORMS = {
    "sched_switch": re.compile(f"{_SHORT_TASK.format('prev_')} (?P<prev_state>\\S+) ==> {_SHORT_TASK.format('next_')}"),
    "sched_wakeup": re.compile(_SHORT_TASK.format("") + r".* CPU:(?P<target_cpu>\d+)"),
}


def read_args(source: Source, locators: Sequence[int]) -> list[Args]:
    """Lines that say the same share their args."""
    if not locators:
        return []
    lines = Chunk(b"".join(lines_at(source, locators))).ranges()
    heads = find_heads(lines)
    found = np.empty(len(locators), object)
    is_graph = np.ones(len(locators), bool)
    is_graph[heads.line] = False

    def parse(rows: Array, bodies: Ranges, parser: Callable[[str], Args]) -> None:
        texts, places = bodies.texts()
        found[rows] = np.fromiter(map(parser, texts), object, len(texts)).take(places)

    def parse_events(rows: Array, kinds: Kinds, forms: Container[Form] = tuple(Form)) -> None:
        for place, some in groups(kinds.places):
            if kinds.forms[place] in forms:
                parse(rows[some], kinds.body.take(some), _parser(kinds.forms[place], kinds.names[place]))

    parse_events(heads.line, classify(heads.rest))
    if len(rows := np.flatnonzero(is_graph)):
        parse(rows, lines.take(rows), _graph)
        graph = parse_graph(lines.take(rows))
        is_comment = graph.step == Step.COMMENT
        parse_events(rows[is_comment], classify_comments(graph.name.take(is_comment)), _IN_COMMENTS)
    args: list[Args] = found.tolist()
    return args


def _parser(form: Form, name: str) -> Callable[[str], Args]:
    if form == Form.EXIT or name == "sys_exit":
        return _return
    if short := _SHORT_FORMS.get(name.removesuffix("_new")):
        return partial(_scheduler, short)
    return {Form.GRAPH: _graph, Form.MARKER: _marker, Form.FUNCTION: _function, Form.ENTER: _entry}.get(form, _fields)


def _graph(body: str) -> Args:
    if "|" not in body:
        return _fields(body)
    returned = _RETURN_IN_GRAPH.search(body[-64:]) if "=" in body and ("}" in body or ");" in body) else None
    return {"ret": _returned(returned[1])} if returned else {}


def _marker(body: str) -> Args:
    return {} if body.partition("|")[0].strip() == "E" else {"text": body}


def _function(body: str) -> Args:
    return {"caller": body.rpartition("<-")[2].strip("- ")} if body else {}


def _entry(body: str) -> Args:
    return dict(_ARGUMENT.findall(body.removesuffix(")")))


def _return(body: str) -> Args:
    if match := _RETURN.fullmatch(body):
        return {"ret": _result(match[2] or f"0x{match[1]}")}
    return {key: _result(str(value)) if key == "ret" else value for key, value in _fields(body).items()}


def _result(text: str) -> int | str:
    """What a call returned: a two's complement of 64 bits, or of 32 if that makes it an error."""
    value = int(text, 16) if _HEXADECIMAL.fullmatch(text) else _value(text)
    if isinstance(value, str):
        return value
    if value in ERRORS_32:
        return value - ERRORS_32.stop
    return value - (1 << 64) if value >> 63 == 1 else value


def _returned(text: str) -> int | str:
    """What a kernel function returned. All but an error may be an address, and stays as it was printed."""
    result = _result(text)
    return result if isinstance(result, int) and -len(ERRORS_32) <= result < 0 else _value(text)


def _scheduler(short_form: re.Pattern[str], body: str) -> Args:
    if "] " in body and (match := short_form.fullmatch(body[:256])):
        return {key: text if key.endswith("comm") else _value(text) for key, text in match.groupdict().items()}
    return _fields(body, body.replace(" ==> ", " "))


def _fields(body: str, pairs: str = "") -> Args:
    parts = _KEY.split(" " + (pairs or body))
    if parts[0] and body:
        return {"text": body}
    return dict(zip(parts[1::2], map(_value, parts[2::2]), strict=True))


@lru_cache(maxsize=1 << 12)
def _value(text: str) -> int | str:
    """The `]` of `[action=TIMER]` is no part of it."""
    text = text if "[" in text else text.removesuffix("]")
    return int(text) if _DECIMAL.fullmatch(text) else text
