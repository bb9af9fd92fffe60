"""The text of a filter.

    filter  = choice ...             all must hold
    choice  = both [or both ...]
    both    = operand [and operand ...]
    operand = not operand | ( filter ) | term

Names hold every character that is syntax here: `operator*`, `-[NSView draw]`, `(idle)`. So a word that can be read in
two ways is plain text if the trace has that text, and otherwise syntax.
"""

import operator
import re
from collections.abc import Callable, Iterator
from itertools import chain, product
from math import prod
from typing import Any, NamedTuple

from ...core.errors import TraceError
from ...core.units import parse_duration

TEXT_KEYS = ("name", "pattern", "detail", "category", "thread", "process", "track", "source", "kind", "args", "inside")
NUMBER_KEYS = ("pid", "tid", "depth", "value")
TIME_KEYS = ("dur", "self", "cpu")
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
MAX_NESTING = 32
MAX_TERMS = 10_000

_ALIASES = {"cat": "category", "duration": "dur", "is": "kind"}
_NEGATED_OPERATORS = {"!=": "=", "<>": "=", "!~": "~", "!:": ":"}
# These are compiled as they are used, since most commands have no filter.
_QUOTED = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
_KNOWN_KEY = rf"""{"|".join([*KEYS, *_ALIASES])}|args\.(?:{_QUOTED}|[^\s:=~<>!"']+)"""
_OPERATOR = r"<=|>=|<>|==|![=~:]|:(?!:)|[=~<>]"
_KEYED = rf"(?:{_KNOWN_KEY})\s*(?:{_OPERATOR})"
_TERM = rf"""(?x)
    (?:(?P<key>(?:{_KNOWN_KEY})(?=\s*(?:{_OPERATOR}))|[A-Za-z_]+(?=(?:{_OPERATOR})|\s+(?:[<>]=?|[=!]?=|~)\s))
    \s*(?P<op>{_OPERATOR})(?P<gap>\s*))?
    (?P<value>{_QUOTED}|[\d.]+\s+(?:[nuµμm]?s|min|h)(?!\S)|[^\s"']\S*|)"""
