"""An index together with the symbols that name its addresses."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ..index.reading.store import Index
from ..parsers.registry import FORMATS

if TYPE_CHECKING:
    from .profiles.profile import Profile


class Symbolized:
    """`symbols` and `sysroot` are the texts of the options. The code that reads them is imported only when needed."""

    def __init__(self, index: Index, symbols: Sequence[str] = (), sysroot: str | None = None) -> None:
        self.index, self._symbols, self._sysroot = index, symbols, sysroot
        self.original = index
        """As it was before `name_spans`."""

    @cached_property
    def profile(self) -> "Profile":
        from .profiles.profile import Profile

        return Profile(self.index, self._symbols, self._sysroot)

    def name_spans(self) -> list[str]:
        """Give spans that are named by an address their functions' names. Returns warnings about the files."""
        is_usual = any(FORMATS[source.format].names_spans_by_address for source in self.index.header.sources)
        if not (self._symbols or self._sysroot or (is_usual and len(self.index.catalog.mappings) > 1)):
            return []
        from .symbols.span_names import span_aliases

        aliases, warnings = span_aliases(self.profile)
        if aliases:
            self.index = self.index.renamed(aliases)
            del self.profile  # it is of the original
        return warnings
