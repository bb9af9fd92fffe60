"""Times and sizes, to and from text."""

import re

from .errors import TraceError

_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_UNITS["m"] = _UNITS["min"]
_DURATION = re.compile(r"(\d{0,20})(?:\.(\d{0,20}))?\s*([a-zµμ]*)", re.ASCII)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) *([kmgt]?)(?:i?b)?", re.IGNORECASE)


def parse_duration(text: str) -> int:
    """Nanoseconds, from text such as `16.7ms`. Only 0 needs no unit."""
    found = _DURATION.fullmatch(text.strip())
    if found and (digits := found[1] + (found[2] or "")) and (found[3] in _UNITS or not (found[3] or int(digits))):
        scale = 10 ** len(found[2] or "")
        nanoseconds: int = (int(digits) * _UNITS.get(found[3], 0) * 2 + scale) // (2 * scale)
        if nanoseconds < 1 << 62:
            return nanoseconds
    raise TraceError(f"{text!r} is not a time: give a number and a unit (ns, us, ms, s), such as 16ms")


def parse_shift(text: str) -> int:
    """A duration that may have a sign."""
    return -parse_duration(text[1:]) if text.startswith("-") else parse_duration(text.removeprefix("+"))


def format_duration(ns: float) -> str:
    """Three significant digits: `77.7ms`, `700µs`."""
    if ns < 0:
        return "-" + format_duration(-ns)
    if ns < 999.5:
        return f"{ns:.0f}ns" if ns else "0"
    for unit, size, limit in (("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 9999.5), ("h", 3.6e12, 9999.5)):
        if ns / size < limit:
            return three_digits(ns / size) + unit
    return three_digits(ns / 3.15576e16) + "y"


def format_time(ns: int, precision_ns: int = 1000) -> str:
    """A place on the timeline, with enough digits to tell apart two that are `precision_ns` apart."""
    unit, digits = ("s", 9) if abs(ns) >= 10**9 else ("ms", 6) if abs(ns) >= 10**6 else ("µs", 3)
    whole, fraction = divmod(abs(ns), 10**digits)
    decimals = f"{fraction:0{digits}}"[: max(digits + 1 - len(str(max(precision_ns, 1))), 0)]
    return f"{'-' * (ns < 0)}{whole}{'.' * bool(decimals)}{decimals}{unit}" if ns else "0"


def exact_time(ns: int) -> str:
    """Text that `parse_duration` reads back to the nanosecond."""
    return f"{ns // 10**9}.{ns % 10**9:09}".rstrip("0").rstrip(".") + "s"


def format_number(value: float) -> str:
    """A count in full; any other value to six significant digits."""
    return f"{int(value):,}" if value == int(value) and abs(value) < 1e15 else f"{value:,.6g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_short(value: float) -> str:
    """A number in at most five or six cells: `12.3k`."""
    for suffix, size in (("", 1), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)):
        if abs(value) < 999.5 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.2g}"


def parse_bytes(text: str) -> int | None:
    """From text such as `500M` or `2 GB`."""
    found = _SIZE.fullmatch(text)
    return int(float(found[1]) * 1000 ** " kmgt".index(found[2].lower() or " ")) if found else None


def format_bytes(size: int) -> str:
    for unit, scale in (("kB", 1e3), ("MB", 1e6), ("GB", 1e9)):
        if 999.5 <= size < 999.5 * scale:
            return f"{three_digits(size / scale)} {unit}"
    return f"{size} B" if size < 999.5 else f"{three_digits(size / 1e12)} TB"


def format_amount(value: float, unit: str) -> str:
    """A sum of samples, in the unit of their weights."""
    if unit == "bytes":
        return ("-" if value < 0 else "") + format_bytes(round(abs(value)))
    return format_duration(value) if unit == "ns" else format_number(value)


def format_samples(value: float, unit: str) -> str:
    """The same, with words."""
    words = " of samples" if unit in ("ns", "bytes") else " sample" if value == 1 else " samples"
    return format_amount(value, unit) + words


def three_digits(value: float) -> str:
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def format_value(key: str, value: object) -> str:
    """A cell of a table, by its JSON key."""
    if not isinstance(value, int | float) or isinstance(value, bool) or key in ("pid", "tid"):
        return "" if value is None else str(value)
    if key.endswith("_ns"):
        return format_duration(value)
    return f"{value:.1f}%" if key.endswith("percent") else format_number(value)
