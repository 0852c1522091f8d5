import anndata
import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.analyses.rna.expression import load_rna
from cytovi_workflow.analyses.rna.reading import read_proteins, read_rna
from cytovi_workflow.analyses.rna.summaries import rank_genes
from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.config.populations import Clustering
from cytovi_workflow.pipeline.steps import rna_check, rna_denoise
from cytovi_workflow.sheets.tables import write_table
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen
from cytovi_workflow.simulate.files import write_specimen

TRAINING = {"epochs": 25, "device": "cpu", "seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two CITE-seq samples of one batch, with different panels."""
    folder = tmp_path_factory.mktemp("citeseq")
    specimens = [Specimen(sample=name, panel=name, technology="citeseq") for name in "ab"]
    cohort = Cohort(Simulation(events=500), specimens)
    for specimen in specimens:
        file = folder / f"{specimen.sample}.h5ad"
        write_specimen(cohort, specimen, file, None, file.with_suffix(".parquet"))
    return folder


def test_totalvi_keeps_the_signal_and_removes_background(folder, tmp_path):
    sources, copies = ([place / f"{name}.h5ad" for name in "ab"] for place in (folder, tmp_path))
    rna_denoise.run(sources, copies, ["run", "run"], 100, **TRAINING)
    for source, copy in zip(sources, copies, strict=True):
        counts, denoised = read_proteins(source), read_proteins(copy)
        assert denoised.columns.equals(counts.columns) and np.isfinite(denoised).all(axis=None)
        truth = pd.read_parquet(source.with_suffix(".parquet"))
        assert np.log1p(denoised["CD3"]).corr(truth["CD3"]) > 0.9
        negative = truth["CD3"] < 1
        assert denoised["CD3"][negative].median() < counts["CD3"][negative].median()


def test_totalvi_removes_a_batch_effect_from_proteins_and_rna(folder, tmp_path):
    """The second batch is the first one's cells, with a protein and a gene 4 times as high."""
    rna, proteins = read_rna(folder / "a.h5ad"), read_proteins(folder / "a.h5ad").rename(index=str)
    gene = rna.var_names[np.argmax(rna.X.mean(axis=0))]
    sources, copies = ([tmp_path / f"{kind}{n}.h5ad" for n in (1, 4)] for kind in "sc")
    for source, factor in zip(sources, (1, 4), strict=True):
        counts = rna.X.toarray() * np.where(rna.var_names == gene, factor, 1)
        obsm = {"protein_expression": proteins.assign(CD3=proteins["CD3"] * factor)}
        anndata.AnnData(counts, var=rna.var, obsm=obsm).write_h5ad(source)
    rna_denoise.run(sources, copies, ["one", "two"], 100, wanted=(gene,), **TRAINING)

    def ratios(files):
        cells = [load_rna([file], [slice(None)], 4000)[:, gene] for file in files]
        first, second = (
            np.array([read_proteins(file)["CD3"].mean(), own.X.expm1().mean()])
            for file, own in zip(files, cells, strict=True)
        )
        return second / first

    assert (ratios(sources) > 2.5).all()
    assert ratios(copies) == pytest.approx(1, abs=0.25)


def test_scvi_clusters_match_true_profiles(folder, tmp_path):
    cells = load_rna([folder / "a.h5ad", folder / "b.h5ad"], [slice(None)] * 2, 4000)
    truth = pd.concat(pd.read_parquet(folder / f"{name}.parquet") for name in "ab")
    cells.obs["batch"], cells.obs["cluster"] = "run", truth["population"].to_numpy()
    anndata.io.write_h5ad(tmp_path / "citeseq", cells)
    chunks = [(slice(None), cells.X.toarray())]
    write_table(rank_genes(chunks, cells.obs["cluster"], cells.var_names), tmp_path / "genes")
    paths = [tmp_path / name for name in ("citeseq", "genes", "table", "section")]
    rna_check.run(*paths, Clustering(), **TRAINING)
    table = pd.read_csv(tmp_path / "table", sep="\t")
    best = table.sort_values("pearson").groupby("cluster").last().loc[["B", "NK", "CD4 T"]]
    assert (best["pearson"] > 0.9).all() and best["rna_cluster"].is_unique
    assert best.loc["B", "citeseq_cells"] > 0.9 * (truth["population"] == "B").sum()
