"""The app with no terminal, driven by Textual's pilot: `explore(path).keys("S<enter>").text`."""

import asyncio
import inspect
import re
import sys
import time
from contextlib import AsyncExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from queue import SimpleQueue
from unittest.mock import patch

from textual import events

from tracedive.analysis.events.records import records
from tracedive.index.building.coordinator import build_index
from tracedive.index.building.updates import Done, Snapshot
from tracedive.index.requests import Request
from tracedive.tui.app import TraceApp
from tracedive.tui.draw.line import plain_text
from tracedive.tui.draw.styles import Theme
from tracedive.tui.state import session
from tracedive.tui.state.loading import Loading
from tracedive.tui.views.context import Settings

MOUSE_EVENTS = {
    "down": (events.MouseDown, 1),
    "up": (events.MouseUp, 1),
    "drag": (events.MouseMove, 1),
    "move": (events.MouseMove, 0),
    "wheel_up": (events.MouseScrollUp, 0),
    "wheel_down": (events.MouseScrollDown, 0),
}
OPEN = []


class Indexer:
    """Stands in for the indexing process: it indexes here, and says what the test tells it to."""

    def __init__(self):
        self._updates, self._indexes = SimpleQueue(), []

    def updates(self):
        return iter(self._updates.get, None)

    def close(self):
        self._updates.put(None)

    def publish(self, loading, stage, request):
        self._indexes.append(index := build_index(request))
        self.say(loading, Done(str(index.path)) if stage == "done" else Snapshot(str(index.path), stage == "live"))

    def say(self, loading, update):
        """Returns once `loading` has heard it."""
        heard, wake = SimpleQueue(), loading.wake
        loading.wake = lambda: heard.put(wake())
        self._updates.put(update)
        heard.get()
        loading.wake = wake


def loaded(request, stage="done", prepare=None):
    loading = Loading(request, Indexer(), prepare)
    loading.build.publish(loading, stage, request)
    return loading


class App(TraceApp):
    """Leaving is only noted, and what would be sent is kept."""

    CSS_PATH = Path(inspect.getfile(TraceApp)).with_name(TraceApp.CSS_PATH)
    left, sent, sent_at = None, "", ()

    def leave(self, error=""):
        self.left = error

    def send(self, codes):
        self.sent, self.sent_at = self.sent + codes, (*self.sent_at, time.perf_counter())

    def lend(self, until):
        until()

    def stop_process(self):
        pass


class Screen:
    def __init__(self, loadings, size, theme, settings):
        self.theme, self.app = theme, App(theme, loadings, settings)
        self.explorer, self.session = self.app.explorer, self.app.session
        self._runner, self._exits, self._late_s = asyncio.Runner(), AsyncExitStack(), 0
        self._pilot = self._run(self._exits.enter_async_context(self.app.run_test(size=size)))
        OPEN.append(self)
        self.settle()

    def _run(self, coroutine):
        # Textual takes over the standard streams for as long as it runs, and the test goes on meanwhile.
        with patch.object(session, "Loading", loaded), redirect_stdout(sys.stdout), redirect_stderr(sys.stderr):
            return self._runner.run(coroutine)

    def close(self):
        OPEN.remove(self)
        self.session.close()
        with self._runner:
            self._run(self._exits.aclose())

    def settle(self, *inputs):
        """Send these events at once, and go on until nothing is left to wait for."""

        async def run():
            self.app.sent, before = "", None
            for event in inputs:
                self.app.post_message(event)
            for _ in range(200):
                await self._pilot.pause(0)
                if self.app.return_code:
                    await self._exits.aclose()  # it raises what the app did
                self.app.update()
                await self._pilot.pause(0)
                self.strips, self.frame, jobs = self.app.strips(), self.app.screen_lines(), self._jobs()
                if not jobs and self.frame == before:
                    return
                before = None if jobs else self.frame
                for job in jobs:
                    job.wanted.set()
                    job.done.wait()
            raise AssertionError("the explorer never settles")

        self._run(run())
        return self

    def _jobs(self):
        """Writes that wait for the rest of the trace are not waited for."""
        tab, is_partial = self.session.slot.tab, self.session.slot.loading.stage == "partial"
        return [*(tab.context.queries.unfinished if tab else ()), *(() if is_partial else self.session.tasks.running)]

    def burst(self, keys):
        """Characters, and named keys in angle brackets, all arriving together, a while after the last."""
        self._late_s += 10
        now = time.monotonic() + self._late_s
        inputs = [events.Key(named or character, character or None) for named, character in split_keys(keys)]
        for event in inputs:
            event.time = now
        return self.settle(*inputs)

    def keys(self, keys):
        """The same, but each only once the screen has settled."""
        for named, character in split_keys(keys):
            self.burst(character or f"<{named}>")
        return self

    def timed(self, keys):
        """The seconds until a burst first changes the screen, and until it last does."""
        start, self.app.sent_at = time.perf_counter(), ()
        times = self.burst(keys).app.sent_at or [start]
        return times[0] - start, times[-1] - start

    def at_start(self):
        """Put the cursor on the first row of the first thread at the trace's start, with nothing chosen."""
        timeline = self.timeline
        timeline.update(time_ns=timeline.index.header.start_ns)
        timeline.go_to_line(int((timeline.outline.row >= 0).argmax()))
        timeline.update(chosen=None)
        self.tab.context.touched = False
        return self.settle()

    def mouse(self, what, x, y):
        kind, button = MOUSE_EVENTS[what]
        return self.settle(kind(None, x, y, 0, 0, button, False, False, False, screen_x=x, screen_y=y))

    def click(self, x, y):
        return self.mouse("down", x, y).mouse("up", x, y)

    def resize(self, columns, rows):
        async def run():
            await self._pilot.resize_terminal(columns, rows)

        self._run(run())
        return self.settle()

    def publish(self, stage):
        """The indexer has read all that is in the file by now."""
        loading = self.session.slot.loading
        loading.build.publish(loading, stage, loading.request)
        return self.settle()

    tab = property(lambda self: self.session.tab)
    timeline = property(lambda self: self.tab.views.timeline)
    left = property(lambda self: self.app.left)
    sent = property(lambda self: self.app.sent)
    clipboard = property(lambda self: self.app.clipboard)
    lines = property(lambda self: [plain_text(line).rstrip() for line in self.frame])
    text = property(lambda self: "\n".join(self.lines))
    status = property(lambda self: self.lines[-2 if self.explorer.has_hints and not self.explorer.prompt else -1])

    @property
    def event(self):
        """The record of the event under the cursor."""
        context = self.tab.context
        return next(records(context.trace.index.events(context.event_of(self.tab.subject()))))[0]


def split_keys(keys):
    return re.findall(r"<([a-z+]{2,})>|(.)", keys)


def explore(*paths, size=(80, 24), theme=None, stage="done", **settings):
    loadings = [loaded(Request(str(path)), stage) for path in paths]
    return Screen(loadings, size, theme or Theme(), Settings(**settings))


def close_all():
    while OPEN:
        OPEN[-1].close()
