"""Sample files, as plain anndata reads them."""

import io

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cytovi_workflow.formats.packed import rounded
from cytovi_workflow.formats.sample_file import Column, SampleFile, piece_of, set_column

NAME = "Müller 5%"


def write(path, values, measured, obs, size):
    with h5py.File(path, "w") as file:
        written = SampleFile(file, NAME, len(values))
        for start in range(0, max(1, len(values)), size):
            part = slice(start, start + size)
            written.append(piece_of({"layers/imputed": values[part]}, obs[part], size))
        written.finish(
            pd.DataFrame({"measured": measured}, [f"M{n}" for n in range(len(measured))])
        )
        set_column(file["obs"], "age", Column(np.array(41.5)))
        set_column(file["obs"], "arm", Column(np.array(-1, np.int8), ["drug"]))
        file["obs"].attrs["column-order"] = [*obs, "age", "arm"]


@pytest.mark.parametrize(("count", "size"), [(0, 1), (1, 1), (50, 50), (1000, 334), (997, 100)])
@pytest.mark.parametrize("share", [0.6, 1])
def test_every_bit_of_the_measurements_comes_back(tmp_path, count, size, share):
    rng = np.random.default_rng(count)
    values = (rng.normal(size=(count, 9)) * 10.0 ** rng.integers(-30, 30, 9)).astype(np.float32)
    measured, events = rng.random(9) < share, np.sort(rng.choice(2**32, count)).astype(np.uint32)
    obs = pd.DataFrame(
        {"event": events, "kind": pd.Categorical(rng.choice(["a", "b"], count), ["b", "a"])}
    )
    write(tmp_path / "a.h5ad", values, measured, obs, size)
    path = (tmp_path / "a.h5ad").rename(tmp_path / "moved.h5ad")

    with h5py.File(io.BytesIO(path.read_bytes())) as streamed:
        read = [anndata.read_h5ad(path), anndata.io.read_elem(streamed)]
    for cells in [*read, anndata.read_h5ad(path, backed="r").to_memory()]:
        assert cells.X.dtype == np.float32
        assert_array_equal(cells.X, np.where(measured, values, np.nan))
        assert_array_equal(cells.layers["corrected"], values)
        assert list(cells.obs_names) == [f"{NAME}:{event}" for event in events]
        pd.testing.assert_frame_equal(cells.obs[list(obs)].reset_index(drop=True), obs)
        assert (cells.obs["age"] == 41.5).all() and cells.obs["arm"].isna().all()


def test_sample_files_join_on_disk_and_name_their_cells_as_the_format_says(tmp_path):
    paths, values = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"], np.ones((4, 2), np.float32)
    for first, path in enumerate(paths):
        obs = pd.DataFrame({"event": np.array([0, 10, 20, 4_000_000_000], np.uint32) + first})
        write(path, values, np.array([True, not first]), obs, 3)
    anndata.experimental.concat_on_disk(paths, tmp_path / "both.h5ad")
    both = anndata.read_h5ad(tmp_path / "both.h5ad")
    assert both.obs_names.tolist() == [f"{NAME}:{event}" for event in both.obs["event"]]
    assert_array_equal(both.X, [[1, 1]] * 4 + [[1, np.nan]] * 4)
    assert_array_equal(both.layers["corrected"], np.ones((8, 2)))
    with h5py.File(paths[0]) as file:
        assert h5py.check_string_dtype(file["obs/_index"].dtype) == ("utf-8", None)


def test_rounding_keeps_within_half_a_step_and_keeps_zeros_and_gaps():
    rng, steps = np.random.default_rng(0), np.array([1e-6, 1e-3, 70])
    values = (rng.normal(size=(5000, 3)) * steps * 4000).astype(np.float32)
    values[0], values[1] = 0, np.nan
    found = rounded(values, steps)
    assert (found[0] == 0).all() and np.isnan(found[1]).all() and found.dtype == np.float32
    errors = np.abs(found - values)[2:].max(axis=0) / steps
    assert (errors <= 0.5).all() and (errors > 0.2).all()
