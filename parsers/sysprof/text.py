"""The text that `sysprof-cat` prints: metadata, a call graph, marks and counters, in nested blocks.

A mark belongs to the group opened before it, a value to the counter, and a node to the nodes that are indented less.
So a first round finds what is still open at the end of each piece, and a second reads the pieces in that context.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from ...core.arrays import distinct
from ...core.errors import TraceError
from ...core.model import BAD_LINE, TRUNCATED, Array, ClockId, Problem
from ..contract import Reader, Sink, Work
from ..source import HEAD_BYTES, Input, Source
from ..text.columns import MARGIN
from ..text.lines import Chunks, chunks, scan_lines
from .blocks import Blocks, BlockText
from .callgraph import Nodes, OpenNodes, emit_nodes, joined
from .marks import Label, Marks, Stashed, emit_counters, stash_marks
from .processes import Processes
from .setting import note_metadata

BAD_BLOCK = Problem("bad_block", "A mark, counter value or call graph node that lacks a part was skipped.")

_DOCUMENT = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|\n)document \{[ \r]*\n")
_DOCUMENT_END = re.compile(rb"\n  (?:\}|timespan:).*\n(?:(?!  |\}).*\n)*\}")
_TIMESPAN = re.compile(rb"\n  timespan: (-?\d{1,18}) ")
_METADATA = re.compile(rb'\n    "([^"]*)": "([^"]*)";')
# Quotes within strings are escaped, so what looks like a block's first two lines is never inside a message.
_BLOCK_START = re.compile(
    rb'\n ++(?:mark|value|node|group|counter) \{[ \r]*\n ++(?:(?:name|category|symbol): "|time: )'
)
_STRING_OR_STRAY_LINE = re.compile(
    rb'^(?:  +(?:[a-z]+|"[^"\n]*"): "[^"]*"; *$|(?!  |(?:\}|document \{)? *$)(.+\n?))', re.MULTILINE
)
_ENTITY = re.compile(r"&(quot|apos|lt|gt|amp|#x[0-9a-fA-F]{1,2});")
_ENTITIES = {"quot": '"', "apos": "'", "lt": "<", "gt": ">", "amp": "&"}
_SEARCH_BYTES = 1 << 12
_CHUNK_SCALE = 4
_HEADING_KEYS = {b"group": (b"name",), b"counter": (b"category", b"name")}

_Heading = tuple[str, ...]


@dataclass
class _Context:
    """The blocks that are open at some place."""

    headings: dict[bytes, _Heading] = field(default_factory=dict)
    """By the kind of block."""
    path: OpenNodes = field(default_factory=list)

    def then(self, later: "_Context") -> "_Context":
        return _Context(self.headings | later.headings, joined(self.path, later.path))

    def pass_nodes(self, text: BlockText) -> Nodes | None:
        """The nodes of this text, if it has any, after those that were open."""
        if not len(text.opened(b"node")):
            return None
        nodes = Nodes.read(text).under(self.path)
        self.path = nodes.left_open()
        return nodes

    def pass_headings(self, text: BlockText, kind: bytes) -> tuple[list[_Heading], Array]:
        """The group or counter that was open, which may be `()`, then those of this text; and where these start."""
        headings, starts = [self.headings.get(kind, ())], text.opened(kind)
        if len(starts):
            blocks = Blocks(text, kind)
            bounds = [blocks.string(key) for key in _HEADING_KEYS[kind]]
            columns = (text.slices(start[blocks.whole], stop[blocks.whole]) for start, stop in bounds)
            headings += zip(*(map(_unescape, column) for column in columns), strict=True)
            starts = starts[blocks.whole]
        if headings[-1]:
            self.headings[kind] = headings[-1]
        return headings, starts


class SysprofCatReader(Reader):
    format = "sysprof-cat"

    @classmethod
    def detect(cls, input: Input) -> bool:
        head = input.file.head
        found = _DOCUMENT.search(head)
        return found is not None and b'  title: "' in head[found.end() : found.end() + _SEARCH_BYTES]

    def finish(self, work: Work) -> bytes:
        source = self.input.file
        if not _DOCUMENT.search(source.head):
            raise TraceError(f"{self.input.name} is not the output of sysprof-cat: it has no line 'document {{'")
        head = source.head.replace(b"\r\n", b"\n")
        for key, value in _METADATA.findall(head):
            note_metadata(work.out, _unescape(key), _unescape(value).strip())
        work.out.note("advice", "The .syscap file opens directly, and has the pids and sample times that this lacks.")
        timespan = _TIMESPAN.search(head)
        start_ns = int(timespan[1]) if timespan else 0
        is_cut = not _DOCUMENT_END.search(source.read(max(source.size - HEAD_BYTES, 0), source.size))
        if is_cut:
            work.out.problem(TRUNCATED, source.size)

        tasks, context = [], _Context()
        for start, stop, left_open in scan_lines(work, source, _survey, align=_block_start, scale=_CHUNK_SCALE):
            tasks.append((start, stop, context))
            context = context.then(left_open)

        def read_piece(task: tuple[int, int, _Context], out: Sink) -> list[Stashed]:
            marks: list[Stashed] = []
            start, stop, context = task[0], task[1], task[2].then(_Context())
            for offset, raw in chunks(source, start, stop, work.chunk_bytes * _CHUNK_SCALE, _block_start):
                text, stray = _clean(BlockText(raw))
                out.problem(BAD_LINE, offset + (stray[0] if stray else 0), len(stray))
                read = _read_nodes(text, offset, context, start_ns, out)
                read += _read_marks(text, offset, context, marks, out) + _read_values(text, offset, context, out)
                opened = sum(len(text.opened(kind)) for kind in (b"mark", b"value", b"node"))
                ends_in_cut = is_cut and offset + len(raw) == source.size
                out.problem(BAD_BLOCK, offset, max(opened - read - ends_in_cut, 0))
            return marks

        marks = Marks()
        marks.add([batch for batches in work.map(read_piece, tasks) for batch in batches])
        marks.finish(Processes(), work)
        work.out.clock(ClockId.MONOTONIC)
        return b""


def _block_start(source: Source, offset: int) -> int:
    """The first offset, from `offset` on, of a line that opens a block; the size of the source if there is none."""
    start, size = max(offset - 1, 0), _SEARCH_BYTES
    while start < source.size:
        if found := _BLOCK_START.search(source.read(start, start + 2 * size)):
            return start + found.start() + 1
        start += size
        size = min(size * 4, 1 << 22)
    return source.size


def _clean(text: BlockText) -> tuple[BlockText, list[int]]:
    """The text without carriage returns and other programs' lines, and about where each of those lines was."""
    stray: list[int] = []

    def drop(match: re.Match[bytes]) -> bytes:
        if match[1] is None:
            return match[0]
        stray.append(match.start())
        return b""

    if b"\r" in text.data:
        text = BlockText(text.data[MARGIN : text.end].replace(b"\r\n", b"\n"))
    if text.has_unindented_lines():
        text = BlockText(_STRING_OR_STRAY_LINE.sub(drop, text.data[MARGIN : text.end]))
    return text, stray


