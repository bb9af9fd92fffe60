"""Several recordings of one run in the explorer."""

import json
import shlex

from one_run import APP, FOLDER, PERF, STRACE, TRUTH
from screen import explore

LOOKUP = TRUTH["spans"][4]


def test_tabs_of_one_run_can_be_merged_and_opened_again(cli):
    screen = explore(APP, STRACE)
    assert "look like one run" in screen.text
    screen.keys(":merge<enter>")
    assert len(screen.session.slots) == 3 and screen.tab.context.trace.index.header.format == "chrome+strace"
    screen.keys(f":merge {PERF}<enter>I/perf-data<enter>")
    assert "perf.data.gz (perf-data): not shifted" in screen.text
    words = shlex.split(screen.keys("TY").clipboard)
    assert words[:5] == ["tracedive", "--merge", str(APP), str(STRACE), str(PERF)]
    assert "chrome+strace+perf-data" in cli(*words[1:]).stdout


def test_other_tabs_get_no_word_and_one_tab_has_nothing_to_merge(tmp_path):
    (other := tmp_path / "other.json").write_text(json.dumps([{"ph": "X", "name": "a", "ts": 0, "dur": 1, "tid": 999}]))
    assert "one run" not in explore(other, STRACE).text
    assert "nothing to merge with" in explore(other).keys(":merge<enter>").text


def test_rows_name_their_source_and_marks_keep_to_it():
    screen = explore(FOLDER)
    screen.keys("/name=futex tid:23458 dur>50ms dur<70ms<enter>ma")
    call = screen.event
    assert call.source == STRACE.name and 0 < call.start_ns - LOOKUP["start_ns"] < LOOKUP["duration_ns"]
    assert screen.keys("/save_cache<enter>").event.tid == 23912
    assert screen.keys("'a").event == call
    assert explore(STRACE).keys("'a").event.duration_ns == call.duration_ns
    labels = [line[:20].split()[:1] for line in screen.keys(":threads player<enter>").lines]
    assert {"app", "lttng", "perf", "strace"} <= {label[0].partition(".")[0] for label in labels if label}
