"""Real recordings with one planted cause each. `truth.json` has its time, and the words that name it."""

import json

import pytest
from paths import ROOT


@pytest.mark.parametrize("truth", sorted(ROOT.glob("tests/puzzles/*/truth.json")), ids=lambda path: path.parent.name)
def test_the_first_finding_lies_on_the_symptom_and_names_the_cause(truth, cli, monkeypatch):
    monkeypatch.chdir(truth.parent)
    known = json.loads(truth.read_text())
    findings = json.loads(cli("summary", *known["open"], "--json").stdout)["findings"]
    if not known["symptom"]:
        assert findings == []
        return
    first, zero = findings[0], json.loads(cli("info", known["open"][0], "--json").stdout)["start_ns"]
    start, end = (zero + round(known["symptom"][edge] * 1e9) for edge in ("from_s", "to_s"))
    shared = min(end, first["start_ns"] + first["duration_ns"]) - max(start, first["start_ns"])
    assert shared >= max(first["duration_ns"] / 2, (end - start) / 10)
    for words in known["cause"]:
        assert any(word in first["title"] + first["cause"] for word in ([words] if isinstance(words, str) else words))
