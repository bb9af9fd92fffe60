"""Finding a module's file and its debug file."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from ...core.model import Mapping
from .elf import Elf, UnusableFile, build_id_in, same_build
from .files import Files

_DEBUG = "/usr/lib/debug"


class Search(Files):
    def __init__(self, sysroot: Path | None, recorded_here: bool = False) -> None:
        """Another machine has other files at the same paths. Without a sysroot, only a build id can vouch for ours."""
        super().__init__(sysroot)
        self.is_here = recorded_here
        self._trusts_paths = bool(sysroot) or recorded_here

    def program(self, mapping: Mapping) -> Elf:
        """The mapped file itself."""
        path = _recorded(mapping)
        try:
            if not (found := self.regular(path)):
                raise UnusableFile(f"is not under {self.sysroot}" if self.sysroot else "is not on this machine")
            elf = open_elf(found, mapping.build_id)
            if not (self._trusts_paths or (elf.build_id and mapping.build_id)):
                raise UnusableFile("on this machine may not be the file that ran (if it is, the sysroot is /)")
            return elf
        except UnusableFile as error:
            if mapping.build_id and not self.sysroot:  # `perf record` keeps a copy of each file that had samples
                folder = Path(os.environ.get("HOME", "/"), ".debug/.build-id") / _split_id(mapping.build_id)
                for name in ("elf", "vdso"):
                    if copy := self._open(str(folder / name), mapping.build_id):
                        return copy
            raise UnusableFile(f"{path or mapping.module} {error}") from error

    def debug_file(self, mapping: Mapping, program: Elf | None) -> Elf | None:
        return next((elf for elf in self._debug_files(mapping, program) if elf and not elf.is_stripped), None)

    def _debug_files(self, mapping: Mapping, program: Elf | None) -> Iterator[Elf | None]:
        build_id = program.build_id if program and program.build_id else mapping.build_id
        if build_id:
            for size in {len(build_id), *(size for size in (16, 32) if not build_id[size:].strip("0"))}:
                yield self._open(f"{_DEBUG}/.build-id/{_split_id(build_id[:size])}.debug", build_id)
        if program and (link := program.debug_link()):
            name, checksum = link
            folder = PurePosixPath(_recorded(mapping)).parent
            for place in (folder, folder / ".debug", f"{_DEBUG}{folder}"):
                elf = self._open(f"{place}/{name}", build_id)
                if elf and ((build_id and elf.build_id) or _checksum(elf.path) == checksum):
                    yield elf

    def _open(self, path: str, build_id: str) -> Elf | None:
        with suppress(UnusableFile):
            return open_elf(found, build_id) if (found := self.regular(path)) else None
        return None


def open_elf(path: Path, build_id: str = "") -> Elf:
    try:
        elf = Elf(path)
    except OSError as error:
        raise UnusableFile(f"cannot be read: {error.strerror}") from error
    check_build(elf, build_id)
    return elf


def check_build(elf: Elf, build_id: str) -> None:
    if elf.build_id and build_id and not same_build(elf.build_id, build_id):
        raise UnusableFile(f"is another build (id {elf.build_id[:8]}, not {build_id[:8]}), so it was not used")


def is_this_machine(notes: dict[str, str]) -> bool:
    """Whether a trace says that it was recorded here. Without a host name, the kernel's whole version must do."""
    here = os.uname()
    if host := notes.get("host") or notes.get("hostname"):
        return host == here.nodename and here.machine == (
            notes.get("architecture") or notes.get("uname.machine", here.machine)
        )
    recorded = [notes.get(f"uname.{key}") for key in ("release", "version", "machine")]
    return recorded == [here.release, here.version, here.machine]


def is_this_kernel(build_id: str, release: str | None) -> bool:
    with suppress(OSError):
        if build_id and (own := build_id_in(Path("/sys/kernel/notes").read_bytes())):
            return same_build(own, build_id)
    return release == os.uname().release


def _recorded(mapping: Mapping) -> str:
    return mapping.path.removesuffix(" (deleted)")


def _split_id(build_id: str) -> str:
    return f"{build_id[:2]}/{build_id[2:]}".lower()


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, 1 << 20), b""):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
