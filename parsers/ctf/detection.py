"""Telling CTF's files from others, without importing what reads them."""

from ..source import Source

_PACKED = ("", ".gz", ".xz", ".bz2", ".zst")


def is_metadata(source: Source) -> bool:
    return source.name.rpartition("/")[2] in [f"metadata{suffix}" for suffix in _PACKED]
