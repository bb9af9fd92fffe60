"""Text stays text, by the word of a CommonMark parser with GitHub's extensions."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from tracedive.core.markdown import block, inline

PIECES = [*"*_`~[]()<>!#|\\&$@:-+=.,'\" \n\x1b1aµ", "  ", "```", "http://a.b", "www.a.bc", "&amp;", "<b>", "1.", "---"]
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def texts():
    generator = random.Random(1)
    return ["x" * generator.randrange(2) + "".join(generator.choices(PIECES, k=n % 7 + 1)) for n in range(1500)]


def escaped(text):
    return text.replace("\n", "\\n").replace("\x1b", "\\x1b")


@pytest.mark.parametrize(("lead", "depth"), [("", 1), ("### ", 1), ("> ", 2), ("- ", 3)])
def test_a_line_renders_as_its_own_characters(lead, depth):
    for text in filter(lambda text: text.strip(" "), texts()):
        tokens = PARSER.parse(lead + inline(text))
        assert len(tokens) == 2 * depth + 1, text
        parts = tokens[depth].children
        assert {part.type for part in parts} <= {"text", "code_inline"}, text
        assert "".join(part.content for part in parts) == " ".join(escaped(text).split())
        # What trackers make mentions, links, emoji and formulas of.
        assert not any(re.search(r"[@#$]|:[a-z/]|\.[a-z]", part.content) for part in parts if part.type == "text"), text


def test_prose_is_left_alone():
    text = "2027-01-02: Layout took 87.7ms on car-ui (12×, 5%), against a usual 2µs; why? It's 1,500 calls."
    assert inline(text) == text
    assert inline("in door_state, and std::map<int, int>.") == "in `door_state`, and `std::map<int, int>`."


def test_no_line_ends_a_block():
    for text in texts()[:400]:
        [token] = PARSER.parse(block([text, "````", "~~~"]))
        assert token.content == f"{escaped(text).rstrip()}\n````\n~~~\n"
