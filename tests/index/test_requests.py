# ruff: noqa: F811
import shutil
import subprocess
import sys

import pytest
from arrivals import ticks
from board import board, sshd  # noqa: F401
from fixture_traces import READABLE

from tracedive.analysis import Trace, TraceError, open_trace
from tracedive.index.building.coordinator import build_index
from tracedive.index.requests import group_requests


def test_the_logs_of_one_strace_are_one_trace_and_other_numbered_files_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for tid in (7, 12, 13):
        (tmp_path / f"log.{tid}").write_text(f"1700000000.0000{tid:02} close({tid}) = 0 <0.000005>\n")
    for number in (1, 2):
        (tmp_path / f"rotated.{number}").write_bytes(ticks(1))
    requests = group_requests(["log.7", "rotated.1", "log.12", "rotated.2", "-"])
    assert [request.title for request in requests] == ["log.*", "rotated.1", "rotated.2", "stdin"]
    assert sorted(event.tid for event in Trace(build_index(requests[0])).events()) == [7, 12]
    [more] = group_requests(["log.7", "log.12", "log.13"])
    assert Trace(build_index(more)).stats()[0]["total_ns"] == 15_000
    with pytest.raises(TraceError, match="only once"):
        group_requests(["-", "/dev/stdin"])


def test_grouping_files_imports_nothing_slow(tmp_path):
    for tid in (7, 8):
        (tmp_path / f"log.{tid}").write_text("close(3) = 0\n")
    code = """
import sys, tracedive.index.building.background
from tracedive.index.requests import group_requests
print(*(request.title for request in group_requests(["log.7", "log.8"])), *sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-P", "-c", code], cwd=tmp_path, text=True).split()
    assert printed[0] == "log.*"
    assert not {"numpy", "msgspec"} & set(printed)


def test_a_file_of_a_ctf_trace_opens_its_folder(board, tmp_path):
    found = (file.parent for path in READABLE if path.parent.name == "ctf" for file in sorted(path.rglob("metadata")))
    folder = shutil.copytree(next(found, None) or pytest.skip("no CTF trace"), tmp_path / "ctf")
    stream = max((file for file in folder.iterdir() if file.is_file() and file.name != "metadata"), key=str)
    counts = open_trace(folder).info()["counts"]
    for path in (folder / "metadata", stream, f"board:{folder}/metadata", f"board:{stream}"):
        assert open_trace(path).info()["counts"] == counts
    (folder / "other").write_bytes(ticks(2))
    assert open_trace(folder / "other").info()["format"] == "chrome"


def test_a_remote_folder_can_be_saved(board, tmp_path):
    (tmp_path / "logs").mkdir()
    logs = {f"log.{tid}": f"1700000000.000001 close({tid}) = 0 <0.000005>\n" for tid in (3, 4)}
    for name, text in logs.items():
        (tmp_path / "logs" / name).write_text(text)
    open_trace(f"board:{tmp_path}/logs", save=tmp_path / "copy")
    assert {file.name: file.read_text() for file in (tmp_path / "copy").iterdir()} == logs
