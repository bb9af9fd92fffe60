"""Matching a user's regular expression. `re` cannot be interrupted in a thread, so the `regex` library does it."""

import re
from collections.abc import Callable
from typing import Any

import regex

from ...core.errors import TraceError
from ...core.progress import checkpoint

_QUICK_S = 0.01
_LIMIT_S = 1.0
"""For one text, and as much again for each megabyte of it."""
_MAX_SIZE = 200_000
_PIECE = re.compile(r"\\N\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?P<least>\d*)(?:,\d*)?\}|.", re.DOTALL)


def pattern_test(pattern: str) -> Callable[[str], Any]:
    """Whether a Python regular expression is found in a text. It ignores case unless it holds a capital."""
    plain = re.sub(r"\\.", "", pattern)
    try:
        re.compile(pattern)  # for Python's own syntax and messages
        search = regex.compile(_translated(pattern), regex.IGNORECASE if plain == plain.lower() else 0).search
    except (re.error, regex.error, RecursionError, OverflowError) as error:
        raise TraceError(str(error)) from None

    def test(text: str) -> Any:
        checkpoint()
        try:  # letting other threads run costs more than most matches do, so only the second try does
            return search(text, None, None, False, False, _QUICK_S)  # keywords take as long as a match
        except TimeoutError:
            checkpoint()
        try:
            return search(text, concurrent=True, timeout=_LIMIT_S * (1 + len(text) / 1e6))
        except TimeoutError:
            slow = f"the pattern {pattern[:60]!r} takes too long on {text[:40]!r}"
            raise TraceError(f"{slow}; avoid repeats within repeats") from None

    return test


def _translated(pattern: str) -> str:
    """`regex` reads `{e}` as a fuzzy match, and compiles a copy of a repeated part for each time that it must occur."""
    pieces, groups = [], [[0]]  # the compiled size of each part of each open group
    for found in _PIECE.finditer(pattern):
        piece = found[0]
        pieces.append(r"\{" if piece == "{" else piece)
        if piece == "(":
            groups.append([1])
        elif piece == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        elif piece == "+" or found["least"]:
            groups[-1][-1] *= int(found["least"] or 1) + 1
        else:
            groups[-1].append(1)
    if sum(map(sum, groups)) > _MAX_SIZE:
        raise TraceError(f"with its repeats written out, this pattern has over {_MAX_SIZE:,} parts")
    return "".join(pieces)
