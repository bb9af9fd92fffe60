"""Lines that end in a lone CR read like any others, in every text format."""

import pytest
from fixture_traces import READABLE, each, everything, plain_bytes

from tracedive.parsers.source import Input, Source
from tracedive.parsers.text.line_ends import with_line_feeds


def is_text(data):
    return b"\n" in data and b"\0" not in data and b"\r" not in data


def smallest_texts():
    """One of each folder and suffix."""
    files = sorted((path for path in READABLE if path.is_file()), key=lambda path: -path.stat().st_size)
    return sorted({(path.parent, path.suffix): path for path in files if is_text(plain_bytes(path))}.values())


@each(smallest_texts())
def test_a_file_gives_the_same_trace(load, path):
    data = plain_bytes(path)
    sizes = {"piece_bytes": max(len(data) // 3, 200), "chunk_bytes": max(len(data) // 7, 70)}
    assert everything(load(data.replace(b"\n", b"\r"), **sizes)) == everything(load(data))


def test_the_logs_of_a_folder_give_their_calls(load, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for tid in (7, 8):
        (folder / f"log.{tid}").write_bytes(b"1700000000.000100 getpid() = 7 <0.000002>\r" * 3)
    assert [(row["name"], row["count"], row["total_ns"]) for row in load(folder).stats()] == [("getpid", 6, 12_000)]


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"a\rb\r\n", b"a\nb\n\n"),
        (b"a" * 2000 + b"\rb", b"a" * 2000 + b"\nb"),
        (b"a\r\nb\r\n", None),
        (b"10%\r20%\r\nb\n", None),
        (b"a\rb\0", None),
        (b"\x01\r\x02", None),
    ],
    ids=["last LF", "long first line", "CR LF", "progress bar", "NUL", "binary"],
)
def test_only_text_with_no_other_line_ends_is_changed(tmp_path, data, shown):
    (path := tmp_path / "file").write_bytes(data)
    assert with_line_feeds(Input("file", (Source("file", path, len(data)),))).file.head == (shown or data)


@each(smallest_texts())
@pytest.mark.parametrize("codes", [b"\x1b[?2004l\r", b"\x1b[?2004l\r\x1b]133;C\x07"], ids=["bash", "marked"])
def test_a_capture_of_a_terminal_gives_the_same_events(load, path, codes):
    data = plain_bytes(path)
    if path.suffix == ".html" or data.startswith(b"\xef\xbb\xbf"):
        return
    captured = load(b"\x1b[?2004hroot@board:~# cat trace\r\n" + codes + data.replace(b"\n", b"\r\n")).info()
    clean = load(data).info()
    assert [captured[key] for key in ("format", "counts", "threads")] == [
        clean[key] for key in ("format", "counts", "threads")
    ]


@pytest.mark.parametrize(
    "record",
    [b"7 1700000000.000100 getpid() = 7 <0.000002>", b"a;b 3", b"app-7 [000] d..2. 5.000001: note: x=1", b"0x401000 2"],
)
@pytest.mark.parametrize(
    ("last", "is_cut"),
    [(b"root@board:~# ", False), (b"[me@pc src]$ ", False), (b"/tmp # ", False), (b"sh-5.2# ", False), (b"x; ", True)],
)
def test_a_prompt_at_the_end_is_no_cut(load, record, last, is_cut):
    problems = load((record + b"\r\n") * 3 + last).info()["problems"]
    assert ("truncated" in [problem["kind"] for problem in problems]) == is_cut
