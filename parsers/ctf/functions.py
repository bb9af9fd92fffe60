"""`-finstrument-functions`: calls that are known by an address, and the files that those addresses lie in."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from ...core.model import Array, Edge, Id, Mapping
from ..contract import Sink
from ..kernel.lookup import Lookup, last_rows
from ..kernel.recorder import Events, Fields, Recorder
from ..kernel.threads import ThreadTable
from .decoder import Values

_PROVIDERS = ("lttng_ust_cyg_profile", "lttng_ust_cyg_profile_fast")
CALLS = {f"{provider}:func_{side}" for provider in _PROVIDERS for side in ("entry", "exit")}
LOADS = {
    "lttng_ust_statedump:bin_info",
    "lttng_ust_statedump:build_id",
    "lttng_ust_lib:load",
    "lttng_ust_lib:build_id",
    "lttng_ust_dl:dlopen",
    "lttng_ust_dl:dlmopen",
    "lttng_ust_dl:build_id",
}


@dataclass
class Functions:
    addresses: set[int] = field(default_factory=set)
    callers: set[int] = field(default_factory=set)
    """Thread ids."""
    loads: list[tuple[int, Values]] = field(default_factory=list)
    """The thread and the payload of each event of `LOADS`."""


class CallRecorder:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._names = Lookup(self._name)
        self.functions = Functions()

    def _name(self, signed: list[int]) -> Array:
        addresses = [address % (1 << 64) for address in signed]
        self.functions.addresses.update(addresses)
        return self._recorder.out.strings(list(map(hex, addresses)))

    def add(self, name: str, events: Events, fields: Fields) -> None:
        addresses = fields.numbers("addr")
        category = self._recorder.out.string(name.partition(":")[0])
        # The fast kind does not say which function returns.
        names = self._names(addresses) if addresses is not None and addresses.ndim == 1 else 0
        edge = Edge.BEGIN if name.endswith("_entry") else Edge.UNWINDING_END
        self._recorder.mark(events, names, category, edge=edge, apart=True)
        threads = np.abs(events.thread)
        self.functions.callers.update(threads[last_rows(threads)].tolist())


def list_files(found: list[Functions], thread_table: ThreadTable, out: Sink) -> None:
    """Intern a mapping for each file with a called function in it, so that its symbols can be found."""
    pids = {thread_table.pid(thread) for functions in found for thread in functions.callers}
    called = sorted({address for functions in found for address in functions.addresses})
    files: dict[tuple[Id, int], Values] = {}
    for functions in found:
        for thread, load in functions.loads:
            if thread_table.pid(thread) in pids and isinstance(start := load.get("baddr"), int):
                files.setdefault((thread_table.pid(thread), int(start)), {}).update(load)
    for (pid, start), load in files.items():
        path, size = load.get("path"), load.get("memsz")
        if (
            isinstance(path, str)
            and isinstance(size, int)
            and bisect_left(called, start) < bisect_left(called, start + size)
        ):
            out.mappings([Mapping(path.rpartition("/")[2], path, _build_id(load), pid, start, "relative")])


def _build_id(load: Values) -> str:
    id = load.get("build_id")
    return "".join(f"{byte:02x}" for byte in id if isinstance(byte, int)) if isinstance(id, list) else ""
