"""A reader that goes on over new bytes gives, at every size, what a new reader gives for a file cut there."""

from contextlib import closing
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from tracedive.analysis import Trace
from tracedive.core.model import TRUNCATED, Thread
from tracedive.index.budget import Budget
from tracedive.index.building import growth as growth_module
from tracedive.index.building.growth import Growth
from tracedive.index.layout import FILE_NAME
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index
from tracedive.parsers.contract import Cursor, Reader, StartOver
from tracedive.parsers.text.lines import scan_lines


class StepsReader(Reader):
    """Lines of `TIME NAME`: a step lasts until the next. `TIME *N` multiplies all times by N, even the earlier ones.

    The thread is named after its last step.
    """

    format = "chrome"
    log = None

    def __init__(self, input, saved=b""):
        super().__init__(input, saved)
        self._cursor, self._stashes, self._scale = Cursor(), [], 1
        self._out = self._open = None

    @classmethod
    def detect(cls, input):
        return True

    def advance(self, work):
        self._out = self._out or work.out
        for stash, scale in scan_lines(work, self.input.file, self._decode, self._cursor):
            self._stashes.append(stash)
            if scale and self._open:
                raise StartOver
            self._scale = scale or self._scale

    def _decode(self, chunks, _):
        out, data = self._out, b"".join(data for _, data in chunks)  # the sink that it kept, not the task's
        with self.log.open("a") as log:
            print(len(data), file=log)
        *lines, cut = data.decode().split("\n")
        out.problem(TRUNCATED, None, bool(cut))
        rows = [line.split() for line in lines]
        steps = [(int(time), name) for time, name in rows if name[0] != "*"]
        columns = {"time": np.array([time for time, _ in steps], int), "name": out.strings([name for _, name in steps])}
        return out.stash(columns), next((int(name[1:]) for _, name in rows if name[0] == "*"), None)

    def settle(self, work):
        track = work.out.own_tracks([Thread(1, 1)])[0]
        for stash in self._stashes:
            steps = stash.load()
            times, names = (steps["time"] * self._scale).tolist(), steps["name"].tolist()
            if self._open:
                times, names = [self._open[0], *times], [self._open[1], *names]
            if times:
                work.out.spans(times[:-1], np.diff(times), track=track, name=names[:-1])
                self._open = times[-1], names[-1]
        self._stashes = []

    def finish(self, work):
        self.settle(work)
        time, name = self._open

        def close(_task, out):
            out.spans([time], 0, unfinished=1, track=out.own_tracks([Thread(1, 1)]), name=name)
            out.describe(out.thread(Thread(1, 1)), name=f"since {time}")

        work.map(close, [None])
        return b""


def expected(data):
    *lines, cut = data.decode().split("\n")
    rows = [line.split() for line in lines]
    scale = next((int(name[1:]) for _, name in rows if name[0] == "*"), 1)
    steps = [(int(time) * scale, name) for time, name in rows if name[0] != "*"]
    ends = [time for time, _ in steps[1:] + steps[-1:]]
    spans = [(time, end - time, name) for (time, name), end in zip(steps, ends, strict=True)]
    return spans, f"since {steps[-1][0]}", bool(cut)


def found(path):
    with Trace(Index(path)) as trace:
        spans = [(event.start_ns, event.duration_ns, event.name) for event in trace.events(args=False)]
        [thread] = trace.info()["threads"]
        return spans, thread["name"], any(problem["kind"] == "truncated" for problem in trace.info()["problems"])


@pytest.mark.parametrize(("seed", "rescaled"), [(0, True), (1, False)])
def test_snapshots_and_the_last_index_hold_all_that_has_come_once(tmp_path, monkeypatch, seed, rescaled):
    monkeypatch.setattr(growth_module, "find_reader", lambda *_: StepsReader)
    monkeypatch.setattr(StepsReader, "log", tmp_path / "read")
    random = Random(seed)
    lines = [f"{10 * n + random.randrange(9)} {random.choice('abc') * 30}{n // 500}\n" for n in range(8000)]
    if rescaled:
        lines.insert(random.randrange(4000, 7000), "0 *3\n")
    (tmp_path / "trace").write_bytes(data := "".join(lines).encode())
    whole, sealed = find_origin(str(tmp_path / "trace")), 0
    with closing(Growth(tmp_path, None, Budget(1 + seed, 500, 3000, 1000), grows=True)) as growth:
        for size in [100, *sorted(random.sample(range(70_000, len(data)), 12))]:
            part = replace(whole, files=[replace(whole.files[0], size=size)], partial=True)
            growth.snapshot(part, (), path := tmp_path / str(size), lambda _: None, live=True)
            assert found(path) == expected(data[:size])
            sealed += Index(path).header.sealed_blocks
        growth.finish(whole, (), lambda _: None)
    assert found(tmp_path / FILE_NAME) == expected(data)
    assert sealed
    assert rescaled or sum(map(int, (tmp_path / "read").read_text().split())) < 1.25 * len(data)
