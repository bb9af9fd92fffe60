"""A line of any length, such as the zeros that a crash leaves, costs a bounded amount of memory and no other line."""

import random

import pytest

from tracedive.parsers.source import Source
from tracedive.parsers.text import lines

ROWS = {
    "strace": "7 5.{:06} sync() = 0 <0.000001>\n",
    "ftrace": "  app-7 [000] ..... 5.{:06}: tick: n=1\n",
    "perf-script": "app 7 5.{:06}: 1000 cycles: \n\t400 main+0x1 (/bin/app)\n\n",
    "folded": "main;f{} 1\n",
}


@pytest.mark.parametrize("junk", [b"\0", b"a;( "])
@pytest.mark.parametrize("rows_after", [0, 50])
@pytest.mark.parametrize("format", ROWS)
def test_all_the_other_lines_are_read(load, format, rows_after, junk):
    rows = [ROWS[format].format(n + 1).encode() for n in range(100 + rows_after)]
    data = b"".join([*rows[:100], junk * ((9 << 20) // len(junk)), b"\n" if rows_after else b"", *rows[100:]])
    info = load(data, format, piece_bytes=1 << 20).info()
    assert sum(info["counts"][kind] for kind in ("spans", "instants", "samples")) == len(rows)
    assert [(p["count"], p["first_offset"]) for p in info["problems"] if p["kind"] == "long_line"] == [
        (1, sum(map(len, rows[:100])))
    ]


def test_a_very_long_call_keeps_its_file_and_its_result(load):
    data = (
        b'7 5.0 sync() = 0 <0.1>\n7 5.1 write(1</o>, "'
        + b"x" * (9 << 20)
        + b'", 9) = 9 <0.25>\n7 6.0 dup(1) = 2 <0.1>\n'
    )
    _, write, dup = load(data).events()
    assert (write.detail, write.duration_ns, write.args["result"]) == ("/o", 250_000_000, 9)
    assert dup.args == {"args": "1", "result": 2}


@pytest.mark.parametrize("seed", range(30))
def test_chunks_are_bounded_and_keep_each_line_at_its_offset(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 20)
    monkeypatch.setattr(lines, "_KEPT_END_BYTES", 5)
    rng = random.Random(seed)
    written = [bytes(rng.choices(b"abc\0", k=rng.choice([1, 5, 19, 20, 21, 300]))) + b"\n" for _ in range(40)]
    if seed % 2:
        written[-1] = written[-1][:-1]
    (path := tmp_path / "text").write_bytes(b"".join(written))
    size, found = path.stat().st_size, []
    align = lines.line_start if seed % 3 else lambda *_: size
    for offset, data in lines.chunks(Source("text", path, size), 0, size, 30, align):
        assert len(data) <= 30 + 2 * 20
        assert offset == sum(map(len, written[: len(found)]))
        found += data.splitlines(keepends=True)
    assert found == [line if len(line) <= 20 else line[:15] + line[-5:] for line in written]
