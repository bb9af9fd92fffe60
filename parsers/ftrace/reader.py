"""ftrace text: the `trace` and `trace_pipe` files, `trace-cmd report`, atrace and systrace pages."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from ..common.clock_comment import commented_clock
from ..contract import Args, Cursor, Reader, Work
from ..source import Input
from .pages import blocks, has_blocks, is_page, plain_text
from .syntax import FIRST_EVENT

if TYPE_CHECKING:
    from .decoding import Reading

_TRACER = re.compile(rb"(?:^|\A\xef\xbb\xbf)# tracer: ", re.MULTILINE)
_ATRACE = re.compile(rb"^TRACE:\r*\n", re.MULTILINE)
_NO_DURATIONS = re.compile(rb"^# tracer: function_graph\r*\n(?:#.*\n)*?#(?!.*DURATION).*FUNCTION CALLS", re.MULTILINE)
_BARE_FIELDS = re.compile(rb": (?:sched_\w+: \w*comm=.{0,16} \w*pid|sys_\w+: __syscall_nr)=0x[0-9a-f]+ \(\d+\)")
_UNTIMED_GRAPH = re.compile(rb"^ *\d+\) .*\| |^ +\| .*\(\)", re.MULTILINE)
"""Without `funcgraph-abstime` its times are sums of all the durations before."""


class FtraceReader(Reader):
    """A locator is the offset of the event's line."""

    format = "ftrace"

    @classmethod
    def detect(cls, input: Input) -> bool:
        _refuse_binary(input)
        source, head = input.file, input.file.head
        if is_page(source):
            return has_blocks(source)
        return bool(_TRACER.search(head) or FIRST_EVENT.search(head))

    def reads_any_part(self) -> bool:
        return not (is_page(self.input.file) or _UNTIMED_GRAPH.search(self.input.file.head))

    def advance(self, work: Work) -> None:
        _refuse_binary(self.input)
        source = self.input.file
        if _NO_DURATIONS.search(source.head):
            raise TraceError(
                f"{self.input.name} is a function graph with no duration column; "
                "record it again after: echo 1 > options/funcgraph-duration"
            )
        if _BARE_FIELDS.search(source.head):
            raise TraceError(
                f"{self.input.name} was printed as bare fields, which loses markers and the meaning of events; "
                "save it again after: echo 0 > options/fields"
            )
        if not is_page(source):
            self._reading.scan(work, source, self._cursor)
        elif not work.is_growing:
            for block, start in blocks(source):
                self._reading.scan(work, block, Cursor(start))

    def settle(self, work: Work) -> None:
        self._reading.settle(work)

    def finish(self, work: Work) -> bytes:
        self._reading.finish(work)
        clock, anchors = commented_clock(self.input.file)  # the kernel does not name its `trace_clock`
        work.out.clock(clock, *anchors, *self._reading.anchors)
        return b""

    @cached_property
    def _reading(self) -> "Reading":
        from .decoding import Reading

        return Reading()

    @cached_property
    def _cursor(self) -> Cursor:
        """It starts after what atrace prints first."""
        head = self.input.file.head
        atrace = _ATRACE.search(head)
        return Cursor(atrace.end() if atrace and not FIRST_EVENT.search(head, 0, atrace.start()) else 0)

    def args(self, locators: Sequence[int]) -> list[Args]:
        from .args import read_args

        return read_args(plain_text(self.input.file), locators)


def _refuse_binary(input: Input) -> None:
    head = input.file.head
    if (atrace := _ATRACE.search(head[:1024])) and re.match(rb"x[\x01\x5e\x9c\xda]", head[atrace.end() :]):
        raise TraceError(f"{input.name} was compressed by atrace -z; record it without -z, and compress it with gzip")
