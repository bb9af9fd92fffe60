"""Recordings are made up on one true clock and then moved, so each expected shift is the move, undone."""

import random
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from tracedive.core.model import Anchor, ClockId
from tracedive.index.clocks.line_up import Timing, line_up
from tracedive.index.clocks.sync_points import Key, Match, match, narrow

US, MS, S = 10**3, 10**6, 10**9
HOUR = 3600 * S
START = 1000 * S
WALL = 1_800_000_000 * S + 123_456_789
"""Wall time less monotonic."""
READY = Key("mark", "ready", 7)


def points(times, length=0):
    return np.array([(time, time + length) for time in times], np.int64)


def recording(name, clock=ClockId.UNKNOWN, ahead=0, *, start=START, tids=(7,), anchors=(), at=None, shift=None):
    """Ten seconds from `start`, on a clock that is `ahead` of monotonic. Its name up to a dot is its format."""
    held = {key: times + ahead for key, times in (at or {}).items()}
    loose = {key._replace(tid=None): times for key, times in held.items() if key.what == "mark"}
    marks = loose if name.startswith("strace") else {}
    events = SimpleNamespace(points=held | marks, instants=loose, marks=marks, calls=lambda *_: {}, times=lambda *_: {})
    anchors = [Anchor(start + ahead, other, start + offset, error) for other, offset, error in anchors]
    extent = start + ahead, start + ahead + 10 * S
    return Timing(name, name.partition(".")[0], clock, anchors, extent, set(tids), events, shift)


def outcome(*timings):
    return [(each.shift_ns, each.aligned_by, each.error_ns) for each, _ in line_up(timings)][1:]


def problems(*timings):
    return [problem for _, found in line_up(timings) for problem in found]


APP = recording("chrome", at={READY: points([START + S])})
STRACE = recording("strace", ClockId.WALL, WALL, at={READY: points([START + S + 20 * US])})
PERF = recording("perf-data", ClockId.MONOTONIC, anchors=[(ClockId.WALL, WALL + 3 * US, 10 * US)])
LTTNG = recording("ctf", ClockId.WALL, WALL, anchors=[(ClockId.MONOTONIC, 0, 0)])
SYSPROF = recording("sysprof", ClockId.MONOTONIC, anchors=[(ClockId.WALL, WALL - 400 * MS, 500 * MS)])


def test_one_clock_and_an_anchor():
    assert outcome(STRACE, LTTNG, PERF) == [(0, "clock", 0), (WALL, "anchor", 0)]
    assert outcome(PERF, STRACE) == [(-WALL - 3 * US, "anchor", 10 * US)]


def test_the_most_exact_anchor_serves_all_in_any_order():
    ahead = {"chrome": 0, "strace": WALL, "perf-data": 0, "ctf": WALL, "sysprof": 0}
    for timings in permutations([APP, STRACE, PERF, LTTNG, SYSPROF]):
        for timing, (alignment, found) in zip(timings, line_up(timings), strict=True):
            assert alignment.shift_ns == ahead[timings[0].name] - ahead[timing.name]
            assert (alignment.error_ns, found) == (0, [])


def test_a_mark_ties_two_clocks_or_shows_that_they_are_one():
    assert outcome(APP, STRACE) == [(-WALL - 20 * US, "mark", 100 * US)]
    assert outcome(PERF, STRACE, APP)[1] == (0, "clock", 0)
    own_zero = recording("chrome", ahead=-START, at={READY: points([START + S])})
    assert outcome(PERF, STRACE, own_zero)[1] == (START + 17 * US, "mark", 110 * US)
    on_wall = recording("chrome", ahead=WALL, at={READY: points([START + S])})
    assert outcome(STRACE, on_wall) == [(0, "clock", 0)]


def test_a_rough_anchor_is_the_last_resort():
    assert outcome(SYSPROF, STRACE) == [(-WALL + 400 * MS, "anchor", 500 * MS)]
    (shift, _, error), (app_shift, _, _) = outcome(SYSPROF, STRACE, APP)
    assert (shift, app_shift) == (-WALL - 20 * US, 0) and error > 400 * MS


def test_a_mark_with_a_tid_that_the_program_made_up():
    app = recording("chrome", tids=[1], at={READY._replace(tid=1): points([START + S])})
    assert outcome(app, STRACE) == [(-WALL - 20 * US, "mark", 100 * US)]
    assert [problem.kind for problem in problems(app, STRACE)] == ["guessed_clock"]


def test_two_programs_that_were_each_ready_were_not_so_at_once():
    other = recording("chrome.2", at={READY: points([START + 2 * S])})
    assert outcome(APP, other) == [(0, "guess", None)]


def test_an_exit_lies_within_its_call():
    exits = [Key("exit", "", tid) for tid in (7, 8)]
    calls = {exits[0]: points([START + S - 90 * US], 100 * US), exits[1]: points([START + 2 * S - 10 * US], 100 * US)}
    strace = recording("strace", ClockId.WALL, WALL, at=calls)
    perf = recording(
        "perf-data", ClockId.SCHEDULER, 2 * MS, at={key: points([START + (key.tid - 6) * S]) for key in exits}
    )
    assert outcome(perf, strace) == [(2 * MS - WALL, "event", 12 * US)]


