"""The args of events, read again from the log."""

import re
from collections.abc import Sequence
from itertools import chain, starmap

import numpy as np

from ...core.arrays import unique
from ...core.model import Array
from ..contract import Args
from ..text.lines import text_at
from .logs import Logs, record_start
from .points import PREFIXES
from .syntax import Body, Records, unescape
from .syscalls import Effect, syscall

_END_BITS = np.arange(46, 30, -1)
"""The widths that a second half's offset can have in its locator."""
_MARKS = 1 << 93 - _END_BITS
"""For each width, the highest bit of such a locator: from bit 62, it moves down by one as the offset takes one more."""
_ERRNO = re.compile(r"(?:-1|\?) (E[A-Z0-9_]+)")
_FRAME = re.compile(r"^ > (.*?)\r*$", re.MULTILINE)
_DECIMAL = re.compile(r"0|[1-9][0-9]{0,17}")
_INTERRUPTION = re.compile(r"(?:/\S{0,200}/)?strace: Process \d+ .*\n| <unfinished \.\.\.>\r?\n")


def end_locators(start: Array, end: Array) -> Array:
    """The end of a split call has a locator that also holds the distance back to its start, so as to join their text.

        | 1 | distance | end |

    Only beyond 2 GB can the distance be too long. The second half's text is then `resumed_args`.
    """
    locators, split = end.copy(), np.flatnonzero(end > start)
    end, distance = end[split], end[split] - start[split]
    limits = 1 << _END_BITS[::-1]
    form = -1 - limits.searchsorted(end if end.max(initial=0) >= limits[0] else 0, "right")
    bits, mark = _END_BITS[form], _MARKS[form]
    locators[split] = np.where(distance < mark >> bits, mark | distance << bits | end, end)
    return locators


def halves(locators: Array) -> tuple[Array, Array]:
    """The offsets that `end_locators` put together. A plain offset is both."""
    form = _MARKS.searchsorted(locators, "right") - 1
    distance = np.where(form < 0, 0, (locators - _MARKS[form]) >> _END_BITS[form])
    end = np.where(form < 0, locators, locators & ((1 << _END_BITS[form]) - 1))
    return end - distance, end


def read_args(logs: Logs, locators: Sequence[int]) -> list[Args]:
    starts, ends = halves(np.array(locators, np.int64))
    offsets = unique(starts, ends)
    texts = text_at(logs, offsets.tolist(), record_start)
    records = np.fromiter(chain.from_iterable(starmap(_args_at, texts)), object, len(offsets))
    found = records.take(offsets.searchsorted(ends))
    split = np.flatnonzero(starts != ends)
    found[split] = list(map(_joined, records.take(offsets.searchsorted(starts[split])), found[split]))
    args: list[Args] = found.tolist()
    return args


def _args_at(data: bytes, places: list[int]) -> list[Args]:
    records = Records(data)
    text, rows = records.text, np.searchsorted(records.offsets(records.heads.start), places)
    body, name, start = (column.take(rows) for column in (records.heads.body, records.heads.name, records.heads.args))
    _, stop, result, result_stop, _ = (column.take(rows) for column in records.endings)
    line_stop, is_notice = records.line_stop.take(rows), body >= Body.SIGNAL
    stop = np.where(is_notice, line_stop - len(" ---"), stop)
    texts = [each.decode(errors="replace") for each in text.slices(start, stop)]
    for row in np.flatnonzero(stop > line_stop).tolist():
        texts[row] = _INTERRUPTION.sub("", texts[row]).replace("\r\n", "\n")

    results, places_of_results = text.number(
        result, np.where((result > 0) & ~is_notice, np.maximum(result_stop, result), result)
    )
    outcomes = np.fromiter(map(_outcome, results), object, len(results)).take(places_of_results).tolist()
    found = [{"args": each, **outcome} for each, outcome in zip(texts, outcomes, strict=True)]
    for row in np.flatnonzero(body == Body.RESUMED).tolist():
        found[row] = {"resumed_args": texts[row].removesuffix(" <unfinished ...>"), **outcomes[row]}
    accesses = np.array([syscall(each.decode(errors="replace")).effect == Effect.ACCESS for each in records.names])
    for row in np.flatnonzero(accesses.take(name)).tolist():
        if _is_point(text.data[start[row] : stop[row]]):  # that its path does not exist is no error
            found[row] = {}
    if b"\n > " in text.data:
        following = np.append(records.heads.start[1:], len(text.data)).take(rows)
        for args, rest in zip(found, text.slices(line_stop, following), strict=True):
            if stack := _FRAME.findall(rest.decode(errors="replace")):
                args["stack"] = stack
    return found


def _outcome(result: bytes) -> Args:
    text = result.decode(errors="replace")
    if error := _ERRNO.match(text):
        return {"result": text, "errno": error[1]}
    return {"result": int(text) if _DECIMAL.fullmatch(text) else text} if text else {}


def _is_point(arguments: bytes) -> bool:
    return unescape([arguments.partition(b'"')[2].partition(b"\n")[0]])[0].startswith(PREFIXES)


def _joined(first: Args, second: Args) -> Args:
    args = first | second
    args["args"] = first.get("args", "") + args.pop("resumed_args", "")
    return args
