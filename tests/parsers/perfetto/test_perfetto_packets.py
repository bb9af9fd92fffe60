"""State across pieces, compression, damage and growth, on traces whose spans are known from their making."""

import zlib
from random import Random

import pytest
from fixture_traces import everything
from perfetto_writer import BEGIN, END, INSTANT, bundle, clock, compact, event, packet, program, thread_track
from protobuf_writer import field, message
from snapshots import snapshots

from tracedive.analysis import TraceError
from tracedive.index.budget import Budget
from tracedive.parsers.perfetto import stream
from tracedive.parsers.source import zstd

SMALL = {"jobs": 2, "piece_bytes": 4000, "chunk_bytes": 200, "block_rows": 200}


def spans(trace):
    found = [each for each in trace.events() if each.kind == "span"]
    return [(each.name, each.tid, each.start_ns, each.duration_ns, each.cpu_ns, each.args) for each in found]


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}


def instants(count):
    return [event(time, INSTANT, "tick", 5) for time in range(1000, 1000 + count)]


@pytest.mark.parametrize("sizes", [{}, SMALL])
def test_deltas_and_interned_names_hold_across_pieces(load, sizes):
    packets, written = program(Random(1), 800)
    trace = load(b"".join(packets), **sizes)
    assert (spans(trace), problems(trace)) == (written, {})


@pytest.mark.parametrize("sizes", [{}, SMALL])
def test_compressed_packets_are_read_in_their_place(load, sizes):
    random = Random(2)
    packets, written = program(random, 800)
    parts = []
    while packets:
        data, packets = b"".join(packets[: (count := random.choice([1, 30, 200]))]), packets[count:]
        parts.append(random.choice([data, packet(f50=zlib.compress(data)), packet(f133=zstd().compress(data))]))
    trace = load(b"".join(parts), **sizes)
    assert (spans(trace), problems(trace)) == (written, {})


def test_packets_that_repeat_follow_their_own_state(load):
    def generation(start, name):
        snapshot = message(f1=[clock(6, start), clock(64, start, f3=1)])
        state = packet(f13=1, f6=snapshot, f59=message(f58=64), f12=message(f2=message(f1=1, f2=name)))
        tick = packet(f8=10, f13=2, f11=message(f9=INSTANT, f10=1, f11=5))
        return state + (tick + packet(f39=b"log") + packet(f8=1, f11=b"\x48")) * 50

    trace = load(generation(1000, "one") + generation(5000, "two"))
    ticks = [(name, start + 10 + 11 * n) for start, name in ((1000, "one"), (5000, "two")) for n in range(50)]
    assert [(each.name, each.start_ns) for each in trace.events()] == ticks
    assert problems(trace) == {"bad_packet": 100, "unsupported": 100}


def test_a_cut_compressed_packet_gives_what_is_whole(load):
    packer = zlib.compressobj()
    first = packer.compress(b"".join(instants(50))) + packer.flush(zlib.Z_FULL_FLUSH)
    rest = packer.compress(b"".join(instants(900))) + packer.flush()
    trace = load(field(1, message(f50=first + rest))[: -len(rest)])
    assert (trace.info()["counts"]["instants"], problems(trace)) == (50, {"truncated": 1})


def test_compression_has_limits(load, monkeypatch):
    monkeypatch.setattr(stream, "MAX_INFLATED_BYTES", 100_000)
    large = packet(f50=zlib.compress(b"".join(instants(20_000))))
    trace = load(large)
    assert 100_000 // 20 < trace.info()["counts"]["instants"] < 10_000
    assert problems(trace) == {"bad_packet": 1}
    nested = load(b"".join(instants(3)) + packet(f50=zlib.compress(large)))
    assert (nested.info()["counts"]["instants"], problems(nested)) == (3, {"unsupported": 1})


@pytest.mark.parametrize("sizes", [{}, SMALL])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:2] + b"\xff" * (len(data) - 2),
        lambda data: data[:1] + b"\xff\x7f" + data[3:],
        lambda data: data[:1] + b"\xff\xff\xff\x7f" + data[5:],
        lambda data: bytes(9000),
        lambda data: b"a line of text\n" * 20,
        lambda data: b"\x28" + b"\xff" * 9 + b"\x01\x07",
    ],
    ids=["body", "length", "length past the end", "zeros", "text", "large number"],
)
def test_damage_costs_only_its_packet(load, damage, sizes):
    packets = instants(1200)
    offset = len(b"".join(packets[:300]))
    packets[300] = damage(packets[300])
    info = load(b"".join(packets), **sizes).info()
    [problem] = info["problems"]
    assert (info["counts"]["instants"], problem["kind"], problem["first_offset"]) == (1199, "bad_packet", offset)


