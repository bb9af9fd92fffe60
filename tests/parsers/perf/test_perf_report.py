"""A fresh recording, read by perf and by us."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from paths import ROOT

PROGRAM = ROOT / "benchmarks" / "stacks.c"


def perf(*arguments):
    return subprocess.run(["perf", *map(str, arguments)], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    if not (shutil.which("perf") and shutil.which("gcc")):
        pytest.skip("needs perf and gcc")
    folder = tmp_path_factory.mktemp("perf")
    subprocess.run(["gcc", "-O0", "-fno-omit-frame-pointer", "-o", folder / "stacks", PROGRAM], check=True)
    options = ["-N", "-e", "cpu-clock:u", "-c", "500000", "-g", "--sample-cpu", "-o", folder / "perf.data"]
    try:
        perf("record", *options, "--", folder / "stacks", 0.3, 20, 50)
    except subprocess.CalledProcessError:
        pytest.skip("perf may not record here")
    return folder / "perf.data"


@pytest.fixture(scope="module")
def reported(recording):
    """Self and total samples of the program's functions. All periods are equal, so percents are of samples."""
    text = perf("report", "-i", recording, "--stdio", "--children", "-n", "-g", "none", "--sort", "sym").decode()
    rows = re.findall(r"^ *([\d.]+)% +[\d.]+% +(\d+) +\[.\] (\S+)", text, re.MULTILINE)
    samples = sum(int(own) for _, own, _ in rows)
    counts = {name: (int(own), round(float(percent) * samples / 100)) for percent, own, name in rows if "step_" in name}
    assert len(counts) > 30
    return counts


def counts(cli, path):
    rows = json.loads(cli("top", path, "--json", "--top", "all").stdout)
    return {row["name"]: (row["self"], row["total"]) for row in rows if "step_" in row["name"]}


def test_self_and_total_equal_perf_report(cli, recording, reported):
    assert counts(cli, recording) == reported


@pytest.mark.parametrize(
    "options",
    [
        "--header --show-task-events --show-mmap-events",
        "--ns -F +pid,-period",
        "-F comm,tid,ip,sym",
        "-F time,ip,sym,dso",
        "-F comm,pid,tid,cpu,period,event,ip,sym,symoff,dso",
        "-G",
        "-G -F tid,time,period,ip,sym",
        "-G -F comm,tid,event,ip,sym,dso",
    ],
)
def test_perf_script_gives_the_same_with_any_fields(cli, recording, reported, options, tmp_path):
    path = tmp_path / "script.txt"
    path.write_bytes(perf("script", "-i", recording, *options.split()))
    leaves = {name: (own, own) for name, (own, _) in reported.items() if own}
    assert counts(cli, path) == (leaves if "-G" in options else reported)
    assert json.loads(cli("info", path, "--json").stdout)["problems"] == []


@pytest.mark.parametrize(("by", "sort"), [("module", "dso"), ("process", "comm")])
def test_shares_equal_perf_report_when_the_period_varies(cli, recording, tmp_path, by, sort):
    data, text = tmp_path / "faults.data", tmp_path / "faults.txt"
    command = ["sh", "-c", 'exec "$0" -c "import json, decimal; bytearray(b\'x\') * 10**7"', sys.executable]
    perf("record", "-N", "-e", "page-faults:u", "-F", 3000, "-o", data, "--", *command)
    text.write_bytes(perf("script", "-i", data))
    report = perf("report", "-i", data, "--stdio", "-n", "--sort", sort).decode()
    rows = re.findall(r"^ *([\d.]+)% +(\d+) +(\S+)", report, re.MULTILINE)
    assert len(rows) > 1
    for path in (data, text):
        found = json.loads(cli("top", path, "--by", by, "--json", "--top", "all").stdout)
        assert {row["name"]: (row["self"], row["self_percent"]) for row in found} == {
            name: (int(count), pytest.approx(float(percent), abs=0.006)) for percent, count, name in rows
        }
