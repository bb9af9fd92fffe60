"""Markdown in which text stays text.

Backslashes would not do: trackers still turn `@name`, `#12`, `:smile:` and addresses into mentions and links.
Nothing does that inside code, so any word that is not plainly a word or a figure is set as code.
"""

import re
from collections.abc import Iterable
from itertools import groupby

from .text import printable

_WORD = re.compile(r"""\(?['"]?(?:[^\W_]|(?<=\d)[.:](?=\d)|(?<=\w)[-/',]|[%×])+['"]?\)?[.,;:!?]*|[-+=<>·…]""")
_OPENS_A_BLOCK = re.compile(r"\A(\d*)(\A[-+=>]|(?<=\d)[.)](?= |\Z))")
_ENDING = re.compile(r"(.+?)([.,;:]?)\Z")


def inline(text: str) -> str:
    """One line, for a paragraph, a heading or an item of a list."""
    parts = []
    for is_plain, words in groupby(printable(text).split(), lambda word: bool(_WORD.fullmatch(word))):
        part = " ".join(words)
        parts.append(part if is_plain else _ENDING.sub(lambda found: _code(found[1]) + found[2], part))
    return _OPENS_A_BLOCK.sub(r"\1\\\2", " ".join(parts))


def block(lines: Iterable[str], language: str = "text") -> str:
    text = "\n".join(printable(line).rstrip() for line in lines)
    fence = _longer_than_backticks(text).ljust(3, "`")
    return f"{fence}{language}\n{text}\n{fence}"


def _code(text: str) -> str:
    ticks = _longer_than_backticks(text)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _longer_than_backticks(text: str) -> str:
    return max(re.findall("`+", text), default="") + "`"
