"""Storms of small system calls: lookups that fail or repeat, and reads and writes of a few bytes."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

import numpy as np

from ...core.model import Array, Kind, Role
from ...core.units import counted, format_duration
from ...index.reading.search import page_events
from ...index.reading.store import Events
from ..explain import system_calls
from ..explain.subjects import Place, Subject
from ..explain.system_calls import Call, calls_of, kind_of
from ..explain.threads import listed, threads_of
from ..explain.wording import clipped, thread_name
from ..scope.selection import restrict
from .suspect import Run, Suspect

_LEAST_CALLS = 500
_LEAST_SHARE = 0.12
_DENSE_NS = 1_000_000
"""In a storm, calls start at most so far apart."""
_OVERHEAD_NS = 250_000
_SMALL_BYTES = 128
_PAGES_READ = 4096
_CALLS_LOOKED_AT = 300
_MOST_OF = 0.7
_LOOKUP = ("stat", "access", "open", "readlink", "getxattr")


def storms(run: Run) -> Iterator[Suspect]:
    index, threads, pages = run.index, threads_of(run.index), run.index.pages
    if not threads.has_calls:
        return
    rows = (index.rows.kind == Kind.SPAN) & (index.track_roles[index.rows.track] == Role.THREAD)
    all_pages = np.flatnonzero(run.pages(rows))
    counts, lasts = pages["count"][all_pages].astype(np.int64), (pages["last"] - pages["start"])[all_pages]
    is_dense = (counts >= 16) & (lasts <= counts * _DENSE_NS)
    if not (is_dense & threads.are_calls(index.events(pages["event"][all_pages]))).any():
        return
    # Where there are too many to read, only dense pages are, and each of those stands for `scale`.
    is_whole = len(all_pages) <= _PAGES_READ
    chosen = all_pages if is_whole else all_pages[is_dense]
    read = chosen[:: -(-len(chosen) // _PAGES_READ)]
    scale, calls = len(chosen) / len(read), index.events(page_events(index, read))
    # A call also costs the moment until the next one starts: the recorder's overhead and the caller's own lie there.
    gaps = np.append(calls["start"][1:] - calls["end"][:-1], 0) * (np.diff(calls["id"], append=0) == 1)
    costs = calls["duration"].clip(max=_DENSE_NS) + np.where(gaps < _OVERHEAD_NS, gaps.clip(0), 0)
    wanted = np.isin(calls["id"], restrict(calls, run.scope)["id"]) & threads.are_calls(calls)
    calls, costs = calls.where(wanted), costs[wanted]
    least = max(run.duration, int(costs.sum() * scale)) * _LEAST_SHARE
    names, places = np.unique(calls["name"], return_inverse=True)
    families = np.array([_family(name) for name in index.strings(names)], object)[places]
    costs[(calls["duration"] >= _DENSE_NS) & (families != "lookup")] = 0  # a long read or write is a wait
    for family in ("lookup", "read", "write"):
        own = families == family
        if costs[own].sum() * scale >= least:
            yield from _storm(run, calls.where(own), costs[own] * scale, None if is_whole else scale, least)


def _family(name: str) -> str:
    if name in system_calls.READS | system_calls.WRITES:
        return "read" if name in system_calls.READS else "write"
    return "lookup" if any(word in name for word in _LOOKUP) else ""


def _storm(run: Run, calls: Events, costs: Array, scale: float | None, least: float) -> Iterator[Suspect]:
    """`scale` is None if these are all the calls."""
    index = run.index
    seen = calls_of(index, listed(index.events(calls["id"][:: -(-len(calls) // _CALLS_LOOKED_AT)])))
    is_lookup = _family(seen[0].name) == "lookup"
    failed = [call for call in seen if call.error]
    if is_lookup:
        small = failed if len(failed) * 2 >= len(seen) else seen
    else:
        small = [call for call in seen if call.error or 0 <= (call.result or 0) <= _SMALL_BYTES]
    if not small:
        return
    place, is_folder = _place([call.file for call in small], is_lookup)
    details, of_call = np.unique(calls["detail"], return_inverse=True)
    is_there = np.array([file == place or (is_folder and file.startswith(place)) for file in index.strings(details)])
    there = is_there[of_call] if place else np.ones(len(calls), bool)
    small = [call for call in small if not place or call.file.startswith(place)]
    share = len(small) / max(sum(not place or call.file.startswith(place) for call in seen), 1)
    calls, lost = calls.where(there), int(costs[there].sum() * share)
    count = round(len(calls) * (scale or 1) * share)
    is_pointless = not is_lookup or small[0].error or place
    if lost < least or count < _LEAST_CALLS or not is_pointless or place.endswith("/trace_marker"):
        return
    edges = np.sort(calls["start"])[[len(calls) // 200, -1 - len(calls) // 200]].tolist()
    by_thread = np.bincount(calls["thread"])
    thread = int(by_thread.argmax())
    who = clipped(thread_name(index, thread), 40)
    if by_thread[thread] < len(calls) * _MOST_OF:
        who = f"{np.count_nonzero(by_thread):,} threads, most of all {who},"
    own = calls.where((calls["thread"] == thread) & (calls["start"] >= edges[0]))
    names = [name for name, n in Counter(call.name for call in small).most_common(2) if n * 10 >= len(small)]
    name = " and ".join(names)
    about = f"{count:,}" if scale is None and share == 1 else f"about {int(float(f'{count:.2g}')):,}"
    where = f" {'under' if is_folder else 'on'} {clipped(place, 56)}" if place else ""
    what, how = _described(small, name, is_lookup)
    title = f"{about} {what}{where} took {format_duration(lost)}"
    cause = f"{who} called {name} {about} times{where}; {how}."
    subject = Subject(names[0], Place(thread, *edges), noun="stretch")
    yield Suspect("storm", subject, lost, int(own["id"][own["start"].argmin()]), title[0].upper() + title[1:], cause)


def _place(files: list[str], may_be_folder: bool) -> tuple[str, bool]:
    """The file that most of them are, or else the deepest folder that most are in."""
    file, count = Counter(files).most_common(1)[0]
    if count >= len(files) * (_MOST_OF if may_be_folder else 0.5):
        return file, False
    folders = Counter(path[: cut + 1] for path in files for cut, letter in enumerate(path) if letter == "/" and cut)
    return max((folder for folder, n in folders.items() if n >= len(files) * _MOST_OF), key=len, default=""), True


def _described(calls: list[Call], name: str, is_lookup: bool) -> tuple[str, str]:
    """What they are called, and what is wrong with them."""
    errors = Counter(call.error for call in calls if call.error)
    if errors.total() * 2 >= len(calls):
        how, example = f"they fail with {errors.most_common(1)[0][0]}", calls[len(calls) // 2].file
        if is_lookup:
            return "failed lookups", how + f", such as {clipped(example, 60)}" * (kind_of(example) == "file")
        return f"failed {name} calls", how
    if is_lookup:
        repeats = len({call.file for call in calls}) * 2 <= len(calls)
        return f"{name} calls", "it looks at the same files again and again" if repeats else "one for each file"
    return f"small {name} calls", f"each moves {counted(int(median(call.result or 0 for call in calls)), 'byte')}"
