"""The names that a capture carries: JIT maps, a copy of kallsyms, and the bundle that `sysprof-cli` appends."""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.arrays import distinct
from ...core.model import MAX_TIME_NS, Array, FrameKind, Problem
from ..common.address_maps import AddressMaps
from ..common.call_chains import ChainFrames
from ..common.symbol_tables import find_ranges, parse_kallsyms
from ..contract import Sink
from .records import ByteOrder, Capture, text

SAMPLE_NAME = "sample"
"""A capture does not say which event was sampled."""
_KALLSYMS, _BUNDLE = "/proc/kallsyms", "__symbols__"
SYMBOL_FILES = (_KALLSYMS, _KALLSYMS + ".gz", _BUNDLE, _BUNDLE + ".gz")

_MAX_FILE_BYTES = 64 << 20
_MAX_NAME_BYTES = 1 << 16
_NAMES_AT_ONCE = 1 << 14
_RECORD = np.dtype([("start", "u8"), ("end", "u8"), ("pid", "u4"), ("name", "u4"), ("tag", "u4"), ("padding", "u4")])

BAD_SYMBOLS = Problem(
    "bad_symbols", f"An embedded symbol file is damaged, or over {_MAX_FILE_BYTES >> 20} MB, and was left out."
)

FileChunk = tuple[int, int, bool]
"""Where its data starts and stops in the capture, and whether it ends its file."""


def known_name(symbol: str) -> str:
    """Sysprof calls an address that it cannot name `In File PATH+0x…`."""
    return "" if symbol.startswith("In File ") else symbol


class _Names:
    """The string ids of a table's symbols. Each name is decoded when it is first hit."""

    def __init__(self, count: int, name_at: Callable[[int], str]) -> None:
        self._name_at = name_at
        self._ids = np.append(np.full(count, -1, np.int32), np.int32(0))

    def ids(self, places: Array, out: Sink) -> Array:
        """A place of -1 has the id 0."""
        if len(new := places[self._ids[places] < 0]):
            new = new[distinct(new)[0]]
            self._ids[new] = out.strings(list(map(self._name_at, new.tolist())))
        ids: Array = self._ids[places]
        return ids


class _Bundle:
    """Records of run-time address ranges by pid, ended by one of zeros, and then their strings.

    It holds only symbols that samples hit, so all its names are needed.
    """

    def __init__(self, data: bytes, order: ByteOrder, out: Sink) -> None:
        records = np.frombuffer(data, _RECORD.newbyteorder(order), len(data) // _RECORD.itemsize)
        records = records[: np.append((records["start"] == 0) & (records["end"] == 0), True).argmax()]
        records = records[np.lexsort((records["start"], records["pid"]))]
        self._starts, self._ends = (records[name].astype(np.uint64) for name in ("start", "end"))
        self._pids, offsets = (records[name].astype(np.int64) for name in ("pid", "name"))
        firsts, places = distinct(offsets)
        batches = np.array_split(offsets[firsts], 1 + len(firsts) // _NAMES_AT_ONCE)
        ids = [out.strings([_name_at(data, start) for start in batch.tolist()]) for batch in batches]
        self._names = np.concatenate(ids)[places]

    def names(self, pids: Array, addresses: Array) -> Array:
        """The string id of the record that holds each address, or 0."""
        found = np.zeros(len(pids), np.int64)
        for pid in pids[distinct(pids)[0]].tolist():
            first, stop = np.searchsorted(self._pids, [pid, pid + 1])
            if first < stop:
                rows = np.flatnonzero(pids == pid)
                places = find_ranges(self._starts[first:stop], self._ends[first:stop], addresses[rows])
                found[rows] = np.where(places < 0, 0, self._names[places + first])
        return found


def _name_at(data: bytes, start: int) -> str:
    end = data.find(b"\0", start, start + _MAX_NAME_BYTES)
    return known_name(data[start:end].decode(errors="replace")) if start and end > 0 else ""


class EmbeddedSymbols:
    """`damaged` has the offsets of the files that could not be read."""

    def __init__(self, capture: Capture, files: dict[str, list[FileChunk]], out: Sink) -> None:
        self.damaged: list[int] = []
        self._kernel = parse_kallsyms(self._file(capture, files, _KALLSYMS))
        self._kernel_names = _Names(len(self._kernel.names), lambda place: text(self._kernel.names[place]))
        self.has_bundle = bool(bundle := self._file(capture, files, _BUNDLE))
        self._bundle = _Bundle(bundle, capture.order, out)

    def _file(self, capture: Capture, files: dict[str, list[FileChunk]], path: str) -> bytes:
        """The first copy of a file, or as much of it as a capture that was cut short has."""
        packed = path + ".gz" in files
        chunks = files.get(path + ".gz" if packed else path, [])
        unpacker, content = zlib.decompressobj(zlib.MAX_WBITS | 16), bytearray()
        for start, stop, is_last in chunks:
            data = capture.source.read(start, stop)
            try:
                content += unpacker.decompress(data, _MAX_FILE_BYTES + 1 - len(content)) if packed else data
            except zlib.error:
                break
            if len(content) > _MAX_FILE_BYTES:
                break
            if is_last or start == chunks[-1][0]:
                return bytes(content)
        if chunks:
            self.damaged.append(chunks[0][0])
        return b""

    def namer(self, jit: dict[int, str], maps: AddressMaps) -> Callable[[Sink, ChainFrames], Array]:
        """Gives the ids of frames. `maps` are those by which the bundle was made."""
        addresses = np.array(sorted(jit), np.uint64)
        return partial(self._frame_ids, addresses, _Names(len(jit), lambda place: jit[int(addresses[place])]), maps)

    def _frame_ids(self, jit: Array, jit_names: _Names, maps: AddressMaps, out: Sink, frames: ChainFrames) -> Array:
        """Frames that nothing here names are left for `--symbols` and `--sysroot`."""
        exact = frames.addresses + frames.is_caller
        in_jit = find_ranges(jit, jit + np.uint64(1), exact)
        names = jit_names.ids(in_jit, out)
        in_kernel = frames.kinds == FrameKind.KERNEL
        rows = np.flatnonzero(in_kernel & (names == 0))
        places = find_ranges(self._kernel.starts, self._kernel.ends, frames.addresses[rows])
        names[rows] = self._kernel_names.ids(places, out)
        rows = np.flatnonzero(names == 0)
        names[rows] = self._bundle.names(frames.pids[rows], frames.addresses[rows])
        # Where two files were mapped at one address, the bundle has the later one's names.
        rows = rows[(names[rows] != 0) & ~in_kernel[rows]]
        mappings, places = maps.look_up(frames.pids[rows], np.full(len(rows), MAX_TIME_NS), frames.addresses[rows])
        is_mapped = np.array([bool(mapping.path) for mapping in mappings], bool)[places]
        names[rows[is_mapped & (out.mappings(mappings)[places] != frames.mappings[rows])]] = 0
        is_jit = in_jit >= 0
        kinds, addresses = np.where(is_jit, FrameKind.JS, frames.kinds), np.where(is_jit, exact, frames.addresses)
        return out.frames(names, frames.mappings, kinds, addresses)
