"""Writes. Unlike a query, each runs once, outlasts any key, and ends in a message."""

import time
from collections.abc import Callable

from ...core.errors import TraceError
from ..views.context import Message
from .jobs import Cancelled, Job

_SHOWN_S = 2.0


class Tasks:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self.running: list[Job] = []
        self._ended: list[tuple[float, Message]] = []

    def start(self, label: str, write: Callable[[], str]) -> None:
        """`write` returns what to tell the user."""
        self.running.append(Job(label, write, self._wake))

    def collect(self) -> None:
        for job in [job for job in self.running if job.done.is_set()]:
            self.running.remove(job)
            try:
                message = Message(job.result())
            except Cancelled:
                message = Message(f"{job.label} was cancelled; nothing was written", is_warning=True)
            except TraceError as error:
                message = Message(str(error), is_warning=True)
            self._ended.append((time.monotonic(), message))

    @property
    def report(self) -> Message | None:
        """How those that have ended went, failures first."""
        messages = sorted((message for _, message in reversed(self._ended)), key=lambda each: not each.is_warning)
        return messages[0]._replace(text="; ".join(each.text for each in messages)) if messages else None

    def dismiss(self, now: float) -> None:
        """At a key. One that comes too soon for the report to have been read leaves it there."""
        self._ended = [(ended, message) for ended, message in self._ended if now - ended < _SHOWN_S]

    def cancel(self) -> None:
        for job in self.running:
            job.cancelled = True
