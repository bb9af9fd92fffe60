"""The open traces: loading, following, writing and closing them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ...analysis.profiles.profile import Profile
from ...analysis.scope.time_range import parse_range
from ...analysis.sources import look_like_one_run
from ...core.errors import TraceError
from ...core.new_files import FileExists, check_destination, is_stream
from ...core.progress import checkpoint
from ...index.input.saving import save_trace
from ...index.origin import remote_address
from ...index.reading.store import Index
from ...index.requests import STANDARD_INPUT, Request, group_requests, merge_requests
from ..draw.styles import Theme
from ..views.context import Base, Growth, Indexed, Message, ScopeSpec, Settings, prepared
from .jobs import Job, Pending
from .loading import Loading, extent
from .memory import Bookmark, History, load_bookmark, save_bookmark
from .tab import Tab
from .tasks import Tasks

_CLOSING_S = 1.0


class Terminal(Protocol):
    """What the explorer needs of the program around it."""

    def wake(self) -> None:
        """Draw again soon. Called from any thread."""

    def leave(self, error: str = "") -> None: ...
    def copy_to_clipboard(self, text: str) -> None: ...
    def screen_text(self) -> str: ...
    def report_motion(self, wanted: bool) -> None: ...
    def redraw(self) -> None: ...
    def stop_process(self) -> None: ...
    def lend(self, until: Callable[[], object]) -> None:
        """Give the terminal back while this runs, for ssh to ask for a password."""


@dataclass(eq=False)
class Slot:
    """A trace that was asked for. It has a tab once some of it has been indexed."""

    loading: Loading
    tab: Tab | None = None
    may_resume: bool = True
    is_used: bool = False
    """Whether the user has gone anywhere in it. If not, its bookmark stays as it was."""


class Session:
    def __init__(self, terminal: Terminal, theme: Theme, loadings: list[Loading], settings: Settings) -> None:
        self.terminal, self.theme, self._settings = terminal, theme, settings
        for loading in loadings:
            loading.wake = terminal.wake
        self.slots = list(map(Slot, loadings))
        self.slot = self.slots[0]
        self.tasks = Tasks(terminal.wake)
        self.message: Message | None = None
        self.is_hovering = False
        self.history = History(settings.remembers)

    @property
    def tab(self) -> Tab:
        if not self.slot.tab:
            raise Pending
        return self.slot.tab

    @property
    def jobs(self) -> list[Job]:
        """Those whose progress is shown."""
        return self.tasks.running or (self.slot.tab.context.queries.running if self.slot.tab else [])

    @property
    def _current_settings(self) -> Settings:
        return self.slot.tab.context.trace.settings if self.slot.tab else self._settings

    def warn(self, text: str) -> None:
        self.message = Message(text, is_warning=True)

    # Opening

    def _load(self, request: Request, settings: Settings | None = None) -> Loading:
        """With `settings`, the trace is to be shown in a tab."""
        loading = Loading(request, prepare=settings and partial(prepared, settings=settings))
        loading.wake = self.terminal.wake
        if any(map(remote_address, request.parts or [request])):
            self.terminal.lend(loading.opened.wait)
        return loading

    def open(self, path: str) -> None:
        if path in STANDARD_INPUT:
            raise TraceError("standard input can be opened only from the command line")
        request = group_requests([path], None, self.slot.loading.request.jobs)[0]
        self.slot = Slot(self._load(request, self._settings))
        self.slots.append(self.slot)

    def merge(self, path: str = "") -> None:
        """All tabs as one trace in a new tab; or this one with another file. The first gives the clock."""
        requests = [slot.loading.request for slot in ([self.slot] if path else self.slots)]
        requests += group_requests([path], None, requests[0].jobs) if path else []
        if any(part.path in STANDARD_INPUT for request in requests for part in request.parts or [request]):
            raise TraceError("a pipe cannot be read again; keep it with :save FILE, and open that")
        request = merge_requests([request._replace(follow=False, save=None) for request in requests])
        if not request.parts:
            raise TraceError("there is nothing to merge with; give a file, or open one with :e")
        self.slot = Slot(self._load(request, self._current_settings))
        self.slots.append(self.slot)

    def _suggest_merging(self, new: Tab) -> None:
        index, slots = new.context.trace.index, [slot for slot in self.slots if slot.tab and slot.tab is not new]
        if not any(slot.loading.request.parts for slot in self.slots) and any(
            slot.tab and look_like_one_run(index, slot.tab.context.trace.index) for slot in slots
        ):
            self.message = Message("these tabs look like one run; :merge puts them on one timeline")

    def compare_with(self, path: str | None, slot: Slot) -> None:
        """With no path, stop comparing."""
        if tab := slot.tab:
            request = Request(path, jobs=slot.loading.request.jobs) if path else None
            tab.compare_with(request and Base(self._load(request), tab.context.trace.settings))

    def use_symbols(self, settings: Settings) -> None:
        """Names change; the index stays."""
        context = self.tab.context
        profile = partial(Profile, context.trace.index, settings.symbols, settings.sysroot)
        warnings = context.queries.need("reading symbols", settings, lambda: profile().warnings)
        self.tab.reindex(Indexed(context.trace.original, settings))
        self.slot.loading.prepare = partial(prepared, settings=settings)
        context.base = context.base and Base(context.base.loading, settings)
        context.say("; ".join(warnings) or "symbols added")

    def toggle_follow(self) -> None:
        old = self.slot.loading
        if old.stage == "live" or old.request.follow:
            old.paused = not old.paused
        elif old.request.path in STANDARD_INPUT:
            raise TraceError("a pipe is followed for as long as it is open")
        elif old.request.parts:
            raise TraceError("only one file or one folder can be followed")
        else:
            self.slot.loading = self._load(old.request._replace(follow=True, save=None), self._current_settings)
            old.close()

    def update(self) -> None:
        """Take in what the indexers and the writes have done since."""
        self.tasks.collect()
        for slot in list(self.slots):
            while slot.loading.notices:
                self.message = Message(slot.loading.notices.pop(0))
            try:
                self._update(slot)
            except TraceError as error:
                self.warn(str(error))

    def _update(self, slot: Slot) -> None:
        loading, tab = slot.loading, slot.tab
        is_live = loading.stage == "live"
        if tab and is_live and tab.context.queries.running:
            return  # each snapshot would start a question that takes a while again
        is_partial, growth, index = loading.stage == "partial", _growth(loading), loading.take()
        if not tab:
            if index:
                slot.tab = tab = Tab(index, self._settings, self.theme, self.terminal.wake)
                self.compare_with(self._settings.base, slot)
                self._suggest_merging(tab)
            else:
                if error := loading.error:
                    self.close_slot(slot, error)
                    self.warn(error)
                return
        elif index and index is not tab.context.trace.original:
            tab.reindex(prepared(index, settings=tab.context.trace.settings), following=is_live)
        tab.context.growth = growth
        loading.look_at(tab.cursor_offset())
        if tab.waiting_range:
            tab.apply_waiting_range(is_final=not is_partial)
        if tab.context.base and (error := tab.context.base.loading.error):
            tab.compare_with(None)
            self.warn(error)

    # Bookmarks

    def take_bookmark(self) -> Bookmark | None:
        """Once the trace is whole, and only once; unless the command line or the user has chosen a place by then."""
        slot, settings = self.slot, self._settings
        if not (slot.may_resume and (index := self._remembered(slot))):
            return None
        slot.may_resume = False
        return None if slot.is_used or settings.range or settings.where or settings.base else load_bookmark(index)

    def forget_bookmark(self) -> None:
        self.slot.is_used = False
        if index := self._remembered(self.slot):
            save_bookmark(index, None)

    def _remembered(self, slot: Slot) -> Index | None:
        tab, loading = slot.tab, slot.loading
        is_whole = tab and loading.is_whole and tab.context.trace.original is loading.newest
        return loading.newest if is_whole and self._settings.remembers else None

    # Writing

    def write_cut(self, name: str, force: bool, times: tuple[int, int] | None = None) -> None:
        """Those times of all tracks; or else the selected range, or else the scope. As Chrome JSON."""
        from ...export.formats import contents, export

        tab = self.tab
        spec, waiting_range = tab.context.spec, tab.waiting_range
        if tab.current is tab.views.timeline and (selection := tab.views.timeline.selection):
            spec, waiting_range = replace(spec, start_ns=selection[0], end_ns=selection[1]), ""
        if times:
            spec, waiting_range = ScopeSpec(*times), ""

        def write(trace: Indexed) -> str:
            scope = trace.scope_of(spec)
            if waiting_range:
                start, end = parse_range(trace.index, waiting_range)
                scope = replace(scope, start_ns=start, end_ns=end)
            return contents(trace.index, scope, "chrome", export(trace.profile, scope, "chrome", name, force=force))

        self._start_writing(name, force, "cut" if times else "w", write)

    def write_report(self, name: str, force: bool) -> None:
        from ...export.destination import open_destination
        from ..report import Report

        spec, request = self.tab.context.spec, self.slot.loading.request

        def write(trace: Indexed) -> str:
            with open_destination(name, force, [trace.index], trace.settings.symbols, trace.settings.sysroot) as file:
                file.write((report := Report(trace, spec, request)).markdown().encode())
            return report.contents

        self._start_writing(name, force, "report", write)

    def report_text(self) -> str:
        from ..report import Report

        context, request = self.tab.context, self.slot.loading.request
        if context.growth == "reading":
            raise TraceError("a report comes once all of the trace is read; :report FILE waits for that")
        original, settings, spec = context.trace.original, context.trace.settings, context.spec
        key = (spec, context.notes_read)
        return context.queries.need(
            "reporting", key, lambda: Report(Indexed(original, settings), spec, request).markdown()
        )

    def _start_writing(self, name: str, force: bool, command: str, write: Callable[[Indexed], str]) -> None:
        """`write` is given the whole trace, and says what it wrote."""
        loading, settings = self.slot.loading, self._current_settings
        if name == "-" or is_stream(name):
            raise TraceError("give a file's name")

        def task() -> str:
            try:
                check_destination(name, force)
                written = write(trace := Indexed(loading.to_write(), settings))
            except FileExists as error:
                raise TraceError(f"{name} exists; :{command}! replaces it") from error
            return f"wrote {written} to {name}{_from_part(trace.index)}"

        self.tasks.start(f"writing {name}", task)

    def save(self, name: str) -> None:
        loading = self.slot.loading

        def write() -> str:
            save_trace(index := loading.to_write(), name, checkpoint)
            return f"saved {name}{_from_part(index)}"

        self.tasks.start(f"saving {name}", write)

    # Closing

    def next_slot(self, count: int) -> None:
        self.slot = self.slots[(self.slots.index(self.slot) + count) % len(self.slots)]

    def close_current(self) -> None:
        if self.tasks.running:
            raise Pending
        self.close_slot(self.slot)

    def close_slot(self, slot: Slot, error: str = "") -> None:
        if len(self.slots) == 1:
            self.terminal.leave(error)
            return
        place = self.slots.index(slot)
        self.slots.remove(slot)
        self.slot = self.slots[max(place - 1, 0)] if slot is self.slot else self.slot
        self._end(slot)

    def quit(self) -> None:
        if self.tasks.running:
            raise Pending
        self.terminal.leave()

    def close(self) -> None:
        """End every job and indexer. A write has a moment to remove its half-written file."""
        self.tasks.cancel()
        for job in self.tasks.running:
            job.done.wait(_CLOSING_S)
        self.tasks.collect()
        for slot in self.slots:
            self._end(slot)
        self.history.save()

    def _end(self, slot: Slot) -> None:
        if tab := slot.tab:
            if slot.is_used and (index := self._remembered(slot)):
                save_bookmark(index, Bookmark.of(tab))
            running = tab.context.queries.unfinished
            tab.context.queries.clear()
            for job in running:
                job.done.wait(_CLOSING_S)
            tab.compare_with(None)
        slot.loading.close()


def _growth(loading: Loading) -> Growth:
    if loading.stage == "live":
        return "" if loading.paused else "following"
    return "reading" if loading.stage in ("starting", "partial") else ""


def _from_part(index: Index) -> str:
    return f", from {part}" if (part := extent(index)) else ""
