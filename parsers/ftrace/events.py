"""Telling events apart by what follows their time."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.model import Array
from ...core.numbering import integers
from ..kernel.recorder import has_rule
from .chunk import Ranges
from .markers import MARKER

_MAX_NAME_BYTES = 128
_NAME = re.compile(r"([\w.$-]+)(?:\+0x\w+/0x\w+)?(:|\(| ->| <[-0-9a-f]| \[.|)")
"""`sym-offset` and `sym-addr` add to a function's name."""
_WRITER_START = re.compile(rf"print:|0x|{MARKER}(?!:| bu)")
_WRITER = re.compile(rf"(?:print: +)?(?:ip=)?(?:(0x[0-9a-f]+s?)|{MARKER}[\w.+/]*(?: <\w+>)?)")
"""A marker is named after the kernel's function that took it, which is an address where there are no symbols."""
_STACKS = ("kernel_stack", "user_stack")


class Form(IntEnum):
    EVENT = 0
    """`NAME: FIELDS`."""
    ENTER = 1
    EXIT = 2
    MARKER = 3
    FUNCTION = 4
    GRAPH = 5
    STACK = 6
    TEXT = 7
    """No name at all."""
    PLAIN = 8
    """An `EVENT` that the kernel model has no rule for."""


class Kinds(NamedTuple):
    """What each of some events is."""

    forms: list[Form]
    names: list[str]
    places: Array
    """Each event's place in those two lists."""
    body: Ranges

    def form(self) -> Array:
        return integers(self.forms).take(self.places)


def classify(rest: Ranges) -> Kinds:
    """trace-cmd's `print: tracing_mark_write: ...` and `function: NAME` read as the kernel prints them."""
    chunk = rest.chunk
    rest = rest._replace(start=rest.start.copy())
    if len(rows := np.flatnonzero(chunk[rest.start] == ord("("))):  # the time since the last, of `--ts-diff`
        rows = rows.compress(chunk.has(rest.start.take(rows), b"(+"))
        rest.start[rows] = rest.take(rows).after(b") ").unindented().start
    if len(rows := np.flatnonzero(rest.starts_with(b"print: "))):
        inner = rest.take(rows).since(rest.start[rows] + len(b"print: ")).unindented()
        is_raw = inner.starts_with(f"ip={MARKER} buf=".encode())
        is_marker = is_raw | inner.starts_with(f"{MARKER}:".encode())
        rest.start[rows[is_marker]] = inner.start[is_marker] + len(b"ip=") * is_raw[is_marker]
    traced = np.flatnonzero(rest.starts_with(b"function"))
    traced = traced[chunk.has(rest.start[traced] + 8, b": ")]
    rest.start[traced] = rest.take(traced).since(rest.start[traced] + len(b"function: ")).unindented().start

    end = np.minimum(chunk.any_of(b": (\n").next(rest.start), rest.start + _MAX_NAME_BYTES)
    end += np.where(chunk[end] == ord(" "), 3, 1)
    texts, places = rest.until(end).texts()
    kinds = list(map(_kind, texts))
    body = rest.since(end + (chunk[end] == ord(" ")))
    if len(traced):
        places[traced] += len(kinds)
        kinds += [(Form.FUNCTION, re.split("[ (]", text)[0]) for text in texts]
    forms, names = [form for form, _ in kinds], [name for _, name in kinds]
    if (raw := f"{MARKER} bu") in texts:
        body = body.since(body.start + len(b"f=") * (places == texts.index(raw)))
    if Form.TEXT in forms:
        body = body.since(np.where(integers(forms).take(places) == Form.TEXT, rest.start, body.start))
    if writers := [place for place, text in enumerate(texts) if _WRITER_START.match(text)]:
        rows = np.flatnonzero(np.isin(places, writers))
        is_marker, starts = _other_markers(rest.take(rows))
        body.start[rows[is_marker]], places[rows[is_marker]] = starts[is_marker], len(forms)
        forms, names = [*forms, Form.MARKER], [*names, MARKER]
    return Kinds(forms, names, places, body.unindented())


def _other_markers(rest: Ranges) -> tuple[Array, Array]:
    """Which are markers under another spelling of their writer, and where their text starts."""
    inner = rest.since(rest.start + len(b"print: ") * rest.starts_with(b"print: "))
    colon, key = inner.find(b": "), inner.find(b" buf=")
    text = rest.since(np.where(key < colon, key + len(b" buf="), colon + len(b": ")))
    writers, places = rest.until(np.minimum(colon, key)).texts()
    matches = list(map(_WRITER.fullmatch, writers))
    is_named = np.take([bool(match and not match[1]) for match in matches], places)
    return is_named | (np.take(list(map(bool, matches)), places) & _have_letter(text)), text.start


def _have_letter(texts: Ranges) -> Array:
    """Whether each starts as atrace's markers do."""
    is_end = texts.starts_with(b"E") & (texts.stop == texts.start + 1)
    found: Array = (texts.chunk[texts.start + 1] == ord("|")) | is_end
    return found


def classify_comments(texts: Ranges) -> Kinds:
    """Among function_graph's calls, a marker is printed without the name of its event."""
    kinds, is_marker = classify(texts), _have_letter(texts)
    body = texts.since(np.where(is_marker, texts.start, kinds.body.start))
    places = np.where(is_marker, len(kinds.forms), kinds.places)
    return Kinds([*kinds.forms, Form.MARKER], [*kinds.names, MARKER], places, body)


@lru_cache(maxsize=1 << 12)
def _kind(text: str) -> tuple[Form, str]:
    """From an event's first word and what ends it."""
    if text in (f"{MARKER}:", f"{MARKER} bu", "0:"):  # Android prints 0 where it hides the kernel's symbols
        return Form.MARKER, MARKER
    if text in ("<stack tr", "<user st"):
        return Form.STACK, ""
    match = _NAME.fullmatch(text)
    name, mark = match.groups() if match else ("", "")
    if mark == ":":
        if name in _STACKS:
            return Form.STACK, name
        if name.startswith(("sys_enter_", "sys_exit_")):
            _, side, call = name.split("_", 2)
            return Form.ENTER if side == "enter" else Form.EXIT, call
        if name in ("funcgraph_entry", "funcgraph_exit"):
            return Form.GRAPH, name
        return Form.EVENT if has_rule(name) else Form.PLAIN, name
    if name.startswith("sys_") and mark in ("(", " ->"):
        return Form.ENTER if mark == "(" else Form.EXIT, name.removeprefix("sys_")
    return (Form.FUNCTION, name) if name and mark != " ->" else (Form.TEXT, "print")
