"""Names that differ only in their numbers, such as `step#16` and `step#17`, have one *pattern*: `step#N`."""

import re

# An address is a name of its own, and so is a word that goes on after its digits: `conv2d`.
_NUMBER = re.compile(r"(0x[0-9a-fA-F]+)|(?<![0-9])[0-9]+(?![0-9A-Za-z])")


def pattern_of(name: str) -> str:
    return _NUMBER.sub(lambda found: found[1] or "N", name)


def pattern_instead(name: str, occurs: bool) -> str | None:
    """The pattern to try for a name that has too few events: its own, or if it has none, the text as a pattern."""
    if occurs:
        return None if (pattern := pattern_of(name)) == name else pattern
    return name if "N" in name else None
