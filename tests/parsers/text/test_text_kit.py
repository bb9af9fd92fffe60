"""Fetching lines by their offsets, and reading hexadecimal numbers, against plain Python."""

from itertools import accumulate
from random import Random

import numpy as np
import pytest

from tracedive.parsers.source import Source
from tracedive.parsers.text.columns import MARGIN, Text
from tracedive.parsers.text.lines import lines_at


@pytest.mark.parametrize("count", [0, 1, 20, 30_000])
def test_lines_are_fetched_whether_scattered_or_close(tmp_path, count):
    random = Random(count)
    lines = [b"%d %s\n" % (number, b"x" * random.randrange(150)) for number in range(40_000)]
    (path := tmp_path / "text").write_bytes(data := b"".join(lines)[:-1])
    starts = [0, *accumulate(map(len, lines))]
    wanted = sorted([*random.choices(range(len(lines)), k=count), len(lines) - 1]) if count else []
    assert lines_at(Source("text", path, len(data)), [starts[n] for n in wanted]) == [lines[n] for n in wanted]


def test_hexadecimal_numbers_of_every_length():
    random = Random(0)
    words = ["".join(random.choices("0123456789abcdefABCDEF", k=random.randrange(17))) for _ in range(500)]
    starts = np.array([*accumulate((len(word) + 1 for word in words[:-1]), initial=MARGIN)])
    values, stops = Text(" ".join(words).encode()).hex_integer(starts)
    assert values.tolist() == [int(word or "0", 16) for word in words]
    assert (stops - starts).tolist() == list(map(len, words))
