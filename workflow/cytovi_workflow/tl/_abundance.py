from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.analyses.differential.abundance import AbundanceScores, score_abundance
from cytovi_workflow.analyses.differential.neighbourhoods import Neighbourhoods
from cytovi_workflow.core import keys
from cytovi_workflow.pp._cohort import as_cohort, config_of, require, require_samples
from cytovi_workflow.pp._summaries import sheet_and_rows


def abundance_scores(
    adata: AnnData,
    column: str,
    *,
    test: str | Sequence[str] = (),
    reference: str | Sequence[str] = (),
    sample_key: str | None = None,
    key_added: str | None = None,
    abundance: Mapping[str, Any] | None = None,
    seed: int = 0,
    **settings: Any,
) -> AbundanceScores:
    """Score each cell by how much commoner cells like it are in one group, without populations.

    Parameters
    ----------
    adata
        Cells that :func:`integrate` has placed in its latent space.
    column, test, reference, sample_key
        As for :func:`compare`.
    key_added
        The name in the new columns. Default: `column`.
    abundance
        The config's keys of this name, such as `{"cluster_count": 30}`.
    seed
        Seeds every random step.
    **settings
        The config's other keys of a comparison, such as `covariates`.

    Returns
    -------
    AbundanceScores
        Its `clusters` is a DataFrame of the regions that differ most. `adata.obs` gains
        `da_score_{key_added}` and `da_cluster_{key_added}`.
    """
    given = {"column": column, "test": test, "reference": reference, **settings}
    config = config_of(comparisons={"": given}, abundance=abundance, seed=seed)
    spread = [keys.LATENT_SD] * (config.abundance.score == "stock")
    require(adata, keys.LATENT, keys.CORRECTED, *spread, made_by="cw.tl.integrate")
    cells = as_cohort(adata, sample_key=sample_key)
    require_samples(adata, cells)
    sheet, _ = sheet_and_rows(cells.obs)
    rows = pd.Index(sheet[keys.SAMPLE]).get_indexer(cells.obs[keys.SAMPLE])
    counted = np.where(cells.obs[keys.TOP_UP], -1, rows)
    scored = score_abundance(
        key_added or column,
        cells,
        cells.to_df(keys.CORRECTED).mask(np.isnan(cells.X)),
        sheet,
        Neighbourhoods.of_cells(cells.obsm[keys.LATENT], counted, len(sheet[keys.SAMPLE]), seed),
        config.comparisons[""],
        config.abundance,
        seed,
    )
    adata.obs = adata.obs.assign(**{name: own.array for name, own in scored.cells.items()})
    return scored
