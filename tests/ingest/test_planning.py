"""One plan for a cohort: each test plants a fault whose right reading is known."""

import json

import numpy as np
import pytest

from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.plan import CohortPlan
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.planning.summary import summarise
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import float_file, flow_events

MARKERS = ["FL1-A:CD3", "FL2-A:CD4", "FL3-A:CD8"]
SPILL = np.array([[1, 0.3, 0.05], [0.1, 1, 0.2], [0, 0.15, 1]])
UNCLEANED = {"automatic": False}


def keyword(matrix=SPILL):
    return ",".join(map(str, [3, "FL1-A", "FL2-A", "FL3-A", *matrix.flat]))


def changed(seed, change, markers=MARKERS):
    columns = flow_events(2000, seed)
    values = change(np.column_stack([columns[name] for name in markers]))
    return columns | dict(zip(markers, values.T, strict=True))


def spilt(seed):
    return changed(seed, lambda values: values @ SPILL)


def ions(seed, names):
    rng = np.random.default_rng(seed)
    counts = np.where(rng.random((len(names), 2000)) < 0.3, rng.lognormal(4.5, 0.4, 2000), 0)
    return dict(zip(names, counts + rng.poisson(0.5, counts.shape), strict=True))


@pytest.fixture
def planned(tmp_path):
    """Plans files given as columns, or as columns and keywords."""

    def plan(own=None, settings=None, **files):
        plan.requests = {
            name: Request(
                file=float_file(tmp_path / name, *(file if isinstance(file, tuple) else [file])),
                **{"cleaning": UNCLEANED} | (settings or {}) | (own or {}).get(name, {}),
            )
            for name, file in files.items()
        }
        return plan_cohort(plan.requests)

    return plan


def cofactors(plan):
    return {channel.name: channel.transform.get("cofactor") for channel in plan.markers}


@pytest.mark.parametrize("gain", [0.01, 0.1, 1, 100, 10_000])
def test_cofactors_follow_the_gain_and_not_the_stated_range(planned, gain):
    narrow = {f"$P{n}R": 1024 for n in range(1, 7)}
    plan = planned(a=changed(0, lambda x: x * gain), b=(changed(1, lambda x: x * gain), narrow))
    assert plan.problems == []
    for own in plan.samples.values():
        assert set(cofactors(own).values()) == {500 * gain}


def test_a_four_decade_file_too_small_to_fit_goes_by_its_range(planned):
    columns = {name: values[:100].clip(1, 1e4) for name, values in flow_events().items()}
    resaved = {name: values[1:] for name, values in columns.items()}
    plan = planned(a=(columns, {f"$P{n}R": 10_000 for n in range(1, 7)}), b=resaved)
    assert [set(cofactors(own).values()) for own in plan.samples.values()] == [{15}, {15}]


def test_a_marker_has_one_cofactor_in_all_panels_and_given_ones_win(planned):
    dim = changed(0, lambda x: x * [1, 0.1, 0.1])
    other = changed(1, lambda x: x * [1, 0.1, 0.1]) | {"FL4-A:CD19": dim[MARKERS[0]][::-1]}
    plan = planned(a=dim, b=other, settings={"rows": [{"channel": "CD8", "cofactor": "70"}]})
    assert cofactors(plan.samples["a"]) == {"CD3": 500, "CD4": 50, "CD8": 70}
    assert cofactors(plan.samples["b"]) == {"CD3": 500, "CD4": 50, "CD8": 70, "CD19": 500}
    assert "arcsinh (cofactor 50) for CD4" in summarise(plan.samples)
    fixed = planned(a=dim, settings={"transform": {"cofactor": 300}})
    assert set(cofactors(fixed.samples["a"]).values()) == {300}


def test_no_cofactor_splits_the_negative_cells(planned):
    rng = np.random.default_rng(0)
    noisy = rng.normal(0, 2000, 2000) + (rng.random(2000) < 0.2) * rng.lognormal(10, 1.5, 2000)
    plan = planned(a=flow_events(2000) | {MARKERS[0]: noisy})
    # Normal noise has two peaks under arcsinh exactly if the cofactor is below its s.d.
    assert 2000 < cofactors(plan.samples["a"])["CD3"] <= 15_000


def test_a_references_cofactor_outranks_the_estimate(planned, tmp_path):
    stored = {"CD3": {"method": "arcsinh", "cofactor": 150, "technology": "flow"}}
    (tmp_path / "t.json").write_text(json.dumps(stored))
    settings = {"reference_transforms": str(tmp_path / "t.json")}
    for transform in [{}, {"method": "arcsinh"}]:
        plan = planned(a=changed(0, lambda x: x * 10), settings=settings | {"transform": transform})
        assert cofactors(plan.samples["a"]) == {"CD3": 150, "CD4": 5000, "CD8": 5000}


