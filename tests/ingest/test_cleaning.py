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
    kind = rng.choice(["cell", "bead", "debris", "doublet", "dead"], N, p=[0.8, *[0.05] * 4])

    def counts(usual, **levels):
        means = np.select([kind == name for name in levels], list(levels.values()), usual)
        return rng.poisson(means * rng.lognormal(0, 0.12, N))

    columns = {
        "Ce140Di": counts(0.2, bead=1500),
        "Lu175Di:CD14": counts(300, bead=1500),
        "Ir191Di:DNA1": counts(400, bead=400, debris=20, doublet=800),
        "Pt195Di:Cisplatin": counts(4, dead=500),
    }
    gone = removed(tmp_path, columns)
    for name in ("bead", "debris", "doublet", "dead"):
        assert gone[kind == name].mean() > 0.9, name
    assert gone[kind == "cell"].mean() < 0.01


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
