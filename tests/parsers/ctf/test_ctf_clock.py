"""Which clock a CTF trace is on."""

import shutil

import pytest
from paths import TRACES

from tracedive.core.model import Anchor, ClockId

OFFSET = 1_700_000_000_123_456_789  # in both metadata files of kernel-and-ust


def clock(trace):
    [source] = trace.index.header.sources
    return source.clock, list(source.anchors)


@pytest.mark.parametrize("apart", [0, 3000])
def test_lttng_is_on_wall_time_and_its_offsets_lead_to_monotonic(load, tmp_path, apart):
    session = shutil.copytree(TRACES / "ctf/kernel-and-ust", tmp_path / "session")
    metadata = session / "kernel/metadata"
    metadata.write_bytes(metadata.read_bytes().replace(b"%d" % OFFSET, b"%d" % (OFFSET + apart)))
    assert clock(load(session)) == (ClockId.WALL, [Anchor(OFFSET + apart // 2, ClockId.MONOTONIC, 0, apart // 2)])


@pytest.mark.parametrize("name", ["barectf-bit-fields", "zephyr-threads"])
def test_a_devices_counter_is_tied_to_nothing(load, name):
    assert clock(load(TRACES / "ctf" / name)) == (ClockId.UNKNOWN, [])
