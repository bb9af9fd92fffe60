"""Pairs of runs that look alike, of which one has a finding; and stalls that show in more than one way."""

import pytest
from scripted_runs import MS, Scheduler, exits, fork, named, program, span, strace

SLEEP = "nanosleep({tv_sec=0}, NULL) = 0"
MISSING = 'access("/run/flag", F_OK) = -1 ENOENT (No such file)'


def findings(trace):
    return trace.summary()["findings"]


def under_a_shell(end, *calls):
    """Process 2 is the shell's second child, and lasts until `end`."""
    first = [program(1, 0, "sh"), fork(1, 1, 9), exits(9, 2), fork(1, 3, 2), program(2, 4, "app")]
    return strace(*first, (1, 4, end - 3, "wait4(-1, NULL, 0, NULL) = 2"), exits(2, end), exits(1, end + 2), *calls)


def frames(starts):
    return [named(1, "ui"), *(span("frame", start, 4) for start in starts)]


@pytest.mark.parametrize(("at", "count"), [(612, 0), (2112, 1)])
def test_a_set_up_lasts_until_the_main_loop_whatever_ticked_before(load, at, count):
    """A slow timer runs all along, and a few frames come early. The others start at 1,000."""
    starts = [*range(0, 400, 20), *(start for start in range(1000, 4000, 20) if not at < start < at + 210)]
    timers = [span("timer", 10 + 300 * n, 1) for n in range(13)]
    found = findings(load([*frames(starts), *timers, span("timer", at, 201)]))
    assert [each["lost_ns"] for each in found] == [200 * MS] * count


def test_a_slow_frame_early_in_a_loop_is_no_set_up(load):
    starts = [*range(0, 400, 20), *range(1000, 4000, 20)]
    [found] = findings(load([*frames(starts), span("frame", 400, 590)]))
    assert (found["kind"], found["lost_ns"]) == ("slow", 586 * MS)


@pytest.mark.parametrize(("lookups", "count"), [(1300, 0), (2500, 1)])
def test_a_storm_before_a_loop_is_modest_only_if_it_is_small(load, lookups, count):
    storm = [(7, 1 + n / 5, 0.05, f'stat("/opt/app/{n}", 0x1) = -1 ENOENT (No such file)') for n in range(lookups)]
    found = findings(load(strace(*storm, *((7, start, 19, SLEEP) for start in range(600, 2000, 20)))))
    assert [each["lost_ns"] for each in found] == pytest.approx([lookups / 5 * MS] * count, rel=0.01)


@pytest.mark.parametrize(
    ("turn", "count"),
    [
        ([MISSING], 1),
        (['write(2</var/log/app>, "no", 2) = 2', MISSING], 1),
        (['write(3</data/out>, "ok", 2) = 2', MISSING], 0),
        (["lseek(3</dev/out>, 0, SEEK_CUR) = -1 ESPIPE (Illegal seek)"], 0),
    ],
)
def test_a_loop_that_sleeps_is_a_wait_only_if_it_does_nothing_but_retry(load, turn, count):
    calls, time = [], 10
    for n in range(50):
        calls += [(2, time + place / 5, 0.1, call) for place, call in enumerate(turn)]
        calls.append((2, time + 0.5, rest := 10 + n % 5 * 5, SLEEP))
        time += rest + 1
    assert len(findings(load(under_a_shell(time, *calls)))) == count


def test_many_short_waits_for_a_steady_filter_are_one_wait_for_its_whole_job(load):
    """The child reads 100 blocks, which its own child takes 10 ms each to make."""
    calls = [program(1, 0, "sh"), fork(1, 1, 2), program(2, 2, "count"), fork(2, 3, 3), program(3, 4, "pack")]
    calls += [(1, 0.5, 0.1, "brk(NULL) = 0x1000"), (1, 1010, 0.1, "close(3) = 0")]
    for start in range(5, 1005, 10):
        calls += [(2, start, 9.8, 'read(0<pipe:[5]>, "x"..., 4096) = 4096')]
        calls += [(3, start + 9.6, 0.1, 'write(1<pipe:[5]>, "x"..., 4096) = 4096')]
    calls += [exits(3, 1005), exits(2, 1006), (1, 2, 1005, "wait4(-1, NULL, 0, NULL) = 2"), exits(1, 1500)]
    [found] = findings(load(strace(*calls)))
    assert (found["lost_ns"], found["duration_ns"]) == (980 * MS, 1004 * MS)
    assert "for pack, which was busy for 1.00s" in found["cause"]


