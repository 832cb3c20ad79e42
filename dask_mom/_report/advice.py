"""What a screening means for the table's owner: the verdict, the problems, and what to do."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_mom._findings.finding import FAIL, Finding
from dask_mom._findings.flags import Flags, total
from dask_mom._findings.quantiles import median
from dask_mom._findings.wording import percent, rows
from dask_mom._report.strip import strip
from dask_mom._screening.digest import Digest, WorstRow

_FINDINGS, _EXAMPLES, _PROBLEMS = 12, 4, 5
#: The most files whose problems the top of the page gives, and the most that it names at all.
_EXPLAINED, _NAMED = 5, 1000
_STANDS_OUT = 5.0  # times the share flagged in the median file
_MIN_OUTLIERS = 10
#: These say that something is wrong, and leave it to the other checks to say what.
_SYMPTOMS = ("flagged", "residual")


class Verdict(NamedTuple):
    tone: str  # bad, notice or good
    headline: str
    steps: list[str]


class Place(NamedTuple):
    source: str | None  # None for the rows of all other files
    is_held: bool
    problems: list[str]


class Trouble(NamedTuple):
    places: list[Place]  # the held files first
    also_held: list[str]  # the files past those
    n_unnamed: int  # and how many are past these


def held_files(digest: Digest) -> list[str]:
    return list(dict.fromkeys(finding.source for finding in digest.failures))


def verdict(digest: Digest, limit: float | None, written: Mapping[str, str]) -> Verdict:
    """`written` holds the paths of the run's outputs, by the names of their options."""
    flags, held = digest.total, set(held_files(digest))
    passed = total([file for file in digest.files if file.source not in held])
    if held and digest.n_deliveries == 1:
        passed = Flags("")
    n_bad, steps = passed.n_outliers + passed.n_missing, []
    n_good = passed.n_rows - n_bad
    if held:
        these = "the held file" if len(held) == 1 else f"the {len(held):,} held files"
        steps.append(f"Have {these} checked at the source, and delivered again if need be.")
    if flags.n_unseen:
        steps.append("Fill the missing values, or screen with --missing keep to judge those rows.")
    if "quarantine" in written and n_good < flags.n_rows:
        steps.append(f"Review the {rows(flags.n_rows - n_good)} in {written['quarantine']}.")
    elif passed.n_outliers:
        steps.append("Correct the flagged rows or leave them out; --quarantine sets them aside.")
    if digest.exceeds(limit) or not n_good:
        return Verdict("bad", "Hold this delivery", steps)
    if "clean" in written:
        others = f", which has the {rows(n_good)} that passed in the other files" * bool(held)
        steps.append(f"Load {written['clean']}{others}.")
    if held:
        return Verdict("bad", f"Hold {len(held):,} of {digest.n_deliveries:,} files", steps)
    if digest.findings or flags.n_unseen or trouble(digest).places:
        steps += ["Read the warnings below."] * bool(digest.findings)
        return Verdict("notice", "Usable, but have a look", steps)
    if flags.n_outliers:
        return Verdict("good", "Usable, without the flagged rows", steps)
    headline = "Usable, with the accepted findings" if digest.accepted else "Nothing looks wrong"
    return Verdict("good", headline, steps or ["Go ahead and use the data."])


def trouble(digest: Digest) -> Trouble:
    """What to look at first: the held files, those that stand out, and then all other rows."""
    failures, files = defaultdict(list), {file.source: file for file in digest.files}
    for finding in digest.failures:
        failures[finding.source].append(finding)
    held, places = list(failures), []
    for source in held[:_EXPLAINED]:
        own = files.get(source, digest.total if digest.n_deliveries == 1 else Flags(source))
        places.append(Place(source, True, _problems(failures[source], own)))
    if not (held and digest.n_deliveries == 1):
        rest = {source: file for source, file in files.items() if source not in failures}
        for file in _standing_out(list(rest.values()))[:_EXPLAINED] if len(files) > 1 else ():
            places.append(Place(file.source, False, [rest.pop(file.source).problem]))
        if causes := total(list(rest.values())).causes():
            places.append(Place(None, False, causes[:_PROBLEMS]))
    return Trouble(places, held[_EXPLAINED:_NAMED], max(len(held) - _NAMED, 0))


def example_rows(digest: Digest) -> list[WorstRow]:
    """A few of each column's, as more would only repeat them."""
    names = [row.column for row in digest.rows]
    return [row for i, row in enumerate(digest.rows) if names[:i].count(row.column) < _EXAMPLES]


def shown_findings(digest: Digest) -> list[dict[str, Any]]:
    """The failures, then the warnings. Files take turns, so that one does not fill the page."""
    seen: Counter[str] = Counter()
    ranks = []
    for number, finding in enumerate(digest.findings):
        if not finding.follows:
            ranks.append((finding.severity != FAIL, seen[finding.source], number))
            seen[finding.source] += 1
    chosen = sorted((warns, number) for warns, _, number in sorted(ranks)[:_FINDINGS])
    return [
        {
            "finding": (finding := digest.findings[number]),
            "accept": shlex.quote(f"--ignore={finding.ignore_entry}"),
            "plot": strip(finding),
        }
        for _, number in chosen
    ]


def rate_line(digest: Digest, limit: float) -> str:
    if not digest.exceeds(limit):
        return f"The outlier rate is within the limit of {percent(limit)}."
    counting = " with the rows not judged" if digest.total.share <= limit else ""
    return f"Failed: above the limit of {percent(limit)}{counting}."


def _problems(failures: Sequence[Finding], flags: Flags) -> list[str]:
    """A sentence for each thing wrong with a file: a column's first finding stands for the rest."""
    first: dict[object, Finding] = {}
    for finding in [f for f in failures if f.check not in _SYMPTOMS] or failures:
        first.setdefault(finding.column or (finding.check,), finding)
    units = {f.column: f.factor for f in failures if f.column and not np.isnan(f.factor)}
    explained = {finding.column for finding in failures if finding.check not in _SYMPTOMS}
    causes = [
        f"{cause.phrase}."
        for cause in flags.named_causes()
        if cause.kind in ("factor", "swap")
        or (cause.kind != "levels" and not explained >= set(cause.columns))
    ]
    told = [finding.message for name, finding in first.items() if name not in units]
    n_shown = max(_PROBLEMS - len(causes), 2)
    if len(told) > n_shown + 1:
        told[n_shown:] = [f"{len(told) - n_shown:,} more checks fail."]
    return told + causes


def _standing_out(files: Sequence[Flags]) -> list[Flags]:
    """The worst first."""
    limit = _STANDS_OUT * median(np.array([file.share for file in files]))
    return [
        file
        for file in sorted(files, key=lambda file: -file.share)
        if (file.n_outliers >= _MIN_OUTLIERS and file.share > limit)
        or any(n_rows >= file.n_judged for n_rows in file.multiples.values())
    ]
