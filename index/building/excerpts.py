"""Showing all of a large file before it has been read, from excerpts that are spread over it.

    the first     |#.......|........|#.......|........|#.......|........|#.....#|
    the next      |##......|##......|##......|##......|##......|##......|##....#|

Each extends those before it, and the pieces that were read for one are kept for the next and for the final index. What
lies between two excerpts is unknown, so no begin is paired across it, and a span whose end lies there is unfinished.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...core.arrays import Columns, groups, pick, unique
from ...core.byte_ranges import Range, joined
from ...core.external_sort import Run
from ...core.model import Array, Kind
from ..layout import Excerpt
from .early_pairs import take_early_pairs
from .nesting import OwnEnds
from .run_columns import EDGES, NESTED_KINDS, UNFINISHED, Table
from .tasks import TaskRunner

_FIRST_COUNT, _FIRST_BYTES = 32, 1 << 15
_END_BYTES = 1 << 17
"""Threads are named at one end of a file or the other."""
_COUNTS = (64, 256)
_SPACING_BYTES = 8 << 20
_LAST_SHARE, _GROWTH = 12, 8
"""The last and largest excerpts are a twelfth of the file, so that they are shown within a third of the time."""
_JOINING: tuple[Table, ...] = (EDGES, *NESTED_KINDS)
_STRAYS = 8
"""So many events of an excerpt may have times far from the others."""


def plan_excerpts(size: int) -> list[list[Range]]:
    """The excerpts of each snapshot of a file."""
    count = min(max(size // _SPACING_BYTES // _FIRST_COUNT * _FIRST_COUNT, _COUNTS[0]), _COUNTS[1])
    starts = [size * place // count & -_FIRST_BYTES for place in range(count)]
    plans, length = [], size // _LAST_SHARE // count & -_FIRST_BYTES
    while length >= _FIRST_BYTES:
        plans.append([(start, start + length) for start in starts])
        length = length // _GROWTH & -_FIRST_BYTES
    plans.append([(start, start + _FIRST_BYTES) for start in starts[:: count // _FIRST_COUNT]])
    return [joined([(0, _END_BYTES), *plan, (size - _END_BYTES, size)]) for plan in reversed(plans)]


def keep_apart(runner: TaskRunner, ranges: list[Range], locators_per_byte: int) -> tuple[list[Excerpt], OwnEnds]:
    """Undo all that joins one excerpt to another in what a reader has given. An event's locator tells its excerpt.

    Returns the excerpts that have events, and when their unfinished spans end.
    """
    paired = take_early_pairs(runner)  # each within one piece
    starts, runs = np.array([start * locators_per_byte for start, _ in ranges]), runner.collect().runs
    for table, own in runs.items():  # events with no place in the file, such as V8's samples, build on earlier ones
        runs[table] = [run for run in own if run.rows.bases["locator"] < ranges[-1][1] * locators_per_byte]
    tasks = [(table, run, False) for table in runs if table is not Kind.FLOW for run in runs[table]]
    tasks += [(Kind.SPAN, run, True) for run in paired]
    found = defaultdict[int, list[list[Array]]](list)
    for surveys in runner.each(lambda task, _out, _link: list(_survey(starts, *tasks[task])), len(tasks)):
        for place, *survey in surveys:
            found[place].append(survey)
    excerpts, ends = [], np.zeros(len(ranges), np.int64)
    for place in sorted(found):
        first_ends, last_starts, tracks = (np.sort(np.concatenate(parts)) for parts in zip(*found[place], strict=True))
        strays = _STRAYS * (len(first_ends) > 2 * _STRAYS)
        first, last = sorted((int(first_ends[strays]), int(last_starts[-1 - strays])))
        ends[place] = last_starts[last_starts <= last + (last - first)].max(initial=last)
        excerpts.append(Excerpt(*ranges[place], first, last + 1, unique(tracks).tolist()))

    joining = {table: runs.pop(table, []) for table in _JOINING}
    if all(map(_has_whole_records, joining[Kind.SPAN])):
        runs[Kind.SPAN] = joining.pop(Kind.SPAN)
    runner.rewrite(joining, partial(_parted, starts, ends))
    runs[Kind.SPAN] += paired
    return excerpts, partial(_own_ends, starts, ends)


def _survey(starts: Array, table: Table, run: Run, is_paired: bool) -> Iterator[tuple[int, Array, Array, Array]]:
    """For each excerpt, its earliest ends, its latest starts, and its tracks.

    A file is in order of either starts or ends, if of anything. In both it has all that happened between those two.
    """
    rows, some = run.rows.read(0, run.rows.count), 2 * _STRAYS + 1
    start = end = rows["start"]
    if table is Kind.SPAN:
        end = end - np.where(rows["neg_duration"] == UNFINISHED, 0, rows["neg_duration"])
    if is_paired:  # its begin and its end each stand in the file at their own time
        start, end = end, start
    for place, own in groups(_places(starts, rows["locator"])):
        first_ends, last_starts = np.sort(pick(end, own))[:some], np.sort(pick(start, own))[-some:]
        yield place, first_ends, last_starts, unique(pick(rows["track"], own))


def _has_whole_records(spans: Run) -> bool:
    """Where each span is one record in the file, they are right as they are, however long."""
    return not (spans.rows.varies("to_end") or spans.rows.bases["to_end"])


def _parted(starts: Array, ends: Array, table: Table, rows: Columns) -> Columns:
    places = _places(starts, rows["locator"])
    if table == EDGES:
        return rows | {"pair_key": rows["pair_key"] * (len(starts) | 1) + places}
    # What outlasts its excerpt was ended by whatever was read next. The locator of an end need not be an offset.
    crosses = rows["neg_duration"] < rows["start"] - ends[places]
    neg_duration = np.where(crosses, UNFINISHED, rows["neg_duration"])
    return rows | {"neg_duration": neg_duration, "to_end": rows["to_end"] * ~crosses}


def _own_ends(starts: Array, ends: Array, spans: Columns) -> Array:
    return np.maximum(ends[_places(starts, spans["locator"])], spans["start"])


def _places(starts: Array, locators: Array) -> Array:
    return starts.searchsorted(locators, "right") - 1