def test_a_hang_up_is_laid_to_the_waiters_child_when_a_grandchild_exits_with_it(load):
    hang_up = "epoll_wait(5<anon_inode:[eventpoll]>, [{events=EPOLLIN|EPOLLHUP, data={u32=7}}], 64, -1) = 1"
    calls = [program(1, 0, "app"), fork(1, 1, 2), program(2, 2, "sh"), fork(2, 3, 3), program(3, 4, "migrate")]
    calls += [exits(3, 503), (2, 4, 500, "wait4(-1, NULL, 0, NULL) = 3"), exits(2, 505), (1, 2, 504, hang_up)]
    [found] = findings(load(strace(*calls, (1, 507, 0.1, "close(7) = 0"), exits(1, 1000))))
    assert "probably for sh, which waited 500ms in wait4 for migrate" in found["cause"]


@pytest.mark.parametrize("asks", [True, False])
def test_a_thread_that_sleeps_holds_up_only_one_that_asked_it(load, asks):
    futex = "futex(0x{}, FUTEX_{}) = 0".format
    calls = [program(1, 0, "app"), (1, 1, 0.1, "clone(flags=CLONE_VM|CLONE_THREAD) = 2"), (2, 101, 500, SLEEP)]
    calls += [(2, 2, 98.2, futex(10, "WAIT, 0, NULL")), *[(1, 100, 0.1, futex(10, "WAKE, 1"))] * asks]
    calls += [(1, 100.5, 501.5, futex(20, "WAIT, 0, NULL")), (2, 601.5, 0.1, futex(20, "WAKE, 1"))]
    found = findings(load(strace(*calls, (1, 603, 0.1, "close(3) = 0"), exits(2, 999), exits(1, 1000))))
    assert [each["lost_ns"] for each in found] == [501.5 * MS] * asks


def test_a_thread_that_is_busy_between_many_calls_on_a_file_has_it_named(load):
    syncs = [(7, 100 + n, 0.3, "fsync(3</data/app.db>) = 0") for n in range(100)]
    cause = load(strace(program(7, 0, "app"), *syncs, exits(7, 300))).explain(at="100ms..200ms")["cause"]
    assert cause == "app was busy for 100ms, with 30.0ms in fsync /data/app.db."


def pool(names, *batches):
    events = [named(tid, name) for tid, name in enumerate(names, 2)]
    for tid in range(2, len(names) + 2):
        events += [span("job", start, 19, tid=tid) for first, end in batches for start in range(first, end, 20)]
    return events


def test_workers_may_be_told_apart_by_a_letter(load):
    [found] = findings(load([*pool(["io-a", "io-b"], (0, 1000), (1500, 2000)), span("merge", 1000, 499.9, tid=9)]))
    assert found["title"].startswith("All 2 io-N threads stood idle")
    assert found["lost_ns"] == pytest.approx(500 * MS, abs=10 * MS)


def test_a_pool_is_idle_behind_a_last_task_though_its_workers_record_nothing_more(load):
    [found] = findings(load([*pool(["w1", "w2", "w3"], (0, 1500)), span("huge", 1500, 500, tid=2)]))
    assert (found["title"].endswith("behind huge"), found["lost_ns"]) == (True, pytest.approx(500 * MS, abs=10 * MS))


