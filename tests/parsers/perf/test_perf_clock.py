"""The clock of a recording, and its anchor, against this machine's own clocks."""

import subprocess
import time

import pytest
from perf_writer import Recording

from tracedive.core.model import ClockId

BUSY = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"]


def perf(*arguments, input=None):
    try:
        return subprocess.run(["perf", *map(str, arguments)], input=input, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("perf may not record here")


def record(folder, *options, pipe=False):
    """The recording, and the text that perf script makes of it."""
    path = "-" if pipe else folder / "perf.data"
    sent = perf("record", "-N", "-e", "cpu-clock:u", *options, "-o", path, "--", *BUSY)
    return sent or path.read_bytes(), perf("script", "--header", "-i", path, input=sent)


def clock_of(trace):
    [source] = trace.index.header.sources
    return source.clock, list(source.anchors)


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize(
    ("name", "id", "clock"),
    [("mono", time.CLOCK_MONOTONIC, ClockId.MONOTONIC), ("raw", time.CLOCK_MONOTONIC_RAW, ClockId.RAW)],
)
def test_a_chosen_clock_is_tied_to_the_wall_clock(load, tmp_path, name, id, clock, pipe):
    own_before, wall_before = time.clock_gettime_ns(id), time.time_ns()
    contents = record(tmp_path, "-k", name, pipe=pipe)
    wall_after = time.time_ns()
    for trace in map(load, contents):
        found, [anchor] = clock_of(trace)
        assert (found, anchor.clock) == (clock, ClockId.WALL)
        assert own_before < anchor.time_ns < trace.info()["start_ns"] < time.clock_gettime_ns(id)
        assert wall_before < anchor.clock_ns < wall_after
    assert clock_of(load(contents[0])) == clock_of(load(contents[1]))


def test_the_default_is_the_scheduler_clock_which_only_a_header_tells(load, tmp_path):
    data, text = record(tmp_path)
    assert clock_of(load(data)) == clock_of(load(text)) == (ClockId.SCHEDULER, [])
    assert clock_of(load(perf("script", "-i", tmp_path / "perf.data"))) == (ClockId.UNKNOWN, [])


@pytest.mark.parametrize("options", [["--reltime"], ["-F", "comm,tid,event,ip,sym,dso"]])
def test_text_without_the_true_times_is_on_no_known_clock(load, tmp_path, options):
    record(tmp_path, "-k", "mono")
    assert clock_of(load(perf("script", "--header", *options, "-i", tmp_path / "perf.data"))) == (ClockId.UNKNOWN, [])


@pytest.mark.parametrize(("seconds", "anchors"), [(5000, 1), (9000, 0), (2, 0)])
def test_a_reference_far_from_the_samples_is_left_out(load, seconds, anchors):
    text = (
        f"# clockid: monotonic (1)\n# reference time: 2027-01-02 19:28:30.5 = 1798918110.500000 (TOD) = "
        f"{seconds}.000000007 (monotonic)\napp 7 5000.250000: 1 cpu-clock: a1f main (/bin/app)\n"
    )
    clock, found = clock_of(load(text.encode()))
    assert clock == ClockId.MONOTONIC
    assert [anchor[:3] for anchor in found] == [(5000_000000007, ClockId.WALL, 1798918110_500000000)][:anchors]


@pytest.mark.parametrize(("fields", "clock"), [("", ClockId.WALL), (", clockid = 7", ClockId.BOOT)])
def test_older_perf_names_the_clock_only_among_the_fields_of_the_event(load, fields, clock):
    text = f"# event : name = cycles, , use_clockid = 1{fields}\napp 7 5.250000: 1 cycles: a1f main (/bin/app)\n"
    assert clock_of(load(text.encode())) == (clock, [])


def test_samples_without_times_are_on_no_clock(load):
    assert clock_of(load(Recording(timed=False).sample(0, 1, []).bytes())) == (ClockId.UNKNOWN, [])
