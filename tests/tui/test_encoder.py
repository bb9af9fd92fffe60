"""What the encoder sends, as another terminal emulator reads it."""

from random import Random

import pyte
import pytest

from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import PLAIN, REVERSE
from tracedive.tui.terminal.encoder import Encoder


@pytest.mark.parametrize("seed", range(5))
def test_lines_that_only_move_are_not_sent_again(seed):
    random, encoder, terminal = Random(seed), Encoder(), pyte.Screen(60, 24)

    def line():
        return [("".join(random.choices("abcdef", k=30)), style) for style in (PLAIN, REVERSE)]

    stream, screen = pyte.Stream(terminal), [line() for _ in range(24)]
    stream.feed(encoder.encode(screen))
    for _ in range(30):
        top, stop, new = random.randrange(8), random.randint(16, 24), [line() for _ in range(random.randint(1, 4))]
        moved = random.choice([new + screen[top : stop - len(new)], screen[top + len(new) : stop] + new])
        screen = screen[:top] + moved + screen[stop:]
        stream.feed(sent := encoder.encode(screen))
        assert terminal.display == list(map(plain_text, screen))
        assert all([terminal.buffer[y][x].reverse for x in (29, 30)] == [False, True] for y in range(24))
        assert len(sent) < 30 + 80 * len(new)