def test_a_span_in_which_workers_stall_together_is_their_wait_for_a_job(load):
    events = [*pool(["north", "south"], (0, 1000), (1500, 2000)), span("merge", 1000, 499.9, tid=9)]
    for tid in (2, 3):
        events += [span("take", start + 19.5, 0.01, tid=tid) for start in range(0, 980, 20)]
        events += [span("take", 999.5, 500.45 + tid / 100, tid=tid)]
    [found] = findings(load(events))
    assert found["title"] == "All 2 worker threads stood idle for 500ms behind merge"


def test_a_late_beat_that_leads_to_no_recorded_work_gives_way_to_the_slow_frame(load):
    """Thread 3 draws what thread 2 passes on, and thread 2 waits for the frames with no flow to show it."""
    starts = [start for start in range(0, 3000, 20) if not 1000 < start < 1160]
    events = [span("frame", start, 150 if start == 1000 else 4) for start in starts]
    for start in (start for start in starts if start != 1000):
        flow = {"name": "post", "cat": "c", "id": start + 1, "pid": 1}
        events += [span("pass", start + 5, 0.2, tid=2), span("draw", start + 5.3, 1, tid=3)]
        events += [flow | {"ph": "s", "ts": start * 1000 + 5100, "tid": 2}]
        events += [flow | {"ph": "f", "bp": "e", "ts": start * 1000 + 5400, "tid": 3}]
    events += [span("poke", start, 0.1, tid=2) for start in (1020, 1065, 1100, 1140)]
    [found] = findings(load([*events, span("layout", 1002, 146)]))
    assert (found["name"], found["lost_ns"]) == ("frame", 146 * MS)


def test_a_slow_span_names_the_threads_whose_beat_it_held_up(load):
    kernel, time = Scheduler(), 0
    for turn in range(100):
        took = 102 if turn == 50 else 2
        kernel.sleep(1, time, time + took + 1, waker=2)
        kernel.sleep(2, time + 0.1, time + took + 0.9, waker=3)
        kernel.mark(3, "measure", time + 0.2, time + took + 0.2)
        kernel.sleep(3, time + took + 1, time + took + 18.1)
        kernel.mark(1, "show", time + took + 2, time + took + 3)
        time += took + 18
    [found] = findings(load(kernel.text()))
    assert (found["name"], found["lost_ns"]) == ("measure", 100 * MS)
    assert found["cause"].endswith(" It held up t2, and so t1.")


def test_one_byte_reads_that_wait_for_their_byte_are_no_storm(load):
    reads = [(7, 1 + 2 * n, 1.9, 'read(3<pipe:[5]>, "a", 1) = 1') for n in range(600)]
    burst = [(7, 1300 + n / 50, 0.01, "brk(NULL) = 0x1000") for n in range(200)]
    assert findings(load(strace(*reads, *burst))) == []


def test_a_storm_tells_more_than_the_wait_for_its_thread(load):
    """Each of 1,000 turns takes 1 ms, of which the lookup has 0.3."""
    calls = [program(1, 0, "app"), (1, 1, 0.1, "clone(flags=CLONE_VM|CLONE_THREAD) = 2"), exits(2, 1002)]
    for n in range(1000):
        calls += [(2, 2 + n, 0.2, f'stat("/fonts/{n}", 0x1) = -1 ENOENT (No such file)')]
        calls += [(2, 2.3 + n, 0.1, "brk(NULL) = 0x1000")]
    calls += [(1, 2, 1001, "futex(0x10, FUTEX_WAIT, 2, NULL) = 0"), (1, 1004, 0.1, "close(3) = 0"), exits(1, 1500)]
    [found] = findings(load(strace(*calls)))
    assert (found["kind"], found["lost_ns"]) == ("storm", 300 * MS)


