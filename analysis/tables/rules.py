"""Rules for `check`, such as `p99(Layout) <= base + 10%` and `max(Frame) < 50ms`."""

import operator
import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from ...core.errors import TraceError
from ...core.units import parse_duration
from ..query import Query
from ..scope.completeness import missing_input
from ..scope.filter_syntax import COMPARISONS, quote
from .kinds import KINDS
from .table import Row

_WHOLE_DURATIONS = ("min", "mean", "p50", "p90", "p99", "max")
_OF_PERIODS = {"rate": "rate_hz", "jitter": "jitter_ns"} | {f"period_{name}": f"{name}_ns" for name in _WHOLE_DURATIONS}
STATISTICS = (*dict.fromkeys(name for kind in KINDS for name in kind.in_rules), *_OF_PERIODS)
_OPERATORS = COMPARISONS | {"==": operator.eq, "!=": operator.ne}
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


def check(rules: list[Rule], trace: Query, base: Query | None, allow_missing: bool = False) -> list[Row]:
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


def _require_input(rules: list[Rule], query: Query, title: str) -> None:
    whole_spans = [f"name={quote(rule.name)}" for rule in rules if rule.statistic in _WHOLE_DURATIONS]
    if missing := missing_input(query.index, query.scope, whole_spans):
        raise TraceError(f"{title} {missing}; --allow-missing checks what there is")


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
    def __init__(self, query: Query, title: str) -> None:
        self._query, self._title = query, title
        self._rows = cache(lambda kind, name: query.stats(kind).named(name))

    def of(self, rule: Rule) -> tuple[str, float]:
        """The statistic's key and value, in the first kind that has both it and the name."""
        query = self._query
        if key := _OF_PERIODS.get(rule.statistic):
            return key, query.periods(rule.name, keep=1).summary()[key] or 0
        for kind in KINDS:
            if (key := kind.in_rules.get(rule.statistic)) and (rows := self._rows(kind, rule.name)):
                if len(rows) > 1 and key == "last":
                    raise TraceError(
                        f"{len(rows)} processes have the counter {rule.name!r}; choose one with --where pid=N"
                    )
                return key, {"min": min, "max": max}.get(key, sum)([row[key] for row in rows])
        from ..scope.naming_hint import no_such_name

        raise no_such_name(query.index, query.scope, rule.name, f"event with a {rule.statistic} in {self._title}")
