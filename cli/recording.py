"""Making a recording and keeping it: its name, the trip to the board and back, and what the user is told."""

import itertools
import os
import posixpath
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ..analysis.symbols.beside import KALLSYMS, symbols_folder
from ..analysis.symbols.needs import Needs
from ..capture.recorders.fetching import fetch_files, fetch_kallsyms
from ..capture.recorders.machines import Board, Here
from ..capture.recorders.on_board import record_on
from ..capture.recorders.plan import Plan
from ..capture.recorders.recorder import NotBegun
from ..capture.recorders.session import Outcome, Session
from ..capture.recorders.shell import Shell
from ..core.errors import TraceError
from ..core.new_files import new_file
from ..core.text import printable
from ..core.units import format_bytes
from ..index.requests import Request
from .opening import notice, open_request
from .progress import ProgressBar


class Terminal(ProgressBar):
    """Commands, notices and the program's own output, above a status line."""

    def __init__(self, host: str, dry: bool = False) -> None:
        super().__init__()
        self._prompt, self._dry, self._mid_line = f"{host}$ ", dry, False

    def command(self, text: str) -> None:
        self.clear()
        print(printable(text if self._dry else self._prompt + text), file=sys.stdout if self._dry else sys.stderr)

    def notice(self, text: str) -> None:
        self.clear()
        notice(text)

    def status(self, text: str) -> None:
        if not self._mid_line:
            self._draw(text)

    def relay(self, descriptor: int, data: bytes) -> None:
        self.clear()
        stream = sys.stdout if descriptor == 1 else sys.stderr
        stream.flush()
        stream.buffer.write(data)
        stream.buffer.flush()
        self._mid_line = not data.endswith(b"\n")


def print_commands(plan: Plan, output: str | None, remote_dir: str) -> None:
    host, path = plan.job.host, _free_name(plan, output)
    place = _remote_place(plan, remote_dir) if host else str(path)
    Session(plan, Shell(None, Terminal(host, dry=True), host), place).run()


def record(plan: Plan, output: str | None, remote_dir: str, sysroot: str | None) -> Path:
    """The path of a new recording that holds something."""
    host = plan.job.host
    if sysroot is not None and not Path(sysroot).is_dir():
        raise TraceError(f"the sysroot {sysroot} is not a folder")
    with _reserved(plan, output) as path, Terminal(host) as terminal:
        if not host:
            _report(plan, Session(plan, Shell(Here(), terminal, ""), str(path)).run(), path, terminal)
            return path
        with Board(host) as board:
            place = _remote_place(plan, remote_dir)
            outcome = record_on(board, plan, place, path, terminal, partial(terminal.show, "fetching"))
            _report(plan, outcome, path, terminal)
            for recorder, part in plan.outputs(str(path)).items():
                try:
                    if recorder.has_addresses and Path(part).exists():
                        _fetch_symbols(board, Path(part), not sysroot, terminal)
                except (TraceError, OSError) as error:
                    terminal.notice(f"some functions may have no names: {error}")
        return path


def _free_name(plan: Plan, output: str | None) -> Path:
    stem = f"{plan.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (f"{stem}{f'-{count}' if count > 1 else ''}{plan.suffix}" for count in itertools.count(1))
    for name in names if output is None else [output]:
        path = Path(name).absolute()
        if not (taken := next(filter(os.path.lexists, (path, symbols_folder(path))), None)):
            return path
    raise TraceError(f"{taken} exists, and a recording never replaces anything; choose another name")


@contextmanager
def _reserved(plan: Plan, output: str | None) -> Iterator[Path]:
    """A new empty file or folder, which goes again if nothing is put into it."""
    path = _free_name(plan, output)
    if plan.suffix:
        with new_file(path, whole=False):
            pass
    else:
        path.mkdir(0o700)
    try:
        yield path
    except BaseException as error:
        may_be_written = not plan.job.host and not isinstance(error, TraceError)
        with suppress(OSError):
            if isinstance(error, NotBegun):
                for part in plan.outputs(str(path)).values():
                    _remove(Path(part))
            if not _size(path) and not may_be_written:
                _remove(path)
        raise


def _size(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _report(plan: Plan, outcome: Outcome, path: Path, terminal: Terminal) -> None:
    """Recordings that hold nothing are removed. While another holds something, that is no failure."""
    empty, failures, hidden = [], [], []
    for recorder, part in plan.outputs(str(path)).items():
        advice = recorder.explain(outcome.messages)
        if _size(Path(part)) <= recorder.empty_bytes:
            empty.append(advice or f"{recorder.program} recorded nothing; {recorder.why_empty}")
            _remove(Path(part))
        elif advice and outcome.status:
            failures.append(advice)
        elif advice and recorder.hides_failure:
            hidden.append(advice)
    if not (size := _size(path)):
        raise TraceError("; ".join(empty))
    for text in (*empty, *hidden):
        terminal.notice(text)
    if failures or len(empty) == len(plan.recorders):
        raise TraceError(f"{'; '.join(failures) or 'no recorder recorded anything'}; what was recorded is in {path}")
    if outcome.status and not hidden:
        terminal.notice(f"the command or its recorder ended with status {outcome.status}")
    terminal.notice(f"recorded {format_bytes(size)} in {path}")


def _remote_place(plan: Plan, remote_dir: str) -> str:
    return posixpath.join(remote_dir, f"tracedive-{secrets.token_hex(4)}", plan.name + plan.suffix)


def _fetch_symbols(board: Board, path: Path, with_programs: bool, terminal: Terminal) -> None:
    needs, progress = Needs(open_request(Request(str(path)), quiet=True)), partial(terminal.show, "symbols")
    (folder := symbols_folder(path)).mkdir(0o700)
    fetch_files(board, needs.jit_maps, folder, progress)
    for _ in ("programs", "their debug files") if with_programs else ():
        fetch_files(board, needs.missing(folder), folder, progress)
    if needs.kernel and not fetch_kallsyms(board, KALLSYMS, folder):
        terminal.notice(f"{board.host} hides the kernel's addresses from this user: record as root to name them")
    if any(folder.iterdir()):
        terminal.notice(f"kept {format_bytes(_size(folder))} of the board's symbols in {folder}")
    else:
        folder.rmdir()
