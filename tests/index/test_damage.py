"""Whatever happens to the index or the trace, the next run gives the right answer."""

import gzip
import json
import os
import signal
import stat
import subprocess
import sys

import pytest

from tracedive.analysis import TraceError, open_trace

COUNT = 150_000


def write(path, count=COUNT, name="step"):
    path.write_text(
        "[" + "".join(f'{{"ph":"X","name":"{name}","ts":{2 * n},"dur":1,"args":{{"n":{n}}}}},\n' for n in range(count))
    )
    return path


def counts(path):
    with open_trace(path) as trace:
        return [(row["name"], row["count"], row["total_ns"]) for row in trace.stats(where="dur>0")]


@pytest.mark.parametrize("damage", ["truncate", "empty", "flip", "version", "delete"])
def test_a_damaged_index_is_rebuilt(tmp_path, damage):
    path = write(tmp_path / "trace.json", 1000)
    index = open_trace(path).index.path
    data = bytearray(index.read_bytes())
    if damage == "delete":
        index.unlink()
    else:
        data[{"flip": 100, "version": -16}.get(damage, 0)] ^= 0xFF
        index.write_bytes(data[: {"truncate": len(data) // 2, "empty": 0}.get(damage)])
    assert counts(path) == [("step", 1000, 10**6)]
    assert [event.start_ns for event in open_trace(path).events(args=False)] == list(range(0, 2 * 10**6, 2000))


def test_a_changed_trace_is_indexed_again_even_at_the_same_size_and_time(tmp_path, cli):
    path = write(tmp_path / "trace.json", 1000)
    assert counts(path)[0][0] == "step"
    before = path.stat()
    os.utime(write(path, 1000, "jump"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(path)[0][0] == "jump"
    assert len(json.loads(cli("cache", "--json").stdout)) == 1


@pytest.mark.parametrize("change", ["shrink", "rewrite", "replace with a longer one", "delete"])
def test_a_trace_that_changes_while_open_gives_no_wrong_args(tmp_path, change):
    path = write(tmp_path / "trace.json", 1000)
    trace = open_trace(path)
    if change == "delete":
        path.unlink()
    else:
        write(path, {"shrink": 10, "rewrite": 1000}.get(change, 2000), "jump")
    assert trace.stats()[0]["count"] == 1000
    with pytest.raises(TraceError):
        list(trace.events())


KILLED_AT_A_STAGE = """
import os, signal, sys
from tracedive.index import cache
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.requests import Request

def reach(stage):
    if stage == sys.argv[2]:
        os.killpg(os.getpid(), signal.SIGKILL)

cache.publish = lambda *_: reach("publishing")
build_index(Request(sys.argv[1]), lambda progress: reach(progress.stage), budget=Budget(2, block_rows=20_000))
"""


@pytest.mark.parametrize("stage", ["reading", "indexing", "publishing"])
def test_killed_at_each_stage(tmp_path, stage):
    path = write(tmp_path / "trace.json")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STAGE, path, stage], start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    assert len(list((tmp_path / "cache").glob("building-*"))) == 1
    assert counts(path) == [("step", COUNT, COUNT * 1000)]
    write(tmp_path / "other.json", 1)
    open_trace(tmp_path / "other.json")
    assert list((tmp_path / "cache").glob("building-*")) == []


def test_two_instances_on_one_trace(program, tmp_path):
    path = write(tmp_path / "trace.json")
    processes = [subprocess.Popen([program, "stats", path, "--json"], stdout=subprocess.PIPE) for _ in range(2)]
    assert [json.loads(process.communicate()[0])[0]["count"] for process in processes] == [COUNT, COUNT]


def test_the_cache_is_private_and_clearing_it_spares_other_files(tmp_path, cli):
    open_trace(write(tmp_path / "trace.json", 10))
    cache = tmp_path / "cache"
    assert [stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (cache, *cache.glob("*-*"))] == [0, 0]
    (cache / "my-notes").mkdir()
    assert cli("cache", "clear").stdout.startswith("removed 1 index")
    assert [path.name for path in cache.iterdir()] == ["my-notes"]


def test_an_open_index_outlives_a_newer_one(program, tmp_path):
    path = tmp_path / "trace.json.gz"
    path.write_bytes(gzip.compress(write(tmp_path / "plain", 10).read_bytes()))
    trace = open_trace(path)
    path.write_bytes(gzip.compress(write(tmp_path / "plain", 20).read_bytes()))
    subprocess.run([program, "index", path], check=True, stdout=subprocess.DEVNULL)
    assert [event.args["n"] for event in trace.events()] == list(range(10))


def test_a_signal_that_comes_inside_a_finaliser_still_stops_the_program():
    script = """
import signal, sys
from tracedive.core.stopping import insist_on_stopping
insist_on_stopping()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
class Closing:
    def __del__(self): signal.raise_signal(signal.SIGTERM)
Closing()
signal.pause()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 7
