"""perf.data files made here, for the layouts that no recording on this machine has."""

import struct
from random import Random

import pytest
from perf_writer import (
    ADDR,
    CPU,
    DEFERRED,
    GUEST,
    KERNEL,
    PERIOD,
    READ,
    USER,
    Recording,
    problems,
    stacks,
)

from tracedive.analysis import TraceError
from tracedive.parsers.source import zstd

TEXT = 0xFFFFFFFF81000000


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_maps_apply_by_time_and_not_by_place_in_the_file(load, order, pipe):
    recording = Recording(order).sample(20, 1, [USER, 0x1010]).sample(40, 2, [USER, 0x1010]).sample(60, 2, [0x1010])
    recording.sample(80, 2, [USER, 0x1010]).sample(90, 1, [USER, 0x1010])
    recording.map(70, 2, 0x1000, "/bin/new").name(50, 2, "new", exec=True).fork(30, 2, 1).fork(30, 3, 1)
    recording.map(10, 1, 0x1000, "/bin/old").name(5, 1, "old").map(15, 1, 0x1000, "/data", 0x2002).sample(95, 3, [])
    trace = load(recording.bytes(pipe))
    assert stacks(trace) == ["old@1010", "old@1010", "old@1010", "new@1010", "old@1010", "old@1008"]
    assert {thread["tid"]: thread["name"] for thread in trace.info()["threads"]} == {1: "old", 2: "new", 3: "old"}
    assert trace.index.header.notes == ({} if pipe else {"host": "board"})
    assert problems(trace) == {}


def test_without_times_the_order_of_the_file_counts(load):
    recording = Recording(timed=False).map(0, 1, 0x1000, "/a").sample(0, 1, []).map(0, 1, 0x1000, "/b").sample(0, 1, [])
    assert stacks(load(recording.bytes())) == ["a@1008", "b@1008"]


def test_markers_give_the_mode_and_callers_move_back(load):
    recording = Recording().map(0, 1, 0x1000, "/app").map(0, -1, TEXT, "[kernel.kallsyms]_text", misc=1)
    recording.sample(1, 1, [KERNEL, TEXT + 0x10, TEXT + 0x20, USER, 0x1030, 0x2000, 0], mode=1)
    recording.sample(2, 1, [KERNEL, USER], ip=TEXT + 8, mode=1).sample(3, 1, [GUEST, 0x1030])
    recording.sample(4, 1, [KERNEL, TEXT + 0x5000, DEFERRED, 0x1234]).record(22, bytes(16))
    trace = load(recording.bytes())
    assert stacks(trace) == [
        "[kernel.kallsyms]@ffffffff81000010 [kernel.kallsyms]@ffffffff8100001f app@1030 app@1fff [unknown]@0",
        "[kernel.kallsyms]@ffffffff81000008",
        "[unknown]@1030",
        "[unknown]@ffffffff81005000",
    ]
    assert problems(trace) == {"stacks_not_unwound": 1}


def test_without_a_kernel_map_all_kernel_frames_are_the_kernels(load):
    assert stacks(load(Recording().sample(1, 1, [KERNEL, 0xC0008000]).bytes())) == ["[kernel.kallsyms]@c0008000"]


@pytest.mark.parametrize(("read_format", "words"), [(0, [7]), (0x17, [7] * 5), (0xD, [2, 7, 7, 7, 7, 7])])
def test_counter_values_are_stepped_over(load, read_format, words):
    recording = Recording(extra=READ | ADDR | CPU | PERIOD, read_format=read_format)
    recording.sample(1, 1, [USER, 0x10, 0x21], middle=struct.pack(f"<{3 + len(words)}Q", TEXT, 3, 250, *words))
    trace = load(recording.bytes())
    assert stacks(trace) == ["[unknown]@10 [unknown]@20"]
    assert [event.args for event in trace.events()] == [{"period": 250, "cpu": 3, "addr": "0xffffffff81000000"}]


