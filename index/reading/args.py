"""Args stay in the trace. They are read again, by the format's own reader, when they are asked for."""

import threading
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from ...core.arrays import unique
from ...core.errors import TraceError
from ...core.model import Array
from ...parsers.contract import Args, Reader, decode_json
from ...parsers.registry import reader_named
from ..origin import check_unchanged, open_input
from .store import Events, Index, kept_on_index

NO_ARGS = b"{}"

_encode = msgspec.json.Encoder().encode
_Fetch = Callable[[Reader, list[int]], list[Any]]
_Merge = Callable[[Any, Any], Any]


def read_args(events: Events) -> list[Args]:
    """Each event's args; a span's are its begin's, updated by its end's. They may be shared: do not change them."""
    args: list[Args] = _read(events, lambda reader, locators: reader.args(locators), {}, dict.__or__).tolist()
    return args


def encoded_args(events: Events) -> Array:
    """The same as an array of bytes, each a JSON object on one line. Args that are JSON already are not decoded."""
    return _read(
        events,
        lambda reader, locators: reader.encoded_args(locators),
        NO_ARGS,
        lambda begin, end: _encode(decode_json(begin) | decode_json(end)),
    )


@kept_on_index(32)
def _reader(index: Index, number: int) -> "tuple[Reader, threading.Lock]":
    source, saved = index.header.sources[number], index.section(f"saved.{number}")
    return reader_named(source.format)(open_input(source.origin, index.path.parent), saved.tobytes()), threading.Lock()


def _read(events: Events, fetch: _Fetch, empty: object, merge: _Merge) -> Array:
    index, locators, to_end = events.index, events["locator"], events["to_end"]
    paired = np.flatnonzero(to_end)
    wanted = np.concatenate([locators, locators[paired] + to_end[paired]])
    if len(sources := index.header.sources) == 1:
        found = _read_source(index, 0, wanted, fetch)
    else:
        # An end is in its begin's source, whatever its locator; or else in a later part of a rotated recording.
        recordings = np.array([source.recording for source in sources])
        begins, ends = events["source"][paired], index.sources_of(wanted[len(locators) :])
        is_rotated = np.bincount(recordings)[recordings[begins]] > 1
        numbers = np.concatenate([events["source"], np.where(is_rotated, ends, begins)])
        found = np.empty(len(wanted), object)
        for number in unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            found[rows] = _read_source(index, number, wanted[rows] - sources[number].locators[0], fetch)
    args, at_ends = found[: len(locators)], found[len(locators) :]
    for pair in np.flatnonzero(at_ends != np.array([empty], object)).tolist():
        args[paired[pair]] = merge(args[paired[pair]], at_ends[pair])
    return args


def _read_source(index: Index, number: int, locators: Array, fetch: _Fetch) -> Array:
    wanted, places = np.unique(locators, return_inverse=True)
    check_unchanged(origin := index.header.sources[number].origin)
    try:
        reader, lock = _reader(index, number)
        with lock:
            return np.fromiter(fetch(reader, wanted.tolist()), object, len(wanted)).take(places)
    except (OSError, ValueError, LookupError) as error:
        raise TraceError(f"cannot read args from {origin.name}: has it changed? ({error})") from error
