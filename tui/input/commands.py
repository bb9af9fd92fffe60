"""The `:` commands."""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...analysis.marks.storage import load_marks
from ...analysis.profiles.transforms import Transform
from ...analysis.scope.filter_syntax import parse_filter
from ...analysis.scope.naming_hint import common_names
from ...analysis.scope.selection import Scope
from ...analysis.tables.comparison import UNITS, require_per
from ...analysis.tables.grouping import GROUPINGS
from ...analysis.tables.kinds import SPANS
from ...analysis.tables.table import measure_name
from ...analysis.timeline.groups import ROW_NAME
from ...core.errors import TraceError
from ...core.model import Kind
from ...core.units import format_time, parse_duration
from ..draw.details import pair_lines
from ..state.session import Session
from ..state.tab import VIEW_NAMES, Tab
from ..views.context import SIDES, Subject
from ..views.tables.stats import StatsState
from ..views.text import help_lines
from ..views.view import Jump, ListInstances, ShowGroup, ShowTime
from . import noting
from .completion import arg_keys, complete_filter, file_name, files
from .copying import copy_lines

_RANGE = re.compile(r"(?:[\d.@].*)?\.\.(?!\.).*")
_LISTED_KINDS = {
    "instant": Kind.INSTANT,
    "counter": Kind.COUNTER,
    "sample": Kind.SAMPLE,
    "state": Kind.ACTIVITY,
    "device": Kind.ACTIVITY,
}


class Command(NamedTuple):
    usage: str
    help: str
    run: Callable[[Session, str], Jump | None]
    choices: Callable[[Tab, str], list[str]] = lambda tab, word: []
    run_with_bang: Callable[[Session, str], Jump | None] | None = None


def run_command(session: Session, text: str) -> Jump | None:
    word, _, argument = text.strip().partition(" ")
    if word[:1].isdigit() or word[:1] == ".":
        return ShowTime(session.tab.context.trace.index.header.start_ns + parse_duration(text))
    if not (name := "q" if word == "quit" else word.removesuffix("!")):
        return None
    matching = [name] if name in COMMANDS else [known for known in COMMANDS if known.startswith(name)]
    if len(matching) != 1:
        raise TraceError(f"{word} could be {' or '.join(matching)}" if matching else f"no command {word}; ? lists them")
    command = COMMANDS[matching[0]]
    return ((word.endswith("!") and command.run_with_bang) or command.run)(session, argument.strip())


def toggle_help(tab: Tab) -> None:
    if tab.pager:
        tab.pager = None
    else:
        tab.show_page("help", partial(help_lines, tab.view.keys, command_help()))


def command_help() -> list[tuple[str, str]]:
    return [
        (":41.2s", "go to this time"),
        *((f":{name} {each.usage}".rstrip(), each.help) for name, each in COMMANDS.items()),
    ]


def complete_command(tab: Tab, text: str) -> tuple[int, list[str]]:
    name, space, argument = text.partition(" ")
    if not space:
        return 0, [known + " " if each.usage else known for known, each in COMMANDS.items() if known.startswith(name)]
    if name in ("where", "instances"):
        start, choices = complete_filter(tab, argument)
        return len(name) + 1 + start, choices
    if name == "by":
        word = argument.rpartition(",")[2]
        keys = arg_keys(tab) if word.startswith("args.") else [*GROUPINGS, "args."]
        return len(text) - len(word), [key for key in keys if key.startswith(word)]
    word = argument.rpartition(" ")[2] if name in ("threads", "hide") else argument
    choices = COMMANDS[name.rstrip("!")].choices(tab, word) if name.rstrip("!") in COMMANDS else []
    return len(text) - len(word), [choice for choice in choices if choice.lstrip("'").lower().startswith(word.lower())]


