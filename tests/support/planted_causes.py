"""Traces with a planted cause."""

MS = 10**6


def frames(slow_layout_ms=2, slow_paints=1):
    """Five frames with a layout and a paint in each; the fourth has what is planted."""
    events = []
    for frame in range(5):
        start, (layout, paints) = 100_000 * frame, (slow_layout_ms, slow_paints) if frame == 3 else (2, 1)
        parts = [
            ("frame", 0, layout + paints + 1),
            ("layout", 0, layout),
            *(("paint", layout + n, 1) for n in range(paints)),
        ]
        events += [{"ph": "X", "name": name, "ts": start + at * 1000, "dur": ms * 1000} for name, at, ms in parts]
    return events


def kernel_trace(state):
    """Three frames of 2 ms. In the last the thread is off its CPU for 30 ms more, in a read or pushed aside."""
    lines = []

    def say(ms, text, who="app-10"):
        lines.append(f"{who} [000] ..... {1 + ms / 1000:.6f}: {text}")

    def switch(ms, old, new, state):
        (name, tid), (next_name, next_tid) = old.split("-"), new.split("-")
        fields = f"prev_comm={name} prev_pid={tid} prev_prio=120 prev_state={state} ==> "
        say(ms, f"sched_switch: {fields}next_comm={next_name} next_pid={next_tid} next_prio=120", old)

    switch(0, "hog-20", "app-10", "S")
    for start in (10, 20, 30):
        say(start, "tracing_mark_write: B|10|frame")
        if start == 30 and state == "D":
            say(30.1, 'sys_openat(dfd: 4294967196, filename: 1234 "/etc/slow", flags: O_RDONLY)')
        if start == 30:
            switch(31, "app-10", "hog-20", state)
            say(61, "sched_waking: comm=app pid=10 prio=120 target_cpu=000", "hog-20")
            switch(61, "hog-20", "app-10", "S")
            say(61.1, "sys_openat -> 0x7") if state == "D" else None
        say(start + 2 + 30 * (start == 30), "tracing_mark_write: E")
    return "\n".join(["# tracer: nop", *lines, ""]).encode()
