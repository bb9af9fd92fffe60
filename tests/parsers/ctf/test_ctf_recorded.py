"""Real lttng-ust recordings, compared with babeltrace2."""

import ast
import re
import subprocess
from collections import defaultdict

import pytest
from lttng_session import can_record, record
from paths import TESTS

pytestmark = pytest.mark.skipif(not can_record(), reason="needs gcc, lttng-tools, lttng-ust and babeltrace2")

BAKERY = TESTS / "programs/bakery.c"
LINE = re.compile(r"\[(\d+)\.(\d{9})\] \S+ (\S+): \{ cpu_id = \d+ \}, (\{.*?\}), (\{.*\})")


def literal(text):
    """babeltrace2's notation is nearly Python's."""
    text = re.sub(r'\( (".*?") : container = -?\d+ \)', r"\1", text)
    return ast.literal_eval(re.sub(r"(\w+) = ", r'"\1": ', re.sub(r"\[\d+\] = ", "", text)))


def babeltrace_events(folder):
    """As tracedive should show them: name, pid, tid, thread, start, duration and args."""
    command = ["babeltrace2", "--clock-seconds", "--no-delta", folder]
    events, open_spans = [], defaultdict(list)
    for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines():
        seconds, nanoseconds, name, context, payload = LINE.fullmatch(line).groups()
        time, (pid, tid, thread) = int(seconds + nanoseconds), literal(context).values()
        args = {key: value for key, value in literal(payload).items() if not key.startswith("_")}
        span, _, side = name.rpartition("_")
        if side in ("exit", "end"):
            begin = open_spans[tid].pop()
            begin[5:] = time - begin[4], begin[6] | args
            continue
        events.append([span or name, pid, tid, thread, time, 0, args])
        if span:
            open_spans[tid].append(events[-1])
    return events


def test_a_recording_has_the_events_and_values_that_babeltrace_shows(load, tmp_path):
    record(BAKERY, tmp_path / "trace", "bakery:*", arguments=(150, 1), buffer="4k")
    expected = babeltrace_events(tmp_path / "trace")
    assert len(expected) == 2 * 150 * 5
    trace = load(tmp_path / "trace", jobs=2, piece_bytes=20_000)
    found = [[e.name, e.pid, e.tid, e.thread, e.start_ns, e.duration_ns, e.args] for e in trace.events()]
    assert sorted(found, key=lambda event: event[:5]) == sorted(expected, key=lambda event: event[:5])
    assert trace.info()["problems"] == []


def test_functions_are_named_from_the_file_that_the_state_dump_gives(cli, tmp_path):
    flags = ["-finstrument-functions", "-finstrument-functions-exclude-file-list=/usr/,bakery.h", "-Wl,--build-id"]
    flags += ["-Wl,--no-as-needed", "-llttng-ust-cyg-profile-fast"]
    events = "bakery:batch*,lttng_ust_cyg_profile_fast:*,lttng_ust_statedump:*"
    sysroot = record(BAKERY, tmp_path / "trace", events, arguments=(4, 1), flags=flags)
    rows = cli("stats", tmp_path / "trace", "--sysroot", sysroot, "--csv").stdout
    counts = {row.split(",")[0]: row.split(",")[1] for row in rows.splitlines()[1:]}
    assert counts == {"main": "1", "bake": "2", "bakery:batch": "8", "knead": "24"}
