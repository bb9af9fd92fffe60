"""Which spans and samples are a thread waiting, and not working. Only their names can tell."""

import re

import numpy as np

from ...core.arrays import unique
from ...core.model import Array
from ...index.reading.store import Events, Index, kept_on_index

BLOCKED_READ_NS = 1_000_000
"""A read that takes longer than this was waiting for its data."""

_NEVER, _IF_LONG, _ALWAYS = 0, 1, 2
_CALLS = (
    r"futex\w*|p?poll(?:_time64)?|p?select6?|_newselect|epoll_p?wait2?|(?:clock_)?nanosleep\w*|u?sleep|pause|accept4?"
    r"|wait(?:4|id|pid)?|vfork|(?:rt_)?sig(?:suspend|timedwait|wait)\w*|io_p?getevents|flock|msgrcv|sem(?:timed)?op"
    r"|restart_syscall|pthread_(?:join|cond_\w*wait|barrier_wait|clockjoin_ex)|sem_\w*wait|g_poll|g_cond_wait\w*"
    r"|g_main_context_(?:iterate|poll)|linux:schedule.*|default_idle|(?:intel|cpu|do)_idle|(?:pv_)?native_safe_halt"
    r"|mach_msg_trap|psynch_cvwait|kevent|(?:Nt|Zw)\w*Wait\w*"
    r"|\(idle\)|[Ii]dle|thread\.R?[lL]ock\.acquire|time\.sleep|select\.(?:e?poll\.poll|select)|queue\.SimpleQueue\.get"
    r"|cuda(?:Device|Stream|Event)Synchronize|ScopedBlockingCallWithBaseSyncPrimitives|WaitableEvent::\w*Wait\w*"
)
_PREFIX = r"(?:_*(?:GI_+|libc_|(?:x64_|arm64_)?sys_|syscall_entry_)?)"
_WAIT = re.compile(rf"{_PREFIX}(?:{_CALLS})(?:@.*)?")
_READ = re.compile(rf"{_PREFIX}(?:readv?|recv(?:from|m?msg)?|connect|io_uring_enter)")


def is_wait(name: str) -> bool:
    """Whether a span or a sampled function of this name does nothing but wait."""
    return bool(_WAIT.fullmatch(name))


def are_waits(spans: Events) -> Array:
    waits = _how_names_wait(spans.index, spans["name"])
    found: Array = (waits == _ALWAYS) | ((waits == _IF_LONG) & (spans["duration"] > BLOCKED_READ_NS))
    return found


def are_idle(samples: Events) -> Array:
    """By the name that the trace itself gives the innermost frame."""
    index, stacks = samples.index, samples.index.stacks[samples["key"]]
    frames = index.stack_frames[stacks["start"].astype(np.int64) + stacks["length"] - 1]
    found: Array = _how_names_wait(index, index.frames["name"][frames]) == _ALWAYS
    return found


def _how_names_wait(index: Index, names: Array) -> Array:
    known = _known(index)
    if len(new := unique(names[known.take(names) == 0])):
        texts = index.strings(new)
        known[new] = [
            1 + (_ALWAYS if is_wait(text) else _IF_LONG if _READ.fullmatch(text) else _NEVER) for text in texts
        ]
    found: Array = known.take(names) - 1
    return found


@kept_on_index(1)
def _known(index: Index) -> Array:
    """For each string, 1 more than how it waits; 0 until it has been looked at."""
    return np.zeros(index.string_count, np.int8)
