"""Which events of each sample belong to a population of a finished analysis."""

import hashlib
import logging
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cytovi_workflow.config.populations import Population
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.populations.annotation import find_clusters
from cytovi_workflow.populations.catalogue import CLUSTERING, LEVELS, read_catalogue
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
    settings: Population,
    sample_files: list[Path],
    cell_types: list[Path],
    seen: Path,
    kept: list[Path],
) -> None:
    """Results of format 1 have `cell_types` only where their clusters were annotated."""
    present: set[str] = set()
    labels: set[str] = set()
    parent = hashlib.sha256()
    for events in map(_events, sample_files):
        present.update(events[keys.CLUSTER].unique())
        labels.update(events[keys.LABEL].dropna().unique())
        parent.update(events[keys.CLUSTER].cat.codes.to_numpy(np.int32).tobytes())
    table = read_catalogue(cell_types[0]) if cell_types else pd.DataFrame(index=sorted(present))
    table[CLUSTERING], names = parent.hexdigest(), table.filter(LEVELS[:2])

    def find(given: list[str], known: set[str], what: str) -> set[str]:
        return {
            levels.find_name(name, sorted(known), f"{what} of {settings.results}") for name in given
        }

    types = find(settings.cell_types, set(names.to_numpy().flat), "a cell type or lineage")
    clusters = find_clusters(settings.clusters, table, "population.clusters", seen)
    clusters += list(table.index[names.isin(types).any(axis=1)])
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
