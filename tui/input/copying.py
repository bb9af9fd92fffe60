"""Text for the clipboard. It has no control characters, and JSON and commands are one line: pasting runs nothing."""

import msgspec

from ...analysis.events.records import json_lines
from ...core.errors import TraceError
from ...core.text import printable_json
from ...core.units import counted
from ..state.session import Session
from ..state.tab import Tab


def subject_json(tab: Tab) -> str:
    view = tab.current.settled()
    if (id := tab.context.event_of(view.subject())) is not None:
        json = b"".join(json_lines(view.index.events(id))).rstrip()
    elif record := view.record():
        json = msgspec.json.encode(record)
    else:
        raise TraceError("nothing is under the cursor")
    return printable_json(json.decode(errors="replace"))


def copy_lines(session: Session, text: str, what: str) -> None:
    session.terminal.copy_to_clipboard(text)
    session.tab.context.say(f"copied {what}, {counted(len(text.splitlines()), 'line')}")