def _range(session: Session, text: str) -> None:
    tab = session.tab
    try:
        start, end = tab.context.parse_range(text)
    except TraceError as error:
        if session.slot.loading.stage != "partial":
            raise
        tab.waiting_range = text
        tab.context.say(f"to be tried again as more is read: {error}")
    else:
        tab.narrow(start_ns=start, end_ns=end, range_text=text)
        tab.waiting_range = ""


def _zoom(session: Session, text: str) -> None:
    header, (start, end) = session.tab.context.trace.index.header, session.tab.context.parse_range(text)
    start, end = header.start_ns if start is None else start, header.end_ns if end is None else end
    (timeline := session.tab.to_timeline()).show_time(start)
    timeline.update(start_ns=start, length_ns=max(end - start, 1) if text else None)


def _matching(tab: Tab, pattern: str) -> list[str]:
    if not (paths := tab.context.trace.groups.matching(pattern)):
        raise TraceError(f"no thread or process is called {pattern}")
    return paths


def _paths(tab: Tab, text: str) -> frozenset[str]:
    """The groups that some patterns mean; with none, the one under the timeline's cursor."""
    try:
        paths = [path for pattern in shlex.split(text) for path in _matching(tab, pattern)]
    except ValueError as error:
        raise TraceError(str(error).lower()) from error
    return frozenset(paths or [(timeline := tab.views.timeline.settled()).outline.path_of(timeline.entry.group)])


def _hide(session: Session, text: str) -> None:
    session.tab.narrow(hidden=session.tab.context.spec.hidden | _paths(session.tab, text))


def _labels(tab: Tab, word: str) -> list[str]:
    groups = tab.context.trace.groups
    return sorted({shlex.quote(each.label) for listed in (groups.groups, groups.processes) for each in listed})


def _names(tab: Tab, word: str) -> list[str]:
    return common_names(tab.context.trace.index)


def _row(session: Session, text: str) -> Jump:
    row = ROW_NAME.search(text)
    return ShowGroup(_matching(session.tab, text[: row.start()].rstrip() if row else text)[0], row[0] if row else "")


def _view(session: Session, name: str) -> None:
    if name.lower() not in VIEW_NAMES:
        raise TraceError(f"the views are {', '.join(VIEW_NAMES)}")
    session.tab.switch(session.tab.views[VIEW_NAMES.index(name.lower())])


def _by(session: Session, key: str) -> None:
    session.tab.switch(stats := session.tab.views.stats)
    stats.group_by(key)


def _kind(session: Session, kind: str) -> None:
    if kind not in (stats := session.tab.views.stats).kinds:
        raise TraceError(f"this trace has {', '.join(stats.kinds)}")
    session.tab.switch(stats)
    stats.state = StatsState(kind=stats.kinds[kind])


def _sort(session: Session, key: str, reverse: bool = False) -> None:
    session.tab.pager = None
    session.tab.in_view(partial(session.tab.view.sort_by, key, reverse))


def _instances(session: Session, where: str) -> Jump:
    session.tab.context.check_filter(where)
    terms = [clause[0] for clause in parse_filter(where)]
    kinds = {
        term: _LISTED_KINDS.get(term.value, Kind.SPAN) for term in terms if term.key == "kind" and not term.negated
    }
    names = [term.value for term in terms if term not in kinds]
    return ListInstances(Subject(names[0] if len(names) == 1 else where, where), next(iter(kinds.values()), Kind.SPAN))


def _base(session: Session, text: str) -> None:
    session.tab.switch(session.tab.views.stats if text else session.tab.current)
    session.compare_with(text and file_name(text), session.slot)


def _diff(session: Session, side: str) -> None:
    if not session.tab.context.base or side not in SIDES:
        raise TraceError(f"with a base trace, choose from {', '.join(SIDES)}")
    session.tab.context.side = side


def _per(session: Session, unit: str) -> None:
    tab = session.tab
    tab.context.compare_per(unit or "run")
    if unit == "instance" or tab.current not in (tab.views.calls, tab.views.flame):
        tab.switch(tab.views.stats)
        require_per(tab.views.stats.kind, tab.context.per)


