import pytest

from tracedive.analysis.explain.wording import clipped
from tracedive.core.text import elide, shorten


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (elide("abcdef", 6), "abcdef"),
        (elide("abcdefg", 6), "abcde…"),
        (elide("abcdefg", 6, 2), "abc…fg"),
        (shorten("a\tbcdefg", 7), "a\\t…efg"),
        (clipped("日本語の名前", 7), "日本語…"),
        (clipped("/tmp/日本語の名前", 7), "…の名前"),
    ],
)
def test_a_name_is_cut_by_the_cells_that_it_takes(found, expected):
    assert found == expected
