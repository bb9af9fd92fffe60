"""The four recordings of one run under `traces/together`, and their true answers."""

import json

from paths import TRACES

FOLDER = TRACES / "together"
APP, STRACE, PERF, LTTNG = ALL = [FOLDER / name for name in ("app.json.gz", "strace.log.gz", "perf.data.gz", "lttng")]
TRUTH = json.loads((FOLDER / "truth.json").read_text())
WALL_NS = TRUTH["wall_minus_monotonic_ns"]
AHEAD_NS = {APP: 0, STRACE: WALL_NS, PERF: 0, LTTNG: WALL_NS}
"""Of each one's times, against the monotonic clock."""
