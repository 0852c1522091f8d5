"""The main job on public data, through Snakemake."""

import numpy as np
import pandas as pd
import yaml
from anndata import read_h5ad

from cytovi_workflow import read_fcs
from cytovi_workflow.core.neighbours import NeighbourIndex
from running import run_workflow

HIDDEN = [["CD11c", "CD64", "CD7", "CD123", "CD62L"], ["CD33", "CD86", "CD38", "CD11b", "CD1c"]]


def analyse(directory, markers, **config):
    pd.DataFrame(markers).to_csv(directory / "markers.tsv", sep="\t", index=False)
    (directory / "config.yaml").write_text(yaml.safe_dump(config | {"markers": "markers.tsv"}))
    run_workflow(directory)
    return read_h5ad(directory / "results/cohort.h5ad")


def test_krieg_split_into_two_panels(real_data, tmp_path):
    sheet = pd.read_csv(real_data / "krieg_pd1/samples.tsv", sep="\t")
    unusable = [
        {"channel": marker, "role": "unusable", "sample": sample}
        for row, sample in enumerate(sheet["sample"])
        for marker in HIDDEN[row % 2]
    ]
    cohort = analyse(
        tmp_path,
        unusable,
        samples=str(real_data / "krieg_pd1/samples.tsv"),
        subsample={"cells": 30_000},
        clustering={"cells": 10_000},
        comparisons={"response": {"column": "condition", "test": "R", "reference": "NR"}},
    )
    assert (cohort.obs["panel"].nunique(), cohort.var["backbone"].sum()) == (2, 15)
    latent, batch = cohort.obsm["X_CytoVI"], cohort.obs["batch"].cat.codes.to_numpy()
    around = NeighbourIndex(latent).search(latent, 16)[1][:, 1:]
    assert (batch[around] != batch[:, None]).mean() > 0.3

    # The largest file: most of its events are outside the subsample.
    row = sheet["n_events"].idxmax()
    events = read_h5ad(tmp_path / f"results/samples/{sheet['sample'][row]}.h5ad")
    raw = read_fcs(real_data / "krieg_pd1" / sheet["file"][row])[events.obs["event"].to_numpy()]
    assert events.n_obs > 0.98 * sheet["n_events"][row]
    truth = {
        name.split("_")[-1]: np.arcsinh(column / 5)
        for name, column in zip(raw.var["marker"], raw.X.T, strict=True)
    }
    imputed = events.to_df("imputed")
    np.testing.assert_allclose(imputed["CD14"], truth["CD14"], atol=1e-5)
    assert np.mean([np.corrcoef(imputed[m], truth[m])[0, 1] for m in HIDDEN[row % 2]]) > 0.65
    nearest = cohort[events.obs["nearest_cell"].to_numpy()].obs["lineage"].to_numpy()
    assert (nearest == events.obs["lineage"].to_numpy()).mean() > 0.9


def test_infinityflow_has_a_panel_per_file(real_data, tmp_path):
    samples = real_data / "infinityflow_lung/samples.tsv"
    legend = [{"channel": "Legend", "marker": "{legend_target}"}]
    cohort = analyse(tmp_path, legend, samples=str(samples))
    screened = cohort[:, ~cohort.var["backbone"]]
    assert screened.n_vars == cohort.obs["panel"].nunique() == 10
    assert (np.isfinite(screened.X).sum(axis=1) == 1).all()
    assert np.isfinite(screened.layers["imputed"]).all()
    assert screened.var["reliability"].max() > 0.7