def test_records_of_odd_size_and_bytes_outside_any_record(load):
    recording = Recording().sample(1, 1, [0x10]).record(99, b"odd").sample(2, 1, [0x20])
    recording.record(66, struct.pack("<I", 21)).records.append(b"\x09" * 21)
    trace = load(recording.sample(3, 1, [0x30]).bytes(pipe=True))
    assert (stacks(trace), problems(trace)) == (["[unknown]@10", "[unknown]@20", "[unknown]@30"], {})


def test_damage_costs_one_sample_or_the_rest(load):
    recording = Recording().sample(1, 1, [0x10]).record(9, struct.pack("<4Q", 1, 1, 2, 1 << 63)).record(9, b"")
    recording.record(10, b"").sample(3, 1, [0x30]).records.append(bytes(8))
    trace = load(recording.sample(4, 1, [0x40]).bytes())
    assert stacks(trace) == ["[unknown]@10", "[unknown]@30"]
    assert sum(problem["count"] for problem in trace.info()["problems"] if problem["kind"] == "bad_record") == 4


@pytest.mark.parametrize("length", range(184, 184 + 3 * 48 + 28, 12))
def test_a_cut_file_keeps_its_whole_samples(load, length):
    trace = load(Recording().sample(1, 1, [1]).sample(2, 1, [2]).sample(3, 1, [3]).bytes()[:length])
    assert (trace.info()["counts"]["samples"], problems(trace)) == (min((length - 184) // 48, 3), {"truncated": 1})


def test_totals_of_lost_samples_are_not_added_to_what_they_repeat(load):
    recording = Recording().sample(1, 1, []).side(2, 2, struct.pack("<QQ", 0, 5)).side(2, 3, struct.pack("<QQ", 0, 6))
    assert problems(load(recording.side(13, 0, struct.pack("<Q", 11)).bytes())) == {"lost_samples": 11}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"PERFFILE" + bytes(200), "version 1"),
        (b"PERFILE2" + bytes(20), "damaged or cut short"),
        (Recording().bytes()[:75] + b"\x01" + Recording().bytes()[76:], "--threads"),
    ],
    ids=["old", "short", "threads"],
)
def test_refusals(load, data, words):
    with pytest.raises(TraceError, match=words):
        load(data)


@pytest.mark.parametrize("wrapping", [None, 81, 83])
def test_random_chains_come_back_whatever_the_pieces(load, wrapping):
    random, recording = Random(wrapping), Recording(extra=PERIOD)
    chains = [[0x1000]]
    for _ in range(400):  # some stacks repeat, some share a long root, some share nothing
        root = random.choice(chains)
        chains.append([random.randrange(0x1001, 0x1009) for _ in range(random.choice([0, 1, 25]))] + root[-30:])
    for time, chain in enumerate(chains):
        recording.sample(time, 1, [USER, *chain], middle=struct.pack("<Q", time))
    if wrapping:
        stream = zstd().ZstdCompressor()
        packed, recording.records = stream.compress(b"".join(recording.records), stream.FLUSH_BLOCK), []
        for part in (packed[start : start + 501] for start in range(0, len(packed), 501)):
            recording.record(wrapping, part if wrapping == 81 else struct.pack("<Q", len(part)) + part + bytes(3))
    trace = load(recording.bytes(), jobs=2, piece_bytes=9000, chunk_bytes=700)
    assert stacks(trace) == [
        " ".join(f"[unknown]@{address - (depth > 0):x}" for depth, address in enumerate(chain)) for chain in chains
    ]
    for _ in range(2):
        assert [event.args["period"] for event in trace.events()] == list(range(len(chains)))


def test_repeated_stacks_are_not_stored_again(load):
    recording = Recording()
    for time in range(300):
        recording.sample(time, 1, [0x100 + time % 3, *range(1, 21)])
    assert len(load(recording.bytes(), chunk_bytes=500).index.stack_frames) == 1 + 16 + 3 * 5
