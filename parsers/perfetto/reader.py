"""Perfetto's protobuf traces, read in two rounds, since a packet depends on others that may lie anywhere.

1. Workers find the packets of a piece (`scanning`) and put their fields aside as tables (`decoding`).
2. This process follows each writer's state (`sequences`), and gathers `clocks`, `tracks` and `interned` data.
3. Workers give the packets their times (`placing`), and emit `events`, `samples`, `system` and `kernel` data.

A locator is a position in the `stream`: that of a packet, or of a kernel event inside one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from ...core.columns import return_freed_memory
from ..contract import Args, Reader, Work
from ..source import Input
from .framing import Framing
from .stream import Stream

if TYPE_CHECKING:
    from .args import ArgsReader, Saved
    from .reading import Reading


class PerfettoReader(Reader):
    format = "perfetto"
    _reading: "Reading"

    @classmethod
    def detect(cls, input: Input) -> bool:
        return Framing(input.file.read, input.file.size).is_trace(input.file.head)

    def advance(self, work: Work) -> None:
        if not hasattr(self, "_reading"):
            from .reading import Reading

            self._reading = Reading(self.input.file, work.out)
        self._reading.scan(self.input.file, work)

    def settle(self, work: Work) -> None:
        self._reading.settle(work)

    def finish(self, work: Work) -> bytes:
        saved = self._reading.finish(work)
        del self._reading
        return_freed_memory()
        return saved

    def args(self, locators: Sequence[int]) -> list[Args]:
        return self._args.args(locators)

    def offset(self, locator: int) -> int | None:
        return self._stream.offset(locator)

    @cached_property
    def _saved(self) -> "Saved":
        from .args import Saved

        return msgspec.msgpack.decode(self.saved, type=Saved)

    @cached_property
    def _stream(self) -> Stream:
        return Stream(self.input.file, self._saved.inserts)

    @cached_property
    def _args(self) -> "ArgsReader":
        from .args import ArgsReader

        return ArgsReader(self._stream, self._saved)
