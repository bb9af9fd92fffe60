"""The recorders of one run, and where each writes."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from ...core.errors import TraceError
from .ftrace import Ftrace
from .lttng import Lttng
from .perf import Perf
from .recorder import Flags, Job, Recorder
from .strace import Strace
from .sysprof import Sysprof

_RECORDERS: tuple[type[Recorder], ...] = (Lttng, Sysprof, Perf, Strace, Ftrace)
"""In the order in which they start: the slow ones first, and last the one that can leave the others out."""


class Plan(NamedTuple):
    job: Job
    recorders: list[Recorder]
    is_shared: bool
    """Whether the recording is a folder with a place for each recorder, and for the program's own files."""

    @classmethod
    def of(cls, job: Job, chosen: Mapping[str, Flags], wants_folder: bool) -> Self:
        if job.interval_ns and Perf.name not in chosen:
            raise TraceError("--interval is for perf: the other recorders have no rate to set")
        if job.whole_system and Strace.name in chosen and (len(chosen) == 1 or not (job.command or job.pid)):
            raise TraceError("strace cannot record the whole system: give --pid N, or a command after --")
        recorders = [kind(job, chosen[kind.name]) for kind in _RECORDERS if kind.name in chosen]
        return cls(job, recorders, wants_folder or len(recorders) > 1 or bool(job.collect))

    @property
    def name(self) -> str:
        return "recording" if self.is_shared else self.recorders[0].name

    @property
    def suffix(self) -> str:
        """Without one, the recording is a folder."""
        return "" if self.is_shared else self.recorders[0].suffix

    def outputs(self, place: str) -> dict[Recorder, str]:
        return {each: f"{place}/{each.name}{each.suffix}" if self.is_shared else place for each in self.recorders}
