"""What every reader must do, checked on every trace under `traces/` that has a NAME.expected.json beside it."""

import gzip
import json
import math
import shutil
from random import Random

from fixture_traces import EXPECTED, READABLE, each, everything, plain_bytes, some_of_each_kind

from tracedive.analysis import TraceError

TABLES = {
    **{kind: ("stats", "--kind", kind) for kind in ("spans", "instants", "counters", "states")},
    "functions": ("top", "--by", "function"),
    "modules": ("top", "--by", "module"),
}
DEEPLY_CHECKED = some_of_each_kind(READABLE, 5)


def is_close(key, got, want, count=1):
    if not isinstance(want, int | float) or not isinstance(got, int | float):
        return got == want
    return abs(got - want) <= 2 * count if key.endswith("_ns") else math.isclose(got, want)  # each end rounds


@each(EXPECTED)
def test_gives_what_the_oracle_gave(cli, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    expected = EXPECTED[path]

    def run(command, *options):
        return cli(command, path.name, *options, *expected.get("args", []), "--json")

    def events(name):
        return [json.loads(line) for line in run("events", f"--name={name}").stdout.split("\n") if line]

    if "refused" in expected:
        refusal = run("info")
        assert (refusal.returncode, refusal.stderr.count("\n")) == (2, 1)
        assert all(word.lower() in refusal.stderr.lower() for word in expected["refused"])
        return
    info = json.loads(run("info").stdout)
    assert {kind: info["counts"][kind] for kind in expected.get("counts", {})} == expected.get("counts", {})
    assert set(expected.get("thread_names", [])) <= {thread["name"] for thread in info["threads"]}
    problems = {problem["kind"] for problem in info["problems"]}
    if "problems" in expected:
        assert bool(problems) == expected["problems"]
    else:  # oracles differ on whether spans that a recording's start or end cuts off are a problem
        assert problems <= {"unfinished", "unmatched_end"}
    for table in TABLES.keys() & expected.keys():
        rows = json.loads(run(*TABLES[table], "--top", "all").stdout)
        for name, fields in expected[table].items():
            fields = fields if isinstance(fields, dict) else {"count": fields}
            named = [row for row in rows if str(row["tid" if table == "states" else "name"]) == name]
            for key, want in fields.items():
                got = {"min": min, "max": max}.get(key, sum)([row[key] for row in named] or [0])
                assert is_close(key, got, want, fields.get("count", 1)), (table, name, key, got)
    for name, texts in expected.get("args_contain", {}).items():
        args = json.dumps([event["args"] for event in events(name)])
        assert [text for text in texts if json.dumps(text)[1:-1] not in args] == []
    for want in expected.get("events", []):
        assert any(all(is_close(key, event[key], want[key]) for key in want) for event in events(want["name"])), want


@each(READABLE)
def test_is_the_same_under_any_name_compressed_and_in_small_pieces(load, path, tmp_path):
    whole = everything(trace := load(path))
    copy = tmp_path / "copy.txt"
    if path.is_dir():
        shutil.copytree(path, copy)
    else:
        copy.write_bytes(gzip.compress(plain_bytes(path), 1))
    size = sum(file.size for file in trace.index.header.origin.files)
    jobs, pieces, chunks, blocks = (2, 9, 3, 7) if path in DEEPLY_CHECKED else (1, 3, 1, 2)
    piece_bytes, block_rows = max(size // pieces, 200), max(len(whole["events"]) // blocks, 5)
    again = load(copy, jobs=jobs, piece_bytes=piece_bytes, chunk_bytes=piece_bytes // chunks, block_rows=block_rows)
    assert everything(again) == whole


@each([path for path in READABLE if path.is_file()])
def test_cut_or_damaged_gives_a_trace_or_one_clear_line(load, path):
    data, random = plain_bytes(path)[:300_000], Random(path.name)
    for attempt in range(4 if path in DEEPLY_CHECKED else 2):
        damaged = bytearray(data[: random.randrange(len(data))] if attempt % 2 else data)
        for _ in range(0 if attempt % 2 else 8):
            damaged[random.randrange(len(data))] = random.randrange(256)
        try:
            trace = load(bytes(damaged))
        except TraceError as error:
            assert str(error)
            assert "\n" not in str(error)
        else:
            spans = [event for event in trace.events() if event.kind == "span"]
            assert len(spans) == trace.info()["counts"]["spans"] == sum(row["count"] for row in trace.stats())
            assert all(0 <= span.self_ns <= span.duration_ns for span in spans)
