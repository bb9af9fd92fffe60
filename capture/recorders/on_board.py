"""A recording on a board and its way home, over a connection that may drop at any moment."""

import os
import posixpath
import shlex
import time
from contextlib import suppress
from pathlib import Path

from ...core.errors import TraceError
from ..ssh import ConnectionLost
from .fetching import Progress, fetch_recording
from .machines import Board
from .plan import Plan
from .session import Outcome, Session
from .shell import SILENCE_S, Console, Shell

RETRY_DELAYS_S = (0, 1, 3)


def record_on(board: Board, plan: Plan, place: str, path: Path, console: Console, progress: Progress) -> Outcome:
    """The board's copy is removed only when ours is whole."""
    folder, outcome, lost = shlex.quote(posixpath.dirname(place)), Outcome(0, ""), False
    create = f"{'true >' if plan.suffix else 'mkdir '}{shlex.quote(place)}"
    board.run(f"mkdir -m 700 {folder} && {create}")
    kept = f"what was recorded is at {board.host}:{place}, which tracedive can open"
    try:
        shell = Shell(board, console, board.host)
        shell.guard(posixpath.dirname(place))
        outcome = Session(plan, shell, place).run()
    except ConnectionLost as error:
        console.notice(f"{error}; connecting again")
        lost = True
    except TraceError:
        with suppress(TraceError):
            board.run(f"rm -rf {folder}")
        raise
    except BaseException:
        console.notice(kept)
        raise
    try:
        for delay in (*RETRY_DELAYS_S, None):
            try:
                if lost:
                    board.open(prompt=os.isatty(0))
                    console.status("waiting for the recorder to stop")
                    patience = f"[ $((n += 1)) -lt {4 * SILENCE_S} ] || {{ echo it has not stopped >&2; exit 1; }}"
                    board.run(f"n=0; until [ -e {folder}/done ]; do {patience}; sleep 1; done")
                fetch_recording(board, place, path, progress)
                break
            except ConnectionLost:
                if delay is None:
                    raise
                lost = True
                time.sleep(delay)
    except TraceError as error:
        raise TraceError(f"{error}; the recorder stops by itself, and {kept}") from error
    except BaseException:
        console.notice(kept)
        raise
    with suppress(ConnectionLost):
        board.run(f"rm -rf {folder}")
    return outcome
