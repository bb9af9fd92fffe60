"""trace.dat, versions 6 and 7. Where its data lies is written last, so nothing is read while the file grows."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from ..contract import Args, Reader, Work

if TYPE_CHECKING:
    from ..source import Input
    from .args import Rereader


class TraceDatReader(Reader):
    """A locator is a record's position among the plain bytes of all pages: its offset, if nothing is compressed."""

    format = "tracedat"
    reads_any_time = True

    @classmethod
    def detect(cls, input: "Input") -> bool:
        return input.file.head.startswith(b"\x17\x08Dtracing")

    def finish(self, work: Work) -> bytes:
        from .decoding import read_trace

        return msgspec.msgpack.encode(read_trace(work, self.input.file))

    def args(self, locators: Sequence[int]) -> list[Args]:
        return self._rereader.args(locators)

    def offset(self, locator: int) -> int | None:
        return self._rereader.offset(locator)

    @cached_property
    def _rereader(self) -> "Rereader":
        from .args import Rereader

        return Rereader(self.input.file.whole(), self.saved)
