"""Make the pictures in screenshots/ again, and the recording of the tour: `uv run scripts/screenshots.py`."""

import os
import re
import sys
import tempfile
from html import escape
from itertools import accumulate, groupby
from pathlib import Path

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests/support"))

from screen import explore  # noqa: E402

DEMO, WEBKIT = "cli/commands/demo.json.gz", "tests/traces/sysprof/wpe-webkit-real.syscap.gz"
TOUR = [
    # The keys of each step of docs/tour.md, its caption, the seconds that it shows, and the name of its still.
    ("", "tracedive demo", "opens on what is slow", 4, "first-screen"),
    ("<enter>", "Enter", "zooms to it", 3, "finding"),
    ("X", "X", "says why", 5, "explain"),
    ("jj", "j j", "chooses a cause", 2, None),
    ("<enter>", "Enter", "shows it on the timeline", 3, None),
    ("]s", "]s", "goes to the next finding", 3, None),
    ("S", "S", "shows the statistics", 3, None),
    ("/FireAn<enter>", "/FireAn Enter", "finds a name", 2, None),
    ("<enter>", "Enter", "lists its instances, slowest first", 3, "instances"),
    ("<enter>", "Enter", "shows the slowest", 2, None),
    ("fF", "f F", "makes it the scope, and shows its flame graph", 3, "flame"),
    ("C", "C", "shows its call tree", 3, "calls"),
]
OTHERS = {
    "timeline": (DEMO, "S/FireAn<enter><enter><enter><escape>o", {"size": (110, 28)}),
    "chain": ("tests/puzzles/lift/lift.ftrace.gz", "<enter>X", {}),
    "periods": (WEBKIT, ":period DidRenderFrame 40ms<enter>", {}),
    "kernel": ("tests/traces/ftrace/sched-and-markers.txt", "S<enter><enter>-", {}),
}

WIDTH, HEIGHT, BASELINE, MARGIN, CAPTION = 9, 18, 13, 10, 40
INK, PAPER = ColorTriplet(220, 220, 220), ColorTriplet(24, 24, 27)
FONT = "15px 'DejaVu Sans Mono',Menlo,Consolas,monospace"
BLOCKS = {block: (1, eighths / 8) for eighths, block in enumerate("▁▂▃▄▅▆▇█", 1)}
BLOCKS |= {block: (eighths / 8, 1) for eighths, block in enumerate("▏▎▍▌▋▊▉", 1)}
"""The share of a cell's width and height that each fills. They are drawn as shapes, which fit in any font."""


def colours(style):
    ink, paper = (
        default if number is None else Color.from_ansi(number).get_truecolor()
        for number, default in ((style.fg, INK), (style.bg, PAPER))
    )
    if style.reverse:
        ink, paper = paper, ink
    return blend_rgb(ink, paper, 0.4) if style.dim else ink, paper


def box(x, cells, height=1):
    return f"M{x * WIDTH:g} {HEIGHT}h{cells * WIDTH:g}v{-height * HEIGHT:g}h{-cells * WIDTH:g}z"


def words(x, text, attributes=""):
    """Stretched to their cells. Symbols stand alone, since they may come from a font of another width."""
    return "".join(
        f'<text x="{(x + part.start()) * WIDTH}" y="{BASELINE}" textLength="{len(part[0]) * WIDTH}"{attributes}>'
        f"{escape(part[0], quote=False)}</text>"
        for part in re.finditer(r"[!-ÿ]+(?: [!-ÿ]+)*|([^ ▁-▏])\1*", text)
    )


def drawn(line):
    shapes, texts, x = {}, "", 0
    for style, parts in groupby(line, lambda part: part[1]):
        text, (ink, paper) = "".join(text for text, _ in parts), colours(style)
        if paper != PAPER:
            shapes.setdefault((0, paper.hex), []).append(box(x, len(text)))
        marks = [box(x, len(text), 1 / HEIGHT)] if style.underline else []
        for run in re.finditer(r"([▁-█])\1*|[▉-▏]", text):
            width, height = BLOCKS[run[0][0]]
            marks.append(box(x + run.start(), len(run[0]) * width, height))
        if marks:
            shapes.setdefault((1, ink.hex), []).extend(marks)
        texts += words(x, text, f' fill="{ink.hex}"' * (ink != INK) + ' class="b"' * style.bold)
        x += len(text)
    return "".join(f'<path fill="{fill}" d="{"".join(path)}"/>' for (_, fill), path in sorted(shapes.items())) + texts


def picture(screen):
    lines = enumerate(map(drawn, screen.frame))
    return "".join(f'<g transform="translate(0 {y * HEIGHT})">{line}</g>\n' for y, line in lines if line)


def save(name, size, body, style="", foot=0):
    width, height = size[0] * WIDTH + 2 * MARGIN, size[1] * HEIGHT + 2 * MARGIN + foot
    (ROOT / "screenshots" / f"{name}.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">\n'
        f"<style>text{{font:{FONT}}}.b{{font-weight:bold}}path{{shape-rendering:crispEdges}}{style}</style>\n"
        f'<rect width="{width}" height="{height}" rx="6" fill="{PAPER.hex}"/>\n'
        f'<g transform="translate({MARGIN} {MARGIN})" fill="{INK.hex}">\n{body}</g></svg>\n'
    )


def caption(size, keys, text, count):
    return (
        f'<g transform="translate(0 {size[1] * HEIGHT + CAPTION - HEIGHT - 3})">'
        f'<rect y="-9" width="{size[0] * WIDTH}" height="1" fill="#555"/>'
        f'<rect y="-3" width="{(len(keys) + 2) * WIDTH}" height="{HEIGHT + 6}" rx="4" fill="#fc3"/>'
        + words(1, keys, ' fill="#000" class="b"')
        + words(len(keys) + 3, text, ' fill="#fc3"')
        + words(size[0] - len(count), count, ' fill="#999"')
        + "</g>"
    )


def record_tour():
    """The frames lie one below another, and the strip jumps from each to the next. Unplayed, it shows the first."""
    screen, frames, jumps = explore(DEMO), "", ""
    size, starts = screen.explorer.size, [0, *accumulate(step[3] for step in TOUR)]
    pitch = size[1] * HEIGHT + 2 * MARGIN + CAPTION
    for number, (keys, label, text, _, still) in enumerate(TOUR):
        body = picture(screen.keys(keys))
        if still:
            save(still, size, body)
        body += caption(size, label, text, f"{number + 1}/{len(TOUR)}")
        frames += f'<g transform="translate(0 {number * pitch})">\n{body}</g>\n'
        jumps += f"{starts[number] / starts[-1]:.2%}{{transform:translateY({-number * pitch}px)}}"
    style = f"#tour{{animation:tour {starts[-1]}s step-end infinite}}@keyframes tour{{{jumps}}}"
    save("tour", size, f'<g id="tour">\n{frames}</g>', style, CAPTION)
    screen.close()


if __name__ == "__main__":
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory() as folder:  # without the user's notes
        os.environ.update(TRACEDIVE_CACHE_DIR=folder, XDG_DATA_HOME=folder, XDG_STATE_HOME=folder)
        record_tour()
        for name, (trace, keys, options) in OTHERS.items():
            screen = explore(trace, **options).keys(keys)
            save(name, screen.explorer.size, picture(screen))
            screen.close()
