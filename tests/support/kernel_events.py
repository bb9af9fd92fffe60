"""Feeding the kernel model as a binary reader would."""

from collections import defaultdict

import numpy as np
import pytest

from tracedive.core.model import Thread
from tracedive.index.reading import args
from tracedive.parsers import registry
from tracedive.parsers.contract import Reader
from tracedive.parsers.kernel.recorder import Events, Recorder, Texts
from tracedive.parsers.kernel.replay import replay


class Payloads:
    def __init__(self, payloads):
        self.columns = {name: [payload[name] for payload in payloads] for name in payloads[0]}

    def numbers(self, name):
        values = self.columns.get(name, [""])
        return None if isinstance(values[0], str) else np.array(values)

    def texts(self, name, rows=None):
        values = self.columns.get(name, [0])
        return Texts(values, np.arange(len(values)) if rows is None else rows) if isinstance(values[0], str) else None

    def detail(self):
        return next(filter(None, map(self.texts, self.columns)), None)


@pytest.fixture
def play(load, monkeypatch):
    """Indexes events given as (time, cpu, name, payload). None has a tid; names with a colon are a program's."""

    def play(events, **sizes):
        class Scripted(Reader):
            format = "ftrace"
            detect = None

            def finish(self, work):
                replay(work, work.map(self.record, sorted({cpu for _, cpu, _, _ in events})))
                return b""

            def record(self, stream, out):
                recorder, groups = Recorder(out, {name for _, _, name, _ in events}), defaultdict(list)
                [thread] = recorder.threads.on_cpu([Thread(None, f"CPU {stream}")])
                for number, (time, cpu, name, payload) in enumerate(events):
                    if cpu == stream:
                        groups[name].append(((time, cpu << 32 | number, cpu, thread), payload))
                for name, group in groups.items():
                    heads, payloads = zip(*group, strict=True)
                    recorder.add(name, Events(*np.array(heads).T), Payloads(payloads), kernel=":" not in name)
                return recorder.finish()

        for module in (registry, args):
            monkeypatch.setattr(module, "reader_named", lambda _: Scripted)
        return load(b"scripted", "ftrace", **sizes)

    return play


def switch(time, cpu, leaving, state, arriving):
    names = {"prev_comm": f"t{leaving}", "next_comm": f"t{arriving}"}
    return time, cpu, "sched_switch", {"prev_tid": leaving, "prev_state": state, "next_tid": arriving, **names}


def call(time, name, returned=0, cpu=0, **arguments):
    return [(time, cpu, f"syscall_entry_{name}", arguments), (time + 1, cpu, f"syscall_exit_{name}", {"ret": returned})]


def details(trace, name):
    return [event.detail for event in trace.events() if event.name == name]
