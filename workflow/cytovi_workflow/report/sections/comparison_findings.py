"""A comparison's results as sentences."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytovi_workflow.analyses.differential.hierarchy import LEVEL
from cytovi_workflow.analyses.differential.results import Result
from cytovi_workflow.analyses.differential.sample_tests import POPULATION
from cytovi_workflow.analyses.differential.units import Design
from cytovi_workflow.analyses.differential.wording import joined, spoken_factors, two_groups
from cytovi_workflow.core.keys import CLUSTER, LABEL, LINEAGE, UNASSIGNED

MOST_SHARES = 5
MOST_STATES = 3
MOST_EXPLAINED = 4
SAME_CELLS = 0.8
"""Of two populations' events, the share in common at which they count as one."""


class Finding(NamedTuple):
    text: str
    row: pd.Series | None = None
    """The test that it reports, if it is of one."""
    of_parent: bool = False


def node_of(result: Result, row: pd.Series) -> int:
    nodes = result.tree.nodes
    return int(((nodes[LEVEL] == row[LEVEL]) & (nodes[POPULATION] == row[POPULATION])).argmax())


def spoken(row: pd.Series | Mapping[str, str]) -> str:
    """A population's name, for a reader who does not see its level."""
    name = "unassigned cells" if row["name"] == UNASSIGNED else row["name"]
    if row[LEVEL] == CLUSTER:
        number = f"cluster {row[POPULATION]}"
        return (
            number if name == row[POPULATION] else f"{name.removesuffix(f' ({number})')} ({number})"
        )
    return {LABEL: f"cells labelled {name}", LINEAGE: f"{name} as a whole"}.get(row[LEVEL], name)


def _is_plural(subject: str) -> bool:
    name = subject.removesuffix(" as a whole").removesuffix(", other")
    return name.endswith("s") or subject.startswith("cells ")


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _statement(subject: str, plural: bool, design: Design, row: pd.Series, measure: str) -> str:
    """`measure` starts the names of the columns that hold each group's mean."""
    is_up, is_share = row["effect"] > 0, measure.startswith("percent")
    ending = measure.removeprefix("percent") if is_share else ""

    def mean(side: str) -> str:
        value = row[f"percent_{side}{ending}" if is_share else f"mean_{side}"]
        return f"{_number(value)}%" if is_share else f"{value:.2f}"

    verb, goes = ("are", "go") if plural else ("is", "goes")
    if design.survival:
        ratio = np.exp(row["effect"])
        return (
            f"{subject} {goes} with a {'higher' if is_up else 'lower'} {design.name}: "
            f"hazard ratio {ratio:.2g} per standard deviation"
        )
    compared = [sides for sides in spoken_factors(design).values() if len(sides) != 1]
    if design.slope is None and len(design.groups) == 2:
        reference, test = two_groups(design)
        return (
            f"{subject} {verb} {'higher' if is_up else 'lower'} in {test} than in {reference}: "
            f"{mean('test')} against {mean('reference')}"
        )
    if design.slope is None and len(design.groups) == 4:
        (reference, test), (other, arm) = compared
        return (
            f"{subject} {'change' if plural else 'changes'} differently from {reference} to {test} "
            f"in {arm} than in {other}: {mean('reference_in_test')} to {mean('test_in_test')}, "
            f"against {mean('reference_in_reference')} to {mean('test_in_reference')}"
        )
    unit = "log2 odds" if is_share else "transformed value"
    return (
        f"{subject} {verb} {'higher' if is_up else 'lower'} by {abs(row['effect']):.2g} in {unit}, "
        f"{design.name}"
    )


def _evidence(row: pd.Series, design: Design, fdr: float) -> str:
    """The donors of each group, in the order of the statement, and the FDR."""
    donors = row.filter(regex="^donors").astype(int).astype(str)
    if len(donors) == 4:
        donors = donors.iloc[[1, 0, 3, 2]]
    if len(donors) > 1 and donors.nunique() == 1:
        who = "pairs" if design.pairing and len(donors) == 2 else "donors in each group"
        return f"({donors.iloc[0]} {who}, FDR {fdr:.2g})."
    return f"({joined(list(donors))} donors, FDR {fdr:.2g})."


def _sentence(text: str, evidence: str) -> str:
    # Not pDCs or cDC1.
    start = (
        text[0].upper()
        if text.split()[0].rstrip(",").islower() and "-" not in text[:3]
        else text[0]
    )
    return f"{start}{text[1:]} {evidence}"


def _counted(table: pd.DataFrame, what: str, fdr: float) -> str:
    return f"{(table['fdr'] <= fdr).sum()} of {table['p'].count()} tests of {what}"


def _named_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(LEVEL, key=lambda level: level.isin([CLUSTER, LABEL]), kind="stable")


