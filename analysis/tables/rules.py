"""Rules for `check`, such as `p99(Layout) <= base + 10%` and `max(Frame) < 50ms`."""

import operator
import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from ...core.errors import TraceError
from ...core.model import THREAD_STATES, Kind
from ...core.numbering import integers
from ...core.units import format_value, parse_duration
from ..scope.completeness import missing_input
from ..scope.filter_syntax import quote
from .comparison import Side
from .statistics import named_statistics
from .table import Row

_WHOLE_DURATIONS = ("min", "mean", "p50", "p90", "p99", "max")
_SPAN_TIMES = ("total", "self", *_WHOLE_DURATIONS)
# Where a name is looked for, in this order, and each statistic's key there.
_KEYS = {
    "spans": {"count": "count"} | {name: f"{name}_ns" for name in _SPAN_TIMES},
    "instants": {"count": "count"},
    "counters": {"count": "points"} | {name: name for name in ("points", "min", "max", "last")},
    "functions": {"self": "self_percent", "total": "total_percent", "samples": "self"},
    "states": {"switches": "switches"} | {name: f"{name}_ns" for name in THREAD_STATES},
    "periods": {"rate": "rate_hz", "jitter": "jitter_ns"}
    | {f"period_{name}": f"{name}_ns" for name in _WHOLE_DURATIONS},
}
STATISTICS = tuple(dict.fromkeys(name for keys in _KEYS.values() for name in keys))
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
}
_AMOUNT = r"-?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:[a-zµμ]+|%)?"
_RULE = re.compile(
    rf"""\s*(?P<statistic>\w+)\s*\((?P<name>.*)\)\s*(?P<op><=|>=|==|!=|[<>=])\s*
    (?:(?P<amount>{_AMOUNT})|(?P<base>base)(?P<terms>(?:\s*[-+*]\s*{_AMOUNT})*))\s*""",
    re.VERBOSE | re.DOTALL,
)
_TERM = re.compile(rf"([-+*])\s*({_AMOUNT})")
_SECOND_RULE = re.compile(rf"\)\s*[<>=!]=?[^()]{{1,80}}?\b(?=(?:{'|'.join(STATISTICS)})\s*\()")


class Rule(NamedTuple):
    text: str
    statistic: str
    name: str
    op: str
    amount: str | None
    """None if the limit is `base`, changed by `terms`."""
    terms: list[tuple[str, str]]


def parse_rule(text: str) -> Rule:
    if not (found := _RULE.fullmatch(text)):
        raise TraceError(f"cannot read the rule {text!r}: write it as max(Frame) < 50ms or p99(Layout) <= base + 10%")
    if found["statistic"] not in STATISTICS:
        raise TraceError(f"{found['statistic']!r} in {text!r} is no statistic; choose from {', '.join(STATISTICS)}")
    if second := _SECOND_RULE.search(text):
        raise TraceError(f"a second rule starts at column {second.end() + 1} of {text!r}: give each on its own")
    name = found["name"].strip()
    name = name[1:-1] if len(name) > 1 and name[0] == name[-1] in "\"'" else name
    return Rule(
        text.strip(), found["statistic"], name, found["op"], found["amount"], _TERM.findall(found["terms"] or "")
    )


def check(rules: list[Rule], trace: Side, base: Side | None, allow_missing: bool = False) -> list[Row]:
    """A row for each rule. A name that matches nothing is an error, never a pass; so is input that is missing."""
    if not rules:
        raise TraceError("there is no rule to check")
    if not allow_missing:
        _require_input(rules, trace, "the trace")
        if base and (relative := [rule for rule in rules if rule.amount is None]):
            _require_input(relative, base, "the base")
    measure, measure_base = _Figures(trace, "the trace").of, base and _Figures(base, "the base").of
    results = []
    for rule in rules:
        key, value = measure(rule)
        before = None
        if rule.amount is not None:
            limit = _amount(rule, key, rule.amount)
        elif not measure_base:
            raise TraceError(f"the rule {rule.text!r} needs a base trace (--base)")
        else:
            base_key, before = measure_base(rule)
            if base_key != key:
                raise TraceError(f"{rule.name!r} is another kind of event in the base")
            limit = _from_base(rule, key, Fraction(str(before)))
        results.append(
            {
                "rule": rule.text,
                "passed": _OPERATORS[rule.op](Fraction(str(value)), limit),
                "value": value,
                "limit": int(limit) if limit.denominator == 1 else float(limit),
                "base": before,
                "unit": key.rpartition("_")[2] if key.endswith(("_ns", "_percent", "_hz")) else "",
            }
        )
    return results


def _require_input(rules: list[Rule], side: Side, title: str) -> None:
    whole_spans = [f"name={quote(rule.name)}" for rule in rules if rule.statistic in _WHOLE_DURATIONS]
    if missing := missing_input(side.index, side.scope, whole_spans):
        raise TraceError(f"{title} {missing}; --allow-missing checks what there is")


def figures_text(result: Row) -> dict[str, str]:
    """With every digit, where the rounded value and limit would look the same."""
    texts = {key: format_value(f"_{result['unit']}", result[key]) for key in ("value", "limit", "base")}
    if texts["value"] == texts["limit"] and result["value"] != result["limit"]:
        texts |= {key: f"{result[key]:,} {result['unit']}".rstrip() for key in ("value", "limit")}
    return texts


def _from_base(rule: Rule, key: str, base: Fraction) -> Fraction:
    limit = base
    for sign, text in rule.terms:
        if sign == "*":
            limit *= _amount(rule, "", text)
        else:
            step = abs(base) * Fraction(text[:-1].strip()) / 100 if text[-1] == "%" else _amount(rule, key, text)
            limit += step if sign == "+" else -step
    return limit


def _amount(rule: Rule, key: str, text: str) -> Fraction:
    if key.endswith("_ns"):
        return Fraction(parse_duration(text))
    try:
        if key.endswith("percent") != text.endswith("%"):
            raise ValueError
        return Fraction(text.removesuffix("%").strip())
    except ValueError:
        wanted = "a share of the samples, such as 5%" if key.endswith("percent") else "a plain number"
        raise TraceError(f"{text.strip()!r} in {rule.text!r} should be {wanted}") from None


class _Figures:
    def __init__(self, side: Side, title: str) -> None:
        self._side, self._title = side, title
        self._rows = cache(self._named)

    def of(self, rule: Rule) -> tuple[str, float]:
        for kind, keys in _KEYS.items():
            if not (key := keys.get(rule.statistic)):
                continue
            if kind == "periods":
                from .periods import Periods

                return key, Periods(self._side.index, self._side.scope, rule.name, keep=1).summary()[key] or 0
            if values := [row[key] for row in self._rows(kind, rule.name)]:
                if len(values) > 1 and key == "last":
                    raise TraceError(
                        f"{len(values)} processes have the counter {rule.name!r}; choose one with --where pid=N"
                    )
                return key, {"min": min, "max": max}.get(key, sum)(values)
        from ..scope.naming_hint import no_such_name

        raise no_such_name(
            self._side.index, self._side.scope, rule.name, f"event with a {rule.statistic} in {self._title}"
        )

    def _named(self, kind: str, name: str) -> list[Row]:
        side = self._side
        if kind != "functions":
            return named_statistics(side.index, side.scope, kind, name)
        parts = side.parts(kind) if side.index.header.counts[Kind.SAMPLE] else ()
        return [row for part in parts for row in part.take(integers(part.holding(name.__eq__))).rows()]
