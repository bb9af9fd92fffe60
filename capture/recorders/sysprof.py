"""Samples and marks from `sysprof-cli`, which exits with 0 even when it fails."""

from typing import ClassVar

from .recorder import Recorder, Target
from .shell import Shell


class Sysprof(Recorder):
    name = package = "sysprof"
    program = "sysprof-cli"
    suffix = ".syscap"
    empty_bytes = 256
    why_empty = "it needs the system's D-Bus, sysprofd and Polkit; without them, record --with perf"
    hides_failure = gains_as_parent = True
    failures: ClassVar = {
        r"DBus\.Error\.AccessDenied|Not authorized to make request|Failed to authorize user credentials": (
            "Polkit refused Sysprof, so there are no samples. This usually means that no Polkit agent runs, as over "
            "ssh or in a container: record as root, or start an agent (pkttyagent, or policykit-1-gnome on a desktop)"
        ),
        r"Could not connect: ": (
            "Sysprof cannot reach the system's D-Bus, so there are no samples: start dbus, or record --with perf"
        ),
        r"DBus\.Error\.(ServiceUnknown|Spawn)": (
            "D-Bus cannot start sysprofd or Polkit, so there are no samples: install both, or record --with perf"
        ),
    }

    def start(self, shell: Shell, output: str, target: Target) -> None:
        if target.pids:
            shell.console.notice("Sysprof samples every process, and gets marks only from a command that it starts")
        # The file that --force replaces is the empty one that reserves the name.
        shell.spawn(self.name, ["sysprof-cli", "--force", *self.words, output, *target.trailer])
