import anndata
import numpy as np
import pandas as pd
import pytest

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError


def texts(labels):
    return [label.get_text() for label in labels]


def is_b(adata):
    return adata.obs["lineage"].astype(str).str.startswith("B")


@pytest.fixture(scope="module")
def named(integrated):
    """Found in a third of the cells, and extended to the rest."""
    adata = integrated[0].copy()
    adata.uns["cytovi_workflow"]["cells"] = 1000
    adata.obs["cell_type"] = "mine"
    with pytest.warns(UserWarning, match="'cell_type' in obs is kept"):
        cw.tl.populations(adata)
    return adata


def test_every_cell_is_named_and_a_users_own_names_are_kept(named):
    assert (is_b(named) == (named.obs["population"] == "B")).mean() > 0.99
    assert named.obs["landmark"].mean() < 0.4 and np.isfinite(named.obsm["X_umap"]).all()
    assert (named.obs["cell_type_original"] == "mine").all()
    assert named.obs.groupby("cluster", observed=True)["cell_type"].nunique().max() == 1


def test_one_batch_needs_no_model_and_takes_a_table_of_types(tmp_path):
    cells = cw.io.simulate_cells(2, 1, 1, events=400)
    adata = anndata.AnnData(cells.to_df().add_suffix("-BV421"))
    (tmp_path / "t.tsv").write_text("cell_type\tpositive\tnegative\nB\tCD19\tCD3\nT\tCD3\t\n")
    cw.tl.populations(adata, annotation={"markers": tmp_path / "t.tsv"})
    assert set(adata.obs["cell_type"]) == {"B", "T", "unassigned"}
    assert (is_b(adata) == (cells.obs["population"] == "B")).mean() > 0.99
    assert sorted(texts(cw.pl.heatmap(adata).get_yticklabels())) == ["B", "T", "unassigned"]


def test_several_batches_must_be_corrected_first(foreign):
    with pytest.raises(WorkflowError, match=r"Run cw\.tl\.integrate first"):
        cw.tl.populations(foreign.copy())


def test_clusters_can_be_renamed_after_saving(named, tmp_path):
    named.copy().write_h5ad(tmp_path / "a.h5ad")
    adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    second = adata.uns["populations"].loc["1", "cluster_name"]
    cw.tl.annotate(adata, {0: "Tumour", second: "Tumour"})
    assert ((adata.obs["cell_type"] == "Tumour") == adata.obs["cluster"].isin(["0", "1"])).all()
    with pytest.raises(WorkflowError, match="'999' is not a cluster"):
        cw.tl.annotate(adata, {999: "Tumour"})


def test_the_figures_show_the_populations(named):
    axes = cw.pl.heatmap(named, "population")
    rows, columns = texts(axes.get_yticklabels()), texts(axes.get_xticklabels())
    drawn = pd.DataFrame(axes.collections[0].get_array(), rows, columns)
    assert drawn["CD19"].idxmax() == "B" and drawn["CD14"].idxmax().startswith("Classical")
    legend = cw.pl.umap(named, "lineage").figure.legends[0]
    assert set(texts(legend.texts)) == set(named.obs["lineage"])
    assert cw.pl.before_and_after(named)[1].get_title() == "After correction, by batch"
    b_cells = named.obs["lineage"][is_b(named)].iloc[0]
    assert cw.pl.gates(named, b_cells).get_xlabel() in ("CD19", "CD20")


def test_new_samples_are_mapped_onto_a_notebooks_reference(foreign, integrated, named, tmp_path):
    cw.io.write_reference(tmp_path, named, integrated[1])
    rows = foreign.obs["tube"].isin(["D01_P1", "D02_P1"]).to_numpy()
    new = foreign[rows][:, ~np.isnan(foreign.X[0])].copy()
    new.X = 1.2 * new.X + 0.3
    mapped = cw.tl.map_reference(new, tmp_path, batch_key="run", sample_key="tube")
    assert list(mapped.var_names) == integrated[1].markers
    same = mapped.obs["lineage"].astype(str) == named.obs["lineage"][rows].astype(str)
    assert same.mean() > 0.95
    assert np.median(abs(mapped.layers["corrected"] - named.layers["corrected"][rows])) < 0.1
    drift = mapped.uns["drift"]
    np.testing.assert_allclose(cw.pl.drift(mapped)[0].lines[0].get_ydata(), drift["drift"])
    assert len(cw.pl.on_reference(mapped, tmp_path)[1].collections[1].get_offsets()) == len(new)
    plain = cw.tl.map_reference(new, tmp_path, batch_key="run", mapping={"vote": "majority"})
    for found, is_count in [(plain, True), (mapped, False)]:
        votes = 20 * found.obs["label_confidence"]
        assert np.allclose(votes, votes.round(), atol=1e-4) == is_count
    with pytest.raises(WorkflowError, match="not empty"):
        cw.io.write_reference(tmp_path, named, integrated[1])
