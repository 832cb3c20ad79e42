"""Levels that are probably one, spelled in two ways."""

from collections import defaultdict
from unicodedata import is_normalized, normalize

from dask_mom._schema.chunk import Label
from dask_mom._schema.schema import Schema

_NAMED = 5


def describe_spellings(schema: Schema) -> list[str]:
    """A sentence for each column with labels that a reader would take for the same one."""
    owners = [f"Column {name!r}" for name in schema.layout.coded]
    columns = [*zip(owners, schema.levels, strict=True), ("The target", schema.classes or ())]
    notes = []
    for owner, labels in columns:
        if groups := _alike(labels):
            shown = "; ".join(" and ".join(map(_shown, group)) for group in groups[:_NAMED])
            more = f"; and {len(groups) - _NAMED:,} more" if len(groups) > _NAMED else ""
            notes.append(
                f"{owner} has labels that differ only in case, spaces, a final point or Unicode "
                f"form, and are fitted as different ones: {shown}{more}."
            )
    return notes


def _shown(label: Label) -> str:
    """An accent that is a character of its own would look like the usual one."""
    return repr(label) if is_normalized("NFC", str(label)) else ascii(label)


def _alike(labels: tuple[Label, ...]) -> list[list[Label]]:
    groups = defaultdict(list)
    for label in labels:
        text = normalize("NFKC", str(label)).casefold()
        groups["".join(text.split()).rstrip(".")].append(label)
    return [group for group in groups.values() if len(group) > 1]
