"""Names for the clusters that mapped cells fell into."""

from pathlib import Path

import numpy as np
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


def name_mapped(cells: AnnData, reference: Path, naming: Naming) -> pd.DataFrame:
    """The catalogue, with the reference's names. Without any, or given definitions, gates vote.

    A cluster that the reference lacks holds the `unknown` cells, and is unassigned.
    """
    gating, clusters = fit_gating(cells, naming), cells.obs[keys.CLUSTER]
    if (reference / CELL_TYPES).is_file() and not naming.definitions:
        stored = read_catalogue(reference / CELL_TYPES)
        about = stored.filter([*NAMES, "ontology", "stability"]).reindex(clusters.cat.categories)
        return catalogue_of(cells, about.fillna(NAMELESS._asdict()), gating)
    votes = pd.crosstab(clusters, gate_cells(cells, gating)[0], normalize="index")
    is_known = (votes.max(axis=1) >= MAJORITY) & (votes.index != cells.uns.get(keys.UNKNOWN))
    names = [gating.names[code] for code in np.where(is_known, votes.idxmax(axis=1), -1)]
    return catalogue_of(cells, pd.DataFrame(names, votes.index.astype(str)), gating)
