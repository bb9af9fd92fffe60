"""From a thread that was held up to whoever was really working, hop by hop.

    panel      [get_values ......................]   waited in read for msgbroker,
    msgbroker    [read .......................]      which waited in read for sensord,
    sensord        [clock_nanosleep ........]        which slept.

Where a hop is a wait, the next hop is the same time on the thread that ended it.
"""

from dataclasses import replace

from ...index.reading.store import Index, kept_on_index
from ..profiles.profile import Profile
from .hops import Doing, Hop, hop_of
from .links.link import Link, Wait
from .processes import birth_of
from .stretch import Stretch

MAX_HOPS = 24


def follow(profile: Profile, this: Stretch, typical: Stretch | None = None) -> list[Hop]:
    return _follow(this.index, profile, this.sampled(), typical and typical.sampled())


@kept_on_index(32)
def _follow(_: Index, profile: Profile, this: Stretch, typical: Stretch | None) -> list[Hop]:
    chain = [hop_of(profile, this, typical)]
    while (hop := chain[-1]).wait and hop.link and (peer := behind(hop.stretch, hop.wait, hop.link)):
        if len(chain) == MAX_HOPS or any(peer.thread in this.threads.programs(seen.thread) for seen in chain):
            chain[-1] = replace(hop, link=None)
            break
        following = hop_of(profile, _whole_job(hop, peer), None, is_rival=hop.doing is Doing.RUNNABLE)
        if hop.link.advice and following.doing is Doing.UNRECORDED and not following.link:  # a guess that led nowhere
            chain[-1] = replace(hop, link=None)
            break
        chain.append(following)
    return chain


def _whole_job(hop: Hop, peer: Stretch) -> Stretch:
    """Many short waits for a process that lives mostly for this and works all along, as in a pipeline, are one."""
    if hop.doing is not Doing.WAITING or not hop.is_one_of_many:
        return peer
    born, died = peer.threads.life(peer.thread)
    start, end = max(born, hop.stretch.start), min(died, hop.stretch.end)
    if (end - start) * 2 < died - born or not birth_of(peer.index, peer.thread):
        return peer
    job = Stretch(peer.index, peer.thread, start, end)
    return job if job.busy_ns * 2 >= hop.part.extra else peer


def behind(stretch: Stretch, wait: Wait, link: Link) -> Stretch | None:
    """The time of a wait on the thread that ended it; or on that thread's parent, if it was started only late in it.

    None if little of that time is known. A thread that had the CPU is its own cause, however late it came.
    """
    if link.thread is None:
        return None
    start, end, thread = max(wait.start, stretch.start), min(link.time, stretch.end), link.thread
    least = max((min(wait.end, stretch.end) - start) // 4, 1)
    is_rival = wait.state is not None and wait.state.name == "runnable"
    least = 1 if wait.state and is_rival and wait.state.end == wait.end else least
    for _ in range(0 if is_rival else MAX_HOPS):
        born = stretch.threads.life(thread)[0]
        if born <= (start + end) // 2 or not (birth := birth_of(stretch.index, thread)):
            break
        thread, end = birth.parent, min(birth.fork.start, end)
    if stretch.threads.has_calls or len(stretch.rows.states):  # else a thread's first event need not be its start
        start = max(start, stretch.threads.life(thread)[0])
    return Stretch(stretch.index, thread, start, end) if end - start >= least and thread != stretch.thread else None
