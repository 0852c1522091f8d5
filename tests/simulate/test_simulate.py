from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pytest

from cytovi_workflow.config.analyses import Simulation
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.sheets.samples import Sample, read_samples
from cytovi_workflow.simulate import cohort
from cytovi_workflow.simulate.blood import ENRICHED
from cytovi_workflow.simulate.cohort import Cohort
from cytovi_workflow.simulate.design import Specimen, crossed_design, is_simulated, specimen_of
from cytovi_workflow.simulate.files import write_specimen
from cytovi_workflow.simulate.memory import simulate_cells

CONFIG = Path(__file__).parents[2] / "config"


def test_a_file_compensates_back_to_its_truth(tmp_path, monkeypatch):
    monkeypatch.setattr(cohort, "CHUNK", 700)
    specimen = Specimen(sample="a")
    file, labels, truth = (tmp_path / name for name in ("a.fcs", "labels", "truth"))
    write_specimen(Cohort(Simulation(batch_effect=0), [specimen]), specimen, file, labels, truth)
    fcs, table = flowio.FlowData(str(file)), pd.read_parquet(truth)
    events = np.reshape(fcs.events, (2500, -1))
    size, *rest = fcs.text["spillover"].split(",")
    matrix = np.array(rest[int(size) :], float).reshape(int(size), -1)
    values = np.arcsinh(events[:, : len(matrix)] @ np.linalg.inv(matrix) / 500)
    clean = table["artefact"] == "none"
    np.testing.assert_allclose(values[clean, :-1], table.loc[clean, fcs.pns_labels[:24]], atol=1e-3)
    assert ((values[:, -1] > 2) == (table["artefact"] == "dead")).all()
    assert ((events[:, -4] / events[:, -3] > 1.8) == (table["artefact"] == "doublet")).all()
    label = pd.read_csv(labels)["label"]
    assert (label[clean] == table["population"][clean]).all() and set(label[~clean]) == {
        "unlabelled"
    }


def test_the_demo_plants_its_population_and_batch_effects():
    specimens = [specimen_of(sample) for sample in read_samples(CONFIG / "samples.tsv")]
    assert specimens == crossed_design()
    cells = simulate_cells(specimens)
    share = (
        (cells.obs["population"] == ENRICHED).groupby(cells.obs["condition"], observed=True).mean()
    )
    assert 0.0015 < share["control"] < 0.006
    assert share["case"] == pytest.approx(0.02, rel=0.3)
    assert cells.var["backbone"].sum() == 14 and np.isnan(cells.X).sum(axis=1).max() == 5
    shift = (
        pd.DataFrame(cells.X - cells.layers["truth"]).groupby(cells.obs["batch"].to_numpy()).mean()
    )
    assert shift.std().mean() > 0.1


def test_a_sample_depends_on_its_own_row_and_the_seed_alone():
    few, many = (simulate_cells(crossed_design(donors), events=50) for donors in (2, 4))
    np.testing.assert_array_equal(few.X, many.X[: few.n_obs])
    assert not np.array_equal(few.X, simulate_cells(crossed_design(2), events=50, seed=1).X, True)


@pytest.mark.parametrize(
    ("file", "labels", "written"),
    [
        ("config/../simulated/demo/a.fcs", None, True),
        ("data/simulated/a.fcs", None, False),
        ("simulated/../a.fcs", None, False),
        ("simulated/a.fcs", "gates/a.csv", False),
    ],
)
def test_real_files_are_never_the_simulators_to_write(file, labels, written):
    assert is_simulated(Sample(name="a", key="a", stem="a", file=file, labels=labels)) is written


def specimen_with(**cells):
    return specimen_of(Sample(name="a", key="a", stem="a", file="", metadata=cells))


def test_the_design_is_read_as_people_type_it():
    typed = specimen_with(Burden="0,5", Technology="CyTOF", **{"Light chain": "Lambda"})
    assert typed == Specimen(sample="a", burden=0.5, technology="cytof", light_chain="lambda")


@pytest.mark.parametrize(("column", "text"), [("burden", "2"), ("events", "300.000")])
def test_a_bad_cell_of_the_sheet_is_named(column, text):
    with pytest.raises(WorkflowError, match=f"'a', column {column}"):
        specimen_with(**{column: text})