def test_an_estimate_moves_no_gate(planned):
    gate = {"channel": "CD4", "min": 1, "transformed": True}
    plan = planned(a=changed(0, lambda x: x * 10), settings={"cleaning": {"gates": [gate]}})
    assert cofactors(plan.samples["a"]) == {"CD3": 5000, "CD4": 500, "CD8": 5000}


def test_an_estimate_that_would_spoil_another_panel_is_not_used(planned):
    bright = changed(1, lambda x: x * [10, 1, 1]) | {"FL4-A:CD19": flow_events(2000, 2)[MARKERS[0]]}
    plan = planned(dim=changed(0, lambda x: x * [0.1, 1, 1]), bright=bright)
    assert [cofactors(own)["CD3"] for own in plan.samples.values()] == [500, 500]


def test_raw_files_never_lie_untransformed_beside_transformed_ones(planned, tmp_path):
    files = {"raw": flow_events(2000), "done": changed(1, lambda x: np.arcsinh(x / 500))}
    (problem,) = planned(settings={"transform": {"method": "none"}}, **files).problems
    assert "'raw' look raw, but those of 'done' transformed" in problem
    plan = planned(own={"done": {"rows": [{"channel": "*", "transform": "none"}]}}, **files)
    assert plan.problems == []
    assert [set(cofactors(own).values()) for own in plan.samples.values()] == [{500}, {None}]
    (tmp_path / "t.json").write_text(json.dumps({"CD3": {"method": "none"}}))
    mapped = planned(raw=files["raw"], settings={"reference_transforms": str(tmp_path / "t.json")})
    assert "the reference's files were transformed" in mapped.problems[0]


def test_the_plan_outlasts_order_a_new_sample_and_storage(planned):
    files = {f"s{seed}": (spilt(seed), {"SPILL": keyword()}) for seed in range(4)}
    first = planned(**dict(list(files.items())[:3]))
    later = planned(**dict(reversed(files.items())))
    assert all(later.samples[name] == plan for name, plan in first.samples.items())
    packed = json.loads(json.dumps(later.packed()))
    assert len(packed["plans"]) == 1 and CohortPlan.unpacked(packed) == later


def test_files_on_another_scale_need_a_panel_of_their_own(planned):
    files = {"a": flow_events(2000), "b": changed(1, lambda x: x * 1e4), "c": flow_events(2000, 2)}
    (problem,) = planned(**files).problems
    assert problem.startswith("Sample 'b'") and "`panel`" in problem
    plan = planned(own={"b": {"panel": "ze5"}}, **files)
    assert plan.problems == []
    assert [cofactors(plan.samples[name])["CD3"] for name in "ab"] == [500, 5e6]


@pytest.mark.parametrize(
    "names",
    [
        ["CD45(In115)Dd", "CD3(Er170)Dd", "CD4(Nd145)Dd"],
        ["CD45_115In", "CD3_170Er", "CD4_145Nd"],
        ["CD45", "CD3", "CD4"],
    ],
)
def test_mass_cytometry_is_known_without_its_instrument(planned, names):
    columns = ions(0, names)
    if names[0] != "CD45":  # The first instruments subtracted a background.
        columns = {name: values - np.linspace(0, 3, 2000) for name, values in columns.items()}
    plan = planned(a=columns).samples["a"]
    assert plan.technology == "cytof" and cofactors(plan) == {"CD45": 5, "CD3": 5, "CD4": 5}


def test_a_file_that_lost_its_instruments_name_follows_the_others(planned):
    plan = planned(a=(flow_events(500), {"$CYT": "Aurora"}), b=flow_events(500, 1))
    assert {own.technology for own in plan.samples.values()} == {"spectral"}


@pytest.mark.parametrize(
    ("detectors", "instrument", "is_raw"),
    [
        ([f"{laser}CH{n}-A" for laser in (405, 488) for n in range(1, 33)], "ID7000", True),
        ([f"{laser}{n}-A" for laser in ("UV", "V", "B") for n in range(1, 15)], None, True),
        ([f"V{n} ({400 + 20 * n})-A" for n in range(1, 17)], "FACSDiscover S8", True),
        ([f"V{400 + 10 * n}-A" for n in range(40)], "FACSymphony", False),
    ],
)
def test_raw_spectra_are_refused(planned, detectors, instrument, is_raw):
    columns = flow_events(300, markers=range(len(detectors)))
    named = dict(zip(["Time", "FSC-A", "FSC-H", *detectors], columns.values(), strict=True))
    problems = planned(a=(named, {"$CYT": instrument})).problems
    assert ["unmixed" in problem for problem in problems] == [True] * is_raw


