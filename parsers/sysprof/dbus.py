"""The header of a D-Bus message: who calls what."""

from ..contract import Args
from .records import ByteOrder, text

_ORDERS: dict[bytes, ByteOrder] = {b"l": "little", b"B": "big"}
_TYPES = {1: "method_call", 2: "method_return", 3: "error", 4: "signal"}
_FIELDS = dict(
    enumerate(("path", "interface", "member", "error", "reply_serial", "destination", "sender", "signature"), 1)
)
_FIXED_BYTES = 16


def header_fields(message: bytes) -> Args:
    """As many fields as are whole. Each is aligned to 8 bytes: its code, a signature of one letter, and its value."""
    order = _ORDERS.get(message[:1])
    if not order or len(message) < _FIXED_BYTES or message[1] not in _TYPES:
        return {}
    fields: Args = {"type": _TYPES[message[1]], "serial": int.from_bytes(message[8:12], order)}
    start, stop = _FIXED_BYTES, min(_FIXED_BYTES + int.from_bytes(message[12:16], order), len(message))
    while start + 6 <= stop:
        name, letter = _FIELDS.get(message[start]), message[start + 2 : start + 3]
        number = int.from_bytes(message[start + 4 : start + 8], order)
        first, length = (start + 5, message[start + 4]) if letter == b"g" else (start + 8, number)
        end = first if letter == b"u" else first + length + 1
        if end > stop or letter not in b"sogu":
            break
        if name:
            fields[name] = number if letter == b"u" and name == "reply_serial" else text(message[first:end])
        start = end + -end % 8
    return fields