def _unescape(raw: bytes) -> str:
    text = raw.decode(errors="replace")
    if "&" not in text:
        return text
    return _ENTITY.sub(lambda entity: _ENTITIES.get(entity[1]) or chr(int(entity[1][2:], 16)), text)


def _number(word: bytes) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def _survey(piece: Chunks, _: Sink) -> tuple[int, int, _Context]:
    """Where a piece starts and stops, and the blocks that it leaves open."""
    context, limits = _Context(), []
    for offset, raw in piece:
        limits += [offset, offset + len(raw)]
        text = BlockText(raw)
        if any(len(text.opened(kind)) for kind in (b"node", *_HEADING_KEYS)):
            text = _clean(text)[0]
            context.pass_nodes(text)
            for kind in _HEADING_KEYS:
                context.pass_headings(text, kind)
    return min(limits, default=0), max(limits, default=0), context


def _read_marks(text: BlockText, offset: int, context: _Context, stashed: list[Stashed], out: Sink) -> int:
    groups, group_starts = context.pass_headings(text, b"group")
    if not len(starts := text.opened(b"mark")):
        return 0
    marks = Blocks(text, b"mark")
    bounds = marks.string(b"name"), marks.string(b"message")
    duration, end = marks.integer(b"duration"), marks.integer(b"end-time")
    rows = np.flatnonzero(marks.whole)
    (names, name), (messages, message) = (text.number(start[rows], stop[rows]) for start, stop in bounds)
    starts, duration = starts[rows], duration[rows]
    group = group_starts.searchsorted(starts)
    firsts, label = distinct(group << 32 | name)
    pairs = zip(group[firsts].tolist(), name[firsts].tolist(), strict=True)
    labels = [Label(0, "".join(groups[group]), _unescape(names[name])) for group, name in pairs]
    message = out.strings(list(map(_unescape, messages)))[message]
    stashed += stash_marks(labels, label, message, end[rows] - duration, duration, starts + (offset - MARGIN), out)
    return len(rows)


def _read_values(text: BlockText, offset: int, context: _Context, out: Sink) -> int:
    counters, counter_starts = context.pass_headings(text, b"counter")
    if not len(starts := text.opened(b"value")):
        return 0
    points = Blocks(text, b"value")
    times, _, (start, stop) = points.integer(b"time"), points.word(b"offset"), points.word(b"value")
    words, word = text.number(start, np.where(points.whole, stop, start))
    numbers = list(map(_number, words))
    values, is_number = np.array(numbers, float), np.array([each is not None for each in numbers])
    labels = [Label(0, heading[0], heading[1]) for heading in counters if heading]
    label = counter_starts.searchsorted(starts) - (not counters[0])
    rows = np.flatnonzero(points.whole & is_number[word] & (label >= 0))
    emit_counters(labels, label[rows], times[rows], values[word[rows]], starts[rows] + (offset - MARGIN), out)
    return len(rows)


def _read_nodes(text: BlockText, offset: int, context: _Context, start_ns: int, out: Sink) -> int:
    were_open = len(context.path)
    if not (nodes := context.pass_nodes(text)):
        return 0
    emit_nodes(nodes, start_ns, offset, out)
    return len(nodes.indent) - were_open
