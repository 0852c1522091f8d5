import numpy as np
import pytest

from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.ingest.request import IngestSettings, Request
from cytovi_workflow.ingest.sample import ingest_sample
from cytovi_workflow.sheets.samples import read_samples
from instruments import float_file, flow_events

N = 20_000


def removed(tmp_path, columns, **cleaning):
    events, record = ingest_sample(
        Request(file=float_file(tmp_path / "a.fcs", columns), cleaning=cleaning)
    )
    assert [step.events_in for step in record.steps[1:]] == [
        s.events_out for s in record.steps[:-1]
    ]
    assert record.steps[-1].events_out == len(events.event)
    return ~np.isin(np.arange(record.events_in_file), events.event)


def assert_caught(gone, faulty):
    assert gone[faulty].mean() > 0.9
    assert gone[~faulty].mean() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_clean_file_keeps_its_events(tmp_path, seed):
    columns = flow_events(1000 * 3**seed, seed, [f"CD{n}" for n in range(1, 21)])
    assert removed(tmp_path, columns).mean() < 0.003


def test_non_finite_and_saturated_events(tmp_path):
    columns = flow_events(500)
    columns["FL1-A:CD3"][[3, 4, 5]] = np.nan, np.inf, 262143
    columns["FL2-A:CD4"][:200] = 262143  # A whole population, which must stay.
    assert np.flatnonzero(removed(tmp_path, columns)).tolist() == [3, 4, 5]


@pytest.mark.parametrize("fault", ["slow", "burst", "dim", "shifted"])
@pytest.mark.parametrize("order", ["as acquired", "shuffled", "clock wraps"])
def test_clogs(tmp_path, fault, order):
    columns = flow_events(N)
    faulty = (np.arange(N) >= 8010) & (np.arange(N) < 9530)
    gaps = np.diff(columns["Time"], prepend=0)
    columns["Time"] = np.cumsum(
        gaps * np.where(faulty, {"slow": 6, "burst": 0.15}.get(fault, 1), 1)
    )
    for name in list(columns)[1:] if fault == "dim" else []:
        columns[name][faulty] *= 0.6
    if fault == "shifted":
        columns["FL2-A:CD4"][faulty] += 800
    if order == "clock wraps":
        columns["Time"] %= 4096
    rows = np.random.default_rng(0).permutation(N) if order == "shuffled" else np.arange(N)
    assert_caught(removed(tmp_path, {k: v[rows] for k, v in columns.items()}), faulty[rows])


@pytest.mark.parametrize("large_share", [0.01, 0.4])
@pytest.mark.parametrize("higher", [1.0, 1.2])
def test_doublets_go_and_large_cells_stay(tmp_path, large_share, higher):
    columns, draw = flow_events(N), np.random.default_rng(1).random(N)
    doublet, large = draw < 0.08, draw > 1 - large_share
    columns["FSC-A"] *= np.select([doublet, large], [2, 2.8], 1)
    columns["FSC-H"] *= np.select([doublet, large], [higher, 2], 1)
    gone = removed(tmp_path, columns)
    assert_caught(gone, doublet)
    assert gone[large].mean() < 0.02


@pytest.mark.parametrize("dead_share", [0.005, 0.1, 0.7])
def test_dead_cells_go_and_dimly_stained_myeloid_cells_stay(tmp_path, dead_share):
    rng = np.random.default_rng(2)
    dead = rng.random(N) < dead_share
    level = np.where(dead, 4, np.where(rng.random(N) < 0.3, 1.2, 0.2))
    columns = flow_events(N) | {"V1-A:Live/Dead": 500 * np.sinh(rng.normal(level, 0.3))}
    assert_caught(removed(tmp_path, columns), dead)
    assert not removed(tmp_path, columns, dead=False)[dead].any()


def test_mass_cytometry_beads_debris_doublets_and_dead_cells(tmp_path):
    rng = np.random.default_rng(3)
    kinds = ["cell", "dividing", "bead", "debris", "doublet", "dead"]
    kind = rng.choice(kinds, N, p=[0.75, *[0.05] * 5])

    def counts(usual, **levels):
        means = np.select([kind == name for name in levels], list(levels.values()), usual)
        return rng.poisson(means * rng.lognormal(0, 0.12, N))

    # Four cell types, each with its own markers and all with CD45. A doublet is two of them.
    profiles = np.column_stack([np.repeat(np.eye(4), 2, axis=1), np.ones(4)]) * 200 + 0.5
    one, other = profiles[rng.integers(0, 4, (2, N))]
    means = one + other * (kind == "doublet")[:, None]
    stains = rng.poisson(means * rng.lognormal(0, 0.15, means.shape))
    names = ["CD3", "CD5", "CD19", "CD20", "CD14", "CD33", "CD56", "CD16", "CD45"]
    columns = {f"Nd{142 + n}Di:{name}": stains[:, n] for n, name in enumerate(names)} | {
        "Ce140Di": counts(0.2, bead=1500),
        "Lu175Di": counts(0.2, bead=1500),
        "Ir191Di:DNA1": counts(400, bead=400, debris=20, doublet=800, dividing=800),
        "Pt195Di:Cisplatin": counts(4, dead=500),
    }
    gone = removed(tmp_path, columns)
    for name in ("bead", "debris", "doublet", "dead"):
        assert gone[kind == name].mean() > 0.9, name
    assert gone[kind == "cell"].mean() < 0.01
    assert gone[kind == "dividing"].mean() < 0.02


