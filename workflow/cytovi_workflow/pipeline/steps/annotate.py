"""Give each cluster its cell type."""

from pathlib import Path

import pandas as pd

from cytovi_workflow.core.errors import some
from cytovi_workflow.core.keys import CELL_TYPE, CLUSTER
from cytovi_workflow.formats.h5ad_parts import read_parts
from cytovi_workflow.populations import annotation
from cytovi_workflow.populations.profiles import measured_values
from cytovi_workflow.report.section import Section
from cytovi_workflow.sheets.tables import write_table


def run(
    cells: Path,
    thresholds: dict[str, float],
    table: Path,
    columns: Path,
    section: Path,
    names: Path | None = None,
    markers: Path | None = None,
) -> None:
    (obs,) = read_parts(cells, "obs")
    clusters = list(obs[CLUSTER].cat.categories)
    # Unnamed clusters stay apart, so that no test pools unrelated cells.
    types = {cluster: (f"cluster {cluster}", "none") for cluster in clusters}
    with Section(section, "Cell types") as report:
        if markers:
            values = measured_values(cells)
            rules = annotation.read_rules(markers, list(values))
            met, calls = annotation.apply_rules(values, obs[CLUSTER].to_numpy(), rules, thresholds)
            types |= {cluster: (name, "markers") for cluster, name in met.items()}
            report.table(
                "marker_calls", calls, "Each cluster's median beside the marker's threshold."
            )
            if unmet := sorted({name for name, _ in rules} - set(met.values())):
                report.caution(f"No cluster got the cell type {some(unmet)}.")
            report.method("Clusters were named by rules on their median marker values.")
        if names:
            seen = cells.parent / "names_used"
            given = annotation.read_names(names, clusters, annotation.clustering_id(obs), seen)
            types |= {cluster: (name, "names") for cluster, name in given.items()}
            report.method("Clusters were named and merged by a table of names.")
        mapping = pd.DataFrame(types.values(), pd.Index(types, name=CLUSTER), [CELL_TYPE, "source"])
        if unnamed := list(mapping.index[mapping["source"] == "none"]):
            report.note(
                f"These clusters got no cell type, and keep their number: {', '.join(unnamed)}."
            )
        report.table("cell_types", mapping.reset_index(), "The cell type of each cluster.")
    write_table(mapping.reset_index(), table)
    obs[CLUSTER].map(mapping[CELL_TYPE]).astype("category").to_frame(CELL_TYPE).to_parquet(columns)
