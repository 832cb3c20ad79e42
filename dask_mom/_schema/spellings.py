"""Levels that are probably one, spelled in two ways."""

from collections import defaultdict

from dask_mom._schema.chunk import Label
from dask_mom._schema.schema import Schema

_NAMED = 5


def describe_spellings(schema: Schema) -> list[str]:
    """A sentence for each column with labels that differ only in letter case or spaces."""
    owners = [f"Column {name!r}" for name in schema.layout.coded]
    columns = [*zip(owners, schema.levels, strict=True), ("The target", schema.classes or ())]
    notes = []
    for owner, labels in columns:
        if groups := _alike(labels):
            shown = "; ".join(" and ".join(map(repr, group)) for group in groups[:_NAMED])
            more = f"; and {len(groups) - _NAMED:,} more" if len(groups) > _NAMED else ""
            notes.append(
                f"{owner} has labels that differ only in case or spaces, and are fitted as "
                f"different ones: {shown}{more}."
            )
    return notes


def _alike(labels: tuple[Label, ...]) -> list[list[Label]]:
    groups = defaultdict(list)
    for label in labels:
        groups["".join(str(label).split()).casefold()].append(label)
    return [group for group in groups.values() if len(group) > 1]
