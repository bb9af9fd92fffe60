"""The `:`, `/` and `&` lines: their history and completion. Textual's `Input` does the editing."""

from collections.abc import Callable
from os.path import commonprefix
from typing import Protocol

from ...core.text import printable, width
from ..draw.line import Line
from ..draw.styles import DIM, PLAIN, REVERSE, Style
from ..views.view import Jump, clamp

Completer = Callable[[str], tuple[int, list[str]]]
"""From the text before the cursor to where the word starts, and what it could be."""


class Editor(Protocol):
    def contents(self) -> tuple[str, str]:
        """The text before the cursor, and after it."""

    def fill(self, before: str, after: str = "") -> None: ...
    def edit(self, key: str) -> None: ...


class Prompt:
    def __init__(
        self, editor: Editor, sign: str, history: list[str], complete: Completer, submit: Callable[[str], Jump | None]
    ) -> None:
        self.editor, self.sign, self.submit = editor, sign, submit
        self._error = ""
        self._history, self._recalled, self._draft = history, len(history), ""
        self._complete = complete
        self._choices: list[str] = []
        self._choice = self._word_start = -1

    @property
    def text(self) -> str:
        return "".join(self.editor.contents())

    def press(self, key: str) -> None:
        self._error = ""
        if key in ("tab", "shift+tab"):
            before, after = self.editor.contents()
            self.editor.fill(self._completed(before, 1 if key == "tab" else -1), after)
            return
        self._choices = []
        if key in ("up", "down", "ctrl+p", "ctrl+n"):
            self.editor.fill(self._recall(-1 if key in ("up", "ctrl+p") else 1))
        else:
            self.editor.edit(key)

    def point_at(self, position: int, error: str) -> None:
        self.editor.fill(self.text[:position], self.text[position:])
        self._error = error

    def _recall(self, step: int) -> str:
        if self._recalled >= len(self._history):
            self._draft = self.text
        self._recalled = clamp(self._recalled + step, 0, len(self._history))
        return [*self._history, self._draft][self._recalled]

    def _completed(self, before: str, step: int) -> str:
        if not self._choices:
            self._word_start, self._choices = self._complete(before)
            self._choice = -1 if step > 0 else 0
            common = commonprefix(self._choices)  # noqa: RUF071
            if len(common) > len(before) - self._word_start or len(self._choices) < 2:
                self._choices = self._choices if len(self._choices) > 1 else []
                return before[: self._word_start] + common if common else before
        self._choice = (self._choice + step) % len(self._choices)
        return before[: self._word_start] + self._choices[self._choice]

    def hint(self, cells: int, warning: Style) -> Line:
        """What is wrong at the cursor, or what the word before it could be."""
        if self._error:
            column, text = width(self.sign + self.editor.contents()[0]), printable(self._error)
            return [(" " * column + "v " + text if column + 2 + width(text) <= cells else text, warning)]
        line: Line = []
        for place, choice in list(enumerate(self._choices))[max(self._choice - 2, 0) :][:40]:
            line += [(printable(choice), REVERSE if place == self._choice else DIM), ("  ", PLAIN)]
        return line
