import numpy as np
import pytest
from scipy.optimize import nnls

from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.compensate import from_table
from cytovi_workflow.ingest.mass.counts import CountCompensator
from cytovi_workflow.ingest.planning.cohort import plan_alone, plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.sheets.controls import Control, read_controls
from instruments import float_file

CHANNELS = ["Nd142Di:CD3", "Nd143Di:CD4", "Nd144Di:CD8", "Gd158Di:CD19", "Tb159Di:CD14"]
CHANNELS += ["Yb174Di:CD16", "Lu175Di:CD56"]
SPILL = np.eye(7)
SPILL[[0, 1, 1, 0, 1, 3, 5], [1, 0, 2, 3, 4, 4, 6]] = [0.02, 0.008, 0.04, 0.025, 0.002, 0.03, 0.01]


def measured(path, amounts, spill=SPILL):
    counts = np.random.default_rng(1).poisson(amounts @ spill + 0.3)
    return float_file(path, dict(zip(CHANNELS, counts.T, strict=True)))


def stains(which, events=3000):
    rng = np.random.default_rng(0)
    beads = np.eye(7)[rng.choice(which, events)] * rng.lognormal(7, 0.3, (events, 1))
    beads[: events // 10] += beads[-(events // 10) :]
    return beads


CELLS = 800.0 * (np.random.default_rng(2).random((3000, 7)) < 0.3)


def asked(folder, controls, spill=SPILL, **settings):
    file = measured(folder / "cells.fcs", CELLS, spill)
    return Request(file=file, controls=controls, cleaning={"automatic": False}, **settings)


def pool(folder, which=range(7)):
    return Control(file=measured(folder / "pool.fcs", stains(which)), kind="single_stain_pool")


def single(folder, n, marker, **cells):
    file = measured(folder / f"tube{n}.fcs", stains([n], 500))
    return Control(file=file, kind="single_stain", marker=marker, **cells)


@pytest.mark.parametrize("seed", range(3))
def test_all_events_at_once_give_scipys_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    matrix = np.eye(12) + rng.random((12, 12)) * 0.08 * (rng.random((12, 12)) < 0.3)
    values = (rng.lognormal(4, 2, (300, 14)) * (rng.random((300, 14)) < 0.5) - 0.5).astype("f4")
    wanted = values.copy()
    wanted[:, 2:] = [nnls(matrix.T, event)[0] for event in values[:, 2:]]
    CountCompensator(list(range(2, 14)), matrix).apply(values)
    np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=0.02)


@pytest.mark.parametrize("is_pooled", [True, False])
def test_the_planted_spill_is_found_and_removed_without_negative_counts(tmp_path, is_pooled):
    singles = [single(tmp_path, n, name.split(":")[1]) for n, name in enumerate(CHANNELS)]
    events, record = ingest_sample(asked(tmp_path, [pool(tmp_path)] if is_pooled else singles))
    np.testing.assert_allclose(record.matrix.spectra, SPILL, atol=0.001)
    counts = 5 * np.sinh(events.values)
    assert counts.min() == 0 and counts[CELLS == 0].mean() < 1
    assert record.compensation == "from the controls" and not record.notes


def test_a_stored_matrix_is_applied_alike(tmp_path):
    events, record = ingest_sample(asked(tmp_path, [pool(tmp_path)]))
    stored = tmp_path / "matrix.csv"
    stored.write_text("\n".join(",".join(map(str, row)) for row in record.matrix.rows()))
    again, _ = ingest_sample(asked(tmp_path, [], compensation={"matrix": str(stored)}))
    np.testing.assert_array_equal(again.values, events.values)


def test_catalysts_matrix_has_no_row_for_a_mass_without_a_stain(tmp_path):
    names = [name.split(":")[0] for name in CHANNELS]
    rows = [["", *names], *([names[n], *SPILL[n]] for n in (5, 0, 1, 3))]
    (tmp_path / "sm.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    np.testing.assert_array_equal(from_table(tmp_path / "sm.csv").matrix, SPILL)


def test_a_stain_that_the_sample_lacks_is_not_taken_for_its_neighbour(tmp_path):
    columns = {name: CELLS[:, n] + 1 for n, name in enumerate(CHANNELS) if n != 1}
    bright = measured(tmp_path / "pool.fcs", 5 * stains([1, 3, 4]))
    controls = [Control(file=bright, kind="single_stain_pool")]
    plan = plan_alone(Request(file=float_file(tmp_path / "a.fcs", columns), controls=controls))
    assert "No control shows 'CD3', 'CD8'" in plan.notes[0]


def test_counts_without_the_spill_are_not_compensated_again(tmp_path):
    plan = plan_alone(asked(tmp_path, [pool(tmp_path)], np.eye(7)))
    assert plan.compensation == "none: the values are already compensated"


def test_a_marker_without_a_stain_is_named(tmp_path):
    plan = plan_alone(asked(tmp_path, [pool(tmp_path, range(1, 7))]))
    assert "No control shows 'CD3'" in plan.notes[0]
    assert plan.matrix.spectra[0] == list(np.eye(7)[0])


def test_faulty_controls_are_refused_by_name(tmp_path):
    kind = "single_stain_pool"
    faulty = {
        "tube0.fcs is listed as 'CD4', but is bright in Nd142Di": single(tmp_path, 0, "CD4"),
        "tube1.fcs is listed as '144Nd'": single(tmp_path, 1, "CD4", fluorochrome="144Nd"),
        "blank.fcs is empty": Control(file=measured(tmp_path / "blank.fcs", 0 * CELLS), kind=kind),
        "cells.fcs is no single stain": Control(file=str(tmp_path / "cells.fcs"), kind=kind),
        "gone.fcs is missing": Control(file=str(tmp_path / "gone.fcs"), kind=kind),
    }
    for message, control in faulty.items():
        (problem,) = plan_cohort({"a": asked(tmp_path, [control])}).problems
        assert message in problem


def test_the_public_pool_agrees_with_medians_of_ratios_and_is_applied_once(real_data, tmp_path):
    folder = real_data / "cytof_spillover"
    request = Request(
        file=str(folder / "fcs/mp_cells.fcs"), controls=read_controls(str(folder / "controls.tsv"))
    )
    events, record = ingest_sample(request)
    assert record.compensation == "from the controls" and not record.notes
    source, matrix = open_source(folder / "controls/ss_exp.fcs"), np.array(record.matrix.spectra)
    beads = source.read(0, 10_000)[:, list(map(source.detectors.index, record.matrix.detectors))]
    ratios = beads / beads.max(1, keepdims=True).clip(1)
    medians = [np.median(ratios[beads.argmax(1) == n], 0) for n in range(36)]
    np.testing.assert_allclose(matrix, medians, atol=0.0025)

    counts = 5 * np.sinh(events.values)
    assert counts.min() == 0
    names = [f"{c.detector}:{c.name}" for c in record.channels if c.role == "marker"]
    done = float_file(tmp_path / "done.fcs", dict(zip(names, counts.T, strict=True)))
    assert not plan_alone(request.model_copy(update={"file": done})).compensates
