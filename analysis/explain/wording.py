"""A chain in words."""

import re
from collections.abc import Iterator

from ...core.text import elide
from ...core.units import counted, format_duration
from ...index.reading.store import Index
from ..surroundings import surroundings
from ..timeline.waits import is_wait
from .hops import Doing, Hop
from .links.scheduler import rivals_of
from .parts import compared
from .processes import command_line
from .setting import crew_of, forerunner_of, job_of
from .stretch import ITSELF, NO_SPAN, Stretch
from .system_calls import READS, WRITES, Call, call_of, calls_of, kind_of
from .threads import event_of, lacks_durations

CAUSE_LENGTH = 240
_NAMED_HOPS, _NAMED_RIVALS = 8, 4
_MUCH_IN_CALLS = 0.2
_JOINTS = {Doing.RUNNABLE: " behind", Doing.UNRECORDED: ", waiting for", Doing.OFF_CPU: ", waiting for"}
_PATH = re.compile(r"\S*(?:/|::)\S*")
_SCRIPT = re.compile(r"[\w./+-]*\w\.(?:sh|py|rb|pl|m?js|lua|jar|tcl|php)")


def clipped(text: str, most: int) -> str:
    """A path or a qualified name keeps its end, and anything else its start."""
    return elide(text, most, most - 1 if _PATH.fullmatch(text) else 0)


def bare(name: str) -> str:
    """A function without its parameters, or the file and line that some recorders add."""
    return re.sub(r" \([^()]*:\d+\)$|(?<=\w)\(.*\)(?: const)?$", "", name)


def _functions(hop: Hop, width: int) -> str:
    """As many as fit in twice the width."""
    names = [clipped(bare(name), width) for name in hop.functions[:4]]
    return max((" < ".join(names[:n]) for n in range(5)), key=lambda text: len(text) * (len(text) <= 2 * width))


def script_of(index: Index, thread: int) -> str:
    if (life := surroundings(index).lives.get(thread)) and life.script:
        return life.script
    words = command_line(index, thread)
    return next((word.rpartition("/")[2] for word in words[1:4] if _SCRIPT.fullmatch(word) and "-c" not in words), "")


def thread_name(index: Index, thread: int) -> str:
    """An interpreter's has its script's too."""
    info, script = index.catalog.threads[thread], script_of(index, thread)
    if not info.name:
        return info.label
    return f"{info.name} {script}" if script and script not in info.name else info.name


def doing(hop: Hop, width: int = 60) -> str:
    """What a hop's thread did, to follow its name. No name in it is longer than `width`."""
    part, name = hop.part, clipped(_part_name(hop), width)
    is_one = hop.wait is not None and hop.wait.end - hop.wait.start >= part.extra * 0.8
    if hop.doing is Doing.RUNNABLE and hop.times[1] - hop.times[0] > part.this.amount:
        is_one = False  # many short waits, whose `wait` is the whole stretch
    time = format_duration(hop.times[1] - hop.times[0] if is_one and hop.doing is not Doing.OFF_CPU else part.extra)
    if hop.doing is Doing.RUNNING:
        return _running(hop, name, time, width)
    if hop.doing is Doing.RUNNABLE:
        return f"waited {time} for a CPU"
    if hop.doing is Doing.UNRECORDED:
        return f"was idle for {time}" if hop.link else f"was in no recorded span for {time}"
    where = "" if name in ("", NO_SPAN, bare(hop.within)) else f" in {name}"
    if hop.doing is Doing.OFF_CPU:
        return f"was off the CPU{', or in the kernel,' * hop.is_by_samples} for {time}{where}"
    verb = {Doing.SLEEPING: "slept", Doing.WAITING: "waited"}.get(hop.doing, "spent" if where else "was blocked for")
    text = f"{verb} {time}{where}"
    if kind_of(part.detail) == "file":
        text += f" {clipped(part.detail, width)}"
    elif part.name == "connect" and hop.wait and hop.wait.call:
        text += f" {clipped(call_of(hop.stretch.index, hop.wait.call).address, width)}".rstrip()
    if (count := part.this.events - part.typical.events) > 1 and not is_one:
        about = f"about {round(count, 2 - len(str(count))):,}"
        text += f" ({about if part.this.is_estimated else f'{count:,}'} times)"
    if hop.link and hop.link.thread is None:
        text += f", until {hop.link.how}"
    if hop.doing is Doing.SLEEPING and (failed := retried_call(hop)):
        text += f", after {' '.join(filter(None, [failed.name, clipped(failed.file, width)]))} failed"
    if second := hop.second:
        file = (
            clipped(second.detail, width) if kind_of(second.detail) == "file" and second.detail != part.detail else ""
        )
        text += f", and {format_duration(second.extra)} in {clipped(second.name, width)} {file}".rstrip()
    return text


