"""Traces that are several files. This and the formats' `companions` run at start-up, so they import little."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

WHOLE_FOLDER = "*"
GLANCE_BYTES = 1 << 12
SYMBOLS_SUFFIX = ".symbols"

_COMPRESSED_SUFFIXES = ("gz", "xz", "bz2", "zst")


class Folder(NamedTuple):
    """What a format may ask about the files of a folder, on this machine or another, by their names."""

    head: Callable[[str], bytes]
    """The first `GLANCE_BYTES`; none unless it is a plain file that can be read."""
    is_unknown: Callable[[str], bool] = lambda _: False
    """Whether it is certain to be no trace by itself."""


Companions = dict[str, list[str]]
"""Names of files that make one trace, by a pattern for them all. `WHOLE_FOLDER` brings in the other files too."""


def unpacked_name(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix in _COMPRESSED_SUFFIXES else name


def is_in_symbols_folder(path: str) -> bool:
    """Such a folder lies beside a recording, with copies of the traced machine's files."""
    return f"{SYMBOLS_SUFFIX}/" in path


def local_head(folder: str, name: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path := os.path.join(folder, name)):  # noqa: PTH113, PTH118
            with open(path, "rb") as file:  # noqa: PTH123
                return file.read(GLANCE_BYTES)
    return b""
