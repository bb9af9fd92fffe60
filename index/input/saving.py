"""Keeping a trace that came through a pipe or over ssh. Nothing is ever replaced."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from ...core.errors import TraceError
from ...core.new_files import FileExists, check_destination, descriptor_of, is_stream, mode_from, new_file, writing
from ...parsers.source import Source
from ..origin import check_unchanged, open_input
from ..reading.store import Index
from .zstd_frames import chunks_of


def check_new(name: str) -> None:
    if descriptor_of(name) in [(os.getpid(), number) for number in range(3)]:
        raise TraceError(f"{name} is in use for other output; give the name of a file")
    try:
        check_destination(name, force=False)
    except FileExists:
        raise TraceError(f"{name} exists; choose another name") from None
    if not is_stream(name) and not os.access(Path(name).parent, os.W_OK):
        raise TraceError(f"cannot write {name}: its folder is missing or read-only")


def save_trace(index: Index, name: str, step: Callable[[], None] = lambda: None) -> None:
    """Write the uncompressed bytes that `index` was built from: a file, or for a folder a folder.

    `step` is called as it goes; if it raises, nothing is left behind.
    """

    def copy(source: Source, path: str | Path) -> None:
        with new_file(path, mode) as file:
            for data in chunks_of(source):
                step()
                file.write(data)
            if source is input.files[-1]:
                check_unchanged(origin)

    origin, root = index.header.origin, Path(name)
    check_new(name)
    check_destination(name, False, origin.local_paths)
    input, mode = open_input(origin, index.path.parent), mode_from(origin.local_paths, name)
    if not input.is_folder:
        copy(input.file, name)
        return
    with writing(name):
        root.mkdir(mode | (mode & 0o444) >> 2)  # whoever may read the files may enter
        try:
            for source in input.files:
                if not (path := root / source.name).resolve().is_relative_to(root.resolve()):
                    raise TraceError(f"cannot save {source.name}: it lies outside the trace's folder")
                path.parent.mkdir(parents=True, exist_ok=True)
                copy(source, path)
        except BaseException:
            shutil.rmtree(root)
            raise
