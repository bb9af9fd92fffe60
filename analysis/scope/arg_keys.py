"""Which args events have: their keys, to complete a word, and their values on one line."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from msgspec.json import encode

from ...core.model import Kind
from ...index.reading.args import encoded_args
from ...index.reading.store import Index
from ...parsers.contract import decode_json
from .selection import Scope, select

_MAX_BYTES = 1 << 16
_MAX_DEPTH = 4
_BLOCKS = 16
_EVENTS = 200
_BRIEF_ARGS = 24


def sampled_arg_keys(index: Index, scope: Scope, also: int | None = None) -> list[str]:
    """Dotted paths, from one event of each name early in the scope, and from the event `also`."""
    by_name: dict[int, int] = {}
    for events in islice(select(index, scope, [Kind.SPAN, Kind.INSTANT]), _BLOCKS):
        names, firsts = np.unique(events["name"], return_index=True)
        by_name |= zip(names[:_EVENTS].tolist(), events["id"][firsts[:_EVENTS]].tolist(), strict=True)
    ids = [*islice(by_name.values(), _EVENTS), *([] if also is None else [also])]
    found = encoded_args(index.events(ids)).tolist() if ids else []
    return sorted({path for args in found if len(args) <= _MAX_BYTES for path, _ in _leaves(decode_json(args))})


def args_in_brief(args: bytes) -> str:
    """`key=value`, with only the last part of each path. Those that name something come first."""
    if len(args) > _MAX_BYTES:
        return args[:400].decode(errors="ignore")
    leaves = list(islice(_leaves(decode_json(args)), _BRIEF_ARGS))
    leaves.sort(key=lambda leaf: not leaf[0].lower().endswith(("name", "url", "file", "path")))
    return " ".join(
        f"{path.rpartition('.')[2]}={value if isinstance(value, str) else encode(value).decode()}"
        for path, value in leaves
    )


def _leaves(args: dict[str, Any], depth: int = 1) -> Iterator[tuple[str, Any]]:
    for key, value in args.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from ((f"{key}.{path}", inner) for path, inner in _leaves(value, depth + 1))
        else:
            yield key, value
