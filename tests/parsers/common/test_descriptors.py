import random

import numpy as np
import pytest

from tracedive.parsers.common import descriptors
from tracedive.parsers.common.descriptors import Change, DescriptorTables, files_at

EVERYTHING = [(owner, fd) for owner in range(5) for fd in range(4)]


def replay(tables, first, changes, asking=EVERYTHING):
    columns = np.array(changes, np.int64).reshape(-1, 5).T
    return tables.replay(np.arange(first, first + len(changes)), *columns, asking=tuple(np.array(asking).T))


def ask(history, *questions):
    return files_at(history, *np.array(questions).T).tolist()


def test_a_close_still_sees_its_file():
    history = replay(DescriptorTables(), 10, [(1, Change.OPEN, 3, 77, 0), (1, Change.CLOSE, 3, 0, 0)])
    assert ask(history, (1, 10, 3), (1, 11, 3), (1, 12, 3), (2, 11, 3), (1, 11, -1)) == [0, 77, 0, 0, 0]


def test_no_changes_know_nothing():
    assert ask(replay(DescriptorTables(), 0, []), (1, 5, 0)) == [0]


def test_a_history_does_not_grow_with_owners_that_have_fallen_silent():
    tables = DescriptorTables()
    replay(tables, 0, [(owner, Change.OPEN, 3, owner, 0) for owner in range(1, 1000)])
    history = replay(tables, 1000, [(2, Change.FORK, 0, 900, 0)])
    assert ask(history, (1, 1001, 3), (2, 1000, 3), (2, 1001, 3)) == [1, 2, 900]
    assert max(map(len, history.values())) < 30


def test_a_history_does_not_grow_with_what_children_inherit():
    changes = [(1, Change.OPEN, fd, fd + 1, fd % 2) for fd in range(400)]
    for child in range(2, 502):
        changes += [
            (child, Change.FORK, 0, 1, 0),
            (child, Change.CLOSE_RANGE, 9, child, 0),
            (child, Change.EXEC, 0, 0, 0),
        ]
    history = replay(DescriptorTables(), 0, changes, [(child, fd) for child in range(2, 502) for fd in (3, 4, 398)])
    assert ask(history, (7, 9999, 3), (7, 9999, 4), (397, 9999, 398), (398, 9999, 398)) == [0, 5, 399, 0]
    assert max(map(len, history.values())) < 3 * len(changes)


def apply(tables, owner, change, fd, value, flag):
    table = tables.setdefault(owner, {})
    if change == Change.OPEN:
        table[fd] = (value, flag)
    elif change == Change.CLOSE:
        table.pop(fd, None)
    elif change == Change.DUP and fd != value:
        table[fd] = (table.get(value, (0, 0))[0], flag)
    elif change == Change.CLOSE_RANGE:
        for closed in range(fd, value + 1):
            table.pop(closed, None)
    elif change == Change.FLAG_RANGE:
        table.update({key: (file, flag) for key, (file, _) in table.items() if fd <= key <= value})
    elif change == Change.FORK:
        tables[owner] = dict(tables.setdefault(value, {}))
    elif change == Change.SHARE:
        tables[owner] = tables.setdefault(value, {})
    elif change == Change.EXEC:
        tables[owner] = {key: entry for key, entry in table.items() if not entry[1]}
    elif change == Change.UNSHARE:
        tables[owner] = dict(table)
    elif change == Change.EXIT:
        del tables[owner]


@pytest.mark.parametrize("seed", range(40))
def test_batches_agree_with_plain_dicts(monkeypatch, seed):
    monkeypatch.setattr(descriptors, "_FEW_ENTRIES", seed % 3)
    monkeypatch.setattr(descriptors, "_FEW_COPIES", 0)
    kinds = [*Change, *[Change.OPEN] * 6, *[Change.OPEN, Change.DUP, Change.FLAG_RANGE] * (seed % 2 * 20)]
    rng = random.Random(seed)
    tables, plain, moment = DescriptorTables(), {}, 0
    for _ in range(8):
        changes = [
            (rng.randrange(4), rng.choice(kinds), rng.randrange(4), rng.randrange(5), flag)
            for flag in rng.choices([0, 1], k=rng.randrange(1, 40))
        ]
        changes = [
            (*each[:3], each[2], each[4]) if each[1] == Change.FLAG_RANGE and seed % 2 else each for each in changes
        ]
        asking = rng.sample(EVERYTHING, rng.randrange(1, 21))
        history = replay(tables, moment, changes, asking)
        questions, expected = [], []
        for change in changes:
            apply(plain, *change)
            moment += 1
            questions += [(owner, moment, fd) for owner, fd in asking]
            expected += [plain.get(owner, {}).get(fd, (0, 0))[0] for owner, fd in asking]
        assert ask(history, *questions) == expected
