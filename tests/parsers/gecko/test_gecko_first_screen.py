import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from tracedive.analysis import Trace
from tracedive.index.budget import Budget
from tracedive.index.building.growth import Growth
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index

META = {"version": 36, "interval": 1, "startTime": 0}
HEAD_BYTES = 2000


@pytest.fixture
def first_screen(tmp_path):
    def first_screen(profile):
        (tmp_path / "profile").write_text(json.dumps({"libs": [], "meta": META} | profile))
        whole = find_origin(str(tmp_path / "profile"))
        [file] = whole.files
        part = replace(whole, files=[replace(file, size=HEAD_BYTES, whole_size=file.size)], partial=True)
        with closing(Growth(tmp_path, None, Budget(1), grows=False)) as growth:
            growth.snapshot(part, (), tmp_path / "snapshot", lambda _: None)
        return Trace(Index(tmp_path / "snapshot"))

    return first_screen


def test_events_whose_names_come_later_are_shown_at_their_times(first_screen):
    columns = ("name", "startTime", "endTime", "phase")
    crossing = [[0, 1, None, 2], [1, 2, None, 2], [0, None, 4, 3], [1, None, 8, 3]]
    thread = {
        "name": "Renderer",
        "samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, time] for time in range(500)]},
        "markers": {"schema": {name: place for place, name in enumerate(columns)}, "data": crossing},
        "stringTable": ["paint", "layout"],
    }
    trace = first_screen({"threads": [{"name": "Unused", "stringTable": []}, thread]})
    events = list(trace.events())
    assert [event.start_ns for event in events if event.kind == "sample"] == [time * 10**6 for time in range(500)]
    spans = {event.name: event.duration_ns for event in events if event.kind == "span"}
    assert spans == {"(name 0 not read yet)": 3 * 10**6, "(name 1 not read yet)": 6 * 10**6}
    assert {(event.thread, event.tid) for event in events} == {("Renderer", "?")}


def test_the_times_of_a_processed_profile_are_found_behind_its_tables(first_screen):
    thread = {"samples": {"stack": [0] * 3, "timeDeltas": [5, 1, 2]}, "name": "app", "tid": 7}
    counter = {"samples": {"time": [99], "count": [1]}}
    trace = first_screen(
        {"shared": {"stringArray": ['"threads":[{'] * 500}, "counters": [counter], "threads": [thread]}
    )
    assert [(event.tid, event.start_ns) for event in trace.events()] == [(7, time * 10**6) for time in (5, 6, 8)]
