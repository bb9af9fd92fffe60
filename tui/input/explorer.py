"""From keys and clicks to actions. They act in order: one that waits for a result holds up those typed with it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any

from ...analysis.scope.filter_syntax import FilterError, search_filter
from ...core.errors import TraceError
from ...core.units import format_value
from ..draw.details import Details, describe_event, detail_lines, flatten
from ..state.jobs import Job, Pending
from ..state.session import Session
from ..views.context import Message
from ..views.reopening import command_lines, reopening_command
from ..views.view import Jump, Mouse, View
from . import noting
from .commands import complete_command, run_command, toggle_help
from .completion import complete_filter
from .copying import copy_lines, subject_json
from .keys import EVERYWHERE, SEQUENCES, KeyReader, Stroke
from .prompt import Completer, Editor, Prompt

_TOGETHER_S = 0.02
"""Keys this close together were pasted, or held back by the line. No one types so fast."""
_PATIENCE_S = 0.5
"""A key that comes this long after one that is still waiting takes its place."""
_LINES_FOR_HINTS = 20
_NEEDING_NO_TRACE = ("close", "interrupt", "next_tab", "suspend", "redraw")
_TYPED_WITH_NO_TRACE = {
    keys[:stop]
    for keys, action in SEQUENCES[EVERYWHERE].items()
    if action.lstrip("-") in _NEEDING_NO_TRACE
    for stop in range(1, len(keys) + 1)
}
"""Their keys, and how those begin. Any other key waits for the trace."""


class Explorer:
    def __init__(self, session: Session, editor: Editor) -> None:
        self.session, self._editor = session, editor
        self.size: tuple[int, int] = (80, 24)
        self.prompt: Prompt | None = None
        self.details_open = False
        self.keys = KeyReader()
        self._steps: deque[Callable[[], None]] = deque()
        """The first is tried until it does not raise `Pending`. It may put the next one right behind itself."""
        self._jobs_before_search: list[Job] = []
        self._last_key_at = self._waiting_since = -inf
        self._has_commands = False
        self._seen: object = None
        """The tab that was on the screen when the keys that are being read began to come."""

    def press(self, key: str, now: float) -> None:
        together, self._last_key_at = now - self._last_key_at < _TOGETHER_S, now
        self.session.tasks.dismiss(now)
        if not self.prompt and (key == "ctrl+c" or (key == "escape" and not together)) and self._interrupt(key):
            return
        if not together and not self._may_queue(key, now):
            self._steps.clear()
        self._waiting_since = self._waiting_since if self._steps else now
        self._seen = self._seen if together or self._steps else self.session.slot.tab
        self._steps.append(partial(self._read_key, key))
        self.advance()

    def _may_queue(self, key: str, now: float) -> bool:
        return now - self._waiting_since < _PATIENCE_S if self.session.slot.tab else key != "q" or len(self._steps) > 1

    def _interrupt(self, key: str) -> bool:
        """Stop whatever waits. Returns whether that was work, and so all that the key is for."""
        tab, tasks = self.session.slot.tab, self.session.tasks
        self._steps.clear()
        if key == "ctrl+c" and any(not job.cancelled for job in tasks.running):
            tasks.cancel()
        elif tab and tab.context.queries.running:
            tab.context.queries.cancel()
            self.session.message = Message("cancelled" if key == "escape" else "cancelled; Ctrl-C again quits")
        else:
            return False
        return True

    def mouse(self, mouse: Mouse) -> None:
        if mouse.action != "move" or self.session.is_hovering:
            self._point(lambda: self.session.tab.in_view(partial(self.session.tab.view.mouse, mouse)))

    def choose_view(self, place: int) -> None:
        self._point(lambda: self.session.tab.switch(self.session.tab.views[place]))

    def _point(self, action: Callable[[], Jump | None]) -> None:
        if not self._steps and not self.prompt and self.session.slot.tab:
            self.session.message = None
            self._steps.append(partial(self._act, action))
            self.advance()

    def command(self, text: str) -> None:
        """Run a `:` command once the whole trace has been read."""

        def step() -> None:
            if self.session.slot.loading.stage in ("starting", "partial") or self.session.tab.waiting_range:
                raise Pending
            self._run(partial(run_command, self.session, text))

        self._has_commands = True
        self._steps.append(step)

    def advance(self) -> None:
        """Take in what has been read or worked out since, and go on with the actions that were waiting."""
        self.session.update()
        self.give_way()
        while self._resume() or self._steps:
            self._resize()
            try:
                self._steps[0]()
            except Pending:
                break
            except TraceError as error:
                self.session.warn(str(error))
            self._steps.popleft()
        self._resize()
        if (tab := self.session.slot.tab) and not (self._steps or self.prompt or self._has_commands):
            tab.open_on_finding()

    def _resume(self) -> bool:
        """Go back to where this trace was left, ahead of any key that waits. Returns whether that is under way."""
        if self._has_commands or not (bookmark := self.session.take_bookmark()):
            return False
        tab = self.session.tab

        def return_to_timeline() -> None:
            tab.context.spec, tab.views.timeline.state = bookmark.spec, bookmark.timeline
            tab.context.touched = bookmark.touched
            tab.context.say("back where you left off; A starts afresh")

        def return_to_view() -> None:
            for command in bookmark.commands:
                tab.follow(run_command(self.session, command))
            if bookmark.commands and tab.current not in (tab.views.explain, tab.views.periods):
                tab.current.arrive(bookmark.subject)
            return_to_timeline()

        self._steps.extendleft(partial(self._run, action) for action in (return_to_view, return_to_timeline))
        return True

    def give_way(self) -> None:
        """Work in the background rests while the screen is attended to."""
        for slot in self.session.slots:
            if slot.tab:
                slot.tab.context.queries.give_way()

    @property
    def has_hints(self) -> bool:
        return self.size[1] >= _LINES_FOR_HINTS

    def _resize(self) -> None:
        if tab := self.session.slot.tab:
            context, others = tab.context, 2 + self.has_hints + bool(self.session.slot.loading.trouble)
            context.width, context.full_height = max(self.size[0], 1), max(self.size[1] - others, 1)
            context.height = max(context.full_height - self.pane_height, 1)

    def _act(self, action: Callable[[], Jump | None]) -> None:
        """On the user's behalf."""
        slot, tab = self.session.slot, self.session.tab
        before = tab.place
        self._run(action)
        slot.is_used |= tab.place != before

    def _run(self, action: Callable[[], Jump | None]) -> None:
        tab = self.session.tab
        tab.act(action)
        self.session.message, tab.context.message = tab.context.message or self.session.message, None

    def _read_key(self, key: str) -> None:
        tab = self.session.slot.tab
        if (*self.keys.pending, key) not in _TYPED_WITH_NO_TRACE:
            if not tab:
                raise Pending
            if tab is not self._seen and not self._has_commands:
                tab.open_on_finding(waits=True)  # keys typed ahead act as they would once the tab had opened
        self.session.message = None
        if tab:
            tab.context.queries.forget_cancelled()
        if self.prompt:
            self._edit(self.prompt, key)
        elif stroke := self.keys.read(key, tab.view.keys if tab else EVERYWHERE):
            if tab:
                self._steps.insert(1, partial(self._act, partial(self._dispatch, stroke)))
            else:
                self._steps.insert(1, partial(getattr(self, f"do_{stroke.action}"), stroke.times))

    def _dispatch(self, stroke: Stroke) -> Jump | None:
        tab, arguments = self.session.tab, (stroke.times, stroke.argument) if stroke.argument else (stroke.times,)
        for target in (tab.view, tab, self):
            if method := getattr(target, f"do_{stroke.action}", None):
                action: Callable[[], Jump | None] = partial(method, *arguments)
                return tab.in_view(action) if target is tab.view else action()
        raise TraceError("that key does nothing in this view; ? lists the keys")

    # Prompts

    def _ask(self, sign: str, complete: Completer, submit: Callable[[str], Jump | None], text: str = "") -> None:
        self.prompt = Prompt(self._editor, sign, self.session.history.of(sign), complete, submit)
        self.prompt.editor.fill(text)

    def _edit(self, prompt: Prompt, key: str) -> None:
        if key in ("escape", "ctrl+c") or (key == "backspace" and not prompt.text):
            self.prompt = None
            if prompt.sign == "/":
                self.session.tab.context.queries.drop_all_but(self._jobs_before_search)
        elif key == "enter":
            self.session.history.add(prompt.sign, prompt.text)
            if prompt.sign == "/" and prompt.text:  # here, since a search that fails is undone
                context = self.session.tab.context
                context.search, context.highlight = prompt.text, ""
            self.prompt = None
            self._steps.insert(1, partial(self._submit, prompt))
        else:
            prompt.press(key)

    def _submit(self, prompt: Prompt) -> None:
        try:
            self._act(partial(prompt.submit, prompt.text))
        except FilterError as error:
            if (start := prompt.text.find(error.text)) < 0:
                raise
            self.prompt = prompt
            prompt.point_at(start + error.position, error.reason)

    def do_command(self, count: int, text: str = "") -> None:
        self._ask(":", partial(complete_command, self.session.tab), partial(run_command, self.session), text)

    def do_note(self, count: int) -> None:
        self.do_command(count, noting.command_here(self.session.tab))

    def do_next_note(self, count: int) -> Jump:
        return noting.step(self.session.tab, count)

    def do_afresh(self, count: int) -> None:
        self.session.tab.start_afresh()
        self.session.tab.context.say("started afresh; u goes back")
        self._steps.insert(1, self.session.forget_bookmark)

    def do_filter(self, count: int) -> None:
        tab = self.session.tab
        self._ask(
            "&", partial(complete_filter, tab), lambda text: tab.narrow(where=text.strip()), tab.context.spec.where
        )

    def do_search(self, count: int) -> None:
        tab = self.session.tab
        self._jobs_before_search = tab.context.queries.running
        self._ask("/", partial(complete_filter, tab), lambda _: tab.do_match(count))

    @contextmanager
    def previewing(self) -> Iterator[None]:
        """Within this, all is as if the search that is being typed had been entered, but the timeline stays put.

        It is for drawing, and is undone afterwards. So typing waits for no search, and Esc has nothing to put back.
        """
        session, tab, prompt = self.session, self.session.slot.tab, self.prompt
        if not (tab and prompt and prompt.sign == "/" and prompt.text):
            yield
            return
        context, view, message = tab.context, tab.view, session.message
        saved = [(part, vars(part).copy()) for part in (context, view)]
        context.search, context.highlight = prompt.text, search_filter(prompt.text)
        try:
            if view is not tab.views.timeline:
                session.message = self._try_search(view) or message
            yield
        finally:
            session.message = message
            for part, fields in saved:
                part.__dict__ = fields

    @staticmethod
    def _try_search(view: View[Any]) -> Message | None:
        context = view.context
        try:
            context.check_filter(context.highlight)
            view.settle()
            view.find(context.search, 1)
        except (Pending, FilterError):  # a filter is not whole until its last key
            return None
        except TraceError as error:
            return Message(str(error), is_warning=True)
        return context.message

    # Panes

    @property
    def pane_height(self) -> int:
        return (self.size[1] - 2) * 2 // 5 if self.details_open and not self.session.tab.pager else 0

    def details(self) -> Details:
        context, view = self.session.tab.context, self.session.tab.current.settled()
        if (id := context.event_of(view.subject()) if view.hovered is None else view.hovered) is None:
            record = view.record() or {"": "Nothing is under the cursor."}
            return Details(fields=tuple(flatten(dict(map(_readable, record.items())))))
        describe = partial(describe_event, view.index, id, context.trace.profile)
        return context.queries.need("reading args", id, describe, patient=True)

    def do_details(self, count: int) -> None:
        tab = self.session.tab
        if tab.pager:
            tab.pager, self.details_open = None, False
        elif not self.details_open:
            self.details_open = True
        else:
            tab.show_page("details", partial(detail_lines, self.details(), self.session.theme, in_full=True))

    def do_help(self, count: int) -> None:
        toggle_help(self.session.tab)

    def do_copy(self, count: int) -> None:
        if (tab := self.session.tab).view is tab.views.explain:
            copy_lines(self.session, tab.views.explain.as_text(), "the explanation")
        else:
            self._copy(subject_json(tab))

    def do_copy_screen(self, count: int) -> None:
        copy_lines(self.session, self.session.terminal.screen_text(), "the screen")

    def do_copy_command(self, count: int) -> None:
        tab, request = self.session.tab, self.session.slot.loading.request
        words = reopening_command(tab.context, tab.current.settled().commands(), request)
        self._copy(command := " ".join(words))
        if len(command) + 8 > self.size[0]:  # not every terminal takes OSC 52
            self.session.tab.show_page("copied", partial(command_lines, words))
            self.session.tab.context.message = None

    def _copy(self, text: str) -> None:
        self.session.terminal.copy_to_clipboard(text)
        self.session.tab.context.say(f"copied: {text[:500]}")

    def do_cancel(self, count: int) -> None:
        tab = self.session.tab
        if not (tab.view is tab.views.timeline and tab.views.timeline.take_range()) and not self._close_pane():
            tab.context.highlight = ""

    def _close_pane(self) -> bool:
        tab = self.session.slot.tab
        if tab and tab.pager:
            tab.pager = None
        elif tab and self.details_open:
            self.details_open = False
        elif tab and tab.current is tab.views.explain:
            while tab.current is tab.views.explain:
                tab.do_back(1)
        else:
            return False
        return True

    def do_close(self, count: int) -> None:
        if not self._close_pane():
            self.session.close_current()

    def do_interrupt(self, count: int) -> None:
        self.session.terminal.leave()

    def do_next_tab(self, count: int) -> None:
        self.session.next_slot(count)

    def do_suspend(self, count: int) -> None:
        self.session.terminal.stop_process()

    def do_redraw(self, count: int) -> None:
        self.session.terminal.redraw()


def _readable(field: tuple[str, Any]) -> tuple[str, Any]:
    key, value = field
    if key.endswith("_ns"):
        return key.removesuffix("_ns").replace("_", " "), format_value(key, value) or "none"
    return field
