"""A large plain file is shown from excerpts of all of it, and their pieces go into the final index."""

# ruff: noqa: F811
import json
import math
import re
from contextlib import closing
from random import Random

import pytest
from arrivals import numbers, ticks, watching
from board import board, sshd  # noqa: F401
from fixture_traces import READABLE, each, everything, plain_bytes, some_of_each_kind
from msgspec.structs import replace
from paths import TRACES
from screen import Indexer, Screen
from tracedat_writer import TraceDat

from tracedive.analysis import Trace, TraceError, open_trace
from tracedive.analysis.marks.storage import Mark, load_marks, save_mark
from tracedive.analysis.timeline.busy import busy_of
from tracedive.capture.remote import Fetcher
from tracedive.core.byte_ranges import joined, missing
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.building.excerpts import plan_excerpts
from tracedive.index.building.growth import Growth
from tracedive.index.building.updates import Done, Progress, Snapshot
from tracedive.index.layout import FILE_NAME
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index
from tracedive.index.requests import Request
from tracedive.parsers.chrome.reader import ChromeReader
from tracedive.tui.draw.styles import Theme
from tracedive.tui.state.loading import Loading
from tracedive.tui.views.context import Settings

FORMATS = ("chrome", "strace", "ftrace", "samples", "sysprof", "tracedat")
LINE_BYTES = 100


def in_steps(path, *plans):
    """The index of each plan's excerpts, and then the final one."""
    whole, folder = find_origin(str(path)), path.with_name("built")
    folder.mkdir()
    with closing(Growth(folder, None, Budget(1), grows=False)) as growth:
        for step, plan in enumerate(plans if growth.excerpts_by(whole) else ()):
            part = replace(whole, files=[replace(whole.files[0], excerpts=plan, whole_size=whole.size)], partial=True)
            try:
                growth.snapshot(part, (), folder / str(step), lambda _: None)
            except TraceError:
                continue
            yield Index(folder / str(step))
        growth.finish(whole, (), lambda _: None)
    yield Index(folder / FILE_NAME)


def write_lines(path, events):
    """Lines of one length, so that `lines` can choose events by their number."""
    path.write_text("".join(json.dumps(each, separators=(",", ":")).ljust(LINE_BYTES - 1) + "\n" for each in events))
    return path


def lines(*ranges):
    """A guess finds an event by the end of the one before it, so it starts half a line early."""
    return [(max(first * LINE_BYTES - 90, 0), stop * LINE_BYTES - 90) for first, stop in ranges]


def test_ranges_of_bytes_are_sets():
    random = Random(1)
    for _ in range(200):
        ranges = [(start := random.randrange(40), start + random.randrange(6)) for _ in range(random.randrange(8))]
        held, wanted = {n for each in ranges for n in range(*each)}, sorted(random.sample(range(45), 2))
        assert [n for each in joined(ranges) for n in range(*each)] == sorted(held)
        assert [n for each in missing(wanted, joined(ranges)) for n in range(*each)] == sorted({*range(*wanted)} - held)


@pytest.mark.parametrize("size", [6 << 20, 200_000_003, 10**9, 40 * 10**9])
def test_each_plan_holds_the_one_before_and_both_ends(size):
    plans = plan_excerpts(size)
    for before, plan in zip([[], *plans], plans, strict=False):
        assert (plan[0][0], plan[-1][1]) == (0, size)
        assert not [gap for each in before for gap in missing(each, plan)]
    assert sum(stop - start for start, stop in plans[0]) < 1.3 * 2**20


