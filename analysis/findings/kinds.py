"""The kinds of finding. Rules name them too, and need not import the search for that."""

from typing import Literal, get_args

FindingKind = Literal["slow", "late", "wait", "storm", "serial"]
FINDING_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)
