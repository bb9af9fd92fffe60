"""Getting the traces that a program writes by itself into the folder of a recording."""

import shlex
from collections.abc import Sequence

from ..ssh import shell_path
from .shell import Shell

# A file that is older than the recording is of another run. Names are numbered where they would clash.
_COLLECT = r"""
since=$(date +%s)
collect() {
  IFS= found=
  for file in $1; do
    [ -f "$file" ] && [ "$(date -r "$file" +%s)" -ge $since ] || continue
    found=yes copy=$2/${file##*/} count=1
    [ "$file" -ef "$copy" ] && continue
    while [ -e "$copy" ]; do count=$((count + 1)); copy=$2/$count-${file##*/}; done
    cp "$file" "$copy"
  done
  [ -n "$found" ] || echo "no file that matches ${1#./} was written during the recording."
}
"""


def invite(shell: Shell, folder: str, patterns: Sequence[str]) -> None:
    """Tell the command where the folder is, and have the files that match copied there once it has ended."""
    shell.export("TRACEDIVE_FOLDER", folder)
    if patterns:
        shell.define(_COLLECT)
    for pattern in patterns:
        shell.at_end(f"(collect {shell_path(pattern)} {shlex.quote(folder)})", f"cp {pattern} {shlex.quote(folder)}")
