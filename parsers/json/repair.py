"""Reading one JSON object that may be damaged.

Text here is the file's bytes decoded as Latin-1, so that a position in it is a byte offset.
"""

import json
import re
from enum import Enum, auto
from typing import Any, NamedTuple

MAX_NESTING = 200
_LONGEST_WORD = 16

# A repeated group takes memory for each round, so a string is matched a bounded part at a time.
_VALID_PART = re.compile(r'(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}){0,1024}')
_CUT_ESCAPE = re.compile(r"(?:\\(?:u[0-9a-fA-F]{0,3})?)?\Z")
_TOKEN = re.compile(
    r"""\s*+(?:(?P<mark>[][{}:,])
    |(?P<string>"[^"\\]*+")
    |(?P<quote>")
    |(?P<plain>(?:-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null)(?=[]},\s]))
    |(?P<word>[^][{}:,"\s]++(?=[]},\s])))""",
    re.VERBOSE | re.ASCII,
)
_CUT_TOKEN = re.compile(r'\s*+[^][{}:,"\s]*+\Z', re.ASCII)
DECIMAL_COMMA = re.compile(r"-?(?:0|[1-9]\d*+),\d++(?:[eE][-+]?\d++)?", re.ASCII)
"""A number that a program printed in its user's locale."""
_SURROGATE = re.compile("[\ud800-\udfff]")


class Failure(Enum):
    BROKEN = auto()
    CUT = auto()
    """The text ends inside the object."""


class Object(NamedTuple):
    end: int
    members: dict[str, Any]
    """For looking at keys; its strings may be garbled."""
    mended: str | None
    """Valid JSON for it, if the file's own text is not."""


Failures = dict[int, Failure]
"""By the offset of the opening bracket. What fails inside an object fails for all that are open around it."""


def string_end(text: str, start: int) -> int | None:
    """The end of the string whose quote is at `start`; None if the text ends first.

    One with an invalid escape, such as a Windows path, ends at its second quote whatever comes before that.
    """
    position = start + 1
    while (part := _VALID_PART.match(text, position)) and part.end() > position:
        position = part.end()
    if text.startswith('"', position):
        return position + 1
    return None if _CUT_ESCAPE.match(text, position) else text.find('"', start + 1) + 1 or None


def _refuse(word: str) -> None:
    raise ValueError(word)


_strict = json.JSONDecoder(parse_constant=_refuse)


def read_object(text: str, start: int, failures: Failures) -> Object | Failure:
    """The object whose `{` is at `start`. With the same `failures`, trying every brace of a text takes linear time."""
    if start in failures:
        return failures.pop(start)
    size = 1 << 12  # an error counts the lines before it, so `json` gets only a window of the text
    while True:
        try:
            members, length = _strict.raw_decode(text[start : start + size])
        except json.JSONDecodeError as error:
            ran_out = error.pos > size - _LONGEST_WORD or error.msg.startswith("Unterminated")
            if ran_out and start + size < len(text):
                size *= 8
                continue
            # Valid up to where the text ends: a large event comes in growing windows, and is not mended in each.
            rest = text[start + error.pos : start + error.pos + _LONGEST_WORD]
            if error.msg.startswith("Unterminated") or (len(rest) < _LONGEST_WORD and "}" not in rest):
                return Failure.CUT
        except (ValueError, RecursionError):
            pass
        else:
            return Object(start + length, members, None)
        return mend_object(text, start, failures)


def mend_object(text: str, start: int, failures: Failures | None = None) -> Object | Failure:
    """Follow JSON's grammar token by token, rewriting bare words, missing values, decimal commas and bad strings."""
    failures = {} if failures is None else failures
    parts: list[str] = []
    opened: list[int] = []  # the offsets of the brackets that are open
    wanted, position, failure = "value", start, Failure.BROKEN
    while token := _TOKEN.match(text, position):
        position, kind = token.end(), token.lastgroup or ""
        found, at = token[kind], token.start(kind)
        in_object = bool(opened) and text[opened[-1]] == "{"
        if kind != "mark":
            if wanted != "value" and not (wanted == "key" and found[0] == '"'):
                break
            wanted = "comma" if wanted == "value" else "colon"
            if kind == "quote":
                if (end := string_end(text, at)) is None:
                    failure = Failure.CUT
                    break
                kind, found, position = "string", text[at:end], end
            elif kind == "plain" and in_object and (number := DECIMAL_COMMA.match(text, at)):  # no key is a number
                found, position = number[0].replace(",", "."), number.end()
            parts.append(_mend_token(kind, found))
            continue
        if found in ",}" and parts[-1:] == [":"]:
            parts.append("null")
            wanted = "comma"
        if found in "{[" and wanted == "value":
            opened.append(at)
            wanted = "key" if found == "{" else "value"
            if len(opened) > MAX_NESTING:
                failures[opened[-MAX_NESTING - 1]] = Failure.BROKEN
            if len(opened) > 2 * MAX_NESTING:  # far enough to have ruled out half of what was read
                return Failure.BROKEN
        elif found == ":" and wanted == "colon":
            wanted = "value"
        elif found == "," and wanted == "comma":
            wanted = "key" if in_object else "value"
        elif found == ("}" if in_object else "]") and wanted != "colon":
            if parts[-1] == ",":
                parts.pop()
            opened.pop()
            wanted = "comma"
        else:
            break
        parts.append(found)
        if not opened:
            mended = "".join(parts)
            return failures.pop(start, None) or Object(position, json.loads(mended), mended)
    else:
        failure = Failure.CUT if _CUT_TOKEN.match(text, position) else Failure.BROKEN
    for at in opened:
        failures.setdefault(at, failure)
    return failures.pop(start, failure)


def _mend_token(kind: str, token: str) -> str:
    if kind == "plain" and len(token) < 300 and (token[-1].isalpha() or abs(float(token)) < float("inf")):
        return token
    token = token.encode("latin-1").decode(errors="replace")
    if kind == "string":
        try:
            token = _SURROGATE.sub("\ufffd", json.loads(token, strict=False)) if "\\" in token else token[1:-1]
        except ValueError:  # an invalid escape, so every backslash is meant as it stands
            token = token[1:-1]
    return json.dumps(token)
