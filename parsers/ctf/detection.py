"""Telling CTF's files from others, without importing what reads them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..folders import WHOLE_FOLDER, Companions, Folder, unpacked_name

if TYPE_CHECKING:
    from ..source import Source

STREAM_MAGICS = (b"\xc1\x1f\xfc\xc1", b"\xc1\xfc\x1f\xc1")
_METADATA_MAGICS = (b"\x57\x1d\xd1\x75", b"\x75\xd1\x1d\x57")
_METADATA = rb"(?s)%b|%b|\x1e|.*?(?:/\* CTF |\btypealias\s|\btrace\s*\{)" % _METADATA_MAGICS


def is_metadata(source: "Source") -> bool:
    return unpacked_name(source.name.rpartition("/")[2]) == "metadata"


def is_note(source: "Source") -> bool:
    """Beside streams that start with the magic number: text, or a copy of the metadata."""
    is_other = b"\0" not in source.head or source.head.startswith(_METADATA_MAGICS)
    return is_other and not any(magic in source.head for magic in STREAM_MAGICS)


def companions(names: Sequence[str], folder: Folder, is_named: bool) -> Companions:
    """A file of a trace stands for the folder that holds it. A stream need not start with the magic number."""

    def is_part(name: str) -> bool:
        return name == "metadata" or folder.head(name).startswith(STREAM_MAGICS) or folder.is_unknown(name)

    has_streams = "metadata" in names and any(folder.head(name).startswith(STREAM_MAGICS) for name in names)
    if has_streams or re.match(_METADATA, folder.head("metadata")):
        return {WHOLE_FOLDER: list(filter(is_part, names))}
    return {}
