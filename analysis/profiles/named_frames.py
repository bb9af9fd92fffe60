"""The function of each frame. Symbols are slow to read, so it is kept until a file that was looked for changes."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.arrays import Columns
from ...core.model import Array
from ...index.reading.store import Index
from ..symbols.files import Files, split_offset, state_of
from .functions import Functions, functions_of_frames
from .packed_names import PackedNames
from .stored import stored

if TYPE_CHECKING:
    from ..symbols.naming import Naming

_ARRAYS = ("module", "kind", "line", "address")
_KERNEL_SETTINGS = ("random/boot_id", "kptr_restrict", "perf_event_paranoid")
"""These decide what /proc/kallsyms shows."""


class NamedFrames(NamedTuple):
    functions: Functions
    of_frame: Array
    failures: dict[str, str]
    """By module, why its file was of no use."""
    warnings: list[str]


def named_frames(
    index: Index,
    symbols: Sequence[str],
    sysroots: Sequence[Path | None],
    name: Callable[[], tuple["Naming", list[str]]],
) -> NamedFrames:
    """Each machine has a sysroot. `name` reads the symbols, and says what is wrong with those that were given."""

    def compute() -> Columns:
        naming, warnings = name()
        functions, of_frame = functions_of_frames(index, naming)
        texts = [functions.module_names, naming.failures, warnings]
        columns = {
            "texts": _encode(texts),
            "seen": _encode([files.seen for files in naming.searches]),
            "of_frame": of_frame,
        }
        names = functions.symbols
        columns |= {"names": np.frombuffer(names.data, np.uint8), "starts": names.starts, "stops": names.stops}
        return columns | {name: getattr(functions, name) for name in _ARRAYS}

    def is_current(columns: Columns) -> bool:
        for files, seen in zip(map(Files, sysroots), json.loads(columns["seen"].tobytes()), strict=True):
            for path in seen:
                files.regular(path)
            if files.seen != seen:
                return False
        return True

    given = [split_offset(argument)[0] for argument in symbols]
    if all(map(os.path.isfile, given)):  # what a pipe will give cannot be told beforehand
        inputs = _encode([symbols, list(map(state_of, given)), list(map(str, sysroots)), *_machine()])
        columns = stored(index, "names", compute, [inputs], is_current)
    else:
        columns = compute()
    names = PackedNames(columns["names"].data, columns["starts"], columns["stops"])
    modules, failures, warnings = json.loads(columns["texts"].tobytes())
    functions = Functions(names, module_names=modules, **{name: columns[name] for name in _ARRAYS})
    return NamedFrames(functions, columns["of_frame"], failures, warnings)


def _encode(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _machine() -> list[object]:
    facts: list[object] = [*os.uname(), os.geteuid(), os.environ.get("HOME")]
    for setting in _KERNEL_SETTINGS:
        with suppress(OSError):
            facts.append(Path("/proc/sys/kernel", setting).read_text())
    return facts
