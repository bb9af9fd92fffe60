"""The names and types of the many fields that are only passed on. `scripts/perfetto_tables.py` writes the tables."""

import gzip
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec


class Field(msgspec.Struct, array_like=True, gc=False):
    name: str
    kind: Literal["text", "signed", "unsigned", "bool", "double", "message"]
    is_repeated: bool
    fields: "dict[int, Field]"
    value_names: dict[int, str]


@cache
def known_fields(table: Literal["ftrace_events", "typed_args"]) -> dict[int, Field]:
    """The payloads of an ftrace event, or Chromium's messages in a track event, by number."""
    data = gzip.decompress(Path(__file__).with_name(f"{table}.json.gz").read_bytes())
    return msgspec.json.decode(data, type=dict[int, Field])
