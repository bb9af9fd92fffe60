"""Each snapshot of a growing profile equals a new reading of the file cut there, and costs only the new part."""

import subprocess
from random import Random

import pytest
from fixture_traces import everything
from perf_writer import KERNEL, USER, Recording, stacks
from snapshots import snapshots

from tracedive.index.budget import Budget
from tracedive.parsers.contract import StartOver
from tracedive.parsers.perf import data as data_module
from tracedive.parsers.source import zstd

BUDGET = Budget(1, 300, 16_000, 4000)
FINISHED_ROUND, COMPRESSED = 68, 81
TEXT = 0xFFFFFFFF81000000


@pytest.fixture
def follow(tmp_path, monkeypatch, load):
    """Compares snapshots at random sizes. Returns how often the reader started over."""
    log = tmp_path / "started-over"
    log.mkdir()

    class Counted(StartOver):
        def __init__(self):
            (log / str(len(list(log.iterdir())))).touch()  # it may be raised in a forked copy

        def __reduce__(self):
            return StartOver, ()

    def follow(data, random, count=4):
        step = (len(data) - 70_000) // count
        sizes = [*(70_000 + n * step + random.randrange(step) for n in range(count)), len(data)]
        for size, snapshot in zip(sizes, snapshots(tmp_path, data, sizes, BUDGET), strict=True):
            with snapshot, load(data[:size]) as whole:
                assert everything(snapshot) == everything(whole)
                assert stacks(snapshot) == stacks(whole)
                sealed = snapshot.index.header.sealed_blocks
        assert sealed
        return len(list(log.iterdir()))

    monkeypatch.setattr(data_module, "StartOver", Counted)
    return follow


def rounds(random, count, timed=True):
    """The records of each round. The second CPU's buffer is saved later, so the first's newest are a round late."""
    made, pids, buffers = Recording(timed=timed), [1], ([], [])
    made.map(0, -1, TEXT, "[kernel.kallsyms]_text", misc=1).name(0, 1, "init").map(0, 1, 0x1000, "/bin/init")
    buffers[0].extend(made.records)
    for time in range(10, 10 + 60 * count):
        made.records, pid, choice = [], random.choice([1, 1, 1, *pids[-3:]]), random.random()
        if choice < 0.01:
            pids.append(2 + time % 7)
            made.fork(time, pids[-1], pid)
        elif choice < 0.03 and pid != 1:
            made.name(time, pid, f"job-{time}", exec=True)
        elif choice < 0.06:
            made.map(time, pid, 0x1000 * random.randint(1, 3), f"/lib/{time}.so")
        else:
            chain = [USER, *(random.randrange(0x1000, 0x4000, 0x100) for _ in range(random.randint(1, 20)))]
            made.sample(time, pid, [KERNEL, TEXT + 8, *chain] if choice < 0.2 else chain)
        buffers[random.randrange(2)].extend(made.records)
        if time % 60 == 50:
            saved = b"".join(buffers[0])
            buffers[0].clear()
        elif time % 60 == 9:
            yield saved + b"".join(buffers[1])
            buffers[1].clear()


def recording(random, compressed=False, timed=True, count=24):
    made, packer = Recording(timed=timed), zstd().ZstdCompressor()
    for records in rounds(random, count, timed):
        if compressed:
            cut = random.randrange(1, len(records))
            for part in (records[:cut], records[cut:]):
                made.record(COMPRESSED, packer.compress(part, packer.FLUSH_BLOCK))
            made.record(79, bytes(5600))  # so that the file is long enough to be followed
        else:
            made.records.append(records)
        made.record(FINISHED_ROUND, b"")
    return made


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_pipe_never_starts_over(follow, compressed, timed):
    random = Random(2 * compressed + timed)
    assert follow(recording(random, compressed, timed).bytes(pipe=True), random) == 0


def test_a_file_that_is_being_written(follow):
    random = Random(4)
    data = recording(random).bytes()
    assert follow(data[:48] + bytes(8) + data[56:-28], random) == 0  # no size of the data yet, and no features


@pytest.mark.parametrize(
    "add",
    [
        lambda made: made.map(20, 1, 0x2000, "/lib/late.so"),
        lambda made: made.name(20, 1, "late"),
        lambda made: made.record(67, made.pack("i24s", -1, b"id") + b"/bin/init\0\0\0"),
    ],
    ids=["map", "name", "build id"],
)
def test_a_record_that_changes_old_samples_starts_over_once(follow, add):
    random = Random(5)
    made = add(recording(random))
    made.records.insert(32, made.records.pop())
    assert follow(made.bytes(pipe=True), random, count=5) == 1


def script_text(random, has_chains):
    for time in range(1300):
        tid = random.randint(7, 9)
        frames = [f"{0xA00 + n:16x} f{n}+0x1 (/bin/app)\n" for n in random.sample(range(20), random.randint(1, 3))]
        yield f"job {time // 400} 7/{tid} 5.{time:06}: {1000:10} cpu-clock: "
        yield "\n\t" + "\t".join(frames) + "\n" if has_chains else frames[0]


@pytest.mark.parametrize("has_chains", [True, False])
def test_perf_script(follow, has_chains):
    random = Random(6)
    assert follow("".join(script_text(random, has_chains)).encode(), random) == 0


@pytest.mark.parametrize(
    "line", ["main;work {n};leaf {count}\n", "0x{n:08x}abc {count}\n", "{n:08x},{count},{n},job{count}\n"]
)
def test_lists(follow, line):
    random = Random(7)
    lines = [line.format(n=random.randrange(9), count=random.randrange(99)) + "#" * 60 + "\n" for _ in range(1500)]
    titles = "address,count,pid,comm\n" if "," in line else ""
    assert follow((titles + "".join(lines)).encode(), random, count=2) == 0


def test_a_real_recording_of_processes_that_come_and_go(follow):
    busy = (
        "for n in 1 2 3 4 5 6 7 8; do sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done' & sleep 0.02; done; wait"
    )
    command = ["perf", "record", "-N", "-m8", "-e", "cpu-clock:u", "-c30000", "-g", "-o-", "sh", "-c", busy]
    try:
        data = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip("perf may not record here")
    if len(data) < 100_000:
        pytest.skip("too few samples to follow")
    follow(data, Random(8), count=3)
