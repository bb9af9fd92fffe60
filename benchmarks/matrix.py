"""Every command, API call and view on one trace: `uv run benchmarks/matrix.py TRACE...` prints what each costs.

A folder is opened as one merged trace. `bench_matrix` does this for every format, size and hard shape.
"""

import gc
import json
import os
import re
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness import HERE, TRACEDIVE, children_cpu, empty_cache, measured

sys.path.append(str(HERE.parent / "tests/support"))

# A command, the same through the API, and the kinds of event that it needs. `half` and `little` are ranges.
# Some keep their results beside the index, so the order matters, and the API finds what the command left.
QUESTIONS = {
    "info": ("info {trace}", "info()", ""),
    "stats": ("stats {trace}", "stats(top=30)", "spans"),
    "stats of half": ("stats {trace} --range {half}", "stats(top=30, range=half)", "spans"),
    "stats by detail": ("stats {trace} --by detail", "stats(by='detail', top=30)", "spans"),
    "stats by thread": ("stats {trace} --by thread", "stats(by='thread', top=30)", "spans"),
    "stats by pattern": ("stats {trace} --by pattern", "stats(by='pattern', top=30)", "spans"),
    "stats by source": ("stats {trace} --by name,source", "stats(by='name,source', top=30)", "spans sources"),
    "stats of instants": ("stats {trace} --kind instants", "stats('instants', top=30)", "instants"),
    "stats of counters": ("stats {trace} --kind counters", "stats('counters', top=30)", "counter_points"),
    "stats of states": ("stats {trace} --kind states", "stats('states', top=30)", "states"),
    "stats of flows": ("stats {trace} --kind flows", "stats('flows', top=30)", "flows"),
    "first events": ("events {trace} --top 30", "events(top=30)", ""),
    "slowest events": ("events {trace} --sort duration --top 30", "events(sort='duration', top=30)", "spans"),
    "events of 2%": ("events {trace} --range {little} --json", "events(range=little)", "times"),
    "columns of 2%": ("", "columns(range=little)", "times"),
    "DataFrame of 2%, an arg": ("", "columns(range=little, args=['name'])", "times"),
    "args of 2%": ("info {trace} --range {little} --where args:zz", "info(range=little, where='args:zz')", "times"),
    "top": ("top {trace}", "top(top=30)", "samples"),
    "top again": ("top {trace}", "top(top=30)", "samples"),
    "top of half": ("top {trace} --range {half}", "top(top=30, range=half)", "samples times"),
    "tree": ("tree {trace}", "tree(top=30)", "calls"),
    "inverted tree": ("tree {trace} --invert", "tree(invert=True, top=30)", "calls"),
    "summary": ("summary {trace}", "summary(top=8)", ""),
    "summary again": ("summary {trace}", "", ""),
    "summary of half": ("summary {trace} --range {half}", "summary(top=8, range=half)", "times"),
    "report": ("report {trace}", "", ""),
    "explain": ("explain {trace} {name}", "explain(name, top=6)", "spans"),
    "explain a period": ("explain {trace} {name} --period", "explain(name, period=True, top=6)", "spans"),
    "explain 2%": ("explain {trace} --at {little}", "explain(at=little, top=6)", "times"),
    "explain a finding": (
        "explain {trace} --at {finding} --where {its_thread}",
        "explain(at=finding, where=its_thread, top=6)",
        "findings",
    ),
    "periods": ("periods {trace} {name}", "periods(name)", "spans"),
    "diff": ("diff {trace} {trace}", "diff(trace, top=30)", ""),
    "diff per second": ("diff {trace} {trace} --per second", "diff(trace, per='second', top=30)", "times"),
    "histograms": ("diff {trace} {trace} --histogram {name}", "histograms(trace, name)", "spans"),
    "check": (
        "check {trace} --base {trace} --rule {rule} --allow-missing",
        "check(rule, base=trace, allow_missing=True)",
        "spans",
    ),
    "cut 2%": ("cut {trace} --range {little} -o {out} --force", "cut(out, range=little, force=True)", "times"),
    "2% to SQLite": (
        "export {trace} --range {little} --to sqlite -o {out} --force",
        "export(out, 'sqlite', range=little, force=True)",
        "times",
    ),
    "to callgrind": ("export {trace} --to callgrind -o {out} --force", "export(out, 'callgrind', force=True)", "calls"),
    "to folded": ("export {trace} --to folded -o {out} --force", "export(out, 'folded', force=True)", "calls"),
    "cache": ("cache", "", ""),
}
NOT_QUESTIONS = {"index", "demo", "record", "completion", "close", "name_spans"}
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
    "Findings": ("]s", "]s]s[s<enter>", "findings"),
    "Chain": ("]sX", "jjk<enter>u", "findings"),
    "Notes": ("Mone<enter>wMtwo<enter>:notes<enter>", "jk<enter>]n[n", "times"),
}


