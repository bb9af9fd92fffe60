"""Writing the logs of programs that do as they are told. Times are milliseconds."""

from operator import itemgetter

MS = 10**6


def span(name, start, length, tid=1, pid=1, **more):
    return {"ph": "X", "name": name, "ts": start * 1000, "dur": length * 1000, "pid": pid, "tid": tid, **more}


def named(tid, name, pid=1):
    return {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


def strace(*calls):
    """Each is a tid, a start, a length, and the call with its result."""
    lines = [
        f"{tid} {1000 + start / 1000:.6f} {text}" + ("" if text[0] in "+-" else f" <{length / 1000:.6f}>")
        for tid, start, length, text in sorted(calls, key=lambda call: call[1])
    ]
    return "\n".join([*lines, ""]).encode()


def program(tid, start, *words):
    quoted = ", ".join(f'"{word}"' for word in words)
    return tid, start, 0.1, f'execve("/bin/{words[0]}", [{quoted}], 0x1 /* 0 vars */) = 0'


def fork(parent, start, child):
    return parent, start, 0.1, f"clone(child_stack=NULL, flags=SIGCHLD) = {child}"


def exits(tid, time):
    return tid, time, 0, "+++ exited with 0 +++"


class Scheduler:
    """ftrace text. Each thread has a CPU of its own, unless it is given another's."""

    def __init__(self):
        self._lines = []

    def say(self, time, tid, text, cpu=None, flags="d..2."):
        who = f"t{tid}-{tid}" if tid else "<idle>-0"
        self._lines.append((time, f"{who} [{tid if cpu is None else cpu:03}] {flags} {10 + time / 1000:.6f}: {text}"))

    def switch(self, time, old, new, state="S", cpu=None):
        fields = f"prev_comm=t{old} prev_pid={old} prev_prio=120 prev_state={state} ==> next_comm=t{new} next_pid={new}"
        self.say(time, old, f"sched_switch: {fields} next_prio=120", old or new if cpu is None else cpu)

    def sleep(self, tid, start, end, waker=0):
        """Without a waker, an interrupt ends it."""
        self.switch(start, tid, 0)
        text = f"sched_waking: comm=t{tid} pid={tid} prio=120 target_cpu={tid:03}"
        self.say(end, waker, text, waker or tid, "d..2." if waker else "d.h2.")
        self.switch(end + 0.002, 0, tid, "R")

    def mark(self, tid, name, start, end):
        self.say(start, tid, f"tracing_mark_write: B|{tid}|{name}")
        self.say(end, tid, f"tracing_mark_write: E|{tid}")

    def text(self):
        return "\n".join(["# tracer: nop", *(line for _, line in sorted(self._lines, key=itemgetter(0))), ""]).encode()
