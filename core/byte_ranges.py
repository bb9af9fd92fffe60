"""Sets of a file's bytes, as lists of starts and stops."""

from collections.abc import Iterable, Iterator

Range = tuple[int, int]


def joined(ranges: Iterable[Range]) -> list[Range]:
    """The same bytes in order, with none empty and no two touching."""
    found: list[Range] = []
    for start, stop in sorted(ranges):
        if found and start <= found[-1][1]:
            found[-1] = (found[-1][0], max(found[-1][1], stop))
        elif start < stop:
            found.append((start, stop))
    return found


def missing(wanted: Range, held: list[Range]) -> Iterator[Range]:
    """The parts of a range that lie outside some `joined` ones."""
    position, end = wanted
    for start, stop in [*held, (end, end)]:
        if position < min(start, end):
            yield position, min(start, end)
        position = max(position, stop)


def total(ranges: Iterable[Range]) -> int:
    return sum(stop - start for start, stop in ranges)
