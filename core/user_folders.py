"""Folders that the environment names."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from .errors import TraceError


def chosen_folder(variable: str) -> Path | None:
    """A `~` is expanded here, since quotes and systemd units leave it as it is."""
    if not (text := os.environ.get(variable)):
        return None
    try:
        return Path(text).expanduser().absolute()
    except RuntimeError:
        raise TraceError(f"{variable} is {text!r}, but no such home folder is known; give the whole path") from None


def user_folder(kind: Literal["cache", "data", "state"]) -> Path | None:
    """None for a user who has no home."""
    import platformdirs

    if os.environ.get(variable := f"XDG_{kind.upper()}_HOME", "").startswith("~") and (
        chosen := chosen_folder(variable)
    ):
        return chosen / "tracedive"
    with suppress(RuntimeError):
        folder: Path = getattr(platformdirs, f"user_{kind}_path")("tracedive")
        return folder if folder.is_absolute() else None
    return None
