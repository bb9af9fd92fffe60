"""What each record says by itself, as columns that no longer need the text."""

import posixpath
import re
from functools import reduce

import numpy as np

from ...core.arrays import Columns
from ...core.model import BAD_LINE, TRUNCATED, Array
from ...core.numbering import integers
from ..common.descriptor_calls import ALWAYS, CLONE_FILES, CLOSE_ON_EXEC, COMMANDS, MAX_FD, Action, pair_of
from ..common.polls import poll_detail
from ..contract import Sink
from ..text.columns import Places, StringIds, moved
from . import polls
from .points import PREFIXES, read_point
from .syntax import Body, Records, unescape
from .syscalls import SAME_PROCESS, Effect, Subject, syscall

FAILED = -1
NO_RETURN = -2
"""The result `?`."""

_MAX_PATH_BYTES = 1 << 14
_STRING_END = re.compile(rb'(?<!\\)(?:\\\\)*"|\n')
"""A quote after an even number of backslashes."""
_NOTICE = re.compile(r"(?:(stopped|killed) by|(exited) with|(superseded) by execve in pid) (\w+)|[^\s(]*")
_POINT_EFFECTS = {"start": Effect.START, "end": Effect.END, "": Effect.INSTANT}


def _bounded(start: Array, stop: Array) -> Array:
    bounded: Array = np.minimum(np.maximum(stop, start), start + _MAX_PATH_BYTES)
    return bounded


