"""`Trace.columns` on indexed traces of some millions of events."""

import time

from harness import report, uftrace_json

from tracedive.analysis import open_trace


def rate(read):
    """Events a second, at the best of three."""
    rates = []
    for _ in range(3):
        started = time.perf_counter()
        rates.append(len(read()["id"]) / (time.perf_counter() - started))
    return max(rates)


def run(depth=31):
    with open_trace(uftrace_json(depth)) as trace:
        length = trace.info()["end_ns"] - trace.info()["start_ns"]
        tenth = f"{length // 2}ns..+{length // 10}ns"
        for title, scope in {"`columns()`": {}, "the same for a tenth of the time": {"range": tenth}}.items():
            found = rate(lambda scope=scope: trace.columns(**scope))
            report(title, f"{found:,.0f} events a second", "10,000,000", found >= 10_000_000)
        report("the same with an arg", f"{rate(lambda: trace.columns(range=tenth, args=['n'])):,.0f} events a second")


if __name__ == "__main__":
    run()
