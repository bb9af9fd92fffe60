"""No row is left out of JSON or CSV unasked, or without a count."""

import csv
import json
from collections import Counter
from random import Random

import numpy as np
import pytest

from tracedive.analysis import open_trace
from tracedive.analysis.tables import matching, table
from tracedive.analysis.tables.table import Table, by_column, sorted_parts
from tracedive.index.reading import name_statistics


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A hundred names in each of a trace and a profile; and 50 ticks."""
    monkeypatch.setattr(name_statistics, "_PART_ROWS", 16)
    monkeypatch.setattr(matching, "_MATCHED_ROWS", 16)
    monkeypatch.setattr(table, "_CHUNK_ROWS", 3)
    monkeypatch.chdir(tmp_path)
    events = [{"ph": "X", "name": f"f{n}", "ts": 200 * n, "dur": n + 1, "tid": n} for n in range(100)]
    events += [{"ph": "i", "name": "tick", "ts": n * n, "tid": 0} for n in range(50)]
    (tmp_path / "t.json").write_text(json.dumps(events))
    (tmp_path / "none.json").write_text(json.dumps([{"ph": "X", "name": "f0", "ts": 0, "dur": 0}]))
    (tmp_path / "p.folded").write_text("".join(f"f{n};f{n} {n + 1}\n" for n in range(100)))


@pytest.mark.parametrize(
    "command", ["stats t.json", "top p.folded", "tree p.folded --fold-recursion", "diff none.json t.json"]
)
def test_json_and_csv_have_every_row(cli, files, command):
    names = [f"f{n}" for n in reversed(range(100))]
    for top, expected in ([], names), (["--top=40"], names[:40]), (["--top=all"], names):
        assert [row["name"] for row in json.loads(cli(*command.split(), "--json", *top).stdout)] == expected
        rows = csv.DictReader(cli(*command.split(), *top, "--csv").stdout.splitlines())
        assert [row["name"] for row in rows] == expected


@pytest.mark.parametrize("command", ["stats t.json", "diff none.json t.json"])
def test_a_table_has_thirty_and_counts_the_rest(cli, files, command):
    done = cli(*command.split())
    assert (len(done.stdout.splitlines()), "70 more rows" in done.stderr) == (31, True)
    assert len(cli(*command.split(), "--top=all").stdout.splitlines()) == 101


def test_other_json_says_how_many_were_left_out(cli, files):
    for found in (json.loads(cli("periods", "t.json", "tick", "--json").stdout), open_trace("t.json").periods("tick")):
        assert (len(found["periods"]), found["left_out"]) == (30, 19)
    assert len(cli("periods", "t.json", "tick", "--csv").stdout.splitlines()) == 1 + 49
    found = json.loads(cli("info", "t.json", "--json", "--top=7").stdout)
    assert (len(found["threads"]), found["left_out"]) == (7, 93)
    assert len(json.loads(cli("info", "t.json", "--json").stdout)["threads"]) == 100


def test_index_has_no_rows_to_limit(cli, files):
    assert "unrecognized arguments: --top" in cli("index", "t.json", "--top=3").stderr


@pytest.mark.parametrize("command", ["stats", "events", "tree"])
@pytest.mark.parametrize("style", [[], ["--json"]])
def test_an_empty_result_names_the_term_to_blame(cli, files, command, style):
    done = cli(command, "t.json", "--where", "f1 absent dur>0", *style)
    assert (done.returncode, "no event of the trace passes name:absent" in done.stderr) == (0, True)


def test_every_where_holds(cli, files):
    rows = json.loads(cli("stats", "t.json", "--json", "--where=f1", "--where=dur<12us").stdout)
    assert [row["name"] for row in rows] == ["f10", "f1"]


@pytest.mark.parametrize("seed", range(30))
def test_parts_are_merged_in_order_a_few_chunks_at_a_time(tmp_path, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(table, "_CHUNK_ROWS", 4)
    parts = [
        [(random.randrange(1 + seed), random.choice("abc")) for _ in range(random.choice([0, 1, 4, 90]))]
        for _ in range(random.randint(2, 5))
    ]
    tables = (
        Table(np.array([name for _, name in part], object), list, {"n": np.array([n for n, _ in part], np.int64)})
        for part in parts
    )
    merged = list(sorted_parts(tables, by_column("n", reverse=True), None, tmp_path))
    rows = [(row.pop("n"), *row.values()) for part in merged for row in part.rows()]
    assert rows == sorted(sum(map(Counter, parts), Counter()).elements())
    assert bool(merged[0]) == bool(rows)
    assert max(map(len, merged)) <= 2 * 4 * len(parts)
