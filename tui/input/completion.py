"""What a word on a prompt could be."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...analysis.scope.arg_keys import sampled_arg_keys
from ...analysis.scope.filter_syntax import KEYS, TIME_KEYS, quote
from ...analysis.scope.naming_hint import common_names
from ...core.errors import TraceError
from ..state.tab import Tab


def complete_filter(tab: Tab, text: str) -> tuple[int, list[str]]:
    word = re.split(r"[\s!:=~]", text)[-1]
    after_key = text[: len(text) - len(word)].endswith((":", "=", "~"))
    if word.startswith("args.") and not after_key:
        paths = (f"args.{quote(key.removeprefix('args.'))}" for key in arg_keys(tab) if key.startswith(word))
        return len(text) - len(word), list(paths)
    if text[: len(text) - len(word)].endswith(("thread:", "thread=")):
        names = [thread.name for thread in tab.context.trace.index.catalog.threads]
    elif text[: len(text) - len(word)].endswith(("source:", "source=")):
        names = [source.name for source in tab.context.trace.index.header.sources]
    else:
        names = common_names(tab.context.trace.index)
    keys = [] if after_key else [key + (">" if key in TIME_KEYS else ":") for key in KEYS if key.startswith(word)]
    return len(text) - len(word), keys + sorted(
        {quote(name) for name in names if name and name.lower().startswith(word.lower())}
    )


def arg_keys(tab: Tab) -> list[str]:
    """Those of the event under the cursor, and of some events in scope. Tab waits for them."""
    context, chosen = tab.context, None
    with suppress(TraceError):  # there may be nothing under the cursor
        chosen = context.event_of(tab.current.settled().subject())
    key = (context.trace.index, context.scope, chosen)
    with suppress(TraceError):
        paths = context.queries.need("finding keys", key, partial(sampled_arg_keys, *key), patient=True)
        return [f"args.{path}" for path in paths]
    return []


def files(tab: Tab, word: str) -> list[str]:
    folder, slash, _ = word.rpartition("/")
    with suppress(OSError, ValueError, RuntimeError):
        return sorted(
            folder + slash + path.name + ("/" if path.is_dir() else "")
            for path in Path(folder + slash).expanduser().iterdir()
        )
    return []


def file_name(argument: str) -> str:
    if not argument:
        raise TraceError("give a file's name")
    with suppress(RuntimeError):
        return str(Path(argument).expanduser()) if argument[0] == "~" else argument
    return argument