class Cost(NamedTuple):
    interface: str
    """`command`, `API` or `view`; or `key`, for the median and the slowest key in a view."""
    what: str
    seconds: float
    megabytes: float
    cpu_seconds: float
    """Of all its processes. On a busy machine it is the figure to go by."""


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
    has |= {"sources"} if len(info["sources"]) > 1 else set()
    return has, {
        "half": f"{length // 4}ns..+{length // 2}ns",
        "little": f"{length // 2}ns..+{length // 50}ns",
        "name": name,
        "word": f"name={quote(name)}",
        "rule": f"p99({name}) <= base",
        "origin_ns": info["start_ns"],
        "out": str(Path(os.environ["TRACEDIVE_CACHE_DIR"], "output")),
    }


def first_finding(path, origin_ns, env):
    """The words for its range and its thread; none if nothing stands out."""
    for found in json.loads(measured([TRACEDIVE, "summary", path, "--json", "--top=1"], env, True).output)["findings"]:
        return {
            "finding": f"{max(found['start_ns'] - origin_ns, 0)}ns..+{found['duration_ns']}ns",
            "its_thread": f"tid:{json.dumps(found['tid'])}" if found["tid"] is not None else f"pid:{found['pid']}",
        }
    return {}


def untimed():
    """The commands, methods and views that the tables above lack."""
    from tracedive.analysis import Trace
    from tracedive.cli.main import COMMANDS
    from tracedive.tui.state.tab import VIEW_NAMES

    commands, calls, _ = zip(*QUESTIONS.values(), strict=True)
    methods = {name for name, value in vars(Trace).items() if callable(value) and name[0] != "_"}
    lacking = COMMANDS.keys() - {each.partition(" ")[0] for each in commands}
    lacking |= methods - {each.partition("(")[0] for each in calls}
    return sorted((lacking | set(VIEW_NAMES) - set(map(str.lower, VIEWS))) - NOT_QUESTIONS)


def stopwatch():
    """A function that gives the seconds, and the CPU seconds, since now."""

    def now():
        return time.perf_counter(), time.process_time() + children_cpu()

    start = now()
    return lambda: [after - before for before, after in zip(start, now(), strict=True)]


def api_cost(path, what, words):
    from tracedive.analysis import open_trace

    if wants_frame := what.startswith("DataFrame"):
        import pandas
    elapsed = stopwatch()
    with open_trace(path) as trace:
        if isinstance(result := eval(f"trace.{QUESTIONS[what][1]}", words | {"trace": trace}), Iterator):
            deque(result, 0)
        if wants_frame:
            pandas.DataFrame(result, copy=False)
    return elapsed()


def view_cost(path, what, words):
    """Until the view is whole; then how long each key holds the screen up. What takes longer goes on in a job."""
    from screen import explore

    opening, keys, _ = VIEWS[what]
    sys.setswitchinterval(0.0005)  # as the program does
    gc.set_threshold(1000, 2, 2)
    elapsed = stopwatch()
    screen = explore(path, size=(200, 50)).burst(opening.format(**words))
    opened = elapsed()
    times = [screen.timed(key.replace("<space>", " "))[0] for key in re.findall(r"<[a-z+]{2,}>|[][].|.", keys)]
    return [*opened, statistics.median(times), max(times)]


def command_cost(what, arguments, env):
    before = children_cpu()
    run = measured([TRACEDIVE, *arguments], env)
    return Cost("command", what, run.seconds, run.megabytes, children_cpu() - before)


def in_new_process(function, path, what, words, env):
    """What the function returns, and the process's peak memory."""
    run = measured([sys.executable, __file__, "--one", function.__name__, path, what, json.dumps(words)], env, True)
    return json.loads(run.output), run.megabytes


def costs(path):
    with empty_cache() as env:
        env["XDG_DATA_HOME"] = str(Path(env["TRACEDIVE_CACHE_DIR"], "data"))  # for the notes
        yield command_cost("index", ["index", path], env)
        has, words = json.loads(measured([sys.executable, __file__, "--facts", path], env, True).output)
        for what, (command, call, needs) in QUESTIONS.items():
            if needs == "findings" and (found := first_finding(path, words["origin_ns"], env)):
                has, words = [*has, "findings"], words | found
            if not set(needs.split()) <= set(has):
                continue
            if command:
                yield command_cost(what, [word.format(trace=path, **words) for word in command.split()], env)
            if call:
                (seconds, cpu_seconds), megabytes = in_new_process(api_cost, path, what, words, env)
                yield Cost("API", what, seconds, megabytes, cpu_seconds)
        for what, (_, _, needs) in VIEWS.items():
            if set(needs.split()) <= set(has):
                (seconds, cpu_seconds, median, slowest), megabytes = in_new_process(view_cost, path, what, words, env)
                yield Cost("view", what, seconds, megabytes, cpu_seconds)
                yield Cost("key", f"median in {what}", median, megabytes, 0)
                yield Cost("key", f"slowest in {what}", slowest, megabytes, 0)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:5], json.loads(sys.argv[5]))))
    elif sys.argv[1] == "--facts":
        has, words = facts(sys.argv[2])
        print(json.dumps([sorted(has), words]))
    else:
        for path in sys.argv[1:]:
            for cost in costs(path):
                cpu = f"{cost.cpu_seconds * 1000:9,.0f} ms of CPU" if cost.cpu_seconds else ""
                figures = f"{cost.seconds * 1000:9,.0f} ms{cost.megabytes:7,.0f} MB{cpu}"
                print(f"{cost.interface:8}{cost.what:24}{figures}", flush=True)