def _stacks(session: Session, text: str) -> None:
    context = session.tab.context
    context.narrow(transforms=(*context.spec.transforms, Transform.parse(text)) if text else ())


def _tree(session: Session, text: str) -> None:
    tab = session.tab
    view = tab.views.flame if tab.current is tab.views.flame and not text.startswith("callers") else tab.views.calls
    tab.switch(view)
    view.command(text)


def _symbols(session: Session, text: str) -> None:
    settings = session.tab.context.trace.settings
    session.use_symbols(settings._replace(symbols=(*settings.symbols, file_name(text))))


def _sysroot(session: Session, text: str) -> None:
    session.use_symbols(session.tab.context.trace.settings._replace(sysroot=file_name(text)))


def _period(session: Session, text: str) -> None:
    session.tab.do_view(1, "periods")
    view = session.tab.views.periods
    name, budget = text, view.state.budget_ns
    with suppress(TraceError):
        name, budget = text.rpartition(" ")[0], parse_duration(text.rpartition(" ")[2])
    view.update(name=name or view.state.name, budget_ns=budget, cursor=0)


def _explain(session: Session, text: str) -> None:
    tab, index = session.tab, session.tab.context.trace.index
    if not text:
        tab.do_explain(1)
    elif not _RANGE.fullmatch(text):
        tab.explain(Subject(text, ""))
    else:
        start, end = Scope(*tab.context.parse_range(text)).limits(index)
        own = tab.views.periods.starting_at(start) if tab.current is tab.views.periods else None
        tab.explain(own or tab.views.timeline.settled().range_topic(start, min(end, index.header.end_ns)))


def _finding(session: Session, number: str) -> Jump:
    if number and not re.fullmatch("[0-9]{1,9}", number):
        raise TraceError("give a finding's number, as the status line shows it")
    return session.tab.finding(int(number or 1))


def _marks(session: Session, _: str) -> None:
    index = session.tab.context.trace.index
    marks = sorted(load_marks(index).items())
    pairs = [(letter, f"{format_time(m.time_ns - index.header.start_ns)}  {m.group}  {m.name}") for letter, m in marks]
    session.tab.show_page("marks", partial(pair_lines, pairs or [("", "None yet: ma sets mark a.")]))


def _cut(session: Session, name: str, force: bool = False) -> None:
    """What ends a wait lies just after it, and typical instances lie around it."""
    _, start, end, _ = noting.site_here(session.tab)
    if start == end:
        raise TraceError("this has no length; v selects a range")
    session.write_cut(file_name(name), force, (2 * start - end, 2 * end - start))


def _report(session: Session, name: str, force: bool = False) -> None:
    if name:
        session.write_report(file_name(name), force)
    else:
        copy_lines(session, session.report_text(), "the report")


def _hover(session: Session, _: str) -> None:
    session.is_hovering, session.tab.views.timeline.hovered = not session.is_hovering, None
    session.terminal.report_motion(session.is_hovering)
    session.tab.context.say(f"details on mouseover are {'on' if session.is_hovering else 'off'}")


