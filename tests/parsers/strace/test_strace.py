"""strace logs that are written here, so that every value is known."""

import random
import re
import time

import numpy as np
import pytest
from fixture_traces import everything

from tracedive.analysis import TraceError
from tracedive.core.model import ClockId
from tracedive.parsers.strace.arguments import end_locators, halves
from tracedive.parsers.strace.points import Point, read_point

US = 1000
TINY = {"piece_bytes": 400, "chunk_bytes": 1}


@pytest.fixture
def log(load):
    """Opens lines given as `TID BODY` or `BODY`, which are 100 µs apart from 5 s on."""

    def log(*lines, **sizes):
        text = ""
        for index, line in enumerate(lines):
            who, _, body = line.partition(" ") if line[0].isdigit() else ("", "", line)
            text += f"{f'[pid {who:>5}] ' * bool(who)}5.{index * 100:06} {body}\n"
        return load(text.encode(), **sizes)

    return log


def column(trace, key, name=None):
    return [getattr(event, key) for event in trace.events(name)]


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}


@pytest.mark.parametrize(
    ("head", "tid", "start_ns"),
    [
        ("1798879524.615876", 0, 1798879524_615876000),
        ("1798879524", 0, 1798879524_000000000),
        ("77    1798879524.615", 77, 1798879524_615000000),
        ("4194303 1798879524.123456789", 4194303, 1798879524_123456789),
        ("[pid    77] 08:45:24", 77, 31524_000000000),
        ("[pid 1234567<a b\\76(>] 00:00:01.500000", 1234567, 1_500000000),
        ("77<a b> 08:45:24.000001 (+     0.000629) [   3] [????????]", 77, 31524_000001000),
        ("77         0.000000", 77, 0),
        ("     0", 0, 0),
    ],
)
def test_heads(load, head, tid, start_ns):
    [event] = load(f"{head} close(3) = 0 <2>\n".encode()).events()
    assert (event.name, event.tid, event.start_ns, event.duration_ns) == ("close", tid, start_ns, 2 * 10**9)


