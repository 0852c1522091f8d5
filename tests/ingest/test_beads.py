import json
from dataclasses import replace

import numpy as np
import pytest

from cytovi_workflow.formats.source import open_source
from cytovi_workflow.ingest.plan import open_request
from cytovi_workflow.ingest.planning.cohort import plan_cohort
from cytovi_workflow.ingest.request import Request
from cytovi_workflow.ingest.sample import ingest_sample
from instruments import float_file
from mass_events import BEADS, run_of

ONLY_BEADS = {"automatic": False, "beads": True}
DRIFTS = {
    "dim": lambda t: np.full_like(t, 0.7),
    "fall": lambda t: 1 - 0.3 * t,
    "dip": lambda t: 1 - 0.3 * np.sin(np.pi * t),
    "jump": lambda t: np.where(t < 0.4, 1, 0.7),
}


def cohort(files, open_file=open_request, **settings):
    """By name: the plan, the kept events' counts, their rows, and the record."""
    asked = {n: Request(file=file, cleaning=ONLY_BEADS, **settings) for n, file in files.items()}
    plan, found = plan_cohort(asked, open_file), {}
    assert not plan.problems
    for name, request in asked.items():
        events, record = ingest_sample(request, plan.samples[name], open_file=open_file)
        found[name] = plan.samples[name], 5 * np.sinh(events.values), events.event, record
    return found


def written(folder, name, keywords=None, more=None, **options):
    return float_file(folder / f"{name}.fcs", run_of(**options)[0] | (more or {}), keywords)


def gains(found, **options):
    """Of each kept cell, over its counts as `run_of` makes them."""
    _, counts, rows, _ = found
    return counts[:, 0] / run_of(**options)[0]["Y89Di:CD45"][rows]


@pytest.mark.parametrize("kind", BEADS)
def test_a_drift_of_30_per_cent_is_left_under_3_within_and_between_files(tmp_path, kind):
    files = {
        name: written(tmp_path, name, seed=seed, kind=kind, drift=drift)
        for seed, (name, drift) in enumerate(DRIFTS.items())
    }
    found = cohort(files)
    by_part = [
        [np.median(part) for part in np.array_split(gains(one, seed=seed, kind=kind), 10)]
        for seed, one in enumerate(found.values())
    ]
    np.testing.assert_allclose(by_part, 2500 / 1500, rtol=0.03)
    for seed, (plan, _, rows, record) in enumerate(found.values()):
        np.testing.assert_array_equal(rows, np.flatnonzero(~run_of(seed=seed)[1]))
        assert plan.normalisation.beads == kind and min(record.beads.before) < 0.46


def test_a_long_run_with_rare_beads_and_a_clock_that_restarts(tmp_path):
    options = {"events": 150_000, "share": 0.002}
    columns, _ = run_of(**options, drift=DRIFTS["jump"])
    columns["Time"] %= 0.4 * 9e5
    (found,) = cohort({"long": float_file(tmp_path / "long.fcs", columns)}).values()
    assert np.mean(np.abs(gains(found, **options) / (2500 / 1500) - 1) < 0.03) > 0.98


def test_a_new_sample_changes_no_other_plan(tmp_path):
    files = {name: written(tmp_path, name, seed=seed) for seed, name in enumerate("ab")}
    before = cohort(files)
    files["dim"] = written(tmp_path, "dim", seed=2, drift=lambda t: 0.4 + 0 * t)
    files["beadless"] = written(tmp_path, "beadless", seed=3, share=0)
    after = cohort(files)
    assert all(before[name][0] == after[name][0] for name in before)
    # Left as it was, the file without beads would now be dimmer than the others.
    np.testing.assert_allclose(gains(after["beadless"], seed=3, share=0), 2500 / 1500, rtol=0.03)
    assert "too few beads" in after["beadless"][3].notes[0]


def test_where_most_files_lack_beads_the_others_stay_on_their_scale(tmp_path):
    files = {name: written(tmp_path, name, seed=seed, share=0) for seed, name in enumerate("ab")}
    found = cohort(files | {"beads": written(tmp_path, "beads", seed=2)})
    np.testing.assert_allclose(gains(found["a"], share=0), 1, rtol=1e-4)
    np.testing.assert_allclose(gains(found["beads"], seed=2), 1, rtol=0.03)


