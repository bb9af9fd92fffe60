"""Writing Perfetto traces, with fields by number as in Perfetto's `trace_packet.proto`."""

from itertools import pairwise

from protobuf_writer import field, message, packed

BEGIN, END, INSTANT, COUNTER, STATE = range(1, 6)


def packet(sequence=1, **fields):
    return field(1, message(**fields, f10=sequence))


def event(time, kind, name=None, track=None, sequence=1, **fields):
    return packet(sequence, f8=time, f11=message(f9=kind, f23=name, f11=track, **fields))


def thread_track(uuid, pid, tid, name=None, sequence=1):
    return packet(sequence, f60=message(f1=uuid, f4=message(f1=pid, f2=tid, f5=name)))


def clock(id, time, **fields):
    return message(f1=id, f2=time, **fields)


def kernel_event(time, tid, **payload):
    return message(f1=time, f2=tid, **payload)


def switch(time, leaving, arriving, state=1):
    names = {"f1": f"t{leaving}", "f5": f"t{arriving}"}
    return kernel_event(time, leaving, f4=message(f2=leaving, f4=state, f6=arriving, **names))


def bundle(cpu, events=(), **fields):
    return packet(9, f1=message(f1=cpu, f2=list(events), **fields))


def compact(switches=(), wakes=()):
    """Switches are a time, the state of the thread that leaves, and the tid that arrives; wakes a time and a tid."""

    def deltas(rows):
        return packed(later - earlier for earlier, later in pairwise([0, *(row[0] for row in rows)]))

    tids = sorted({row[-1] for row in [*switches, *wakes]})
    return message(
        f1=deltas(switches),
        f2=packed(state for _, state, _ in switches),
        f3=packed(tid for _, _, tid in switches),
        f5=[f"t{tid}" for tid in tids],
        f6=packed(tids.index(tid) for _, _, tid in switches),
        f7=deltas(wakes),
        f8=packed(tid for _, tid in wakes),
        f11=packed(tids.index(tid) for _, tid in wakes),
    )


def program(random, count):
    """Packets as the SDK writes them, and the name, tid, start, duration, CPU time and args of each span.

    Three threads take turns. Each has a clock of microsecond deltas, interns its names, and clears now and then.
    """
    packets, spans, now = [packet(f6=message(f1=[clock(3, 1000), clock(6, 8000)], f2=3))], [], 10**6
    threads = {tid: {"open": [], "names": None, "cpu": 0} for tid in (11, 12, 13)}
    tid = 11
    while count > 0 or any(each["open"] for each in threads.values()):
        tid = random.choice(list(threads)) if random.random() < 0.2 else tid
        thread, count = threads[tid], count - 1
        if thread["names"] is None or random.random() < 0.02:
            thread |= {"names": [], "time": now, "written_cpu": 0}
            snapshot = message(f1=[clock(3, now * 1000), clock(64, now, f3=1, f4=1000)])
            packets.append(packet(tid, f13=1, f6=snapshot, f59=message(f58=64, f11=message(f11=tid, f31=100 + tid))))
            packets.append(thread_track(tid, 10, tid, f"t{tid}", tid))
            packets.append(packet(tid, f60=message(f1=100 + tid, f5=tid, f8=message(f1=1, f4=1000, f5=1))))
        now += random.randrange(2, 300)
        thread["cpu"] += random.randrange(3)
        interned = None
        if count > 0 and len(thread["open"]) < 5 and random.random() < 0.5:
            name, args = random.choice("abcde"), {"n": random.randrange(4)}
            if name not in thread["names"]:
                thread["names"].append(name)
                interned = message(f2=message(f1=len(thread["names"]), f2=name), f3=message(f1=1, f2="n"))
            thread["open"].append((name, now, thread["cpu"], args))
            body = message(f9=BEGIN, f10=thread["names"].index(name) + 1, f4=message(f1=1, f4=args["n"]))
        elif thread["open"]:
            name, start, cpu, args = thread["open"].pop()
            spans.append((name, tid, start * 1000, (now - start) * 1000, (thread["cpu"] - cpu) * 1000, args))
            body = message(f9=END)
        else:
            continue
        body += message(f12=thread["cpu"] - thread["written_cpu"])
        packets.append(packet(tid, f8=now - thread["time"], f13=2, f11=body, f12=interned))
        thread |= {"time": now, "written_cpu": thread["cpu"]}
    return packets, sorted(spans, key=lambda span: span[2])
