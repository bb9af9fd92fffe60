"""Spans that are named by an address, such as `0x401136` from `-finstrument-functions`."""

import re
from bisect import bisect_right

import numpy as np

from ...core.model import Kind
from ...index.layout import FRAME
from ...index.reading.name_statistics import has_statistics, span_names
from ...index.reading.store import Index
from ..profiles.profile import Profile
from ..scope.selection import Scope, select
from .demangling import demangled
from .naming import Naming

_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,16}")
_BATCH = 1 << 16


def span_aliases(profile: Profile) -> tuple[dict[int, str], list[str]]:
    """By string id, the names of such spans' functions; and warnings about the files."""
    index = profile.index
    # A reader that knows where programs were loaded lists them as mappings whose bias is that address.
    mappings = index.catalog.mappings
    loaded = sorted((each.bias, id) for id, each in enumerate(mappings) if each.addressing == "relative")
    if not index.header.counts[Kind.SPAN] or not (profile.symbols or loaded):
        return {}, []
    addresses = _addresses(index)
    frames = np.zeros(len(addresses), FRAME)
    frames["address"] = np.array(list(addresses.values()), np.uint64)
    places = [bisect_right(loaded, (address, len(mappings))) for address in addresses.values()]
    frames["mapping"] = [loaded[place - 1][1] if place else 0 for place in places]
    naming = Naming(frames, mappings, index.header, profile.symbol_files, profile.machines)
    found = zip(addresses, naming.symbol.tolist(), strict=True)
    aliases = {id: demangled(naming.symbols[symbol].name) for id, symbol in found if symbol >= 0}
    return aliases, [] if profile.has_samples else profile.refusals + naming.warnings


def _addresses(index: Index) -> dict[int, int]:
    """By string id."""
    is_name = np.zeros(index.string_count, bool)
    is_name[span_names(index)] = True
    for spans in () if has_statistics(index) else select(index, Scope(), [Kind.SPAN]):
        is_name[spans["name"]] = True
    names, found = np.flatnonzero(is_name), dict[int, int]()
    for first in range(0, len(names), _BATCH):
        ids = names[first : first + _BATCH]
        texts = zip(ids.tolist(), index.strings(ids), strict=True)
        found |= {id: int(text, 16) for id, text in texts if _ADDRESS.fullmatch(text)}
    return found
