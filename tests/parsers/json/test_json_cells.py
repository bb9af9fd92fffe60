import json
from math import nan
from random import Random

import numpy as np
import pytest

from tracedive.parsers.json import cells
from tracedive.parsers.json.cells import plain_columns, plain_numbers, plain_rows

STYLES = [{}, {"indent": 1}, {"separators": (",", ":")}]


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(cells, "_MIN_BYTES", 1)


def random_cells(random, count):
    return [
        random.choice([None, True, False, -1, 0, random.randrange(10 ** random.randint(1, 16))]) for _ in range(count)
    ]


def as_floats(values):
    return np.array([nan if value is None else value for value in values], float)


def column(rows, place):
    return as_floats([row[place] if place < len(row) else None for row in rows])


@pytest.mark.parametrize("seed", range(12))
def test_reads_what_json_wrote(seed):
    random, style = Random(seed), STYLES[seed % 3]
    items = random_cells(random, 50)
    np.testing.assert_array_equal(plain_numbers(json.dumps(items, **style)[1:-1].encode()), as_floats(items))
    rows = [random_cells(random, 2 if seed % 2 else random.randint(0, 4)) for _ in range(50)]
    values, lengths = plain_rows(json.dumps(rows, **style)[1:-1].encode())
    np.testing.assert_array_equal(values, as_floats([cell for row in rows for cell in row]))
    assert lengths.tolist() == list(map(len, rows))
    for places in ([1, 0], [3], [0, 2]):
        found = plain_columns(json.dumps(rows, **style)[1:-1].encode(), places)
        np.testing.assert_array_equal(found, [column(rows, place) for place in places])


def test_after_any_change_of_a_byte_it_declines_or_agrees_with_json():
    text, agreed = b"[10,null,-1],[true,207],[],[false]", 0
    for at in range(len(text)):
        for new in (b"", *(bytes([byte]) for byte in b"07,[]-neE \t\0{")):
            for changed in (text[:at] + new + text[at:], text[:at] + new + text[at + 1 :]):
                if found := plain_columns(changed, [0, 1, 2]):
                    rows = json.loads(b"[%b]" % changed)
                    np.testing.assert_array_equal(found, [column(rows, place) for place in range(3)])
                    agreed += 1
    assert agreed > len(text)
