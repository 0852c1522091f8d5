"""A simulated cohort as the model takes it, without files."""

import json

import numpy as np
import pandas as pd
from anndata import AnnData

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.core import keys
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design
from cytovi_workflow.simulate.instruments import COFACTORS


def simulate_cells(specimens: list[Specimen] | None = None, **settings: object) -> AnnData:
    """Clean, transformed cells in the shape of the workflow's subsample, with their truth.

    `specimens` defaults to the demo's design; `settings` are the keys of `Simulation`. The truth
    is in `layers["truth"]` (all markers, free of batch effects) and in the `obs` columns
    `population` and `pseudotime`. `obs` also has `donor` and `condition`.
    """
    specimens = specimens or crossed_design()
    cohort = Cohort(Simulation.model_validate(settings), specimens)
    measured, truths, tables = [], [], []
    for specimen in specimens:
        for cells in cohort.draw(specimen):
            values = np.full_like(cells.truth, np.nan)
            values[:, cohort.columns[specimen.panel]] = cells.stained
            measured.append(values)
            truths.append(cells.truth)
            row = specimen.model_dump(exclude={"events", "burden", "light_chain", "labelled"})
            truth = {"population": cells.population, "pseudotime": cells.pseudotime}
            label = np.asarray(cells.population) if specimen.labelled else None
            tables.append(pd.DataFrame(row | truth | {keys.LABEL: label}))
    obs = pd.concat(tables, ignore_index=True).dropna(axis=1, how="all")
    obs = obs.astype(dict.fromkeys(obs.select_dtypes(object), "category")).rename(index=str)
    obs[keys.EVENT] = obs.groupby(keys.SAMPLE, observed=True).cumcount()
    obs[keys.TOP_UP] = False
    values = np.concatenate(measured)
    transforms = {
        specimen.panel: {
            marker: {"method": "arcsinh", "cofactor": COFACTORS[specimen.technology]}
            for marker in cohort.markers(specimen)
        }
        for specimen in specimens
    }
    return AnnData(
        values,
        obs=obs,
        var=pd.DataFrame({keys.BACKBONE: np.isfinite(values).all(0)}, index=cohort.tissue.markers),
        layers={"truth": np.concatenate(truths)},
        uns={"transforms": json.dumps(transforms)},
    )
