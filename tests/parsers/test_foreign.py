"""Known kinds of file that are not read are refused by name."""

import struct

import pytest


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (b"go 1.22 trace\0\0\0", "go tool trace -pprof=sched "),
        (b"FLR\0\0\x02\0\x01", "jfrconv"),
        (b"SIMPLEPERF\x01\0", "simpleperf"),
        (b"PERFILE2" + struct.pack("<8Q", 104, *[0] * 7) + struct.pack("<4Q", 0x84C, 0, 3, 0), "simpleperf"),
        *[(struct.pack(layout, 0, 3, 0, 10_000, 0), "pprof -proto") for layout in ("<5I", ">5I", "<5Q", ">5Q")],
        (b"heap profile: 2: 4096 [9: 65536] @ heap/1048576\n", "pprof -proto"),
        (b"--- contention:\ncycles/second=1000000000\n", "Go's"),
        (b"# callgrind format\nversion: 1\n", "callgrind_annotate"),
        (
            b"\xef\xbb\xbfversion: 1\r\ncreator: xdebug\r\n\r\npositions: line\r\nevents: Time\r\nfn=a;b 3\r\n",
            "callgrind",
        ),
        (b"desc: (none)\ncmd: ./app\ntime_unit: i\n", "ms_print"),
        (b"v8-version,11,3,244,8,-node.16,0\n", "--cpu-prof"),
    ],
)
def test_a_file_is_named(cli, tmp_path, start, words):
    (path := tmp_path / "file").write_bytes(start + bytes(64))
    result = cli("info", path)
    assert (result.returncode, words in result.stderr, result.stderr.count("\n")) == (2, True, 1)


def test_uftraces_folder_is_refused_whole(cli, tmp_path):
    (folder := tmp_path / "uftrace.data").mkdir()
    (folder / "info").write_bytes(b"Ftrace!\0" + bytes(32))
    (folder / "app.sym").write_text("0x401000\n0x401020\n")
    result = cli("info", folder)
    assert (result.returncode, f"uftrace dump --chrome -d {folder} " in result.stderr) == (2, True)
