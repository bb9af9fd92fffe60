"""Following and cancelling a long query from outside it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_watcher: ContextVar[Callable[[float | None], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Callable[[float | None], None]) -> Iterator[None]:
    """Queries in this thread call `watcher` every few milliseconds with their progress. It cancels by raising."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def silenced() -> AbstractContextManager[None]:
    """For a step of a longer query: it can be cancelled, but does not count its own progress from 0 again."""
    outer = _watcher.get()
    return watching(lambda _: outer(None) if outer else None)


def checkpoint(fraction: float | None = None) -> None:
    """A place where a query may be cancelled; without a fraction, it has come no further."""
    if watcher := _watcher.get():
        watcher(fraction)
