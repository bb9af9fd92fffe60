"""Waits followed to whoever was working, by each kind of link, with a bystander in every run."""

from itertools import pairwise
from random import Random

import pytest
from scripted_runs import MS, Scheduler, exits, fork, program, span, strace

from tracedive.analysis import TraceError
from tracedive.analysis.explain.chain import MAX_HOPS

BYSTANDER = 999


def waking_in_turn(tids):
    """Each sleeps until the next wakes it, and the last works."""
    run = Scheduler()
    for tid in [*tids, BYSTANDER]:
        run.switch(0, 0, tid, "R")
    for place, tid in enumerate(tids[:-1]):
        run.sleep(tid, 10 + place / 100, 200 - place / 100, waker=tids[place + 1])
    run.mark(tids[0], "frame", 9, 201)
    run.mark(tids[-1], "checksum", 12, 195)
    run.mark(BYSTANDER, "harmless", 1, 199.99)
    return run.text()


@pytest.mark.parametrize("seed", range(6))
def test_wake_ups_lead_to_the_thread_that_works(load, seed):
    random = Random(seed)
    tids = random.sample(range(1, 90), random.randint(2, 8))
    found = load(waking_in_turn(tids)).explain("frame")
    assert [hop["tid"] for hop in found["chain"]] == tids
    assert found["chain"][0]["duration_ns"] == 190 * MS
    assert all(f"t{tid}" in found["cause"] for tid in tids[1:])
    assert ("checksum" in found["cause"], "harmless" in found["cause"], len(found["cause"]) <= 240) == (
        True,
        False,
        True,
    )


def test_a_tracer_that_passes_a_wake_up_on_is_not_blamed(load):
    text = waking_in_turn([1, 2]).replace(b"t2-2", b"strace-2").replace(b"comm=t2 ", b"comm=strace ")
    assert [hop["tid"] for hop in load(text).explain("frame")["chain"]] == [1]


def test_a_very_long_chain_ends(load):
    found = load(waking_in_turn(list(range(1, 80)))).explain("frame")
    assert (len(found["chain"]), len(found["cause"]) <= 240) == (MAX_HOPS, True)


def test_a_loop_of_wake_ups_ends(load):
    run = Scheduler()
    run.sleep(1, 10, 200, waker=2)
    run.sleep(2, 11, 199, waker=1)
    run.mark(1, "frame", 9, 201)
    assert [hop["tid"] for hop in load(run.text()).explain("frame")["chain"]] == [1, 2]


@pytest.mark.parametrize(("rivals", "blamed"), [([5], [5]), ([5, 6, 7, 8], [])])
def test_a_rival_for_the_cpu_is_named_only_if_it_had_most_of_it(load, rivals, blamed):
    run, turns = Scheduler(), [1, *rivals, 1]
    run.switch(0, 0, 1, "R")
    for place, (old, new) in enumerate(pairwise(turns)):
        run.switch(10 + 100 * place / len(rivals), old, new, "R", cpu=1)
    run.mark(1, "frame", 9, 111)
    found = load(run.text()).explain("frame")
    assert [hop["tid"] for hop in found["chain"]] == [1, *blamed]
    assert found["chain"][0]["doing"] == "waited 100ms for a CPU"
    assert {row["name"] for row in found["meanwhile"]} == (set() if blamed else {f"t{tid}" for tid in rivals})


def test_a_rival_whose_switch_out_was_not_recorded_is_only_inferred(load):
    run = Scheduler()
    run.switch(0, 0, 1, "R")
    run.switch(10, 1, 5, "R", cpu=1)
    run.switch(110, 6, 1, "S", cpu=1)
    run.mark(1, "frame", 9, 111)
    assert "probably behind t5" in load(run.text()).explain("frame")["cause"]


def chain_of(load, wait, *others, after=()):
    """Thread 1 is in `wait` from 10 to 200 ms. Processes 2 and 3 run from the start, and 4 is a thread of 1."""
    log = strace(
        *(program(1, 0, "client"), fork(1, 1, 2), program(2, 2, "server"), fork(1, 3, 3), program(3, 4, "bystander")),
        (1, 5, 0.1, "clone(child_stack=0x1, flags=CLONE_VM|CLONE_FILES|CLONE_THREAD) = 4"),
        (4, 6, 0.1, "gettid() = 4"),
        (1, 10, 190, wait),
        *((tid, start, 0.05, text) for tid, start, text in others),
        *((1, 200.1 + place / 10, 0.05, text) for place, text in enumerate(after)),
        (3, 199.95, 0.01, 'write(9</var/log/other>, "tick", 4) = 4'),
        exits(1, 300),
    )
    chain = load(log).explain(at="10ms..200ms", where="tid=1")["chain"]
    return [hop["tid"] for hop in chain[1:]], chain[0]["inferred"]


UNIX, OTHER_END = "5<UNIX-STREAM:[11->12]>", '4<UNIX-STREAM:[12->11,"/run/s"]>'
FUTEX_WAIT = "futex(0x10, FUTEX_WAIT_PRIVATE, 2, NULL) = 0"


