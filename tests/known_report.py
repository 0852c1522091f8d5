"""A small cohort's report, made by the workflow's own steps, whose every number is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

import cytovi_workflow as cw
from cytovi_workflow.pipeline.steps import report
from cytovi_workflow.populations.catalogue import write_catalogue
from cytovi_workflow.populations.summary import Summary
from cytovi_workflow.populations.tables import PopulationTables
from cytovi_workflow.populations.tally import Tally
from cytovi_workflow.report.contents import Gate, Scale
from cytovi_workflow.report.section import Section
from cytovi_workflow.report.sections.comparison import show_comparison
from cytovi_workflow.report.style import panels
from cytovi_workflow.sheets.tables import write_table
from report_cells import made_cells, write_cells
from running import REPOSITORY

MARKUP = '=</script><!--<b id="made">{{ 7*7 }}&amp;</b>'
CATALOGUE = pd.DataFrame(
    {
        "cluster_name": ["Monocytes, CD14+", "Monocytes, CD14dim", "B cells", MARKUP],
        "cell_type": ["Monocytes", "Monocytes", "B cells", MARKUP],
        "lineage": ["Monocytes", "Monocytes", "Lymphocytes", "Lymphocytes"],
        "ontology": "",
        "markers": ["CD14+", "CD14dim", "", ""],
        "percent": [40, 20, 20, 20],
        "confidence": [0.9, 0.6, 0.7, 0.5],
        "stability": [0.8, 0.4, 0.95, 1],
        "clustering": "id-0123456789",
    },
    pd.Index(list("0123"), name="cluster"),
)
EVENTS = 400
B_CELLS = np.array([20, 24, 28, 22, 26, 24, 60, 64, 68, 62, 66, 64])
"""In each sample. The last six are responders."""
ROWS = {
    "name": ["s10", MARKUP, "s2", "s1"],
    "cluster": [2, 12, 21, 3],
    "marker": ["CD14", "CD141", "CD1c", "CD14"],
    "percent": [4, 6.123456, 1200, 0.04],
    "fdr": [0.2, 1e-8, None, 0.0496],
}


def known_cells():
    """B cells lie at the map's upper right, and are high in CD1; all others at its lower left.

    CD5 is imputed in the B cells.
    """
    cells = made_cells(samples=12, batches=2, events=EVENTS)
    cluster = np.concatenate(
        [np.repeat([0, 1, 2, 3], [EVENTS - 160 - count, 80, count, 80]) for count in B_CELLS]
    )
    is_b = cluster == 2
    cells.umap[:] = is_b[:, None]
    cells.after[:] = np.random.default_rng(0).uniform(0, 1, cells.after.shape)
    cells.after[:, 0] += 6 * is_b
    cells.after[:, 4] = 8 * is_b
    cells.before[:] = cells.after
    cells.before[:, 4] = np.where(is_b, np.nan, 4)
    cells.var.loc["CD5"] = False, 0.8
    obs = cells.obs.assign(
        cluster=pd.Categorical(cluster.astype(str)),
        group=pd.Categorical(np.repeat(["NR", "R"], 6 * EVENTS)),
        da_score_x=2.0 * is_b,
        **{MARKUP.replace("/", ""): pd.Categorical(np.where(is_b, MARKUP, None))},
    )
    return replace(cells, obs=obs).named(CATALOGUE)


def write_report(folder, page):
    cells = known_cells()
    tallies, sets = [], np.eye(len(CATALOGUE), dtype=bool)
    for name, rows in cells.rows_by("sample").items():
        sums = Summary.empty(1, cells.obs["cluster"].cat.categories, cells.markers)
        sums.add(0, codes := cells.obs["cluster"].array.codes[rows], cells.after[rows])
        tallies.append(Tally.of_sample(name, sums, sets, sums.sums[0], codes, rows))
    tables = PopulationTables(Tally.joined(tallies), CATALOGUE, list(cells.obs["sample"].unique()))
    write_table(tables.counts(), folder / "counts.tsv")
    write_catalogue(CATALOGUE, folder / "cell_types.tsv")
    with Section(folder / "correction", MARKUP) as section:
        section.finding("correction", MARKUP)
        section.caution(f"Look twice at B cells and at {MARKUP}.")
        section.method(MARKUP, MARKUP)
        section.table("tests", pd.DataFrame(ROWS), MARKUP)
        wide = pd.DataFrame([np.arange(30) + 1000.0], columns=[f"M{n}" for n in range(30)])
        section.table("wide", wide, "Wide.")
        # Before correction, one batch lies at the lower left and the other at the upper right.
        side = cells.obs["batch"].cat.codes
        before = cells.obs[["sample", "event"]].assign(before_1=side, before_2=side)[::7]
        section.figure("umaps", panels()[0], before, "Two maps. More words.")
        section.contents.scales = {"da_score_x": Scale(title="Score", low="in NR", high="in R")}
        gate = {"definition": "CD1 > 3.5", "markers": ["CD1", "CD2"], "thresholds": [3.5, None]}
        section.contents.gates = [Gate(name="B cells", parent="All cells", clusters=["2"], **gate)]
    with Section(folder / "comparison_response", "Comparison: response") as section:
        # Its figures are tested elsewhere, and take seconds.
        section.figure = lambda *_: None
        result = cw.tl.compare(AnnData(cells.after, cells.obs, cells.var[[]]), "group")
        show_comparison(section, "response", result)
    report.run(
        [folder / "correction", folder / "comparison_response"],
        write_cells(cells, folder / "cohort.h5ad"),
        folder / "cell_types.tsv",
        folder / "counts.tsv",
        [REPOSITORY / "workflow/report/page.html"],
        page,
        MARKUP,
        cells=10_000,
        compared=["group"],
        seed=0,
    )
    return folder
