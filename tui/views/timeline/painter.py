"""From the outline's lines to what they show. That is kept while the window stays, so moving the cursor is free."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ....analysis.profiles.chart import stack_cells, stack_depths
from ....analysis.profiles.profile import Profile
from ....analysis.profiles.transforms import Transforms
from ....analysis.timeline.busy import busy_of
from ....analysis.timeline.cells import Cells, Window, counter_levels, counter_limits, matched_cells, row_cells
from ....analysis.timeline.coverage import coverage_of
from ....analysis.timeline.runs import Leader, leaders
from ....analysis.timeline.sums import waiting_of
from ....analysis.timeline.waits import are_idle, is_wait
from ....core.arrays import run_starts, unique
from ....core.errors import TraceError
from ....core.model import Array, Kind, Role
from ....core.units import format_duration, format_number, format_short
from ...draw.bars import graph, spelled
from ...draw.functions import frame_label
from ...draw.labels import abbreviate, percent
from ...draw.line import Line, restyle_stretches
from ...draw.styles import DIM, Style, Theme
from ...state.jobs import Pending
from ..context import Context
from . import unread
from .outline import TALL_COUNTER, Entry, Outline
from .sketches import Bar, Label, Run, Sketch, choose_details, draw

T = TypeVar("T")

_BYTES_A_CELL = 3.6
"""What the lines may cost to send. At 80x24 a whole screen then stays within 6 kB, half a second of a serial line."""
_LEAST_LOAD = 0.002
_IDLE_LOAD, _BUSY_LOAD = 0.1, 0.5
_NAMED_LOAD = 0.05
_WORDED_CELLS = 8
_BESIDE_A_WAIT = 0.1
"""Work with this part of a run is named before a wait that has more."""
_MIXED_CELLS = 20
"""A shorter run has no room to say that its first name is only one of several."""

_RowRun = tuple[tuple[Sketch, int], Run, int]
"""A line with its degree of detail, one of its runs, and its row."""


class Painter:
    def __init__(self, context: Context) -> None:
        self._context, self._index, self._theme = context, context.trace.index, context.theme
        self._groups, self.busy = context.trace.groups, busy_of(self._index)
        self.coverage = coverage_of(self._index)
        self._sketches: dict[Entry, Sketch] = {}
        self._lines: dict[tuple[Sketch, int], Line] = {}
        self._drawn_for: object = None
        self._text = lru_cache(maxsize=4096)(self._index.string)
        self._limits = lru_cache(maxsize=256)(partial(counter_limits, self._index))
        rows = self._index.rows
        self.levels = np.ones(len(rows), np.int64)
        if (sampled := rows.kind == Kind.SAMPLE).any():
            self.levels[sampled] = stack_depths(self._index)[rows.track[sampled]]
        self._stack_cells = lru_cache(maxsize=32)(stack_cells)

    def sketches(self, outline: Outline, entries: list[Entry], window: Window, exact: bool = False) -> list[Sketch]:
        """While a filter or the names of functions are being worked out, lines do without them, unless `exact`."""
        spec = self._context.spec
        if (key := (outline, window, spec.where, spec.transforms)) != self._drawn_for:
            self._sketches, self._lines, self._drawn_for = {}, {}, key
        missing = [entry for entry in entries if entry not in self._sketches]
        fresh, is_final = self._sketch(outline, missing, window, exact) if missing else ({}, True)
        if is_final:
            self._sketches |= fresh
        return [fresh.get(entry) or self._sketches[entry] for entry in entries]

    def lines(self, outline: Outline, entries: list[Entry], sketches: list[Sketch], window: Window) -> list[Line]:
        room = self._context.full_height - 2
        keys = list(
            zip(sketches, choose_details(sketches, int(room * window.cells * _BYTES_A_CELL), self._theme), strict=True)
        )
        self._lines |= self._draw([key for key in keys if key not in self._lines], window)
        return self._highlighted(outline, entries, window, [self._lines[key] for key in keys])

    def lens(self, outline: Outline, entry: Entry, window: Window) -> Line:
        """One line at another scale."""
        key = (self._sketch(outline, [entry], window, False, "filtering the lens")[0][entry], 0)
        return self._draw([key], window)[key]

    def has_names(self, exact: bool = True) -> bool:
        """Whether the functions of samples are known. Until then, their rows are only shaded."""
        context, transforms = self._context, self._context.spec.transforms
        with suppress(TraceError) if exact else suppress(TraceError, Pending):
            prepare = partial(_prepare, context.trace.profile, transforms)
            return context.queries.need("reading stacks", transforms, prepare, patient=True)
        return False

    def is_cut(self, outline: Outline, entry: Entry) -> bool:
        """Whether deeper frames of this line's stacks are folded away. It then shows the innermost."""
        if entry.row < 0:
            return True
        has_more = entry.level + 1 < outline.levels[entry.row] and outline.left_out[entry.group]
        return bool(has_more) and entry.level == outline.level[outline.row == entry.row].max()

    # Sketching

    def _sketch(
        self, outline: Outline, entries: list[Entry], window: Window, exact: bool, label: str = "filtering"
    ) -> tuple[dict[Entry, Sketch], bool]:
        """Also whether that is how they will stay."""
        where, table = self._context.spec.where, self._index.rows
        behind = [outline.rows_behind(entry) for entry in entries]
        rows, cells = unique(np.concatenate(behind)), None
        if where and exact:
            cells = self._filtered("filtering a row", row_cells, rows, window, where)
        elif where:
            with suppress(Pending):
                cells = self._filtered(label, row_cells, rows, window, where)
        is_final = bool(cells) or not where
        cells = cells or row_cells(self._index, rows, window)
        bars, loads = self._bars(rows, cells, window), self._loads(entries, window)
        counters = rows[table.kind[rows] == Kind.COUNTER]
        levels = dict(zip(counters.tolist(), counter_levels(self._index, counters, window), strict=True))
        sketches = {entry: self._process(loads[entry.group]) for entry in entries if entry.group < 0}
        places = {entry: rows.searchsorted(own) for entry, own in zip(entries, behind, strict=True) if len(own)}
        shown = _busiest(cells, [*places.values()])
        if self.coverage:
            read = self.coverage.read_shares(table.track[rows[[own[0] for own in places.values()]]], window)
            shown = shown._replace(busy=(shown.busy / np.where(read, read, 1)).clip(max=1))
        graphs = _graphs(np.where(shown.event >= 0, shown.busy, np.nan), self._theme)
        names = np.where(shown.event < 0, -1, shown.name)
        for line, (entry, own) in enumerate(places.items()):
            row, load, events = rows.item(own[0]), loads.get(entry.group), shown.event[line]
            kind = table.kind.item(row)
            sketch = Sketch(graphs[line], events, shown.wide[line], self._theme.neutral if is_final else DIM)
            if row in levels:
                if self.coverage:  # a value does not hold through time that is unread
                    levels[row] = np.where(read[line], levels[row], np.nan)
                self._as_counter(sketch, row, levels[row], entry.level, not outline.is_folded(entry.group))
            elif kind == Kind.SAMPLE and entry.row >= 0:
                if is_final and self.has_names(exact):
                    sketch = self._stacks(entry, window, events, self.is_cut(outline, entry))
                else:
                    is_final = False
            elif is_final and len(own) == 1:
                sketch.bars, sketch.names = bars[own[0]], names[line]
                if sketch.bars and load is not None and self.busy.knows_only_spans(row):
                    sketch.bars = _quiet_where_idle(sketch.bars, load, self._theme.quiet)
            elif is_final and outline.is_folded(entry.group):
                sketch.names = names[line]
            if kind == Kind.INSTANT:
                sketch.graph = spelled(events >= 0, " " + self._theme.glyphs.instant)
            if load is not None and entry.row < 0:
                self._as_head(sketch, load, outline, entry, kind)
            elif self._groups.groups[entry.group].role is Role.DEVICE:
                sketch.share = float(shown.busy[line].mean())
            sketch.rows = rows[own].tolist()
            sketches[entry] = sketch
        for entry, sketch in sketches.items() if self.coverage else ():
            self._mark_unread(sketch, entry.group, window)
        return sketches, is_final

    def _mark_unread(self, sketch: Sketch, group: int, window: Window) -> None:
        """A share is then of the cells that something is known of."""
        assert self.coverage
        if sketch.rows:
            tracks = self._index.rows.track[sketch.rows]
        else:
            tracks = self.busy.track[self._groups.threads_of(-1 - group)]
        is_unread = self.coverage.read_shares(tracks, window).sum(axis=0) == 0
        sketch.graph = unread.filled(sketch.graph, is_unread, self._theme)
        if sketch.share is not None:
            sketch.share = None if is_unread.all() else sketch.share / (1 - is_unread.mean())

    def _filtered(self, label: str, find: Callable[..., T], rows: Array, window: Window, where: str) -> T:
        compute = partial(find, self._index, rows, window, where)
        return self._context.queries.need(label, (rows.tobytes(), window, where), compute)

    def _loads(self, entries: list[Entry], window: Window) -> dict[int, Array]:
        """For the groups that are threads, and for processes, how many threads are busy in each cell."""
        groups, wanted, found = self._groups, {entry.group for entry in entries}, dict[int, Array]()
        threads = {group: groups.thread_of[group] for group in wanted if group >= 0 and groups.thread_of[group] >= 0}
        threads = {group: thread for group, thread in threads.items() if self.busy.basis[thread]}
        for members in filter(None, (threads, {group: groups.threads_of(-1 - group) for group in wanted if group < 0})):
            lines = np.full(len(self.busy.basis), -1)
            for line, own in enumerate(members.values()):
                lines[own] = line
            found |= dict(zip(members, self.busy.load(lines, window, len(members)) / window.step_ns, strict=True))
        return found

    def _bars(self, rows: Array, cells: Cells, window: Window) -> list[list[Bar]]:
        """For each row, its events that are at least two cells long."""
        index, theme = self._index, self._theme
        ids = np.where(cells.wide, cells.event, -1).ravel()
        firsts = run_starts(ids)
        firsts = firsts[ids[firsts] >= 0]
        firsts = firsts[index.gather("duration", ids[firsts]) >= 2 * window.step_ns]
        events, lines = index.events(ids[firsts]), firsts // window.cells
        is_quiet = events["id"] == self.busy.wrapper[rows[lines]]
        for kind in (Kind.SPAN, Kind.ACTIVITY):
            if (own := events["kind"] == kind).any():
                is_quiet[own] |= waiting_of(events.where(own), kind) * 2 > events["duration"][own]
        is_state = index.track_roles[events["track"]] == Role.STATE
        reach = 2 * window.cells * window.step_ns  # so that eighths cannot overflow
        edges = ((events[key] - window.start_ns).clip(-reach, reach) / window.step_ns * 8 for key in ("start", "end"))
        columns = (lines, *(np.rint(edge).astype(np.int64) for edge in edges), is_quiet, is_state)
        columns += (events["name"], events["detail"], events["duration"], events["unfinished"] * bool(self.coverage))
        found: list[list[Bar]] = [[] for _ in rows]
        for line, start, stop, quiet, state, name, detail, duration, is_cut in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            text = self._text(name)
            style = theme.of_state(text)[0] if state else theme.quiet if quiet else theme.of_name(text)[0]
            text = f"{text} {self._text(detail)}" if detail else text
            figure = ">" * is_cut + format_duration(duration)
            found[line].append(Bar(start, stop, text, (figure,), style, "." if style == theme.quiet else ""))
        return found

    def _process(self, load: Array) -> Sketch:
        text = spelled(np.where(load < 0.05, 0, np.rint(load).clip(0, 10) + 1), " .123456789+")
        nothing = np.full(len(load), -1)
        return Sketch(text, nothing, nothing >= 0, self._theme.load, share=float(load.mean()))

    def _as_head(self, sketch: Sketch, load: Array, outline: Outline, entry: Entry, kind: int) -> None:
        """A thread's head shows its load. If no row is below it, also its longer events; under a filter, only those."""
        sketch.share = float(np.minimum(load, 1).sum()) / len(load)
        is_folded, has_rows = outline.is_folded(entry.group), bool(outline.sizes[entry.group])
        if self._context.spec.where and is_folded:
            return
        is_shown = load > _LEAST_LOAD
        if not is_folded or kind != Kind.SPAN:
            sketch.bars, sketch.names = [], None
        elif has_rows:
            wide = (bar for bar in sketch.bars if not bar.filler and bar.stop - bar.start >= 8 * _WORDED_CELLS)
            sketch.bars = [bar for bar in wide if load[_cells_under(bar, len(load))].mean() >= _BUSY_LOAD]
            sketch.names = None
        else:
            is_shown |= sketch.events >= 0  # its only row: an event that is not work must not vanish
            sketch.names = None if sketch.share < _NAMED_LOAD else sketch.names
        sketch.graph, sketch.style = graph(np.where(is_shown, load, np.nan), self._theme), self._theme.load

    def _as_counter(self, sketch: Sketch, row: int, values: Array, level: int, is_tall: bool) -> None:
        low, high = self._limits(row)
        heights = (
            (values / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else (values != 0) / 2 + values * 0
        )
        if is_tall:
            heights = heights * TALL_COUNTER - (TALL_COUNTER - 1 - level)
            heights = heights if level == TALL_COUNTER - 1 else np.where(heights > 0, heights, np.nan)
        if not self._context.spec.where or (sketch.events >= 0).any():
            sketch.graph = graph(heights, self._theme)
        limits = "" if level else " " + (" to " if low < 0 else "–").join(map(format_short, dict.fromkeys((low, high))))
        if 0 < len(limits) < len(values) // 3 and not self.coverage:
            sketch.graph = sketch.graph[: -len(limits)] + limits
        sketch.style = self._theme.of_name(self._index.catalog.tracks[self._index.rows.track[row]].name)[1]

    def _stacks(self, entry: Entry, window: Window, events: Array, is_cut: bool) -> Sketch:
        """Its boxes are dotted and have no duration: samples do not tell one long call from many short ones."""
        context, theme, track = self._context, self._theme, int(self._index.rows.track[entry.row])
        profile = context.trace.profile
        chart = self._stack_cells(profile, track, window, context.spec.where, context.spec.transforms)
        function, boxes = np.zeros(window.cells, np.int64), np.full(window.cells, -1)
        if is_cut or entry.level < len(chart.function):
            function, opens = chart.innermost() if is_cut else (chart.function[entry.level], chart.opens[entry.level])
            boxes = np.where(function > 0, np.cumsum(opens), -1)
        shown = (boxes >= 0) | ((events >= 0) & (entry.level == 0) & (not context.spec.transforms))
        text = spelled(shown, " " + theme.glyphs.sample)
        sketch = Sketch(text, np.where(shown, chart.event, -1), shown, theme.neutral, boxes=boxes)
        is_idle = np.zeros(window.cells, bool)
        is_idle[boxes >= 0] = are_idle(self._index.events(chart.event[boxes >= 0]))
        sketch.names = np.where((boxes >= 0) & ~is_idle, function, -1)
        for start, stop in pairwise([*run_starts(boxes).tolist(), window.cells]):
            if boxes[start] >= 0 and stop - start >= (_WORDED_CELLS if is_idle[start:stop].all() else 3):
                name, style = frame_label(profile.functions, id := int(function[start]), theme)
                style = (
                    theme.quiet
                    if is_idle[start:stop].all() or is_wait(profile.functions.name(id))
                    else theme.as_text(style)
                )
                sketch.bars.append(Bar(8 * start, 8 * stop, name, (), style, theme.glyphs.sample))
        return sketch

    # Drawing

    def _draw(self, wanted: list[tuple[Sketch, int]], window: Window) -> dict[tuple[Sketch, int], Line]:
        """Sums by name know neither filters nor mixed rows. There a run is named only if all its cells agree."""
        labels: dict[tuple[Sketch, int], dict[Run, Label]] = {key: {} for key in wanted}
        summed: list[_RowRun] = []
        for key in wanted:
            sketch, rows = key[0], key[0].rows
            for run in sketch.runs(key[1], self._theme):
                if sketch.boxes is not None:
                    labels[key][run] = self._sampled_label(sketch, run)
                elif len(rows) == 1 and not self._context.spec.where:
                    summed.append((key, run, rows[0]))
                elif (
                    sketch.names is not None
                    and len(names := set(sketch.names[run.start : run.stop].tolist()) - {-1}) == 1
                ):
                    labels[key][run] = self._label(rows[0], names.pop(), [])
        found = self._leaders(summed, window)
        joined = _joined(found)
        found |= self._leaders([each for each in joined if each not in found], window)
        for key, run, row in joined:
            leading = found[key, run, row]
            if leading and (label := self._run_label(row, run, leading, (run.stop - run.start) * window.step_ns)):
                labels[key][run] = label
        lines = {key: draw(*key, labels[key], self._theme) for key in wanted}
        return {key: unread.dimmed(line, self._theme) for key, line in lines.items()} if self.coverage else lines

    def _leaders(self, runs: list[_RowRun], window: Window) -> dict[_RowRun, list[Leader]]:
        if not runs:
            return {}
        rows, *edges = np.array([(row, run.start, run.stop) for _, run, row in runs], np.int64).T
        times = (window.start_ns + cells * window.step_ns for cells in edges)
        return dict(zip(runs, leaders(self._index, rows, *times), strict=True))

    def _run_label(self, row: int, run: Run, leading: list[Leader], length_ns: int) -> Label | None:
        """`Layout ×9,875 28%` for a name with over half of the run; else, in no name's colour, `add 21% + mul 9%`."""

        def amount(leader: Leader) -> str:
            count = f"×{format_number(leader.events)}" if leader.events > 1 else ""
            return percent(min(leader.time / length_ns, 1)) if leader.time else count

        first, second = leading[0], leading[-1]
        if self.coverage:  # its figures would be those of the excerpts alone
            return self._label(row, first.name, [] if first.part > 0.5 else ["+ others"])
        if run.stop + run.free - run.start >= _MIXED_CELLS:
            if second.part >= _BESIDE_A_WAIT and is_wait(self._text(first.name)) > is_wait(self._text(second.name)):
                first, second = second, first
            if first.part <= 0.5:
                figures = [amount(first), f"+ {abbreviate(self._text(second.name), 14)} {amount(second)}".rstrip()]
                return Label(abbreviate(self._text(first.name), 24), [*filter(None, figures)], self._theme.neutral)
        if first.part <= 0.5:
            return None
        figures = [f"×{format_number(first.events)}", amount(first)] if first.events > 1 else []
        return self._label(row, first.name, (figures or [format_duration(first.time)]) if first.time else figures[:1])

    def _sampled_label(self, sketch: Sketch, run: Run) -> Label:
        """The functions that most cells show. So few samples are not worth a share."""
        assert sketch.names is not None
        seen = Counter(id for id in sketch.names[run.start : run.stop].tolist() if id >= 0)
        first, *others = (self._context.trace.profile.functions.name(id) for id, _ in seen.most_common(3))
        figures = [f"+ {abbreviate(name, 14)}" for name in others]
        return Label(first, figures, self._theme.neutral)

    def _label(self, row: int, name: int, figures: list[str]) -> Label:
        text, theme = self._text(name), self._theme
        if self._index.catalog.tracks[self._index.rows.track[row]].role is Role.STATE:
            return Label(text, figures, theme.of_state(text)[1])
        style = theme.quiet if is_wait(text) else theme.of_name(text)[1]
        return Label(text, figures, style)

    def _highlighted(self, outline: Outline, entries: list[Entry], window: Window, lines: list[Line]) -> list[Line]:
        if not (highlight := self._context.highlight):
            return lines
        behind = [outline.rows_behind(each)[: each.row >= 0 or outline.is_folded(each.group)] for each in entries]
        rows, where = unique(np.concatenate(behind)), f"{self._context.spec.where} {highlight}"
        with suppress(Pending, TraceError):
            matches = self._filtered("highlighting", matched_cells, rows, window, where)
            for place, own in enumerate(behind):
                matched = matches[rows.searchsorted(own)].sum(axis=0) > 0
                edges = run_starts(matched).tolist()[int(not matched[0]) :]
                lines[place] = restyle_stretches(lines[place], edges, self._theme.match)
        return lines


def _joined(found: dict[_RowRun, list[Leader]]) -> list[_RowRun]:
    """The cells only guess where the leading name changes. Neighbours that have the same, or none, are one run."""
    names = [leading[0].name if leading and leading[0].part > 0.5 else -1 for leading in found.values()]
    joined: list[_RowRun] = []
    for place, (key, run, row) in enumerate(found):
        if place and (joined[-1][0], names[place - 1]) == (key, names[place]) and (both := joined[-1][1].joined(run)):
            joined[-1] = (key, both, row)
        else:
            joined.append((key, run, row))
    return joined


def _cells_under(bar: Bar, cells: int) -> slice:
    """Those that it fills, or else the one that it starts in."""
    first = min(max(-(-bar.start // 8), 0), cells - 1)
    return slice(first, max(bar.stop // 8, first + 1))


def _quiet_where_idle(bars: list[Bar], load: Array, quiet: Style) -> list[Bar]:
    """A span that spends nearly all its time in waits is one too."""
    works = (load >= _IDLE_LOAD).tobytes()
    return [bar if any(works[_cells_under(bar, len(load))]) else bar._replace(style=quiet, filler=".") for bar in bars]


def _busiest(cells: Cells, places: list[Array]) -> Cells:
    """A line for each set of rows. Of several, each cell shows the busiest."""
    firsts = [own[0] for own in places]
    lines = Cells(*(values[firsts] for values in cells))
    for line, own in enumerate(places):
        if len(own) > 1:
            chosen = own[(cells.busy[own] + (cells.event[own] >= 0)).argmax(axis=0)]
            for shown, values in zip(lines, cells, strict=True):
                shown[line] = values[chosen, np.arange(len(chosen))]
    return lines


def _graphs(heights: Array, theme: Theme) -> list[str]:
    text, cells = graph(heights.ravel(), theme), heights.shape[1]
    return [text[start : start + cells] for start in range(0, len(text), cells)]


def _prepare(profile: Profile, transforms: Transforms) -> bool:
    return bool(profile.paths(transforms) if transforms else profile.functions)