@pytest.mark.parametrize("clock", [ClockId.UNKNOWN, ClockId.BOOT, ClockId.SCHEDULER, ClockId.RAW])
def test_a_guess_needs_an_overlap(clock):
    near, far = (recording("ftrace", clock, start=START + seconds * S) for seconds in (9, 11))
    assert outcome(PERF, near) == [(0, "guess", None)]
    assert bool(problems(PERF, near)) == (clock in (ClockId.SCHEDULER, ClockId.RAW))
    assert outcome(PERF, far)[0][1] == "none"


@pytest.mark.parametrize("leap", [0, 37 * S])
def test_tai_with_and_without_leap_seconds(leap):
    assert outcome(STRACE, recording("tracedat", ClockId.TAI, WALL + leap)) == [(-leap, "guess", None)]


@pytest.mark.parametrize("zone", [0, 5.75, -3.5, 14])
def test_a_time_of_day_finds_its_date_and_zone(zone):
    midnight = (WALL + START) // (24 * HOUR) * 24 * HOUR - int(zone * 4) * HOUR // 4
    strace = recording("strace", ClockId.TIME_OF_DAY, WALL - midnight, start=START + 3 * S)
    assert outcome(LTTNG, strace) == [(midnight, "guess", None)]
    assert outcome(strace, LTTNG) == [(-midnight, "guess", None)]


def test_two_that_start_at_zero_are_not_laid_over_each_other_in_silence():
    runs = [recording(f"chrome.{number}", ahead=-START) for number in range(2)]
    assert [problem.kind for problem in problems(*runs)] == ["guessed_clock"]


def test_parts_of_one_recording_need_not_overlap():
    parts = [recording(f"chrome.{number}", start=START + number * 20 * S) for number in range(500)]
    assert set(outcome(*parts)) == {(0, "guess", None)}
    assert not problems(*parts)


def test_what_cannot_be_lined_up_comes_after_the_rest_and_says_what_to_record():
    app = recording("chrome")
    _, (strace, found), (other, _) = line_up([app, STRACE, recording("strace.2", ClockId.WALL, WALL)])
    assert not strace.is_aligned and strace.shift_ns == other.shift_ns
    assert 0 < STRACE.range_ns[0] + strace.shift_ns - app.range_ns[1] < S
    assert [problem.kind for problem in found] == ["not_aligned"]
    assert "perf record -k mono" in found[0].message and "--shift" in found[0].message


def test_the_users_shift_moves_only_its_file_unless_others_depend_on_it():
    assert outcome(APP, PERF._replace(shift_ns=5 * MS), LTTNG) == [(5 * MS, "user", 0), (-WALL, "guess", None)]
    logs = STRACE._replace(shift_ns=-WALL), recording("strace.2", ClockId.WALL, WALL)
    assert outcome(recording("chrome"), *logs) == [(-WALL, "user", 0)] * 2
    assert [each.shift_ns for each, _ in line_up([PERF._replace(shift_ns=S), SYSPROF])] == [S, 0]


def test_two_machines_share_only_wall_time():
    other = recording("perf-data.2", ClockId.MONOTONIC, HOUR, anchors=[(ClockId.WALL, WALL + 3 * US, 10 * US)])
    assert outcome(PERF, other) == [(-HOUR, "anchor", None)]
    assert "two boots or machines" in problems(PERF, other)[0].message


def test_monotonic_holds_if_the_time_was_set():
    lttng = recording("ctf", ClockId.WALL, WALL + HOUR, anchors=[(ClockId.MONOTONIC, 0, 0)])
    assert outcome(PERF, lttng) == [(-WALL - HOUR, "anchor", 0)]
    assert "The time was set" in problems(PERF, lttng)[0].message


def test_a_profile_without_times_joins_no_timeline():
    (folded, found), (perf, _) = line_up([recording("folded")._replace(range_ns=None), PERF])
    assert (folded.shift_ns, folded.is_aligned, found[0].kind) == (START, False, "not_aligned")
    assert (perf.shift_ns, perf.aligned_by) == (0, "first")


@pytest.mark.parametrize("seed", range(10))
def test_a_mark_that_repeats_is_matched_by_its_rhythm(seed):
    chance = random.Random(seed)
    times, offset = np.cumsum([chance.randrange(5 * MS, 30 * MS) for _ in range(100)]), chance.randrange(WALL)
    seen = [time + offset + chance.randrange(40 * US) for time in times[chance.randrange(50) :].tolist()]
    found = match({READY: points(times[: chance.randrange(70, 101)])}, {READY: points(seen)})
    assert abs(found.offset_ns - offset) <= found.error_ns == 100 * US


def test_marks_that_fit_in_several_ways_tie_nothing():
    assert match({READY: points([0])}, {READY: points([S, 2 * S])}) is None
    assert match({READY: points(range(0, 9 * S, S))}, {READY: points(range(0, 20 * S, S))}) is None
    done = READY._replace(name="done")
    assert match({READY: points([0]), done: points([S])}, {READY: points([0]), done: points([2 * S])}) is None


@pytest.mark.parametrize("seed", range(10))
def test_calls_narrow_down_a_mark_within_the_error_given(seed):
    chance, time, times, calls = random.Random(seed), 0, [], []
    for _ in range(50):
        start = time + chance.randrange(15 * US, 40 * US)
        calls.append((start + WALL, (end := start + chance.randrange(20 * US, 200 * US)) + WALL))
        times += [time, end + chance.randrange(15 * US, 40 * US)]
        time = times[-1] + chance.randrange(MS)
    found = narrow(Match(calls[0][0] - times[0], 100 * US, READY), [(np.array(times), np.array(calls))])
    assert abs(found.offset_ns - WALL) <= 3 * US and found.error_ns <= 20 * US
