"""A chain in words."""

import re
from itertools import pairwise
from os.path import basename

from ...core.units import counted, format_duration
from ...index.reading.store import Index
from .chain import Doing, Hop
from .processes import command_line
from .stretch import ITSELF, NO_SPAN
from .system_calls import calls_of, kind_of
from .threads import event_of

CAUSE_LENGTH = 240
_SCRIPT = re.compile(r"[\w./+-]*\w\.(?:sh|py|rb|pl|m?js|lua|jar|tcl|php)")


def clipped(text: str, most: int) -> str:
    """A path or a qualified name keeps its end, and anything else its start."""
    if len(text) <= most:
        return text
    return "…" + text[1 - most :] if re.fullmatch(r"\S*(?:/|::)\S*", text) else text[: most - 1] + "…"


def bare(name: str) -> str:
    """A function without its parameters, or the file and line that some recorders add."""
    return re.sub(r" \([^()]*:\d+\)$|(?<=\w)\(.*\)(?: const)?$", "", name)


def _functions(hop: Hop, width: int) -> str:
    """As many as fit in twice the width."""
    names = [clipped(bare(name), width) for name in hop.functions[:4]]
    return max((" < ".join(names[:n]) for n in range(5)), key=lambda text: len(text) * (len(text) <= 2 * width))


def thread_name(index: Index, thread: int) -> str:
    """With what tells it from its like: an interpreter's script, or the process of a thread that has its own name."""
    info, words = index.catalog.threads[thread], command_line(index, thread)
    script = next((basename(word) for word in words[1:4] if _SCRIPT.fullmatch(word)), "")  # noqa: PTH119
    if not info.name:
        return info.label
    return f"{info.name} {script}" if script and script not in info.name and "-c" not in words else info.name


