"""Programs run under the real strace, and the header in `examples/`."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from paths import ROOT

EXAMPLES = ROOT / "examples"

pytestmark = pytest.mark.skipif(not (shutil.which("strace") and shutil.which("cc")), reason="needs strace and cc")


@pytest.fixture
def record(tmp_path):
    if subprocess.run(["strace", "-o", "/dev/null", "true"], capture_output=True, check=False).returncode:
        pytest.skip("ptrace is not allowed here")

    def record(*command, options=()):
        strace = ["strace", "-f", "-ttt", "-T", *options, "-o", "log", "--", *command]
        return tmp_path / "log", subprocess.run(strace, cwd=tmp_path, capture_output=True, text=True, check=False)

    return record


@pytest.fixture
def run_copy(record, load, tmp_path):
    """Builds the example, and copies 5,000 bytes (two blocks, and a read that finds the end) and a missing file."""

    def run_copy(*flags):
        strict = ["-std=gnu99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
        subprocess.run(["cc", *strict, *flags, "-o", "copy", EXAMPLES / "copy.c"], cwd=tmp_path, check=True)
        (tmp_path / "é.txt").write_text("x" * 5000)
        (tmp_path / "loop").symlink_to("loop")
        log, run = record("./copy", "é.txt", "loop")
        assert run.stdout == "x" * 5000
        assert "levels of symbolic links" in run.stderr or "link loop" in run.stderr  # a point keeps errno
        return load(log)

    return run_copy


def marks(trace):
    return [(event.name, event.detail, event.depth) for event in trace.events(where="category=mark kind:span")]


def test_points_become_spans_with_their_calls_inside(run_copy):
    trace = run_copy("-DPROFILE_GROUPS=-1")
    assert marks(trace) == [("copy_file", "é.txt", 0), *[("copy_block", "", 1)] * 3, ("copy_file", "loop", 0)]
    reads = [(event.depth, event.args["result"]) for event in trace.events("read", where="detail=é.txt")]
    assert reads == [(2, 4096), (2, 904), (2, 0)]
    assert [event.name for event in trace.events(where="category=mark kind:instant")] == ["cannot open loop"]
    assert [event.detail for event in trace.events(where="args.errno=ELOOP")] == ["loop"]
    assert trace.info()["problems"] == []


def test_a_mask_selects_groups(run_copy):
    assert marks(run_copy("-DPROFILE_GROUPS=2")) == [("copy_block", "", 0)] * 3


def test_points_compile_to_nothing_unless_switched_on(run_copy, tmp_path):
    assert list(run_copy().events(where="category=mark")) == []
    program = (tmp_path / "copy").read_bytes()
    assert b"/nonexistent/" not in program
    assert b"access" not in program


def test_descriptors_lead_to_the_files_that_the_kernel_names(record, load, tmp_path):
    """`-y` asks the kernel. The same log without its answers must give the same files."""
    script = "exec 3>a 4>b; echo 1 >&3; (exec 3>c; echo 2 >&3; cat a >&4); echo 3 >&3; cat b c | cat >d; exec 3>&-"
    log, _ = record("sh", "-c", script, options=["-y"])
    bare = re.sub(rb"(?<=[\dD])<(?:/|pipe:)[^>]*>", b"", log.read_bytes())

    def files(trace):
        calls = trace.events(where="name=write or name=read or name=close or name=dup2 or name=copy_file_range")
        return [Path(event.detail).name.partition(":")[0] for event in calls]

    pairs = list(zip(files(load(log)), files(load(bare)), strict=True))
    own = [pair for pair in pairs if pair[0] in ("a", "b", "c", "d")]
    assert {kernel for kernel, _ in own} == {"a", "b", "c", "d"}
    assert [followed for _, followed in own] == [kernel for kernel, _ in own]
    assert ("pipe", "pipe") in pairs
