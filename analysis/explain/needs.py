"""Telling a wait that a thread needs from one in which it has nothing to do."""

import re

import numpy as np

from ...index.reading.store import Index, kept_on_index
from . import system_calls as calls
from .links.system import awaited_file
from .system_calls import call_of, kind_of, plain
from .threads import Event, listed, threads_of

_FIRST_CALLS = 1 << 15
_POLLS_AGAIN = 48
_TERMINAL = re.compile(r"/dev/(?:pts/\d+|tty\d*|console|ptmx)(?:<.*)?")


def is_needed(index: Index, wait: Event, among_others: bool = False) -> bool:
    """A wait for a lock, a file, a connection or a reply; and unless it is one `among_others`, for a child, a timer or
    the other end of a FIFO. Those last as long as they are told to, so one is not slow for being longer than its like.
    """
    call = call_of(index, wait)
    if call.name in calls.OPENS and _is_regular(index, wait):
        return True
    if call.sleeps or call.name in calls.CHILD_WAITS | calls.OPENS or "join" in call.name.lower():
        return not among_others
    if call.name == "connect" or call.waits_for_lock:
        return True
    if call.name not in calls.READS | calls.POLLS:
        return False
    if _TERMINAL.fullmatch(file := awaited_file(index, call)):
        return False
    return (call.name in calls.READS and kind_of(file) == "file" and _is_regular(index, wait)) or _is_reply(
        index, wait, file
    )


def _is_regular(index: Index, read: Event) -> bool:
    """A FIFO has a path too. A position tells them apart, and so does a look at the file's size."""
    threads = threads_of(index)
    near = threads.calls_before(read.thread, read.start, 64) + threads.calls_after(read.thread, read.end, 2)
    sized = ("fstat", "fstat64", "newfstatat", "statx")
    looks = (call_of(index, call) for call in near if call.name in sized and call.detail == read.detail)
    return read.name.startswith("pread") or any("S_IFREG" in look.text for look in looks)


def _is_reply(index: Index, wait: Event, file: str) -> bool:
    """A client and a server both write and then read. The client is the one that began by writing."""
    before = threads_of(index).calls_before(wait.thread, wait.start, _POLLS_AGAIN)
    while before and plain(before[0].name) in calls.POLLS and call_of(index, before[0]).polls_again_in(wait):
        wait = before.pop(0)
    for call in before[:6]:
        is_channel = kind_of(call.detail) in ("socket", "pipe", "", kind_of(file))
        if plain(call.name) in calls.WRITES | {"connect"} and is_channel and call.detail not in ("fd 1", "fd 2"):
            if kind_of(file) == "socket" and call.detail != file:
                continue
            firsts = _first_uses(index, wait.thread)
            return bool(file) and firsts.get((True, call.detail), call.start) <= firsts.get((False, file), wait.start)
        if plain(call.name) in calls.POLLS and call.end - call.start > (wait.end - wait.start) // 10:
            break
    return False


@kept_on_index(16)
def _first_uses(index: Index, thread: int) -> dict[tuple[bool, str], int]:
    """When a thread first wrote to each file (True), and first read from it."""
    threads = threads_of(index)
    spans = threads.after(threads.rows(thread).calls, int(threads.born[thread]), _FIRST_CALLS)
    _, firsts = np.unique(spans["detail"] << 32 | spans["name"], return_index=True)
    found: dict[tuple[bool, str], int] = {}
    for call in listed(index.events(spans["id"][np.sort(firsts)])):
        if plain(call.name) in calls.READS | calls.WRITES | {"connect"}:
            found.setdefault((plain(call.name) not in calls.READS, call.detail), call.start)
    return found
