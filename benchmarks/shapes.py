"""Generated Chrome traces of hard shapes. Each function gives the text of event number `n`."""

from random import Random

from harness import made

EVENTS = 5_000_000

_random = Random(0)


def _span(name, ts, dur, tid=1, args=""):
    return f'{{"ph":"X","name":"{name}","pid":1,"tid":{tid},"ts":{ts},"dur":{dur}{args}}}'


def _nested(n, depth):
    step = n % (2 * depth)
    phase, level = ("B", step) if step < depth else ("E", 2 * depth - 1 - step)
    return f'{{"ph":"{phase}","name":"f{level % 50}","pid":1,"tid":1,"ts":{n}}}'


def _async(n):
    """Of the 300 that are open, one ends and the next begins. They end in another order than they began."""
    number = n // 2
    if n % 2:
        number = max(number - 300, 0)
        number += (number * 37 % 100) - number % 100
    return f'{{"ph":"{"be"[n % 2]}","cat":"net","name":"get{number % 20}","pid":1,"id":"{number:#x}","ts":{n * 5}}}'


SHAPES = {
    "50 names on 8 threads": lambda n: _span(f"f{n * 7 % 50}", n * 10, 1 + n * 31 % 70, n % 8),
    "10,000 threads": lambda n: _span(f"f{n % 50}", n, 1 + n % 9000, n * 7919 % 10_000),
    "depth 5,000": lambda n: _nested(n, 5000),
    "a million names": lambda n: _span(f"f{n % 10**6}", n * 10, 1 + n % 9),
    "every detail distinct": lambda n: _span("open", n * 10, 1 + n % 9, args=f',"args":{{"detail":"/file/{n}"}}'),
    "random order": lambda n: _span(f"f{n % 50}", _random.randrange(10**11), 1 + n % 9, _random.randrange(8)),
    "all overlapping": lambda n: _span(f"f{n % 50}", n, 10**8),
    "50 overlapping at a time": lambda n: _span(f"f{n % 50}", n, 50),
    "an async key for each span": lambda n: (
        f'{{"ph":"{"be"[n % 2]}","name":"load","pid":1,"id":{n // 2},"ts":{n + n % 2 * 40}}}'
    ),
    "300 async spans at a time": _async,
    "only counters": lambda n: f'{{"ph":"C","name":"c{n % 20}","pid":1,"ts":{n},"args":{{"value":{n * 31 % 1000}}}}}',
}


def generated(shape, events):
    def write(path):
        with path.open("w") as file:
            file.write('{"traceEvents":[\n')
            file.writelines(SHAPES[shape](n) + ",\n" for n in range(events))
            file.write('{"ph":"i","name":"the only one","pid":1,"tid":1,"ts":5}]}')

    return made(f"{shape.replace(' ', '-').replace(',', '')}-{events}.json", write)


def one_huge_event():
    """50 MB in the args of one event, among a million others."""

    def write(path):
        huge = _span(
            "huge", 0, 1, args=',"args":{"nodes":[' + ",".join(['{"id":1234567,"url":"a"}'] * 2_000_000) + "]}"
        )
        path.write_text("[" + ",\n".join(huge if n == 500_000 else _span("f", n * 10, 5) for n in range(10**6)) + "]")

    return made("one-huge-event.json", write)