def test_transformed_channels_are_neither_transformed_nor_compensated_again(planned):
    file = changed(0, lambda x: np.arcsinh(x / 150), MARKERS[:1]), {"SPILL": keyword()}
    (problem,) = planned(a=file).problems
    assert "'CD3' look already transformed" in problem and "CD4" not in problem
    plan = planned(a=file, settings={"rows": [{"channel": "CD3", "transform": "none"}]})
    values = ingest_sample(planned.requests["a"], plan.samples["a"])[0].values
    np.testing.assert_allclose(values[:, 0], file[0][MARKERS[0]], 1e-6)
    np.testing.assert_allclose(values[:, 1], np.arcsinh(file[0][MARKERS[1]] / 500), 1e-5)
    asked = {"transform": {"method": "none"}, "compensation": {"source": "file"}}
    assert "works on raw values" in planned(a=file, settings=asked).problems[0]


def test_transformed_counts_are_told_from_dim_ones(planned):
    raw = ions(0, [f"Nd{mass}Di:CD{mass}" for mass in range(142, 147)])
    rng = np.random.default_rng(0)
    dim = {
        name: rng.poisson(m, 2000) - rng.random(2000) for name, m in zip(raw, [1, 4], strict=False)
    }
    shown = {name: np.arcsinh(values / 5) for name, values in list(raw.items())[:4]}
    assert planned(a=raw | dim).problems == []
    assert "'CD145' look already transformed" in planned(a=raw | shown).problems[0]
    (problem,) = planned(a=raw | dict([shown.popitem()])).problems
    assert "The values of 'CD145' look" in problem


def test_channel_numbers_keep_their_old_matrix_unapplied(planned):
    shown = changed(0, lambda x: 1000 + 500 * np.arcsinh(x / 500)), {"SPILL": keyword()}
    assert "channel numbers" in planned(a=shown).problems[0]
    plan = planned(a=shown, settings={"transform": {"method": "none"}})
    assert plan.samples["a"].compensation == "none: the values are already transformed"


def test_two_matrices_in_one_header(planned):
    identity = spilt(0), {"SPILL": keyword(), "$SPILLOVER": keyword(np.eye(3))}
    assert planned(a=identity).samples["a"].compensation == "from the file's SPILL"
    both = spilt(0), {"SPILL": keyword(), "$SPILLOVER": keyword(SPILL.T)}
    assert "`compensation: {matrix: SPILL}`" in planned(a=both).problems[0]
    plan = planned(a=both, settings={"compensation": {"matrix": "SPILL"}})
    values = ingest_sample(planned.requests["a"], plan.samples["a"])[0].values
    np.testing.assert_allclose(
        values[:, 1], np.arcsinh(flow_events(2000)[MARKERS[1]] / 500), 0, 1e-3
    )


def test_a_file_too_dim_to_tell_is_compensated_as_the_others_are(planned):
    matrix = {"SPILL": keyword()}
    unstained = changed(1, lambda x: np.random.default_rng(0).normal(0, 150, x.shape)), matrix
    for stained, is_compensated in [(spilt(0), True), (flow_events(2000), False)]:
        plan = planned(stained=(stained, matrix), unstained=unstained)
        assert plan.problems == [] and plan.samples["unstained"].compensates == is_compensated


def test_files_that_would_be_compensated_differently_stop_the_run(planned):
    raw = spilt(0), {"SPILL": keyword()}
    for odd in [(flow_events(2000, 1), {"SPILL": keyword()}), spilt(1)]:
        (problem,) = planned(a=raw, b=odd).problems
        assert problem.startswith("Sample 'b'") and "`spillover` column" in problem
        assert planned(a=raw, b=odd, own={"b": {"spillover": "none"}}).problems == []
    assert planned(a=raw, b=flow_events(2000, 1)).problems == []


def test_values_show_which_channels_measure_nothing(planned):
    good = flow_events(2000)
    extra = {"FL5-A:Order": np.arange(2000) * 3, "FL6-A:CD4 copy": good[MARKERS[1]]}
    failed = flow_events(2000, 1) | {MARKERS[2]: np.zeros(2000)}
    plan = planned(a=good | extra, b=failed)
    assert [list(cofactors(own)) for own in plan.samples.values()] == [
        ["CD3", "CD4", "CD8"],
        ["CD3", "CD4"],
    ]
    assert "Note on 'b': 'CD8': the same value in every event" in summarise(plan.samples)


def test_a_rare_antigen_outside_the_preview_stays(planned, tmp_path):
    rare = np.zeros(50_000)
    rare[1000] = 900
    plan = planned(a=flow_events(50_000) | {"FL4-A:Tetramer": rare})
    assert not open_source(tmp_path / "a").preview[:, -1].any()
    assert "Tetramer" in cofactors(plan.samples["a"])


def test_a_screens_antibodies_are_not_pooled(planned):
    wells = {f"A{n}": flow_events(300, n, ["CD3", "CD4", "CD8", "Legend"]) for n in (1, 2)}
    plan = planned(**wells)
    assert [own.markers[-1].name for own in plan.samples.values()] == ["Legend[A1]", "Legend[A2]"]
