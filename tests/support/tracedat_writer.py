"""Writing trace.dat files."""

import zlib

from trace_records import Kernel

from tracedive.parsers.source import zstd

PACKERS = {"none": None, "zstd": zstd().compress, "zlib": zlib.compress}


class TraceDat(Kernel):
    """One buffer. Times are in nanoseconds, and rise on each CPU."""

    def __init__(self, page_bytes=1024, clock="mono", names=(), **kernel):
        super().__init__(**kernel)
        self.page_bytes, self.clock, self.names = page_bytes, clock, names
        self.cpus, self.options, self._times = {}, [], {}

    def _head(self, type, delta):
        return self.pack("I", delta << 5 | type if self.order == "<" else type << 27 | delta)

    def new_page(self, time, cpu=0, lost=0):
        self.cpus.setdefault(cpu, []).append([time, bytearray(), lost])
        self._times[cpu] = time
        return self

    def event(self, time, tid, name, *values, cpu=0):
        payload = self.record(name, tid, *values)
        if cpu not in self.cpus or len(self.cpus[cpu][-1][1]) + len(payload) + 40 > self.page_bytes:
            self.new_page(time, cpu)
        (high, delta), page = divmod(time - self._times[cpu], 1 << 27), self.cpus[cpu][-1]
        if high:
            page[1] += self._head(30, delta) + self.pack("I", high)
            delta = 0
        is_long = len(payload) > 112
        page[1] += (
            self._head(0, delta) + self.pack("I", len(payload) + 4) if is_long else self._head(len(payload) // 4, delta)
        )
        page[1] += payload
        self._times[cpu] = time
        return self

    def option(self, id, data):
        self.options.append(self.pack("HI", id, len(data)) + data)
        return self

    def pages(self, cpu):
        long = "Q" if self.long == 8 else "I"
        for time, records, lost in self.cpus.get(cpu, []):
            page = (
                self.pack(f"Q{long}", time, len(records) | (3 << 30 if lost else 0)) + records + self.pack(long, lost)
            )
            yield page.ljust(self.page_bytes, b"\xee")

    def _padded(self, data):
        return data + bytes(-len(data) % self.page_bytes)

    def version_6(self):
        count, clock = max(self.cpus) + 1, self.text("Q", f"local [{self.clock}]")
        head = self.preamble("6", self.page_bytes) + b"".join(self.parts(self.names)) + self.pack("I", count)
        head += b"options  \0" + b"".join(self.options) + self.pack("HIH", 4, 0, 0) + b"flyrecord\0"
        strips = [b"".join(self.pages(cpu)) for cpu in range(count)]
        offset = len(self._padded(head + bytes(16 * count) + clock))
        for strip in strips:
            head += self.pack("QQ", offset, len(strip))
            offset += len(strip)
        return b"".join([self._padded(head + clock), *strips])

    def version_7(self, compression="zstd", pages_in_block=2):
        pack = PACKERS[compression]

        def block(data):
            return self.pack("II", len(packed := pack(data)), len(data)) + packed if pack else data

        def section(id, data, is_packed=bool(pack)):
            return self.pack("HHIQ", id, is_packed, 0, len(data)) + data

        start = self.preamble("7", self.page_bytes) + compression.encode() + b"\x001\0"
        file, options = bytearray(start + bytes(8)), list(self.options)
        for id, part in enumerate(self.parts(self.names), 16):
            options.append(self.pack("HIQ", id, 8, len(file)))
            file += section(id, block(part))
        buffer_at, table = len(file), b""
        file += bytes(16)
        for cpu in sorted(self.cpus):
            file, pages = self._padded(file), list(self.pages(cpu))
            blocks = [block(b"".join(pages[at : at + pages_in_block])) for at in range(0, len(pages), pages_in_block)]
            table += self.pack("IQQ", cpu, len(file), sum(map(len, blocks)))
            file += self.pack("I", len(blocks)) * bool(pack) + b"".join(blocks)
        file[buffer_at : buffer_at + 16] = self.pack("HHIQ", 3, bool(pack), 0, len(file) - buffer_at - 16)
        buffer = (
            self.pack("Q", buffer_at)
            + b"\0%b\0" % self.clock.encode()
            + self.pack("II", self.page_bytes, len(self.cpus))
        )
        options += [self.pack("HI", 3, len(buffer + table)) + buffer + table, self.pack("HIQ", 0, 8, 0)]
        file[len(start) : len(start) + 8] = self.pack("Q", len(file))
        return bytes(file + section(0, b"".join(options), False))
