"""The files `NAME.TID` of one `strace -ff` are one trace."""

import re
from collections.abc import Sequence

from ..folders import Companions, Folder, unpacked_name

_LINE = rb"(?m)^[ \d:.()+]*(?:\[[^]\n]*\] +)*(?:\w+\(.*(?:\) += |<unfinished)|\+\+\+ |--- SIG)"


def thread_of(name: str) -> tuple[str, int] | None:
    """The NAME and the TID in a file's name."""
    found = re.fullmatch(r"([^/]*)\.([1-9][0-9]{0,8})", unpacked_name(name))
    return (found[1], int(found[2])) if found else None


def companions(names: Sequence[str], folder: Folder, is_named: bool) -> Companions:
    """Rotated logs of any format are also called `NAME.1` and `NAME.2`, so the content has to agree."""
    groups: Companions = {}
    for name in names:
        if thread := thread_of(name):
            groups.setdefault(f"{thread[0]}.*", []).append(name)
    return {
        pattern: group
        for pattern, group in groups.items()
        if len(group) > 1 and (is_named or any(re.search(_LINE, folder.head(name)) for name in group))
    }