def test_gates(tmp_path):
    columns = flow_events(500)
    gates = [{"channel": "cd3", "min": 2, "transformed": True}, {"channel": "FSC-A", "max": 65000}]
    inside = (columns["FL1-A:CD3"] >= 500 * np.sinh(2)) & (columns["FSC-A"] <= 65000)
    np.testing.assert_array_equal(removed(tmp_path, columns, gates=gates), ~inside)
    with pytest.raises(WorkflowError, match="after the step 'gate on CD3'"):
        removed(tmp_path, columns, gates=[{"channel": "CD3", "min": 1e9}])


def test_krieg_loses_under_two_per_cent_of_any_file(real_data):
    for sample in read_samples(real_data / "krieg_pd1/samples.tsv"):
        events, record = ingest_sample(IngestSettings().request(sample))
        assert len(events.header.markers) == 25
        assert events.header.n_events > 0.98 * record.events_in_file


def test_a_population_off_scale_stays_whatever_its_share_and_strays_go(tmp_path):
    for share in (0.002, 0.02, 0.09, 0.3):
        columns = flow_events(N, markers=["CD3", "CD4", "CD8", "CD38"])
        bright = np.random.default_rng(1).random(N) < share
        columns["FL4-A:CD38"][bright] = 262143
        if share < 0.01:
            assert removed(tmp_path, columns)[bright].all()
        columns["FL1-A:CD3"][bright] = columns["FL2-A:CD4"][bright] = 0
        assert not removed(tmp_path, columns)[bright].any()


def blood(small_share, debris_share, seed=0):
    """CD3+ lymphocytes, CD15+ cells three times their size, and unstained fragments."""
    rng, columns = np.random.default_rng(seed), flow_events(N, seed, markers=[])
    draw = rng.random(N)
    small, debris = draw < small_share, draw > 1 - debris_share
    size = np.select([small, debris], [1, rng.lognormal(np.log(0.2), 0.4, N)], 3)
    columns["FSC-A"] *= size
    columns["FSC-H"] *= size
    columns["SSC-A"] = size * rng.lognormal(9.5, 0.25, N)
    for name, positive in (("FL1-A:CD3", small), ("FL2-A:CD15", ~small & ~debris)):
        columns[name] = 500 * np.sinh(rng.normal(4.0 * positive, 0.3))
    return columns, small, debris


@pytest.mark.parametrize("small_share", [0.003, 0.2])
@pytest.mark.parametrize("debris_share", [0, 0.05, 0.7])
def test_debris_goes_and_small_cells_among_large_ones_stay(tmp_path, small_share, debris_share):
    columns, small, debris = blood(small_share, debris_share)
    gone = removed(tmp_path, columns)
    assert gone[small].mean() < 0.02 and gone[~debris].mean() < 0.005
    assert gone[debris].sum() >= 0.9 * debris.sum()
    assert removed(tmp_path, columns, debris=False).mean() < 0.005


def test_cells_that_pile_up_at_the_top_of_the_scatter_do_not_make_the_rest_debris(tmp_path):
    columns, small, _ = blood(0.8, 0)
    del columns["FL1-A:CD3"], columns["FSC-H"]
    columns["FSC-A"] = np.where(small, columns["FSC-A"], 262143)
    assert removed(tmp_path, columns).mean() < 0.005


def test_dead_cells_are_found_under_spill_into_the_dye(tmp_path):
    rng, columns = np.random.default_rng(4), flow_events(N)
    dead = rng.random(N) < 0.05
    dye = rng.normal(50, 60, N) + dead * rng.lognormal(np.log(40_000), 0.3, N)
    columns["DAPI-A"] = dye + 0.4 * columns["FL1-A:CD3"]
    assert_caught(removed(tmp_path, columns), dead)


def test_granular_cells_with_more_background_are_not_dead(tmp_path):
    rng, columns = np.random.default_rng(5), flow_events(N)
    eosinophil = rng.random(N) < 0.04
    columns["SSC-A"] = np.where(eosinophil, 8, 1) * rng.lognormal(9.5, 0.2, N)
    background = eosinophil * rng.lognormal(np.log(6000), 0.2, N)
    columns["V1-A:Live/Dead"] = rng.normal(100, 100, N) + background
    assert removed(tmp_path, columns)[eosinophil].mean() < 0.02
