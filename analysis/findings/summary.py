"""All that is said of a trace unasked: the findings, where the busy time went, its start-up and its processes."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...core.arrays import Columns
from ...core.model import Kind
from ...core.progress import silenced
from ..explain.path import strangers
from ..explain.processes import Process, process_tree
from ..profiles.stored import stored
from ..scope.selection import Scope
from ..symbolized import Symbolized
from ..tables.kinds import FUNCTIONS, SPANS, Statistics
from ..tables.table import Row
from ..timeline.busy import Basis, busy_of
from . import startup
from .beats import beats
from .finding import Finding
from .ranking import findings
from .suspect import Run

_RULES = b"12"
"""Changed with the rules, so that findings stored under others are not used."""
_BUSIEST = 5


class _Found(NamedTuple):
    findings: list[Finding]
    start_up: startup.StartUp | None


class Summary:
    """Each part is worked out when it is first asked for."""

    def __init__(self, trace: Symbolized, scope: Scope) -> None:
        self.trace, self.index, self._is_whole = trace, trace.index, scope == Scope()
        if not scope.has_range and (cut := self.index.header.cut_range):  # it keeps the spans that reach out of it
            scope = replace(scope, start_ns=cut[0], end_ns=cut[1])
        self.scope = scope

    @property
    def findings(self) -> list[Finding]:
        return self._found.findings

    @property
    def start_up(self) -> startup.StartUp | None:
        return self._found.start_up

    @cached_property
    def _found(self) -> _Found:
        """For the whole trace, it is kept beside the index."""
        index, profile = self.index, self.trace.profile
        if index.header.is_untimed or not len(index.rows):
            return _Found([], None)

        def find() -> Columns:
            run = Run(profile, self.scope)
            late, loops = beats(run)
            with silenced():
                found = _Found(findings(run, late, loops), startup.start_up(run, loops))
            return {"found": np.frombuffer(msgspec.msgpack.encode(found), np.uint8)}

        names = [_RULES, repr(index.aliases).encode(), profile.functions.symbols.data if profile.has_samples else b""]
        inputs = [np.frombuffer(each, np.uint8) for each in names]
        kept = stored(index, "findings", find, inputs, kinds=list(Kind)) if self._is_whole else find()
        return msgspec.msgpack.decode(kept["found"].data, type=_Found)

    @cached_property
    def busiest_threads(self) -> list[tuple[int, int]]:
        """Each with its busy time."""
        if self.index.header.is_untimed or not len(self.index.rows):
            return []
        run = Run(self.trace.profile, self.scope)
        busy = busy_of(self.index).between(*self.scope.limits(self.index)) * (run.has_thread & ~strangers(self.index))
        return [
            (t, int(busy[t]))
            for t in np.argsort(-busy, kind="stable")[:_BUSIEST].tolist()
            if busy[t] > busy.max() / 100
        ]

    @cached_property
    def busiest_names(self) -> list[Row]:
        """Spans by their busy self time; or functions by their samples, where those tell more."""
        counts, basis = self.index.header.counts, busy_of(self.index).basis
        is_sampled = any(basis[thread] == Basis.SAMPLES for thread, _ in self.busiest_threads[:1])
        if counts[Kind.SAMPLE] and (is_sampled or not counts[Kind.SPAN]):
            rows = Statistics(self.trace, self.scope, FUNCTIONS, by_work=True).rows(top=_BUSIEST)
            return [{"name": row["name"], "samples": row["self"]} for row in rows if row["self"]]
        rows = Statistics(self.trace, self.scope, SPANS, by_work=True).rows(top=_BUSIEST)
        return [{"name": row["name"], "busy_ns": row["busy_ns"]} for row in rows if row["busy_ns"]]

    def processes(self, most: int | None) -> tuple[list[Process], int]:
        """The tree of those that last longest, and how many are left out. A trace with no start-up has none."""
        return process_tree(self.index, self.start_up.thread, most) if self.start_up else ([], 0)

    def as_dict(self, top: int | None = None) -> dict[str, Any]:
        index, catalog = self.index, self.index.catalog.threads
        processes, left_out = self.processes(top)
        threads = [(catalog[thread], busy) for thread, busy in self.busiest_threads]
        return {
            "findings": [finding.as_dict(index) for finding in self.findings[:top]],
            "busiest_threads": [{"pid": t.pid, "tid": t.tid, "name": t.name, "busy_ns": busy} for t, busy in threads],
            "busiest_names": self.busiest_names,
            "start_up": self.start_up and startup.as_dict(index, self.start_up),
            "processes": [process.as_dict(index) for process in processes],
            "left_out": {"findings": len(self.findings[top:]) if top else 0, "processes": left_out},
        }
