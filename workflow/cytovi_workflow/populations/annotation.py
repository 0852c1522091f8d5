"""What a user writes about clusters: names for them, and their numbers in a config.

Numbers mean other cells after any change of samples, model or clustering, so both are tied to the
clustering that they were written for.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER, CLUSTER_NAME, LINEAGE, UNASSIGNED
from cytovi_workflow.populations.catalogue import CLUSTERING, MARKERS, in_order
from cytovi_workflow.populations.describing import cluster_names
from cytovi_workflow.sheets import levels
from cytovi_workflow.sheets.reading import read_sheet

NAME = "name"
REDRAFT = "Fill in a new copy of annotation/draft.tsv in the results folder."


def draft_of(table: pd.DataFrame) -> pd.DataFrame:
    """The catalogue, with a blank column for a user's names."""
    draft = table.drop(columns=["ontology", MARKERS, CELL_TYPE, LINEAGE])
    draft.insert(0, NAME, "")
    return draft


def _first_used_on(what: object, clustering: str, seen: Path) -> tuple[str, Path]:
    """The clustering that something was first used on, and the file in `seen` that records it."""
    record = seen / hashlib.sha256(repr(what).encode()).hexdigest()[:16]
    if not record.exists():
        seen.mkdir(parents=True, exist_ok=True)
        record.write_text(clustering)
    return record.read_text(), record


def read_names(path: Path, clusters: Sequence[str], clustering: str, seen: Path) -> dict[str, str]:
    """The names that a sheet gives, if it was written for this clustering.

    A sheet that does not say which clustering it is for is tied to the first that it is used on.
    """
    rows = read_sheet(path, [CLUSTER, NAME], [CLUSTERING])
    content = sorted((row[CLUSTER], row[NAME]) for row in rows)
    drafted_for = {row[CLUSTERING].lower() for row in rows if row.get(CLUSTERING)}
    if (drafted_for or {_first_used_on(content, clustering, seen)[0]}) != {clustering}:
        raise WorkflowError(
            f"{path} was written for another clustering, so its cluster numbers now mean other "
            f"cells. {REDRAFT}"
        )
    names: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        if row[NAME]:
            cluster = levels.find_name(row[CLUSTER], clusters, f"a cluster, in {path}")
            name = spellings.setdefault(" ".join(row[NAME].casefold().split()), row[NAME])
            if names.setdefault(cluster, name) != name:
                raise WorkflowError(
                    f"{path} names cluster {cluster} both '{names[cluster]}' and '{name}'."
                )
    if not names:
        raise WorkflowError(f"{path} names no cluster: its column '{NAME}' is blank.")
    return names


def renamed(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """With these clusters' cell types replaced. A type joins the lineage of most of its cells."""
    known = {levels.spelling_key(name): name for name in table[CELL_TYPE]}
    given = pd.Series({key: known.get(levels.spelling_key(x), x) for key, x in names.items()})
    new = table.assign(**{CELL_TYPE: given.combine_first(table[CELL_TYPE])})
    ontology = table.groupby(CELL_TYPE)["ontology"].first()
    new["ontology"] = new[CELL_TYPE].map(ontology).fillna("")
    for name in given.unique():
        own = new[CELL_TYPE] == name
        shares = (
            table["percent"][own].groupby(table[LINEAGE]).sum().drop(UNASSIGNED, errors="ignore")
        )
        new.loc[own, LINEAGE] = shares.idxmax() if len(shares) and name != UNASSIGNED else name
    # A name that the user gave to one cluster alone needs no markers after it.
    is_own = new.index.isin(list(names)) & ~new[CELL_TYPE].duplicated(keep=False)
    words = new[MARKERS].mask(is_own & (new[CELL_TYPE] != UNASSIGNED), "")
    return in_order(new.assign(**{CLUSTER_NAME: cluster_names(new[CELL_TYPE], words)}))


def find_clusters(named: Sequence[str], table: pd.DataFrame, where: str, seen: Path) -> list[str]:
    """The clusters that a config's key names, by name or by number."""
    number_of = {name: number for number, name in table.get(CLUSTER_NAME, {}).items()}
    found = [
        levels.find_name(name, [*table.index, *number_of], f"a cluster, in {where}")
        for name in named
    ]
    if numbers := [name for name in found if name in table.index]:
        clustering = table[CLUSTERING].iloc[0]
        for number in numbers:
            first, record = _first_used_on((where, number), clustering, seen)
            if first != clustering:
                raise WorkflowError(
                    f"{where} gives cluster {number}, but the cells were clustered anew since, so "
                    "that number now means other cells. Give the cluster by its name, from "
                    f"annotation/cell_types.tsv. If the number is still right, delete {record}."
                )
    return [name if name in table.index else number_of[name] for name in found]
