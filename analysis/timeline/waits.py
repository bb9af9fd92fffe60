"""Which spans and samples are a thread waiting, and not working."""

import re

import numpy as np

from ...core.arrays import unique
from ...core.model import CALLS_NOTE, IDLE_CATEGORY, ON_CPU, Array, FrameKind, Kind
from ...index.reading.store import Events, Index, kept_on_index, lookup

BLOCKED_READ_NS = 1_000_000
"""A read or a lock that takes longer than this was waiting."""

_NEVER, _IF_LONG, _ALWAYS, _IDLE_LOOP = range(4)

# Patterns, with spaces between. Only a span's self time is waiting, so a loop that calls other work can be here.
_IDLE_LOOPS = (
    r"(?:default|intel|mwait|poll|psw|(?:arch_)?cpu|(?:cpu_)?do)_idle intel_idle_\w+ mwait_idle_with_hints"
    r" acpi_idle_do_entry acpi_processor_ffh_cstate_enter (?:acpi|(?:pv_)?native)_safe_halt cpuidle_enter_state"
)
_WAITS = {
    "Linux": r"p?poll p?select6? newselect epoll_p?wait2? (?:clock_)?nanosleep pause accept4? wait(?:3|4|id|pid)? vfork"
    r" futex futex_waitv? (?:rt_)?sig(?:suspend|timedwait) io_p?getevents flock msgrcv sem(?:timed)?op restart_syscall",
    "glibc and musl": r"u?sleep sigwait(?:info)? (?:do_)?futex_(?:abstimed_)?wait\w* lll_lock_wait\w*"
    r" pthread_(?:join|(?:timed|clock)join_(?:np|ex)|cond_(?:timed|clock)?wait|barrier_wait) sem_(?:timed|clock)?wait"
    r" timedwait(?:_cp)? new_sem_wait\w* cnd_(?:timed)?wait thrd_(?:join|sleep)",
    "C++": r"std::(?:__1::)?(?:condition_variable::wait|thread::join)",
    "macOS": r"mach_msg2?_trap psynch_cvwait semaphore_(?:timed)?wait_trap semwait_signal ulock_wait2? workq_kernreturn"
    r" kevent(?:64)?",
    "Windows": r"(?:Nt|Zw)(?:(?:User)?(?:Msg)?Wait(?:For|Message)\w*|DelayExecution|RemoveIoCompletion(?:Ex)?)",
    "GLib": r"g_poll g_usleep g_cond_wait(?:_until)? g_thread_join g_async_queue_(?:timeout_)?pop"
    r" g_main_context_(?:iterate|poll)(?:_unlocked)?",
    "Qt": r"qt_safe_poll QWaitCondition::wait QSemaphore::acquire QThread::(?:wait|[mu]?sleep)",
    "libuv": r"uv_(?:cond_(?:timed)?wait|sem_wait|barrier_wait|thread_join|sleep)",
    "Python": r"thread\.(?:lock|RLock)\.(?:acquire|__enter__) thread\._?ThreadHandle\.join queue\.SimpleQueue\.get"
    r" multiprocessing\.SemLock\.acquire time\.sleep select\.(?:e?poll\.poll|kqueue\.control|select)"
    r" (?:Condition\.wait|Thread\.(?:join|_wait_for_tstate_lock)|\w*Selector\.select|Popen\._try_wait)\s\(.*",
    "uftrace": r"linux:schedule(?:\s\(pre-empted\))?",
    "Chromium and V8": r"ScopedBlockingCallWithBaseSyncPrimitives (?:base::)?WaitableEvent::(?:Timed)?Wait(?:Many)?"
    r" (?:base::)?ConditionVariable::(?:Timed)?Wait LayerTreeHost::WaitForCommitCompletion"
    r" Job\.WaitForParticipationOpportunity v8\.parseOnBackgroundWaiting \(idle\)",
    "CUDA and ROCm": r"(?:cuda|hip)(?:Device|Stream|Event)Synchronize cu(?:Ctx|Stream|Event)Synchronize",
    "any program": r"[Ii]dle",
}
_WAITS_IF_LONG = (
    r"readv? recv(?:from|m?msg)? connect open(?:at2?)? io_uring_enter mq_(?:timed)?receive"
    r" (?:pthread|g|uv)_mutex_lock pthread_rwlock_(?:rd|wr)lock Q(?:Basic)?Mutex::lock(?:Internal)?"
)
_IDLE_WORDS = re.compile(
    r"(?:(?<![A-Za-z])(?i:a?wait|idle|sleep|poll|park|join)|Await|Wait|Idle|Sleep)(?:ing)?(?![a-z])"
)
_WAITING_CATEGORIES = ("Remote execution queuing time", "action resource lock")
"""Bazel's, whose names do not tell."""
_ON_DESCRIPTORS = ("read", "write", "openat", "open", "close", "ioctl", "recvmsg")
_FUTEXES = ("futex", "futex_time64")
_ON_NO_DESCRIPTOR = (*_FUTEXES, "brk", "mprotect", "munmap", "rt_sigprocmask", "nanosleep", "clock_nanosleep")


