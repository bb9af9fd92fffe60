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
_NAME = re.compile(r"([\w.$-]+)(:|\(| ->| <-| \[.|)")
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
    return Kinds(forms, names, places, body.unindented())


def classify_comments(texts: Ranges) -> Kinds:
    """Among function_graph's calls, a marker is printed without the name of its event."""
    kinds, chunk = classify(texts), texts.chunk
    is_marker = (chunk[texts.start + 1] == ord("|")) | (texts.starts_with(b"E") & (texts.stop == texts.start + 1))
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
