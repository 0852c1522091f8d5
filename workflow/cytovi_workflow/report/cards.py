"""What the page's cards know of the populations, beyond the cells that it draws."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cytovi_workflow.core import keys
from cytovi_workflow.core.ordering import natural_order
from cytovi_workflow.populations.catalogue import CLUSTERING, NAMES, NUMBERS
from cytovi_workflow.report.palette import colours

MOST_GROUPS = 12


def _groupings(obs: pd.DataFrame, samples: pd.Index, compared: Sequence[str]) -> list[dict]:
    """The columns that sort the samples into a few groups, those that were compared first."""
    sheet = obs.drop_duplicates(keys.SAMPLE).set_index(keys.SAMPLE).reindex(samples)
    sample_codes, found = obs[keys.SAMPLE].cat.codes, []
    for name in sorted(sheet, key=[*compared, keys.CONDITION, keys.BATCH, *sheet].index):
        is_group = name in compared or isinstance(sheet[name].dtype, pd.CategoricalDtype)
        if not is_group or not 1 < sheet[name].nunique() <= MOST_GROUPS:
            continue
        if obs[name].groupby(sample_codes).nunique().max() > 1:
            continue
        values = sheet[name].astype(object).map(str, na_action="ignore")
        groups, palette = natural_order(values.dropna()), colours(values.dropna())
        found.append(
            {
                "name": name,
                "groups": groups,
                "colours": [palette[group] for group in groups],
                "group": pd.Index(groups).get_indexer(values).tolist(),
            }
        )
    return found


def cards_data(
    catalogue: pd.DataFrame, counts: pd.DataFrame, obs: pd.DataFrame, compared: Sequence[str]
) -> dict[str, Any]:
    """A row per cluster, with its events in each sample. The page adds up the coarser levels."""
    samples = pd.Index(counts[keys.SAMPLE].unique())
    events = (
        counts[counts["level"] == keys.CLUSTER]
        .pivot(index="population", columns=keys.SAMPLE, values="count")
        .reindex(index=catalogue.index, columns=samples, fill_value=0)
    )
    about = catalogue.reindex(columns=[*NAMES, "ontology", *NUMBERS, CLUSTERING])
    about = about.astype(object).where(about.notna(), None).assign(events=events.values.tolist())
    return {
        "clusters": about.reset_index().to_dict("records"),
        "samples": list(samples),
        "groupings": _groupings(obs, samples, compared),
    }
