"""Every use of Textual's private names. A test checks that each of them still exists."""

import os
import re
import select
from codecs import getincrementaldecoder
from typing import Any

import textual.screen
from textual import events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.strip import Strip

_LONE_ESCAPE = re.compile(r"\x1b(?=[^\[O])")

# The line sets the pace of screens. Textual's 60 a second would hold back one that closely follows another.
vars(textual.screen)["UPDATE_PERIOD"] = 0.001


class DiffingApp(App[str], inherit_bindings=False):
    """Textual would send every cell of every line that it touches. This leaves the sending to `composed`."""

    def composed(self) -> None:
        """The compositor has a new screen."""

    def strips(self) -> list[Strip]:
        """One for each line of the screen. Where a single widget fills that, it is the widget's own."""
        compositor = self.screen._compositor
        lines = ([*line.values()] for line in compositor._render_chops(compositor.size.region, lambda _: True))
        return [parts[0] if len(parts) == 1 else Strip.join(parts) for parts in lines]

    def send(self, codes: str) -> None:
        if self._driver:
            self._driver.write(codes)
            self._driver.flush()

    def report_motion(self, wanted: bool) -> None:
        if isinstance(self._driver, LineDriver):
            self._driver.reports_motion = wanted
            self._driver._enable_mouse_support()

    def _display(self, screen: Any, renderable: Any) -> None:
        if renderable is not None:
            self.composed()

    def _set_pointer_shape(self, shape: str) -> None:
        """Not sent: old terminals print the request."""


class LineDriver(LinuxDriver):
    """Textual's terminal driver, hardened for ssh and serial lines."""

    reports_motion = is_stopped = False

    def _sigtstp_application(self, *_: object) -> None:
        self.is_stopped = True
        super()._sigtstp_application()

    def _sigcont_application(self, *_: object) -> None:
        """A hang-up comes with a SIGCONT too, which must not start the app again."""
        if self.is_stopped:
            self.is_stopped = False
            super()._sigcont_application()

    def _enable_mouse_support(self) -> None:
        """Every movement of the mouse is reported only while it is wanted."""
        if self._mouse:
            self.write(f"\x1b[?1003l\x1b[?{1003 if self.reports_motion else 1002}h\x1b[?1006h")

    def _disable_mouse_support(self) -> None:
        if self._mouse:
            self.write("\x1b[?1003l\x1b[?1002l\x1b[?1006l")

    def _query_in_band_window_resize(self) -> None:
        """Not asked: it switches mouse reports to pixels, and old terminals print the question."""

    def _request_terminal_sync_mode_support(self) -> None:
        pass

    def _enable_bracketed_paste(self) -> None:
        """Pasted text is keys like any other."""

    def run_input_thread(self) -> None:
        """Unlike Textual's, survives invalid UTF-8, keeps an Esc that a key follows, and ends on a hang-up."""
        parser, decode = XTermParser(False), getincrementaldecoder("utf-8")("ignore").decode
        held = ""
        while not self.exit_event.is_set():
            data = b""
            if select.select([self.fileno], [], [], 0.05)[0]:
                try:
                    data = os.read(self.fileno, 4096)
                except OSError:
                    data = b""
                if not data:
                    self._app.call_later(self._app.exit)
                    return
            text = held + decode(data)
            held = "\x1b" if data and text.endswith("\x1b") else ""  # it may start a sequence that is still on its way
            text = "\x1b\0" if text == "\x1b" and not data else text.removesuffix(held)
            for place, part in enumerate(_LONE_ESCAPE.split(text)):
                if place:
                    self.process_message(events.Key("escape", None))
                for event in parser.feed(part) if part.strip("\0") else ():
                    self.process_message(event)
            for event in parser.tick():
                self.process_message(event)
