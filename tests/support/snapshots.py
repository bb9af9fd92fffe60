"""Comparing the snapshots of a growing trace."""

from contextlib import closing

from board import board, sshd  # noqa: F401
from msgspec.structs import replace

from tracedive.analysis import Trace
from tracedive.index.building.growth import Growth
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index

PADDING = b"\n" * 70_000  # readers look at the first 64 kB, so nothing is remembered before those are there


def recording(random, count, tardiness):
    """As a running program writes it: begins and ends at once, complete spans when they end, and some events late."""
    events, stacks, waiting, now = [], {tid: [] for tid in range(3)}, {}, 0
    for n in range(count):
        now += random.choice([0, 1, 1, 3])
        tid, choice = random.randrange(3), random.random()
        stack, event = stacks[tid], {"tid": tid, "ts": now, "name": random.choice("abc"), "args": {"n": n}}
        if choice < 0.35 and len(stack) < 6:
            stack.append(event | {"ph": "B" if tid == 0 or len(stack) < 2 else "X"})
            events += [stack[-1]] if stack[-1]["ph"] == "B" else []
        elif choice < 0.75 and (len(stack) > 1 or (stack and random.random() < 0.02)):
            begun = stack.pop()
            events.append(begun | {"dur": now - begun["ts"]} if begun["ph"] == "X" else event | {"ph": "E"})
        elif choice < 0.85:
            key = random.randrange(6)
            event |= {"cat": "c", "id": key, "name": "job"}
            events.append(event | {"ph": "e" if waiting.get(key) else "b"})
            waiting[key] = not waiting.get(key)
        else:
            events.append(event | {"ph": "i"})
        if random.random() < tardiness:
            late = {"tid": tid, "ts": random.randint(0, now), "name": "late", "ph": random.choice("XXBEi")}
            events.append(late | {"dur": random.randint(0, now // 2)})
    return events


def snapshots(folder, data, sizes, budget):
    (folder / "trace").write_bytes(data)
    whole = find_origin(str(folder / "trace"))
    with closing(Growth(folder, None, budget, grows=True)) as growth:
        for size in sizes:
            part = replace(whole, files=[replace(whole.files[0], size=size)], partial=True)
            growth.snapshot(part, (), folder / str(size), lambda _: None, live=True)
            yield Trace(Index(folder / str(size)))
