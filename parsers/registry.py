"""The formats, and telling them apart by content."""

from importlib import import_module

from ..core.errors import TraceError
from .contract import Reader
from .source import Input
from .text.line_ends import with_line_feeds

# Detection tries these in order: signatures first, loose text formats last. Modules are imported only when reached.
READERS = {
    "perf-data": "perf.data:PerfDataReader",
    "sysprof": "sysprof.capture:SysprofReader",
    "ctf": "ctf.reader:CtfReader",
    "gecko": "gecko.reader:GeckoReader",
    "chrome": "chrome.reader:ChromeReader",
    "sysprof-cat": "sysprof.text:SysprofCatReader",
    "ftrace": "ftrace.reader:FtraceReader",
    "strace": "strace.reader:StraceReader",
    "perf-script": "perf.script:PerfScriptReader",
    "oprofile": "lists.oprofile:OprofileReader",
    "folded": "lists.folded:FoldedReader",
    "addresses": "lists.addresses:AddressesReader",
}
_BINARY = ("perf-data", "sysprof", "ctf")  # not worth importing for a file of text


def reader_named(format: str) -> type[Reader]:
    if format not in READERS:
        raise TraceError(f"unknown format {format!r}; choose from {', '.join(sorted(READERS))}")
    module, name = READERS[format].split(":")
    reader: type[Reader] = getattr(import_module(f".{module}", __package__), name)
    return reader


def find_reader(input: Input, format: str | None = None) -> type[Reader]:
    """The reader for `input`: the one named, or else the first that knows the content."""
    if not input.size:
        raise TraceError(f"{input.name} is empty" + (": it has no CTF metadata or strace logs" * input.is_folder))
    if format:
        reader = reader_named(format)
        if input.is_folder and not reader.reads_folders:
            raise TraceError(f"{input.name} is a folder, but the {format} format is one file")
        return reader
    input = with_line_feeds(input)
    is_text = not input.is_folder and len(input.file.head) > 64 and b"\0" not in input.file.head
    for reader in (reader_named(name) for name in READERS if not (is_text and name in _BINARY)):
        if (reader.reads_folders or not input.is_folder) and reader.detect(input):
            return reader
    if input.is_folder:
        raise TraceError(f"{input.name} is a folder with no trace in it: no CTF metadata file and no strace -ff logs")
    if input.file.head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise TraceError(f"{input.name} is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8")
    raise TraceError(f"{input.name} is not in a known trace format ({', '.join(sorted(READERS))})")
