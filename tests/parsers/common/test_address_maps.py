from random import Random

import numpy as np
import pytest

from tracedive.core.arrays import distinct
from tracedive.core.model import Mapping
from tracedive.parsers.common.address_maps import KERNEL_PID, AddressMaps, MapLog, module_name


@pytest.mark.parametrize("seed", range(20))
def test_look_up_equals_replaying_every_change(seed):
    random = Random(seed)
    logs, spaces, questions, answers = [MapLog(), MapLog(), MapLog()], {}, [], []
    top = random.choice([0, (1 << 64) - 200])
    for time in range(seed * 8):
        log, pid = random.choice(logs), random.randrange(4)
        start, length = top + random.randrange(60), random.randrange(30)
        space = spaces.setdefault(pid, {})
        match random.choice(["map"] * 6 + ["unmap", "unmap", "clear", "fork"]):
            case "map":
                log.map(time, pid, start, length, f"/lib/{time}")
                space.update(dict.fromkeys(range(start, start + length), str(time)))
            case "unmap":
                log.unmap(time, pid, start, length)
                space.update(dict.fromkeys(range(start, start + length), "[unknown]"))
            case "clear":
                log.clear(time, pid)
                space.clear()
            case "fork":
                log.fork(time, pid, parent := random.randrange(5))
                spaces[pid] = dict(spaces.get(parent, {}))
        for _ in range(30):
            pid, address = random.randrange(-1, 6), top + random.randrange(100)
            questions.append((pid, time, address))
            answers.append(spaces.get(pid, {}).get(address, "[unknown]"))
    pids, times, addresses = zip(*questions, (0, -5, 7), strict=True)
    mappings, places = AddressMaps(logs).look_up(np.array(pids), np.array(times), np.array(addresses, np.uint64))
    assert [mappings[place].module for place in places] == [*answers, "[unknown]"]


def test_mappings_say_how_to_name_their_addresses():
    log = MapLog()
    log.map(0, 7, 0x5000, 0x1000, "/bin/app", 0x2000)
    log.map(0, 7, 0x7000, 0x1000, "//anon", 0x7000)
    log.map(0, KERNEL_PID, 0x9000, 0x1000, "[kernel.kallsyms]_text", 0x9010)
    log.fork(1, 8, 7)
    maps = AddressMaps([log], {"/bin/app": "ab", "[kernel.kallsyms]": "cd"})
    mappings, places = maps.look_up(np.array([8, 8, 8, -1]), np.full(4, 2), np.array([0x5000, 0x7000, 0x6000, 0x9000]))
    assert [mappings[place] for place in places] == [
        Mapping("app", "/bin/app", "ab", None, 0x3000),
        Mapping("[anon]", "//anon", pid=8),
        Mapping(pid=8),
        Mapping("[kernel.kallsyms]", "[kernel.kallsyms]_text", "cd", None, 0x9010),
    ]


def test_module_names():
    paths = ["/a/libc.so.6 (deleted)", "[vdso]", "/dev/zero (deleted)", "", "[anon:a/b]"]
    assert list(map(module_name, paths)) == ["libc.so.6", "[vdso]", "[anon]", "[unknown]", "[anon:a/b]"]


@pytest.mark.parametrize(("count", "spread"), [(0, 1), (1, 1), (5000, 3), (5000, 2000), (50_000, 1 << 20)])
def test_distinct_keeps_the_order_of_appearance(count, spread):
    keys = np.random.default_rng(count).integers(0, spread, count) << 40
    firsts, places = distinct(keys)
    assert keys[firsts].tolist() == list(dict.fromkeys(keys.tolist()))
    assert firsts.tolist() == sorted(np.unique(keys, return_index=True)[1])
    assert (keys[firsts][places] == keys).all()
