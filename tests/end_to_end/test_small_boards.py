import json
import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from arrivals import numbers, ticks, watching
from paths import ROOT

from tracedive.analysis import TraceError, open_trace
from tracedive.index import cache
from tracedive.index.budget import Budget, free_memory, usable_cores
from tracedive.index.reading import store

MB = 1 << 20


def machine(root, files):
    for name, text in {"proc/meminfo": f"MemTotal: 9999999 kB\nMemAvailable: {400 * 1024} kB\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(str(text))
    return root


def test_free_memory_is_the_least_that_any_limit_leaves(tmp_path):
    assert free_memory(machine(tmp_path / "bare", {})) == 400 * MB
    version_2 = {
        "proc/self/cgroup": "0::/user/session\n",
        "sys/fs/cgroup/user/session/memory.max": "max",
        "sys/fs/cgroup/user/session/cpu.max": "max 100000",
        "sys/fs/cgroup/user/memory.max": 200 * MB,
        "sys/fs/cgroup/user/memory.stat": f"anon {30 * MB}\nfile {150 * MB}\nshmem {5 * MB}\n",
        "sys/fs/cgroup/user/cpu.max": "50000 100000",
    }
    assert free_memory(machine(tmp_path / "2", version_2)) == 165 * MB
    assert usable_cores(tmp_path / "2") == 1
    container = {
        "proc/self/cgroup": "4:memory:/docker/abc\n1:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": 128 * MB,
        "sys/fs/cgroup/memory/memory.stat": f"rss 1\nshmem 1\ntotal_rss {8 * MB}\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1,
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
    }
    assert free_memory(machine(tmp_path / "1", container)) == 120 * MB
    assert usable_cores(tmp_path / "1") == usable_cores(tmp_path / "bare")


def test_less_memory_means_smaller_blocks_and_then_fewer_workers():
    roomy, tight, tiny = (Budget.within(megabytes * MB, cores=4) for megabytes in (4000, 200, 100))
    assert (roomy.jobs, tight.jobs, tiny.jobs) == (4, 4, 1)
    assert roomy.block_rows > tight.block_rows > tiny.block_rows
    assert Budget.within(100 * MB, cores=4, jobs=3).jobs == 3


def test_many_cores_take_no_more_memory_than_four_unless_asked():
    two, four, many = (Budget.within(64_000 * MB, cores) for cores in (2, 4, 64))
    assert many == four and (four.jobs, four.block_rows) == (4, two.block_rows // 2)
    assert Budget.within(64_000 * MB, 64, jobs=16) == two._replace(jobs=16)


def test_the_cache_drops_the_least_recently_used_that_is_not_open(tmp_path, monkeypatch):
    def use(name):
        if not (tmp_path / name).exists():
            (tmp_path / name).write_bytes(ticks(2000))
        return open_trace(tmp_path / name)

    def held():
        return sorted(Path(entry.trace).name for entry in cache.entries())

    for age, name in enumerate("abc"):
        os.utime(use(name).index.path.parent, (age, age))
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", f"{cache.entries()[0].size * 3.5 / 1000}k")
    use("a")
    use("d")
    assert held() == ["a", "c", "d"]
    with use("c") as kept:
        monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "1")
        use("e")
        assert (held(), len(numbers(kept))) == (["c", "e"], 2000)
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "plenty")
    with pytest.raises(TraceError, match="such as 500M"):
        use("f")


def test_without_a_writable_home_the_cache_moves_and_says_so(tmp_path, monkeypatch, cli):
    (tmp_path / "trace").write_bytes(ticks(3))
    monkeypatch.delenv("TRACEDIVE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "trace" / "cache"))  # not even root can write there
    monkeypatch.setattr(cache, "FALLBACK_PARENT", tmp_path)
    result, folder = cli("index", tmp_path / "trace", "--json"), tmp_path / f"tracedive-{os.geteuid()}"
    assert Path(json.loads(result.stdout)["index"]).is_relative_to(folder)
    assert f"is read-only, so the cache is in {folder}" in result.stderr
    folder.chmod(0o777)
    assert "not yours alone" in cli("index", tmp_path / "trace").stderr


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_a_full_disk_names_the_bytes_needed_and_leaves_nothing(program, tmp_path, source):
    (tmp_path / "trace").write_bytes(ticks(10_000, noise=4))
    with (tmp_path / "trace").open() as trace:
        result = subprocess.run(
            [program, "index", trace.name if source == "file" else "-"],
            stdin=trace,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
            capture_output=True,
            text=True,
        )
    assert result.returncode == 2
    assert re.fullmatch(r"tracedive: no room in .*needs about .* bytes.*TRACEDIVE_CACHE_DIR.*\n", result.stderr)
    assert list((tmp_path / "cache").iterdir()) == []


def test_quitting_in_mid_stream_leaves_no_file_and_no_reader(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with watching(tmp_path / "fifo") as watcher, (tmp_path / "fifo").open("wb", buffering=0) as pipe:
        pipe.write(ticks(3))
        watcher.live_with(3)
        watcher.build.close()
        with pytest.raises(BrokenPipeError):
            pipe.write(b"\n")
    assert list((tmp_path / "cache").iterdir()) == []


@pytest.mark.skipif(
    not (os.environ.get("TRACEDIVE_TEST_BUNDLE") and shutil.which("busybox")),
    reason="downloads wheels; set TRACEDIVE_TEST_BUNDLE=1",
)
def test_a_bundle_installs_with_only_python_and_busybox(tmp_path):
    script, version = ROOT / "scripts/bundle.py", "{}.{}".format(*sys.version_info)
    command = [sys.executable, script, "--python", version, "--machine", os.uname().machine]
    subprocess.run([*command, "-o", tmp_path / "bundle.tar.gz"], check=True)
    (tools := tmp_path / "bin").mkdir()
    subprocess.run([shutil.which("busybox"), "--install", "-s", tools], check=True)
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    steps = "tar xzf bundle.tar.gz && sh tracedive/install.sh >&2 && ln -s $PWD/tracedive/bin/tracedive bin"
    output = subprocess.check_output(
        [tools / "sh", "-c", f"{steps} && gzip | tracedive stats - --json"],
        input=ticks(50),
        cwd=tmp_path,
        env={"PATH": str(tools), "HOME": str(tmp_path)},
    )
    assert json.loads(output)[0]["total_ns"] == 50 * 3000


def test_events_are_the_same_when_little_may_stay_mapped(load, monkeypatch):
    monkeypatch.setattr(store, "mapped_allowance", lambda: 0)
    monkeypatch.setattr(store, "_WINDOW_BITS", 10)
    assert numbers(load(ticks(3000), block_rows=200)) == list(range(3000))
