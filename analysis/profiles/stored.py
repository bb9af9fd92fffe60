"""Sums over all samples, kept beside the index once they have been asked for. They go when it goes."""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b

import msgspec
import numpy as np

from ...index.store import Index
from ...parsers.arrays import Columns
from ...parsers.model import Array, Kind

MIN_SAMPLES = 10_000
"""Fewer are added up as quickly as a file is written."""

_Packed = dict[str, tuple[str, bytes]]


def stored(index: Index, name: str, compute: Callable[[], Columns], inputs: Sequence[Array] = ()) -> Columns:
    """What `compute` gives, which depends only on the index and on `inputs`. The last result of a name is kept."""
    header = index.header
    if header.counts[Kind.SAMPLE] < MIN_SAMPLES or header.origin.partial or "statistics" not in header.sections:
        return compute()
    path, key = index.path.with_name(f"sums-{name}"), blake2b(index.identity, digest_size=16)
    for values in inputs:
        key.update(np.ascontiguousarray(values).data)
    with suppress(OSError, msgspec.DecodeError):
        data = path.read_bytes()
        if data[:20] == _seal(key.digest(), data[20:]):
            packed = msgspec.msgpack.decode(data[20:], type=_Packed)
            return {name: np.frombuffer(values, dtype) for name, (dtype, values) in packed.items()}
    columns = compute()
    data = msgspec.msgpack.encode({name: (values.dtype.str, values.tobytes()) for name, values in columns.items()})
    with suppress(OSError), open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.writelines([_seal(key.digest(), data), data])
    return columns


def _seal(key: bytes, data: bytes) -> bytes:
    """A file that is damaged, half written or for other inputs does not match it."""
    return key + zlib.crc32(data).to_bytes(4)
