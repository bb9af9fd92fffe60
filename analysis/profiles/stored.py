"""Results that take all samples or all symbols, kept beside the index once they have been asked for."""

import os
import zlib
from _blake2 import blake2b  # hashlib would load OpenSSL
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import msgspec
import numpy as np

from ...core.arrays import Columns
from ...core.model import Array, Kind
from ...index.layout import VERSION
from ...index.reading.store import Index

MIN_SAMPLES = 1000
"""Fewer are added up as quickly as a file is written."""

_Packed = dict[str, tuple[str, memoryview]]


def stored(
    index: Index,
    name: str,
    compute: Callable[[], Columns],
    inputs: Sequence[Array] = (),
    is_current: Callable[[Columns], bool] = lambda _: True,
    kinds: Sequence[Kind] = (Kind.SAMPLE,),
) -> Columns:
    """What `compute` gives, which depends on the index, `inputs` and whatever `is_current` checks. A name keeps one."""
    header = index.header
    if (
        sum(header.counts[kind] for kind in kinds) < MIN_SAMPLES
        or header.origin.partial
        or "statistics" not in header.sections
    ):
        return compute()
    path, key = index.path.with_name(f"sums-{name}"), blake2b(index.identity, digest_size=16)
    key.update(VERSION.to_bytes(4))
    for values in inputs:
        key.update(np.ascontiguousarray(values).data)
    with suppress(OSError, msgspec.DecodeError):
        data: bytes | memoryview = memoryview(path.read_bytes())
        if data[:20] == _seal(key.digest(), data[20:]):
            packed = msgspec.msgpack.decode(data[20:], type=_Packed)
            columns = {name: np.frombuffer(values, dtype) for name, (dtype, values) in packed.items()}
            if is_current(columns):
                return columns
    columns = compute()
    data = msgspec.msgpack.encode(
        {name: (values.dtype.str, np.ascontiguousarray(values).data) for name, values in columns.items()}
    )
    with suppress(OSError), open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.writelines([_seal(key.digest(), data), data])
    return columns


def _seal(key: bytes, data: bytes | memoryview) -> bytes:
    """A file that is damaged, half written or for other inputs does not match it."""
    return key + zlib.crc32(data).to_bytes(4)
