"""Writing the kernel's binary trace records, and their descriptions."""

import struct

STATES = '{ 0x01, "S" }, { 0x02, "D" }, { 0x10, "X" }, { 0x20, "Z" }, { 0x40, "P" }, { 0x80, "I" }'
EVENTS = {
    "ftrace:function": "unsigned long ip; unsigned long parent_ip",
    "ftrace:print": "unsigned long ip; char buf[]",
    "ftrace:bprint": "unsigned long ip; const char * fmt; u32 buf[]",
    "ftrace:bputs": "unsigned long ip; const char * str",
    "ftrace:kernel_stack": "int size; unsigned long caller[8]",
    "ftrace:funcgraph_entry": "unsigned long func; int depth",
    "ftrace:funcgraph_exit": "unsigned long func; int depth; u64 calltime; u64 rettime",
    "sched:sched_switch": "char prev_comm[16]; int prev_pid; long prev_state; char next_comm[16]; int next_pid",
    "sched:sched_waking": "char comm[16]; int pid",
    "syscalls:sys_enter_read": "int __syscall_nr; unsigned long fd",
    "syscalls:sys_exit_read": "int __syscall_nr; long ret",
    "syscalls:sys_enter_openat": "int __syscall_nr; const char * filename; __data_loc char[] __filename_val",
    "syscalls:sys_exit_openat": "int __syscall_nr; long ret",
    "irq:irq_handler_entry": "int irq; __data_loc char[] name",
    "irq:irq_handler_exit": "int irq",
    "workqueue:workqueue_execute_start": "void * function",
    "workqueue:workqueue_execute_end": "void * function",
    "power:suspend_resume": "const char * action; int val; int start",
    "user:loaded": "__rel_loc char[] name; int sizes[3]",
}
IDS = {event.partition(":")[2]: 300 + number for number, event in enumerate(EVENTS)}
TEXT = 0xC0100000
KALLSYMS = "".join(f"{TEXT + 0x100 * n:x} T {name}\n" for n, name in enumerate(("outer", "inner", "leaf", "_etext")))


class Kernel:
    def __init__(self, order="<", long=8, states=STATES, printk=()):
        self.order, self.long, self.states, self.printk = order, long, states, dict(printk)

    def pack(self, codes, *values):
        return struct.pack(self.order + codes, *values)

    def _fields(self, name):
        """The declaration, offset and `struct` code of each."""
        [declarations] = (text for event, text in EVENTS.items() if event.endswith(f":{name}"))
        offset, long = 0, "Q" if self.long == 8 else "I"
        codes = {
            "int": "i",
            "u64": "Q",
            "long": long.lower(),
            "char": "s",
            "u32": "s",
            "__data_loc": "I",
            "__rel_loc": "I",
        }
        for each in ("short common_type", "short common_flags", "int common_pid", *declarations.split("; ")):
            code = "H" if each.startswith("short") else codes.get(each.split()[0], long)
            if each.endswith("]"):
                code = (each.partition("[")[2][:-1] or "0") + code
            yield each, offset, code
            offset += struct.calcsize("<" + code)

    def record(self, name, tid, *values):
        fields, values = list(self._fields(name)), [IDS[name], 0, tid, *values]
        fixed, rest, size = b"", b"", fields[-1][1] + struct.calcsize("<" + fields[-1][2])
        for (declaration, offset, code), value in zip(fields, values, strict=True):
            value = value.encode() + b"\0" if isinstance(value, str) else value
            if declaration.startswith("__"):
                at = size + len(rest) - (offset + 4 if declaration.startswith("__rel") else 0)
                rest, value = rest + value, len(value) << 16 | at
            elif code == "0s":
                rest += value
            elif code.endswith("s"):
                value = value.ljust(16, b"?")
            fixed += self.pack(code, *(value if isinstance(value, list) else [value]))
        return fixed + rest + b"?" * (-len(fixed + rest) % 4)

    def text(self, code, text):
        return self.pack(code, len(text)) + text.encode()

    def _format(self, name):
        lines = (
            f"\tfield:{text};\toffset:{offset};\tsize:{struct.calcsize('<' + code)};\tsigned:{code.islower():d};\n"
            for text, offset, code in self._fields(name)
        )
        return self.text(
            "Q", f'name: {name}\nID: {IDS[name]}\nformat:\n{"".join(lines)}\nprint fmt: "", {self.states}\n'
        )

    def preamble(self, version, page_bytes=4096):
        return b"\x17\x08Dtracing%b\0" % version.encode() + self.pack("BBI", self.order == ">", 8, page_bytes)

    def parts(self, names=()):
        page = f"\tfield: local_t commit;\toffset:8;\tsize:{self.long};\tsigned:1;\n"
        systems = {}
        for system, _, name in (event.partition(":") for event in EVENTS):
            systems.setdefault(system, []).append(self._format(name))
        counted = {system: self.pack("I", len(formats)) + b"".join(formats) for system, formats in systems.items()}
        return [
            b"header_page\0" + self.text("Q", page) + b"header_event\0" + self.text("Q", "entry header"),
            counted.pop("ftrace"),
            self.pack("I", len(counted)) + b"".join(name.encode() + b"\0" + data for name, data in counted.items()),
            self.text("I", KALLSYMS),
            self.text("I", "".join(f'{address:#x} : "{text}"\n' for address, text in self.printk.items())),
            self.text("Q", "".join(f"{tid} {name}\n" for tid, name in dict(names).items())),
        ]


