"""Print the page of keys from the explorer's tables: `uv run scripts/key_page.py > docs/reference/keys.md`."""

from tracedive.tui.input.commands import command_help
from tracedive.tui.input.keys import EVERYWHERE, TABLES, TIMELINE, TREES, key_rows
from tracedive.tui.views.text import MOUSE_HELP

INTRODUCTION = """# Keys

`?` shows this list in the explorer. A number before a key repeats it, as in vim: `12w`. Keys that arrive together act
in order, so they can be pasted. Esc cancels a long search.
"""
NOTES = """
On the `:`, `/` and `&` lines Tab completes, Up and Down recall earlier lines, and Ctrl-W, Ctrl-U and Ctrl-K delete. A
command can be shortened while it stays unique. `tracedive TRACE -c COMMAND` runs one at the start.

`:w` and `:save` wait until the whole trace has been read, and only Ctrl-C cancels them. From a growing source they
write what has come.

## Terminals

The explorer is complete at 80x24 with no mouse and no colour. `--no-mouse` leaves the mouse to the terminal's own
selection. `NO_COLOR` is obeyed. `--ascii` sends only 7-bit characters, and is automatic when the locale is not UTF-8 or
`TERM` is a vt100 kind.

`y` and `Y` copy with OSC 52, which works over ssh. tmux needs `set -g set-clipboard on`, and some terminals ignore it,
so the text is shown as well. `y` copies one line of JSON; in Explain it copies lines of text, as `gy` and `:report` do.
None copies any other control character: `Y` writes those as `$'\\033'`, which bash, zsh and BusyBox's ash read."""


def table(title, first, rows):
    return "\n".join([f"## {title}\n", f"| {first} | Does |", "|---|---|", *(f"| {a} | {b} |" for a, b in rows), ""])


def page():
    sections = [
        table(where, "Keys", [(" ".join(f"`{key}`" for key in keys), text) for keys, text in key_rows(where, True)])
        for where in (EVERYWHERE, TIMELINE, TABLES, TREES)
    ]
    commands = table("Commands", "Command", [(f"`{usage}`", text) for usage, text in command_help()])
    return "\n".join([INTRODUCTION, *sections, table("Mouse", "Gesture", MOUSE_HELP), commands]) + NOTES + "\n"


if __name__ == "__main__":
    print(page(), end="")
