"""Writing perf.data files."""

import struct

import numpy as np

from tracedive.analysis.profiles.stacks import indexed_stacks
from tracedive.analysis.scope.selection import Scope, select
from tracedive.core.model import Kind

IP, TID, TIME, ADDR, READ, CHAIN, ID, CPU, PERIOD = (1 << bit for bit in range(9))
KERNEL, USER, DEFERRED, GUEST = ((1 << 64) - marker for marker in (128, 512, 640, 2048))


class Recording:
    def __init__(self, order="<", extra=0, read_format=0, timed=True):
        self.order, self.extra, self.read_format, self.timed = order, extra, read_format, timed
        self.records = []

    def pack(self, codes, *values):
        return struct.pack(self.order + codes, *values)

    def record(self, type, body, misc=2):
        self.records.append(self.pack("IHH", type, misc, 8 + len(body)) + body)
        return self

    def side(self, type, time, body, text="", misc=2):
        body += text.encode().ljust(len(text) // 8 * 8 + 8, b"\0") if text else b""
        return self.record(type, body + (self.pack("iiQ", 0, 0, time) if self.timed else b""), misc)

    def map(self, time, pid, start, path, misc=2):
        return self.side(1, time, self.pack("iiQQQ", pid, pid, start, 0x1000, 0), path, misc)

    def name(self, time, pid, name, exec=False):
        return self.side(3, time, self.pack("ii", pid, pid), name, 0x2000 * exec)

    def fork(self, time, pid, parent):
        return self.side(7, time, self.pack("iiiiQ", pid, parent, pid, parent, time))

    def sample(self, time, pid, chain, ip=0x1008, middle=b"", mode=2):
        body = self.pack("Qii", ip, pid, pid) + (self.pack("Q", time) if self.timed else b"") + middle
        return self.record(9, body + self.pack(f"{len(chain) + 1}Q", len(chain), *chain), mode)

    def bytes(self, pipe=False):
        flags = self.timed << (18 if self.order == "<" else 63 - 18)
        sample_type = IP | TID | CHAIN | TIME * self.timed | self.extra
        attr = self.pack("IIQQQQQ", 1, 64, 0, 1000, sample_type, self.read_format, flags).ljust(64, b"\0")
        magic, data = self.pack("Q", int.from_bytes(b"PERFILE2", "little")), b"".join(self.records)
        if pipe:
            return magic + self.pack("QIHH", 16, 64, 0, 72) + attr + data
        header = magic + self.pack("12Q", 104, 80, 104, 80, 184, len(data), 0, 0, 1 << 3, 0, 0, 0)
        return header + attr + bytes(16) + data + self.pack("QQI", 200 + len(data), 12, 8) + b"board\0\0\0"


def stacks(trace):
    """Each sample as its frames, leaf first, written MODULE@ADDRESS; in order of time."""
    index, found = trace.index, []
    for events in select(index, Scope(), [Kind.SAMPLE]):
        for time, locator, node in zip(events["start"], events["locator"], events["key"], strict=True):
            records = index.frames[indexed_stacks(index).unwind(np.array([node]))[0, ::-1]]
            frames = [f"{index.catalog.mappings[each['mapping']].module}@{each['address']:x}" for each in records]
            found.append((time, locator, " ".join(frames)))
    return [text for _, _, text in sorted(found)]


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}
