"""The role of each byte in an event, which `repeats` then applies to all events that are laid out like it.

    {"ts":10.5,"ph":"B","name":"f","args":{"at":"0x7f"}}
          LD D       T          T                AAAA       the others are FIXED

Only times, ids and args that no column holds may vary among repeats, and only if they are spelled plainly.
"""

import re
import struct
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from ...core.model import Array
from .decoding import DETAIL_KEYS, KEEPS_ARGS

MAX_DIGITS = {"ts": 16, "dur": 16, "tts": 12, "tdur": 12, "id": 16}
"""Of the values that are lifted out of events. The decoder reads times of so many digits exactly."""
MAX_DECIMALS = 3
PLACES = ("stop", "size", "decimals")
"""Where a lifted value ends, or has its point; its bytes before that, or 0 if it is not lifted; its decimals."""


class Role(IntEnum):
    FIXED = 0
    """The same in all events of the layout."""
    TELLING = 1
    """It tells one event from another: any byte but a quote or a backslash."""
    DIGIT = 2
    LEADING = 3
    """The first of several digits."""
    LEADING_TIME = 4
    """The first of as many digits as a time can have."""
    ANY = 5
    """Any byte but a backslash. Layouts differ where one has a byte below `0` or beyond ASCII, such as a quote."""
    BEYOND = 6


# A byte suits its role if it is at most `span` above `low`, wrapping round. With 0 and 0 it is kept as it is.
_LOWS = bytes([0, 0, *b"011]", 0]).ljust(256)
_SPANS = bytes([0, 0, 9, 8, 2, 254, 255]).ljust(256)
_TELLING = bytes(Role.FIXED if byte in b'"\\' else Role.TELLING for byte in range(256))
_ANY = bytes(Role.ANY if ord("0") <= byte < 128 else Role.TELLING for byte in range(256))
_DIGIT, _LEADING, _LEADING_TIME, _BEYOND = (bytes([role]) for role in Role if role not in (0, 1, 5))
_KEYS = {key.encode(): (len(PLACES) * place, digits) for place, (key, digits) in enumerate(MAX_DIGITS.items())}
_FACTS = struct.Struct(f"={len(MAX_DIGITS) * len(PLACES)}h??")
_TEXT = rb'"([^"\\]*+(?>(?:\\.[^"\\]*+)*))"'
_VALUE = re.compile(
    rb"(?>(?:%b\s*+:\s*+)?)" % _TEXT
    + rb"(?:%b|(-?)(0|[1-9]\d*+)(?:\.(\d++))?(?=[\s,}\]])|([{\[])|([}\]])|([\w.+-]++))" % _TEXT
)
_KEY, _STRING, _SIGN, _WHOLE, _FRACTION, _OPENING, _CLOSING, _OTHER = range(1, 9)
_ESCAPE = re.compile(rb"\\(?:u.{4}|.)")
_ESCAPED_LETTER = re.compile(rb"\\u00[4-7]")
_KEPT = re.compile(rb'"(?:%b)"|%b' % ("|".join(KEEPS_ARGS).encode(), _ESCAPED_LETTER.pattern))


@cache
def record_type(width: int) -> np.dtype[np.void]:
    """What `measure` returns. `is_loose` says that the id or the args may vary."""
    rows: list[Any] = [(name, np.uint8, width) for name in ("low", "span", "roles", "example")]
    return np.dtype(
        [*rows, ("places", np.int16, (len(MAX_DIGITS), len(PLACES))), ("is_loose", bool), ("is_measured", bool)]
    )


def measure(event: bytes, width: int) -> bytes:
    """If this is no valid JSON, then neither is any event that `fits` the result."""
    roles, places = bytearray(len(event)), [0] * (len(MAX_DIGITS) * len(PLACES))
    may_be_loose, is_loose = not _KEPT.search(event), False
    lifted = {} if _ESCAPED_LETTER.search(event) else _KEYS
    depth, outer = 0, b""
    for match in _VALUE.finditer(event):
        kind, key = match.lastindex or 0, match[_KEY]
        if depth == 1:
            outer = key
        if kind in (_OPENING, _CLOSING):
            depth += 1 if kind == _OPENING else -1
            continue
        start, stop = match.span(_WHOLE if kind == _FRACTION else kind)
        decimals = match.end() - stop - 1 if kind == _FRACTION else 0
        varies = kind != _OTHER
        if depth == 1 and key in lifted:
            place, digits = lifted[key]
            varies &= not match[_SIGN] and event.find(b'"%b"' % key, stop) < 0  # of two, the last counts
            if key == b"id":
                varies &= may_be_loose and not decimals and (kind == _STRING or stop - start <= digits)
                varies &= b"\\" not in match[kind]
                is_loose |= varies
            else:
                varies &= kind != _STRING and stop - start <= digits and decimals <= MAX_DECIMALS
            if varies:
                places[place : place + len(PLACES)] = stop, stop - start, decimals
        else:
            varies &= may_be_loose and outer == b"args" and key not in DETAIL_KEYS
            is_loose |= varies
        if not varies:
            stop = stop if kind == _STRING else match.end()
            roles[start:stop] = event[start:stop].translate(_TELLING)
        elif kind == _STRING:
            roles[start:stop] = match[kind].translate(_ANY)
            for escape in _ESCAPE.finditer(event, start, stop) if b"\\" in match[kind] else ():
                roles[escape.start() : escape.end()] = bytes(len(escape[0]))
        else:
            is_longest = depth == 1 and stop - start == MAX_DIGITS["ts"] and key != b"id"
            first = _DIGIT if stop - start == 1 else _LEADING_TIME if is_longest else _LEADING
            roles[start:stop] = first.ljust(stop - start, _DIGIT)
            roles[stop + 1 : stop + 1 + decimals] = _DIGIT * decimals
    roles = roles.ljust(width, _BEYOND)
    rows = roles.translate(_LOWS), roles.translate(_SPANS), roles, event.ljust(width)
    return b"".join([*rows, _FACTS.pack(*places, is_loose, True)])


def fits(layouts: Array, rests: Array) -> Array:
    """Whether each event differs from its layout's example only as the roles allow. `rests` are as in `repeats`."""
    roles = layouts["roles"]
    wrong = rests != np.where(roles == Role.FIXED, layouts["example"], layouts["span"])
    wrong &= (roles != Role.TELLING) | (rests == ord('"')) | (rests == ord("\\"))
    fitting: Array = ~wrong.any(axis=1)
    loose = np.flatnonzero(layouts["is_loose"])
    kept = [match.start() // rests.shape[1] for match in _KEPT.finditer(rests.take(loose, axis=0).tobytes())]
    fitting[loose[kept]] = False
    return fitting
