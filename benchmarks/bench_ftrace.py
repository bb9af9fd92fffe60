"""ftrace text against the usual event. Recording needs root, so the inputs come from a simulated eight-CPU system."""

from random import Random

from harness import cold, empty_cache, made, peak_megabytes, report, usual_event, warm

CPUS, THREADS = 8, 300
CALLS = {
    "read": "fd: {fd:#x}, buf: 0x7ffd{n:08x}, count: 0x1000",
    "write": "fd: {fd:#x}, buf: 0x55d0{n:08x}, count: 0x40",
    "ioctl": "fd: {fd:#x}, cmd: 0xc0186443, arg: 0x7ffd{n:08x}",
    "recvmsg": "fd: {fd:#x}, msg: 0x7ffd{n:08x}, flags: 0x40",
    "futex": "uaddr: 0x55d0{n:08x}, op: 0x81, val: 1, utime: 0, uaddr2: 0, val3: 0",
    "poll": "ufds: 0x7ffd{n:08x}, nfds: 3, timeout_msecs: 0x10",
    "clock_gettime": "which_clock: 1, tp: 0x7ffd{n:08x}",
    "mmap": "addr: 0, len: 0x21000, prot: 3, flags: 0x22, fd: {fd:#x}, off: 0",
    "openat": 'dfd: 4294967196, filename: 94029309223211 "/usr/share/app/{fd}/{file}.qml", flags: O_RDONLY',
    "close": "fd: {fd:#x}",
}
WEIGHTS = [20, 15, 10, 10, 20, 10, 5, 2, 4, 4]


def system_lines(random):
    """Scheduler and system call events, without end. About a quarter are switches."""
    comms = {tid: f"worker-{tid % 37}" for tid in range(1000, 1000 + THREADS)}
    running, asleep = list(comms)[:CPUS], list(comms)[CPUS:]
    micros = 10**9

    def line(text):
        nonlocal micros
        micros += random.randrange(1, 6)
        return f"{comms[tid]:>16}-{tid:<7} [{cpu:03}] d..2. {micros // 10**6:5}.{micros % 10**6:06}: {text}\n"

    while True:
        cpu, fd, place = random.randrange(CPUS), random.randrange(3, 20), random.randrange(len(asleep))
        tid, other = running[cpu], asleep[place]
        [call] = random.choices(list(CALLS), WEIGHTS)
        yield line(f"sys_{call}({CALLS[call].format(fd=fd, n=random.getrandbits(32), file=place)})")
        yield line(f"sys_{call} -> {fd:#x}")
        if random.random() < 0.8:
            yield line(f"sched_waking: comm={comms[other]} pid={other} prio=120 target_cpu={cpu:03}")
            yield line(
                f"sched_switch: prev_comm={comms[tid]} prev_pid={tid} prev_prio=120 prev_state={random.choice('SSDR')}"
                f" ==> next_comm={comms[other]} next_pid={other} next_prio=120"
            )
            running[cpu], asleep[place] = other, tid


def marker_lines(random):
    """What atrace records of an application, without end: nine lines in ten are markers."""
    names = [f"{kind} {n}" for kind in ("Choreographer#doFrame", "queueBuffer", "measure") for n in range(100)]
    running, depths, micros = list(range(1000, 1000 + CPUS)), dict.fromkeys(range(1000, 1000 + THREADS), 0), 10**9

    def line(text):
        nonlocal micros
        micros += random.randrange(1, 30)
        head = f"{f'Binder:{pid}_{tid % 8}':>16}-{tid:<5} ({pid:5}) [{cpu:03}] ...1"
        return f"{head} {micros // 10**6:5}.{micros % 10**6:06}: {text}\n"

    while True:
        cpu, choice, other = random.randrange(CPUS), random.random(), 1000 + random.randrange(THREADS)
        tid = running[cpu]
        pid = tid // 8 * 8
        if choice < 0.38 and depths[tid] < 8:
            depths[tid] += 1
            yield line(f"tracing_mark_write: B|{pid}|{random.choice(names)}")
        elif choice < 0.8 and depths[tid]:
            depths[tid] -= 1
            yield line(f"tracing_mark_write: E|{pid}")
        elif choice < 0.92:
            yield line(f"tracing_mark_write: C|{pid}|textures|{random.randrange(10**6)}")
        elif choice < 0.94:
            cookie = random.randrange(10**6)
            yield from (line(f"tracing_mark_write: {side}|{pid}|animator|{cookie}") for side in "SF")
        elif other not in running:
            comms = [f"Binder:{each // 8 * 8}_{each % 8}" for each in (tid, other)]
            yield line(f"sched_wakeup: comm={comms[1]} pid={other} prio=120 target_cpu={cpu:03}")
            yield line(
                f"sched_switch: prev_comm={comms[0]} prev_pid={tid} prev_prio=120 prev_state=S"
                f" ==> next_comm={comms[1]} next_pid={other} next_prio=120"
            )
            running[cpu] = other


def graph_lines(random):
    """function_graph with its time and task columns, without end."""
    nanos = 10**12

    def line(duration, depth, text):
        took = f"{duration / 1000:.3f} us" if duration else ""
        return f"{nanos / 1e9:12.6f} |   {cpu})   app-{4800 + cpu}    |   {took:<12}|  {'  ' * depth}{text}\n"

    def call(depth):
        nonlocal nanos
        start, name = nanos, f"function_{random.randrange(2000)}"
        if depth > 7 or random.random() < 0.5:
            yield line(took := random.randrange(80, 900), depth, f"{name}();")
            nanos += took + 50
            return
        yield line(0, depth, f"{name}() {{")
        for _ in range(random.randrange(1, 4)):
            yield from call(depth + 1)
        nanos += 100
        yield line(nanos - start, depth, "}")

    while True:
        cpu = random.randrange(CPUS)
        yield from call(0)


def trace(lines, megabytes):
    def write(path):
        with path.open("w") as file:
            size = file.write("# tracer: nop\n")
            for line in lines(Random(7)):
                if (size := size + file.write(line)) > megabytes * 10**6:
                    return

    return made(f"ftrace-{lines.__name__.removesuffix('_lines')}-{megabytes}.txt", write)


def cost(path):
    """What a line costs, in usual events."""
    with path.open("rb") as file:
        events = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 24), b""))
    return cold("index", path).wall / events / usual_event().wall


def run():
    kinds = {"switches and system calls": system_lines, "markers": marker_lines, "function_graph": graph_lines}
    for kind, lines in kinds.items():
        ratio = cost(trace(lines, 200))
        report(f"ftrace, 200 MB of {kind}: a line", f"{ratio:.1f}x a uftrace event", "3x", ratio <= 3)
    system = trace(system_lines, 200)
    report("ftrace, 200 MB: `info` once indexed", f"{warm('info', system).wall:.2f} s")
    with empty_cache() as env:
        peak = peak_megabytes("index", trace(system_lines, 1000), env=env)
    report("ftrace, 1 GB: memory while indexing", f"{peak:.0f} MB", "256 MB", peak <= 256)
