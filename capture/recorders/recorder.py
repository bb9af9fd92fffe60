"""What is to be recorded, and what each recorder has to say about how."""

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ...core.errors import TraceError
from .shell import Shell

Flags = Sequence[Sequence[str]]
"""The words of each `--flags`."""


class NotBegun(TraceError):
    """Whatever the recorders have written by now is of no use."""


class Job(NamedTuple):
    command: Sequence[str] = ()
    pid: int | None = None
    whole_system: bool = False
    delay_ns: int = 0
    duration_ns: int | None = None
    interval_ns: int | None = None
    collect: Sequence[str] = ()
    """Patterns of the files that the program writes by itself."""
    host: str = ""


class Target(NamedTuple):
    """A command for the recorder to start, or processes that are running, or neither."""

    command: Sequence[str]
    pids: Sequence[str]

    @property
    def trailer(self) -> list[str]:
        return ["--", *self.command] if self.command else []


class Recorder:
    name: ClassVar[str]
    program: ClassVar[str]
    package: ClassVar[str]
    suffix: ClassVar[str] = ""
    """Of the file's name. Without one, the recording is a folder."""
    empty_bytes = 0
    """A recording no larger than this holds nothing."""
    why_empty: ClassVar[str] = "its own messages, above, should say why"
    hides_failure: ClassVar[bool] = False
    """Whether its exit status can be 0 after a failure."""
    has_addresses: ClassVar[bool] = True
    follows_process: ClassVar[bool] = True
    """Whether it has to start the command or be given its pid, rather than just be running by then."""
    starts_commands: ClassVar[bool] = True
    gains_as_parent: ClassVar[bool] = False
    """Whether it gets more from a command that it starts than from a pid."""
    failures: ClassVar[dict[str, str]] = {}
    """For a pattern in the recorder's messages, the cause and the fix."""

    def __init__(self, job: Job, flags: Flags) -> None:
        """Raises `TraceError` if this recorder cannot do the job."""
        self.job, self.flags, self.words = job, flags, [word for words in flags for word in words]

    def check(self, shell: Shell) -> None:
        """Raises `TraceError` if it cannot run there."""
        if shell.ask(f"command -v {self.program}").status:
            raise TraceError(f"{self.program} is not installed {shell.place}: its package is {self.package}")

    def prepare(self, shell: Shell, output: str) -> None:
        """Whatever can be done before the delay."""

    def aim(self, shell: Shell, target: Target) -> None:
        """Whatever is slow and needs the pids, but records nothing yet."""

    def start(self, shell: Shell, output: str, target: Target) -> None:
        """The pid of its process goes into the shell's variable of its name."""
        raise NotImplementedError

    def ready(self, output: str) -> str:
        """A shell condition that holds once it is recording."""
        return f"listening ${self.name}"

    def going(self) -> str:
        """A shell condition that holds from its start until it ends."""
        return f"alive ${self.name}"

    def explain(self, messages: str) -> str | None:
        return next((advice for pattern, advice in self.failures.items() if re.search(pattern, messages)), None)
