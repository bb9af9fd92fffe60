"""Rules for `check`, such as `p99(Layout) <= base + 10%` and `max(Frame) < 50ms`."""

import operator
import re
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from ...core.errors import TraceError
from ...core.model import Kind
from ...core.units import parse_duration
from ..findings.kinds import FINDING_KINDS
from ..query import Query
from ..scope.completeness import missing_input
from ..scope.filter_syntax import COMPARISONS, quote
from ..scope.selection import select
from .kinds import KINDS, SPANS
from .run_length import SUMS, duration_ns, run_length
from .table import Row

_WHOLE_DURATIONS = ("min", "mean", "p50", "p90", "p99", "max")
_OF_PERIODS = {"rate": "rate_hz", "jitter": "jitter_ns"} | {f"period_{name}": f"{name}_ns" for name in _WHOLE_DURATIONS}
_OF_THE_RUN = {"duration": "duration_ns", "lost": "lost_ns", "findings": "findings"}
_SUMS = SUMS | {"self", "lost_ns", "findings"}
_OF_INSTANCES = ("total_ns", "self_ns")
STATISTICS = (*dict.fromkeys(name for kind in KINDS for name in kind.in_rules), *_OF_PERIODS, *_OF_THE_RUN)
_OPERATORS = COMPARISONS | {"==": operator.eq, "!=": operator.ne}
_AMOUNT = r"-?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:[a-zµμ]+|%)?"
_RULE = re.compile(
    rf"""\s*(?P<statistic>\w+)\s*\((?P<subject>.*?)(?P<op><=|>=|==|!=|[<>=])\s*
    (?:(?P<amount>{_AMOUNT})|(?P<base>base)(?P<terms>(?:\s*[-+*]\s*{_AMOUNT})*))\s*""",
    re.VERBOSE | re.DOTALL,
)
_PER = re.compile(r"\)\s*per\s+(?=\S)")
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
    per: str | None
    """As the rule itself has it."""
    sums_per: str
    """Or else this, if its figure is a sum."""


def parse_rule(text: str, sums_per: str = "run") -> Rule:
    found = _RULE.fullmatch(text)
    name, *per = _PER.split(found["subject"].strip(), 1) if found else [""]
    if not found or not (per or name.endswith(")")):
        raise TraceError(f"cannot read the rule {text!r}: write it as max(Frame) < 50ms or p99(Layout) <= base + 10%")
    if found["statistic"] not in STATISTICS:
        raise TraceError(f"{found['statistic']!r} in {text!r} is no statistic; choose from {', '.join(STATISTICS)}")
    if second := _SECOND_RULE.search(text):
        raise TraceError(f"a second rule starts at column {second.end() + 1} of {text!r}: give each on its own")
    statistic, name = found["statistic"], _unquoted(name if per else name[:-1])
    if statistic == "duration" and name:
        raise TraceError(f"duration() is of the whole run; for a span write max({name}) or total({name})")
    if statistic in _OF_THE_RUN and name and name not in FINDING_KINDS:
        raise TraceError(f"{statistic}() takes nothing, or a kind of finding: {', '.join(FINDING_KINDS)}")
    terms, unit = _TERM.findall(found["terms"] or ""), _unquoted(per[0]) if per else None
    return Rule(text.strip(), statistic, name, found["op"], found["amount"], terms, unit, sums_per)


def _unquoted(name: str) -> str:
    name = name.strip()
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] in "\"'" else name


def _per(rule: Rule, key: str) -> str:
    return rule.per or (rule.sums_per if key in (_OF_INSTANCES if rule.sums_per == "instance" else _SUMS) else "run")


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
                "per": _per(rule, key),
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
        self._length = cache(lambda per: run_length(query.stats(SPANS), per, title))
        self._findings = cache(lambda: query.summary().findings)

    def of(self, rule: Rule) -> tuple[str, float]:
        """The statistic's key and value."""
        key, value = self._of_the_run(rule) if rule.statistic in _OF_THE_RUN else self._of_a_name(rule)
        if (per := _per(rule, key)) == "run":
            return key, value
        if key not in (*_SUMS, "duration_ns"):
            raise TraceError(f"{rule.statistic} in {rule.text!r} does not grow with the run, so it is not per {per}")
        if per != "instance":
            value /= self._length(per)
        elif key in _OF_INSTANCES:
            value /= sum(row["count"] for row in self._rows(SPANS, rule.name))
        else:
            raise TraceError(f"only total and self are per instance; in {rule.text!r} use per second or per a name")
        return key, round(value) if key.endswith("_ns") else value

    def _of_the_run(self, rule: Rule) -> tuple[str, float]:
        index, scope, key = self._query.index, self._query.scope, _OF_THE_RUN[rule.statistic]
        if index.header.is_untimed:
            raise TraceError(f"{self._title} has no times, so {rule.statistic}() cannot be checked")
        if not any(select(index, scope, list(Kind))):
            raise TraceError(f"{self._title} has no event in scope, so {rule.statistic}() cannot be checked")
        if rule.statistic == "duration":
            return key, duration_ns(index, scope)
        losses = [finding.lost_ns for finding in self._findings() if rule.name in ("", finding.kind)]
        return key, sum(losses) if rule.statistic == "lost" else len(losses)

    def _of_a_name(self, rule: Rule) -> tuple[str, float]:
        """In the first kind that has both the statistic and the name."""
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
