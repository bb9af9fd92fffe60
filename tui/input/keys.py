"""The keys: one table for dispatch, help and the manual, and the state machine for counts and sequences."""

from typing import NamedTuple

EVERYWHERE, TIMELINE, TABLES, TREES = "All views", "Timeline", "Tables", "Calls and Flame"
VIEW_KEYS = {"I": "Info", "T": "Timeline", "S": "Stats", "E": "Events", "C": "Calls", "F": "Flame", "P": "Periods"}
MAX_COUNT = 999_999_999

_NAMED = {
    "Enter": "enter", "Esc": "escape", "Tab": "tab", "Shift-Tab": "shift+tab", "Space": " ", "PgDn": "pagedown",
    "PgUp": "pageup", "Home": "home", "End": "end", "Up": "up", "Down": "down", "Left": "left", "Right": "right",
}  # fmt: skip
_LETTER = "{a-z}"


class Binding(NamedTuple):
    where: str
    actions: dict[str, str]
    """From keys, with aliases after spaces, to an action: `do_NAME(count)` of the view, the tab or the explorer.

    A minus before the name negates the count. A word after it is a second argument.
    """
    help: str


def _section(where: str, *rows: tuple[dict[str, str], str]) -> list[Binding]:
    return [Binding(where, actions, help) for actions, help in rows]


BINDINGS = [
    *_section(
        EVERYWHERE,
        ({key: f"view {name.lower()}" for key, name in VIEW_KEYS.items()}, ", ".join(VIEW_KEYS.values())),
        ({"Tab": "next_view", "Shift-Tab": "-next_view"}, "next, previous view"),
        ({"Enter": "enter"}, "drill down: a name, its instances, the timeline"),
        ({"X": "explain"}, "explain this finding, span, period, state or range"),
        ({"]s": "finding", "[s": "-finding"}, "next, previous finding, most time lost first"),
        ({"u Ctrl-O": "back", "Ctrl-R": "-back"}, "back, forward through jumps and scopes"),
        ({"j Down": "down", "k Up": "-down"}, "down, up a row"),
        ({"gg": "top", "G": "bottom"}, "first, last row"),
        ({"Ctrl-D": "half_page", "Ctrl-U": "-half_page"}, "down, up half a page"),
        ({"PgDn Ctrl-F": "page", "PgUp Ctrl-B": "-page"}, "down, up a page"),
        ({"/": "search", "n": "match", "N": "-match"}, "search (text or a filter); next, previous match"),
        ({"*": "same", "#": "-same"}, "next, previous event of this name"),
        ({"&": "filter"}, "filter, such as: Layout dur>16ms thread:main"),
        ({"f": "focus", "x": "hide", "U": "reset_scope"}, "make this the scope; hide this; reset the scope"),
        ({"]q": "item", "[q": "-item"}, "next, previous row of the last list"),
        ({"K": "details"}, "details and args; again for more room"),
        ({"D": "difference"}, "with a base trace: difference, new, old"),
        ({f"m{_LETTER}": "set_mark", f"'{_LETTER}": "go_to_mark"}, "set a mark, kept with the trace; go to it"),
        ({"M": "note", "]n": "next_note", "[n": "-next_note"}, "write or edit the note on this; next, previous note"),
        ({"y": "copy", "Y": "copy_command"}, "copy this, or the explanation; the command that reopens this view"),
        ({"gy": "copy_screen"}, "copy the screen as plain text"),
        ({"A": "afresh"}, "start afresh: forget the view, scope, pins, folds and order"),
        ({"gt": "next_tab", "gT": "-next_tab"}, "next, previous trace"),
        ({":": "command", "?": "help"}, "command line; this help"),
        ({"Esc": "cancel", "q": "close", "Ctrl-C": "interrupt"}, "cancel; close or quit; cancel work, else quit"),
        ({"Ctrl-Z": "suspend", "Ctrl-L": "redraw"}, "suspend; redraw"),
    ),
    *_section(
        TIMELINE,
        ({"w": "next", "b": "-next"}, "next, previous event on this row"),
        ({"W": "next_anywhere", "B": "-next_anywhere"}, "next, previous event on any track"),
        ({"^": "parent", "o": "child"}, "parent; longest child (in a range: swap its ends)"),
        ({"Enter": "enter"}, "fit the finding, the span or the range"),
        ({"+ =": "zoom_in", "-": "zoom_out"}, "zoom in, out at the cursor"),
        ({"zw": "zoom_whole", "zz": "centre"}, "show the whole scope; centre the cursor"),
        ({"h Left": "-right", "l Right": "right"}, "one cell"),
        ({"H": "-far_right", "L": "far_right"}, "pan half a screen"),
        ({"0 Home": "first", "$ End": "last"}, "start, end of the scope"),
        ({"e": "end", "%": "other_end"}, "end of the span; its other end"),
        ({"v": "select", "gv": "reselect"}, "select a range (a gap: e v w); the last one again"),
        ({"]f": "flow", "[f": "-flow"}, "follow a flow or wake-up on, back (2]f: the second)"),
        ({"{": "-next_group", "}": "next_group"}, "previous, next thread"),
        ({"Space za": "toggle_fold", "zo": "unfold", "zc": "fold"}, "toggle, open, fold this thread or process"),
        ({"zR": "unfold_all", "zM": "fold_all"}, "open, fold all"),
        ({"f": "focus"}, "scope: the range or span; on a heading, the track"),
        ({"p": "pin", "s": "sort"}, "pin the track; change the order of tracks"),
        ({"c": "callers", "d": "split"}, "callers and callees; statistics of this name by detail"),
    ),
    *_section(
        TABLES,
        ({"h Left": "-right", "l Right": "right"}, "previous, next column"),
        ({"0 Home": "first", "$ End": "last"}, "first, last column"),
        ({"H": "-far_right", "L": "far_right"}, "scroll a long name"),
        ({"s": "sort"}, "sort by this column; again to reverse"),
        ({"a": "group"}, "group by name, detail, category, thread, process or pattern"),
        ({"R": "fold_numbers"}, "fold the numbers in names, or stop"),
        ({"r": "per"}, "a difference per run, per second or per instance"),
        ({"t": "kind"}, "spans, functions, instants, counters, states or flows"),
        ({"c": "callers", "d": "split"}, "callers and callees; statistics of this name by detail"),
    ),
    *_section(
        TREES,
        ({"h Left": "-right", "l Right": "right"}, "fold, unfold; in Flame, the neighbour"),
        ({"w": "next", "b": "-next"}, "next, previous sibling"),
        ({"^": "parent", "o": "child"}, "parent; follow the hot path"),
        ({"Enter": "enter"}, "instances; in Flame, zoom to the box"),
        ({"+ =": "zoom_in", "-": "zoom_out", "zw": "zoom_whole"}, "zoom in, out, to the whole"),
        ({"Space za": "toggle_fold", "zo": "unfold", "zc": "fold"}, "toggle, open, fold"),
        ({"zR": "unfold_all", "zM": "fold_all"}, "open, fold all"),
        ({"H": "-far_right", "L": "far_right"}, "scroll a long name"),
        ({"s": "sort", "a": "group"}, "sort; group by"),
        ({"c": "callers", "r": "invert"}, "callers and callees; invert"),
        ({"R": "fold_recursion", "d": "remove"}, "fold recursion; remove this frame"),
        ({"i": "idle"}, "show or hide waiting and idle samples"),
        ({"t": "kind", "J": "frames"}, "samples or spans; all, JS or native frames"),
    ),
]


