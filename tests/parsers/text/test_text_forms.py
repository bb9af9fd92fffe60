"""Reading lines by their form, against a pattern on each line."""

import re
from random import Random

import numpy as np
import pytest

from tracedive.parsers.text.columns import Text, number_places
from tracedive.parsers.text.forms import ANYTHING, Form, by_form

PATTERN = re.compile(rb"<(?P<label>..)> (?P<number>\d+\.\d*)(?=[ab])", re.DOTALL)
FOLLOWERS = np.array([byte in b"ab" for byte in range(256)])


def line(rng):
    """A third have one wrong byte, mostly a neighbour of the digits."""
    digits = (bytes(rng.choices(b"0123456789", k=rng.choice(counts))) for counts in ([1, 8, 9], [0, 3, 9]))
    data = bytearray(b"<%b> %b.%ba" % (bytes(rng.choices(b"x1>\xff", k=2)), *digits))
    if rng.random() < 0.3:
        data[rng.randrange(len(data))] = rng.choice(b"/:\0\xb5\xff 1")
    return bytes(data)


@pytest.mark.parametrize("seed", range(3))
def test_forms_agree_with_their_pattern(seed):
    rng = Random(seed)
    lines = [line(rng) for _ in range(400)]
    text, asked = Text(b"\n".join(lines)), []

    def form_of(row):
        asked.append(row)
        match = PATTERN.match(lines[row])
        return match and (Form(b"<" + ANYTHING * 2 + match[0][3:], followers=FOLLOWERS), match)

    found = np.full(len(lines), -1)
    for rows, fits, grid, match in by_form(text, text.lines()[0], np.arange(len(lines)), form_of):
        found[rows[fits]] = grid.fixed_point(*number_places(match, "number"), decimals=6)[fits]

    numbers = [match and match["number"].split(b".") for match in map(PATTERN.match, lines)]
    assert found.tolist() == [int(each[0] + each[1].ljust(6, b"0")[:6]) if each else -1 for each in numbers]
    assert len(asked) == numbers.count(None) + len({tuple(map(len, each)) for each in numbers if each})