def test_a_trace_cut_anywhere_keeps_its_whole_packets(load):
    whole, last = b"".join(instants(6)), instants(1)[0]
    for size in 1, 2, 3, len(last) - 1:
        trace = load(whole + last[:size])
        assert (trace.info()["counts"]["instants"], problems(trace)) == (6, {"truncated": 1})


def test_loss_and_unread_kinds_are_counted(load):
    dropped = packet(f42=1, f8=2000, f13=2, f11=message(f9=INSTANT))
    overwritten = packet(f35=message(f1=message(f3=4)))
    others = packet(f39=b"log") + packet(f98=7, f8=1, f11=message(f9=INSTANT)) + event(None, INSTANT)
    info = load(packet(f13=1, f42=1) + b"".join(instants(2)) + dropped + overwritten + others).info()
    assert info["counts"]["instants"] == 2
    assert [(each["kind"], each["count"]) for each in info["problems"]] == [
        ("bad_clock", 1),
        *[("lost_packets", 1)] * 3,
        *[("unsupported", 1)] * 2,
    ]
    assert "Android's log (field 39)" in str(info["problems"])


@pytest.mark.parametrize("content", [b"\n\x02P", b"\n\n\nsome text\n", message(f1=[message(f1=1, f2=2)] * 9, f9=1)])
def test_text_and_other_protobuf_are_not_taken_for_a_trace(load, content):
    with pytest.raises(TraceError):
        load(content)


@pytest.mark.parametrize(
    "late",
    [b"", thread_track(77, 10, 14, "late"), packet(f6=message(f1=[clock(3, 500), clock(200, 0)]))],
    ids=["nothing", "descriptor", "snapshot"],
)
def test_a_followed_trace_ends_as_the_whole_one(load, tmp_path, late):
    packets, _ = program(Random(3), 4500)
    early = event(5, BEGIN, "early", 77) + event(9, END, None, 77) + packet(f8=7, f58=200, f11=message(f9=INSTANT))
    data = b"".join([packets[0], early, *packets[1:-300], late, *packets[-300:]])
    *_, last = snapshots(tmp_path, data, [70_000, len(data)], Budget(1, 1000, 16_000))
    assert everything(last) == everything(load(data))


@pytest.mark.parametrize("kernel_from", [0, 3500])
def test_so_does_one_with_kernel_events(load, tmp_path, kernel_from):
    packets, _ = program(Random(4), 4500)
    for row in range(kernel_from, len(packets), 100):
        start = 10**9 + row * 150_000
        packets[row] += bundle(row // 100 % 2, f4=compact([(start, 1, 11), (start + 900, 1, 0)], [(start - 50, 11)]))
    data = b"".join(packets)
    *_, last = snapshots(tmp_path, data, [70_000, len(data)], Budget(1, 1000, 16_000))
    assert everything(last) == everything(load(data))


def clear(tid, now_us, **fields):
    snapshot = message(f1=[clock(6, now_us * 1000), clock(64, now_us, f3=1, f4=1000)])
    defaults = message(f58=64, f11=message(f11=tid))
    return packet(tid, f13=1, f6=snapshot, f59=defaults, **fields) + thread_track(tid, 1, tid, sequence=tid)


@pytest.mark.parametrize("sizes", [{}, {"block_rows": 2, "piece_bytes": 60, "chunk_bytes": 1}])
def test_a_span_is_not_paired_with_an_end_beyond_lost_packets(load, sizes):
    def steps(tid, *names):
        """One a microsecond. A step with no name is an end."""
        return b"".join(event(1, BEGIN if name else END, name, sequence=tid) for name in names)

    data = clear(7, 100) + steps(7, "task", "layout", "short", None) + clear(8, 100) + steps(8, "other")
    data += clear(7, 5000, f42=1) + steps(7, None, "later", None, None) + clear(8, 6000) + steps(8, None)
    trace = load(data, **sizes)
    spans = {each.name: (each.start_ns // 1000, each.duration_ns // 1000) for each in trace.events()}
    assert spans == {"task": (101, 3), "layout": (102, 2), "short": (103, 1), "later": (5002, 1), "other": (101, 5900)}
    assert [(each["kind"], each["count"], each["times_ns"], each["tids"]) for each in trace.info()["problems"]] == [
        ("lost_packets", 1, [104_000], [7]),
        ("missing_end", 2, [], []),
        ("unmatched_end", 2, [], []),
    ]


def test_lost_packets_of_one_thread_hide_no_late_beat_of_another(load):
    data = clear(7, 1000)
    for frame in range(100):
        data += event(114_000 if frame == 50 else 14_000, BEGIN, "frame", sequence=7) + event(2000, END, sequence=7)
    data += clear(8, 850_000) + event(1, INSTANT, "a", sequence=8) + clear(8, 850_100, f42=1)
    [found] = load(data).summary()["findings"]
    assert (found["lost_ns"], "lost events" in found["cause"]) == (100_000_000, False)
