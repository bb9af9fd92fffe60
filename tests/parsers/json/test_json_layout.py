import json
from random import Random

import pytest

from tracedive.parsers.json import layout as json_layout
from tracedive.parsers.json.layout import Extent
from tracedive.parsers.json.values import MENDED, UNREADABLE, Document
from tracedive.parsers.source import Source

AWKWARD = ['"', "\\", '\\"', "\\\\", "],[", "}{", ",", "é", "a", " "]


def random_value(random, depth=0):
    shape = random.randrange(6 if depth < 3 else 3)
    if shape < 2:
        return "".join(random.choices(AWKWARD, k=random.randrange(6)))
    if shape == 2:
        return random.choice([None, True, -12.5, 7])
    if shape == 3:
        return [[random.randrange(999), None] for _ in range(random.randrange(30))]
    values = [random_value(random, depth + 1) for _ in range(random.randrange(5))]
    return values if shape == 4 else {f"k{place}": value for place, value in enumerate(values)}


@pytest.fixture
def document(tmp_path, monkeypatch):
    monkeypatch.setattr(json_layout, "_BLOCK_BYTES", 64)
    monkeypatch.setattr(json_layout, "_STRETCH_BLOCKS", 3)

    def document(data):
        (tmp_path / "json").write_bytes(data)
        return Document(Source("json", tmp_path / "json", len(data)), 0)

    return document


@pytest.mark.parametrize("seed", range(20))
def test_finds_and_cuts_what_json_wrote(document, seed):
    random = Random(seed)
    value = {f"key{place}": [random_value(random) for _ in range(random.randrange(9))] for place in range(5)}
    style = random.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
    found = document(json.dumps(value, ensure_ascii=seed % 2, **style).encode())
    members, end, reason = found.walk(1)
    assert (end, reason) == (found.source.size, "}")
    assert {key: found.value(extent) for key, extent in members.items()} == value
    for key, extent in members.items():
        assert [item for batch in found.batches(extent, random.randrange(1, 90)) for item in batch] == value[key]
    assert not found.damage


@pytest.mark.parametrize("seed", range(10))
def test_finds_each_object_of_an_array(document, seed):
    random = Random(seed)
    items = [{f"k{place}": random_value(random) for place in range(random.randrange(6))} for _ in range(30)]
    found = document(json.dumps(items, separators=(",", ":")).encode())
    assert [found.value(item) for item in found.items(found.value_at(0))] == items


def test_an_array_cut_anywhere_keeps_its_whole_items(document):
    items = [{"a": 'x"],{'}, {"b": [[1, 2], [3]]}, {}, {"c": "\\"}]
    data = json.dumps(items).encode()
    ends = [len(json.dumps(items[: count + 1])) - 1 for count in range(len(items))]
    for size in range(1, len(data)):
        found = document(data[:size])
        array = found.value_at(0)
        assert array == Extent(0, size, False)
        assert [item for batch in found.batches(array, 9) for item in batch] == items[: sum(e <= size for e in ends)]


def test_finds_brackets_that_start_lines_among_blank_ones(document):
    data = b"\n" * 30_000 + b" [\nword {\n" + b"\r\n" * 15_000 + b"\t{" + b"\n" * 5000
    assert list(json_layout.openings(document(data).source)) == [(30_001, False), (data.rindex(b"{"), True)]


def test_mends_a_value_or_says_that_it_cannot(document):
    found = document(b'{"a":[NaN,"\\ud83d\xff"],"b":[1 2]}')
    members = found.walk(1).members
    assert [found.value(members[key]) for key in "ab"] == [["NaN", "\ufffd\ufffd"], None]
    assert found.damage == {(MENDED, members["a"].start, 1), (UNREADABLE, members["b"].start, 1)}
