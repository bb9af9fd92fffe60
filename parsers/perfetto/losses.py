"""Where a writer's packets were lost. Its thread's open spans stop there, as any later end may be another span's."""

from ...core.model import Edge, Role, Track
from .placing import Placed
from .sequences import LOST_PACKETS


def emit_losses(placed: Placed) -> None:
    if not (losses := placed.chunk.get("losses")):
        return
    known, out = placed.known, placed.out
    shape, owner, _ = placed.look_up(losses["track"])
    are_threads = known.tracks.column("role", shape) == Role.THREAD
    for row, locator in enumerate(losses["locator"].tolist()):
        time, tid = placed.convert(int(losses["clock"][row]), losses["ns"][[row]]), None
        if time is not None and are_threads[row]:
            tid = known.threads.keys[thread := int(owner[row])].tid
            if not known.threads.kernel:  # else atrace's markers may be on that track too, and they are whole
                track = out.track(Track(thread, Role.THREAD, known.tracks.shapes[shape[row]].name))
                out.edges(time, Edge.LOSS, track=track, locator=locator)
        out.problem(LOST_PACKETS, known.stream.offset(locator), 1, None if time is None else time[0], tid)