def _running(hop: Hop, name: str, time: str, width: int) -> str:
    """By its spans, or else its samples, or else its command line."""
    functions = _functions(hop, width * 2 // 3)
    if name != NO_SPAN:
        return f"was in {_label(hop, width)} for {time}" + (f", mostly {functions}" if functions else "")
    if functions:
        return f"was running for {time} in {functions}"
    call = hop.stretch.slowest_call() if lacks_durations(hop.stretch.index) else None
    if call and kind_of(call.detail) == "file" and (call.name in READS | WRITES or call.name.endswith("sync")):
        return f"was busy for {time}, mostly in or after {call.name} {clipped(call.detail, width)}"
    words, script = command_line(hop.stretch.index, hop.thread)[1:], script_of(hop.stretch.index, hop.thread)
    words = [] if words == [script] else words  # its name has that
    verb = "running" if len(hop.stretch.rows.states) else "busy"  # between calls, it may have waited for a CPU
    text = f"was {verb} for {time}" + (f" ({clipped(' '.join(words), width)})" if words else "")
    return text + (f", with {calls}" if (calls := _calls_on_files(hop, width)) else "")


def _calls_on_files(hop: Hop, width: int) -> str:
    """The longest kind, where they add up and one file has many. A recorder's overhead between them looks like work."""
    parts = [part for part in compared("calls", hop.stretch, None) if kind_of(part.detail) == "file"]
    in_calls = sum(part.extra for part in parts)
    if not parts or in_calls < hop.stretch.duration * _MUCH_IN_CALLS:
        return ""
    if sum(part.extra for part in parts if part.detail == parts[0].detail) * 3 < in_calls:
        return ""
    return f"{format_duration(parts[0].extra)} in {parts[0].name} {clipped(parts[0].detail, width)}"


def cause_of(chain: list[Hop], extra_ns: int, has_typical: bool, most: int = CAUSE_LENGTH) -> str:
    """In at most so many characters, with advice and its setting if there is room for them."""
    first = chain[0]
    is_by_part = first.doing is Doing.RUNNING and first.part.name != NO_SPAN
    for width, is_terse in ((60, False), (36, False), (48, True), (32, True), (20, True)):
        if is_by_part and (has_typical or first.stretch.id is not None):
            text = _slower_part(first, extra_ns, has_typical, width)
        else:
            text = _sentence(chain, width, is_terse)
        if len(text) <= most:
            break
    for sentence in [*advice_on(chain)[:1], *(_setting(first) if is_by_part else ())]:
        text += f" {sentence}" * (len(text) + len(sentence) < most)
    return clipped(text, most)


def _setting(hop: Hop) -> Iterator[str]:
    if hop.stretch.id is None or hop.stretch.is_async:
        return
    if hop.part.name == ITSELF and (crew := crew_of(hop.stretch)):
        count, span = crew
        longest = f"{clipped(bare(span.name), 70)} ({format_duration(span.end - span.start)})"
        yield f"{count:,} threads worked only during it, longest in {longest}."
    elif (other := forerunner_of(hop)) and (task := _task_of(other)):
        who = clipped(thread_name(other.index, other.thread), 30)
        yield f"It may have waited for {who}, which finished {task} just before."
    if job := job_of(hop.stretch):
        yield f"It is part of {clipped(bare(job.name), 70)}."


def _task_of(stretch: Stretch) -> str:
    """The two innermost of the program's own spans that hold most of it."""
    holders = [part for part in compared("totals", stretch, None) if part.extra * 2 >= stretch.duration]
    names = [bare(part.name) for part in sorted(holders, key=lambda part: -int(part.detail)) if not is_wait(part.name)]
    return " in ".join(clipped(name, 36) for name in names[:2])


def _sharers(hop: Hop) -> str:
    """Where no one name had the CPU for half of a wait."""
    index, rivals = hop.stretch.index, rivals_of(hop.stretch)
    rivals = [each for each in rivals if not index.catalog.threads[each.thread].is_idle][:_NAMED_RIVALS]
    rivals = [each for each in rivals if each.share * 2 >= rivals[0].share]
    if sum(each.share for each in rivals) < 0.5:
        return "No one thread of the trace had the CPU meanwhile."
    shares = (f"{clipped(thread_name(index, each.thread), 24)} {each.share:.0%}" for each in rivals)
    return f"Several had it: {', '.join(shares)}."


def advice_on(chain: list[Hop]) -> list[str]:
    """What is inferred or unknown, and what to record to be sure."""
    links = [hop.link for hop in chain if hop.link and hop.link.advice]
    found = [f"Inferred from {link.how}; {link.advice} to be sure." for link in links]
    if not (last := chain[-1]).link:
        if last.doing is Doing.RUNNABLE:
            found.append(_sharers(last))
        elif last.doing in (Doing.OFF_CPU, Doing.UNRECORDED):
            found.append("Record the scheduler to see why.")
        elif last.doing is Doing.WAITING:
            found.append("The trace does not show who ended the wait.")
    return list(dict.fromkeys(found))


def _sentence(chain: list[Hop], width: int, is_terse: bool) -> str:
    """If terse, the hops between the first and the last are only named."""
    first, names = chain[0], [clipped(name, width) for name in _names(chain)]
    text = f"{clipped(bare(first.within), width) if first.within and first.wait else names[0]} {doing(first, width)}"
    if is_terse and len(chain) > 2:
        shown = names[1:] if len(chain) <= _NAMED_HOPS else [*names[1:3], f"({len(chain) - 5} more)", *names[-2:]]
        text += f"{_joint(chain[:-1])} {' → '.join(shown)}, which {doing(chain[-1], width)}"
    else:
        for before, hop, name in zip(chain, chain[1:], names[1:], strict=False):
            within = f" in {clipped(bare(hop.within), width)}" if hop.within and hop.wait else ""
            text += f"{_joint([before])} {name}{within}, which {doing(hop, width)}"
    if (more := first.also) and more.part.name != NO_SPAN:
        text += f". It also did more work, most in {_label(more, width)}{_counts(more)}"
        text += f" ({_functions(more, width // 2)})" if more.functions else ""
    return f"{text}."


def _joint(waiters: list[Hop]) -> str:
    """The words between what the first of some hops did, and who they lead to."""
    word = _JOINTS.get(waiters[0].doing, ", longest for" if waiters[0].is_one_of_many else " for")
    is_inferred = any(hop.link and hop.link.advice for hop in waiters)
    return f", probably{word.lstrip(',')}" if is_inferred else word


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


def _names(chain: list[Hop]) -> list[str]:
    """With its process where the chain enters another, and its tid where two have one name."""
    index = chain[0].stretch.index
    threads = [index.catalog.threads[hop.thread] for hop in chain]
    names = [thread_name(index, hop.thread) for hop in chain]
    for place, thread in enumerate(threads):
        if place and thread.pid != threads[place - 1].pid and thread.process and thread.process not in names[place]:
            names[place] += f" ({thread.process})"
    return [
        f"{name} {thread.tid}" if names.count(name) > 1 else name for name, thread in zip(names, threads, strict=True)
    ]


def retried_call(hop: Hop) -> Call | None:
    """The call that failed just before a sleep."""
    if not (hop.wait and hop.wait.call):
        return None
    before = calls_of(hop.stretch.index, hop.stretch.threads.calls_before(hop.wait.thread, hop.wait.call.start, 3))
    since = hop.wait.start - (hop.wait.end - hop.wait.start) // 4
    return next((call for call in before if call.has_failed and call.event.end >= since), None)
