"""Which events of each sample belong to a population of a finished analysis."""

import logging
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.config.populations import Population
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.annotation import read_cell_types
from cytovi_workflow.sheets import levels

log = logging.getLogger(__name__)
COLUMNS = [keys.EVENT, keys.CLUSTER, keys.LABEL, keys.PREDICTED_LABEL]


def _events(path: Path) -> pd.DataFrame:
    """A sample's events with their cluster, and their given or else predicted label."""
    with h5py.File(path) as file:
        obs = pd.DataFrame(
            {name: read_elem(file["obs"][name]) for name in COLUMNS if name in file["obs"]}
        )
    given, predicted = (obs.reindex(columns=COLUMNS)[name].astype(object) for name in COLUMNS[2:])
    return obs.assign(**{keys.LABEL: given.where(given.notna(), predicted)})


def run(
    settings: Population, sample_files: list[Path], kept: list[Path], cell_types: Path | None = None
) -> None:
    clusters: set[str] = set()
    labels: set[str] = set()
    for events in map(_events, sample_files):
        clusters.update(events[keys.CLUSTER].unique())
        labels.update(events[keys.LABEL].dropna().unique())
    types = read_cell_types(cell_types) if cell_types else {}

    def find(names: list[str], known: set[str], what: str) -> set[str]:
        return {
            levels.find_name(name, sorted(known), f"{what} of {settings.results}") for name in names
        }

    wanted_types = find(settings.cell_types, set(types.values()), "a cell type")
    clusters = find(settings.clusters, clusters, "a cluster")
    clusters |= {cluster for cluster, name in types.items() if name in wanted_types}
    labels = find(settings.labels, labels, "a label")
    total = 0
    for source, path in zip(sample_files, kept, strict=True):
        events = _events(source)
        chosen = events[keys.CLUSTER].isin(clusters) | events[keys.LABEL].isin(labels)
        np.save(path, np.sort(events[keys.EVENT][chosen].to_numpy()))
        log.info("%s: %d of %d events", source.stem, chosen.sum(), len(events))
        total += chosen.sum()
    if not total:
        raise WorkflowError("The population has no events in these samples.")
