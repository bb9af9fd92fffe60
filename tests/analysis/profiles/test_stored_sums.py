"""The sums that are kept beside an index."""

import json

import pytest

from tracedive.analysis.profiles import named_frames, stored, top
from tracedive.index.reading.name_statistics import stack_counts


@pytest.fixture
def totals(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "MIN_SAMPLES", 0)
    (path := tmp_path / "samples").write_text("0x1000 5\n0x1010 2\n0x2000 1\n")

    def totals(*options):
        return {row["name"]: row["total"] for row in json.loads(cli("top", path, "--json", *options).stdout)}

    return totals


def test_the_stacks_are_read_only_once(totals, monkeypatch):
    assert totals() == {"[unknown]": 8}
    monkeypatch.delattr(top, "_tally")
    assert totals() == {"[unknown]": 8}


def test_other_symbols_and_scopes_give_other_sums(totals, tmp_path):
    table = tmp_path / "jit.map"
    assert totals() == {"[unknown]": 8}
    table.write_text("1000 20 f\n")
    assert totals("--symbols", table) == {"f": 7, "[unknown]": 1}
    table.write_text("1000 10 f\n1010 1000 g\n")
    assert totals("--symbols", table) == {"f": 5, "g": 3}
    assert totals("--where", "name=other") == {}
    assert totals() == {"[unknown]": 8}


@pytest.mark.parametrize("damage", [lambda data: data[:25], lambda data: data[:-1] + b"\x7f", lambda _: b""])
def test_damaged_sums_are_made_again(totals, tmp_path, damage):
    totals()
    paths = list(tmp_path.glob("cache/*/sums-*"))
    assert paths
    for path in paths:
        assert not path.stat().st_mode & 0o077
        path.write_bytes(damage(path.read_bytes()))
    assert totals() == {"[unknown]": 8}


def test_names_are_read_again_when_a_file_comes_or_goes(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "MIN_SAMPLES", 0)
    (path := tmp_path / "samples").write_text("address,module\n0x1000,/app\n")
    (root := tmp_path / "root").mkdir()

    def advice():
        return cli("top", path, "--sysroot", root).stderr

    assert "/app is not under" in advice()
    (root / "app").write_text("text")
    assert "/app is not an ELF file" in advice()
    with monkeypatch.context() as patch:
        patch.delattr(named_frames, "functions_of_frames")
        assert "/app is not an ELF file" in advice()
    (root / "app").write_bytes(b"\x7fELF" + bytes(20))
    assert "/app is a damaged ELF file" in advice()
    (root / "app").unlink()
    assert "/app is not under" in advice()


@pytest.mark.parametrize("lines", [10, 500])
def test_the_index_has_the_sums_of_stacks_that_repeat(load, lines):
    trace = load(b"".join(b"main;f%d %d\n" % (n % 2, n % 2 + 1) for n in range(lines)), block_rows=64)
    assert (stack_counts(trace.index) is not None) == (lines == 500)
    assert {row["name"]: row["self"] for row in trace.top()} == {"f0": lines // 2, "f1": lines, "main": 0}
