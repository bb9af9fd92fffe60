"""Make every picture in screenshots/ again, as SVG and as plain text: `uv run scripts/screenshots.py`."""

import io
import os
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests/support"))

from screen import explore  # noqa: E402

from tracedive.tui.draw.styles import Theme  # noqa: E402

DEMO, WEBKIT = "cli/commands/demo.json.gz", "tests/traces/sysprof/wpe-webkit-real.syscap.gz"
SLOWEST = "S/FireAnimationFrame<enter><enter><enter><escape>"
SHOTS = {
    "timeline": (DEMO, SLOWEST + "o", {"size": (110, 28)}),
    "first-screen": (DEMO, "", {}),
    "finding": (DEMO, "<enter>", {}),
    "details": (DEMO, SLOWEST + "ooK", {}),
    "range": (DEMO, SLOWEST + "v%", {}),
    "stats": (DEMO, "&!kind:async<enter>S", {}),
    "instances": (DEMO, "S/FireAnimationFrame<enter><enter>", {}),
    "events": (DEMO, SLOWEST + "EE", {}),
    "explain": (DEMO, "<enter>X", {}),
    "chain": ("tests/puzzles/lift/lift.ftrace.gz", "<enter>X", {}),
    "calls": (DEMO, "Cjo", {}),
    "flame": (DEMO, SLOWEST + "fF", {}),
    "periods": (WEBKIT, ":period DidRenderFrame 40ms<enter>", {}),
    "difference": (WEBKIT, "", {"base": "tests/traces/sysprof/glib-main-loop-real.syscap"}),
    "kernel": ("tests/traces/ftrace/sched-and-markers.txt", "S<enter><enter>-", {}),
    "info": (WEBKIT, "I", {}),
    "help": (DEMO, "?", {}),
    "ascii": (DEMO, SLOWEST, {"theme": Theme(0, ascii=True)}),
}
BASIC = [
    (0, 0, 0),
    (205, 49, 49),
    (13, 188, 121),
    (229, 229, 16),
    (36, 114, 200),
    (188, 63, 188),
    (17, 168, 205),
    (229, 229, 229),
]
COLOURS = TerminalTheme((24, 24, 27), (220, 220, 220), BASIC, [*BASIC[:7], (255, 255, 255)])


def save(name, screen):
    console = Console(record=True, width=screen.explorer.size[0], file=io.StringIO(), color_system="truecolor")
    for strip in screen.strips:
        console.print(Segments([*strip, Segment.line()]))
    svg = console.export_svg(title="tracedive", theme=COLOURS, unique_id=name)
    head, _, rest = svg.partition("    @font-face")  # they would load a font from the web
    svg = head + rest[rest.index(f"    .{name}-matrix") :].replace("Fira Code", "DejaVu Sans Mono")
    (ROOT / "screenshots" / f"{name}.svg").write_text(svg.replace("<svg ", '<svg xml:space="preserve" ', 1))
    (ROOT / "screenshots" / f"{name}.txt").write_text(screen.text + "\n")


if __name__ == "__main__":
    os.chdir(ROOT)
    (ROOT / "screenshots").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as os.environ["TRACEDIVE_CACHE_DIR"]:
        os.environ["XDG_DATA_HOME"] = os.environ["TRACEDIVE_CACHE_DIR"]  # without the user's notes
        for name, (trace, keys, options) in SHOTS.items():
            screen = explore(trace, **options)
            screen.tab.context.trace.index.header.origin.name = trace
            save(name, screen.keys(keys))
            screen.close()
