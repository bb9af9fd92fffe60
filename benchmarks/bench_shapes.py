"""Hard shapes against the usual cost of an event, and ten times the input against one."""

from harness import cold, empty_cache, peak_megabytes, report, usual_event
from shapes import EVENTS, SHAPES, generated, one_huge_event


def run():
    usual = usual_event().wall
    for shape in SHAPES:
        path = generated(shape, EVENTS)
        seconds = cold("index", path, rounds=1).wall
        with empty_cache() as env:
            megabytes = max(
                peak_megabytes(*command, path, env=env) for command in (["index"], ["stats", "--by=detail"])
            )
        ratio, growth = seconds / EVENTS / usual, seconds / cold("index", generated(shape, EVENTS // 10)).wall
        figure = f"{ratio:.1f}x the usual event; {megabytes:.0f} MB; 10x the input takes {growth:.1f}x"
        report(shape, figure, "4x; 256 MB; 12x", ratio <= 4 and megabytes <= 256 and growth <= 12)
    path = one_huge_event()
    ratio = cold("index", path).wall / 10**6 / usual
    with empty_cache() as env:
        megabytes = peak_megabytes("index", path, env=env)
    report(
        "one event of 50 MB",
        f"{ratio:.1f}x the usual event; {megabytes:.0f} MB",
        "4x; 256 MB",
        ratio <= 4 and megabytes <= 256,
    )
