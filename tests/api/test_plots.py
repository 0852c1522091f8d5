import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError


def texts(labels):
    return [label.get_text() for label in labels]


def test_biaxial_plots_hold_the_cells_values_and_leave_pyplots_look_alone(integrated):
    adata = integrated[0]
    with mpl.rc_context({"font.size": 15}):
        before, after = cw.pl.biaxial(adata, [("cd4", "CD8")], by="condition")
        assert mpl.rcParams["font.size"] == 15
    assert pyplot.gcf() is before.figure
    for axes, layer in [(before, None), (after, "corrected")]:
        drawn = np.sort(axes.collections[0].get_offsets(), axis=0)
        np.testing.assert_allclose(drawn, np.sort(adata.to_df(layer)[["CD4", "CD8"]], axis=0))
    assert texts(before.figure.legends[0].texts) == ["case", "control"]


def test_histograms_compare_the_batches_that_were_named(integrated):
    axes = cw.pl.histograms(integrated[0][:, ["CD3", "CD19"]])
    assert texts(axes.figure.legends[0].texts) == ["0", "1"]
    assert [text for text in texts(axes.texts) if text.startswith("CD")] == ["CD3", "CD19"]


def test_panels_samples_and_training(integrated):
    adata, model = integrated
    gaps = cw.pl.panels(adata).lines[0].get_xydata()
    assert len(gaps) == np.isnan(adata.X).any(axis=0).sum()
    samples = texts(cw.pl.sample_distances(adata).get_yticklabels())
    assert sorted(samples) == sorted(adata.obs["tube"].unique())
    np.testing.assert_allclose(cw.pl.training(model)[0].lines[0].get_ydata(), model.history["elbo"])


def test_a_plot_says_what_to_run_first(foreign):
    with pytest.raises(WorkflowError, match=r"Run cw\.tl\.integrate first"):
        cw.pl.histograms(foreign)