@pytest.mark.parametrize(
    ("wait", "others", "after", "expected"),
    [
        (FUTEX_WAIT, [(4, 199, "futex(0x10, FUTEX_WAKE_PRIVATE, 1) = 1")], [], ([4], False)),
        (FUTEX_WAIT, [(4, 199, "futex(0x20, FUTEX_WAKE_PRIVATE, 1) = 1")], [], ([], False)),
        (FUTEX_WAIT, [(2, 199, "futex(0x10, FUTEX_WAKE_PRIVATE, 1) = 1")], [], ([], False)),
        ("futex(0x10, FUTEX_WAIT, 4, NULL) = 0", [(4, 199, "+++ exited with 0 +++")], [], ([4], False)),
        ("wait4(-1, NULL, 0, NULL) = 2", [(2, 199, "+++ exited with 0 +++")], [], ([2], False)),
        (
            "rt_sigsuspend([], 8) = ? ERESTARTNOHAND (To be restarted)",
            [(2, 199, "+++ exited with 0 +++")],
            ["--- SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=2} ---"],
            ([2], False),
        ),
        (
            'read(5<pipe:[7]>, "a", 1) = 1',
            [(2, 199, 'write(6<pipe:[7]>, "a", 1) = 1'), (3, 199.9, 'write(6<pipe:[8]>, "a", 1) = 1')],
            [],
            ([2], False),
        ),
        (
            f'recvfrom({UNIX}, "a", 1, 0, NULL, NULL) = 1',
            [(2, 199, f'write({OTHER_END}, "a", 1) = 1')],
            [],
            ([2], False),
        ),
        (
            f"poll([{{fd=8<pipe:[8]>, events=POLLIN}}, {{fd={UNIX}, events=POLLIN}}], 2, -1)"
            " = 1 ([{fd=5, revents=POLLIN}])",
            [(2, 199, f'write({OTHER_END}, "a", 1) = 1'), (3, 199.9, 'write(6<pipe:[8]>, "a", 1) = 1')],
            [],
            ([2], False),
        ),
        (
            "epoll_wait(3<anon_inode:[eventpoll]>, [{events=EPOLLIN, data={u32=1}}], 9, -1) = 1",
            [(2, 199, 'write(4<TCP:[127.0.0.1:80->127.0.0.1:99]>, "a", 1) = 1')],
            ['read(5<TCP:[127.0.0.1:99->127.0.0.1:80]>, "a", 1) = 1'],
            ([2], False),
        ),
        (
            f"poll([{{fd={UNIX}, events=POLLIN}}], 1, 190) = 0 (Timeout)",
            [(2, 199.9, f'write({OTHER_END}, "a", 1) = 1')],
            [],
            ([], False),
        ),
        ('read(5</data/log>, "a", 1) = 1', [(2, 150, 'write(3</data/log>, "a", 1) = 1')], [], ([], False)),
        ("flock(5</run/lock>, LOCK_EX) = 0", [(2, 199, "flock(3</run/lock>, LOCK_UN) = 0")], [], ([2], False)),
        (
            'read(5, "pong", 9) = 4',
            [(2, 199, 'write(6, "pong", 4) = 4'), (3, 199.9, 'write(6, "else", 4) = 4')],
            [],
            ([2], True),
        ),
        (
            'read(5, "a", 9) = 1',
            [(2, 199, 'write(6, "a", 1) = 1'), (3, 199.9, 'write(6, "a", 1) = 1')],
            [],
            ([], False),
        ),
    ],
)
def test_system_calls_lead_to_the_thread_that_ended_a_wait_and_to_no_other(load, wait, others, after, expected):
    assert chain_of(load, wait, *others, after=after) == expected


def test_a_shell_waits_for_the_child_that_exits_last_and_not_for_one_that_it_reaps_meanwhile(load):
    ends = [(3, 199.97, "+++ exited with 0 +++"), (2, 200.12, "+++ exited with 0 +++")]
    assert chain_of(load, "wait4(-1, NULL, 0, NULL) = 3", *ends, after=["wait4(-1, NULL, 0, NULL) = 2"])[0] == [2]


@pytest.mark.parametrize("seed", range(6))
def test_the_states_of_any_range_add_up_to_it(load, seed):
    random, run, asleep = Random(seed), Scheduler(), []
    run.switch(0, 0, 1, "R")
    for start in range(5, 1000, 10):
        asleep.append((start, start + random.randint(1, 8)))
        run.sleep(1, *asleep[-1])
    first, last = sorted(random.sample(range(990), 2))
    found = load(run.text(), block_rows=50).explain(at=f"{first}ms..{last}ms")
    states = {row["name"]: row["this_ns"] for row in found["thread"]}
    assert sum(states.values()) == (last - first) * MS
    assert states.get("sleeping", 0) == sum(max(min(end, last) - max(start, first), 0) for start, end in asleep) * MS


