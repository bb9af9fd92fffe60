"""Making a recording and keeping it: its name, the trip to the board and back, and what the user is told."""

import itertools
import os
import posixpath
import secrets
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
from ..capture.recorders.recorder import Recorder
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


def print_commands(recorder: Recorder, output: str | None, remote_dir: str) -> None:
    host, path = recorder.job.host, _free_name(recorder, output)
    place = _remote_place(recorder, remote_dir) if host else str(path)
    Session(recorder, Shell(None, Terminal(host, dry=True), host), place).run()


def record(recorder: Recorder, output: str | None, remote_dir: str, sysroot: str | None) -> Path:
    """The path of a new recording that holds something."""
    host = recorder.job.host
    if sysroot is not None and not Path(sysroot).is_dir():
        raise TraceError(f"the sysroot {sysroot} is not a folder")
    with _reserved(recorder, output) as path, Terminal(host) as terminal:
        if not host:
            _report(recorder, Session(recorder, Shell(Here(), terminal, ""), str(path)).run(), path, terminal)
            return path
        with Board(host) as board:
            place = _remote_place(recorder, remote_dir)
            outcome = record_on(board, recorder, place, path, terminal, partial(terminal.show, "fetching"))
            _report(recorder, outcome, path, terminal)
            if recorder.has_addresses:
                try:
                    _fetch_symbols(board, path, not sysroot, terminal)
                except (TraceError, OSError) as error:
                    terminal.notice(f"some functions may have no names: {error}")
        return path


def _free_name(recorder: Recorder, output: str | None) -> Path:
    stem = f"{recorder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (f"{stem}{f'-{count}' if count > 1 else ''}{recorder.suffix}" for count in itertools.count(1))
    for name in names if output is None else [output]:
        path = Path(name).absolute()
        if not (taken := next(filter(os.path.lexists, (path, symbols_folder(path))), None)):
            return path
    raise TraceError(f"{taken} exists, and a recording never replaces anything; choose another name")


@contextmanager
def _reserved(recorder: Recorder, output: str | None) -> Iterator[Path]:
    """A new empty file or folder, which goes again if nothing is put into it."""
    path = _free_name(recorder, output)
    if recorder.suffix:
        with new_file(path, whole=False):
            pass
    else:
        path.mkdir(0o700)
    try:
        yield path
    except BaseException as error:
        may_be_written = not recorder.job.host and not isinstance(error, TraceError)
        with suppress(OSError):
            if _size(path) <= recorder.empty_bytes and not may_be_written:
                for each in (*sorted(path.rglob("*"), reverse=True), path):
                    each.rmdir() if each.is_dir() else each.unlink()
        raise


def _size(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def _report(recorder: Recorder, outcome: Outcome, path: Path, terminal: Terminal) -> None:
    advice = recorder.explain(outcome.messages)
    if (size := _size(path)) <= recorder.empty_bytes:
        raise TraceError(advice or f"{recorder.program} recorded nothing; {recorder.why_empty}")
    if advice and outcome.status:
        raise TraceError(f"{advice}; what was recorded is in {path}")
    if advice and recorder.hides_failure:
        terminal.notice(advice)
    elif outcome.status:
        terminal.notice(f"the command or its recorder ended with status {outcome.status}")
    terminal.notice(f"recorded {format_bytes(size)} in {path}")


def _remote_place(recorder: Recorder, remote_dir: str) -> str:
    return posixpath.join(remote_dir, f"tracedive-{secrets.token_hex(4)}", recorder.name + recorder.suffix)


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