class Stroke(NamedTuple):
    action: str
    times: int
    argument: str = ""


def _sequence(keys: str) -> tuple[str, ...]:
    if keys.startswith("Ctrl-"):
        return (f"ctrl+{keys[5:].lower()}",)
    if keys.endswith(_LETTER):
        return (keys[0], _LETTER)
    return (_NAMED[keys],) if keys in _NAMED else tuple(keys)


SEQUENCES = {
    where: {
        _sequence(alias): action
        for binding in BINDINGS
        if binding.where in (EVERYWHERE, where)
        for keys, action in binding.actions.items()
        for alias in keys.split()
    }
    for where in (EVERYWHERE, TIMELINE, TABLES, TREES)
}


class KeyReader:
    """Turns keys, named as Textual names them but printable ones as themselves, into strokes."""

    def __init__(self) -> None:
        self._digits = ""
        self._keys: tuple[str, ...] = ()

    @property
    def pending(self) -> str:
        return self._digits + "".join(self._keys)

    def read(self, key: str, where: str) -> Stroke | None:
        if not self._keys and len(key) == 1 and key in "0123456789" and (self._digits or key != "0"):
            self._digits = str(min(int(self._digits + key), MAX_COUNT))
            return None
        table, keys = SEQUENCES[where], (*self._keys, key)
        if any(len(known) > len(keys) and known[: len(keys)] == keys for known in table):
            self._keys = keys
            return None
        count, abandoned = int(self._digits) if self._digits else None, key == "escape" and self.pending
        self._digits, self._keys = "", ()
        if len(keys) == 2 and len(key) == 1 and "a" <= key <= "z" and (keys[0], _LETTER) in table:
            return Stroke(table[keys[0], _LETTER], 1, key)
        if keys not in table or abandoned:
            return None
        action, _, argument = table[keys].partition(" ")
        if action == "bottom" and count:  # 7G is row 7
            action = "top"
        return Stroke(action.lstrip("-"), (-1 if action[0] == "-" else 1) * (count or 1), argument)


def key_rows(where: str, aliases: bool) -> list[tuple[list[str], str]]:
    """A section of the table: each row's keys, and what they do."""
    return [
        ([alias for keys in binding.actions for alias in keys.split()[: None if aliases else 1]], binding.help)
        for binding in BINDINGS
        if binding.where == where
    ]