@pytest.mark.parametrize(
    ("call", "detail", "result", "errno"),
    [
        ('open("a) = 1 <2.0>", O_RDONLY) = -1 EACCES (Permission denied)', "a) = 1 <2.0>", None, "EACCES"),
        ('open("x) = 1", O_RDONLY) = 3</x) = 1>', "x) = 1", "3</x) = 1>", None),
        ('openat(AT_FDCWD</a\\"b>, "\\x63\\303\\251\\n", O_RDONLY) = 3</c>(deleted)', "cé\n", "3</c>(deleted)", None),
        ('newfstatat(3</etc/a->, "", {st_size=1}, AT_EMPTY_PATH) = 0', "/etc/a-", 0, None),
        ('sendto(5<TCP:[1.2.3.4:5->6.7.8.9:80]>, "", 0, 0, NULL, 0) = 0', "TCP:[1.2.3.4:5->6.7.8.9:80]", 0, None),
        ("mmap(NULL, 9, PROT_READ, MAP_PRIVATE, 3</lib/a, b.so>, 0) = 0x7f00", "/lib/a, b.so", "0x7f00", None),
        ("poll([{fd=4, events=POLLIN}], 1, 0) = 1 ([{fd=4}])", "fd 4", "1 ([{fd=4}])", None),
        ("poll(NULL, 0, 10) = 0 (Timeout)", "", "0 (Timeout)", None),
        (
            "ppoll([{fd=3</dev/null<char 1:3>>, events=POLLIN}, {fd=9}], 2, NULL, [1 2], 8) = 1",
            "/dev/null, fd 9",
            1,
            None,
        ),
        (
            "select(6, [3<UNIX:[81->82]> 4</a [5 6\\76>], [5<pipe:[7]>], NULL, {tv_sec=1}) = 1",
            "UNIX:[81->82], /a [5 6>, pipe:[7]",
            1,
            None,
        ),
        ("epoll_wait(5<anon_inode:[eventpoll]>, [], 8, 0) = 0", "anon_inode:[eventpoll]", 0, None),
        ("umask(077)                     = 022", "", "022", None),
        ("read(3, 0x1, 1) = ? ERESTARTSYS (To be restarted)", "", None, "ERESTARTSYS"),
        ("stat(NULL, 0x7ffc) = -1 EFAULT (Bad address)", "", None, "EFAULT"),
        ("syscall_0x1c5(0x1, 0x2) = 12", "", 12, None),
        (f'write(1</o>, "{"x" * 200_000}", 200000) = 200000', "/o", 200000, None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_calls(log, call, detail, result, errno):
    trace = log(f"{call} <0.000007>")
    [event] = trace.events()
    assert (event.detail, event.duration_ns, event.args.get("errno"), problems(trace)) == (detail, 7 * US, errno, {})
    assert errno or event.args["result"] == result


def test_a_split_call_has_the_text_of_both_halves(log):
    trace = log(
        "1 read(3,  <unfinished ...>",
        '2 unlink("a") = -1 ENOENT (No such file or directory) <0.000001>',
        '1 <... read resumed>"ab", 9) = 2 <0.000190>',
    )
    assert column(trace, "args", "read") == [{"args": '3, "ab", 9', "result": 2}]
    assert [event.name for event in trace.events(where="args.errno=ENOENT")] == ["unlink"]


@pytest.mark.parametrize("sizes", [{}, TINY])
def test_descriptors_through_pipes_flags_and_exec(log, sizes):
    trace = log(
        '1 open("O_CLOEXEC", O_RDONLY) = 3',
        '1 open("b", O_RDONLY|O_CLOEXEC) = 4',
        "1 fcntl(4, F_DUPFD, 5) = 5",
        "1 fcntl(3, F_DUPFD_CLOEXEC, 6) = 6",
        "1 pipe2( <unfinished ...>",
        "1 <... pipe2 resumed>[7, 8], O_CLOEXEC) = 0",
        "1 fcntl(8, F_SETFD, 0) = 0",
        "1 socketpair(AF_UNIX, SOCK_STREAM, 0, [9, 10]) = 0",
        "1 ioctl(9, FIOCLEX) = 0",
        "1 dup2(3, 11) = 11",
        "1 dup2(3, 5) = -1 EBUSY (Device or resource busy)",
        "1 vfork( <unfinished ...>",
        "2 close_range(11, 4294967295, 0) = 0",
        '2 execve("/bin/missing", [], 0x1) = -1 ENOENT (No such file or directory)',
        "2 syncfs(4) = 0",
        '2 execve("/bin/cat", ["cat"], 0x1) = 0',
        *(f"2 fsync({fd}) = 0" for fd in range(3, 12)),
        "1 <... vfork resumed>) = 2",
        *(f"1 fdatasync({fd}) = 0" for fd in (4, 7, 11)),
        **sizes,
    )
    assert column(trace, "detail", "syncfs") == ["b"]
    assert column(trace, "detail", "fsync") == ["O_CLOEXEC", "", "b", "", "", "pipe", "", "socket", ""]
    assert column(trace, "detail", "fdatasync") == ["b", "pipe", "O_CLOEXEC"]
    assert {thread["tid"]: thread["name"] for thread in trace.info()["threads"]}[2] == "cat"


@pytest.mark.parametrize("sizes", [{}, TINY])
def test_a_poll_names_the_files_that_it_waits_for(log, sizes):
    poll = "1 poll([{fd=3, events=POLLIN}, {fd=-1}, {fd=4, events=POLLIN}, {fd=5, events=POLLOUT}], 4, -1"
    trace = log(
        '1 open("/dev/é", O_RDONLY) = 3',
        "1 pipe([4, 5]) = 0",
        "1 clone(flags=CLONE_FILES|CLONE_THREAD) = 2",
        f"{poll} <unfinished ...>",
        "2 close(3) = 0",
        "1 <... poll resumed>) = 1 ([{fd=6, revents=POLLIN}])",
        f"{poll}) = 0 (Timeout)",
        "2 epoll_create1(0) = 3",
        f"{poll}) = 0 (Timeout)",
        "2 epoll_pwait(3, [], 8, 0, NULL, 8) = 0",
        "2 pselect6(6, [5], [], [3], {tv_sec=0, tv_nsec=7}, {sigmask=[1 2], sigsetsize=8}) = 1 (in [5])",
        f"2 select(18, [{' '.join(map(str, range(5, 18)))}], NULL, NULL, NULL) = 1 (in [5])",
        **sizes,
    )
    assert column(trace, "detail", "poll") == ["/dev/é, pipe", "fd 3, pipe", "eventpoll, pipe"]
    assert column(trace, "detail", "epoll_pwait") == ["eventpoll"]
    assert column(trace, "detail", "pselect6") == ["pipe, eventpoll"]
    assert column(trace, "detail", "select") == [", ".join(["pipe", *(f"fd {fd}" for fd in range(6, 17)), "..."])]


@pytest.mark.parametrize("sizes", [{}, TINY])
def test_lines_without_an_id_pass_to_the_surviving_child(log, sizes):
    trace = log(
        "fork() = 8",
        "8 getpid() = 8",
        "7 exit_group(0) = ?",
        "7 +++ exited with 0 +++",
        "setsid() = 8",
        "exit_group(0) = ?",
        "+++ exited with 0 +++",
        **sizes,
    )
    assert column(trace, "tid") == [7, 8, 7, 7, 8, 8, 8]
    assert column(trace, "duration_ns", "exit_group") == [100 * US, 100 * US]


@pytest.mark.parametrize("chunk_bytes", [1, 12, 1000])
def test_lines_without_an_id_use_the_files_of_their_thread(log, chunk_bytes):
    turns = [line for turn in range(12) for line in (f'open("file{turn}") = 3', "fsync(3) = 0")]
    trace = log(
        "fork() = 8", "7 +++ exited with 0 +++", *turns, "fork() = 9", "9 fsync(3) = 0", chunk_bytes=chunk_bytes
    )
    assert column(trace, "detail", "fsync") == [f"file{turn}" for turn in (*range(12), 11)]
    assert column(trace, "tid", "fsync") == [8] * 12 + [9]


@pytest.mark.parametrize("chunk_bytes", [1, 12, 1000])
def test_rough_times_put_calls_one_after_another_across_midnight(load, chunk_bytes):
    rng, text, ends, calls = random.Random(0), "", {1: 0, 2: 0}, []
    for second in sorted(rng.choices(range(86395, 86404), k=80)):
        tid, tenths, clock = rng.choice([1, 2]), rng.randrange(1, 5), time.strftime("%T", time.gmtime(second))
        gap = rng.choice(["", f" <unfinished ...>\n{tid} {clock} <... sync resumed>"])
        text += f"{tid} {clock} sync({gap}) = 0 <0.{tenths}>\n"
        calls.append((start := max(second * 10**9, ends[tid]), tid, tenths * 10**8))
        ends[tid] = start + tenths * 10**8
    trace = load(text.encode(), chunk_bytes=chunk_bytes)
    assert sorted((event.start_ns, event.tid, event.duration_ns) for event in trace.events()) == sorted(calls)


def test_the_programs_output_inside_and_before_lines(load):
    trace = load(
        b'[pid 1] 5.000100 write(2, "f() = 3\\nmore\\n", 13f() = 3\nmore\n) = 13 <0.000005>\n'
        b'[pid 1] 5.000200 write(2, "50%", 3 <unfinished ...>\n'
        b"50%[pid 2] 5.000300 getpid() = 1 <0.000001>\n"
        b"[pid 1] 5.000400 <... write resumed>) = 3 <0.000190>\n"
    )
    found = [(event.tid, event.duration_ns, event.args["result"]) for event in trace.events()]
    assert (found, problems(trace)) == ([(1, 5 * US, 13), (1, 190 * US, 3), (2, US, 1)], {})


@pytest.mark.parametrize("padding", [b"\r", b"\r\r", b" " * 90])
def test_lines_copied_from_a_terminal(load, padding):
    lines = [b"5.000100 read(3,  <unfinished ...>", b"", b"5.000200 <... read resumed>) = 0 <0.000090>"]
    trace = load(b"\xef\xbb\xbf" + b"\n".join(line + padding for line in lines))
    assert (column(trace, "duration_ns"), problems(trace)) == ([90 * US], {})


def test_status_filters_print_a_second_half_with_no_head(load):
    trace = load(b"7 5.000100 getsockname(3,  <unfinished ...>\n{sa_family=AF_UNIX}, [2])  = 0 <0.000020>\n")
    [event] = trace.events()
    assert (event.duration_ns, event.args["args"], problems(trace)) == (20 * US, "3, {sa_family=AF_UNIX}, [2]", {})


def test_points_are_not_errors(log):
    missing = "= -1 ENOENT (No such file or directory) <0.000001>"
    trace = log(
        '1 access("MARK: START: work", F_OK <unfinished ...>',
        f"1 <... access resumed>) {missing}",
        f'1 access("/etc/x", F_OK) {missing}',
        f'1 access("MARK: END: work", F_OK) {missing}',
    )
    assert [event.detail for event in trace.events(where="args.errno=ENOENT")] == ["/etc/x"]
    assert column(trace, "duration_ns", "work") == [300 * US]


def test_a_lost_second_half_does_not_swallow_later_calls(log):
    trace = log("1 read(3,  <unfinished ...>", "1 close(3) = 0 <0.000001>")
    assert (column(trace, "duration_ns"), column(trace, "depth")) == ([100 * US, US], [0, 0])
    assert problems(trace) == {"never_resumed": 1}


def test_cut_at_any_byte_keeps_all_that_is_whole(load):
    first, last = b"7 5.000100 close(3) = 0 <0.000009>\n", b'7 5.000200 read(4, "a) = 1", 9) = 6 <0.000009>'
    for size in range(1, len(last) + 1, 3):
        trace = load(first + last[:size])
        assert column(trace, "name") == ["close", "read"][: 1 + (size >= len(b"7 5.000200 read("))]
        assert ("truncated" in problems(trace)) == (size < len(last))


def test_ff_folder_across_midnight_with_an_execve_in_a_thread(load, tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    (folder / "libc.so.6").write_bytes(b"\x7fELF\nmore\n")
    (folder / "t.99").write_text(
        '23:59:59.000000 open("a", O_RDONLY) = 3 <0.000001>\n'
        "23:59:59.500000 clone(child_stack=0x1, flags=CLONE_FILES|CLONE_THREAD) = 100 <0.000001>\n"
        "00:00:02.000000 +++ superseded by execve in pid 100 +++\n"
        "00:00:02.000100 <... execve resumed>) = 0 <1.000000>\n"
        "00:00:03.000000 fsync(3) = 0 <0.000001>\n"
    )
    (folder / "t.100").write_text('00:00:01.000000 execve("/bin/ls", ["ls"], 0x1 <pid changed to 99 ...>\n')
    trace = load(folder)
    [execve] = trace.events("execve")
    assert (execve.pid, execve.tid, execve.start_ns, execve.duration_ns) == (99, 100, 86401 * 10**9, 10**9)
    assert (column(trace, "detail", "fsync"), problems(trace)) == (["a"], {})


def test_an_ff_folder_without_times_is_refused(load, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "t.5").write_text("close(3) = 0\n")
    with pytest.raises(TraceError, match="-ttt"):
        load(tmp_path / "logs")


@pytest.mark.parametrize(
    ("path", "point"),
    [
        ("MARK: app-0x1c: START: loading a: b", Point("start", "loading a: b")),
        ("/nonexistent/glibprofiling/MARK: end work", Point("end", "work")),
        ("MARK: gsd Plugin::load: start power ", Point("start", "Plugin::load", "power")),
        ("MARK: lock.c:88: show end parent", Point("end", "show", "parent")),
        ("MARK:     add_bookmarks start ", Point("start", "add_bookmarks")),
        ("MARK: app: plugins will start soon", Point("", "plugins will start soon")),
        ("MARK: app: starting", Point("", "starting")),
        ("/etc/MARK: start x", None),
    ],
)
def test_spellings_of_points(path, point):
    assert read_point(path) == point


def simulate(rng):
    """Threads and processes that open, use and close files: `(tid, µs, text)` for lines, and the calls they show."""
    tables, pids, pending, lines, calls = {10: {}}, {10: 10}, {}, [], []
    for now in range(100, 30_000, 100):
        tid = rng.choice(list(tables))
        table, fd = tables[tid], rng.randrange(3, 6)
        if tid in pending:
            name, start, detail, result, opens = pending.pop(tid)
            text = f"<... {name} resumed>"
        else:
            name = rng.choice(["open", "open", "read", "read", "read", "close"] + ["clone"] * (len(tables) < 5))
            start, detail, result, opens, text = now, table.get(fd, ""), 0, name == "open", f"{name}({fd}"
            if opens:
                detail, result, text = f"file{now}", fd, f'open("file{now}"'
            elif name == "close":
                table.pop(fd, None)
            elif name == "clone":
                detail, result, shares = "", 10 + len(tables), rng.random() < 0.5
                tables[result], pids[result] = (table, pids[tid]) if shares else (dict(table), result)
                text = f"clone(flags={'CLONE_FILES|CLONE_THREAD' if shares else 'SIGCHLD'}"
            if now < 20_000 and rng.random() < 0.4:
                pending[tid] = name, start, detail, result, opens
                lines.append((tid, now, f"{text} <unfinished ...>"))
                continue
        if opens:
            table[result] = detail
        lines.append((tid, now, f"{text}) = {result} <0.{now - start + 7:06}>"))
        calls.append((start * US, (now - start + 7) * US, name, detail, pids[tid], tid))
    return lines, sorted(calls)


@pytest.mark.parametrize("style", ["-ttt", "-tt", "-r", "-ff"])
@pytest.mark.parametrize("seed", range(2))
def test_random_programs_in_every_style(load, tmp_path, style, seed):
    lines, calls = simulate(random.Random(seed))
    path = tmp_path / "logs"
    path.mkdir()
    for tid, now, text in lines:
        time = {"-tt": f"00:00:09.{now:06}", "-r": f"     0.{100 * (now > 100):06}"}.get(style, f"9.{now:06}")
        with (path / (f"t.{tid}" if style == "-ff" else "t")).open("a") as file:
            file.write(f"{time} {text}\n" if style == "-ff" else f"{tid:<5} {time} {text}\n")
    trace = load(path if style == "-ff" else path / "t", block_rows=8, piece_bytes=3000, chunk_bytes=100)
    zero = -100 * US if style == "-r" else 9 * 10**9
    assert [(e.start_ns - zero, e.duration_ns, e.name, e.detail, e.pid, e.tid) for e in trace.events()] == calls
    assert problems(trace) == {}
    [source] = trace.index.header.sources
    assert source.clock == {"-tt": ClockId.TIME_OF_DAY, "-r": ClockId.OWN}.get(style, ClockId.WALL)


@pytest.mark.parametrize("sizes", [{}, TINY])
@pytest.mark.parametrize("seed", range(2))
def test_a_coloured_log_saved_by_script_reads_as_a_plain_one(load, seed, sizes):
    lines = [f"[pid {tid:>5}] 9.{now:06} {text}" for tid, now, text in simulate(random.Random(seed))[0][:120]]
    lines += ['[pid    10] 9.900000 write(2, "hi\\n", 3hi', ") = 3 <0.000001>", ""]
    plain = "\n".join(lines)
    coloured = re.sub(r"[\w.]+", "\x1b[1;33m\\g<0>\x1b(B\x1b[m", plain).replace("\n", "\r\n")
    saved = f"Script started on 2026-01-02\n\x1b]0;a title\x07\x1b[?2004l\r{coloured}\nScript done on 2026-01-02\n"
    assert everything(load(saved.encode(), **sizes)) == everything(load(plain.encode()))


def test_a_locator_holds_both_halves_unless_they_are_far_apart_in_a_huge_log():
    rng = random.Random(0)
    end = np.array([rng.randrange(1 << bits, 2 << bits) for bits in range(40) for _ in range(50)])
    distance = np.array([rng.randrange(each + 1) >> rng.randrange(40) for each in end.tolist()])
    found_start, found_end = halves(end_locators(end - distance, end))
    fits = (end < 1 << 31) | ((end < 1 << 35) & (distance < 1 << 23))
    assert (found_end == end).all()
    assert ((found_start == end - distance) | (~fits & (found_start == end))).all()


def who(trace, name):
    return [(event.pid, event.tid, event.thread) for event in trace.events(name)]


@pytest.mark.parametrize("sizes", [{}, TINY])
def test_time_before_an_exec_keeps_the_earlier_name(log, sizes):
    trace = log(
        '5 execve("/opt/start.sh", [], 0) = 0 <0.00001>',
        "5 fork() = 6 <0.00001>",
        "6 sync() = 0 <0.00001>",
        '6 execve("/bin/panel", [], 0) = -1 ENOENT (No such file) <0.00001>',
        '6 execve("/usr/bin/panel", [], 0) = 0 <0.00001>',
        "6 clone(flags=CLONE_FILES|CLONE_THREAD) = 7 <0.00001>",
        "7 sync() = 0 <0.00001>",
        "6 sync() = 0 <0.00001>",
        **sizes,
    )
    assert who(trace, "sync") == [(6, 6, "start.sh"), (6, 7, "panel"), (6, 6, "panel")]
    assert column(trace, "thread", "execve") == ["start.sh", "start.sh", "panel"]
    listed = [(thread["tid"], thread["name"], thread["process"]) for thread in trace.info()["threads"]]
    assert listed == [
        (5, "start.sh", "start.sh"),
        (6, "start.sh", "start.sh"),
        (6, "panel", "panel"),
        (7, "panel", "panel"),
    ]


@pytest.mark.parametrize("sizes", [{}, TINY])
@pytest.mark.parametrize("ending", ["+++ exited with 0 +++", "exit_group(0) = ?", "getpid() = 6 <0.00001>"])
def test_an_id_that_is_used_again_is_a_new_thread(log, ending, sizes):
    trace = log(
        '5 execve("/bin/sh", [], 0) = 0 <0.00001>',
        "5 fork() = 6 <0.00001>",
        '6 prctl(PR_SET_NAME, "first") = 0 <0.00001>',
        "6 sync() = 0 <0.00001>",
        f"6 {ending}",
        "5 clone(flags=CLONE_FILES|CLONE_THREAD <unfinished ...>",
        "6 sync() = 0 <0.00001>",
        "5 <... clone resumed>) = 6 <0.00001>",
        **sizes,
    )
    assert who(trace, "sync") == [(6, 6, "first"), (5, 6, "sh")]


def test_threads_that_were_not_seen_to_start_are_noted(log):
    assert log("5 sync() = 0", "6 sync() = 0").info()["notes"]["threads"].startswith("2 were not seen")
    assert "threads" not in log("5 fork() = 6", "6 sync() = 0").info()["notes"]


def test_the_names_of_option_y_follow_an_exec(load):
    lines = ["5<old> 1.0 sync() = 0", '5<old> 1.1 execve("/bin/x", [], 0) = 0', "5<new> 1.2 sync() = 0", ""]
    assert column(load("\n".join(lines).encode()), "thread", "sync") == ["old", "new"]


def test_option_y_names_a_thread_that_another_one_supersedes(load):
    lines = ["1<old> 1.0 fork() = 2<new>", "2<new> 1.1 clone(flags=CLONE_VM|CLONE_THREAD) = 3<new>"]
    lines += [
        '3<new> 1.3 execve("/bin/true", [], 0 <unfinished ...>',
        "2<true> 1.5 +++ superseded by execve in pid 3 +++",
    ]
    lines += ["2<true> 1.6 <... execve resumed>) = 0 <0.3>", "2<true> 1.7 +++ exited with 0 +++", ""]
    assert column(load("\n".join(lines).encode()), "thread", "clone") == ["new"]


def test_durations_that_add_up_to_centuries_leave_the_other_threads_of_a_folder_whole(load, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "t.5").write_text("1798879526.0 dup2(6, 20) = 4 <2147483648.0>\n" * 3)
    (folder / "t.6").write_text('1798879526.0 open("a", O_RDONLY) = 3 <0.1>\n1798879527.0 fsync(3) = 0 <0.1>\n')
    assert column(load(folder), "detail", "fsync") == ["a"]


def test_relative_times_that_add_up_to_centuries_leave_the_earlier_calls(load, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (folder / "t.5").write_text("0.0 fsync(3) = 0 <0.1>\n" + "1798879526.0 close(3) = 0 <0.1>\n" * 3)
    (folder / "t.6").write_text("0.0 close(3) = 0 <0.1>\n")
    assert column(load(folder), "tid", "fsync") == [5]


def test_a_name_that_is_cut_short_takes_no_other_away(load):
    trace = load(b'5 1.0 execve("/bin/sh", [], 0) = 0\n5 1.1 fork() = 6\n6 1.2 prctl(PR_SET_NAME, "wor')
    assert column(trace, "thread") == ["sh", "sh", "sh"]


def test_the_only_survivor_can_have_an_id_that_is_used_again(log):
    lines = ["5 fork() = 6", "6 +++ exited with 0 +++", "fork() = 6", "5 +++ exited with 0 +++", "sync() = 0"]
    assert column(log(*lines), "tid", "sync") == [6]
