"""Is a cell type that one batch lacks mixed with that batch's other cells?"""

from collections.abc import Iterator

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from cytovi_workflow.benchmark.figures import bars, titled
from cytovi_workflow.benchmark.inputs import codes, labelled_rows, shared_values
from cytovi_workflow.benchmark.integration import Row, each_method
from cytovi_workflow.benchmark.leak import NEIGHBOURS, removal_scores
from cytovi_workflow.config.benchmark import Benchmark
from cytovi_workflow.config.model import Outputs, Recipe
from cytovi_workflow.core import keys
from cytovi_workflow.core.errors import WorkflowError

TITLE = "Robustness to a cell type that one batch lacks"
CAPTION = (
    "Cell types were removed from one batch, one at a time, before integration. The leak is the "
    "share of the type's neighbours that come from that batch, relative to chance."
)


def measure(cells: AnnData, recipe: Recipe, settings: Benchmark) -> Iterator[Row]:
    # Among unlabelled cells, the type could not be removed.
    cells = cells[labelled_rows(cells.obs)]
    label, batch = (cells.obs[key].astype(str).to_numpy() for key in (keys.LABEL, keys.BATCH))
    source = settings.robustness.removed_from or min(batch, default="")
    elsewhere = pd.Series(label[batch != source]).value_counts()
    possible = sorted(elsewhere.index[elsewhere >= NEIGHBOURS])
    types = settings.robustness.removed_types or possible
    if not types or not set(types) <= set(possible):
        raise WorkflowError(
            f"The robustness study 'removal' needs labels with {NEIGHBOURS} cells outside batch "
            f"'{source}'. These have them: {', '.join(possible) or 'none'}."
        )
    for removed in types:
        kept = (label != removed) | (batch != source)
        given = cells[kept].copy()
        groups = codes(batch[kept]), label[kept] == removed, batch[kept] == source
        for method, result in each_method(given, recipe, settings, Outputs()):
            scores = removal_scores(result.embedding, shared_values(given), *groups)
            yield {"method": method, "removed": removed, "batch": source} | scores


def draw(table: pd.DataFrame) -> Figure:
    measures = {
        "leak": "Leak (lower is better)",
        "ilisi_shared": "iLISI of the other types",
        "score": "Change in iLISI less change in log leak",
    }
    return bars(titled(table), "method", measures)
