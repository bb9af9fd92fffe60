"""The call tree of a scope, from samples or from nested spans."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from ...core.errors import TraceError
from ...core.model import Array, Kind
from ...index.reading.store import BlockEvents
from ..scope.selection import Scope, select
from ..timeline.waits import are_idle
from .functions import Functions, functions_of_labels
from .paths import Paths, add_up
from .profile import Profile, Samples
from .span_paths import SpanPaths, span_paths
from .transforms import Transforms, merge_groups, require_subjects, transformed

GROUPINGS = {"samples": ("function", "module"), "spans": ("name", "detail", "category")}


@dataclass(frozen=True, eq=False)
class CallTree:
    """Weights by path, in `unit`. Most paths may have none in a narrow scope."""

    functions: Functions
    paths: Paths
    own: Array
    """The root has none: what has no frames is left out."""
    calls: Array | None = None
    """For spans, how many there are."""
    event: str = ""
    unit: str = "ns"
    counts: Array | None = None
    """For samples whose weights are not their counts, how many end at each path."""
    waiting: "CallTree | None" = None
    """If it was asked for, the same paths with only their idle samples, or the time of spans that is not busy."""
    hides_waiting: bool = False
    """Whether that has been taken out of the weights."""

    @property
    def source(self) -> str:
        return "samples" if self.calls is None else "spans"

    @cached_property
    def total(self) -> Array:
        return self.paths.with_descendants(self.own)

    @property
    def own_count(self) -> Array:
        """What is shown for `own`: samples, or for spans nanoseconds."""
        return self.own if self.counts is None else self.counts

    @property
    def count_unit(self) -> str:
        return self.unit if self.counts is None else "samples"

    @cached_property
    def total_count(self) -> Array:
        return self.total if self.counts is None else self.paths.with_descendants(self.counts)

    @cached_property
    def is_used(self) -> Array:
        """Whether each path is in scope. A span of no length is."""
        if self.calls is None and self.own.min() >= 0:
            return self.total > 0
        return self.paths.with_descendants(np.abs(self.own) if self.calls is None else self.calls) > 0

    @cached_property
    def size(self) -> int:
        """How many calls are in scope."""
        return int(self.paths.length.sum(where=self.is_used))

    def __bool__(self) -> bool:
        return bool(self.is_used[0])

    def busy(self) -> "CallTree":
        """Without the waiting."""
        if not (waiting := self.waiting):
            return self
        counts = None if self.counts is None else self.counts - waiting.own_count
        return replace(self, own=self.own - waiting.own, counts=counts, hides_waiting=True)

    def _moved(self, paths: Paths, path: Array, survives: Array | bool = True) -> "CallTree":
        calls = None if self.calls is None else add_up(path, self.calls * (path > 0) * survives, len(paths))
        counts = None if self.counts is None else add_up(path, self.counts * (path > 0), len(paths))
        own = add_up(path, self.own * (path > 0), len(paths))
        waiting = None if self.waiting is None else self.waiting._moved(paths, path)
        return replace(self, paths=paths, own=own, calls=calls, counts=counts, waiting=waiting)


def call_tree(
    profile: Profile,
    scope: Scope,
    transforms: Transforms = (),
    source: str | None = None,
    by: str | None = None,
    strict: bool = False,
    with_waiting: bool = False,
) -> CallTree:
    """Without a `source`, of the samples in scope if there are any, or else of the spans.

    If `strict`, a transform that names nothing is an error.
    """
    if not source:
        has_spans = profile.index.header.counts[Kind.SPAN]
        is_sampled = profile.has_samples and (not has_spans or any(select(profile.index, scope, [Kind.SAMPLE])))
        source = "samples" if is_sampled else "spans"
    if source not in GROUPINGS:
        raise TraceError(f"no call tree from {source!r}; choose from {', '.join(GROUPINGS)}")
    if source == "spans":
        found = _span_paths(profile, scope, "name" if by in (None, "function") else by, with_waiting)
        waiting = None if found.waiting_ns is None else CallTree(found.functions, found.paths, found.waiting_ns)
        tree = CallTree(found.functions, found.paths, found.own_ns, found.calls, waiting=waiting)
        if strict:
            require_subjects(tree.functions, transforms)
        tree = tree._moved(tree.paths, np.arange(len(tree.paths))) if tree.own[0] else tree
        if not (transforms := tuple(each for each in transforms if each.action != "only")):
            return tree
        paths, path = transformed(tree.paths, tree.functions, transforms)
        return tree._moved(paths, path, paths.function[path] == tree.paths.function)
    if by not in (None, "name", *GROUPINGS["samples"]):
        raise TraceError(f"cannot group the frames of samples by {by!r}; choose from function, module")
    if strict:
        require_subjects(profile.functions, transforms)
    samples, (paths, of_stack) = Samples(profile, scope), profile.paths(transforms)

    def tree_of(path_of: Callable[[BlockEvents], Array]) -> CallTree:
        sums = samples.sums(len(paths), path_of)
        for values in sums:
            values[0] = 0
        counts = sums[0] if len(sums) > 1 else None
        return CallTree(profile.functions, paths, sums[-1], event=samples.event, unit=samples.unit, counts=counts)

    tree = tree_of(lambda events: of_stack.take(events["key"]))
    if with_waiting and (idle := tree_of(lambda events: of_stack.take(events["key"]) * are_idle(events))):
        tree = replace(tree, waiting=idle)
    if by != "module":
        return tree
    modules, paths, path = _module_paths(profile.functions, paths)
    return replace(tree._moved(paths, path), functions=modules)


@lru_cache(maxsize=2)
def _span_paths(profile: Profile, scope: Scope, by: str, with_waiting: bool) -> SpanPaths:
    """They take a pass over the trace, which a new transform need not repeat."""
    return span_paths(profile.index, scope, by, with_waiting)


@lru_cache(maxsize=2)
def _module_paths(functions: Functions, paths: Paths) -> tuple[Functions, Paths, Array]:
    """Calls within one module become one frame."""
    modules, of_module = functions_of_labels(functions.module_names)
    return modules, *merge_groups(paths, of_module[functions.module])