def _once(result: Result, rows: pd.DataFrame) -> list[pd.Series]:
    """The first rows, less any that repeats one on nearly the same cells at another level."""
    tree, kept = result.tree, list[tuple[int, pd.Series]]()

    def repeats(node: int, row: pd.Series, other: int, earlier: pd.Series) -> bool:
        counts = tree.counts[:, [node, other]]
        is_nested = node in tree.ancestors(other) or other in tree.ancestors(node)
        return bool(
            (is_nested or (row[LEVEL] == LABEL) != (earlier[LEVEL] == LABEL))
            and row["contrast"] == earlier["contrast"]
            and row["effect"] * earlier["effect"] > 0
            and counts.min(axis=1).sum() >= SAME_CELLS * counts.max(axis=1).sum()
        )

    for _, row in rows.iterrows():
        node = node_of(result, row)
        if not any(repeats(node, row, *earlier) for earlier in kept):
            kept.append((node, row))
        if len(kept) == MOST_SHARES:
            break
    return [row for _, row in kept]


def _composition(rows: pd.DataFrame) -> list[Finding]:
    found = []
    for (contrast, cause), own in rows[rows["explained_by"] != ""].groupby(
        ["contrast", "explained_by"]
    ):
        names = [spoken(row) for _, row in _named_first(own).iterrows()]
        more = [f"{len(names) - MOST_EXPLAINED} more"] if names[MOST_EXPLAINED:] else []
        found.append(
            f"The change in {cause} ({contrast}) is enough to explain that in "
            f"{joined([*names[:MOST_EXPLAINED], *more])}, since shares add up to 100%."
        )
    return list(map(Finding, found))


def _shares(result: Result, designs: dict[str, Design]) -> list[Finding]:
    fdr, table = result.comparison.fdr, result.distinct(result.abundance)
    called = table[table["fdr"] <= fdr]
    own = called[called["explained_by"] == ""]
    in_parent = table.iloc[:0]
    if "parent" in table:
        # A cluster that only follows its cell type is no finding of its own.
        moved = set(zip(called[POPULATION], called["contrast"], called["effect"] > 0, strict=True))
        follows = [
            key in moved
            for key in zip(own["parent"], own["contrast"], own["effect"] > 0, strict=True)
        ]
        own = own[
            ~((own[LEVEL] == CLUSTER) & np.array(follows, bool)) | (own["fdr_of_parent"] <= fdr)
        ]
        in_parent = table[(table["fdr_of_parent"] <= fdr) & ~(table["fdr"] <= fdr)]
    found = []
    for row in _once(result, _named_first(own)):
        name, design = spoken(row), designs[row["contrast"]]
        text = _statement(name, _is_plural(name), design, row, "percent")
        found.append(Finding(_sentence(text, _evidence(row, design, row["fdr"])), row))
    for _, row in _named_first(in_parent).head(min(2, MOST_SHARES - len(found))).iterrows():
        name, row["effect"] = spoken(row), row["effect_of_parent"]
        subject, design = f"as a share of {row['parent']}, {name}", designs[row["contrast"]]
        text = _statement(subject, _is_plural(name), design, row, "percent_of_parent")
        evidence = _evidence(row, design, row["fdr_of_parent"])
        found.append(Finding(_sentence(text, evidence), row, of_parent=True))
    has_nested = (called[LEVEL] != LABEL).any()
    return found + _composition(called[called[LEVEL] != LABEL] if has_nested else called)


def findings(result: Result) -> list[Finding]:
    """How many tests pass, then the main differences, named populations first."""
    fdr, designs = result.comparison.fdr, {design.name: design for design in result.designs}
    shares, states = result.distinct(result.abundance), result.distinct(result.state)
    counts = f"{_counted(shares, 'abundance', fdr)} and {_counted(states, 'marker state', fdr)}"
    found = [Finding(f"{counts} pass FDR {fdr:g}."), *_shares(result, designs)]
    called = _named_first(states[states["fdr"] <= fdr]).drop_duplicates(["marker", "contrast"])
    for _, row in called.head(MOST_STATES).iterrows():
        subject = f"{row['marker']}{' (partly imputed)' * row['imputed']} in {spoken(row)}"
        design = designs[row["contrast"]]
        text = _statement(subject, False, design, row, "mean")
        found.append(Finding(f"{text} {_evidence(row, design, row['fdr'])}", row))
    if not found[1:] and shares["p"].count():
        closest = shares.loc[shares["p"].idxmin()]
        nearly = f"The closest in abundance: {spoken(closest)} (FDR {closest['fdr']:.2g})."
        return [Finding(f"No difference was found: {found[0].text} {nearly}")]
    return found