@each(some_of_each_kind([path for path in READABLE if path.is_file() and path.parent.name in FORMATS], 8))
def test_the_final_index_is_the_same_after_any_excerpts(path, tmp_path):
    (copy := tmp_path / "trace").write_bytes(data := plain_bytes(path))
    random = Random(path.name)
    starts = [0, *sorted(random.sample(range(len(data)), 3))]
    plans = [joined((start, min(start + len(data) // parts + 1, len(data))) for start in starts) for parts in (20, 6)]
    *_, final = in_steps(copy, *plans)
    assert everything(Trace(final)) == everything(open_trace(copy))


@pytest.mark.parametrize("name", ["ftrace/function-graph-default.txt", "strace/relative"])
def test_times_that_add_up_from_the_start_give_no_excerpts(name, tmp_path):
    relative = b"     0.000000 close(3) = 0 <0.000004>\n     0.000020 close(4) = 0 <0.000004>\n"
    (path := tmp_path / "trace").write_bytes(relative if "strace" in name else (TRACES / name).read_bytes())
    assert [index.header.excerpts for index in in_steps(path, [(0, path.stat().st_size)])] == [[]]


def test_no_piece_is_read_twice(tmp_path, monkeypatch):
    def noted(self, chunk_bytes, piece, out):
        pieces.append(piece[:2])
        return scan(self, chunk_bytes, piece, out)

    pieces, scan = [], ChromeReader._scan
    monkeypatch.setattr(ChromeReader, "_scan", noted)
    path = write_lines(tmp_path / "trace", ({"ph": "i", "name": "a", "ts": n} for n in range(100)))
    found = in_steps(path, lines((0, 5), (50, 55)), lines((0, 20), (50, 70)))
    assert [sum(index.header.counts) for index in found] == [10, 40, 100]
    assert sum(stop - start for start, stop in pieces) == 100 * LINE_BYTES


def test_a_begin_is_not_paired_with_an_end_beyond_a_gap(tmp_path):
    path = write_lines(tmp_path / "trace", ({"ph": "BE"[n % 2], "name": "a", "ts": n, "tid": 1} for n in range(100)))
    part, _ = in_steps(path, lines((0, 5), (51, 56)))
    spans = [(each.start_ns // 1000, each.duration_ns // 1000, each.unfinished) for each in Trace(part).events()]
    assert spans == [(0, 1, False), (2, 1, False), (4, 0, True), (52, 1, False), (54, 1, False)]
    assert not part.header.problems


def test_a_split_call_is_unfinished_only_if_its_second_half_is_in_a_gap(tmp_path):
    calls = [f"7 {100 + n}.000000 close(3) = 0 <0.500000>" for n in range(100)]
    for n in (1, 4):
        calls[n] = f"7 10{n}.000000 read(3,  <unfinished ...>"
        calls[n + 1] = f'7 10{n}.500000 <... read resumed>"", 9) = 0 <0.500000>'
    (path := tmp_path / "trace").write_text(
        "".join(f"{call}\n".replace(" ", " " * (100 - len(call)), 1) for call in calls)
    )
    part, _ = in_steps(path, lines((0, 5), (50, 55)))
    reads = [(each.duration_ns, each.unfinished) for each in Trace(part).events(where="name=read")]
    assert reads == [(500_000_000, False), (0, True)]


@pytest.mark.parametrize("form", ["version_6", "version_7"])
def test_an_excerpt_of_a_trace_dat_is_the_same_time_on_every_cpu(tmp_path, form):
    """CPU 0 starts a page for each note, and all those of CPU 1 share a few."""
    made = TraceDat()
    for time in range(1000, 2001):
        made.new_page(time).event(time, 7, "print", 0, f"note {time}\n")
        if time % 25 == 5:
            made.event(time, 8, "print", 0, f"note {time}\n", cpu=1)
    (path := tmp_path / "trace").write_bytes(data := getattr(made, form)())
    size = len(data)
    part, _ = in_steps(path, [(0, size // 10 + 1), (size // 2 + 1, size * 6 // 10 + 1), (size * 9 // 10 + 1, size)])
    times = [*range(1000, 1100), *range(1500, 1600), *range(1900, 2001)]
    wanted = sorted([*((time, 7) for time in times), *((time, 8) for time in times if time % 25 == 5)])
    events = list(Trace(part).events())
    assert sorted((each.start_ns, each.tid) for each in events) == wanted
    assert all(f"note {each.start_ns}" in str(each.args) for each in events)
    assert len(part.header.excerpts) == 3


def steady(tid, share, count=2000):
    """Busy for this share of every 100 µs, and inside a span that is written last."""
    events = [{"ph": "X", "name": f"w{tid}", "ts": 100 * n, "dur": 100 * share, "tid": tid} for n in range(count)]
    return [*events, {"ph": "X", "name": "all", "ts": -1, "dur": 100 * count + 1, "tid": tid}]


def three_threads(path, by_time):
    events = [*steady(1, 0.1), *steady(2, 0.8), *steady(3, 0.4)]
    return write_lines(path, sorted(events, key=lambda each: each["ts"] + each["dur"]) if by_time else events)


SPREAD = lines(*((first, first + 100) for first in range(0, 6000, 400)))


@pytest.mark.parametrize("by_time", [True, False])
def test_busy_time_is_estimated_whether_the_file_goes_by_time_or_by_thread(tmp_path, by_time):
    part, _ = in_steps(three_threads(tmp_path / "trace", by_time), SPREAD)
    totals = {thread.tid: ns for thread, ns in zip(part.catalog.threads, busy_of(part).total, strict=True) if ns}
    assert totals == pytest.approx({1: 20e6, 2: 160e6, 3: 80e6}, rel=0.25)


def on_screen(path, part, **settings):
    loading = Loading(Request(str(path)), Indexer())
    loading.build.say(loading, Snapshot(str(part.path), False))
    return Screen([loading], (80, 24), Theme(), Settings(**settings))


def filled_in(screen, final):
    (loading := screen.session.slot.loading).build.say(loading, Done(str(final.path)))
    return screen.settle()


def test_no_view_or_search_passes_for_final(tmp_path):
    part, _ = in_steps(path := three_threads(tmp_path / "trace", True), SPREAD)
    screen = on_screen(path, part)
    assert all("partial: 25% shown" in screen.keys(key).lines[0] for key in "ISECFT")
    assert screen.keys("/all<enter>").status == "no match so far; more is being read"


def test_a_counter_has_no_value_where_nothing_is_read(tmp_path):
    points = ({"ph": "C", "name": "fill", "ts": n, "args": {"value": 1 + n % 2}} for n in range(1000))
    part, _ = in_steps(path := write_lines(tmp_path / "trace", points), lines((0, 200), (800, 1000)))
    [line] = [line for line in on_screen(path, part).lines if "fill" in line and "░" in line]
    assert re.search("█{10,}░{30,}█{10,}", line)


def test_a_range_counts_from_the_start_of_the_whole_trace(tmp_path):
    part, final = in_steps(path := three_threads(tmp_path / "trace", True), SPREAD)
    screen = on_screen(path, part, range="1ms..2ms")
    assert screen.tab.context.spec.start_ns == 1_000_000
    assert filled_in(screen, final).tab.context.spec.start_ns == 1_000_000 - 1000


def test_a_mark_stays_on_its_event_when_that_gets_a_parent(tmp_path):
    part, final = in_steps(path := three_threads(tmp_path / "trace", True), SPREAD)
    screen = on_screen(path, part).keys("5wma")
    marked = screen.event
    found = filled_in(screen, final).keys("j0'a").event
    assert (found.name, found.start_ns, found.depth) == (marked.name, marked.start_ns, marked.depth + 1)


def test_a_thread_stays_chosen_and_pinned_once_its_process_is_known(tmp_path):
    calls = [f"{7 + (n > 20)} {100 + n}.000000 close(3) = 0 <0.500000>" for n in range(100)]
    calls[20] = "7 120.000000 clone(flags=CLONE_VM|CLONE_THREAD) = 8 <0.500000>"
    (path := tmp_path / "trace").write_text("".join(f"{call}\n" for call in calls))
    part, final = in_steps(path, [(0, 200), (2000, 2400)])
    screen = on_screen(path, part).keys(":threads 8/8<enter>")
    screen.tab.act(lambda: screen.timeline.do_pin(1))
    filled_in(screen, final)
    assert (screen.tab.context.spec.only, screen.timeline.state.arrangement.pinned) == ({"7/8"}, ("7/8",))


def test_the_screen_marks_what_is_unread_and_the_cursor_stays_on_its_event(tmp_path):
    part, final = in_steps(path := three_threads(tmp_path / "trace", True), SPREAD)
    screen = on_screen(path, part)
    heads = [line for line in screen.text.splitlines() if "thread" in line and "%" in line]
    shares = [int(re.search(r"~(\d+)%", line)[1]) for line in heads]
    assert shares == pytest.approx([80, 40, 10], rel=0.25)
    assert all("░" in line for line in heads) and "░ not read yet, ~ estimated from 25% of the file" in screen.text
    assert "once all of the trace is read" in screen.keys("P").text
    timeline = screen.keys("T5w+++").session.tab.views.timeline
    before, window = timeline.state.chosen, timeline.state.start_ns
    assert not {"░", "~"} & set(filled_in(screen, final).text)
    after = timeline.state.chosen
    assert (after.start_ns, timeline.state.start_ns, timeline.chosen is None) == (before.start_ns, window, False)
    assert (before.row_name.split("/")[2], after.row_name.split("/")[2]) == ("0", "1")


def test_over_ssh_the_whole_trace_comes_first_then_the_cursors_part_and_no_byte_twice(board, tmp_path):
    def holds(trace, offset):
        return any(each.start <= offset < each.stop for each in trace.index.header.excerpts)

    (path := tmp_path / "trace").write_bytes(data := ticks(6000, noise=1000))
    offset, board.hold_after = len(data) * 7 // 10, 400_000
    with board.without("gzip"), watching(f"board:{path}") as watcher:
        watcher.build.look_at(offset)
        with_head = (each for each in watcher.build.updates() if isinstance(each, Progress) and each.done > 250_000)
        next(with_head), next(with_head)  # between these two, the order of the rest is planned
        board.hold_after = len(data) * 3 // 10
        first = watcher.until("partial")
        assert first.index.header.end_ns == 59_993_000
        near = first if holds(first, offset) else watcher.until("partial", lambda trace: holds(trace, offset))
        assert not holds(near, len(data) * 4 // 10 + (1 << 17))
        assert [event.args["n"] for event in near.events(range="59.98ms..")] == [5998, 5999]
        save_mark(near.index, "a", mark := Mark(5, 0, 10, "0/0", ""))
        board.hold_after = math.inf
        whole = watcher.until("done")
    assert (numbers(whole), load_marks(whole.index)) == (list(range(6000)), {"a": mark})
    assert board.sent_bytes < len(data) * 1.02
    assert not list(whole.index.path.parent.glob("*.ahead*"))


def test_a_remote_file_that_is_replaced_on_the_way_is_not_taken_for_one_trace(board, tmp_path, monkeypatch):
    def replacing(self, stretches):
        yield from fetch(self, stretches)
        if new.exists():
            new.replace(path)

    (path := tmp_path / "trace").write_bytes(ticks(110, noise=10_000))
    (new := tmp_path / "new").write_bytes(ticks(110, first=1000, noise=10_000))
    fetch = Fetcher.fetch
    monkeypatch.setattr(Fetcher, "fetch", replacing)
    with board.without("gzip"):
        with pytest.raises(TraceError, match="changed while it was being fetched"):
            build_index(Request(f"board:{path}"), snapshots=True)
        assert numbers(open_trace(f"board:{path}")) == list(range(1000, 1110))


def test_a_pause_of_uftrace_is_not_paired_with_an_end_beyond_a_gap(tmp_path):
    edges = ({"ph": "BE"[n % 2], "name": "linux:schedule", "ts": n, "tid": 1} for n in range(100))
    part, _ = in_steps(write_lines(tmp_path / "trace", edges), lines((0, 5), (51, 56)))
    assert [event.duration_ns for event in Trace(part).events()] == [1000] * 4
