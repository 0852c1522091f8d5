"""The optional RNA steps, through Snakemake."""

import numpy as np
import pandas as pd
import yaml
from anndata import read_h5ad

from cytovi_workflow.analyses.rna.reading import read_proteins
from running import prepare_demo, run_workflow


def test_denoised_proteins_enter_the_model_and_every_event_gets_rna(tmp_path):
    config = yaml.safe_load((prepare_demo(tmp_path) / "config/technologies.yaml").read_text())
    config["rna"] |= {"denoise": True, "check": True, "every_event": True, "epochs": 3}
    config["training"], config["simulate"]["events"] = {"steps": 300}, 400
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    run_workflow(tmp_path, "rna_check")

    results = tmp_path / config["pathvars"]["results"]
    sheet = pd.read_csv(tmp_path / config["samples"], sep="\t").groupby("technology")["sample"]
    sequenced, mass = sheet.first()[["citeseq", "cytof"]]
    cells = read_h5ad(results / f"samples/{sequenced}.h5ad")
    denoised = read_proteins(results / f"work/denoised/{sequenced}.h5ad")["CD3"].to_numpy()
    assert (denoised % 1).any()
    expected = np.arcsinh(denoised[cells.obs["event"]] / 5)
    np.testing.assert_allclose(cells.to_df()["CD3"], expected, rtol=1e-4)

    protein, rna = (
        read_h5ad(results / part / f"{mass}.h5ad") for part in ("samples", "rna/samples")
    )
    assert protein.to_df()["CD3"].corr(rna.to_df()["CD3D"]) > 0.8
    assert pd.read_csv(results / "rna/check.tsv", sep="\t")["pearson"].max() > 0.8
