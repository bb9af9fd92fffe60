import json

import msgspec

from tracedive.analysis import open_trace
from tracedive.index.origin import entry_for, find_origin


def write(path, letter):
    events = [
        {"ph": "X", "pid": 1, "tid": n % 2, "ts": n, "dur": 1, "args": {"from": f"{letter}{n}"}} for n in range(4)
    ]
    path.write_text(json.dumps(events))
    return path


def test_args_come_from_the_source_of_each_events_track(tmp_path):
    """Two files of one layout have the same locators, so one index can be told that a thread came from the other."""
    trace, other = open_trace(write(tmp_path / "a", "a")), open_trace(write(tmp_path / "b", "b"))
    header, catalog = trace.index.header, trace.index.catalog
    header.sources += other.index.header.sources
    header.sections["saved.1"] = header.sections["saved"]
    for id, track in enumerate(catalog.tracks):
        catalog.tracks[id] = msgspec.structs.replace(track, source=int(catalog.threads[track.thread].tid == 1))
    assert [event.args["from"] for event in trace.events()] == ["a0", "b1", "a2", "b3"]


def test_the_caches_key_follows_every_source(tmp_path):
    def entry(*names):
        return entry_for([(find_origin(str(tmp_path / name)), None) for name in names])

    write(tmp_path / "a", "a"), write(tmp_path / "b", "b")
    before = [entry("a"), entry("a", "b"), entry("b", "a")]
    write(tmp_path / "b", "changed")
    assert entry("a") == before[0]
    assert len({*before, entry("a", "b"), entry("b", "a")}) == 5
