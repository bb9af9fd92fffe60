"""Profiles of Firefox, xpcshell and samply: raw or processed JSON, and the text and sample objects of 2012.

Detection sees every JSON file, so the rest of the reader is imported only once a profile has been found.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

from ...core.errors import TraceError
from ...core.model import BAD_LINE
from ..contract import Args, Reader, StartOver, Work
from ..json.layout import Layout, Members, openings
from ..json.values import decode_args
from ..source import Input, Source

if TYPE_CHECKING:
    from .legacy import TextProfile
    from .payloads import Payloads

_FIRST_KEY = re.compile(
    rb'\{\s*+"(?:libs|meta|format|label|threads|processes|counters|pages|pausedRanges|shared|sources|profile(?!s")\w*'
    rb'|allocations|configuration)"'
)
# Folded stacks can start with the same letters, but end in a count.
_TEXT = re.compile(
    rb"(?:\A\xef\xbb\xbf|^)s-(?!.* \d+\r?$).*+\n[scldntmrfL]-.*+"
    rb"(?:\n[scldntmrfL]-.*+|(?!\n[scldntmrfL]-))(?:\n[A-Za-z]-|\s*+\Z)",
    re.MULTILINE,
)
_CHROME_KEYS = ("traceEvents", "ph")
_GLANCE_BYTES = 2 << 20
_MAX_TRIES = 64
"""Of lines that start like a profile. Each may cost a pass over the file."""


class GeckoReader(Reader):
    format = "gecko"
    _text: "TextProfile | None" = None

    @classmethod
    def detect(cls, input: Input) -> bool:
        return _find_json(input.file) is not None or _is_text(input.file)

    def advance(self, work: Work) -> None:
        """Only the text is written as the program runs."""
        source = self.input.file
        if _is_text(source) and not _find_json(source):
            from .legacy import TextProfile

            self._text = self._text or TextProfile(work.out)
            self._text.advance(source, work)
        elif self._text:
            raise StartOver

    def finish(self, work: Work) -> bytes:
        if self._text:
            return b""
        if not (opening := _find_json(self.input.file)):
            raise TraceError(f"{self.input.name} is not a Gecko profile: it has no meta and threads, and no s- lines")
        from .profile import read_profile

        start, after_junk = opening
        work.out.problem(BAD_LINE, 0, after_junk)
        return read_profile(self.input.file, start, work)

    def args(self, locators: Sequence[int]) -> list[Args]:
        return decode_args(self.encoded_args(locators))

    def encoded_args(self, locators: Sequence[int]) -> list[bytes]:
        return self._payloads.at(locators) if self.saved else [b"{}"] * len(locators)

    def offset(self, locator: int) -> int | None:
        return self._payloads.offset(locator) if self.saved else locator

    @cached_property
    def _payloads(self) -> "Payloads":
        from .payloads import Payloads

        return Payloads(self.input.file, self.saved)


def _is_text(source: Source) -> bool:
    return (b"\ns-" in source.head or b"s-" in source.head[:5]) and bool(_TEXT.search(source.head))


def _find_json(source: Source) -> tuple[int, bool] | None:
    """Where the profile starts, and whether a program's output comes before it."""
    tries = count(1)
    for start, after_junk in openings(source):
        if _FIRST_KEY.match(source.head, start):
            if next(tries) > _MAX_TRIES:
                break
            for part in (replace(source, size=min(source.size, _GLANCE_BYTES)), source):
                layout = Layout(part, start)
                members, _, reason = layout.walk(start + 1, _CHROME_KEYS)
                if reason in _CHROME_KEYS:
                    return None
                # Unless it is plainly a profile, the rest of a large file might still hold Chrome's events.
                if _is_profile(layout, members, plainly=not reason and part.size < source.size):
                    return start, after_junk
                if reason or part.size == source.size:
                    break
            if not after_junk:
                break
        elif not after_junk and source.head[start + 1 : start + 200].lstrip().startswith((b'"', b"{")):
            break
    return None


def _is_profile(layout: Layout, members: Members, plainly: bool) -> bool:
    if "profile" in members and "threads" not in members:
        members = layout.members(members["profile"])
    if "profileJSON" in members:
        return True
    if "meta" not in members:
        return False
    if {"interval", "startTime"} <= layout.members(members["meta"]).keys():
        return bool(members.keys() & {"threads", "libs", "shared"})
    return "threads" in members and not plainly
