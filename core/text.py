"""Text from a trace, made safe for a terminal."""

import json
import locale
import os
import re
import shlex
import unicodedata

_ASCII_TERMINALS = re.compile(r"vt\d+.*|dumb|ansi")
_LOOK_ALIKES = str.maketrans({"µ": "u", "…": "~", "·": "-", "–": "-", "×": "x", "→": ">", "←": "<", "⇒": ">", "Δ": "d"})
_UNUSUAL = re.compile(r"[^\0-\x7fµ·×¶–…•→←─-◆]")
"""All but ASCII, our own signs, and lines and blocks. Those take one cell each, and need no table of widths."""


def printable(text: str) -> str:
    """Control, direction and other invisible characters become escapes such as `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_json(text: str) -> str:
    """The same JSON, with escapes for those characters. Only its strings may hold any."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def shell_word(text: str) -> str:
    """Quoted for a shell. Those characters become octal escapes within `$'...'`, which bash, zsh and ash read."""
    if text.isprintable():
        return shlex.quote(text)
    parts = (
        each if each.isprintable() and each not in "\\'!" else "".join(f"\\{byte:03o}" for byte in os.fsencode(each))
        for each in text
    )
    return f"$'{''.join(parts)}'"


def to_ascii(text: str) -> str:
    """Seven-bit text that takes as many cells."""
    if text.isascii():
        return text
    return "".join(each if each.isascii() else _stand_in(each) for each in text.translate(_LOOK_ALIKES))


def _stand_in(character: str) -> str:
    base, cells = unicodedata.normalize("NFD", character)[0], width(character)
    return base if base.isascii() and cells == 1 else "?" * cells


def wants_ascii() -> bool:
    """Whether the locale or the terminal is unlikely to show anything else."""
    chosen = next((value for name in ("LC_ALL", "LC_CTYPE", "LANG") if (value := os.environ.get(name))), "")
    # Python replaces a C locale by UTF-8 for itself, and says so by setting LC_CTYPE.
    coerced = chosen == "C.UTF-8" and os.environ.get("LC_CTYPE") == chosen and os.environ.get("LANG") in ("C", "POSIX")
    is_utf8 = "utf8" in (chosen or locale.getencoding()).lower().replace("-", "")
    return coerced or not is_utf8 or bool(_ASCII_TERMINALS.fullmatch(os.environ.get("TERM", "")))


def is_narrow(text: str) -> bool:
    """Whether each character takes one cell."""
    return text.isascii() or not _UNUSUAL.search(text) or all(width(each) == 1 for each in set(text))


def width(text: str) -> int:
    """In terminal cells."""
    if text.isascii() or not _UNUSUAL.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def crop(text: str, cells: int) -> str:
    """The start of `text`, in exactly this many cells."""
    if text.isascii() or not _UNUSUAL.search(text):
        return text[: max(cells, 0)].ljust(cells)
    from rich.cells import set_cell_size

    return set_cell_size(text, max(cells, 0))


def elide(text: str, cells: int, end_cells: int = 0) -> str:
    """In at most this many cells: its start, an ellipsis, and up to `end_cells` of its end."""
    if width(text := _ends(text, cells)) <= cells:
        return text
    if cells < 2:
        return crop(text, cells)
    end = text[max(len(text) - end_cells, 0) :]
    while width(end) > end_cells:
        end = end[1:]
    return f"{crop(text, cells - 1 - width(end))}…{end}"


def shorten(text: str, cells: int) -> str:
    """Printable, and elided in the middle: names often differ only at their ends."""
    return elide(printable(_ends(text, cells)), cells, (cells - 1) // 2)


def _ends(text: str, cells: int) -> str:
    """Of a very long text, more than enough to fill these cells."""
    return text[: 4 * cells + 4] + text[-4 * cells - 4 :] if len(text) > 8 * cells + 8 else text
