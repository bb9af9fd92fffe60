"""pprof's protobuf, as Go, gperftools and pprof-rs write it.

It has no signature, so detection sees every file. The rest of the reader is imported only once a profile is found.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec

from ..contract import Args, Reader, Work
from ..protobuf.message import BYTES, VARINT, Malformed, Message, fields, read_field
from ..source import Input

_MESSAGES = (1, 2, 3, 4, 5, 6, 11)
_TAGS = {number << 3 | (BYTES if number in _MESSAGES else VARINT) for number in range(1, 16)} | {13 << 3 | BYTES}
_SAMPLE_TYPE, _TYPE_FIELDS = 1 << 3 | BYTES, {1 << 3, 2 << 3, 3 << 3}
_GLANCE_FIELDS = 256
_MAX_FIELD_HEAD = 20


def _is_sample_type(data: bytes) -> bool:
    """A packet of Perfetto has the same field number."""
    return 0 < len(data) <= 12 and {tag for tag, _ in fields(data)} <= _TYPE_FIELDS


class PprofReader(Reader):
    """A locator is where a sample's field starts. `saved` has the strings of the labels, by their numbers."""

    format = "pprof"

    @classmethod
    def detect(cls, input: Input) -> bool:
        head, at, met = input.file.head, 0, set()
        for _ in range(_GLANCE_FIELDS):
            try:
                tag, size, at = read_field(head, at)
            except Malformed:
                break
            if tag not in _TAGS:
                return False
            if at > len(head):
                break
            if tag == _SAMPLE_TYPE and not _is_sample_type(head[at - size : at]):
                return False
            met.add(tag >> 3)
        return 1 in met and bool(met & {2, 4, 6})

    def finish(self, work: Work) -> bytes:
        from .pprof_tables import read_profile

        return msgspec.msgpack.encode(read_profile(self.input, work))

    def args(self, locators: Sequence[int]) -> list[Args]:
        return [self._labels(at) if self._texts else {} for at in locators]

    @cached_property
    def _texts(self) -> dict[int, str]:
        return msgspec.msgpack.decode(self.saved, type=dict[int, str])

    def _labels(self, at: int) -> Args:
        """A key can come several times, and then has a list."""
        _, size, end = read_field(self.input.file.read(at, at + _MAX_FIELD_HEAD), 0)
        labels: dict[str, list[str | int]] = {}
        for label in Message(self.input.file.read(at + end - size, at + end)).children(3):
            value = self._texts.get(label.number(2), "") if label.number(2) else label.number(3)
            labels.setdefault(self._texts.get(label.number(1), ""), []).append(value)
        return {key: values[0] if len(values) == 1 else values for key, values in labels.items()}
