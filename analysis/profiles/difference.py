"""How each branch of a call tree differs from the same branch in an older trace."""

from typing import NamedTuple

from .branches import Branch, Branches
from .call_tree import CallTree


class Change(NamedTuple):
    """For spans in nanoseconds. For samples in percent of their own profile, whose length then makes no difference."""

    old_total: float
    total: float
    own: float
    """These two are the new value less the old."""
    is_new: bool

    @property
    def relative(self) -> float:
        """From -1 to 1: the change in total, as a part of the greater of the two."""
        return self.total / (max(abs(self.old_total), abs(self.old_total + self.total)) or 1)


class Difference:
    """`new` and `old` are the roots of the same readings of two trees. Old times are multiplied by `stretch`."""

    def __init__(self, new: list[Branches], old: list[Branches], stretch: float = 1) -> None:
        self._stretch = stretch
        self._old: dict[Branches, Branches | None] = dict(zip(new, old, strict=True))
        self._by_label: dict[Branches, dict[str, int]] = {}

    def change(self, branch: Branch) -> Change:
        old = self._counterpart(branch)
        total, own = _measures(branch)
        old_total, old_own = (each * self._stretch for each in (_measures(old) if old else (0, 0)))
        return Change(old_total, total - old_total, own - old_own, not old)

    def _counterpart(self, branch: Branch) -> Branch | None:
        unmatched = [branch]
        while unmatched[-1].siblings not in self._old and (parent := unmatched[-1].siblings.parent):
            unmatched.append(parent)
        found = None
        for place, each in enumerate(reversed(unmatched)):
            if place:
                self._old[each.siblings] = found.children if found else None
            old = self._old[each.siblings]
            found = self._among(old, each) if old else None
        return found

    def _among(self, old: Branches, branch: Branch) -> Branch | None:
        """By name if need be: another build may have other file names, line numbers and hashes in its symbols."""
        functions, old_functions = branch.siblings.tree.functions, old.tree.functions
        if found := old.find(old_functions.id_of(functions.key(branch.function))):
            return found
        if old not in self._by_label:
            taken = set(map(functions.key, branch.siblings.function.tolist()))
            left = [(place, id) for place, id in enumerate(old.function.tolist()) if old_functions.key(id) not in taken]
            self._by_label[old] = {old_functions.label(id): place for place, id in reversed(left)}
        place = self._by_label[old].get(functions.label(branch.function))
        return None if place is None else old[place]


def measure(tree: CallTree, weight: float) -> float:
    return weight if tree.source == "spans" else 100 * weight / (tree.total.item(0) or 1)


def _measures(branch: Branch) -> tuple[float, float]:
    tree = branch.siblings.tree
    return measure(tree, branch.total), measure(tree, branch.siblings.own.item(branch.place))
