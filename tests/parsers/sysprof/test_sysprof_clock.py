"""Which clock a Sysprof capture is on."""

import calendar

import pytest
from paths import TRACES
from sysprof_checks import capture_of

from tracedive.core.model import Anchor, ClockId

HALF_SECOND = 500_000_000


def clock(trace):
    [source] = trace.index.header.sources
    return source.clock, list(source.anchors)


def test_the_headers_date_ties_it_to_wall_time_within_its_second(load):
    wall_ns = calendar.timegm((2027, 1, 2, 8, 41, 36)) * 10**9 + HALF_SECOND
    anchor = Anchor(631_169_628_620, ClockId.WALL, wall_ns, HALF_SECOND)  # as `od` shows the header
    assert clock(load(TRACES / "sysprof/wpe-webkit-real.syscap.gz")) == (ClockId.MONOTONIC, [anchor])
    assert clock(load(TRACES / "sysprof/wpe-webkit-real.cat.txt.gz")) == (ClockId.MONOTONIC, [])


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("date", "seconds"), [(b"1970-01-01T00:01:00.9Z", [60]), (b"", []), (b"\xff", []), (b"2027-01-02T08:41:36", [])]
)
def test_only_a_date_with_a_zone_is_an_anchor(load, order, date, seconds):
    capture = capture_of([(5, 1, "mark")], order)
    capture.data[8:80] = date.ljust(64, b"\0") + capture.pack("q", 7)
    anchors = [Anchor(7, ClockId.WALL, each * 10**9 + HALF_SECOND, HALF_SECOND) for each in seconds]
    assert clock(load(bytes(capture))) == (ClockId.MONOTONIC, anchors)