@pytest.mark.parametrize(("job_ends", "count"), [(1010, 1), (2000, 0)])
def test_a_scripts_sleep_is_no_loss_if_an_earlier_job_outlasts_it(load, job_ends, count):
    calls = [program(1, 0, "sh"), fork(1, 1, 2), program(2, 2, "player"), fork(1, 3, 3), program(3, 4, "sleep")]
    calls += [(3, 5, 1000, SLEEP), exits(3, 1005.5), (1, 4, 1002, "wait4(-1, NULL, 0, NULL) = 3")]
    calls += [fork(1, 1007, 4), exits(4, 1008), *((2, start, 9, SLEEP) for start in range(5, job_ends - 10, 10))]
    calls += [(1, 1009, job_ends - 1008, "wait4(-1, NULL, 0, NULL) = 2"), exits(2, job_ends), exits(1, job_ends + 2)]
    assert len(findings(load(strace(*calls)))) == count


def test_a_server_that_waits_for_its_first_client_is_idle(load):
    calls = [program(1, 0, "server"), fork(1, 1, 2), program(2, 2, "client"), exits(2, 600), exits(1, 1000)]
    calls += [(1, 2, 500, "accept4(3<socket:[7]>, NULL, NULL, 0) = 4"), (1, 503, 0.1, "close(4) = 0")]
    assert findings(load(strace(*calls, (2, 501.5, 0.1, "connect(3<socket:[8]>, {}, 9) = 0")))) == []


@pytest.mark.parametrize(("ticks", "count"), [(range(400, 1400, 20), 0), (range(2, 2000, 20), 1)])
def test_a_sleep_is_no_loss_if_another_threads_loop_runs_for_just_that_long(load, ticks, count):
    calls = [program(1, 0, "app"), (1, 1, 0.1, "clone(flags=CLONE_VM|CLONE_THREAD) = 2"), (1, 400, 1000, SLEEP)]
    calls += [(1, 1401, 0.1, "close(3) = 0"), exits(1, 2000), *((2, start, 19, SLEEP) for start in ticks)]
    assert [each["lost_ns"] for each in findings(load(strace(*calls)))] == [1000 * MS] * count


def test_polls_that_time_out_are_followed_to_the_reply(load):
    near, far = "3<UNIX-STREAM:[5->6]>", "3<UNIX-STREAM:[6->5]>"
    poll = f"poll([{{fd={near}, events=POLLIN}}], 1, 200) = "
    calls = [program(1, 0, "app"), fork(1, 1, 2), program(2, 2, "diskd"), (1, 99, 0.1, f'write({near}, "q", 1) = 1')]
    calls += [(1, 100 + 200 * n, 199.9, poll + "0 (Timeout)") for n in range(3)]
    calls += [(1, 700, 100, poll + "1 ([{fd=3, revents=POLLIN}])"), (1, 801, 0.1, f'read({near}, "a", 1) = 1')]
    calls += [(2, 100, 699, SLEEP), (2, 799.5, 0.1, f'write({far}, "a", 1) = 1'), exits(2, 1199), exits(1, 1200)]
    [found] = findings(load(strace(*calls)))
    assert (found["lost_ns"], "for diskd, which slept" in found["cause"]) == (pytest.approx(699.7 * MS), True)


@pytest.mark.parametrize(
    ("address", "told"),
    [
        ('sun_path="/run/db.sock"', "/run/db.sock"),
        ('sin_port=htons(80), sin_addr=inet_addr("10.0.0.2")', "10.0.0.2:80"),
    ],
)
def test_a_slow_connect_has_its_address(load, address, told):
    connect = (1, 10, 500, f"connect(3<socket:[8]>, {{sa_family=AF_X, {address}}}, 16) = 0")
    [found] = findings(load(strace(program(1, 0, "app"), connect, (1, 511, 0.1, "close(3) = 0"), exits(1, 1000))))
    assert f"waited 500ms in connect {told}." in found["cause"]


def test_a_stall_between_two_beats_of_a_slow_loop_counts_once(load):
    """It delays the next `close` and the next `open`, whose periods overlap only in it."""
    events = [span("open", 200 * n + 80 * (n > 20), 1) for n in range(40)]
    events += [span("close", 200 * n + 2 + 80 * (n >= 20), 1) for n in range(40)]
    [found] = findings(load([*events, span("flush", 4001, 80)]))
    assert (found["count"], found["lost_ns"]) == (1, 80 * MS)
