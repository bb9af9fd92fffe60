"""C++ and Rust names as people write them. That is slow, so it is done only for names that are shown."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

_PREFIXES = ("_Z", "_R")
_UNPRINTED = re.compile(r"[CD][0-5]|17h[0-9a-f]{16}E.*|\.llvm\..*|(?<=_Z)L|Cs[0-9a-zA-Z]*_\d+\w+$")
"""Variants of constructors and destructors, Rust's hashes and instantiating crates, and internal linkage."""


def demangled(name: str) -> str:
    return _demangle(name) if name.startswith(_PREFIXES) else name


def look_alikes(names: Iterable[str]) -> dict[str, str]:
    """Demangles just those of some names that may then read the same as another."""
    outlines = {name: _UNPRINTED.sub("", name) for name in names if name.startswith(_PREFIXES)}
    counts = Counter(outlines.values())
    return {name: demangled(name) for name, outline in outlines.items() if counts[outline] > 1}


@lru_cache(maxsize=1 << 16)
def _demangle(name: str) -> str:
    from demangle import demangle

    return demangle(name)