_SPACE = r"\s*"
# One `|` or `&` at the start of a word is text: `&str`.
_OR = r"(?i:or)(?![^\s(])|\|\||\|(?!\S)|(?<=[^\s(!])\|"
_AND = r"(?i:and)(?![^\s(])|&&|&(?!\S)|(?<=[^\s(!])&"
_NOT = rf"(?i:not)(?![^\s(])|!(?![=~])|-(?=[(\"']|{_KEYED})"
_TERM_END = rf"\s|$|{_OR}|{_AND}"
_JOINT = rf"(?<=[^&|(])(?:&&?|\|\||\|(?=!?{_KEYED}))(?=[^&|)>,*])"
"""An `and` or an `or` with no spaces around it."""
_BRACKET = rf"(?<![^\s(!:=~<>.&|-])(?:{_QUOTED})|\\.|[()]"
_WORDY_OPERATOR = r"\s+(?i:(?:not\s+)?(?:in|is|like|contains|matches|equals|between))\s"
_MISTAKES = (
    (r"[‘’“”`].*", "use plain quotes"),
    (r"[<>=!~]+|-|,|.*\w,", "this is not a term"),
    (r"=.*|[<>]=?-?\d.*", "write a comparison as dur>1ms or name=Layout"),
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
        key = f"{self.key}.{quote(self.arg)}" if self.arg else self.key
        return f"{'!' if self.negated else ''}{key}{self.op}{quote(self.value)}"

    def text_test(self) -> Callable[[str], Any]:
        """Substrings and patterns ignore case unless they hold a capital."""
        value = self.value
        if self.op == "=":
            return value.__eq__
        if self.op == "~":
            from .patterns import pattern_test

            return pattern_test(value)
        if self.op == ":":
            return (lambda text: value in text.lower()) if value == value.lower() else (lambda text: value in text)
        compare, number = COMPARISONS[self.op], float(value)

        def test(text: str) -> Any:
            try:
                return compare(float(text), number)
            except ValueError:
                return False

        return test


Clauses = list[list[Term]]
"""Clauses that must all hold, each a list of alternatives."""


def quote(text: str) -> str:
    """`text` as a value in a filter."""
    if re.fullmatch(r"[\w./+-]+", text) and text[0] != "-" and text.lower() not in ("or", "and", "not"):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def inside_filter(term: Term) -> str:
    """The filter for the spans that an `inside` term means: its value is a name, a pattern or itself a filter."""
    return term.value if term.op == ":" else f"name{term.op}{quote(term.value)}"


def search_filter(text: str) -> str:
    """A filter for what was typed as a search: itself if it has keys, else that phrase in a name or a detail."""
    keyed = re.search(rf"(?:^|[\s!(-]){_KEYED}", text)
    return text if keyed else f"name:{quote(text)} or detail:{quote(text)}"


def parse_filter(text: str, occurs: Callable[[Term], bool] = lambda _: True) -> Clauses:
    """`occurs` says whether any event of the trace passes a term. Without it, only some mistakes can be found."""
    return _Parser(text, occurs).filter(0)


class _Parser:
    def __init__(self, text: str, occurs: Callable[[Term], bool]) -> None:
        self._text, self._occurs = text, occurs
        self._at, self._end = 0, len(text)
        self._closers = dict(_bracket_pairs(text))

    def filter(self, depth: int) -> Clauses:
        """Up to `_end`, which is that of the text or of a group."""
        clauses: Clauses = []
        while self._skip_space():
            clauses += self._choice(depth)
        return clauses

    def _choice(self, depth: int) -> Clauses:
        start, choices = self._at, [self._both(depth)]
        while self._take(_OR):
            choices.append(self._both(depth))
        return self._any_of(choices, start)

    def _both(self, depth: int) -> Clauses:
        clauses = self._operand(depth)
        while self._take(_AND):
            clauses += self._operand(depth)
        return clauses

    def _operand(self, depth: int) -> Clauses:
        start = self._at
        if depth > MAX_NESTING:
            raise self._error(start, f"this is nested over {MAX_NESTING} deep")
        if joint := self._match(_OR) or self._match(_AND):
            raise self._error(start, f"`{joint[0]}` goes between two terms; quote it to find that text")
        if self._take(_NOT):
            return self._opposite(self._operand(depth + 1), start)
        closer = self._closers.get(start)
        if closer is not None and closer < self._end and re.compile(_TERM_END).match(self._text, closer + 1, self._end):
            return self._group(closer, depth)
        return self._term(self._end, depth)

    def _group(self, closer: int, depth: int) -> Clauses:
        start, whole = self._at, Term("name", ":", self._text[self._at : closer + 1])
        if not re.search(_KEYED, whole.value) and self._occurs(whole):
            clauses = [[whole]]
        else:
            self._at, self._end, outer_end = start + 1, closer, self._end
            if not (clauses := self.filter(depth + 1)):
                raise self._error(start, "there is nothing in these brackets")
            self._end = outer_end
        self._at = closer + 1
        return clauses

    def _term(self, end: int, depth: int) -> Clauses:
        start, found = self._at, re.compile(_TERM).match(self._text, self._at, end)
        assert found
        if not re.compile(_TERM_END).match(self._text, found.end(), end):
            reason = "put a space after the closing quote" if found["value"] else "this quote is never closed"
            raise self._error(found.end(), reason)
        term, negated = self._read(found)
        is_quoted = found["value"][0] in "\"'"
        joint = None if is_quoted else re.compile(_JOINT).search(self._text, found.start("value"), found.end())
        if joint and not (_is_text(term) and self._occurs(self._checked(term, found))):
            return self._term(joint.start(), depth)
        clauses, self._at = [[self._checked(term, found)]], found.end()
        if _is_text(term) and not is_quoted:
            clauses = self._as_syntax(term, found, depth) or clauses
        return self._opposite(clauses, start) if negated else clauses

    def _read(self, found: re.Match[str]) -> tuple[Term, bool]:
        """The term as it is written, and whether its operator negates it."""
        key, _, arg = (found["key"] or "name").partition(".")
        key, op, value = _ALIASES.get(key, key), found["op"] or ":", found["value"]
        if key not in KEYS:
            from difflib import get_close_matches

            close = get_close_matches(key.lower(), KEYS, 1)
            hint = f"did you mean {close[0]}?" if close else f"use one of {', '.join(KEYS)}, or quote the whole term"
            raise self._error(found.start(), f"no such key; {hint}")
        if not value or (found["gap"] and any(re.match(syntax, value) for syntax in (_KEYED, _OR, _AND))):
            raise self._error(found.start(), "a value must follow")
        if (
            not found["key"]
            and value in KEYS
            and (word := re.compile(_WORDY_OPERATOR).match(self._text, found.end(), self._end))
        ):
            raise self._error(found.end() + 1, f"`{word[0].strip()}` is no operator; use :, =, ~, < or >")
        if not found["key"] and value[0] == "(" and re.match(_KEYED, value.lstrip("(!")):
            raise self._error(found.start(), "this bracket is never closed")
        plain_op = "=" if op == "==" else _NEGATED_OPERATORS.get(op, op)
        return Term(key, plain_op, _unquote(value), arg=_unquote(arg)), op in _NEGATED_OPERATORS

    def _as_syntax(self, term: Term, found: re.Match[str], depth: int) -> Clauses | None:
        """What an unquoted value means if it looks like syntax, and no event has it as text."""
        value, place, is_bare = term.value, found.start("value"), not found["key"]
        if (term.op == "~" and value[0] != "=") or (term.key, term.op) == ("inside", ":"):
            return None
        if mistake := _mistake(value, is_bare):
            if self._occurs(term):
                return None
            raise self._error(place, f"{mistake}; no event has it as text")
        if is_bare and re.match(r"-[^\W\d]", value):
            if self._occurs(term):
                return None
            self._at = place + 1
            return self._opposite(self._operand(depth + 1), place)
        readings = _readings(term)
        if readings == [term] or self._occurs(term):
            return None
        return [[self._checked(reading, found) for reading in readings]]

    def _checked(self, term: Term, found: re.Match[str]) -> Term:
        try:
            _check(term)
        except (ValueError, TraceError, RecursionError) as error:
            raise self._error(found.start("value"), str(error)) from None
        return term

    def _any_of(self, choices: list[Clauses], place: int) -> Clauses:
        """`(a b) or c` is `(a or c) (b or c)`."""
        if len(choices) == 1:
            return choices[0]
        if prod(map(len, choices)) * sum(max(map(len, clauses)) for clauses in choices) > MAX_TERMS:
            raise self._error(place, f"with its brackets multiplied out, this has over {MAX_TERMS:,} terms")
        return [list(dict.fromkeys(chain(*clauses))) for clauses in product(*choices)]

    def _opposite(self, clauses: Clauses, place: int) -> Clauses:
        return self._any_of([[[term._replace(negated=not term.negated)] for term in terms] for terms in clauses], place)

    def _take(self, keyword: str) -> bool:
        """Step over it, to the term that must follow."""
        if not (self._skip_space() and (found := self._match(keyword))):
            return False
        self._at = found.end()
        if not self._skip_space():
            where = "before a term" if keyword == _NOT else "between two terms"
            raise self._error(found.start(), f"`{found[0]}` goes {where}; quote it to find that text")
        return True

    def _skip_space(self) -> bool:
        """Whether there is more."""
        if space := self._match(_SPACE):
            self._at = space.end()
        return self._at < self._end

    def _match(self, pattern: str) -> re.Match[str] | None:
        return re.compile(pattern).match(self._text, self._at, self._end)

    def _error(self, place: int, reason: str) -> FilterError:
        return FilterError(self._text, place, reason)


def _bracket_pairs(text: str) -> Iterator[tuple[int, int]]:
    opened = []
    for found in re.finditer(_BRACKET, text):
        if found[0] == "(":
            opened.append(found.start())
        elif found[0] == ")" and opened:
            yield opened.pop(), found.start()


def _is_text(term: Term) -> bool:
    return term.op in (":", "=", "~") and term.key not in (*TIME_KEYS, "depth", "value", "kind")


def _mistake(value: str, is_bare: bool) -> str | None:
    """What is wrong with an unquoted value, unless it is meant as text."""
    unclosed = value.count("(") - value.count(")")
    if unclosed > 0 and value[0] == "(":
        return "this bracket is never closed"
    if unclosed < 0 and value[-1] == ")":
        return "this closes no bracket"
    if is_bare and re.match(r"[\w.\[\]-]+(?:!?[=~]|:(?!:)|[<>]=?-?\d)", value):
        return f"no such key; use one of {', '.join(KEYS)}"
    return next((reason for pattern, reason in _MISTAKES if re.fullmatch(pattern, value)), None)


def _readings(term: Term) -> list[Term]:
    """The alternatives that a value stands for, when it is read as a pattern, a list or with wildcards."""
    value = term.value
    if term.op == "=" and value[0] == "~":
        return [term._replace(op="~", value=value[1:])]
    if re.search(r"^\^|\.[*+]|\w\$$|\\[dwsb.]", value):
        return [term._replace(op="~", value=f"^(?:{value})$" if term.op == "=" else value)]
    if re.fullmatch(r"[^|,<>()]+(?:[|,][^|,<>()]+)+", value):
        return [each for part in re.split("[|,]", value) for each in _readings(term._replace(value=part))]
    if "*" in value or "?" in value:
        return [term._replace(op="~", value="(?s)^" + re.escape(value).replace(r"\*", ".*").replace(r"\?", ".") + "$")]
    return [term]


def _check(term: Term) -> None:
    ordered = term.op[0] in "<>"
    if term.key in (*TIME_KEYS, "depth", "value") and term.op == "~":
        raise ValueError(f"compare {term.key} with <, = or >")
    if term.key in TIME_KEYS:
        parse_duration(term.value)
    elif ordered and term.key in TEXT_KEYS and not term.arg:
        raise ValueError(f"{term.key} is text: use :, = or ~")
    elif ordered or term.key in ("depth", "value"):
        if not re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", term.value):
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