class Decoder:
    """Turns the chunks of one piece into tables of lines. Each half of a split call tells what it can."""

    def __init__(self, out: Sink, file_ids: StringIds) -> None:
        self._out, self._file_ids = out, file_ids
        self.thread_names: dict[int, str] = {}
        """The text of each string id that names a thread."""
        self.fd_lists: dict[int, list[int]] = {}
        """The descriptors that each `value` of a poll stands for."""

    def decode(self, records: Records, offset: int) -> Columns:
        self._records, self._text = records, records.text
        heads, endings, text, out = records.heads, records.endings, records.text, self._out
        count = len(heads.start)
        for problem, places in ((BAD_LINE, integers(records.bad_lines)), (TRUNCATED, records.cuts)):
            if len(places):
                out.problem(problem, records.offsets(places)[0] + offset, len(places))

        names = [name.decode(errors="replace") for name in records.names]
        known = [syscall(name) for name in names]
        self._lines = lines = {
            "locator": records.offsets(heads.start) + offset,
            "tid": heads.tid,
            "time": heads.time,
            "body": heads.body,
            "name": out.strings(names).astype(np.int32).take(heads.name),
            "duration": endings.duration,
            "effect": np.array([each.effect for each in known], np.int8).take(heads.name),
            "value": out.strings([each.made for each in known]).astype(np.int32).take(heads.name),
            "detail": np.zeros(count, np.int32),
            "label": np.zeros(count, np.int32),
            "fd": np.full(count, -1, np.int32),
            "pair": np.full(count, -1),
            "flags": np.array([each.flags for each in known], np.int8).take(heads.name),
            "result": np.full(count, FAILED, np.int32),
        }
        subject = np.array([each.subject for each in known], np.int8).take(heads.name)
        subject *= heads.body <= int(Body.FIRST_HALF)
        unquoted = heads.args.copy()
        if len(rows := np.flatnonzero(subject != 0)):
            unquoted[rows] = self._descriptors(rows, subject.take(rows) == int(Subject.FIFTH_DESCRIPTOR))
        if len(rows := np.flatnonzero(subject == int(Subject.PATH))):
            unquoted[rows] = self._paths(rows, unquoted.take(rows))
        if len(rows := np.flatnonzero(lines["effect"] != 0)):
            self._effects(rows, unquoted)
        if len(rows := np.flatnonzero((endings.duration < 0) & (heads.body == int(Body.CALL)))):
            result = endings.result.take(rows)
            unknown = np.flatnonzero(text[result] == ord("?"))
            lines["result"][rows[unknown[~text.has(result[unknown], b"? E")]]] = NO_RETURN
        if len(rows := np.flatnonzero(heads.body >= int(Body.SIGNAL))):
            self._notices(rows)
        if heads.label.any() and len(rows := np.flatnonzero((heads.label != 0) & (heads.body != int(Body.RESUMED)))):
            self._labels(rows)
        return lines

    def _labels(self, rows: Array) -> None:
        """The name that `-Y` gives a thread: on its first and last line here, and where it forks, execs or ends."""
        heads, effect = self._records.heads, self._lines["effect"].take(rows)
        wanted = np.isin(effect, (Action.SPAWN, Action.EXEC, Action.LEAVE)) | (heads.body.take(rows) == Body.EXIT)
        wanted[np.unique(heads.tid.take(rows), return_index=True)[1]] = True
        wanted[len(rows) - 1 - np.unique(heads.tid.take(rows)[::-1], return_index=True)[1]] = True
        rows = rows.compress(wanted)
        start = heads.start[rows] + heads.label[rows]
        stop = self._text.find(start, self._records.line_stop[rows], b">")
        self._lines["label"][rows] = self._thread_names(unescape(self._text.slices(start, stop)))

    def _strings(self, start: Array, stop: Array) -> tuple[list[str], Array]:
        found, places = self._text.number(start, _bounded(start, stop))
        return unescape(found), places

    def _files(self, start: Array, stop: Array) -> Array:
        return self._file_ids(self._out, self._text, start, _bounded(start, stop))

    def _descriptors(self, rows: Array, fifth: Array) -> Array:
        """Read the descriptor, and with `-y` its file. Returns where they end."""
        text, lines, records = self._text, self._lines, self._records
        at, stop = records.heads.args.take(rows), records.line_stop.take(rows)
        if len(later := np.flatnonzero(fifth)):
            commas, line_stop = at[later], stop[later]
            for _ in range(4):
                commas = np.minimum(text.find(commas, line_stop, b",") + 2, line_stop)
            at[later] = commas
        fd, after = text.integer(at)
        named = np.flatnonzero(fd < 0)
        after[named] += 8 * text.has(at.take(named), b"AT_FDCWD")
        shown = np.flatnonzero(text[after] == ord("<"))
        if len(shown):
            start = after[shown] + 1
            # `-yy` adds `<char 1:3>` to a device's path, and has `->` between the ends of a socket.
            end = text.any_of(b"<>").next(start)
            if len(others := np.flatnonzero(text[start] != ord("/"))):
                end[others] = Places(text.bits(ord(">")) & ~moved(text.bits(ord("-")), 1)).next(start[others])
            after[shown] = end = np.minimum(end, stop[shown])
            lines["detail"][rows[shown]] = self._files(start, end)
            fd[shown] = -1
        lines["fd"][rows] = np.minimum(fd, MAX_FD)
        return after

    def _first_string(self, rows: Array, at: Array) -> tuple[Array, Array]:
        """The range of the first string from each position; an empty one there if the line has none."""
        text, line_stop = self._text, self._records.line_stop.take(rows)
        quotes = text.any_of(b'"')
        start = np.minimum(quotes.next(at) + 1, line_stop)
        stop = np.minimum(quotes.next(start, tries=4), line_stop)
        for row in np.flatnonzero(text[stop - 1] == ord("\\")).tolist():
            if rest := _STRING_END.search(text.data, start[row]):
                stop[row] = rest.end() - 1
        closed = stop < line_stop
        return np.where(closed, start, at), np.where(closed, stop, at)

    def _paths(self, rows: Array, at: Array) -> Array:
        """Read the path, which may be a profiling point or a program. Returns where it ends."""
        lines = self._lines
        start, path_stop = self._first_string(rows, at)
        given = np.flatnonzero(path_stop > start)
        rows, start, stop = rows.take(given), start.take(given), path_stop.take(given)
        effect = lines["effect"].take(rows)
        lines["fd"][rows] = -1
        lines["detail"][rows] = files = self._files(start, stop)
        opens = np.flatnonzero(effect == int(Action.OPEN))
        lines["value"][rows.take(opens)] = files.take(opens)
        if len(some := np.flatnonzero(effect == int(Effect.ACCESS))):
            self._points(rows[some], start[some], stop[some])
        if len(some := np.flatnonzero(effect == int(Action.EXEC))):
            paths, places = self._strings(start[some], stop[some])
            lines["value"][rows[some]] = self._thread_names(list(map(posixpath.basename, paths))).take(places)
        return path_stop

    def _points(self, rows: Array, start: Array, stop: Array) -> None:
        text, lines, out = self._text, self._lines, self._out
        likely = np.logical_or.reduce([text.has(start, prefix.encode()) for prefix in (*PREFIXES, "\\x")])
        if not likely.any():
            return
        paths, places = self._strings(start[likely], stop[likely])
        points = {place: point for place, path in enumerate(paths) if (point := read_point(path))}
        effects, names, details = np.zeros((3, len(paths)), np.int64)
        effects[list(points)] = [_POINT_EFFECTS[point.side] for point in points.values()]
        names[list(points)] = out.strings([point.name for point in points.values()])
        details[list(points)] = out.strings([point.detail for point in points.values()])
        is_point = effects[places] > 0
        for key, values in (("effect", effects), ("value", names), ("detail", details)):
            lines[key][rows[likely][is_point]] = values[places[is_point]]

    def _thread_names(self, names: list[str]) -> Array:
        ids = self._out.strings(names)
        self.thread_names |= {id: name for id, name in zip(ids.tolist(), names, strict=True) if name}
        return ids

    def _effects(self, rows: Array, unquoted: Array) -> None:
        """`unquoted` is where each line's arguments go on after its path, in which no flag must be looked for."""
        text, lines, records = self._text, self._lines, self._records
        effect = lines["effect"]

        def having(*effects: Action | Effect) -> Array:
            return np.flatnonzero(reduce(np.logical_or, (effect == int(each) for each in effects)))

        def mention(chosen: Array, word: bytes) -> Array:
            if not len(chosen):
                return chosen
            stop = records.endings.args_stop.take(chosen)
            return chosen.compress(text.find(unquoted.take(chosen), stop, word) < stop)

        result, after = text.integer(records.endings.result.take(rows))
        lines["result"][rows] = np.minimum(result, MAX_FD)
        controls = having(Action.CONTROL)
        effect[having(Action.CONTROL, Effect.ACCESS)] = Action.NONE
        if len(controls):
            at = np.minimum(unquoted.take(controls) + 2, records.line_stop.take(controls))
            for command in COMMANDS:
                chosen = controls.compress(text.has(at, command.name.encode()))
                effect[chosen] = command.action
                lines["flags"][chosen] = CLOSE_ON_EXEC if command.close_on_exec == ALWAYS else 0
        # With `-y` every line names its file, and no table is needed.
        shown = rows.compress((text[after] == ord("<")) & (effect.take(rows) < int(Action.SPAWN)))
        effect[shown], lines["result"][shown] = Action.NONE, FAILED
        flagged = having(Action.OPEN, Action.PAIR, Action.DUP, Action.CLOSE_RANGE, Action.SET_FLAGS)
        flagged = flagged.compress((lines["result"].take(flagged) >= 0) | (records.endings.result.take(flagged) == 0))
        lines["flags"][mention(flagged, b"CLOEXEC")] = CLOSE_ON_EXEC
        lines["flags"][mention(having(Action.SPAWN, Action.UNSHARE), b"CLONE_FILES")] |= CLONE_FILES
        lines["flags"][mention(having(Action.CLOSE_RANGE), b"UNSHARE")] |= CLONE_FILES
        lines["flags"][mention(having(Action.SPAWN), b"CLONE_THREAD")] |= SAME_PROCESS

        if len(chosen := having(Action.PAIR, Action.CLOSE_RANGE)):
            at = records.heads.args[chosen]
            listed = effect[chosen] == Action.PAIR
            at[listed] = text.find(at[listed], records.line_stop[chosen[listed]] - 1, b"[") + 1
            first, comma = text.integer(at)
            pairs = pair_of(first, text.integer(comma + 2)[0])
            lines["pair"][chosen] = np.where(text[comma] == ord(","), pairs, -1)

        chosen = having(Effect.POLL)
        if len(chosen := chosen.compress(lines["body"].take(chosen) != Body.RESUMED)):
            self._polls(chosen)

        controls = having(Effect.RENAME)
        effect[controls] = Action.NONE
        if len(chosen := mention(controls, b"PR_SET_NAME")):
            effect[chosen] = Effect.RENAME
            names, places = self._strings(*self._first_string(chosen, unquoted[chosen]))
            lines["value"][chosen] = self._thread_names(names).take(places)

    def _polls(self, rows: Array) -> None:
        """The lists end before the timeout, which differs from call to call."""
        text, lines = self._text, self._lines
        start, stop = self._records.heads.args[rows], self._records.endings.args_stop[rows]
        is_poll = text[start] == ord("[")
        for chosen, end in ((is_poll, b"], "), (~is_poll, b", {")):
            stop[chosen] = text.find(start[chosen], stop[chosen], end)
        found, places = text.number(start, _bounded(start, stop))
        details, numbers = [], []
        for fds, files in (lists := list(map(polls.listed, found))):
            details.append(poll_detail(fds, files) if any(files) else "")
            numbers.append("" if any(files) else " ".join(map(str, fds)))
        values = self._out.strings(numbers)
        self.fd_lists |= {value: fds for value, (fds, _) in zip(values.tolist(), lists, strict=True) if value}
        lines["detail"][rows], lines["value"][rows] = self._out.strings(details).take(places), values.take(places)

    def _notices(self, rows: Array) -> None:
        text, lines, records = self._text, self._lines, self._records
        start = records.heads.args[rows]
        found, places = self._strings(start, text.find(start, records.line_stop[rows], b"{"))
        matches = [match for each in found if (match := _NOTICE.match(each))]
        lines["name"][rows] = self._out.strings([m[1] or m[2] or m[3] or m[0] for m in matches])[places]
        lines["detail"][rows] = self._out.strings([match[4] or "" for match in matches])[places]
        rows = rows[lines["body"][rows] == Body.SUPERSEDED]
        old_tid = np.minimum(records.heads.args[rows] + len("superseded by execve in pid "), records.line_stop[rows])
        lines["value"][rows] = text.integer(old_tid)[0].clip(0, MAX_FD)
