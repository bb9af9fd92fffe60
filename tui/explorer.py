"""The explorer as a plain object: keys, clicks and loaded traces go in, and frames come out."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ..analysis.filter_syntax import FilterError
from ..index.origin import remote_address
from ..index.requests import STANDARD_INPUT, Request, group_requests
from ..parsers.errors import TraceError
from .canvas import Line
from .commands import command_help, complete_command, complete_filter, run_command
from .details import command_lines, describe_event, pair_lines
from .frame import Framer
from .jobs import Pending
from .keys import EVERYWHERE, KeyReader, Stroke
from .loading import Loading
from .pages import help_lines
from .prompt import Completer, Prompt
from .styles import Style, Theme
from .tab import Settings, Tab
from .top_row import view_at
from .view import Mouse

_PATIENCE_S = 0.5
_NEEDING_NO_TRACE = ("close", "interrupt", "next_tab", "previous_tab", "suspend", "redraw")


class Terminal(Protocol):
    """What the explorer needs of the program around it."""

    def wake(self) -> None:
        """Draw again soon. Called from any thread."""

    def leave(self, error: str = "") -> None: ...
    def to_clipboard(self, text: str) -> None: ...
    def report_motion(self, wanted: bool) -> None: ...
    def redraw(self) -> None: ...
    def stop_process(self) -> None: ...
    def lend(self, until: Callable[[], object]) -> None:
        """Give the terminal back while this runs, for ssh to ask for a password."""


@dataclass
class Slot:
    """A trace on the command line. It has a tab once some of it has been indexed."""

    loading: Loading
    tab: Tab | None = None
    reported: bool = False


class Explorer:
    def __init__(self, terminal: Terminal, theme: Theme, loadings: list[Loading], settings: Settings) -> None:
        self.terminal, self.theme, self.settings = terminal, theme, settings
        self.wake = terminal.wake
        self.slots: list[Slot] = []
        for loading in loadings:
            self._add(loading)
        self.slot = self.slots[0]
        self.size = (80, 24)
        self.prompt: Prompt | None = None
        self.last_search = ""
        self.command_number = 0
        """Rises with each input: in a job's key, it makes a command that is typed again run again."""
        self.details_open = self.hovering = False
        self.reader = KeyReader()
        self._histories: defaultdict[str, list[str]] = defaultdict(list)
        self._inputs: deque[Callable[[], None]] = deque()
        self._waiting: Callable[[], None] | None = None
        self._waiting_since = 0.0
        self.message: tuple[str, Style, bool] | None = None
        self._frame: list[Line] = []

    @property
    def tab(self) -> Tab:
        if not self.slot.tab:
            raise Pending
        return self.slot.tab

    # Input. It acts in order: what waits for a result holds up what was typed with it.

    def press(self, key: str) -> None:
        if self._waiting and (key in ("escape", "ctrl+c") or not self._may_queue(key)):
            self._waiting = None
            self._inputs.clear()
        self._inputs.append(partial(self._read_key, key))
        self._advance()

    def _may_queue(self, key: str) -> bool:
        if not self.slot.tab:
            return key != "q" or len(self._inputs) > 0
        return time.monotonic() - self._waiting_since < _PATIENCE_S

    def mouse(self, mouse: Mouse) -> None:
        if not self._waiting and not self.prompt and self.slot.tab and (mouse.what != "move" or self.hovering):
            self.message = None
            self.run(partial(self._point, mouse))

    def command(self, text: str) -> None:
        """Run a `:` command once the whole trace has been read."""

        def run() -> None:
            if self.slot.loading.stage in ("starting", "partial") or self.tab.opening_range:
                raise Pending
            run_command(self, text)

        self.run(run)

    def run(self, action: Callable[[], None]) -> None:
        self._inputs.append(lambda: setattr(self, "_waiting", action))
        self._advance()

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting)

    def _advance(self) -> None:
        self._take_indexes()
        while self._waiting or self._inputs:
            if not self._waiting:
                self._waiting_since = time.monotonic()
                self.command_number += 1
                self._inputs.popleft()()
                continue
            try:
                self._resize()
                self._waiting()
            except Pending:
                return
            except TraceError as error:
                self.message = (str(error), self.theme.warning, False)
            self._waiting = None

    def _read_key(self, key: str) -> None:
        self.message = None
        if self.slot.tab:
            self.tab.jobs.forget_cancelled()
        if self.prompt:
            self._edit(self.prompt, key)
        elif not self.slot.tab and key not in ("q", "ctrl+c", "ctrl+z", "g", "t", "T") and not self.slot.loading.error:
            self._waiting = partial(self._read_when_loaded, key)
        elif stroke := self.reader.read(key, self.tab.view.keys if self.slot.tab else EVERYWHERE):
            self._waiting = partial(self._dispatch, stroke)

    def _read_when_loaded(self, key: str) -> None:
        if not self.slot.tab:
            raise Pending
        self._inputs.appendleft(partial(self._read_key, key))

    def _dispatch(self, stroke: Stroke) -> None:
        if not self.slot.tab and stroke.action not in _NEEDING_NO_TRACE:
            return
        for target in (self.tab.view, *self.tab.parts, self) if self.slot.tab else (self,):
            if action := getattr(target, f"do_{stroke.action}", None):
                action(stroke.times or 1, *[stroke.argument] * bool(stroke.argument))
                return
        raise TraceError("that key does nothing in this view; ? lists the keys")

    def _point(self, mouse: Mouse) -> None:
        if mouse.y == 0 and mouse.what == "down":
            if self._frame and (name := view_at(self._frame[0], mouse.x)):
                self.tab.switch(name)
        elif mouse.what != "down" or mouse.y <= self.tab.size[1]:
            self.tab.view.mouse(mouse._replace(y=mouse.y - 1))

    # Prompts

    def _ask(self, sign: str, complete: Completer, submit: Callable[[str], None], text: str = "") -> None:
        self.prompt = Prompt(sign, text, self._histories[sign], complete, submit)

    def _edit(self, prompt: Prompt, key: str) -> None:
        if key in ("escape", "ctrl+c") or (key == "backspace" and not prompt.text):
            self.prompt = None
        elif key == "enter":
            prompt.keep()
            self.prompt, self._waiting = None, partial(self._submit, prompt)
        else:
            prompt.edit(key)

    def _submit(self, prompt: Prompt) -> None:
        try:
            prompt.submit(prompt.text)
        except FilterError as error:
            if (start := prompt.text.find(error.text)) < 0:
                raise
            self.prompt, prompt.error, prompt.cursor = prompt, error.reason, start + error.position

    def do_command(self, count: int) -> None:
        self._ask(":", partial(complete_command, self.tab), partial(run_command, self))

    def do_filter(self, count: int) -> None:
        tab = self.tab
        self._ask("&", partial(complete_filter, tab), lambda text: tab.narrow(where=text.strip()), tab.focus.where)

    def do_search(self, count: int) -> None:
        def submit(text: str) -> None:
            self.last_search = text or self.last_search
            self.do_next_match(count)

        self._ask("/", partial(complete_filter, self.tab), submit)

    def do_next_match(self, count: int) -> None:
        if not self.last_search:
            raise TraceError("nothing has been searched for yet; / starts")
        self.tab.searching.search(self.last_search, count)

    def do_previous_match(self, count: int) -> None:
        self.do_next_match(-count)

    # Panes

    def do_help(self, count: int) -> None:
        if self.tab.pager:
            self.tab.pager = None
        else:
            self.tab.show_page("help", partial(help_lines, self.tab.view.keys, command_help()))

    def do_details(self, count: int) -> None:
        tab = self.tab
        if tab.pager:
            tab.pager, self.details_open = None, False
        elif self.details_open and len(pair_lines(pairs := self.details(), self.size[0])) >= self.pane_height:
            tab.show_page("details", partial(pair_lines, pairs))
        else:
            self.details_open = not self.details_open

    def details(self) -> list[tuple[str, str]]:
        tab = self.tab
        subject, hovered = tab.view.subject(), getattr(tab.view, "hovered", None)
        if (id := hovered if hovered is not None else subject.event if subject else None) is not None:
            return tab.jobs.need("reading args", id, partial(describe_event, tab.index, id, tab.profile), patient=True)
        rows = (subject.text or subject.name).split("\n") if subject else ["Nothing is under the cursor."]
        return [(key, value) if value else ("", key) for key, _, value in (row.partition("\t") for row in rows)]

    @property
    def pane_height(self) -> int:
        return (self.size[1] - 2) * 2 // 5 if self.details_open and not self.tab.pager else 0

    def toggle_hover(self) -> None:
        self.hovering, self.tab.timeline.hovered = not self.hovering, None
        self.terminal.report_motion(self.hovering)
        self.say(f"details on mouseover are {'on' if self.hovering else 'off'}")

    def do_cancel(self, count: int) -> None:
        tab = self.tab
        if tab.jobs.progress and tab.jobs.cancel():
            self.say("cancelled")
        elif tab.current == "Timeline" and not tab.pager and tab.timeline.take_range():
            pass
        elif not self._close_pane():
            tab.highlight = ""

    def _close_pane(self) -> bool:
        tab = self.slot.tab
        if tab and tab.pager:
            tab.pager = None
        elif self.details_open:
            self.details_open = False
        elif tab and tab.current == "Explain":
            tab.history.do_back(1)
        else:
            return False
        return True

    def do_close(self, count: int) -> None:
        if not self._close_pane():
            self.close_tab()

    def do_interrupt(self, count: int) -> None:
        if self.slot.tab and self.tab.jobs.progress and self.tab.jobs.cancel():
            self.say("cancelled; Ctrl-C again quits")
        else:
            self.quit()

    def do_suspend(self, count: int) -> None:
        self.terminal.stop_process()

    def do_redraw(self, count: int) -> None:
        self.terminal.redraw()

    def say(self, text: str, beside: bool = False) -> None:
        self.message = (text, self.theme.accent, beside)

    def copy(self, text: str) -> None:
        self.terminal.to_clipboard(text)
        if len(text) + 8 > self.size[0] and text.startswith("tracedive "):  # not every terminal takes OSC 52
            self.tab.show_page("copied", partial(command_lines, text))
        else:
            self.say(f"copied: {text[:500]}")

    # Traces

    def _add(self, loading: Loading) -> Slot:
        loading.wake = self.wake
        self.slots.append(Slot(loading))
        return self.slots[-1]

    def load(self, request: Request) -> Loading:
        loading = Loading(request)
        loading.wake = self.wake
        if remote_address(request):
            self.terminal.lend(loading.opened.wait)
        return loading

    def open(self, path: str) -> None:
        if path in STANDARD_INPUT:
            raise TraceError("standard input can be opened only from the command line")
        self.slot = self._add(self.load(group_requests([path], None, self.slot.loading.request.jobs, False, None)[0]))

    def toggle_follow(self) -> None:
        old = self.slot.loading
        if old.stage == "live" or old.request.follow:
            old.paused = not old.paused
        elif old.request.path in STANDARD_INPUT:
            raise TraceError("a pipe is followed for as long as it is open")
        else:
            self.slot.loading = self.load(old.request._replace(follow=True, save=None))
            old.build.close()

    def do_next_tab(self, count: int) -> None:
        self.slot = self.slots[(self.slots.index(self.slot) + count) % len(self.slots)]

    def do_previous_tab(self, count: int) -> None:
        self.do_next_tab(-count)

    def close_tab(self, error: str = "") -> None:
        if len(self.slots) == 1:
            self.quit(error)
            return
        slot, place = self.slot, self.slots.index(self.slot)
        self.slots.remove(slot)
        self.slot = self.slots[max(place - 1, 0)]
        if slot.tab:
            slot.tab.close()
        slot.loading.build.close()

    def quit(self, error: str = "") -> None:
        self._inputs.clear()
        self.terminal.leave(error)

    def close(self) -> None:
        """End every job and indexer."""
        for slot in self.slots:
            if slot.tab:
                slot.tab.close()
            slot.loading.build.close()

    def _take_indexes(self) -> None:
        for slot in list(self.slots):
            loading = slot.loading
            while loading.notices:
                self.say(loading.notices.pop(0))
            if (index := loading.newest) and not slot.tab:
                slot.tab = Tab(self, loading.request, index)
            elif index and slot.tab and index is not slot.tab.index and not loading.paused:
                is_live = loading.stage == "live"  # it must not keep restarting a question that takes a while
                if not (is_live and slot.tab.jobs.progress):
                    slot.tab.reindex(index, following=is_live)
            if slot.tab and slot.tab.opening_range:
                self._apply_range(slot.tab, final=loading.stage != "partial")
            if slot.tab and slot.tab.base and (error := slot.tab.base.loading.error):
                slot.tab.compare_with("")
                self.message = (error, self.theme.warning, False)
            if loading.error and not slot.reported:
                slot.reported, self.message = True, (loading.error, self.theme.warning, False)
                if not slot.tab:
                    current, self.slot = self.slot, slot
                    self.close_tab(loading.error)
                    self.slot = current if current in self.slots else self.slot

    def _apply_range(self, tab: Tab, final: bool) -> None:
        """`--range` may lie beyond what has been read so far."""
        try:
            start, end = tab.parse_range(tab.opening_range)
        except Pending:
            return
        except TraceError as error:
            if not final:
                return
            self.message = (str(error), self.theme.warning, False)
        else:
            tab.focus = replace(tab.focus, start_ns=start, end_ns=end, range_text=tab.opening_range)
        tab.opening_range = ""

    # Drawing

    def _resize(self) -> None:
        if tab := self.slot.tab:
            tab.full_height = max(self.size[1] - 2, 1)
            tab.size = (max(self.size[0], 1), max(tab.full_height - self.pane_height, 1))

    @property
    def needs_clock(self) -> bool:
        """Whether the screen shows progress, which moves without anything waking it."""
        return bool(self.slot.tab and self.tab.jobs.progress)

    def frame(self) -> list[Line]:
        """Exactly `size`."""
        self._advance()
        self._resize()
        self._frame = Framer(self).frame()
        return self._frame
