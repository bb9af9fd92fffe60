"""System calls with no exit, and what calls do to descriptors: the same in strace, ftrace and LTTng."""

import pytest
from kernel_events import call, details, play, switch  # noqa: F401 - `play` is a fixture

MS = 10**6
SIZES = [{}, {"piece_bytes": 300, "chunk_bytes": 1}]


def ftrace(*lines):
    """Lines of `MILLISECONDS TID TEXT`."""
    parts = (line.split(" ", 2) for line in lines)
    rows = (f"  panel-{tid} [000] ..... {100 + float(ms) / 1000:.6f}: {text}\n" for ms, tid, text in parts)
    return ("# tracer: nop\n" + "".join(rows)).encode()


def problems(trace):
    return {problem["kind"]: problem["count"] for problem in trace.info()["problems"]}


@pytest.mark.parametrize("sizes", SIZES)
def test_the_time_after_a_signal_handler_is_the_programs_own(load, sizes):
    lines = ("0 7 tracing_mark_write: B|7|draw", "0.1 7 sys_rt_sigreturn()", "39.9 7 sys_write(fd: 9, count: 5)")
    trace = load(ftrace(*lines, "40 7 sys_write -> 0x5", "40 7 tracing_mark_write: E|7"), **sizes)
    spans = {event.name: event.duration_ns for event in trace.events()}
    assert spans == {"draw": 40 * MS, "rt_sigreturn": 0, "write": MS // 10}
    assert problems(trace) == {}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("entry", ["sys_fsync(fd: 5)", "sys_enter_fsync: fd: 0x00000005", "sys_enter: NR 74 (5, 0)"])
def test_only_the_last_of_entries_without_exits_is_unfinished(load, entry, sizes):
    trace = load(ftrace(*(f"{2000 * n} 7 {entry}" for n in range(20))), **sizes)
    events = [(event.duration_ns, event.unfinished) for event in trace.events()]
    assert events == [(0, False)] * 19 + [(0, True)]
    assert problems(trace).get("call_without_exit") == (None if "NR" in entry else 19)


# Each is done while descriptor 4 is /db: the call in strace's and the kernel's words, its result, and then
# the file of descriptor 5 before and after an exec.
CASES = [
    ("eventfd2", "0, 0", {"count": 0, "flags": 0}, 5, "eventfd", "eventfd"),
    ("eventfd2", "0, EFD_CLOEXEC", {"count": 0, "flags": 0x80000}, 5, "eventfd", None),
    ("timerfd_create", "CLOCK_MONOTONIC, TFD_CLOEXEC", {"clockid": 1, "flags": 0x80000}, 5, "timerfd", None),
    ("signalfd4", "-1, [INT], 8, SFD_NONBLOCK", {"sizemask": 8, "flags": 0x800}, 5, "signalfd", "signalfd"),
    ("memfd_create", '"x", MFD_CLOEXEC', {"flags": 1}, 5, "memfd", None),
    ("memfd_create", '"x", MFD_EXEC', {"flags": 0x10}, 5, "memfd", "memfd"),
    ("epoll_create1", "EPOLL_CLOEXEC", {"flags": 0x80000}, 5, "eventpoll", None),
    ("inotify_init", "", {}, 5, "inotify", "inotify"),
    ("pidfd_open", "9, 0", {"pid": 9, "flags": 0}, 5, "pidfd", None),
    ("socket", "AF_UNIX, SOCK_STREAM|SOCK_CLOEXEC, 0", {"family": 1, "type": 0x80001}, 5, "socket", None),
    ("accept4", "4, NULL, NULL, 0", {"fd": 4, "flags": 0}, 5, "socket", "socket"),
    ("dup", "4", {"fildes": 4}, 5, "/db", "/db"),
    ("dup2", "4, 5", {"oldfd": 4, "newfd": 5}, 5, "/db", "/db"),
    ("dup3", "4, 5, O_CLOEXEC", {"oldfd": 4, "newfd": 5, "flags": 0x80000}, 5, "/db", None),
    ("fcntl", "4, F_DUPFD, 5", {"fd": 4, "cmd": 0, "arg": 5}, 5, "/db", "/db"),
    ("fcntl64", "4, F_DUPFD_CLOEXEC, 5", {"fd": 4, "cmd": 1030, "arg": 5}, 5, "/db", None),
    ("fcntl", "4, F_GETFL", {"fd": 4, "cmd": 3, "arg": 0}, 5, "/old", "/old"),
    ("fcntl", "5, F_SETFD, FD_CLOEXEC", {"fd": 5, "cmd": 2, "arg": 1}, 0, "/old", None),
    ("ioctl", "5, FIOCLEX", {"fd": 5, "cmd": 0x5451, "arg": 0}, 0, "/old", None),
    ("ioctl", "4, 0, 0", {"fd": 4, "cmd": 0, "arg": 0}, 5, "/old", "/old"),
    ("close_range", "3, 4294967295, 0", {"fd": 3, "max_fd": 0xFFFFFFFF, "flags": 0}, 0, None, None),
    ("close_range", "3, 4, 0", {"fd": 3, "max_fd": 4, "flags": 0}, 0, "/old", "/old"),
    ("close_range", "5, 9, CLOSE_RANGE_CLOEXEC", {"fd": 5, "max_fd": 9, "flags": 4}, 0, "/old", None),
]
each_case = pytest.mark.parametrize(("name", "text", "fields", "result", "before", "after"), CASES)


@each_case
def test_descriptors_in_strace(load, name, text, fields, result, before, after):
    lines = ['open("/db", O_RDWR|O_CLOEXEC) = 4', 'open("/old", O_RDWR) = 5', f"{name}({text}) = {result}"]
    lines += ["fsync(5) = 0", 'execve("/bin/x", [], 0) = 0', "fsync(5) = 0", "fsync(4) = 0"]
    trace = load("".join(f"7 5.{n} {line} <0.01>\n" for n, line in enumerate(lines)).encode())
    assert details(trace, "fsync") == [before or "", after or "", ""]


@each_case
def test_descriptors_in_ftrace(load, name, text, fields, result, before, after):
    lines = ['sys_openat(dfd: 0xffffff9c, filename: 0x4a "/db", flags: O_RDWR|O_CLOEXEC, mode: 0)', "sys_openat -> 0x4"]
    lines += ['sys_openat(dfd: 0xffffff9c, filename: 0x4a "/old", flags: O_RDWR, mode: 0)', "sys_openat -> 0x5"]
    lines += [f"sys_{name}({', '.join(f'{key}: {value:x}' for key, value in fields.items())})"]
    lines += [f"sys_{name} -> {result:#x}", "sys_fsync(fd: 5)", "sched_process_exec: filename=/bin/x pid=7 old_pid=7"]
    lines += ["sys_fsync(fd: 5)", "sys_fsync(fd: 4)"]
    trace = load(ftrace(*(f"{n} 7 {line}" for n, line in enumerate(lines))))
    assert details(trace, "fsync") == [before or "fd 5", after or "fd 5", "fd 4"]


@each_case
def test_descriptors_in_lttng(play, name, text, fields, result, before, after):  # noqa: F811
    dump = (1, 0, "lttng_statedump_file_descriptor", {"pid": 7, "fd": 4, "flags": 0x80002, "filename": "/db"})
    events = [switch(0, 0, 0, 0, 7), dump, *call(10, "open", 5, filename="/old", flags=2)]
    events += [*call(20, name, result, **fields), *call(30, "fsync", fd=5), *call(40, "execve", filename="/bin/x")]
    trace = play([*events, *call(50, "fsync", fd=5), *call(60, "fsync", fd=4)])
    assert details(trace, "fsync") == [before or "fd 5", after or "fd 5", "fd 4"]


def test_both_ends_of_a_socket_pair_in_lttng(play):  # noqa: F811
    events = [switch(0, 0, 0, 0, 7), (1, 0, "syscall_entry_socketpair", {"family": 1, "type": 1})]
    events += [(2, 0, "syscall_exit_socketpair", {"ret": 0, "socket": [3, 6]})]
    trace = play([*events, *call(10, "read", fd=3), *call(20, "read", fd=6)])
    assert details(trace, "read") == ["socket", "socket"]


@pytest.mark.parametrize("sizes", SIZES)
def test_a_clone_shares_descriptors_until_an_unshare(load, sizes):
    def opening(tid, path, fd):
        return [f'{tid} sys_open(filename: 0x4a "{path}", flags: 0, mode: 0)', f"{tid} sys_open -> {fd:#x}"]

    lines = ["7 sys_clone(clone_flags: 500, newsp: 0)", "7 sched_process_fork: comm=a pid=7 child_comm=a child_pid=8"]
    lines += ["7 sys_clone -> 0x8", *opening(7, "/shared", 3), "8 sys_fsync(fd: 3)"]
    lines += ["8 sys_unshare(unshare_flags: 400)", "8 sys_unshare -> 0x0", *opening(7, "/own", 4)]
    lines += ["8 sys_fsync(fd: 3)", "8 sys_fsync(fd: 4)"]
    trace = load(ftrace(*(f"{n} {line}" for n, line in enumerate(lines))), **sizes)
    assert details(trace, "fsync") == ["/shared", "/shared", "fd 4"]


@pytest.mark.parametrize("unsharing", ["unshare(CLONE_FILES)", "close_range(9, 9, CLOSE_RANGE_UNSHARE)"])
def test_an_unshare_in_strace(load, unsharing):
    lines = ["7 clone(flags=CLONE_FILES) = 8", '7 open("/shared", 0) = 3', f"8 {unsharing} = 0", "7 close(3) = 0"]
    lines += ['7 open("/own", 0) = 4', "8 fsync(3) = 0", "8 fsync(4) = 0"]
    trace = load("".join(f"{line[0]} 5.{n}{line[1:]} <0.01>\n" for n, line in enumerate(lines)).encode())
    assert details(trace, "fsync") == ["/shared", ""]
