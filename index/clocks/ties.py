"""Time bases, and the groups that ties join them into. A group's ties form a tree: there is one way between any two."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...core.model import MAX_TIME_NS, ClockId, Problem


class Base(NamedTuple):
    """What times can count from: a clock of one boot, or the zero of one recording."""

    clock: ClockId
    boot: int = 0
    format: str = ""
    recording: int | None = None


class Tie(NamedTuple):
    """A time on `start`, plus `offset_ns`, is that moment on `end`."""

    start: Base
    end: Base
    offset_ns: int
    by: str
    error_ns: int | None
    """None if nothing bounds it."""
    why: str = ""
    problem: Problem | None = None


@dataclass(eq=False)
class Group:
    offsets: dict[Base, int]
    """What to add to a time on each base for the group's own."""
    first_ns: int = MAX_TIME_NS
    last_ns: int = -MAX_TIME_NS

    @property
    def recordings(self) -> list[int]:
        return [base.recording for base in self.offsets if base.recording is not None]


class Ties:
    def __init__(self, ranges: dict[Base, tuple[int, int]]) -> None:
        self._groups = {base: Group({base: 0}, *range_ns) for base, range_ns in ranges.items()}
        self._ties: defaultdict[Base, list[Tie]] = defaultdict(list)

    @property
    def groups(self) -> list[Group]:
        return list(dict.fromkeys(self._groups.values()))

    def group(self, base: Base) -> Group:
        return self._groups.setdefault(base, Group({base: 0}))

    def are_joined(self, one: Base, other: Base) -> bool:
        return self.group(one) is self.group(other)

    def between_groups(self, tie: Tie) -> int:
        """The offset that it would put between the times of its two groups."""
        return tie.offset_ns + self.group(tie.end).offsets[tie.end] - self.group(tie.start).offsets[tie.start]

    def join(self, tie: Tie) -> None:
        """Nothing changes if they are joined already, so the best ties must come first."""
        moved, kept, offset = self.group(tie.start), self.group(tie.end), self.between_groups(tie)
        if moved is kept:
            return
        if len(moved.offsets) > len(kept.offsets):
            moved, kept, offset = kept, moved, -offset
        kept.offsets |= {base: own + offset for base, own in moved.offsets.items()}
        if moved.first_ns <= moved.last_ns:
            kept.first_ns = min(kept.first_ns, moved.first_ns + offset)
            kept.last_ns = max(kept.last_ns, moved.last_ns + offset)
        self._groups |= dict.fromkeys(moved.offsets, kept)
        self._ties[tie.start].append(tie)
        self._ties[tie.end].append(tie)

    def ways_to(self, goal: Base) -> Iterator[tuple[Base, tuple[Tie, ...]]]:
        """Each base of its group, with the ties that lead from there to it."""
        waiting: list[tuple[Base, tuple[Tie, ...]]] = [(goal, ())]
        while waiting:
            yield (found := waiting.pop())
            base, way = found
            onward = (tie for tie in self._ties[base] if not way or tie is not way[0])
            waiting += [(tie.end if tie.start == base else tie.start, (tie, *way)) for tie in onward]