def test_a_name_or_a_range_is_needed_and_not_both(load, cli, tmp_path):
    (path := tmp_path / "trace").write_bytes(waking_in_turn([1, 2]))
    for asked in ({}, {"name": "frame", "at": "1ms..2ms"}, {"at": "5ms..5ms"}):
        with pytest.raises(TraceError):
            load(path).explain(**asked)
    assert cli("explain", path).returncode == 2
    assert "checksum" in cli("explain", path, "--at", "20ms..+100ms", "--where", "tid=1").stdout


def kept_off_the_cpu(names):
    """For 300 ms, by threads of these names, of which each has 100 ms."""
    run, tids = Scheduler(), [1, 11, 12, 13, 1]
    run.switch(0, 0, 1, "R", cpu=0)
    for place, (old, new) in enumerate(pairwise(tids)):
        run.switch(10 + 100 * place, old, new, "R" if old == 1 else "S", cpu=0)
    run.switch(320, 1, 0, cpu=0)
    text = run.text()
    for tid, name in zip(tids[1:], names, strict=False):
        text = text.replace(b"t%d" % tid, name)
    return text


def test_rivals_of_one_name_add_up_and_others_are_listed(load):
    alike, unlike = (
        load(kept_off_the_cpu(names)).explain(at="5ms..315ms", where="tid=1")["cause"]
        for names in ((b"zip", b"sum", b"zip"), (b"zip", b"sum", b"tar"))
    )
    assert alike == "t1 waited 300ms for a CPU behind zip, which was running for 100ms."
    assert unlike == "t1 waited 300ms for a CPU. Several had it: zip 33%, sum 33%, tar 33%."


@pytest.mark.parametrize(("work", "blamed"), [((395, 610), [1, 2]), ((100, 900), [1]), ((395, 500), [1])])
def test_without_wake_ups_a_sleep_is_laid_only_to_work_that_lasted_as_it_did(load, work, blamed):
    run = Scheduler()
    for tid, start, end in [(1, 0, 400), (1, 600, 1000), (2, 0, 1), (2, *work), (2, 999, 1000), (BYSTANDER, 0, 1000)]:
        run.switch(start, 0, tid, "R")
        run.switch(end, tid, 0)
    found = load(run.text()).explain(at="400ms..600ms", where="tid=1")
    assert ([hop["tid"] for hop in found["chain"]], "probably" in found["cause"]) == (blamed, len(blamed) > 1)


def test_a_signal_that_only_interrupts_a_wait_has_not_ended_it(load):
    wait = "futex(0x10, FUTEX_WAIT, 0, NULL) = "
    log = strace(
        *(program(tid, 0, name) for tid, name in ((1, "app"), (2, "holder"), (3, "child"))),
        (1, 10, 200, wait + "? ERESTARTSYS (To be restarted if SA_RESTART is set)"),
        exits(3, 209),
        (1, 210.1, 0, "--- SIGCHLD {si_signo=SIGCHLD, si_code=CLD_EXITED, si_pid=3} ---"),
        (1, 211, 10, wait + "0"),
        (2, 9, 210, "fsync(3</data/log>) = 0"),
        (2, 220, 0.1, "futex(0x10, FUTEX_WAKE, 1) = 1"),
    )
    assert [hop["tid"] for hop in load(log).explain(at="10ms..221ms", where="tid=1")["chain"]] == [1, 2]


def test_instants_of_a_lock_lead_to_its_holder(load):
    marks = [("mutex_lock_request", 11, 1), ("mutex_lock_acquired", 109, 1), ("mutex_unlock", 108.9, 2)]
    events = [{"ph": "i", "name": name, "ts": time * 1000, "pid": 1, "tid": tid} for name, time, tid in marks]
    events += [span("store", 10, 100), span("rotate", 5, 130, tid=2), span("blink", 0, 109, tid=BYSTANDER)]
    found = load([*events, span("end", 400, 1)]).explain("store")
    assert ([hop["tid"] for hop in found["chain"]], "rotate for 98.9ms" in found["cause"]) == ([1, 2], True)


def test_a_span_may_have_waited_for_a_task_that_was_under_way_and_ended_just_before_it(load):
    events = [span("look_up", 10, 100), span("reindex", 5, 104, tid=2), span("pack", 6, 90, tid=2)]
    cause = load([*events, span("end", 400, 1, tid=2)]).explain("look_up")["cause"]
    assert cause.endswith("It may have waited for thread 2, which finished pack in reindex just before.")


def test_the_time_that_a_tracer_shows_as_switched_out_is_laid_to_the_call_on_a_file(load):
    events = [span("save", 0, 101), *(span("fsync", 10 * n, 10) for n in range(10))]
    events += [span("linux:schedule", 10 * n + 0.5, 9) for n in range(10)]
    assert "spent 90.0ms in fsync (10 times)" in load(events).explain("save")["cause"]


def test_a_log_without_durations_names_the_call_after_which_the_time_passed(load):
    calls = [call for n in range(10) for call in ((10 * n, "fsync(3</data/log>)"), (10 * n + 9, "getpid()"))]
    log = "".join(f"1 {1000 + time / 1000:.6f} {text} = 0\n" for time, text in [*calls, (100, "getpid()")])
    assert "busy for 100ms, mostly in or after fsync /data/log" in load(log.encode()).explain(at="0s..100ms")["cause"]
