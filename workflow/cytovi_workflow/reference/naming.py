"""Names for the clusters that mapped cells fell into."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.populations import Naming
from cytovi_workflow.core import keys
from cytovi_workflow.populations.catalogue import NAMES, catalogue_of, read_catalogue
from cytovi_workflow.populations.finding import fit_gating, gate_cells
from cytovi_workflow.populations.gating import Name
from cytovi_workflow.reference.description import CELL_TYPES

MAJORITY = 0.6
NAMELESS = Name(keys.UNASSIGNED, keys.UNASSIGNED, "")


def _vote(called: pd.DataFrame) -> Name:
    """The cell type of most of a cluster's cells, or else their lineage."""
    types, lineages = (own.value_counts(normalize=True) for own in (called, called[keys.LINEAGE]))
    if types.iloc[0] >= MAJORITY:
        return Name(*types.index[0])
    return (
        Name(lineages.index[0], lineages.index[0], "") if lineages.iloc[0] >= MAJORITY else NAMELESS
    )


def name_mapped(cells: AnnData, reference: Path, naming: Naming) -> pd.DataFrame:
    """The catalogue, with the reference's names. Without any, or given definitions, gates vote.

    A cluster that the reference lacks holds the `unknown` cells, and is unassigned.
    """
    gating, clusters = fit_gating(cells, naming), cells.obs[keys.CLUSTER]
    if (reference / CELL_TYPES).is_file() and not naming.definitions:
        stored = read_catalogue(reference / CELL_TYPES)
        about = stored.filter([*NAMES, "ontology", "stability"]).reindex(clusters.cat.categories)
        return catalogue_of(cells, about.fillna(NAMELESS._asdict()), gating)
    called = pd.DataFrame(gating.names).iloc[gate_cells(cells, gating)[0]]
    groups = called.groupby(clusters.astype(str).to_numpy())
    names = {
        key: NAMELESS if key == cells.uns.get(keys.UNKNOWN) else _vote(own) for key, own in groups
    }
    return catalogue_of(cells, pd.DataFrame(names.values(), list(names)), gating)
