"""Dividing what the user named into sources: each file by itself, but for those that are a trace only together."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..capture.archives import is_archive
from ..capture.compression import is_compressed
from ..core.errors import TraceError
from ..parsers.contract import Reader
from ..parsers.folders import GLANCE_BYTES, WHOLE_FOLDER, Folder, is_in_symbols_folder, unpacked_name
from ..parsers.foreign import UFTRACE_INFO, UFTRACE_MAGIC, refusal
from ..parsers.registry import FORMATS, UnknownFormat, companions, find_reader, reader_named
from .layout import Origin, SourceFile
from .origin import open_input

_ARCHIVE = "an archive, to be opened by itself"


class Found(NamedTuple):
    origin: Origin
    reader: type[Reader]
    is_named: bool
    """Whether the user asked for it, rather than for a folder that it is in."""


class Division:
    """The sources of an origin, as they are found. What else was met is noted meanwhile."""

    def __init__(self, origin: Origin, folder: Path, format: str | None) -> None:
        self._origin, self._folder, self._format = origin, folder, format
        self.failures: list[str] = []
        """Why some sources cannot be read. Each names its file."""
        self.passed_over: defaultdict[str, list[str]] = defaultdict(list)
        """The paths of files that are no traces, by the reason."""

    def __iter__(self) -> Iterator[Found]:
        """One that is named twice, such as by itself and by its folder, comes once."""
        seen = set()
        for part in self._origin.parts or [self._origin]:
            self.failures += part.failures
            for found in self._divide(part) if part.is_folder else self._recognise(part, True) if part.files else ():
                if (key := (found.origin.name, found.origin.files[0].name)) not in seen:
                    seen.add(key)
                    yield found

    def _divide(self, whole: Origin) -> Iterator[Found]:
        files = [file for file in whole.files if not is_in_symbols_folder(file.name)]
        files = self._without_uftrace(whole, files)
        groups = self._groups(whole, files)
        grouped = {file.name for group in groups for file in group}
        alone = [[file] for file in files if file.name not in grouped]
        shared, count = _shared_folders(groups + alone), 0
        for group in sorted(groups + alone, key=lambda group: group[0].name):
            is_folder = group[0].name in grouped
            for found in self._recognise(_part_of(whole, group, is_folder, shared), is_named=is_folder):
                count += 1
                yield found if is_folder else self._as_folder(found, _part_of(whole, group, True))
        if not count and not self.failures:  # a folder's reader may yet know it, or can say what is missing
            self.passed_over.clear()
            yield from self._recognise(whole, is_named=True)

    def _without_uftrace(self, whole: Origin, files: list[SourceFile]) -> list[SourceFile]:
        """Its folders are refused whole, since their files could pass for lists of addresses."""
        refused = set()
        for file in files:
            parent, name = posixpath.split(file.name)
            if name == UFTRACE_INFO and self._glance(whole, {name: file}).head(name).startswith(UFTRACE_MAGIC):
                refused.add(parent)
                self.failures.append(str(refusal(posixpath.join(whole.name, file.name), UFTRACE_MAGIC)))
        return [file for file in files if posixpath.dirname(file.name) not in refused]

    def _as_folder(self, found: Found, folder: Origin) -> Found:
        """`strace -ff` of a single thread leaves a single file, whose name still gives the tid."""
        is_part = found.reader.reads_folders and found.reader.detect(open_input(folder, self._folder))
        return found._replace(origin=folder) if is_part else found

    def _groups(self, whole: Origin, files: list[SourceFile]) -> list[list[SourceFile]]:
        """The files of each `strace -ff`; and all CTF traces as one, since the kernel's explains those of programs."""
        by_folder: defaultdict[str, dict[str, SourceFile]] = defaultdict(dict)
        for file in files:
            parent, name = posixpath.split(file.name)
            by_folder[parent][name] = file
        groups, session = [], []
        for parent, own in by_folder.items():
            found = companions(list(own), self._glance(whole, own), self._format)
            if WHOLE_FOLDER in found:
                session += [own[name] for name in found.pop(WHOLE_FOLDER)]
                session += by_folder.get(posixpath.join(parent, "index"), {}).values()
            groups += [[own[name] for name in names] for names in found.values()]
        return [*groups, sorted(session, key=lambda file: file.name)] if session else groups

    def _glance(self, whole: Origin, files: dict[str, SourceFile]) -> Folder:
        def head(name: str) -> bytes:
            file = files.get(name) or next((files[each] for each in files if each.startswith(f"{name}.")), None)
            return open_input(replace(whole, files=[file]), self._folder).file.read(0, GLANCE_BYTES) if file else b""

        def is_unknown(name: str) -> bool:
            try:
                reader = find_reader(open_input(_part_of(whole, [files[name]], False), self._folder))
            except TraceError:
                return True
            return not FORMATS[reader.format].has_times

        return Folder(head, is_unknown)

    def _recognise(self, origin: Origin, is_named: bool) -> Iterator[Found]:
        input = open_input(origin, self._folder)
        try:
            if not is_named and not input.size:
                self.passed_over["empty"].append(origin.name)
            elif not is_named and is_archive(input.file.head):
                self.passed_over[_ARCHIVE].append(origin.name)
            elif is_named or not self._format:
                yield Found(origin, find_reader(input, self._format), is_named)
            elif (reader := reader_named(self._format)).detect(input):
                yield Found(origin, reader, is_named)
            else:
                self.passed_over[f"not {self._format}"].append(origin.name)
        except TraceError as error:
            if is_named or not isinstance(error, UnknownFormat):
                self.failures.append(str(error))
            elif is_compressed(input.file.head):  # in a folder, all else with such a suffix has been unpacked
                has_suffix = unpacked_name(input.name) != input.name or input.name.endswith((".tgz", ".txz", ".tbz2"))
                self.passed_over[_ARCHIVE if has_suffix else "compressed, but not named so"].append(origin.name)
            else:
                self.passed_over["not a trace"].append(origin.name)


def _shared_folders(groups: list[list[SourceFile]]) -> set[str]:
    """Those that have files of several groups under them."""
    counts = Counter(
        folder for group in groups for folder in {each for file in group for each in _folders_above(file.name)}
    )
    return {folder for folder, count in counts.items() if count > 1}


def _folders_above(name: str) -> list[str]:
    """From the top, which is the empty name."""
    steps = name.split("/")
    return ["/".join(steps[:count]) for count in range(len(steps))]


def _part_of(whole: Origin, files: list[SourceFile], is_folder: bool, shared: Container[str] = ()) -> Origin:
    """Named as it would be if it were opened by itself. LTTng's files lie some levels below the session's folder."""
    parent = posixpath.commonpath([posixpath.dirname(file.name) for file in files])
    if is_folder and any(unpacked_name(posixpath.basename(file.name)) == "metadata" for file in files):
        parent = next((each for each in _folders_above(f"{parent}/") if each not in shared), parent)
    own = [replace(file, name=file.name.removeprefix(f"{parent}/")) for file in files]
    name = posixpath.join(whole.name, parent if is_folder else files[0].name).removesuffix("/")
    return Origin(name, is_folder, own, whole.partial)
