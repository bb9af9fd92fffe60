# ruff: noqa: F811
"""However a trace of any format arrives, it ends as the finished local file does."""

from contextlib import closing, suppress

from arrivals import piped
from board import board, sshd  # noqa: F401
from fixture_traces import READABLE, each, everything, plain_bytes, some_of_each_kind
from msgspec.structs import replace
from paths import TRACES

from tracedive.analysis import Trace, TraceError
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.building.growth import Growth
from tracedive.index.origin import find_origin
from tracedive.index.reading.store import Index
from tracedive.index.requests import Request


def opened(path):
    return Trace(build_index(Request(path), budget=Budget(1)))


def followed(path, folder, blocks):
    """The last snapshot, after one for which every file was cut anywhere."""
    folder.mkdir()
    whole = find_origin(str(path))
    piece_bytes = max(sum(file.size for file in whole.files) // 4, 200)
    budget = Budget(1, max(blocks, 8), piece_bytes, piece_bytes // 2)
    with closing(Growth(folder, None, budget, grows=True)) as growth:
        part = replace(whole, files=[replace(file, size=file.size * 61 // 100) for file in whole.files], partial=True)
        with suppress(TraceError):
            growth.snapshot(part, (), folder / "first", lambda _: None, live=True)
        growth.snapshot(replace(whole, partial=True), (), folder / "last", lambda _: None, live=True)
        return Trace(Index(folder / "last"))  # while the tables that it maps are there


SOME_FOR_EACH_READER = sorted({*some_of_each_kind(READABLE, 7), TRACES / "samples/script-modules-with-spaces.txt"})


@each(SOME_FOR_EACH_READER)
def test_piped_followed_and_remote_end_like_the_local_file(path, board, tmp_path):
    whole = everything(opened(str(path)))
    assert everything(opened(f"board:{path}")) == whole
    if path.is_file():
        if not path.suffix[1:].isdigit():  # the name of one log of `strace -ff` gives its thread
            with piped(path.read_bytes()) as pipe:
                assert everything(opened(pipe)) == whole
        (tmp_path / path.name).write_bytes(plain_bytes(path))
        path = tmp_path / path.name
    assert everything(followed(path, tmp_path / "snapshots", len(whole["events"]) // 3)) == whole
