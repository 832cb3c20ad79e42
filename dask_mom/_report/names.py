"""Users' names and paths on a page: short, distinct, and unable to reorder a line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import dropwhile

from markupsafe import Markup, escape

from dask_mom._findings.wording import distinct, elided, readable, shortened

_PART_LENGTH = 40
_LETTER = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
#: Words that are written from right to left, with the spaces and joiners between them.
_RIGHT_TO_LEFT = f"[{_LETTER}](?:[ _\u00a0\u200c\u200d-]*[{_LETTER}])*"


def file_names(sources: Iterable[str]) -> dict[str, str]:
    """Each path by the parts that tell it from the others; a lone one by its folder and name."""
    paths = {source: source.split("/") for source in sources}
    shared = set.intersection(*map(set, paths.values())) if len(paths) > 1 else set()
    kept = {}
    for source, path in paths.items():
        own = list(dropwhile(shared.__contains__, path)) if len(paths) > 1 else path[-2:]
        kept[source] = elided(own, shared) or path
    parts = distinct((part for own in kept.values() for part in own), _PART_LENGTH)
    names = {source: "/".join(parts[part] for part in own) for source, own in kept.items()}
    uses = Counter(names.values())
    return {source: readable(source) if uses[name] > 1 else name for source, name in names.items()}


class Isolator:
    """Escapes a sentence, and isolates each of the `names`, or else each word, that runs leftwards.

    Without that, a browser draws the count after such a name before it.
    """

    def __init__(self, names: Collection[str]) -> None:
        leftward = [name for name in map(readable, names) if re.search(f"[{_LETTER}]", name)]
        known = map(re.escape, sorted(leftward, key=len, reverse=True))
        self._pattern = re.compile(f"({'|'.join([*known, _RIGHT_TO_LEFT])})")

    def __call__(self, text: object, length: int = 1000) -> Markup:
        pieces = self._pattern.split(shortened(text, length))
        return Markup().join(
            Markup("<bdi>{}</bdi>").format(piece) if i % 2 else escape(piece)
            for i, piece in enumerate(pieces)
        )
