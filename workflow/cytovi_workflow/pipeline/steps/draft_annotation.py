"""A table of clusters for the user to name, and how the clusters match any labels."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.core.keys import CLUSTER, LABEL, TOP_UP
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations.annotation import CLUSTERING, NAME, clustering_id
from cytovi_workflow.populations.profiles import measured_values, top_markers
from cytovi_workflow.report.plots import heatmap
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table


def run(cells: Path, draft: Path, section: Path) -> None:
    (obs,) = read_parts(cells, "obs")
    shares = obs[CLUSTER][~obs[TOP_UP]].value_counts(normalize=True, sort=False)
    table = pd.DataFrame({NAME: "", "percent": (100 * shares).round(2)})
    table = table.join(top_markers(measured_values(cells), obs[CLUSTER].to_numpy()))
    with Section(section, "Clusters to name") as report:
        if LABEL in obs and obs[LABEL].notna().any():
            confusion = pd.crosstab(obs[LABEL], obs[CLUSTER])
            confusion = confusion.loc[:, confusion.any()]
            table["commonest_label"] = confusion.idxmax()
            confusion = confusion.iloc[confusion.to_numpy().argmax(axis=1).argsort(kind="stable")]
            report.figure(
                "confusion",
                heatmap(confusion / confusion.sum(), "share of the cluster"),
                confusion.reset_index(),
                "The given labels in each cluster, among the labelled cells of the subsample.",
            )
        table = table.rename_axis(CLUSTER).reset_index()
        report.table(
            "clusters",
            table.drop(columns=NAME),
            "Each cluster's highest and lowest measured markers. To name or merge clusters, fill "
            "in a copy of annotation/draft.tsv and give it as annotation.names.",
        )
    write_table(table.assign(**{CLUSTERING: clustering_id(obs)}), draft)
