"""A pool of workers that stands idle behind one serial task."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...core.arrays import run_edges
from ...core.model import Array
from ...core.units import format_duration
from ..explain.chain import follow
from ..explain.hops import Doing, Hop
from ..explain.links import link_of
from ..explain.links.link import Wait
from ..explain.stretch import NO_SPAN, Stretch
from ..explain.subjects import Place, Subject
from ..explain.threads import event_of, threads_of
from ..explain.wording import CAUSE_LENGTH, advice_on, bare, clipped, doing, thread_name
from ..timeline.busy import busy_of
from ..timeline.cells import Window
from .suspect import Run, Suspect

_CELLS = 400
_SHORTEST_RUN = 100_000_000
_LEAST_WORKERS = 2
_LEAST_SHARE = 0.1
_AT_WORK = 0.3
"""The share of the run in which a pool must be at work, for its idleness to be news."""
_INSTANT = 100
"""How many times its usual length a wait for a job must be."""
_POOLS_JUDGED = 8
_MOST_WORKERS = 256
_NUMBER = re.compile(r"\d+|(?<=[-_ #:.])[A-Za-z]$")


def idle_pools(run: Run) -> Iterator[Suspect]:
    busy = busy_of(run.index)
    window = Window(run.start, run.duration // _CELLS + 1, _CELLS)
    for workers in _pools(run) if run.duration >= _SHORTEST_RUN else ():
        lines = np.full(len(busy.total), -1)
        lines[workers] = np.arange(len(workers))
        is_active = busy.load(lines, window, len(workers)) > window.step_ns * 0.05
        at_work = is_active.sum(0) >= max(2, min(len(workers), 8) * 0.6)
        if at_work.mean() < _AT_WORK:
            continue
        is_serial = is_active.sum(0) <= 1
        firsts, lasts = run_edges(is_serial)
        for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
            if is_serial[first] and last + 1 - first >= _CELLS * _LEAST_SHARE and at_work[:first].any():
                is_idle = is_active[:, first : last + 1].mean(1) < 0.2
                idle = [worker for worker, is_so in zip(workers, is_idle.tolist(), strict=True) if is_so]
                lone = next((worker for worker in workers if worker not in idle), None)
                remain = all(_may_live_until(run, worker, window.time_of(last)) for worker in idle)
                if idle and (at_work[last:].any() or (remain and lone is not None)):
                    yield from _behind(run, idle, lone, window.time_of(first), window.time_of(last + 1), len(workers))


def _may_live_until(run: Run, thread: int, time: int) -> bool:
    """With spans alone, a worker that has no more to do looks like one that has ended."""
    threads = threads_of(run.index)
    return threads.life(thread)[1] >= time or not (threads.has_calls or len(threads.rows(thread).states))


def stalled_pools(run: Run, slow: list[Suspect]) -> Iterator[Suspect]:
    """Where threads stall together in one span that takes no time as a rule, that span is their wait for a job."""
    groups: defaultdict[tuple[str, object], list[Suspect]] = defaultdict(list)
    for each in slow:
        this, typical = each.subject.this, each.subject.typical
        is_long = each.lost_ns >= run.duration * _LEAST_SHARE and not each.is_indirect
        if is_long and typical and (typical.end - typical.start) * _INSTANT < each.lost_ns:
            groups[each.subject.name, run.index.catalog.threads[this.thread].pid].append(each)
    for group in groups.values():
        first = min(group, key=lambda each: each.subject.this.end)
        end = first.subject.this.end
        group = [each for each in group if (end - each.subject.this.start) * 1.25 >= each.lost_ns]
        if len(group) < _LEAST_WORKERS or first.event is None:
            continue
        span, start = event_of(run.index, first.event), max(each.subject.this.start for each in group)
        link = link_of(run.index, Wait(span.thread, start, end, span))
        idle = [each.subject.this.thread for each in group]
        if link and link.thread is not None and link.thread not in idle:
            chain = follow(run.profile, Stretch(run.index, link.thread, start, link.time))
            yield from _told(run, idle, len(idle), chain, start, end, "and ended as they went on")


def _pools(run: Run) -> list[list[int]]:
    """Threads whose names differ only in a number or a last letter, and that share the work: the busiest first."""
    catalog, total = run.index.catalog.threads, busy_of(run.index).total
    alike: defaultdict[tuple[object, str], list[int]] = defaultdict(list)
    for thread in np.flatnonzero(run.has_thread & (total >= run.duration * 0.03)).tolist():
        info = catalog[thread]
        process = info.pid if info.pid != info.tid else _NUMBER.sub("", info.process)  # a pool can be of processes
        alike[process, _NUMBER.sub("", info.name)].append(thread)
    pools = [workers[:_MOST_WORKERS] for workers in alike.values() if len(workers) >= _LEAST_WORKERS]
    return sorted(pools, key=lambda workers: -total[workers].sum())[:_POOLS_JUDGED]


def _behind(run: Run, idle: list[int], lone: int | None, start: int, end: int, size: int) -> Iterator[Suspect]:
    """The task is that of the one worker that goes on; or else, whatever the workers' wait leads to."""
    index, step = run.index, run.duration // _CELLS + 1
    chains = (follow(run.profile, Stretch(index, worker, start, end)) for worker in idle[: 4 * (lone is None)])
    chain = next((chain for chain in chains if len(chain) > 1), None)
    if not chain and (worker := _only_one_at_work(run, start, end, step) if lone is None else lone) is not None:
        chain = follow(run.profile, Stretch(index, worker, start, end))
    if chain:
        yield from _told(run, idle, size, chain, start, end, "and ended as they went on" if lone is None else "alone")


