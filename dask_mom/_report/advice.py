"""What a screening means for the table's owner: the verdict, and what to do."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from dask_mom._findings.finding import FAIL, Finding
from dask_mom._findings.wording import percent, rows
from dask_mom._report.strip import strip
from dask_mom._screening.digest import Digest, WorstRow

_FINDINGS, _PLACES, _COLUMNS, _EXAMPLES = 12, 5, 4, 4
_STANDS_OUT = 5.0  # times the share flagged in the rest of the table
_MIN_OUTLIERS = 10


class Verdict(NamedTuple):
    tone: str  # bad, notice or good
    headline: str
    steps: list[str]


def verdict(digest: Digest, limit: float | None, written: Mapping[str, str]) -> Verdict:
    """`written` holds the paths of the run's outputs, by the names of their options."""
    total, failed = digest.total, {finding.source for finding in digest.failures}
    n_held, steps = total.n_outliers + total.n_missing, []
    if failed:
        these = "this file" if len(failed) == 1 else f"these {len(failed):,} files"
        steps.append(f"Have {these} checked at the source, and delivered again if need be.")
    if total.n_unseen:
        steps.append("Fill the missing values, or screen with --missing keep to judge those rows.")
    if n_held and "quarantine" in written:
        steps.append(f"Review the {rows(n_held)} in {written['quarantine']}.")
    elif total.n_outliers:
        steps.append("Correct the flagged rows or leave them out; --quarantine sets them aside.")
    if failed or digest.exceeds(limit) or total.n_missing == total.n_rows:
        some = failed and len(failed) < digest.n_files and not digest.exceeds(limit)
        what = f"{len(failed):,} of {digest.n_files:,} files" if some else "this delivery"
        return Verdict("bad", f"Hold {what}", steps)
    if "clean" in written:
        steps.append(f"Load {written['clean']}.")
    if digest.findings or total.n_unseen or trouble(digest):
        steps += ["Read the warnings below."] * bool(digest.findings)
        return Verdict("notice", "Usable, but have a look", steps)
    if total.n_outliers:
        return Verdict("good", "Usable, without the flagged rows", steps)
    return Verdict("good", "Nothing looks wrong", steps or ["Go ahead and use the data."])


def trouble(digest: Digest) -> list[tuple[str, str]]:
    """The few things to look at first, each with its place: files that stand out, then the rest."""
    total, found = digest.total, {}
    n_judged, n_outliers = total.n_rows - total.n_missing, total.n_outliers
    for file in digest.worst_files if digest.n_files > 1 else ():
        own = file.n_rows - file.n_missing
        others = (n_outliers - file.n_outliers) / max(n_judged - own, 1)
        named = file.swaps or any(n_rows >= own for n_rows in file.multiples.values())
        if named or (file.n_outliers >= _MIN_OUTLIERS and file.share > _STANDS_OUT * others):
            found[file.source] = file.problem
            n_judged, n_outliers = (
                n_judged - own,
                n_outliers - file.n_outliers,
            )  # or it hides the next
    for source in list(dict.fromkeys(finding.source for finding in digest.failures))[:_PLACES]:
        found.setdefault(source, _failing([f for f in digest.failures if f.source == source]))
    places = list(found.items())[:_PLACES]
    told = "; ".join(problem for _, problem in places)
    causes = [c for c in total.causes() if c.split(" size")[0].split(" in ")[0] not in told]
    return places + [("In the rows", cause) for cause in causes[:_PLACES]]


def example_rows(digest: Digest) -> list[WorstRow]:
    """A few of each column's, as more would only repeat them."""
    names = [row.column for row in digest.rows]
    return [row for i, row in enumerate(digest.rows) if names[:i].count(row.column) < _EXAMPLES]


def shown_findings(digest: Digest) -> list[dict[str, Any]]:
    """The failures, then the warnings. Files take turns, so that one does not fill the page."""
    seen: Counter[str] = Counter()
    ranks = []
    for number, finding in enumerate(digest.findings):
        ranks.append((finding.severity != FAIL, seen[finding.source], number))
        seen[finding.source] += 1
    chosen = sorted((warns, number) for warns, _, number in sorted(ranks)[:_FINDINGS])
    return [
        {
            "finding": (finding := digest.findings[number]),
            "remedy": finding.remedy,
            "accept": shlex.quote(f"--ignore={finding.ignore_entry}"),
            "plot": strip(finding),
        }
        for _, number in chosen
    ]


def rate_line(digest: Digest, limit: float) -> str:
    if not digest.exceeds(limit):
        return f"Passed: within the limit of {percent(limit)}."
    counting = " with the rows not judged" if digest.total.share <= limit else ""
    return f"Failed: above the limit of {percent(limit)}{counting}."


def _failing(findings: list[Finding]) -> str:
    if len(findings) == 1:
        return findings[0].message
    names = list(dict.fromkeys(finding.column or "the rows" for finding in findings))
    more = " and more" if len(names) > _COLUMNS else ""
    return f"{len(findings)} checks fail, on {', '.join(names[:_COLUMNS])}{more}."
