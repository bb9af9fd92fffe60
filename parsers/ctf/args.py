"""An event's payload, decoded from its locator when it is shown."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np

from ...core.model import Array
from ..contract import Args
from ..source import Input
from .batches import MAX_EVENT_BYTES, Batch, Stretch
from .columns import Columns
from .decoder import Decoder, Enumerated, Undecodable
from .packets import Blocks, Packet, packet_sections, read_header
from .schema import Field, Integer, Ranges, Schema, Section, StreamClass, is_text, within
from .streams import Folder, Run

_PLACE = np.dtype([("locator", "<i8"), ("offset", "<i8"), ("limit", "<i8"), ("file", "<i4")])
_FIRST_WINDOW_BYTES = 512
_STRETCH_BITS = 1 << 17
_BATCH_STRETCHES = 128


def save_places(runs: list[Run]) -> bytes:
    return b"".join(run.packets[list(_PLACE.names or ())].astype(_PLACE).tobytes() for run in runs)


class Places:
    """Where each packet is, in order of locator."""

    def __init__(self, input: Input, folders: dict[int, Folder], saved: bytes) -> None:
        self._input, self._folders = input, folders
        self._packets = np.frombuffer(saved, _PLACE)
        self._locators = np.ascontiguousarray(self._packets["locator"])

    def _rows(self, locators: Array | Sequence[int]) -> Array:
        return np.searchsorted(self._locators, locators, "right") - 1

    def offset(self, locator: int) -> int | None:
        if (row := self._rows([locator])[0]) < 0:
            return None
        return int(self._packets["offset"][row] + (locator - self._locators[row]) // 8)

    def args(self, locators: Sequence[int]) -> list[Args]:
        wanted = np.array(locators, np.int64)
        rows = self._rows(wanted)
        found: list[Args] = [{} for _ in range(np.count_nonzero(rows < 0))]
        wanted, rows = wanted[len(found) :], rows[len(found) :]
        if not len(wanted):
            return found
        # Events that lie close together in one packet are read together.
        cuts = np.flatnonzero(np.diff(rows) | np.diff(wanted // _STRETCH_BITS)) + 1
        places = self._packets[rows[np.append(0, cuts)]].tolist()
        packets = [Packet(file, offset, limit=limit, locator=locator) for locator, offset, limit, file in places]
        for file, groups in groupby(zip(packets, np.split(wanted, cuts), strict=True), lambda group: group[0].file):
            schema, blocks = self._folders[file].schema, Blocks(self._input.files[file])
            stretches = enumerate(_stretch(schema, blocks, *group) for group in groups)
            for (_, stream), some in groupby(stretches, lambda each: (each[0] // _BATCH_STRETCHES, each[1][0])):
                found += _payloads(Batch(stream, packet_sections(schema, blocks), [each for _, (_, each) in some]))
        return found


def _stretch(schema: Schema, blocks: Blocks, packet: Packet, locators: Array) -> tuple[StreamClass, Stretch]:
    """From the first of these events to the end of the last."""
    try:
        header, id = read_header(schema, blocks, packet.offset)
    except Undecodable:
        raise ValueError("a packet's header is damaged") from None
    stream, window = schema.streams[id], _FIRST_WINDOW_BYTES
    skipped = (int(locators[0]) - packet.locator) // 8 // stream.grain * stream.grain
    starts, limit = locators - (packet.locator + skipped * 8), packet.limit - skipped * 8
    last = int(starts[-1])
    while True:
        data = blocks.read(packet.offset + skipped, packet.offset + skipped + last // 8 + window)
        try:
            Decoder(data, last, limit, header.sections).event(stream)
        except Undecodable:
            if window < min(MAX_EVENT_BYTES, (limit - last) // 8 + 2):
                window *= 8
                continue
        return stream, Stretch(packet, skipped, data, starts)


def _payloads(batch: Batch) -> list[Args]:
    found: list[Args] = [{}] * len(batch.id)
    for event, rows in batch.by_class(np.arange(len(found))):
        members = {name: field for name, field in event.payload.members.items() if not _is_hidden(name)}
        payloads: Iterator[Args]
        if all(is_text(field) or (isinstance(field, Integer) and field.bits) for field in members.values()):
            columns = batch.columns(rows, Section.PAYLOAD, event)
            values = zip(*(_values(columns, *member) for member in members.items()), strict=True)
            payloads = map(dict, map(partial(zip, members), values))
        else:
            payloads = map(_shown, batch.decode(rows, Section.PAYLOAD))
        for row, payload in zip(rows.tolist(), payloads, strict=False):
            found[row] = payload
    return found


def _values(columns: Columns, name: str, field: Field) -> list[Any]:
    if not isinstance(field, Integer):
        texts, places = columns.texts(name, MAX_EVENT_BYTES)
        return list(map(texts.__getitem__, places.tolist()))
    numbers = columns.integers(name).view(np.int64 if field.signed else np.uint64)
    values: list[int] = (numbers != 0 if field.is_boolean else numbers).tolist()
    return list(map(cache(partial(_label, field.labels)), values)) if field.labels else values


def _label(labels: dict[str, Ranges], value: int) -> int | str:
    return next((name for name, ranges in labels.items() if within(value, ranges)), int(value))


def _is_hidden(name: str) -> bool:
    """LTTng puts such a field before each sequence."""
    return name.startswith("_") and name.endswith("_length")


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shown(member) for name, member in value.items() if not _is_hidden(name)}
    if isinstance(value, list):
        return list(map(_shown, value))
    return _label(value.labels, value) if isinstance(value, Enumerated) else value
