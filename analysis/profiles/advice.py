"""What a reader of a profile should be told: which samples were left out or have no name, and what to do about it."""

import re
import shlex
from collections.abc import Iterator

import numpy as np

from ...core.model import Array, FrameKind
from ...core.units import format_amount, format_number, format_samples
from ..scope.filter_syntax import quote
from ..symbols.files import FILELESS, KERNEL, split_offset
from .functions import UNKNOWN
from .paths import add_up
from .stacks import indexed_stacks
from .top import Top

_MAX_LISTED = 5


def advice(top: Top, option_prefix: str = "--") -> Iterator[str]:
    """Sentences, the most important first. They name options of the command line, or with `:` the explorer's."""
    if not top.profile.has_samples:
        return
    yield from top.profile.warnings
    if others := top.samples.others:
        listed = _some(
            [f"{name} ({format_amount(weight, top.samples.count_units[name])})" for name, weight in others.items()]
        )
        first, *on_other_cores = top.samples.spellings[next(iter(others))]
        example = (
            f"name~{quote(re.escape(first[first.index('/') :]) + '$')}" if on_other_cores else f"name={quote(first)}"
        )
        example = shlex.quote(example) if option_prefix == "--" else example
        remedy = f"filter by name: {option_prefix}where {example}"
        yield f"these are the samples of {top.samples.event}; for {listed}, {remedy}"
    if stackless := top.leaves.counts[0]:
        yield f"{_samples(top, stackless)} no stack"
    if top.leaves.stacks > 1 and top.leaves.deepest <= 1:
        yield "this profile has no call stacks, so total equals self"
    yield from _unnamed(top, option_prefix)
    yield from _moved_code(top)


def _unnamed(top: Top, option_prefix: str) -> Iterator[str]:
    symbols = "pass --symbols" if option_prefix == "--" else f"{option_prefix}symbols"
    profile, weights = top.profile, top.leaves.counts
    functions = profile.functions
    own = add_up(profile.frame_functions, weights, len(functions))
    unknown = sorted(functions.with_symbol(UNKNOWN), key=lambda id: -own[id])
    # A file that was refused matters even if it only holds callers.
    unknown = [id for id in unknown if own[id] or "another build" in profile.failures.get(functions.module_of(id), "")]
    for id in unknown[:_MAX_LISTED]:
        module = functions.module_of(id)
        reason = profile.failures.get(module)
        if module == KERNEL or functions.kind[id] == FrameKind.KERNEL:
            reason = reason if module == KERNEL else None
            remedy = f"{symbols} with a copy of that machine's /proc/kallsyms"
        elif module in FILELESS:
            addresses, inside = profile.index.frames["address"], (profile.frame_functions == id) & (weights != 0)
            if last := addresses.max(where=inside, initial=0):
                module += " at " + "..".join(map(hex, dict.fromkeys((addresses.min(where=inside, initial=last), last))))
            remedy = f"{symbols} with a JIT map, or with FILE@OFFSET" if last else ""
        elif module.startswith("["):
            reason, remedy = None, ""
        else:
            remedy = f"{symbols} FILE or {option_prefix}sysroot DIR" if reason else ""
        subject = (
            f"{_samples(top, own[id])} no symbol in {module}" if own[id] else f"callers have no symbol in {module}"
        )
        yield "; ".join(filter(None, (f"{subject}: {reason}" if reason else subject, remedy)))
    if rest := unknown[_MAX_LISTED:]:
        subject = _samples(top, own[rest].sum()) if own[rest].any() else "callers have"
        yield f"{subject} no symbol in {_some([functions.module_of(id) for id in rest])}"


def _moved_code(top: Top) -> Iterator[str]:
    """An offset applies to every process, so say which of them it was used for."""
    profile = top.profile
    if not any(split_offset(argument)[1] for argument in profile.symbols):
        return
    threads = profile.index.catalog.threads
    for file in profile.symbol_files.values():
        if file.offset:
            inside: Array = np.array([*(home == file.path.name for home in profile.naming.homes), False])
            stacks = indexed_stacks(profile.index, inside[profile.naming.symbol])
            weights = np.zeros(len(threads))
            for events in top.samples:
                weights += np.bincount(
                    events["thread"], events["value"] * stacks.innermost(events["key"]), len(threads)
                )
            processes: dict[str, float] = {}
            for id in np.flatnonzero(weights):
                processes[threads[id].process_label] = processes.get(threads[id].process_label, 0) + weights[id]
            if ranked := sorted(processes, key=lambda name: (-processes[name], name)):
                listed = _some([f"{name} ({format_number(processes[name])})" for name in ranked])
                yield f"{file.path.name}@{file.offset:#x} has samples in {listed}"


def _samples(top: Top, weight: float) -> str:
    return format_samples(weight, top.samples.count_unit) + (" has" if weight == 1 else " have")


def _some(items: list[str]) -> str:
    listed = ", ".join(items[:_MAX_LISTED])
    return f"{listed} and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else listed
