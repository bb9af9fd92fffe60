"""The formats, and telling them apart by content. This module imports little, as start-up needs it."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import TraceError
from .folders import Companions, Folder

if TYPE_CHECKING:
    from .contract import Reader
    from .source import Input


class Format(NamedTuple):
    """What is known of a format without importing its reader."""

    reader: str
    is_binary: bool = False
    """Its reader is not worth importing for a file of text."""
    sign: bytes = b""
    """Nor for a file whose head lacks this."""
    start: bytes | tuple[bytes, ...] = b""
    """Or does not start with this, or with one of these."""
    is_json: bool = False
    """Or has no line that opens a JSON value."""
    companions: str = ""
    """If a trace can be several files: the module with its function `companions(names, folder, is_named)`."""
    names_spans_by_address: bool = False
    """Its reader lists where programs were loaded, so such spans get their functions' names unasked."""
    frames_can_be_renamed: bool = False
    """A name from the user's symbols replaces the one in the trace."""
    has_times: bool = True
    written_by_program: bool = False
    """Its ids and names are what the traced program says they are, and not the kernel's."""


class UnknownFormat(TraceError):
    pass


# Detection tries these in order: signatures first, loose text formats last. Modules are imported only when reached.
FORMATS = {
    "perf-data": Format("perf.data:PerfDataReader", is_binary=True, start=(b"PERF", b"2ELI")),
    "tracedat": Format("tracedat.reader:TraceDatReader", start=b"\x17\x08"),
    "sysprof": Format("sysprof.capture:SysprofReader", start=b"\x5e\x97"),
    "ctf": Format("ctf.reader:CtfReader", is_binary=True, companions="ctf.detection", names_spans_by_address=True),
    "pprof": Format("profiles.pprof:PprofReader", has_times=False),
    "perfetto": Format("perfetto.reader:PerfettoReader", start=b"\n", written_by_program=True),
    "gecko": Format("gecko.reader:GeckoReader", written_by_program=True),
    "chrome": Format("chrome.reader:ChromeReader", is_json=True, written_by_program=True),
    "cpuprofile": Format("profiles.cpuprofile:CpuProfileReader", is_json=True),
    "speedscope": Format(
        "profiles.speedscope:SpeedscopeReader", is_json=True, has_times=False, written_by_program=True
    ),
    "sysprof-cat": Format("sysprof.text:SysprofCatReader", sign=b"document {"),
    "ftrace": Format("ftrace.reader:FtraceReader"),
    "strace": Format("strace.reader:StraceReader", companions="strace.companions"),
    "oprofile": Format("lists.oprofile:OprofileReader", frames_can_be_renamed=True, has_times=False),
    "perf-script": Format("perf.script:PerfScriptReader"),
    "folded": Format("lists.folded:FoldedReader", has_times=False),
    "addresses": Format("lists.addresses:AddressesReader", frames_can_be_renamed=True, has_times=False),
}


def companions(names: Sequence[str], folder: Folder, format: str | None) -> Companions:
    """Those of some files in a folder that are only part of a trace. The first format to claim a pattern has it."""
    found: Companions = {}
    for name, each in FORMATS.items():
        if each.companions and format in (None, name):
            found = import_module(f".{each.companions}", __package__).companions(names, folder, bool(format)) | found
    return {pattern: group for pattern, group in found.items() if group}


def reader_named(format: str) -> "type[Reader]":
    if format not in FORMATS:
        raise TraceError(f"unknown format {format!r}; choose from {', '.join(sorted(FORMATS))}")
    module, name = FORMATS[format].reader.split(":")
    reader: type[Reader] = getattr(import_module(f".{module}", __package__), name)
    return reader


def _may_be_json(input: "Input") -> bool:
    from .json.layout import openings

    return not input.is_folder and any(openings(input.file))


def find_reader(input: "Input", format: str | None = None) -> "type[Reader]":
    """The reader for `input`: the one named, or else the first that knows the content."""
    from .foreign import refusal
    from .text.line_ends import with_line_feeds

    if not input.size:
        raise TraceError(f"{input.name} is empty")
    if format:
        reader = reader_named(format)
        if input.is_folder and not reader.reads_folders:
            raise TraceError(f"{input.name} is a folder, but the {format} format is one file")
        return reader
    input = with_line_feeds(input)
    head = b"" if input.is_folder else input.file.head
    if refused := refusal(input.name, head):
        raise refused
    is_text = len(head) > 64 and b"\0" not in head
    possible = [
        name
        for name, each in FORMATS.items()
        if each.sign in head and head.startswith(each.start) and not (is_text and each.is_binary)
    ]
    for name in possible:
        if FORMATS[name].is_json and not _may_be_json(input):
            continue
        if ((reader := reader_named(name)).reads_folders or not input.is_folder) and reader.detect(input):
            return reader
    if input.is_folder:
        raise TraceError(f"{input.name} has no trace in it")
    if input.file.head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise TraceError(f"{input.name} is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8")
    raise UnknownFormat(f"{input.name} is not in a known trace format ({', '.join(sorted(FORMATS))})")
