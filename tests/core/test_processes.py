import os
import signal

import pytest

from tracedive.core.errors import TraceError
from tracedive.core.processes import Spawned
from tracedive.core.workers import Shared, run_tasks, served


class Counter(Shared):
    total = 0

    @served
    def add(self, amount):
        self.total += amount
        return os.getpid()


def test_a_served_method_runs_where_its_object_was_made_from_any_depth():
    outer = Counter()

    def task(number, _link):
        inner = Counter()
        pids = dict(run_tasks(lambda each, _: (outer.add(10 * number + each), inner.add(1)), 3, 2))
        return set(pids.values()) == {(os.getppid(), os.getpid())}, inner.total

    assert dict(run_tasks(task, 2, 2)) == {0: (True, 3), 1: (True, 3)}
    assert outer.total == (0 + 1 + 2) + (10 + 11 + 12)


def test_a_killed_worker_is_an_error():
    with pytest.raises(TraceError, match="killed"):
        list(run_tasks(lambda *_: os.kill(os.getpid(), signal.SIGKILL), 2, 2))


def test_a_busy_spawned_process_outlasts_messages_and_unwinds_when_its_channel_closes(tmp_path, monkeypatch):
    (tmp_path / "spinner.py").write_text(
        """
def serve(channel):
    path = channel.ask(channel.receive() + 1)
    try:
        channel.send("spinning")
        while True:
            pass
    finally:
        path.touch()
"""
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    spawned = Spawned("spinner")
    assert spawned.ask(1) == 2
    assert spawned.ask(tmp_path / "unwound") == "spinning"
    spawned.stop(60)
    spawned.close()
    assert (spawned.process.returncode, (tmp_path / "unwound").exists()) == (0, True)
