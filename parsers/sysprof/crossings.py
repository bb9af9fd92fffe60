"""Keeping apart the real threads that write marks to one group.

Two spans *cross* if they partly overlap, which those of one real thread cannot. So two names that cross anywhere get
different tracks, and never nest. Other names go with those that they most often lie within or contain.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...core.arrays import count_below, pick, ranges, run_lengths, run_starts
from ...core.model import Array

MAX_OPEN = 256
"""Where more spans than this are open on average, each is compared only with the last so many that start within it."""
MAX_NAMES = 512
RARE = MAX_NAMES
"""Stands for any name but the `MAX_NAMES` commonest. It gets no track."""
_SELDOM = 0.1
_ALWAYS = 0.999  # a long parent may not have ended yet
_PAIRS_AT_ONCE = 1 << 17


class Spans(NamedTuple):
    """Of one group and process, in order of start."""

    start: Array
    end: Array
    name: Array

    def pick(self, rows: Array | slice) -> "Spans":
        return Spans(*(pick(column, rows) for column in self))


class Place(NamedTuple):
    """Where the spans of a name go."""

    track: int = 0
    is_fixed: bool = False
    """If not, a span may come from any thread: it goes with the shortest fixed span around it, where there is one."""


@dataclass
class Relations:
    """How the names of one group lie to each other. Names are numbered up to `RARE`, in order of appearance."""

    crossing: set[tuple[int, int]] = field(default_factory=set)
    within: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By outer and inner name, how often one span lies in another. Every span lies in itself."""
    crossing_namesakes: int = 0
    """How often spans of one name cross. Which of their threads a span within them is on, nothing tells."""
    uncompared: int = 0

    @classmethod
    def find(cls, spans: Spans, first: int) -> "Relations":
        """The spans before `first` are still open from earlier, and have been compared with each other already."""
        found, inner, base = cls(), spans.pick(slice(first, None)), int(spans.name.max(initial=0)) + 1
        ties = run_starts(spans.start)
        earlier = np.maximum(ties - first, 0).repeat(run_lengths(ties, len(spans.start)))
        firsts, counts, found.uncompared = _starting_within(spans, inner, earlier)
        for outers, inners in _pairs(firsts, counts):
            names = spans.name.take(outers) * base + inner.name.take(inners)
            overruns = np.flatnonzero(inner.end.take(inners) > spans.end.take(outers))
            is_later = inner.start.take(inners.take(overruns)) > spans.start.take(outers.take(overruns))
            crossing = _count_pairs(names.take(overruns[is_later]), base)
            for pair, count in crossing.items():
                if RARE in pair:
                    found.uncompared += count
                elif pair[0] == pair[1]:
                    found.crossing_namesakes += count
                else:
                    found.crossing.add(pair)
            within = _count_pairs(names, base) - _count_pairs(names.take(overruns), base)
            found.within.update({pair: count for pair, count in within.items() if RARE not in pair})
        return found

    def __add__(self, other: "Relations") -> "Relations":
        namesakes, uncompared = self.crossing_namesakes + other.crossing_namesakes, self.uncompared + other.uncompared
        return Relations(self.crossing | other.crossing, self.within + other.within, namesakes, uncompared)

    def __sub__(self, part: "Relations") -> "Relations":
        namesakes, uncompared = self.crossing_namesakes - part.crossing_namesakes, self.uncompared - part.uncompared
        return Relations(self.crossing, self.within - part.within, namesakes, uncompared)

    def tracks(self, older: "Relations") -> dict[int, Place]:
        """A name is fixed if it crosses another, contains one of those, or always lies on one track.

        `older` leaves out the newest spans. Where a capture is cut, those may lack a parent that had not ended yet.
        """
        foes = defaultdict(set)
        for first, second in self.crossing:
            foes[first].add(second)
            foes[second].add(first)
        names = foes.keys() | {outer for outer, inner in self.within if inner in foes}
        family_of = {name: _Family({name}, foes.get(name, set())) for name in sorted(names)}

        def certainty(pair: tuple[int, int]) -> float:
            """A true parent holds all of its child's spans, and chance gives less."""
            count = self.within[pair[1], pair[1]]
            return min(self.within[pair], count) / (count + 1)

        pairs = sorted(pair for pair in self.within if names >= set(pair))
        for outer, inner in sorted(pairs, key=certainty, reverse=True):
            small, large = sorted((family_of[outer], family_of[inner]), key=lambda family: len(family.names))
            if small is not large and large.take(small):
                family_of.update(dict.fromkeys(small.names, large))

        tracks: list[_Family] = []
        for family in sorted(dict.fromkeys(family_of.values()), key=lambda family: -len(family.names)):
            if not any(track.take(family) for track in tracks):
                tracks.append(family)
        numbers = {name: number for number, track in enumerate(tracks) for name in track.names}

        # A name that always lies within one of a track's, and seldom within another track's, does that by chance.
        always, often, usual = set(), defaultdict(set), defaultdict(set)
        for (outer, inner), count in self.within.items():
            if outer in numbers and (share := count / max(self.within[inner, inner], 1)) >= _SELDOM:
                often[inner].add(numbers[outer])
                if share >= 1 - _SELDOM:
                    usual[inner].add(numbers[outer])
                    if share >= _ALWAYS or 0 < older.within[inner, inner] <= older.within[outer, inner]:
                        always.add(inner)
        places = {name: Place(min(each), name in always and len(often[name]) == 1) for name, each in usual.items()}
        return places | {name: Place(number, True) for name, number in numbers.items()}


