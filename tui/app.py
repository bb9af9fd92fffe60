"""The Textual app: keys and clicks go to the explorer, and its picture goes to the widgets that `app.tcss` lays out.

What the compositor makes of them is sent through our own `Encoder`, one screen at a time. Each asks for the cursor's
position, and the next waits for the answer, so a slow line shows the newest state and not a backlog. A terminal that
has never answered is not waited for.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress

from textual import events
from textual.app import ComposeResult, SuspendNotSupported
from textual.screen import Screen
from textual.widget import Widget

from ..core.columns import reuse_freed_memory
from .draw.line import Line
from .draw.styles import PLAIN, Theme
from .input.explorer import Explorer
from .line_input import LineInput
from .picture import as_text, draw
from .state.jobs import sparing_memory
from .state.loading import Loading
from .state.session import Session
from .terminal.encoder import Encoder
from .terminal.textual_hacks import DiffingApp, LineDriver
from .views.context import Settings
from .views.view import Mouse
from .widgets import Lines, TopBar, ViewPane, line_of

_ANSWER_TIMEOUT_S = 3.0
_UNANSWERED_INTERVAL_S = 1 / 30
_CLOCK_S = 0.2
_EXAMPLES = {"&": " such as dur>1ms thread:main; Tab completes"}


class _Screen(Screen[None], inherit_bindings=False):
    """Without Textual's keys for moving the focus and for copying."""


class TraceApp(DiffingApp, inherit_bindings=False):
    """Its result is an error message, if it ends with one."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False

    def __init__(self, theme: Theme, loadings: list[Loading], settings: Settings) -> None:
        super().__init__(driver_class=LineDriver, ansi_color=True)
        self.animation_level = "none"
        reuse_freed_memory(8)
        self._top, self._view = TopBar(theme.ascii, self._choose_view), ViewPane(theme.ascii, self._point)
        self._details, self._hints, self._sign, self._status = (
            Lines(theme.ascii, id) for id in ("details", "hints", "sign", "status")
        )
        self._input = LineInput(theme.ascii)
        self._bottom = Widget(self._sign, self._input, self._hints, id="bottom")
        self._view_edges: list[int] = []
        self._events_loop: asyncio.AbstractEventLoop | None = None
        self._scheduled: dict[Callable[[], None], asyncio.TimerHandle] = {}
        self._encoder = Encoder()
        self._sent_at, self._unanswered, self._ever_answered = 0.0, 0, False
        self._leaving: str | None = None
        self.session = Session(self, theme, loadings, settings)
        self.explorer = Explorer(self.session, self._input)

    def get_default_screen(self) -> Screen[None]:
        return _Screen()

    def compose(self) -> ComposeResult:
        yield from (self._top, self._view, self._details, self._status, self._bottom)

    def on_mount(self) -> None:
        self._events_loop = asyncio.get_running_loop()
        self.app_resume_signal.subscribe(self, lambda _: self.redraw())
        self.explorer.size = self.size
        self.update()

    # Input

    def on_key(self, event: events.Key) -> None:
        key = event.character if event.character and event.is_printable else event.key
        if self._leaving is None:
            self.explorer.press("enter" if key == "ctrl+j" else key, event.time)  # as Enter arrives if typed ahead
            self._soon(self.update)

    def on_paste(self, event: events.Paste) -> None:
        for character in event.text:
            self.on_key(events.Key("enter", None) if character in "\r\n" else events.Key(character, character))

    def on_resize(self, event: events.Resize) -> None:
        self.explorer.size = event.size
        self._encoder.forget()
        self._soon(self.update)

    def _point(self, mouse: Mouse) -> None:
        self.explorer.mouse(mouse)
        self._soon(self.update)

    def _choose_view(self, x: int) -> None:
        if (place := bisect_right(self._view_edges, x)) < len(self._view_edges):
            self.explorer.choose_view(place)
            self._soon(self.update)

    # Output

    def _soon(self, step: Callable[[], None], delay_s: float = 0) -> None:
        """Once, after the input that has come, however often it is asked for."""
        if timer := self._scheduled.pop(step, None):
            timer.cancel()
        if self._events_loop:
            self._scheduled[step] = self._events_loop.call_later(delay_s, self.call_later, step)

    def update(self) -> None:
        with sparing_memory():
            self.explorer.advance()
            picture, prompt = draw(self.explorer), self.explorer.prompt
        self._view_edges = picture.top.edges
        self._top.show([picture.top.line])
        self._view.show(picture.view)
        self._details.show(picture.details)
        self._hints.show([picture.hints])
        self._status.show(picture.status)
        self._sign.show([[(prompt.sign if prompt else "", PLAIN)]])
        self._input.placeholder = _EXAMPLES.get(prompt.sign, "") if prompt else ""
        self._bottom.set_class(bool(prompt), "prompting")
        if self.session.jobs:  # their progress moves without anything waking the app
            self._soon(self.update, _CLOCK_S)

    def screen_lines(self) -> list[Line]:
        return list(map(line_of, self.strips()))

    def on_cursor_position(self) -> None:
        self._unanswered, self._ever_answered = max(self._unanswered - 1, 0), True
        if self.composed in self._scheduled:
            self.composed()

    def composed(self) -> None:
        self.explorer.give_way()
        patience = _ANSWER_TIMEOUT_S if self._ever_answered else _UNANSWERED_INTERVAL_S
        if self._unanswered and (wait := self._sent_at + patience - time.monotonic()) > 0:
            self._soon(self.composed, wait)
            return
        if timer := self._scheduled.pop(self.composed, None):
            timer.cancel()
        if self._ever_answered and self._unanswered:
            self._unanswered, self._ever_answered = 0, False
        if self._leaving is not None:  # only now, or the last answer would be typed into the shell
            self.exit(self._leaving)
        elif codes := self._encoder.encode(self.screen_lines()):
            asks = not self.is_headless and (self._ever_answered or self._unanswered < 3)
            self.send(codes + "\x1b[6n" if asks else codes)
            self._sent_at, self._unanswered = time.monotonic(), self._unanswered + asks

    # The session's Terminal

    def wake(self) -> None:
        if self._events_loop:
            with suppress(RuntimeError):  # the loop has closed
                self._events_loop.call_soon_threadsafe(self._soon, self.update)

    def screen_text(self) -> str:
        return as_text(self.explorer)

    def leave(self, error: str = "") -> None:
        self._leaving = error
        self._soon(self.composed)

    def redraw(self) -> None:
        self._encoder.forget()
        self._unanswered = 0
        self._soon(self.composed)

    def stop_process(self) -> None:
        self.send("\x1b[m")
        self.action_suspend_process()

    def lend(self, until: Callable[[], object]) -> None:
        self.send("\x1b[m")
        with suppress(SuspendNotSupported), self.suspend():
            until()
        self.redraw()
