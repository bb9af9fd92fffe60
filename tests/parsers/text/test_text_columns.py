"""The array steps that go through all the lines of a text at once, against Python's own string methods."""

import re
from itertools import accumulate, groupby
from random import Random

import numpy as np
import pytest

from tracedive.core.arrays import running_max, totals_before
from tracedive.parsers.text.columns import MARGIN, Layouts, Places, Text, moved, number_places


def words_of(words):
    """A text with a word to a line, and where each starts and stops."""
    text = Text(b"\n".join(words) + b"\n")
    return text, *text.lines()


@pytest.mark.parametrize("density", [0.005, 0.02, 0.1, 0.99])
def test_searches_agree_with_find(density):
    rng = Random(density)
    text = Text(b"x" + bytes(rng.choices(b"x.", [density, 1 - density], k=2000)) + b"x")
    at = np.arange(MARGIN + 1, MARGIN + 2002)
    for tries in (1, 3):
        assert text.any_of(b"x").next(at, tries).tolist() == [text.data.find(b"x", place) for place in at]
    assert text.any_of(b"x").previous(at).tolist() == [text.data.rfind(b"x", 0, place) for place in at]


@pytest.mark.parametrize("step", [1, -1])
def test_a_class_can_depend_on_its_neighbour(step):
    pair = b"ab"[::step]
    text = Text(bytes(Random(step).choices(b"ab", k=500)) + pair)
    at = np.arange(MARGIN, MARGIN + 500)
    found = Places(text.bits(ord("b")) & moved(text.bits(ord("a")), step)).next(at)
    assert found.tolist() == [text.data.find(pair, place - (step > 0)) + (step > 0) for place in at]


@pytest.mark.parametrize("last", [False, True])
def test_find_agrees_with_bytes_on_short_and_long_lines(last):
    rng = Random(2)
    lines = [bytes(rng.choices(b"ab.", [1, 1, 15], k=rng.choice([0, 5, 255, 257, 900]))) for _ in range(200)]
    text, start, stop = words_of(lines)
    places = [(line.rfind if last else line.find)(b"ab") % (len(line) + 1) for line in lines]
    assert (text.find(start, stop, b"ab", last) - start).tolist() == places


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("seed", range(8))
def test_lines_agree_with_split(seed, ending):
    data = bytes(Random(seed).choices(b"x \r\n", k=300 + seed)) + b"x"
    text = Text(data + ending)
    assert text.slices(*text.lines()) == [line.rstrip(b" \r") for line in data.split(b"\n")]


@pytest.mark.parametrize("shortest", [8, 32])
def test_long_lines_agree_with_split(shortest):
    lines = [b"x" * (shortest + extra) for extra in range(70)]
    text, start, stop = words_of(lines)
    assert text.slices(start, stop) == lines


def test_numbers_agree_with_int():
    rng = Random(1)
    numbers = [rng.randrange(10 ** rng.randint(1, 16)) for _ in range(300)]
    text, start, stop = words_of([*(b"%d" % number for number in numbers), b":1", b"/1", b"\xb1"])
    values, ends = text.integer(start)
    assert (values.tolist(), ends.tolist()) == ([*numbers, -1, -1, -1], [*stop[:-3], *start[-3:]])


def test_a_long_run_of_digits_has_an_end():
    for longest in (39, 41):
        text, start, stop = words_of([b"1" * count for count in range(1, longest)])
        assert text.integer(start)[1].tolist() == stop.tolist()


def test_a_pattern_runs_once_for_each_shape():
    shapes = []

    def measure(shape):
        shapes.append(shape)
        match = re.search(rb"=(?P<value>[\d.]+)", shape)
        return number_places(match, "value") if match else (0, 0, 0)

    text, start, stop = words_of([b"a=1.5", b"a=2.0", b"b=2.0", b"long=12", b"a=0.12345", b"none", b"a=9.9"])
    places = Layouts(measure)(text, start, stop) + start
    assert text.fixed_point(*places, decimals=3).tolist() == [1500, 2000, 2000, 12000, 123, 0, 9900]
    assert shapes == [b"", b"a=1.1", b"b=1.1", b"long=11", b"a=1.11111", b"none"]


@pytest.mark.parametrize("longest", [3, 64, 200])
def test_slices_are_numbered_as_a_dict_does(longest):
    rng = Random(longest)
    words = [bytes(rng.choices(b"ab", [60, 1], k=longest - rng.randrange(4))) for _ in range(500)]
    text, start, stop = words_of(words)
    distinct, places = text.number(start, stop)
    assert (distinct, [distinct[place] for place in places]) == (list(dict.fromkeys(words)), words)


@pytest.mark.parametrize("runs", [1, 5, 150])
def test_running_values_agree_with_accumulate(runs):
    rng = np.random.default_rng(runs)
    values = rng.integers(-99, 99, 300)
    _, firsts, run = np.unique(np.sort(rng.integers(0, runs, 300)), return_index=True, return_inverse=True)
    parts = [[value for _, value in rows] for _, rows in groupby(zip(run, values, strict=True), lambda row: row[0])]
    assert running_max(values, run).tolist() == [most for part in parts for most in accumulate(part, max)]
    assert totals_before(values, firsts, run).tolist() == [sum(part[:n]) for part in parts for n in range(len(part))]
