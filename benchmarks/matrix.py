"""Every command, API call and view on one trace: `uv run benchmarks/matrix.py TRACE...` prints what each costs.

`bench_matrix` does this for every format, size and hard shape.
"""

import gc
import json
import re
import shlex
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from harness import HERE, INPUTS, TRACEDIVE, empty_cache, measured

sys.path.append(str(HERE.parent / "tests/support"))

# A command, the same through the API, and the kind of event that it needs. `half` and `little` are ranges.
QUESTIONS = {
    "info": ("info {trace}", "info()", ""),
    "stats": ("stats {trace}", "stats(top=30)", "spans"),
    "stats of half": ("stats {trace} --range {half}", "stats(top=30, range=half)", "spans"),
    "stats by detail": ("stats {trace} --by detail", "stats(by='detail', top=30)", "spans"),
    "stats by thread": ("stats {trace} --by thread", "stats(by='thread', top=30)", "spans"),
    "stats of counters": ("stats {trace} --kind counters", "stats('counters', top=30)", "counter_points"),
    "stats of states": ("stats {trace} --kind states", "stats('states', top=30)", "states"),
    "stats of flows": ("stats {trace} --kind flows", "stats('flows', top=30)", "flows"),
    "first events": ("events {trace} --top 30", "events(top=30)", ""),
    "slowest events": ("events {trace} --sort duration --top 30", "events(sort='duration', top=30)", "spans"),
    "events of 2%": ("events {trace} --range {little} --json", "events(range=little)", "times"),
    "args of 2%": ("info {trace} --range {little} --where args:zz", "info(range=little, where='args:zz')", "times"),
    "top": ("top {trace}", "top(top=30)", "samples"),
    "top again": ("top {trace}", "top(top=30)", "samples"),
    "top of half": ("top {trace} --range {half}", "top(top=30, range=half)", "samples times"),
    "tree": ("tree {trace}", "tree(top=30)", "calls"),
    "inverted tree": ("tree {trace} --invert", "tree(invert=True, top=30)", "calls"),
    "explain": ("explain {trace} {name}", "explain(name, top=6)", "spans"),
    "periods": ("periods {trace} {name}", "periods(name)", "spans"),
    "diff": ("diff {trace} {trace}", "diff(trace, top=30)", ""),
    "check": ("check {trace} --base {trace} --rule {rule}", "check(rule, base=trace)", "spans"),
    "cut 2%": ("cut {trace} --range {little} -o {out} --force", "cut(out, range=little, force=True)", "times"),
    "2% to SQLite": (
        "export {trace} --range {little} --to sqlite -o {out} --force",
        "export(out, 'sqlite', range=little, force=True)",
        "times",
    ),
    "to callgrind": ("export {trace} --to callgrind -o {out} --force", "export(out, 'callgrind', force=True)", "calls"),
    "to folded": ("export {trace} --to folded -o {out} --force", "export(out, 'folded', force=True)", "calls"),
}
# The keys that open a view, some that are used in it, and the kind of event that it needs.
VIEWS = {
    "Timeline": ("", "jjwwWbB+++++LHllh^o+++++++LLw---{}}<space><space>szRzMzR$0zwKjwK", "times"),
    "Info": ("I", "jjjG", ""),
    "Stats": ("S", "jjkl<ctrl+d>Ggg", ""),
    "Instances": ("S<enter>", "jjk<ctrl+d><ctrl+d>KjK", "spans"),
    "Events": ("E", "jjk<ctrl+d><ctrl+d>KjK", ""),
    "Search": ("/{word}<enter>", "nnnNnn", "spans"),
    "Calls": ("C", "jljlhoj<ctrl+d>^", "calls"),
    "Flame": ("F", "jjllo<enter>-^", "calls"),
    "Periods": ("SP", "jjk<ctrl+d>", "spans"),
    "Explain": ("SX", "jjk", "spans"),
}


class Cost(NamedTuple):
    interface: str
    """`command`, `API` or `view`; or `key`, for the median and the slowest key in a view."""
    what: str
    seconds: float
    megabytes: float


def facts(path):
    """What the questions are about, and the kinds of event that the trace has."""
    from tracedive.analysis import open_trace
    from tracedive.analysis.scope.filter_syntax import quote
    from tracedive.analysis.tables.kinds import kinds_in

    with open_trace(path) as trace:
        info, commonest = trace.info(), trace.stats(sort="count", top=1)
        has = {kind for kind, count in info["counts"].items() if count} | {each.name for each in kinds_in(trace.index)}
    length, name = info["end_ns"] - info["start_ns"], commonest[0]["name"] if commonest else ""
    has |= {"times"} if length else set()
    has |= {"calls"} if has & {"spans", "samples"} else set()
    return has, {
        "half": f"{length // 4}ns..+{length // 2}ns",
        "little": f"{length // 2}ns..+{length // 50}ns",
        "name": name,
        "word": f"name={quote(name)}",
        "rule": f"p99({name}) <= base",
        "out": str(INPUTS / "output"),
    }


def api_cost(path, what, words):
    from tracedive.analysis import open_trace

    start = time.perf_counter()
    with open_trace(path) as trace:
        if isinstance(result := eval(f"trace.{QUESTIONS[what][1]}", words | {"trace": trace}), Iterator):
            deque(result, 0)
    return [time.perf_counter() - start]


def view_cost(path, what, words):
    """Until the view is whole; then how long each key holds the screen up. What takes longer goes on in a job."""
    from screen import explore

    opening, keys, _ = VIEWS[what]
    sys.setswitchinterval(0.0005)  # as the program does
    gc.set_threshold(1000, 2, 2)
    start = time.perf_counter()
    screen = explore(path, size=(200, 50)).keys(opening.format(**words))
    opened = time.perf_counter() - start
    times = [screen.timed(key.replace("<space>", " "))[0] for key in re.findall(r"<[a-z+]{2,}>|.", keys)]
    return [opened, statistics.median(times), max(times)]


def in_new_process(function, path, what, words, env):
    """What the function returns, and the process's peak memory."""
    run = measured([sys.executable, __file__, "--one", function.__name__, path, what, json.dumps(words)], env, True)
    return json.loads(run.output), run.megabytes


def costs(path):
    with empty_cache() as env:
        yield Cost("command", "index", *measured([TRACEDIVE, "index", path], env)[:2])
        has, words = json.loads(measured([sys.executable, __file__, "--facts", path], env, True).output)
        quoted = {key: shlex.quote(str(value)) for key, value in (words | {"trace": path}).items()}
        for what, (command, _, needs) in QUESTIONS.items():
            if set(needs.split()) <= set(has):
                yield Cost("command", what, *measured([TRACEDIVE, *shlex.split(command.format(**quoted))], env)[:2])
                [seconds], megabytes = in_new_process(api_cost, path, what, words, env)
                yield Cost("API", what, seconds, megabytes)
        for what, (_, _, needs) in VIEWS.items():
            if set(needs.split()) <= set(has):
                (opened, median, slowest), megabytes = in_new_process(view_cost, path, what, words, env)
                yield Cost("view", what, opened, megabytes)
                yield Cost("key", f"median in {what}", median, megabytes)
                yield Cost("key", f"slowest in {what}", slowest, megabytes)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:5], json.loads(sys.argv[5]))))
    elif sys.argv[1] == "--facts":
        has, words = facts(sys.argv[2])
        print(json.dumps([sorted(has), words]))
    else:
        for path in sys.argv[1:]:
            for cost in costs(path):
                print(f"{cost.interface:8}{cost.what:24}{cost.seconds * 1000:9,.0f} ms{cost.megabytes:7,.0f} MB")