def _told(run: Run, idle: list[int], size: int, chain: list[Hop], start: int, end: int, how: str) -> Iterator[Suspect]:
    """The chain is a worker's, or else the task's own. Then `how` says why that is the task."""
    if not _is_a_task(task := chain[-1]):
        return
    index = run.index
    names = {_NUMBER.sub("N", index.catalog.threads[worker].name) for worker in idle}
    pool = names.pop() if len(names) == 1 else ""
    workers = f"{len(idle)} of {size}" if len(idle) < size else f"All {size}"
    name = task.within or task.part.name if task.doing is not Doing.RUNNING else task.part.name
    behind = next(iter(task.functions), thread_name(index, task.thread)) if name in ("", NO_SPAN) else name
    title = f"{workers} {clipped(pool, 30) or 'worker'} threads stood idle for {format_duration(end - start)}"
    title += f" behind {clipped(bare(behind), 40)}"
    who = clipped(thread_name(index, task.thread), 40) + (
        f" in {clipped(task.within, 40)}" if task.within and task.wait else ""
    )
    if len(chain) > 1:
        cause = " ".join([f"They waited for {who}, which {doing(task, 40)}.", *advice_on(chain[:-1])[:1]])
    else:
        cause = f"{who} {doing(task, 40)}, {how}."
    subject = Subject("", Place(chain[0].stretch.thread, start, end), noun="stretch")
    yield Suspect(
        "serial", subject, end - start, task.evidence, title, clipped(cause, CAUSE_LENGTH), workers=tuple(idle)
    )


def _is_a_task(hop: Hop) -> bool:
    return hop.doing in (Doing.RUNNING, Doing.CALLING, Doing.OFF_CPU) or (
        hop.doing is Doing.SLEEPING and bool(hop.within)
    )


def _only_one_at_work(run: Run, start: int, end: int, step: int) -> int | None:
    """The one thread that works from the pool's stop to its start. One that works on either side too is a bystander."""
    busy, margin = busy_of(run.index), max((end - start) // 8, 3 * step)
    shares: list[Array] = [
        busy.between(low, high) / (high - low)
        for low, high in ((start, end), (start - margin - step, start - step), (end + step, end + margin + step))
    ]
    fits = np.flatnonzero((shares[0] >= 0.7) & (shares[1] < 0.5) & (shares[2] < 0.5))
    return int(fits[0]) if len(fits) == 1 else None
