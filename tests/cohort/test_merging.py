import numpy as np
import pytest

from cytovi_workflow.cohort import merging
from cytovi_workflow.cohort.model_sample import ModelSample
from cytovi_workflow.core.errors import WorkflowError
from cytovi_workflow.core.sampling import even_cap
from cytovi_workflow.formats.store import Events, Header, write_events
from cytovi_workflow.sheets.obs_columns import sheet_table


def merge(folder, samples, total, labels=None, workers=1):
    """`samples` maps a name to its markers and values."""
    paths, members = [], []
    for name, (markers, values) in samples.items():
        header = Header(
            markers=markers, technology="flow", transforms=[{}] * len(markers), n_events=len(values)
        )
        codes = np.full(len(values), -1) if labels is None else labels
        paths.append(folder / f"{name}.h5")
        write_events(paths[-1], Events(header, values, 2 * np.arange(len(values)), ["odd"], codes))
        members.append(ModelSample(name=name, batch="run", panel=None))
    return merging.draw_subsample(paths, members, total, 0, workers)


def noise(count, markers, seed=0):
    return np.random.default_rng(seed).normal(size=(count, markers)).astype(np.float32)


def test_panels_are_joined_by_marker_whatever_the_order_or_spelling(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "VALUES_PER_CHUNK", 2000)
    a, b = noise(900, 3), noise(50, 3, seed=1)
    samples = {"a": (["CD3", "HLA-DR", "CD4"], a), "b": (["CD8", "HLADR", "CD3"], b)}
    cells = merge(tmp_path, samples | {"empty": (["CD3"], noise(0, 1))}, total=350)
    assert cells.var["backbone"].to_dict() == {
        "CD3": True,
        "HLA-DR": True,
        "CD4": False,
        "CD8": False,
    }
    assert cells.obs[~cells.obs["top_up"]]["sample"].value_counts().to_dict() == {"a": 300, "b": 50}
    assert (cells.obs["panel"].nunique(), cells.obs["batch"].nunique()) == (2, 1)
    for name, (values, columns) in {"a": (a, [0, 1, 2]), "b": (b, [3, 1, 0])}.items():
        own = cells[cells.obs["sample"] == name]
        np.testing.assert_array_equal(own.X[:, columns], values[own.obs["event"] // 2])
        assert np.isnan(np.delete(own.X, columns, axis=1)).all()


def test_no_shared_marker_is_a_clear_error(tmp_path):
    with pytest.raises(WorkflowError, match=r"(?s)No marker is measured in every.*CD3.*CD8"):
        merge(tmp_path, {"a": (["CD3"], noise(9, 1)), "b": (["CD8"], noise(9, 1))}, total=100)


def test_rare_states_and_labels_are_kept(tmp_path):
    values, labels = noise(100_000, 5), np.full(100_000, -1)
    values[:10] += 6
    labels[500:507] = 0
    cells = merge(tmp_path, {"a": (list("ABCDE"), values)}, total=1000, labels=labels)
    assert {*range(10), *range(500, 507)} <= set(cells.obs["event"] // 2)
    assert cells.n_obs < 1060


def test_the_subsample_is_the_same_on_several_cores(tmp_path):
    samples = {str(n): (list("ABC"), noise(400 * n, 3, n)) for n in (1, 5, 9)}
    alone, shared = (merge(tmp_path, samples, 1500, workers=n) for n in (1, 3))
    assert alone.obs.equals(shared.obs) and (alone.X == shared.X).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_cap_is_the_largest_that_fits(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 300, rng.integers(1, 12))
    total = rng.integers(12, 1500)
    best = max(cap for cap in range(1, 301) if np.minimum(sizes, cap).sum() <= total)
    np.testing.assert_array_equal(
        np.minimum(sizes, even_cap(sizes, total)), np.minimum(sizes, best)
    )


def test_sheet_columns_keep_their_meaning():
    rows = {
        "a": {"age": "41", "donor": "1", "code": "007", "cluster": "NA", "a/b": "x"},
        "b": {"age": "", "donor": "2", "code": "8", "cluster": "y", "a/b": ""},
    }
    table = sheet_table(rows)
    assert table.loc["a"].to_dict() == {
        "age": 41,
        "donor": "1",
        "code": "007",
        "sheet_cluster": "NA",
        "a_b": "x",
    }
    assert table.loc["b"].isna().sum() == 2
