"""Where a reader's tasks run."""

import os

import pytest

from tracedive.core.errors import TraceError
from tracedive.core.model import Thread
from tracedive.index.budget import Budget
from tracedive.index.building.interning import Tables
from tracedive.index.building.tasks import TaskRunner
from tracedive.parsers.source import Source

SIZE = 4 << 20


def runner_with(folder, threads):
    runner = TaskRunner(folder, Budget(jobs=2), SIZE, lambda _: None, Tables(folder))
    runner.out.threads([Thread(1, tid) for tid in range(threads)])
    return runner


@pytest.mark.parametrize(("threads", "forks"), [(10, True), (150_000, False)])
def test_workers_are_not_forked_from_a_process_full_of_threads(tmp_path, threads, forks):
    [pid] = runner_with(tmp_path, threads).map(lambda *_: os.getpid(), [None])
    assert (pid != os.getpid()) == forks


def test_a_file_that_shrinks_under_a_task_never_kills_the_coordinator(tmp_path):
    (path := tmp_path / "trace").write_bytes(bytes(SIZE))
    source = Source("trace", path, SIZE)

    def read(*_):
        with source.window(0, SIZE) as window:
            os.truncate(path, 0)
            return window[-1], source.read(0, 1)

    with pytest.raises(TraceError, match="became shorter"):
        runner_with(tmp_path, 150_000).map(read, [None])
