"""New names and sheet columns reach the sample files, and no event is applied again."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from anndata import read_h5ad

from cytovi_workflow.analyses import every_event
from cytovi_workflow.config.model import Outputs
from cytovi_workflow.pipeline.steps import apply
from cytovi_workflow.populations import medians
from cytovi_workflow.populations.tally import Tally
from running import run_workflow

TARGETS = ["results/work/named.txt", "results/populations/expression.tsv"]


def table(path):
    return pd.read_csv(path, sep="\t", dtype={"population": str, "cluster": str})


@pytest.fixture(scope="module")
def edited(demo, tmp_path_factory):
    """Two clusters of different lineages get one name, the sheet a column, and a file an edit."""
    folder = shutil.copytree(demo, tmp_path_factory.mktemp("edited") / "demo", symlinks=True)
    joined = table(folder / "results/annotation/cell_types.tsv").groupby("lineage").head(1)[:2]
    joined[["cluster"]].assign(name="Mine").to_csv(folder / "names.tsv", sep="\t", index=False)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["annotation"] = {"names": "names.tsv"}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    sheet = table(folder / config["samples"])
    sheet.assign(age=sheet.index + 0.5).to_csv(folder / config["samples"], sep="\t", index=False)
    own = read_h5ad(path := folder / "results/samples/D02_P1.h5ad")
    own.obs["my_gate"] = True
    own.write_h5ad(path)
    return folder, list(joined["cluster"]), run_workflow(folder, *TARGETS).stdout


def test_the_files_change_in_place(demo, edited):
    folder, joined, log = edited
    assert "rule apply" not in log and "rule ingest" not in log
    before, after = (read_h5ad(one / "results/samples/D01_P2.h5ad") for one in (demo, folder))
    assert (after.obs["age"] == 1.5).all()
    assert (after.obs["cell_type"] == "Mine").equals(after.obs["cluster"].isin(joined))
    kept = before.obs.columns.drop(["lineage", "cell_type", "cluster_name"])
    pd.testing.assert_frame_equal(after.obs[kept], before.obs[kept])
    np.testing.assert_array_equal(after.X, before.X)
    assert "Nothing to be done" in run_workflow(folder, *TARGETS).stdout


def test_joined_clusters_have_exact_medians(edited):
    cells = read_h5ad(edited[0] / "results/samples/D01_P2.h5ad")
    found = table(edited[0] / TARGETS[1]).query("sample == 'D01_P2' and level == 'cell_type'")
    expected = cells.to_df().groupby(cells.obs["cell_type"].astype(str)).median().stack().dropna()
    found = found.set_index(["population", "marker"])["median"]
    assert "Mine" in found and len(found) == len(expected)
    np.testing.assert_allclose(found, expected[found.index], atol=1e-4)


def test_only_a_file_that_the_user_edited_is_ever_set_aside(edited, tmp_path):
    folder = shutil.copytree(edited[0], tmp_path / "demo", symlinks=True)
    mine = read_h5ad(folder / "results/samples/D02_P1.h5ad").obs
    assert mine["my_gate"].all() and "Mine" in set(mine["cell_type"])
    run_workflow(folder, "--forcerun", "apply", "--", *TARGETS)
    aside = sorted((folder / "results/set_aside/samples").iterdir())
    assert [path.name for path in aside] == ["D02_P1.2.h5ad", "D02_P1.h5ad"]
    assert "Mine" not in set(read_h5ad(aside[1]).obs["cell_type"])


def test_a_large_sample_on_several_cores_is_as_on_one(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(every_event, "VALUES_PER_PIECE", 9000)
    monkeypatch.setattr(medians, "VALUES_AT_ONCE", 9000)
    results, name = demo / "results", "D01_P1"
    apply.run(
        events={name: next(results.glob(f"work/events/{name}*.h5"))},
        model=results / "model",
        cells=results / "work/cells.h5ad",
        cell_types=results / "annotation/cell_types.tsv",
        populations=results / "work/populations.json",
        samples=[tmp_path / "a.h5ad"],
        tally=tmp_path / "a.npz",
        metadata={name: {}},
        outputs=Outputs(),
        label_column="predicted_label",
        seed=0,
        threads=2,
    )
    ours, whole = read_h5ad(tmp_path / "a.h5ad"), read_h5ad(results / f"samples/{name}.h5ad")
    np.testing.assert_array_equal(ours.X, whole.X)
    np.testing.assert_allclose(ours.layers["imputed"], whole.layers["imputed"], atol=2e-3)
    assert ours.obs["cluster"].equals(whole.obs["cluster"])
    one, cohort = Tally.load([tmp_path / "a.npz"]), Tally.load(results.glob("work/tallies/*.npz"))
    for key in ("events", "counts", "sums", "medians"):
        expected = getattr(cohort, key)[cohort.places([name])]
        np.testing.assert_allclose(getattr(one, key), expected, rtol=1e-4, atol=1e-3)