@pytest.mark.parametrize(
    ("name", "keywords", "more"),
    [
        ("vendor", {"FluidigmNormalized": "True"}, None),
        ("premessa", None, {"beadDist": np.arange(6000) % 7}),
        ("export", {"CREATOR": "cytovi-workflow"}, None),
        ("day1_normalized", None, None),
        ("renamed", {"$FIL": "day1_normalised.fcs"}, None),
    ],
)
def test_a_normalised_file_stays_and_raw_ones_come_to_its_level(tmp_path, name, keywords, more):
    raw = written(tmp_path, "not_normalized", seed=1, drift=DRIFTS["dim"])
    found = cohort({"done": written(tmp_path, name, keywords, more), "raw": raw})
    np.testing.assert_allclose(gains(found["done"]), 1, rtol=1e-4)
    np.testing.assert_allclose(gains(found["raw"], seed=1), 1, rtol=0.03)


def test_a_name_does_not_outweigh_beads_that_drift_and_the_config_outweighs_all(tmp_path):
    named = {"a": written(tmp_path, "a_normalized", drift=DRIFTS["fall"])}
    np.testing.assert_allclose(gains(cohort(named)["a"]), 2500 / 1500, rtol=0.03)
    untouched = cohort(named, transform={"normalise": False})["a"]
    np.testing.assert_allclose(gains(untouched, drift=DRIFTS["fall"]), 1, rtol=1e-4)
    marked = {"a": written(tmp_path, "b", {"FluidigmNormalized": "True"})}
    forced = cohort(marked, transform={"normalise": True})["a"]
    np.testing.assert_allclose(gains(forced), 2500 / 1500, rtol=0.03)


def test_a_query_comes_to_its_references_level_or_else_keeps_its_scale(tmp_path):
    plan = cohort({"bright": written(tmp_path, "bright", drift=lambda t: 10 + 0 * t)})["bright"][0]
    query, stored = {"a": written(tmp_path, "a", seed=1)}, tmp_path / "transforms.json"
    plain = {"method": "arcsinh", "cofactor": 5}
    for transform, gain in [(plan.markers[0].transform, 5 * 2500 / 1500), (plain, 1)]:
        stored.write_text(json.dumps({"CD45": transform}))
        found = cohort(query, reference_transforms=str(stored))["a"]
        np.testing.assert_allclose(gains(found, seed=1), gain, rtol=0.03)


@pytest.mark.parametrize("share", [0, 0.05])
def test_cells_that_are_bright_in_bead_channels_are_no_beads(tmp_path, share):
    columns, is_bead = run_of(share=share)
    columns["Ce140Di:"][:300] += 600 * ~is_bead[:300]
    columns["Eu151Di:CD123"][:300] *= is_bead[:300]
    for name in columns:
        if name[:7] in BEADS["beta"]:
            columns[name][300:900] += 1500 * ~is_bead[300:900]
    plan, _, rows, _ = cohort({"a": float_file(tmp_path / "a.fcs", columns)})["a"]
    np.testing.assert_array_equal(rows, np.flatnonzero(~is_bead))
    assert plan.normalisation.beads == ("EQ4" if share else "")


def test_a_drift_planted_in_real_files_is_left_under_3_per_cent(real_data):
    for path in sorted(real_data.glob("cytof_beads/fcs/*.fcs")):
        source = open_source(path)
        raw = source.read(0, source.n_events)
        clock = (raw[:, :1] - raw[0, 0]) / np.ptp(raw[:, 0])
        is_mass = [name.endswith("Di") for name in source.detectors]
        sources = {}
        for name, drift in (DRIFTS | {"none": np.ones_like}).items():
            values = np.where(is_mass, raw * drift(clock), raw)
            sources[name] = replace(source, read=lambda a, b, own=values: own[a:b].copy())
        found = cohort({name: name for name in sources}, lambda one, s=sources: s[one.file])
        _, clean, rows, _ = found.pop("none")
        for _, counts, kept, _ in found.values():
            _, own, theirs = np.intersect1d(kept, rows, return_indices=True)
            ratios = (counts[own].sum(1) + 1e-6) / (clean[theirs].sum(1) + 1e-6)
            np.testing.assert_allclose([np.median(p) for p in np.array_split(ratios, 5)], 1, 0.03)


def test_the_vendors_normalised_file_is_at_the_standard_and_stays(real_data):
    files = {"a": str(real_data / "fcs_corpus/cytofqc/raw_cytof.fcs")}
    plan, _, _, record = cohort(files)["a"]
    assert "FLUIDIGMNORMALIZED" in plan.normalisation.reason
    assert record.beads.before == record.beads.after
    assert np.median(record.beads.before) == pytest.approx(1, rel=0.03)
