"""Writing protobuf by field number: `message(f8=100, f11=message(f9=1, f23="draw"), f47=[Fixed(1), Fixed(2)])`."""

import struct


class Fixed(int):
    """Written as eight bytes."""


def varint(value):
    value, data = value & (1 << 64) - 1, b""
    while value > 127:
        data, value = data + bytes([value & 127 | 128]), value >> 7
    return data + bytes([value])


def packed(values):
    return b"".join(map(varint, values))


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, Fixed | float):
        return varint(number << 3 | 1) + struct.pack("<d" if isinstance(value, float) else "<Q", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(**fields):
    return b"".join(field(int(name[1:]), value) for name, value in fields.items() if value is not None)