COMMANDS = {
    "range": Command("A..B", "scope: 1.5s..2s, 41s..+200ms, ..@firstPaint; alone, all", _range),
    "where": Command("FILTER", "scope: the same as &", lambda session, text: session.tab.narrow(where=text)),
    "threads": Command(
        "NAME...", "scope: only these; alone, this one", lambda s, text: s.tab.narrow(only=_paths(s.tab, text)), _labels
    ),
    "hide": Command("NAME...", "scope: not these", _hide, _labels),
    "zoom": Command("A..B", "show this range on the timeline", _zoom),
    "row": Command(
        "NAME", "go to this thread on the timeline", _row, lambda t, _: [g.label for g in t.context.trace.groups.groups]
    ),
    "view": Command("NAME", "go to this view", _view, lambda *_: VIEW_NAMES),
    "by": Command("KEY,...", "group statistics, also by args.KEY", _by),
    "kind": Command("KIND", "statistics of spans, instants and so on", _kind, lambda tab, _: [*tab.views.stats.kinds]),
    "sort": Command(
        "COLUMN",
        "sort the table; :sort! reverses",
        _sort,
        lambda *_: ["name", "start", "duration", *map(measure_name, SPANS.columns)],
        partial(_sort, reverse=True),
    ),
    "stacks": Command(
        "CHANGE",
        "scope: focus, hide or remove NAME; only js; alone, undo all",
        _stacks,
        lambda *_: ["focus ", "hide ", "remove ", "only js", "only native", "fold-recursion"],
    ),
    "tree": Command(
        "HOW",
        "the call tree: samples, spans, inverted, by KEY, callers NAME",
        _tree,
        lambda *_: ["samples", "spans", "inverted", "top-down", "idle", "busy", "by ", "callers "],
    ),
    "instances": Command("FILTER", "list these spans, slowest first", _instances),
    "period": Command("NAME [BUDGET]", "the time from each NAME to the next", _period, _names),
    "explain": Command(
        "NAME or A..B", "the slowest of this name, or a range of this thread; alone, as X", _explain, _names
    ),
    "finding": Command("N", "go to this finding; alone, the first", _finding),
    "marks": Command("", "list the marks", _marks),
    "note": Command("TEXT", "write a note on this event, finding or range", lambda s, text: noting.add(s.tab, text)),
    "notes": Command("", "list the notes", lambda session, _: noting.list_all(session.tab)),
    "renote": Command("N TEXT", "change note N", lambda session, text: noting.edit(session.tab, text)),
    "unnote": Command("N", "remove note N; alone, this one", lambda session, text: noting.remove(session.tab, text)),
    "report": Command(
        "FILE", "write findings and notes as Markdown; alone, copy them", _report, files, partial(_report, force=True)
    ),
    "cut": Command(
        "FILE",
        "cut this finding, span or range, with as much again on each side",
        _cut,
        files,
        partial(_cut, force=True),
    ),
    "e": Command("FILE", "open another trace in a new tab", lambda session, text: session.open(file_name(text)), files),
    "merge": Command(
        "FILE",
        "this trace and another on one timeline; alone, all tabs",
        lambda s, t: s.merge(t and file_name(t)),
        files,
    ),
    "base": Command("FILE", "compare with this trace; alone, stop", _base, files),
    "diff": Command("SIDE", "with a base trace: difference, new or old", _diff, lambda *_: list(SIDES)),
    "compare": Command(
        "UNIT",
        "a difference per run, second, instance, or a name such as Frame",
        _per,
        lambda *at: [*UNITS, *_names(*at)],
    ),
    "w": Command(
        "FILE",
        "cut the selected range, or the scope, as Chrome JSON; :w! replaces",
        lambda session, text: session.write_cut(file_name(text), force=False),
        files,
        lambda session, text: session.write_cut(file_name(text), force=True),
    ),
    "save": Command(
        "FILE", "keep a copy of a trace that came from a pipe or over ssh", lambda s, t: s.save(file_name(t)), files
    ),
    "symbols": Command("FILE[@OFFSET]", "name addresses from an ELF file, kallsyms or a JIT map", _symbols, files),
    "sysroot": Command("DIR", "find the traced machine's files here", _sysroot, files),
    "follow": Command("", "follow the file as it grows, or stop", lambda session, _: session.toggle_follow()),
    "hover": Command("", "show what is under the mouse, or stop", _hover),
    "help": Command("", "the keys", lambda session, _: toggle_help(session.tab)),
    "q": Command("", "close this trace", lambda session, _: session.close_current()),
    "qa": Command("", "quit", lambda session, _: session.quit()),
}
