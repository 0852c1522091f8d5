"""Faults planted in real cells. benchmarks/cleaning_quality.py measures more of them."""

import cleaning_faults as faults
import numpy as np
import pytest

from cytovi_workflow.ingest.cleaning.losses import on_populations, without_live_cells


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def spleen(real_data):
    return faults.Tube.read(real_data / "flowsom_68983/fcs/68983.fcs")


@pytest.mark.parametrize(
    "path",
    [
        "flowsom_68983/fcs/68983.fcs",
        "himc_pbmc/fcs/Plate3.fcs",
        "nilsson_rare/fcs/Nilsson_rare.fcs",
    ],
)
def test_no_expert_gate_loses_over_four_per_cent(real_data, path):
    tube = faults.Tube.read(real_data / path)
    gone = faults.removed(tube)
    assert gone.mean() < 0.01 and faults.worst_gate(tube, gone)[1] <= 0.04


@pytest.mark.parametrize(
    "path",
    [
        "himc_pbmc/fcs/Plate3.fcs",
        "krieg_pd1/fcs/Data23_Panel3_base_HD1.fcs",
        "cytonorm_ptlg/fcs/Gates_PTLG021_Unstim_Control_1.fcs",
        "fcs_corpus/cytofqc/raw_cytof.fcs",
    ],
)
def test_sums_of_cells_go_and_cells_with_more_dna_stay(real_data, rng, path):
    tube = faults.Tube.read(real_data / path)
    kept = ~faults.removed(tube, unstable=False)
    planted = faults.with_doublets(tube, rng, 1.3, np.flatnonzero(kept))
    gone = faults.removed(planted, unstable=False)
    assert gone[len(kept) :].mean() >= 0.75 and gone[: len(kept)][kept].mean() <= 0.04
    cells = rng.random(len(kept)) < 0.15
    gone = faults.removed(faults.with_more_dna(tube, cells, 2), unstable=False)
    assert gone[cells & kept].mean() <= 0.04


@pytest.mark.parametrize("dna", [1, 2])
def test_a_tumour_with_markers_of_two_lineages_is_no_doublet(real_data, rng, dna):
    tube = faults.Tube.read(real_data / "himc_pbmc/fcs/Plate3.fcs").only(slice(None, None, 3))
    tumour = tube.values[np.char.startswith(tube.labels.astype(str), "B-")][:800]
    t_cells = tube.values[tube.labels == "CD4-Naive"][:800]
    for name in ("CD3", "CD27"):
        tumour[:, tube.column(name)] = t_cells[:, tube.column(name)]
    tumour[:, tube.columns("dna")] *= dna
    tube = tube.with_events(tumour, "tumour")
    planted = faults.with_doublets(tube, rng, 1.5, np.arange(len(tube.values)))
    gone = faults.removed(planted, unstable=False)
    assert gone[planted.labels == "tumour"].mean() <= 0.04
    assert gone[planted.labels == "doublet"].mean() >= 0.75


def test_a_mostly_tetraploid_sample_keeps_its_diploid_cells(real_data, rng):
    tube = faults.Tube.read(real_data / "fcs_corpus/cytofkit/130515_C2_stim_CD19-.fcs")
    tumour = rng.random(len(tube.values)) < 0.85
    assert faults.removed(faults.with_more_dna(tube, tumour, 4))[~tumour].mean() < 0.02


@pytest.mark.parametrize("share", [1, 0.5, 0.1])
def test_b_cells_off_scale_keep_their_share(spleen, rng, share):
    is_b = spleen.labels == "B cells"
    tube = faults.off_scale(spleen, "CD19", is_b).only(~is_b | (rng.random(len(is_b)) < share))
    assert faults.removed(tube)[tube.labels == "B cells"].mean() < 0.01


@pytest.mark.parametrize("share", [0.05, 0.8])
def test_fragments_go(spleen, rng, share):
    tube = faults.with_debris(spleen, rng, share)
    gone = faults.removed(tube)
    assert gone[tube.labels == "debris"].mean() > 0.95
    assert faults.worst_gate(tube, gone)[1] <= 0.04


def test_real_debris_goes_from_every_file_alike(real_data):
    paths = sorted((real_data / "lsrii_activation/fcs").glob("*.fcs"))[::4]
    tubes = {path.name: faults.Tube.read(path) for path in paths}
    for name, (gone, _) in faults.clean_cohort(tubes, automatic=False, debris=True).items():
        # The lymphocytes of these files peak at 60,000.
        size = tubes[name].values[:, tubes[name].column("FSC-A")]
        assert gone[size < 20_000].mean() > 0.9 and not gone[size > 45_000].any()


def test_the_cohort_protects_lymphocytes_where_a_file_has_too_few_to_see(spleen, rng):
    is_large = rng.random(len(spleen.values)) > 0.0005
    blasts = spleen.with_column(
        "FSC-A", spleen.values[:, spleen.column("FSC-A")] * (1 + 1.2 * is_large)
    )
    blasts.values[np.ix_(~is_large, spleen.columns("marker"))] = 0
    cohort = {"blasts": blasts, "a": spleen.only(slice(9000)), "b": spleen.only(slice(9000, None))}
    settings = {"automatic": False, "debris": True}
    assert faults.removed(blasts, **settings)[~is_large].any()
    assert not faults.clean_cohort(cohort, **settings)["blasts"][0].any()


