"""Where a writer's packets were lost. Its thread's open spans stop there, as any later end may be another span's."""

import numpy as np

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
        clock, time = int(losses["clock"][row]), losses["ns"][[row]]
        if (on_trace := placed.convert(clock, time)) is not None and are_threads[row]:
            [thread] = known.threads.at(owner[[row]], on_trace).tolist()
            track = out.track(Track(thread, Role.THREAD, known.tracks.shapes[shape[row]].name))
            out.edges(on_trace, Edge.LOSS, track=track, locator=np.array([locator]))
        out.problem(LOST_PACKETS, known.stream.offset(locator), time_ns=None if on_trace is None else on_trace[0])