def doing(hop: Hop, width: int = 60) -> str:
    """What a hop's thread did, to follow its name. No name in it is longer than `width`."""
    part, stretch = hop.part, hop.stretch
    time, name = format_duration(part.extra), clipped(_part_name(hop), width)
    count = part.this.events - part.typical.events
    is_one = hop.wait and (hop.wait.end - hop.wait.start) >= part.extra * 0.8
    time = format_duration(min(hop.times[1] - hop.times[0], part.extra)) if is_one else time
    times = f" ({count:,} times)" if count > 1 and not is_one else ""
    file = f" {clipped(part.detail, width)}" if kind_of(part.detail) == "file" else ""
    within = f" in {clipped(bare(hop.within), width)}" if hop.within else ""
    ended = f", until {hop.link.how}" if hop.link and hop.link.thread is None else ""
    match hop.doing:
        case Doing.RUNNABLE:
            return f"waited {time} for a CPU"
        case Doing.SLEEPING:
            return f"slept {time}{f' in {name}' if name else ''}{times}{ended}{_retrying(hop, width)}"
        case Doing.CALLING:
            return f"spent {time} in {name}{file}{times}" if name else f"was blocked for {time}{times}{ended}"
        case Doing.WAITING:
            is_own = part.name == ITSELF or name == bare(hop.within)
            return f"waited {time}{f' in {name}{file}' if name and not is_own else ''}{times}{ended}"
        case Doing.OFF_CPU:
            where = f" in {name}" if name not in (bare(hop.within), NO_SPAN) else ""
            return f"was off the CPU{', or in the kernel,' * hop.is_by_samples} for {time}{where}"
        case Doing.UNRECORDED:
            return f"was idle for {time}" if hop.link else f"was in no recorded span for {time}"
    functions = _functions(hop, width * 2 // 3)
    if part.name != NO_SPAN:
        return f"was in {name}{within} for {time}" + (f", mostly {functions}" if functions else "")
    words = command_line(stretch.index, hop.thread)[1:]
    what = f" in {functions}" if functions else f" ({clipped(' '.join(words), width)})" if words else ""
    return f"was running for {time}{what}"


def cause_of(chain: list[Hop], extra_ns: int, has_typical: bool, most: int = CAUSE_LENGTH) -> str:
    """One sentence of at most so many characters, and advice if there is room for it."""
    for width, told in ((60, len(chain)), (36, len(chain)), (24, len(chain)), (30, 3), (20, 2)):
        if len(text := _sentence(chain, extra_ns, has_typical, width, told)) <= most:
            break
    advised = " ".join([text, *advice_on(chain)[:1]])
    return advised if len(advised) <= most else clipped(text, most)


def advice_on(chain: list[Hop]) -> list[str]:
    """What is inferred or unknown, and what to record to be sure."""
    links = [hop.link for hop in chain if hop.link and hop.link.advice]
    found = [f"Inferred from {link.how}; {link.advice} to be sure." for link in links]
    if not (last := chain[-1]).link:
        if last.doing is Doing.RUNNABLE:
            found.append("No one thread of the trace had the CPU meanwhile.")
        elif last.doing in (Doing.OFF_CPU, Doing.UNRECORDED):
            found.append("Record the scheduler to see why.")
        elif last.doing is Doing.WAITING:
            found.append("The trace does not show who ended the wait.")
    return list(dict.fromkeys(found))


def _sentence(chain: list[Hop], extra_ns: int, has_typical: bool, width: int, told: int) -> str:
    """The first hop and the last `told - 1` are told in full; those between are only named."""
    first, index = chain[0], chain[0].stretch.index
    if first.doing is Doing.RUNNING and first.part.name != NO_SPAN and (has_typical or first.stretch.id is not None):
        return _slower_part(first, extra_ns, has_typical, width)
    names = [clipped(name, width) for name in _names(index, chain)]
    text = f"{clipped(bare(first.within), width) if first.within and first.wait else names[0]} {doing(first, width)}"
    for place, (before, hop) in enumerate(pairwise(chain), 1):
        joint = "behind" if before.doing is Doing.RUNNABLE else "for"
        joint = "waiting for" if before.doing in (Doing.UNRECORDED, Doing.OFF_CPU) else joint
        joint = f", probably {joint}" if before.link and before.link.advice else "," * (" " in joint) + f" {joint}"
        if place < len(chain) - told + 1:
            text += f"{joint if place == 1 else ' →'} {names[place]}" if place < 8 else " →…" * (place == 8)
        else:
            within = f" in {clipped(bare(hop.within), width)}" if hop.within and hop.wait and width > 30 else ""
            lead = joint if place == 1 or told >= len(chain) or place > len(chain) - told + 1 else " →"
            text += f"{lead} {names[place]}{within}, which {doing(hop, width)}"
    if (more := first.also) and more.part.name != NO_SPAN:
        text += f". It also did more work, most in {_label(more, width)}{_counts(more)}"
        text += f" ({_functions(more, width // 2)})" if more.functions else ""
    return f"{text}."


def _slower_part(hop: Hop, extra_ns: int, has_typical: bool, width: int) -> str:
    share = (
        f"{format_duration(min(hop.part.extra, extra_ns))} of the {'extra ' * has_typical}{format_duration(extra_ns)}"
    )
    text = f"{_label(hop, width)}: {share}{_counts(hop) * has_typical}"
    if second := hop.second:
        name = "itself" if second.name == ITSELF else clipped(bare(second.name), width)
        text += f", and {name} {format_duration(second.extra)}"
    functions = _functions(hop, width)
    return f"{text}. Sampled in {functions}." if functions else f"{text}."


def _label(hop: Hop, width: int) -> str:
    name = clipped(_part_name(hop), width) + " itself" * (hop.part.name == ITSELF)
    return f"{name} in {clipped(bare(hop.within), width)}" if hop.within and hop.part.name != ITSELF else name


def _counts(hop: Hop) -> str:
    this, typical = hop.part.this.events, hop.part.typical.events
    return f", {counted(this, 'time')} where the median has {typical:,}" if this != typical else ""


def _part_name(hop: Hop) -> str:
    if hop.part.name == ITSELF and hop.stretch.id is not None:
        span = event_of(hop.stretch.index, hop.stretch.id)
        return f"{bare(span.name)} {span.detail if hop.doing is Doing.RUNNING else ''}".rstrip()
    return bare(hop.part.name)


def _names(index: Index, chain: list[Hop]) -> list[str]:
    threads = [index.catalog.threads[hop.thread] for hop in chain]
    names = [thread_name(index, hop.thread) for hop in chain]
    for place, thread in enumerate(threads):
        if place and thread.pid != threads[place - 1].pid and thread.process and thread.process not in names[place]:
            names[place] += f" ({thread.process})"
    return [
        f"{name} {thread.tid}" if names.count(name) > 1 else name for name, thread in zip(names, threads, strict=True)
    ]


def retried_call(hop: Hop) -> str:
    """The call that failed just before a sleep, with its file."""
    if not (hop.wait and hop.wait.call):
        return ""
    before = hop.stretch.threads.calls_before(hop.wait.thread, hop.wait.call.start, 3)
    failed = (
        call for call in calls_of(hop.stretch.index, before) if call.error and call.event.end >= hop.stretch.start
    )
    return next((f"{call.name} {call.file}".strip() for call in failed), "")


def _retrying(hop: Hop, width: int) -> str:
    name, _, file = retried_call(hop).partition(" ")
    return f", after {name} {clipped(file, width)} failed".replace("  ", " ") if name else ""