@pytest.mark.parametrize("name", ["l/d", "7-AAD"])
@pytest.mark.parametrize("share", [0.02, 0.9, 0.97])
def test_dead_cells_go_whatever_their_share(spleen, rng, name, share):
    dead = rng.random(len(spleen.values)) < share
    gone = faults.removed(faults.with_dye(spleen, rng, dead, 30_000).described("AmCyan-A", name))
    assert gone[dead].mean() > 0.98 and gone[~dead].mean() < 0.02


def test_the_cohort_tells_a_nuclear_stain_from_one_dead_sample(spleen, rng):
    def cohort(*shares):
        tubes = {}
        for n, share in enumerate(shares):
            part = spleen.only(slice(n, None, len(shares)))
            bright = rng.random(len(part.values)) < share
            tubes[str(n)] = faults.with_dye(part, rng, bright, 50_000).described("AmCyan-A", "DAPI")
        return faults.clean_cohort(tubes)

    for gone, record in cohort(0.9, 0.7, 0.8).values():
        assert gone.mean() < 0.01 and "nuclear stain" in record.notes[-1]
    found = cohort(0.9, 0.05, 0, 0, 1)
    assert [gone.mean() for gone, _ in found.values()] == pytest.approx(
        [0.9, 0.05, 0, 0, 0], abs=0.02
    )
    assert without_live_cells({name: record for name, (_, record) in found.items()}) == ["4"]


def test_an_antibody_on_a_detector_named_after_a_dye_removes_nothing(spleen):
    cd8 = spleen.values[:, spleen.column("CD8")]
    tube = spleen.with_column("AmCyan-A", cd8).with_column("CD8", cd8[::-1])
    tube = tube.described("AmCyan-A", "", detector="7-AAD-A")
    is_cd8 = spleen.labels == "CD8 T cells"
    assert not faults.removed(tube)[is_cd8].any()
    assert faults.removed(tube, dead=True)[is_cd8].mean() > 0.9


def test_a_step_that_falls_on_one_population_is_named(spleen, rng):
    def named(dead):
        record = faults.clean_cohort({"a": faults.with_dye(spleen, rng, dead, 30_000)})["a"][1]
        return on_populations({"a": record})[["step", "marker"]].values.tolist()

    draw = rng.random(len(spleen.values))
    assert named((spleen.labels == "B cells") & (draw < 0.4))[0] == ["dead", "CD19"]
    assert named(draw < 0.4) == []


def test_a_faint_dye_counts_where_its_cells_are_shrunken(spleen, rng):
    tube = spleen.with_column("AmCyan-A", rng.normal(100, 80, len(spleen.values)))
    raised = rng.random(len(tube.values)) < 0.15
    tube = faults.with_dye(tube, rng, raised, 1600)
    assert faults.removed(tube)[raised].mean() < 0.02
    for name in ("FSC-A", "FSC-H"):
        tube.values[raised, tube.column(name)] *= 0.75
    gone = faults.removed(tube, debris=False)
    assert gone[raised].mean() > 0.9 and gone[~raised].mean() < 0.01


def test_hoechst_removes_dead_cells_where_it_is_their_stain_and_not_nuclei(real_data, spleen, rng):
    tube = faults.Tube.read(real_data / "lsrii_activation/fcs/Activation_1.fcs")
    size, dye = (tube.values[:, tube.column(name)] for name in ("FSC-A", "Alexa Fluor 405-A"))
    gone = faults.removed(
        tube.described("Alexa Fluor 405-A", "Hoechst").described("7-AAD-A", "CD69")
    )
    assert gone[dye > 8000].mean() > 0.95 and gone[(dye < 400) & (size > 55_000)].mean() < 0.05

    nucleated = rng.random(len(spleen.values)) < 0.4
    tube = faults.with_dye(spleen, rng, nucleated, 50_000).described("AmCyan-A", "Hoechst")
    assert faults.removed(tube).mean() < 0.01


def test_gates_that_were_exported_and_joined_are_not_unstable_stretches(spleen):
    is_b = spleen.labels == "B cells"
    joined = spleen.only(np.argsort(is_b, kind="stable"))
    assert faults.removed(joined)[joined.labels == "B cells"].mean() < 0.01


def test_files_whose_live_and_dead_cells_overlap_are_all_cut_alike(real_data):
    tubes = {}
    for path in (real_data / "cytof_beads/fcs").glob("run1*"):
        tube = faults.Tube.read(path)
        tubes |= {f"{path.stem}{n}": tube.only(slice(n, None, 2)) for n in range(2)}
    dead = [record.steps[-1] for _, record in faults.clean_cohort(tubes).values()]
    shares = [1 - step.events_out / step.events_in for step in dead]
    assert len(shares) == 4 and min(shares) > 0.35 and np.ptp(shares) < 0.25
