"""The Common Trace Format, 1.8 and 2: a folder that LTTng, barectf, Zephyr or `perf data convert` wrote."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from ..contract import Args, Reader, Work
from ..source import Input
from .detection import STREAM_MAGICS, is_metadata

if TYPE_CHECKING:
    from .args import Places


class CtfReader(Reader):
    """Every new trace is offered to `detect`, so the rest of the package is imported only when it is needed."""

    format = "ctf"
    reads_folders = True

    @classmethod
    def detect(cls, input: Input) -> bool:
        if input.is_folder:
            return any(map(is_metadata, input.files))
        if input.file.head.startswith(STREAM_MAGICS):
            raise TraceError(f"{input.name} is a CTF stream; give the folder that holds it and its metadata file")
        return False

    def finish(self, work: Work) -> bytes:
        from .session import read_session

        return read_session(self.input, work)

    @cached_property
    def _places(self) -> "Places":
        from .args import Places
        from .streams import stream_files

        return Places(self.input, stream_files(self.input), self.saved)

    def args(self, locators: Sequence[int]) -> list[Args]:
        return self._places.args(locators)

    def offset(self, locator: int) -> int | None:
        return self._places.offset(locator)
