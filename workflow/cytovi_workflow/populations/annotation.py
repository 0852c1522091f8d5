"""Cell types for clusters, from a table of names or from a table of markers."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cytovi_workflow.core.errors import WorkflowError, some
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER, EVENT, SAMPLE
from cytovi_workflow.core.markers import marker_key
from cytovi_workflow.sheets import levels
from cytovi_workflow.sheets.reading import read_sheet

CLUSTERING = "clustering"
NAME = "name"
REDRAFT = "Fill in a new copy of annotation/draft.tsv in the results folder."
Rules = dict[str, bool]
"""Per marker, whether the cell type is positive for it."""


def clustering_id(obs: pd.DataFrame) -> str:
    """Changes when any cell changes cluster. It starts with letters, so it is never a number."""
    rows = pd.util.hash_pandas_object(obs[[SAMPLE, EVENT, CLUSTER]], index=False)
    return "id-" + hashlib.sha256(np.sort(rows.to_numpy()).tobytes()).hexdigest()[:10]


def read_names(path: Path, clusters: Sequence[str], clustering: str, seen: Path) -> dict[str, str]:
    """The names that a sheet gives, if it was written for this clustering.

    A sheet that does not say which clustering it is for is tied, in the folder `seen`, to the first
    that it is used on.
    """
    rows = read_sheet(path, [CLUSTER, NAME], [CLUSTERING])
    drafted_for = {row[CLUSTERING].lower() for row in rows if row.get(CLUSTERING)}
    content = sorted((row[CLUSTER], row[NAME]) for row in rows)
    record = seen / hashlib.sha256(repr(content).encode()).hexdigest()[:16]
    if not drafted_for and record.exists():
        drafted_for = {record.read_text()}
    if drafted_for - {clustering}:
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
    seen.mkdir(parents=True, exist_ok=True)
    record.write_text(clustering)
    return names


def find_markers(text: str, markers: Sequence[str], where: str) -> list[str]:
    """The markers in a list such as 'CD3, HLA-DR', 'CD3 CD4' or 'CD3+/CD4+'."""
    by_key = {marker_key(marker): marker for marker in markers}
    found = []
    for item in re.split(r"[,;|]", text):
        parts = [item] if marker_key(item) in by_key else re.split(r"[\s/+]", item)
        for part in filter(marker_key, parts):
            if marker_key(part) not in by_key:
                raise WorkflowError(
                    f"{where}: '{part}' is not a marker. There are: {some(markers, 60)}."
                )
            found.append(by_key[marker_key(part)])
    return found


def read_rules(path: Path, markers: Sequence[str]) -> list[tuple[str, Rules]]:
    """Several rows with one cell type are alternatives."""
    rules = []
    for row in read_sheet(path, [CELL_TYPE, "positive", "negative"]):
        where = f"{path}, cell type '{row[CELL_TYPE]}'"
        # Spelling ignores punctuation, so a contrary sign would be lost without a word.
        for side, contrary in [("positive", "[-\u2212\u2013](?!\\w)"), ("negative", r"\+(?!\w)")]:
            if signed := re.search(rf"\w+{contrary}", row[side]):
                raise WorkflowError(f"{where}: the sign of '{signed[0]}' contradicts '{side}'.")
        positive, negative = (
            find_markers(row[side], markers, where) for side in ("positive", "negative")
        )
        if not row[CELL_TYPE] or not (positive or negative):
            raise WorkflowError(f"{where}: a row needs a cell type and at least one marker.")
        if both := set(positive) & set(negative):
            raise WorkflowError(f"{where}: {some(sorted(both))} is positive and negative.")
        rules.append(
            (row[CELL_TYPE], dict.fromkeys(positive, True) | dict.fromkeys(negative, False))
        )
    if not rules:
        raise WorkflowError(f"{path} lists no cell types.")
    return rules


def threshold(medians: pd.Series, spreads: pd.Series) -> float:
    """Where clusters turn positive: the best split of their medians in two.

    Each cluster counts once, so a rare one still gets its own side. If the sides are not clearly
    apart, all are alike, and are positive if they stand clear of zero.
    """
    ordered, spread = medians.dropna().sort_values(), spreads.median()
    splits = [(ordered.iloc[:at], ordered.iloc[at:]) for at in range(1, len(ordered))]
    if splits:
        low, high = min(splits, key=lambda pair: sum(len(side) * np.var(side) for side in pair))
        # As in a stain index: dim positive cells spread widely, above all in mass cytometry.
        if high.mean() - low.mean() > 2 * spreads[low.index].median():
            return float(low.mean() + high.mean()) / 2
    return float(ordered.min() - spread if ordered.min() > 3 * spread else ordered.max() + spread)


def apply_rules(
    values: pd.DataFrame,
    clusters: np.ndarray,
    rules: Sequence[tuple[str, Rules]],
    given: Mapping[str, float],
) -> tuple[dict[str, str], pd.DataFrame]:
    """Names for the clusters that meet all rules of a type, and the calls behind them.

    The type with the most markers wins. A tie between types names nothing.
    """
    used = list(dict.fromkeys(marker for _, rule in rules for marker in rule))
    grouped = values[used].groupby(clusters)
    medians, spreads = grouped.median(), grouped.std()
    cuts = pd.Series({name: threshold(medians[name], spreads[name]) for name in used})
    for name, value in given.items():
        cuts[find_markers(name, list(values), "annotation.thresholds")[0]] = value
    sign = np.sign(medians - cuts[used])
    names = {}
    for cluster, calls in sign.iterrows():
        met = [
            (len(rule), name)
            for name, rule in rules
            if all(calls[marker] == (1 if wanted else -1) for marker, wanted in rule.items())
        ]
        best = {name for size, name in met if size == max(met)[0]}
        if len(best) == 1:
            names[cluster] = best.pop()
    calls = medians.rename_axis(index=CLUSTER, columns="marker").stack().reset_index(name="median")
    calls["threshold"] = calls["marker"].map(cuts)
    return names, calls.assign(positive=calls["median"] > calls["threshold"])


def read_cell_types(path: Path) -> dict[str, str]:
    """Cluster to cell type, from a finished analysis's `annotation/cell_types.tsv`."""
    return {row[CLUSTER]: row[CELL_TYPE] for row in read_sheet(path, [CLUSTER, CELL_TYPE])}