def _spellings(*lists: str) -> re.Pattern[str]:
    """With what recorders and compilers put around a name: `__GI___poll`, `sys_futex_time64`, `QThread::wait(int)`."""
    before = r"_*(?:GI_+|libc_|(?:x64_|arm64_)?sys_|syscall_entry_|posix\.)?"
    after = r"(?:_time32|_time64|64)?(?:@.*|\(.*|\.(?:constprop|isra|part)\..*)?"
    return re.compile(f"{before}(?:{'|'.join(' '.join(lists).split())}){after}")


_PATTERNS = {
    _IDLE_LOOP: _spellings(_IDLE_LOOPS),
    _ALWAYS: _spellings(*_WAITS.values()),
    _IF_LONG: _spellings(_WAITS_IF_LONG),
}


def is_wait(name: str) -> bool:
    """Whether a span or a sampled function of this name does nothing but wait."""
    return _how_it_waits(name) >= _ALWAYS


def sounds_idle(name: str) -> bool:
    """Whether a program's own name for a span, such as `wait_for_job`, suggests waiting. It proves nothing."""
    return bool(_IDLE_WORDS.search(name))


def are_waits(spans: Events) -> Array:
    waits = _how_names_wait(spans.index, spans["name"])
    found: Array = (waits >= _ALWAYS) | ((waits == _IF_LONG) & (spans["duration"] > BLOCKED_READ_NS))
    if categories := _waiting_categories(spans.index):
        found |= np.isin(spans["category"], categories)
    return found


def logs_every_call(index: Index) -> bool:
    """Whether strace seems to have run without `-e trace=`, which would hide waits between the calls that it kept.

    None of its classes has calls both with and without a descriptor; and threads of one process wait in `futex`.
    """
    if all(source.format != "strace" for source in index.header.sources):
        return CALLS_NOTE in index.header.notes
    has_threads = any(thread.pid not in (None, thread.tid) and thread.tid for thread in index.catalog.threads)
    return all(
        any(map(index.ids_of, calls)) for calls in (_ON_DESCRIPTORS, _FUTEXES if has_threads else _ON_NO_DESCRIPTOR)
    )


@kept_on_index(1)
def made_up_threads(index: Index) -> Array:
    """A mask of those that only tell the work of others again: clang has one for each `Total NAME`."""
    threads, rows = index.catalog.threads, index.rows
    found = np.zeros(len(threads), bool)
    owners = index.track_threads[rows.track]
    alone = np.flatnonzero((np.bincount(owners, rows.count)[owners] == 1) & (rows.kind == Kind.SPAN))
    names = index.strings(index.pages["name"][rows.pages[alone]].astype(np.int64))
    for thread, name in zip(owners[alone].tolist(), names, strict=True):
        found[thread] = name.startswith("Total ") and not threads[thread].name
    return found


def are_idle(samples: Events) -> Array:
    """By what the profiler says of each, or else by the name that the trace itself gives the innermost frame."""
    index, stacks, cpu = samples.index, samples.index.stacks[samples["key"]], samples["cpu"]
    frames = index.stack_frames[stacks["start"].astype(np.int64) + stacks["length"] - 1]
    waits = _how_names_wait(index, index.frames["name"][frames])
    # A thread that was sampled on a CPU was running, even in `poll`. A script's own `select` is no system call.
    by_name = (waits == _ALWAYS) & (cpu != ON_CPU) & (index.frames["kind"][frames] != FrameKind.JS)
    found: Array = by_name | (waits == _IDLE_LOOP) | (cpu == 0) | lookup(_idle_tracks(index), samples["track"])
    if categories := _idle_categories(index):
        found |= np.isin(samples["category"], categories)
    return found


@kept_on_index(1)
def _idle_tracks(index: Index) -> Array:
    found: Array = np.array([thread.is_idle for thread in index.catalog.threads], bool)[index.track_threads]
    return found


@kept_on_index(1)
def _idle_categories(index: Index) -> list[int]:
    return index.ids_of(IDLE_CATEGORY)


@kept_on_index(1)
def _waiting_categories(index: Index) -> list[int]:
    return [id for category in _WAITING_CATEGORIES for id in index.ids_of(category)]


def _how_it_waits(name: str) -> int:
    return next((how for how, pattern in _PATTERNS.items() if pattern.fullmatch(name)), _NEVER)


def _how_names_wait(index: Index, names: Array) -> Array:
    known = _known(index)
    if len(new := unique(names[known.take(names) == 0])):
        known[new] = [1 + _how_it_waits(text) for text in index.strings(new)]
    found: Array = known.take(names) - 1
    return found


@kept_on_index(1)
def _known(index: Index) -> Array:
    """For each string, 1 more than how it waits; 0 until it has been looked at."""
    return np.zeros(index.string_count, np.int8)
