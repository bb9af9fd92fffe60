"""Writing Sysprof captures frame by frame, with stale bytes wherever the real writer leaves them."""

import struct

KERNEL, USER = 2**64 - 128, 2**64 - 512
STALE = b"stale\x01\xffmemory" * 30


def string(text, size):
    return (text.encode()[: size - 1] + b"\0" + STALE)[:size]


class Syscap:
    def __init__(self, order="<"):
        self.order = order
        self.data = bytearray((b"\x5e\x97\xca\xfd\x01" + bytes([order == "<"])).ljust(256, b"\0"))
        self.offsets = []

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def frame(self, type, body, pid=1, time=0, cpu=0):
        body += STALE[: -len(body) % 8]
        self.offsets.append(len(self.data))
        self.data += self.pack("HhiqB7x", 24 + len(body), cpu, pid, time, type) + body

    def flags(self, value, bits):
        return value if self.order == "<" else value << 8 - bits

    def mark(self, time, duration, name, message="", group="App", **header):
        body = self.pack("q", duration) + string(group, 24) + string(name, 40) + message.encode() + b"\0"
        self.frame(10, body, time=time, **header)

    def sample(self, *chain, tid=1, **header):
        self.frame(2, self.pack(f"H2xi{len(chain)}Q", len(chain), tid, *chain), **header)

    def map(self, start, end, path, **header):
        self.frame(3, self.pack("4Q", start, end, 0, 0) + path.encode() + b"\0", **header)

    def process(self, command_line, **header):
        self.frame(4, command_line.encode() + b"\0", **header)

    def define(self, id, name, is_double=False, **header):
        number = id.to_bytes(3, "little" if self.order == "<" else "big")
        counter = string("Group", 32) + string(name, 32) + string("", 52) + number + bytes([is_double]) + bytes(8)
        self.frame(8, self.pack("H6x", 1) + counter, **header)

    def values(self, values, **header):
        ids = self.pack("8I", *[*values, *[0] * 8][:8])
        numbers = b"".join(self.pack("d" if isinstance(value, float) else "q", value) for value in values.values())
        self.frame(9, self.pack("H6x", 1) + ids + (numbers + STALE)[:64], **header)

    def file(self, path, content):
        for start in range(0, len(content), 50):
            chunk, is_last = content[start : start + 50], start + 50 >= len(content)
            self.frame(13, self.pack("BxH", self.flags(is_last, 1), len(chunk)) + string(path, 256) + chunk, pid=-1)

    def bundle(self, *symbols):
        """Each symbol is a pid, a start, an end and a name."""
        records, names = b"", b""
        for pid, start, end, name in symbols:
            records += self.pack("QQII8x", start, end, pid, 32 * (len(symbols) + 1) + len(names))
            names += name.encode() + b"\0"
        return records + bytes(32) + names

    def __bytes__(self):
        return bytes(self.data)
