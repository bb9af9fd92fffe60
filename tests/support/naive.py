"""A slow, plain model of pairing and nesting, and random traces to hold the index against it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Span:
    name: str
    tid: int
    key: str | None
    start: int
    end: int
    order: int
    unfinished: bool = False
    depth: int = 0
    overrun: int = 0
    children: list = field(default_factory=list)

    def inside(self, low=-math.inf, high=math.inf):
        return max(min(self.end, high) - max(self.start, low), 0)

    def own(self, low=-math.inf, high=math.inf):
        return max(self.inside(low, high) - sum(child.inside(low, high) for child in self.children), 0)

    @property
    def nesting_end(self):
        return self.end - self.overrun

    @property
    def unit(self):
        """What its times may have been rounded to."""
        return max(unit for unit in (1, 10, 100, 1000) if self.start % unit == self.end % unit == 0)

    @property
    def reach(self):
        """How far a child may run if the duration was cut to six digits or more."""
        digits = [unit for unit in (10, 100, 1000) if self.inside() % unit == 0 and self.inside() >= unit * 10**5]
        return self.end + max(digits, default=0) if self.key is None else self.end

    def touches(self, low, high):
        return low <= self.start <= high if self.start == self.end else self.start < high and self.end > low


def random_events(random, count, steps=(2,)):
    """Chrome events with many equal times, overlaps and unbalanced pairs.

    Times go in `steps` of microseconds. With steps of 2, no overlap can be taken for rounding.
    """
    events, now = [], random.choice([0, -50, 1_700_000_000_000_000])
    phases = random.choice(["X", "BE", "XBBEE", "be", "XXBEbei"])
    threads, longest = random.choice([1, 3, 20]), random.choice([3, 40])
    for order in range(count):
        now += random.choice([0, 0, 1, 2, 5]) * random.choice(steps)
        event = {"ph": random.choice(phases), "name": random.choice("abcd"), "pid": 1, "tid": random.randrange(threads)}
        event |= {"ts": now, "args": {"order": order, "list": [{"ph": "X"}, {"ph": '},{"ph":"X"}'}]}}
        if event["ph"] == "X":
            event["dur"] = random.randrange(longest) * random.choice(steps)
        if event["ph"] in "be":
            event["id"] = random.randrange(3)
            if event["ph"] == "e" and random.random() < 0.3:
                del event["name"]
        events.append(event)
    if random.random() < 0.5:
        random.shuffle(events)
    return events


def spans_of(events):
    spans, open_spans = [], defaultdict(list)
    for order, event in sorted(enumerate(events), key=lambda pair: pair[1]["ts"]):
        phase, time = event["ph"], round(event["ts"] * 1000)
        key = event.get("id")
        scope = ("async", key) if phase in "be" else ("thread", event["tid"])
        if phase == "X":
            spans.append(Span(event["name"], event["tid"], None, time, time + round(event["dur"] * 1000), order))
        elif phase in "Bb":
            spans.append(Span(event["name"], event["tid"], key, time, time, order, unfinished=True))
            open_spans[scope].append(spans[-1])
        elif phase in "Ee":
            for place, span in reversed(list(enumerate(open_spans[scope]))):
                if phase == "E" or event.get("name", span.name) == span.name:
                    span.end, span.unfinished = time, False
                    del open_spans[scope][place]
                    break
    last = max([span.end for span in spans] + [round(e["ts"] * 1000) for e in events if e["ph"] == "i"], default=0)
    for span in spans:
        span.end = last if span.unfinished else span.end
    _nest(spans)
    return spans


def _nest(spans):
    lanes = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.start, not span.unfinished, -span.end, span.order)):
        own = lanes[("thread", span.tid) if span.key is None else ("async", span.key)]
        for lane in own:
            lane[:] = [other for other in lane if other.nesting_end > span.start]
        if span.key is not None:
            own[:] = [lane for lane in own if lane]
        exact = next((n for n, lane in enumerate(own) if not lane or lane[-1].nesting_end >= span.end), len(own))
        tried = own if exact < 5 else own[:1] + own[exact:]  # in a crowd, only the first lane allows for rounding
        lane = next((lane for lane in tried if _make_room(lane, span)), None)
        if lane is None:
            own.append(lane := [])
        span.depth = len(lane)
        if lane:
            lane[-1].children.append(span)
        lane.append(span)


def _make_room(lane, span):
    """Whether the span fits among the open ones of a lane, if each end may be one unit late."""
    kept = list(lane)
    while kept:
        slack = min(span.unit, kept[-1].unit) if span.key is None else 0
        if span.end <= max(kept[-1].nesting_end + slack, kept[-1].reach):
            span.overrun = max(span.end - kept[-1].nesting_end, 0)
            break
        if kept.pop().nesting_end > span.start + slack:
            return False
    for ended in lane[len(kept) :]:
        ended.overrun = ended.end - span.start
    lane[:] = kept
    return True


def statistics_of(spans, low=-math.inf, high=math.inf, group=lambda span: span.name):
    groups = defaultdict(list)
    for span in spans:
        if span.touches(low, high):
            groups[group(span)].append(span)
    rows = {}
    for name, members in groups.items():
        durations = sorted(span.inside() for span in members)
        total, count = sum(span.inside(low, high) for span in members), len(members)
        rows[name] = {
            "name": name,
            "count": count,
            "total_ns": total,
            "self_ns": sum(span.own(low, high) for span in members),
            "min_ns": durations[0],
            "mean_ns": (2 * sum(durations) + count) // (2 * count),
            **{f"p{p}_ns": durations[-(-count * p // 100) - 1] for p in (50, 90, 99)},
            "max_ns": durations[-1],
        }
    return rows
