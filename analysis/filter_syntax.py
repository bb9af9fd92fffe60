"""The text of a filter: terms that must all hold, where `or` joins a term to the one before."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..parsers.errors import TraceError
from .units import parse_duration

TEXT_KEYS = ("name", "detail", "category", "thread", "process", "track", "kind", "args", "inside")
NUMBER_KEYS = ("pid", "tid", "depth", "value")
TIME_KEYS = ("dur", "self")
KEYS = (*TEXT_KEYS, *NUMBER_KEYS, *TIME_KEYS)
KINDS = ("span", "async", "instant", "counter", "sample", "state", "device", "unfinished")
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    ":": operator.eq,
}

_ALIASES = {"cat": "category", "duration": "dur", "is": "kind"}
_QUOTED = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
_TERM = re.compile(
    rf"""(?P<not>!?)
    (?:(?P<key>[A-Za-z_]+|args\.(?:{_QUOTED}|[^\s:=~<>!"']+))(?P<op><=|>=|!=|:(?!:)|[=~<>]))?
    (?P<value>{_QUOTED}|[^\s"']\S*|)""",
    re.VERBOSE,
)


class FilterError(TraceError):
    def __init__(self, text: str, position: int, reason: str) -> None:
        super().__init__(f"bad filter at column {position + 1}, {text[position : position + 20]!r}: {reason}")
        self.text, self.position, self.reason = text, position, reason


class Term(NamedTuple):
    key: str
    op: str
    value: str
    negated: bool = False
    arg: str = ""
    """For `args.KEY`, the key."""

    def __str__(self) -> str:
        return f"{'!' * self.negated}{self.key}{f'.{quote(self.arg)}' if self.arg else ''}{self.op}{quote(self.value)}"

    def text_test(self) -> Callable[[str], Any]:
        """Substrings and patterns ignore case unless they hold a capital."""
        value = self.value
        if self.op == "=":
            return value.__eq__
        if self.op == "~":
            return re.compile(
                value, 0 if re.sub(r"\\.", "", value) != re.sub(r"\\.", "", value).lower() else re.I
            ).search
        if self.op == ":":
            return (lambda text: value in text.lower()) if value == value.lower() else (lambda text: value in text)
        compare, number = COMPARISONS[self.op], float(value)

        def test(text: str) -> Any:
            try:
                return compare(float(text), number)
            except ValueError:
                return False

        return test


def quote(text: str) -> str:
    """`text` as a value in a filter."""
    if re.fullmatch(r"[\w./+-]+", text) and text != "or":
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def inside_filter(term: Term) -> str:
    """The filter for the spans that an `inside` term means: its value is a name, a pattern or itself a filter."""
    return term.value if term.op == ":" else f"name{term.op}{quote(term.value)}"


def search_filter(text: str) -> str:
    """A filter for what was typed as a search: itself if it has keys, else that phrase in a name or a detail."""
    keyed = re.search(rf"(?:^|[\s!])(?:{'|'.join([*KEYS, *_ALIASES])}|args\.\S+?)(?:!=|:(?!:)|[=~<>])", text)
    return text if keyed else f"name:{quote(text)} or detail:{quote(text)}"


def parse_filter(text: str) -> list[list[Term]]:
    """Clauses that must all hold, each a list of alternatives."""
    clauses: list[list[Term]] = []
    position, joining = 0, None
    while (position := len(text) - len(text[position:].lstrip())) < len(text):
        found = _TERM.match(text, position)
        assert found
        if text[found.end() : found.end() + 1].strip():
            reason = "put a space after the closing quote" if found["value"] else "this quote is never closed"
            raise FilterError(text, found.end(), reason)
        if found[0] == "or":
            if joining is not None or not clauses:
                raise FilterError(text, position, "`or` goes between two terms")
            joining = position
        elif joining is not None:
            clauses[-1].append(_term(text, found))
            joining = None
        else:
            clauses.append([_term(text, found)])
        position = found.end()
    if joining is not None:
        raise FilterError(text, joining, "`or` goes between two terms")
    return clauses


def _term(text: str, found: re.Match[str]) -> Term:
    key, _, arg = (found["key"] or "name").partition(".")
    key, op, negated = _ALIASES.get(key, key), found["op"] or ":", bool(found["not"])
    if op == "!=":
        op, negated = "=", not negated
    if key not in KEYS:
        from difflib import get_close_matches

        close = get_close_matches(key, KEYS, 1)
        hint = f"did you mean {close[0]}?" if close else f"use one of {', '.join(KEYS)}, or quote the whole term"
        raise FilterError(text, found.start("key"), f"no such key; {hint}")
    term = Term(key, op, _unquote(found["value"]), negated, _unquote(arg))
    try:
        if not found["value"]:
            raise ValueError("a value must follow")
        _check(term)
    except (ValueError, TraceError, re.error, RecursionError, OverflowError) as error:
        raise FilterError(text, found.start("value") if found["value"] else found.start(), str(error)) from None
    return term


def _check(term: Term) -> None:
    ordered = term.op[0] in "<>"
    if term.key in (*TIME_KEYS, "depth", "value") and term.op == "~":
        raise ValueError(f"compare {term.key} with <, = or >")
    if term.key in TIME_KEYS:
        parse_duration(term.value)
    elif ordered and term.key in TEXT_KEYS and not term.arg:
        raise ValueError(f"{term.key} is text: use :, = or ~")
    elif ordered or term.key in ("depth", "value"):
        if not re.fullmatch(r"[-+]?(\d++(\.\d*+)?|\.\d+)(e[-+]?\d+)?", term.value):
            raise ValueError("this is not a number")
    elif term.key == "inside":
        parse_filter(inside_filter(term))
    elif term.key == "kind" and term.value not in KINDS:
        raise ValueError(f"kind is one of {', '.join(KINDS)}")
    else:
        term.text_test()


def _unquote(value: str) -> str:
    if value[:1] == '"':
        return re.sub(r'\\(["\\])', r"\1", value[1:-1])
    return value[1:-1] if value[:1] == "'" else value
