"""Column names that differ only in letter case, as between a database's export and a script."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence


def spellings(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """For each wanted name that is not among `names`, the one that differs only in case.

    There is none where two would fit, or where another wanted name has a claim on it.
    """
    asked, present = set(wanted), set(names)
    absent = [name for name in asked - present if isinstance(name, str)]
    if not absent:
        return {}
    claims, offers = (Counter(str(name).casefold() for name in each) for each in (asked, present))
    by_fold = {name.casefold(): name for name in present}
    return {n: by_fold[fold] for n in absent if claims[fold := n.casefold()] == offers[fold] == 1}


def spelled(wanted: Sequence[str], names: Iterable[str]) -> list[str]:
    """`wanted` as `names` spell them. A name that matches none stays as it is."""
    own = spellings(wanted, names)
    return [own.get(name, name) for name in wanted]


def aligned(files: Iterable[Sequence[str]]) -> list[list[str]]:
    """Each file's names, spelled as in the first file that has them."""
    seen: set[str] = set()
    result = []
    for names in files:
        result.append(list(names) if seen.issuperset(names) else spelled(names, seen))
        seen.update(result[-1])
    return result
