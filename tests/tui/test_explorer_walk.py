"""Random keys, commands and clicks, in every view and pager."""

from random import Random

import pyte
import pytest
from paths import TRACES
from screen import explore

from tracedive.core.text import width
from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import Theme
from tracedive.tui.input.commands import COMMANDS
from tracedive.tui.input.keys import SEQUENCES
from tracedive.tui.picture import draw

KEYS = sorted(
    {
        "".join({"{a-z}": "a"}.get(key, key if len(key) == 1 else f"<{key}>") for key in keys)
        for table in SEQUENCES.values()
        for keys in table
    }
    - {"q", "<ctrl+c>", ":", "/", "&"}
)
TYPED = ["/a", "/args:1", "/dur>1us", "&!a", "&kind:span", "&thread:zzz", "&(a", ":0.1ms", ":<tab><tab>", ":<up>"]
ARGUMENTS = [
    "", "a", "1", "name", "total", "duration", "1us..1ms", "..2ms", "@x..", "args.x", "thread", "functions", "spans",
    "states", "flame", "explain", "old", "only js", "hide a", "by x", "callers a", "inverted", "a 1ms", "'",
    "1/x/0/0/thread/", "1 span/0/0/thread/", "1 x/9/9/y/", "kind:state", "/", "\\", "2", "0.1s..2s",
]  # fmt: skip
OUTSIDE = {"q", "qa", "e", "follow", "w", "save", "cut", "report"}
"""Commands that reach beyond the tab, and have tests of their own."""
WALKED = [
    ("chrome/async-and-flows.json", None),
    ("chrome/awkward-strings.json.gz", None),
    ("chrome/counters.json", None),
    ("chrome/epoch-nanoseconds.json", None),
    ("chrome/node-async-hooks.json", "chrome/counters.json"),
    ("ftrace/sched-and-markers.txt", None),
    ("../puzzles/lift/lift.ftrace.gz", None),
    ("samples/pie-and-library.data", "samples/zstd-records.data"),
    ("samples/weights.folded", None),
    ("gecko/raw-null-stacks-and-unsorted-times.json", "chrome/async-and-flows.json"),
]


def some_keys(random):
    chance = random.random()
    if chance < 0.2:
        command = random.choice(sorted(COMMANDS.keys() - OUTSIDE - {"base"}))
        return f":{command}{random.choice(['', '', '!'])} {random.choice(ARGUMENTS)}<enter>"
    if chance < 0.26:
        return random.choice(TYPED) + random.choice(["<enter>", "<enter>", "<escape>"])
    if chance < 0.45:
        return random.choice([*"ITSECFPXK?U", "<enter>", "]s", "[sX", "vlX"])
    return random.choice(["", "", "", "", "1", "7", "900"]) + random.choice(KEYS)


def opened(name, base, **options):
    return explore(TRACES / name, sysroot=str(TRACES / "samples/sysroot"), base=base and str(TRACES / base), **options)


def walk(screen, random, steps):
    terminal = pyte.Screen(80, 24)
    pyte.Stream(terminal).feed(screen.burst("<escape><ctrl+l>").sent)
    for _ in range(steps):
        chance, (columns, rows) = random.random(), screen.explorer.size
        if chance < 0.02:
            columns, rows = random.choice([(80, 24), (80, 24), (131, 40), (20, 5), (1, 1), (45, 3)])
            terminal = pyte.Screen(columns, rows)
            screen.resize(columns, rows).burst("<escape><ctrl+l>")
        elif chance < 0.15:
            what = random.choice(["down", "down", "drag", "up", "move", "wheel_up", "wheel_down"])
            screen.mouse(what, random.randrange(columns), random.randrange(rows))
        else:
            screen.burst(("<escape>" if screen.explorer.prompt else "") + some_keys(random))
        texts = [plain_text(line) for line in screen.frame]
        assert [width(text) for text in texts] == [columns] * rows
        assert all(text.isprintable() for text in texts)
        terminal.reset_mode(pyte.modes.DECAWM)
        pyte.Stream(terminal).feed(screen.sent)
        for y in random.sample(range(rows), min(rows, 3)):
            if all(width(character) == 1 for character in texts[y]):
                cells = [terminal.buffer[y][x] for x in range(columns)]
                assert "".join(cell.data for cell in cells) == texts[y]
                assert [cell.reverse for cell in cells] == [s.reverse for text, s in screen.frame[y] for _ in text]


@pytest.mark.parametrize(("name", "base"), WALKED)
def test_nothing_raises_and_the_terminal_shows_each_screen(name, base, seed="", steps=45):
    random = Random(f"{name}{seed}")
    walk(opened(name, base, theme=Theme(random.choice([0, 16, 256]), ascii=random.random() < 0.3)), random, steps)


@pytest.mark.parametrize("name", ["chrome/uftrace-four-threads.json", "ftrace/sched-and-markers.txt", None])
def test_the_same_while_the_trace_is_still_being_read(name, tmp_path, seed="", steps=8):
    random, path = Random(f"{name}{seed}"), tmp_path / "trace"
    data = (TRACES / name).read_bytes() if name else b"[]" + b" " * 20
    path.write_bytes(data[: len(data) // 3])
    screen = explore(path, stage="partial")
    for tenths in (4, 6, 8, 10):
        walk(screen.resize(80, 24), random, steps)
        path.write_bytes(data[: len(data) * tenths // 10])
        screen.publish("partial" if tenths < 10 else "done")
    walk(screen.resize(80, 24), random, steps)


@pytest.mark.parametrize(("name", "base"), WALKED[1::2])
def test_a_burst_equals_the_same_keys_one_by_one(name, base, tmp_path, monkeypatch, seed="", bursts=3):
    random, screens = Random(f"{name}{seed}"), [opened(name, base), opened(name, base)]
    for _ in range(bursts):
        keys = "".join(some_keys(random) for _ in range(8))
        for screen, send in zip(screens, ("burst", "keys"), strict=True):
            monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / send))  # each has its own marks
            getattr(screen, send)(keys)
        together, apart = screens
        assert together.lines == apart.lines, keys
        assert together.frame == apart.frame
        assert together.tab.place[1:] == apart.tab.place[1:]
        draw(apart.explorer)
        assert together.tab.place[1:] == apart.tab.place[1:], "drawing changed the state"