def busy_system(random, count, cpus=2):
    """Events of threads that take turns: a time in microseconds, a CPU, a tid, ftrace's text, a name and its fields."""
    running, waiting = list(range(100, 100 + cpus)), list(range(200, 204))
    for time in range(0, 10 * count, 10):
        cpu, choice, place = random.randrange(cpus), random.random(), random.randrange(len(waiting))
        tid, other, fd = running[cpu], waiting[place], random.randrange(3, 6)
        if choice < 0.3:
            letter, bits = random.choice([("S", 1), ("D", 2), ("R", 0), ("R+", 0x100), ("I", 0x80)])
            text = f"prev_comm=t {tid} prev_pid={tid} prev_prio=1 prev_state={letter} ==> next_comm=t {other}"
            text = f"sched_switch: {text} next_pid={other} next_prio=1"
            events = [(text, "sched_switch", f"t {tid}", tid, bits, f"t {other}", other)]
            running[cpu], waiting[place] = other, tid
        elif choice < 0.5:
            events = [(f"sched_waking: comm=t {other} pid={other} prio=1", "sched_waking", f"t {other}", other)]
        elif choice < 0.7:
            events = [(f"sys_read(fd: {fd})", "sys_enter_read", 0, fd), ("sys_read -> 0x9", "sys_exit_read", 0, 9)]
        elif choice < 0.85:
            path = "/long" * random.randrange(1, 40)
            events = [(f'sys_openat(filename: 1 "{path}")', "sys_enter_openat", 0, 1, path)]
            events.append((f"sys_openat -> {fd:#x}", "sys_exit_openat", 0, fd))
        else:
            events = [(f"irq_handler_entry: irq={fd} name=eth{fd}", "irq_handler_entry", fd, f"eth{fd}")]
            events.append((f"irq_handler_exit: irq={fd}", "irq_handler_exit", fd))
        for step, (text, name, *values) in enumerate(events):
            yield time + 3 * step, cpu, tid, text, name, values


def meaning(trace):
    """What a kernel trace says in any format: all but args."""
    keys = ("kind", "name", "category", "detail", "tid", "thread", "start_ns", "duration_ns")
    events = sorted(tuple(getattr(event, key) for key in keys) for event in trace.events(args=False))
    return events, sorted(map(repr, trace.stats("states"))), [each["kind"] for each in trace.info()["problems"]]
