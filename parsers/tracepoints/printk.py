"""The text of a `trace_printk`, whose record holds only its format's address and the arguments."""

import re

from .descriptions import Descriptions, Stream, Unreadable

_CONVERSION = re.compile(
    r"%(?P<flags>[-+ #0]*)(?P<width>\*|\d*)(?:\.(?P<precision>\*|\d*))?(?P<length>hh|h|ll|[lLzZt]?)"
    r"(?P<type>[diuxXocs%]|p[a-zA-Z0-9]*)",
    re.ASCII,
)
_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_SYMBOLS, _ADDRESSES = ("ps", "pS", "pf", "pF"), ("p", "px", "pK", "pe")
"""The kernel stores any other kind of pointer as the text that it prints."""
_MAX_WIDTH = 256


def formatted(descriptions: Descriptions, format: str, arguments: bytes) -> str:
    """The format itself, if the arguments do not fit it."""
    stream = Stream.of(arguments, descriptions.order)

    def integer(size: int, is_signed: bool = False) -> int:
        stream.position += -stream.position % min(size, 4)
        return stream.number(_CODES[size].lower() if is_signed else _CODES[size])

    def width(text: str) -> int:
        return max(min(integer(4, True) if text == "*" else int(text[:9] or 0), _MAX_WIDTH), -_MAX_WIDTH)

    def convert(match: re.Match[str]) -> str:
        flags, least, most, length, type = match.groups()
        if type == "%":
            return "%"
        layout = f"%{flags}{width(least) or ''}" + ("" if most is None else f".{max(width(most), 0)}")
        if type[:2] in _SYMBOLS:
            return (layout + "s") % descriptions.symbols([integer(descriptions.long_bytes)])[0]
        if type[:2] in _ADDRESSES:
            return (layout + "x") % integer(descriptions.long_bytes)
        if type[0] in "sp":
            return (layout + "s") % stream.string()
        size = 1 if type == "c" else {"hh": 1, "h": 2, "": 4, "ll": 8, "L": 8}.get(length, descriptions.long_bytes)
        return (layout + type) % integer(size, type in "di")

    try:
        return _CONVERSION.sub(convert, format)
    except Unreadable:
        return format
