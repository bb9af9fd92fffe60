"""Traces with random layouts give back what was written into them."""

import shutil
import subprocess
from random import Random

import pytest
from ctf_writer import write_random_trace
from paths import TRACES

from tracedive.analysis import TraceError

RECORDED = TRACES / "ctf"


def events_of(trace):
    return [(event.name, event.start_ns, event.tid, event.detail, event.args) for event in trace.events()]


@pytest.mark.parametrize("seed", range(24))
def test_any_layout_gives_its_events_whole_or_cut_short(load, tmp_path, seed):
    random, folder = Random(seed), tmp_path / "trace"
    written = write_random_trace(folder, random, version=1 + seed % 2)
    trace = load(folder, chunk_bytes=random.choice((3, 40, 1 << 18)), piece_bytes=random.choice((200, 1 << 20)))
    assert events_of(trace) == [event[:5] for event in written]
    assert trace.info()["problems"] == []

    size = random.randrange(20, written[-1].end)
    (folder / "stream").write_bytes((folder / "stream").read_bytes()[:size])
    assert events_of(load(folder)) == [event[:5] for event in written if event.end <= size]


@pytest.mark.skipif(not shutil.which("babeltrace2"), reason="needs babeltrace2")
@pytest.mark.parametrize("seed", [0, 10, 12, 14])  # Babeltrace 2.0 fails an assertion on many other layouts
def test_babeltrace_agrees_with_the_writer(tmp_path, seed):
    written = write_random_trace(tmp_path / "trace", Random(seed), version=1)
    command = ["babeltrace2", "--no-delta", "--clock-seconds", tmp_path / "trace"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert [line.split()[1] for line in lines] == [f"{event.name}:" for event in written]
    assert all(f"tid = {event.tid} }}" in line for event, line in zip(written, lines, strict=True))


@pytest.mark.parametrize("name", ["big-endian-aligned", "ctf2-aliases", "ctf2-field-classes", "zephyr-threads", 1, 2])
def test_flipped_bytes_give_a_trace_or_one_clear_line(load, tmp_path, name):
    random, folder = Random(name), tmp_path / "trace"
    write_random_trace(folder, random, name) if isinstance(name, int) else shutil.copytree(RECORDED / name, folder)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    for _ in range(6):
        path = random.choice(files)
        whole = path.read_bytes()
        damaged = bytearray(whole)
        for _ in range(1 if path.name == "metadata" else 12):
            damaged[random.randrange(len(whole))] = random.choice(b"0129\0\xff\x80{};")
        path.write_bytes(damaged)
        try:
            trace = load(folder)
        except TraceError as error:
            assert "\n" not in str(error)
        else:
            assert len(list(trace.events())) == sum(trace.info()["counts"].values())
        path.write_bytes(whole)
