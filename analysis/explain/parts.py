"""A stretch set against a typical one, part by part."""

import re
from dataclasses import dataclass

import numpy as np

from ...core.arrays import unique
from ...core.model import Array, FrameKind, Kind
from ..profiles.functions import UNKNOWN as UNKNOWN_FUNCTION
from ..profiles.profile import Profile
from ..timeline.waits import are_idle
from .stretch import UNKNOWN, Share, Shares, Stretch

_STACKS_READ = 2048
_TELLS_NOTHING = re.compile(r"\[unknown]|\((?:root|anonymous)\)|__libc_start_|_start$|start_thread$|(?:__)?clone3?$")


@dataclass
class Part:
    name: str
    detail: str
    this: Share
    typical: Share
    is_state: bool = False
    note: str = ""

    @property
    def extra(self) -> float:
        return self.this.amount - self.typical.amount

    @property
    def label(self) -> str:
        name = "waiting for a CPU" if self.is_state and self.name == "runnable" else self.name
        detail = f" in {self.detail}" if self.is_state else f" {self.detail}"
        return name + (detail if self.detail else "") + (f", {self.note}" if self.note else "")


def compared(division: str, this: Stretch, typical: Stretch | None) -> list[Part]:
    """By one of a stretch's ways to divide its time. The part that adds most is first."""
    if not (own := getattr(this, division)):
        return []
    usual: Shares = getattr(typical, division) if typical else {}
    if division == "states" and typical and not usual:
        usual = {(UNKNOWN, ""): Share(typical.duration)}
    return sorted(paired(own, usual, division == "states"), key=lambda part: (-part.extra, part.name, part.detail))


def paired(own: Shares, usual: Shares, is_state: bool = False) -> list[Part]:
    return [Part(*key, own.get(key, Share(0)), usual.get(key, Share(0)), is_state) for key in own | usual]


def by_function(profile: Profile, stretch: Stretch) -> Shares:
    """Samples by their innermost function, in the order of `top`."""
    from ..profiles.top import Top
    from ..scope.selection import Scope, select

    tracks = frozenset(profile.index.rows.track[stretch.rows.samples].tolist())
    scope = Scope(stretch.start, stretch.end, tracks)
    table = Top(profile, scope).table(top=200)
    evidence: dict[int, int] = {}
    for samples in select(profile.index, scope, [Kind.SAMPLE]):
        functions, firsts = np.unique(profile.stacks.innermost(samples["key"]), return_index=True)
        evidence = dict(zip(functions.tolist(), samples["id"][firsts].tolist(), strict=True)) | evidence
    return {
        (row["name"], row["module"] if row["name"] == UNKNOWN_FUNCTION else ""): Share(
            row["self"], 0, evidence.get(function)
        )
        for function, row in zip(table.groups.tolist(), table.rows(), strict=True)
        if row["self"]
    }


def hot_stack(profile: Profile, this: Stretch, typical: Stretch | None) -> tuple[list[str], int | None]:
    """The functions on most of the stacks that it has over the typical one, innermost first; and one such sample."""
    (ids, stacks, weight), (_, usual, usual_weight) = (_stacks(profile, each) for each in (this, typical))
    extra = len(stacks) * weight - len(usual) * usual_weight
    if len(stacks) < 3 or extra <= 0:
        return [], None
    functions = unique(stacks[stacks > 0])
    added = _holding(stacks, functions) * weight - _holding(usual, functions) * usual_weight
    common = functions[added * 2 >= extra]
    best = int(np.isin(stacks, common).sum(1).argmax())
    shown = [id for id in stacks[best][::-1].tolist() if id in common]
    # The program's own functions tell more than the way through the kernel.
    own = [id for id in shown[1:] if profile.functions.kind[id] != FrameKind.KERNEL]
    path = map(profile.functions.name, shown[:1] + own if own else shown)
    return [name for name in dict.fromkeys(path) if not _TELLS_NOTHING.match(name)], int(ids[best])


def _stacks(profile: Profile, stretch: Stretch | None) -> tuple[Array, Array, float]:
    """Some of its samples that are not idle, a row of functions for each, and how many samples each stands for."""
    batches = list(stretch.events(stretch.rows.samples)) if stretch else []
    working = [samples["id"][~are_idle(samples) & (samples["key"] > 0)] for samples, _ in batches]
    if not (count := sum(len(ids) * weight for ids, (_, weight) in zip(working, batches, strict=True))):
        return np.zeros(0, np.int64), np.zeros((0, 1), np.int64), 0
    ids = np.concatenate(working)
    ids = ids[:: -(-len(ids) // _STACKS_READ)]
    return ids, profile.stacks.unwind(profile.index.gather("key", ids)), count / len(ids)


def _holding(stacks: Array, functions: Array) -> Array:
    """On how many stacks each of these functions is."""
    ordered = np.sort(stacks, axis=1)
    once = np.sort(ordered[np.diff(ordered, axis=1, prepend=0) != 0])
    return once.searchsorted(functions, "right") - once.searchsorted(functions)
