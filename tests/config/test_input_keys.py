"""Keys of ingest: each must do what the reference says of it."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from flowutils import transforms

import cytovi_workflow as cw
from instruments import float_file, flow_events

OFF = {"automatic": False}


@pytest.fixture
def flow(tmp_path):
    return cw.io.read_fcs(float_file(tmp_path / "a.fcs", flow_events(1000)))


def test_logicle_takes_its_parameters(flow):
    scale = {"t": 100_000, "w": 1, "m": 4, "a": 0.5}
    found = cw.pp.prepare(flow, transform={"method": "logicle", "logicle": scale}, cleaning=OFF)
    raw = np.array(flow[:, found.var_names].X, float)
    np.testing.assert_allclose(found.X, transforms.logicle(raw, None, **scale), atol=1e-4)


def test_max_value_is_the_top_of_the_biexponential_scale(flow):
    def brightest(top):
        transform = {"method": "biexponential", "biexponential": {"max_value": top}}
        return cw.pp.prepare(flow, transform=transform, cleaning=OFF).X.max()

    half = brightest(262_144)
    flow.X = 2 * flow.X
    assert brightest(2 * 262_144) == pytest.approx(half, abs=1e-3)
    assert brightest(262_144) > half + 0.01


def test_each_technology_can_have_its_own_transform(flow):
    raw = flow[:, ["CD3", "CD4", "CD8"]].to_df()
    values = {"flow": raw, "cytof": raw.clip(lower=0) / 50}
    parts = {
        name: AnnData(own, pd.DataFrame({"technology": name}, own.index))
        for name, own in values.items()
    }
    transform = {"cofactor": 150, "by_technology": {"cytof": {"cofactor": 2}}}
    found = cw.pp.prepare(parts, transform=transform, cleaning=OFF)
    expected = np.arcsinh(np.vstack([values["flow"] / 150, values["cytof"] / 2]))
    np.testing.assert_allclose(found.X, expected, atol=1e-4)


def faulty_flow(path):
    columns = flow_events()
    columns["FL1-A:CD3"][100:103] = 262_143
    columns["FSC-A"][200:4000:40] *= 2
    return float_file(path, columns), {
        "saturated": range(100, 103),
        "doublets": range(200, 4000, 40),
    }


def faulty_cytof(path):
    rng = np.random.default_rng(0)
    columns = {
        f"Nd14{n}Di:{marker}": rng.poisson(200 * (rng.random(4000) < 0.3) + 0.5)
        for n, marker in enumerate(["CD3", "CD4", "CD8"], 2)
    }
    columns["Ir191Di:DNA1"] = rng.normal(800, 60, 4000)
    columns["Ir191Di:DNA1"][::50] = 1
    return float_file(path, columns), {"dna": range(0, 4000, 50)}


@pytest.mark.parametrize(
    ("step", "write"),
    [("saturated", faulty_flow), ("doublets", faulty_flow), ("dna", faulty_cytof)],
)
def test_a_cleaning_step_can_be_switched_off_or_run_alone(tmp_path, step, write):
    path, planted = write(tmp_path / "a.fcs")

    def kept(**cleaning):
        return set(cw.pp.prepare(cw.io.read_fcs(path), cleaning=cleaning).obs["event"])

    faults = set(planted[step])
    assert len(faults & kept(**{step: False})) > 0.9 * len(faults)
    alone = kept(**OFF, **{step: True})
    assert len(faults & alone) < 0.1 * len(faults) and len(alone) > 4000 - len(faults) - 20
