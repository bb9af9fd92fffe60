"""Import these from `arrays`."""

from .arrays import running_max, totals_before

__all__ = ["running_max", "totals_before"]
