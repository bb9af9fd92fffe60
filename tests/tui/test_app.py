"""What holds the explorer and Textual together."""

import ast
import inspect
import re

from paths import ROOT, TRACES
from screen import explore
from textual._compositor import Compositor
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.screen import Screen
from textual.widgets import Input

from tracedive.tui.input.explorer import Explorer
from tracedive.tui.input.keys import BINDINGS
from tracedive.tui.state.tab import Tab, Views
from tracedive.tui.terminal import textual_hacks

TRACE = TRACES / "chrome/counters.json"


def test_each_private_name_of_textual_that_is_used_still_exists():
    tree = ast.parse(inspect.getsource(textual_hacks))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    used |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    private = {name for name in used if name.startswith("_")} | {"run_input_thread"}
    theirs = "".join(inspect.getsource(base) for each in (App, Screen, LinuxDriver) for base in each.__mro__[:2])
    theirs += inspect.getsource(Compositor)
    assert len(private) > 8
    assert "UPDATE_PERIOD" in inspect.getsource(Screen)
    assert [name for name in private if not re.search(rf"def {name}\(|self\.{name}\b.* = ", theirs)] == []


def test_no_other_file_uses_a_private_name_of_textual():
    theirs = {name for each in (App(), Screen, Input) for name in dir(each) if re.match("_[a-z]", name)}
    users = [
        path for path in (ROOT / "tui").rglob("*.py") if re.search("^(from|import) textual", path.read_text(), re.M)
    ]
    found = {
        path.name: set(re.findall(r"(?:\.|def )(_\w+)", text := path.read_text())) & theirs
        or re.findall(r"textual[.\w]*\._\w+", text)
        for path in users
    }
    assert [name for name, private in found.items() if private] == ["textual_hacks.py"]


def test_each_key_has_an_action_and_each_action_a_key():
    bound = {action.split()[0].lstrip("-") for binding in BINDINGS for action in binding.actions.values()}
    classes = [Explorer, Tab, *Views.__annotations__.values()]
    assert {name[3:] for each in classes for name in dir(each) if name.startswith("do_")} == bound


def test_the_stylesheet_gives_the_view_the_room_that_it_draws_in():
    screen = explore(TRACE)
    for keys, details in (("", 0), ("K", 8), ("q", 0)):
        context = screen.keys(keys).tab.context
        assert screen.app.query_one("#view").region == (0, 1, context.width, context.height) == (0, 1, 80, 21 - details)
        assert screen.app.query_one("#details").region.height == details


def test_a_long_line_scrolls_and_keeps_its_cursor_in_view():
    screen = explore(TRACE).burst("&" + "0123456789" * 10)
    assert (screen.status[0], screen.status[-10:]) == ("&", "0123456789")
    assert [text for text, style in screen.frame[-1] if style.reverse] == [" "]
