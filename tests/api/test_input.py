import anndata
import numpy as np
import pandas as pd
import pytest
import readfcs

import cytovi_workflow as cw
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.pp._cohort import add_design, as_cohort
from small_cohort import write_small_cohort


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_small_cohort(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="module")
def cohort(folder):
    return cw.io.read_cohort(folder / "samples.tsv")


def files(folder, read=cw.io.read_fcs):
    return {path.stem: read(str(path)) for path in sorted(folder.glob("fcs/*.fcs"))[:3]}


@pytest.mark.parametrize("read", [cw.io.read_fcs, readfcs.read])
def test_files_in_memory_are_prepared_as_a_sheet_is(folder, cohort, read):
    parts = files(folder, read)
    for number, part in enumerate(parts.values()):
        part.obs["run"], part.obs["row"] = number, np.arange(part.n_obs)
    adata = cw.pp.prepare(parts)
    pd.testing.assert_frame_equal(adata.to_df(), cohort.to_df(), atol=1e-4)
    assert (adata.obs["row"] == adata.obs["event"]).all() and "batch" not in adata.obs
    assert (adata.obs["run"] == cohort.obs["sample"].cat.codes).all()


def test_one_anndata_of_several_samples_is_prepared_alike(folder, cohort):
    joined = anndata.concat(
        files(folder), label="tube", index_unique="-", merge="same", uns_merge="first"
    )
    adata = cw.pp.prepare(joined, sample_key="tube")
    pd.testing.assert_frame_equal(adata.to_df(), cohort.to_df(), atol=1e-4)


def test_settings_are_the_configs(folder):
    raw = files(folder)["D01_P1"]
    adata = cw.pp.prepare(
        raw,
        transform={"cofactor": 150},
        compensation={"source": "none"},
        cleaning={"automatic": False},
    )
    np.testing.assert_allclose(adata.X, np.arcsinh(raw[:, adata.var_names].X / 150), atol=1e-5)
    with pytest.raises(WorkflowError, match="did you mean 'cofactor'"):
        cw.pp.prepare(raw, transform={"cofacter": 150})
    with pytest.raises(TypeError, match="Unexpected argument 'training'"):
        cw.pp.prepare(raw, training={"steps": 10})


def test_raw_values_are_not_integrated(folder):
    with pytest.raises(WorkflowError, match=r"look raw.*cw\.pp\.prepare"), pytest.warns():
        cw.tl.integrate(files(folder, readfcs.read)["D01_P1"])


def test_every_problem_of_a_sheet_is_listed(folder):
    sheet = folder / "bad.tsv"
    sheet.write_text("sample\tfile\tbatch\na\tfcs/D01_P1.fcs\t1\na\tfcs/none.fcs\t\n")
    with pytest.raises(WorkflowError, match=r"(?s)Duplicate sample.*'batch' is blank.*is missing"):
        cw.io.read_cohort(sheet)


def test_the_figures_of_input_survive_saving(cohort, tmp_path):
    cohort.write_h5ad(tmp_path / "a.h5ad")
    adata = anndata.read_h5ad(tmp_path / "a.h5ad")
    lost = sum(bar.get_width() for bar in cw.pl.cleaning(adata).patches)
    assert lost == pytest.approx(100 * (3 - adata.n_obs / 500))
    assert len(cw.pl.cleaning(adata, "dead").get_yticklabels()) == 3
    assert [text.get_text() for text in cw.pl.transforms(adata).texts] == list(adata.var_names)


def test_a_subsample_is_even_and_keeps_rare_cells(foreign):
    adata = foreign[(foreign.obs["donor"] != "D01") | (np.arange(len(foreign)) % 2 == 0)].copy()
    adata.X[-1] += 10
    drawn = cw.pp.subsample(adata, 1200, sample_key="tube")
    assert set(drawn.obs["tube"][~drawn.obs["top_up"]].value_counts()) == {100}
    assert adata.obs_names[-1] in drawn.obs_names


def test_simulated_files_hold_the_simulated_cells_and_replace_nothing(tmp_path):
    design = {"donors": 2, "batches": 1, "panels": 2, "events": 200}
    sheet = cw.io.simulate_files(tmp_path, **design, artefacts=0)
    read = cw.io.read_cohort(sheet, transform={"cofactor": 500}, cleaning={"automatic": False})
    cells = cw.io.simulate_cells(**design)
    np.testing.assert_allclose(read[:, cells.var_names].X, cells.X, atol=1e-3)
    with pytest.raises(WorkflowError, match="not empty"):
        cw.io.simulate_files(tmp_path)


@pytest.mark.parametrize("column", ["donor", "Patient ID"])
def test_the_model_is_told_of_a_batch_that_has_one_donor(column):
    adata = cw.io.simulate_cells(3, 2, 2, events=20)
    adata.obs = adata.obs.rename(columns={"donor": column})
    add_design(cells := as_cohort(adata))
    assert list(cells.obs["donor_code"] == "0") == list(adata.obs[column] == "D03")
    assert list(cells.obs["condition_code"] == "1") == list(adata.obs["condition"] == "case")