@dataclass(eq=False)
class _Family:
    """Names that share a track, and those that cross any of them."""

    names: set[int]
    foes: set[int]

    def take(self, other: "_Family") -> bool:
        if not self.foes.isdisjoint(other.names):
            return False
        self.names |= other.names
        self.foes |= other.foes
        return True


def track_numbers(spans: Spans, tracks: dict[int, Place]) -> Array:
    by_name = np.zeros((2, RARE + 1), np.int64)
    by_name[:, list(tracks)] = np.transpose(list(tracks.values()))
    numbers: Array = by_name[0].take(spans.name)
    is_fixed = by_name[1].take(spans.name)
    placed, loose = np.flatnonzero(is_fixed), np.flatnonzero(is_fixed == 0)
    if not len(loose):
        return numbers
    inner = spans.pick(loose)
    outer = spans.pick(placed)
    firsts, counts, _ = _starting_within(outer, inner, count_below(inner.start, outer.start))
    rows = np.flatnonzero(counts)
    rows = rows[np.argsort((spans.end - spans.start)[placed[rows]], kind="stable")]
    placed, outer, shortest = placed[rows], spans.pick(placed[rows]), np.full(len(loose), len(rows))
    for outers, inners in _pairs(firsts[rows], counts[rows]):
        holds = inner.end[inners] <= outer.end[outers]
        np.minimum.at(shortest, inners[holds], outers[holds])
    is_held = shortest < len(placed)
    numbers[loose[is_held]] = numbers[placed[shortest[is_held]]]
    return numbers


def _starting_within(outer: Spans, inner: Spans, earlier: Array) -> tuple[Array, Array, int]:
    """For each outer span, the first inner one that starts within it and their count; and how many counts were cut.

    `earlier` is how many start before it.
    """
    stops = count_below(inner.start, outer.end)
    counts = stops - earlier
    if counts.sum() <= MAX_OPEN * (len(outer.start) + len(inner.start)):
        return stops - counts, counts, 0
    kept = np.minimum(counts, MAX_OPEN)
    return stops - kept, kept, int((kept < counts).sum())


def _pairs(firsts: Array, counts: Array) -> Iterator[tuple[Array, Array]]:
    """Each row beside each place in its range, a part at a time."""
    rows = np.flatnonzero(counts)
    parts = np.cumsum(counts[rows]) // _PAIRS_AT_ONCE
    for part in np.split(rows, np.flatnonzero(np.diff(parts)) + 1) if len(rows) else ():
        yield np.repeat(part, counts[part]), ranges(firsts[part], counts[part])


def _count_pairs(keys: Array, base: int) -> Counter[tuple[int, int]]:
    """A key is two names, as the digits of a number."""
    counts = np.bincount(keys)
    found = np.flatnonzero(counts)
    return Counter(
        {divmod(key, base): count for key, count in zip(found.tolist(), counts[found].tolist(), strict=True)}
    )
