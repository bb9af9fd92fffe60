"""How much is done at once. Memory use follows these sizes, not the trace's; they follow what the machine has free."""

import math
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_MOST_BYTES = 256 << 20
_MAX_JOBS = 4
"""A worker on samples or kernel records holds some 35 MB whatever its blocks, so a fifth would pass `_MOST_BYTES`."""
_BLOCK_ROWS = 1 << 17
_MIN_BLOCK_ROWS = 1 << 14
_SHARED_BYTES = 100 << 20  # the explorer and the coordinator
_WORKER_BYTES = 12 << 20
_BYTES_PER_ROW = 300


class Budget(NamedTuple):
    jobs: int
    block_rows: int = _BLOCK_ROWS
    """Events in a sorted run, and in a block of the index."""
    piece_bytes: int = 16 << 20
    """The most input in one task."""
    chunk_bytes: int = 1 << 18

    @classmethod
    def for_machine(cls, jobs: int | None = None) -> "Budget":
        return cls.within(free_memory(), usable_cores(), jobs)

    @classmethod
    def within(cls, memory: float, cores: int, jobs: int | None = None) -> "Budget":
        """Blocks shrink before workers are given up. One worker alone is the sign of a small board.

        Only a number of `jobs` that is asked for may take more than `_MOST_BYTES`.
        """
        memory = memory if jobs else min(memory, _MOST_BYTES)

        def workers(block_rows: int) -> float:
            return (memory - _SHARED_BYTES) / (_WORKER_BYTES + block_rows * _BYTES_PER_ROW)

        jobs = jobs or max(int(min(cores, _MAX_JOBS, workers(_BLOCK_ROWS // 4))), 1)
        block_rows = _BLOCK_ROWS if jobs > 1 else _BLOCK_ROWS // 2
        while block_rows > _MIN_BLOCK_ROWS and workers(block_rows) < jobs:
            block_rows //= 2
        return cls(jobs, block_rows)


@cache
def is_small_machine() -> bool:
    return usable_cores() == 1 or free_memory() <= 1 << 30


def mapped_allowance() -> int:
    """How much of an index may stay mapped. More makes zoomed-out screens quicker, but counts as resident memory."""
    return (16 if is_small_machine() else 64) << 20


def mapped_bytes() -> int:
    """The resident pages of all files that this process has mapped; 0 where the system does not say."""
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:  # noqa: PTH123
        return int(file.read(256).split()[2]) * mmap.PAGESIZE
    return 0


def usable_cores(root: Path = Path("/")) -> int:
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _control_groups(root, "cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2 and min(quota) > 0:
            cores.append(math.ceil(quota[0] / quota[1]))
    return min(cores)


def free_memory(root: Path = Path("/")) -> float:
    """Bytes that can be taken without swapping or breaking a cgroup's limit. Cached files count as free."""
    available = re.search(r"^MemAvailable: +(\d+)", _read(root / "proc/meminfo"), re.MULTILINE)
    free = [int(available[1]) << 10 if available else math.inf]
    for group in _control_groups(root, "memory"):
        if limits := _numbers(*(group / f"memory.{name}" for name in ("max", "high", "limit_in_bytes"))):
            usage = dict(re.findall(r"(\w+) (\d+)", _read(group / "memory.stat")))
            held = [
                usage.get(name, 0) for name in (("anon", "shmem") if "anon" in usage else ("total_rss", "total_shmem"))
            ]
            free.append(min(limits) - sum(map(int, held)))
    return min(free)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, of either version. In a container only the top one is there."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / (controllers and controller) / each for each in (own, *own.parents))


def _numbers(*paths: Path) -> list[int]:
    return [int(number) for path in paths for number in re.findall(r"-?\d+", _read(path))]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
