"""Every regular expression of the source must work on Debian 12's Python, 3.11.2.

Before 3.11.5, a possessive repeat of a group keeps what its last round consumed even though that round failed:
`(?:ab*c)*+` matches "abca" of "abcab". Possessive repeats of one character, and atomic groups, are right.
"""

import ast
import importlib
import pkgutil
import re
import warnings
from pathlib import Path
from re import _constants as codes
from re import _parser as parser

import pytest

import tracedive

ONE_CHARACTER = (codes.LITERAL, codes.NOT_LITERAL, codes.ANY, codes.IN)
PACKAGES = ("core", "parsers", "capture", "index", "analysis", "export", "tui", "cli")


def repeats_a_group_possessively(node):
    if not isinstance(node, parser.SubPattern | list | tuple):
        return False
    if len(node) == 2 and node[0] is codes.POSSESSIVE_REPEAT:
        repeated = node[1][2]
        return len(repeated) != 1 or repeated[0][0] not in ONE_CHARACTER
    return any(map(repeats_a_group_possessively, node))


def misbehaves(pattern, flags=0):
    with warnings.catch_warnings(action="ignore"):
        try:
            return repeats_a_group_possessively(parser.parse(pattern, flags))
        except re.error:
            return False


def patterns_of(module):
    """Each string in its source, since any may be given to `re`; and what it has compiled, perhaps from pieces."""
    for node in ast.walk(ast.parse(Path(module.__file__).read_text())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value, 0
    for value in vars(module).values():
        held = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        yield from ((each.pattern, each.flags) for each in held if isinstance(each, re.Pattern))


@pytest.mark.parametrize(
    ("pattern", "wrong"),
    [(r"(?:ab*c)*+", True), (rb"x|(?=(a|bc){1,2}+)", True), (r"(a)?+", True), (r"[ab]*+\d++(?>ab)*\)*+", False)],
)
def test_the_construct_is_recognised(pattern, wrong):
    assert misbehaves(pattern) == wrong


def test_no_pattern_repeats_a_group_possessively():
    modules = [
        importlib.import_module(found.name)
        for package in PACKAGES
        for found in pkgutil.walk_packages([f"{tracedive.__path__[0]}/{package}"], f"tracedive.{package}.")
    ]
    patterns = {(module.__name__, *pattern) for module in modules for pattern in patterns_of(module)}
    assert any(name == "tracedive.parsers.json.repair" and flags & re.VERBOSE for name, _, flags in patterns)
    assert [(name, pattern) for name, pattern, flags in patterns if misbehaves(pattern, flags)] == []
