"""The widget that a prompt's line is typed in."""

from rich.highlighter import Highlighter
from rich.text import Text
from textual.widgets import Input

from ..core.text import to_ascii

_EDITS = {
    "backspace": Input.action_delete_left,
    "ctrl+h": Input.action_delete_left,
    "delete": Input.action_delete_right,
    "ctrl+d": Input.action_delete_right,
    "ctrl+w": Input.action_delete_left_word,
    "ctrl+u": Input.action_delete_left_all,
    "ctrl+k": Input.action_delete_right_all,
    "left": Input.action_cursor_left,
    "right": Input.action_cursor_right,
    "ctrl+left": Input.action_cursor_left_word,
    "ctrl+right": Input.action_cursor_right_word,
    "home": Input.action_home,
    "ctrl+b": Input.action_home,
    "end": Input.action_end,
    "ctrl+e": Input.action_end,
}


class LineInput(Input, can_focus=False):
    """It is handed its keys, and never takes the focus: keys typed ahead would race a change of focus."""

    def __init__(self, ascii: bool) -> None:
        super().__init__(highlighter=_Printable(self, ascii), compact=True)
        self.cursor_blink = False

    def contents(self) -> tuple[str, str]:
        return self.value[: self.cursor_position], self.value[self.cursor_position :]

    def fill(self, before: str, after: str = "") -> None:
        self.value, self.has_focus = before + after, True  # only with this is the cursor drawn
        self.cursor_position = len(before)

    def edit(self, key: str) -> None:
        if len(key) == 1:
            self.insert_text_at_cursor(key)
        elif key in _EDITS:
            _EDITS[key](self)


class _Printable(Highlighter):
    """Completion can bring any character of a trace or a file's name into the line."""

    def __init__(self, input: Input, ascii: bool) -> None:
        self._input, self._ascii = input, ascii

    def highlight(self, text: Text) -> None:
        shown = "".join(each if each.isprintable() else "?" for each in self._input.value)
        text.plain = to_ascii(shown) if self._ascii else shown
